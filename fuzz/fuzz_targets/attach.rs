#![no_main]

use ringtrace::unstable::unwind::Registers;
use ringtrace_attach::{Instruction, Loaded, Memory, harmful_call};

const START: u64 = 0x10_0000;

/// A process that has the input mapped at `START`.
struct Mapped<'a>(&'a [u8]);

impl Memory for Mapped<'_> {
    fn read_some(&self, address: u64, into: &mut [u8]) -> usize {
        let rest = self.0.get(address.wrapping_sub(START) as usize..).unwrap_or_default();
        let length = rest.len().min(into.len());
        into[..length].copy_from_slice(&rest[..length]);
        length
    }
}

// `record` may be root, and reads the images, stacks and seccomp filters of any user's process.
libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let memory = Mapped(data);
    if let Some(image) = Loaded::read(&memory, START, "/image".into(), START) {
        image.find(&memory, "malloc");
        image.names(&memory, "malloc");
        let mut tables = image.tables(&memory);
        for ip in (START as usize..).step_by(40).take(200) {
            let frame = Registers::new(ip, START as usize, ip & !7);
            let (caller, is_signal) =
                tables.step(frame, |at| memory.array(at as u64).map(usize::from_ne_bytes));
            assert!(
                is_signal || caller.is_none_or(|caller| caller.sp > frame.sp),
                "a walk could go on for ever"
            );
        }
    }
    let instruction = |&[code, high, if_true, if_false, value @ ..]: &[u8; 8]| Instruction {
        code: u16::from_le_bytes([code, high]),
        if_true,
        if_false,
        value: u32::from_le_bytes(value),
    };
    let filter: Vec<_> = data.as_chunks().0.iter().take(256).map(instruction).collect();
    assert!(harmful_call(&filter, false).is_none() || harmful_call(&filter, true).is_some());
});
