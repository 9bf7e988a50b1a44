//! The pages that a program has taken with `mmap` and `brk`. Any part of them can be given up.

use std::collections::BTreeMap;
use std::ops::Range;

use ringtrace_trace::ClassId;

use super::ledger::{Amount, Ledger};

/// The types that such memory is shown under. No catalog comes near these ids.
pub(super) fn class(by_break: bool) -> ClassId {
    ClassId::from_index(u32::MAX as usize - usize::from(by_break))
}

pub(super) fn class_name(id: ClassId) -> Option<&'static str> {
    [(false, "[mmap]"), (true, "[brk]")]
        .into_iter()
        .find(|&(by_break, _)| class(by_break) == id)
        .map(|(_, name)| name)
}

/// The end and the account of each piece, by its start.
#[derive(Default)]
pub(super) struct Mappings(BTreeMap<u64, (u64, u32)>);

impl Mappings {
    pub fn add(&mut self, ledger: &mut Ledger, addresses: Range<u64>, account: u32) {
        self.remove(ledger, addresses.clone());
        self.insert(ledger, addresses, account);
    }

    fn insert(&mut self, ledger: &mut Ledger, addresses: Range<u64>, account: u32) {
        if !addresses.is_empty() {
            self.0.insert(addresses.start, (addresses.end, account));
            ledger.add_live(account, Amount::of_block(addresses.end - addresses.start, 0));
        }
    }

    /// Gives whether there was anything.
    pub fn remove(&mut self, ledger: &mut Ledger, gone: Range<u64>) -> bool {
        let overlapping =
            self.0.range(..gone.end).rev().take_while(|(_, (end, _))| *end > gone.start && !gone.is_empty());
        let overlapping: Vec<_> = overlapping.map(|(&start, &rest)| (start, rest)).collect();
        for &(start, (end, account)) in &overlapping {
            self.0.remove(&start);
            ledger.remove_live(account, Amount::of_block(end - start, 0));
            self.insert(ledger, start..gone.start, account);
            self.insert(ledger, gone.end..end, account);
        }
        !overlapping.is_empty()
    }
}
