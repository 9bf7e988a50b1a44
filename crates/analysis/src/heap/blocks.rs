//! The blocks of a heap whose frees are recorded.

use rustc_hash::FxHashMap;

use super::ledger::{Amount, Ledger};

const SHORT_LIFE_NS: u64 = 1_000_000;

#[derive(Clone, Copy)]
pub(super) struct Block {
    pub size: u64,
    pub born_ns: u64,
    pub account: u32,
}

#[derive(Default)]
pub(super) struct Blocks {
    live: FxHashMap<u64, Block>,
    pub mean_interval: u64,
    pub unmatched_frees: u64,
    /// Blocks whose address was given out again with no free in between.
    pub missed_frees: u64,
    pub missed_bytes: f64,
}

/// A free that a failed reallocation may yet take back.
#[derive(Clone, Copy)]
pub(super) struct Freed {
    pub address: u64,
    block: Option<Block>,
    time_ns: u64,
}

impl Blocks {
    pub fn is_live(&self, address: u64) -> bool {
        self.live.contains_key(&address)
    }

    #[inline]
    pub fn allocate(&mut self, ledger: &mut Ledger, address: u64, block: Block, time_ns: u64) {
        if let Some(old) = self.live.insert(address, block) {
            self.missed_frees += 1;
            let amount = Amount::of_block(old.size, self.mean_interval);
            self.missed_bytes += amount.bytes;
            ledger.remove_live(old.account, amount);
        }
        ledger.add_live(block.account, Amount::of_block(block.size, self.mean_interval));
        ledger.observe(time_ns);
    }

    #[inline]
    pub fn free(&mut self, ledger: &mut Ledger, address: u64, time_ns: u64) -> Freed {
        let block = self.live.remove(&address);
        match block {
            None => self.unmatched_frees += 1,
            Some(block) => {
                let amount = Amount::of_block(block.size, self.mean_interval);
                ledger.remove_live(block.account, amount);
                if is_short_lived(block, time_ns) {
                    ledger.accounts[block.account as usize].short_lived += amount.count;
                }
                ledger.observe(time_ns);
            }
        }
        Freed { address, block, time_ns }
    }

    pub fn undo(&mut self, ledger: &mut Ledger, freed: Freed, time_ns: u64) {
        let Some(block) = freed.block else {
            self.unmatched_frees -= 1;
            return;
        };
        if is_short_lived(block, freed.time_ns) {
            let count = Amount::of_block(block.size, self.mean_interval).count;
            ledger.accounts[block.account as usize].short_lived -= count;
        }
        self.allocate(ledger, freed.address, block, time_ns);
    }
}

#[inline]
fn is_short_lived(block: Block, freed_ns: u64) -> bool {
    freed_ns.saturating_sub(block.born_ns) < SHORT_LIFE_NS
}
