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

/// The bits of a packed block: its size, its account, and its birth, which wraps after nearly five hours.
const SIZE_BITS: u32 = 24;
const ACCOUNT_BITS: u32 = 28;
const BIRTH_MASK: u64 = (1 << (96 - SIZE_BITS - ACCOUNT_BITS)) - 1;
/// In place of a size that does not fit.
const LARGE: u64 = (1 << SIZE_BITS) - 1;
/// A table needs its old and its new memory while it grows, so there are several.
const TABLES: usize = 16;

/// An address with the alignment of a `u32`, so that an entry has no padding.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(Rust, packed(4))]
struct Address(u64);

/// Blocks by address, in 20 bytes each.
#[derive(Default)]
struct Live {
    tables: [FxHashMap<Address, [u8; 12]>; TABLES],
    large_sizes: FxHashMap<u64, u64>,
}

impl Live {
    #[inline]
    fn table_of(address: u64) -> usize {
        (address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 60) as usize % TABLES
    }

    #[inline]
    fn insert(&mut self, address: u64, Block { size, born_ns, account }: Block) -> Option<Block> {
        let bits = u128::from(size.min(LARGE))
            | u128::from(account) << SIZE_BITS
            | u128::from(born_ns) << (SIZE_BITS + ACCOUNT_BITS);
        let [packed @ .., _, _, _, _] = bits.to_le_bytes();
        let old = self.tables[Self::table_of(address)]
            .insert(Address(address), packed)
            .map(|old| self.unpack(address, old));
        if size >= LARGE {
            self.large_sizes.insert(address, size);
        }
        old
    }

    #[inline]
    fn remove(&mut self, address: u64) -> Option<Block> {
        self.tables[Self::table_of(address)]
            .remove(&Address(address))
            .map(|packed| self.unpack(address, packed))
    }

    #[inline]
    fn unpack(&mut self, address: u64, packed: [u8; 12]) -> Block {
        let mut bytes = [0; 16];
        bytes[..12].copy_from_slice(&packed);
        let bits = u128::from_le_bytes(bytes);
        let size = match bits as u64 & LARGE {
            LARGE => self.large_sizes.remove(&address).unwrap_or(LARGE),
            size => size,
        };
        let account = (bits >> SIZE_BITS) as u32 & ((1 << ACCOUNT_BITS) - 1);
        Block { size, account, born_ns: (bits >> (SIZE_BITS + ACCOUNT_BITS)) as u64 }
    }
}

#[derive(Default)]
pub(super) struct Blocks {
    live: Live,
    pub mean_interval: u64,
    pub unmatched_frees: u64,
    /// Blocks whose address was given out again with no free in between.
    pub missed_frees: u64,
    pub missed_bytes: f64,
}

/// A free that may turn out to be part of a reallocation.
#[derive(Clone, Copy, Default)]
pub(super) struct Freed {
    pub address: u64,
    pub block: Option<Block>,
    time_ns: u64,
}

impl Blocks {
    pub fn is_live(&self, address: u64) -> bool {
        self.live.tables[Live::table_of(address)].contains_key(&Address(address))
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
        let block = self.live.remove(address);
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
            self.unmatched_frees = self.unmatched_frees.saturating_sub(1);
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
    freed_ns.wrapping_sub(block.born_ns) & BIRTH_MASK < SHORT_LIFE_NS
}
