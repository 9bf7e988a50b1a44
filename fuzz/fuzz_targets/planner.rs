#![no_main]

use ringtrace_patch::{Code, Plan, Probes};

const STUBS_AT: u64 = 1 << 30;

struct Nops;

impl Probes for Nops {
    fn max_bytes(&self) -> [usize; 3] {
        [1; 3]
    }

    fn enter(&self, _function: usize, code: &mut Code) -> u64 {
        code.bytes(&[0x90]);
        code.address() - 1
    }

    fn leave_and_return(&self, code: &mut Code) {
        code.bytes(&[0xc3]);
    }

    fn leave(&self, code: &mut Code) {
        code.bytes(&[0x90]);
    }
}

/// The bytes that the plan changes, as often as it changes them.
fn changed_bytes(plan: &Plan) -> Option<Vec<u64>> {
    let wanted = vec![true; plan.functions().len()];
    let mut code = vec![0; plan.max_stub_bytes(&wanted, &Nops)];
    let assembly = plan.assemble(0, STUBS_AT, &wanted, &Nops, &mut code)?;
    assert!(assembly.origins().is_sorted_by_key(|origin| origin.stub));
    let changes = assembly.edits().filter(|edit| edit.old != edit.new);
    Some(changes.flat_map(|edit| edit.address..edit.address + edit.new.len() as u64).collect())
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    // As a plan from the cache, with a checksum that lets it in.
    if let Some(plan) = Plan::from_bytes([data, &crc32fast::hash(data).to_le_bytes()].concat()) {
        changed_bytes(&plan);
    }
    if let Some(mut bytes) = ringtrace_patch::plan(data).ok().as_ref().and_then(changed_bytes) {
        bytes.sort_unstable();
        assert!(bytes.windows(2).all(|pair| pair[0] != pair[1]), "two edits overlap");
    }
});
