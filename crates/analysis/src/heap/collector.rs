//! The objects of a garbage-collected heap, which reports moves and survivors but no frees.
//!
//! An object counts as live once it has survived a collection. One in the nursery survives by
//! being moved or named as a root; any other until a census misses it or its address is reused.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::ledger::{Amount, Ledger};
use crate::slot;

/// SGen puts larger objects outside the nursery.
const LARGEST_YOUNG_OBJECT: u64 = 8000;

#[derive(Clone, Copy)]
struct Object {
    size: u64,
    account: u32,
    /// Whether it is in the live figures.
    has_survived: bool,
    /// Whether the present collection moved it or found it as a root.
    is_marked: bool,
}

/// SGen's usual size of the nursery. Large objects bring on no collection before they take this much either.
const NURSERY_BYTES: u64 = 4 << 20;

/// The bytes that each account has allocated towards the next collection.
#[derive(Default)]
struct Pressure {
    by_account: Vec<f64>,
    accounts: Vec<u32>,
}

impl Pressure {
    #[inline]
    fn add(&mut self, account: u32, bytes: f64) {
        let own = slot(&mut self.by_account, account as usize);
        self.accounts.extend((*own == 0.0).then_some(account));
        *own += bytes.max(1.0);
    }

    /// Shares one collection out if there are at least `least` bytes, and starts anew. With fewer, it had another cause.
    fn release(&mut self, ledger: &mut Ledger, least: f64) -> bool {
        let total: f64 = self.accounts.iter().map(|&account| self.by_account[account as usize]).sum();
        for account in self.accounts.drain(..) {
            let bytes = std::mem::take(&mut self.by_account[account as usize]);
            ledger.accounts[account as usize].collections += if total >= least { bytes / total } else { 0.0 };
        }
        total >= least
    }
}

#[derive(Default)]
pub(super) struct Collector {
    /// Of the objects in the nursery, and of those too large for it.
    pressures: [Pressure; 2],
    /// How often the trace has said which old objects are dead.
    pub sweeps: u64,
    /// Those in the nursery, and any other that has not yet met a collection.
    young: FxHashMap<u64, Object>,
    old: FxHashMap<u64, Object>,
    /// The addresses of a census under way that belong to known objects.
    census: FxHashSet<u64>,
    pub nursery: Option<Range<u64>>,
    pub mean_interval: u64,
    pub collections: u64,
    /// Whether the trace has any means to tell survivors from garbage.
    pub knows_survivors: bool,
    /// Whether the latest major collection went by without a census.
    pub lacks_census: bool,
    is_moving: bool,
    /// Whether objects died or survived since the live figures were last observed.
    is_unsettled: bool,
}

impl Collector {
    pub fn is_empty(&self) -> bool {
        self.young.is_empty() && self.old.is_empty()
    }

    #[inline]
    pub fn allocate(&mut self, ledger: &mut Ledger, address: u64, size: u64, account: u32) {
        let object = Object { size, account, has_survived: false, is_marked: false };
        self.pressures[usize::from(size > LARGEST_YOUNG_OBJECT)]
            .add(account, Amount::of_block(size, self.mean_interval).bytes);
        if let Some(dead) = self.young.insert(address, object) {
            bury(ledger, dead, self.mean_interval);
        }
        if !self.nursery.as_ref().is_some_and(|nursery| nursery.contains(&address))
            && let Some(dead) = self.old.remove(&address)
        {
            bury(ledger, dead, self.mean_interval);
        }
    }

    fn take(&mut self, address: u64) -> Option<Object> {
        self.young.remove(&address).or_else(|| self.old.remove(&address))
    }

    /// Says that the object at this address, if any, is dead.
    pub fn free(&mut self, ledger: &mut Ledger, address: u64) -> bool {
        self.take(address).map(|dead| bury(ledger, dead, self.mean_interval)).is_some()
    }

    pub fn begin(&mut self, ledger: &mut Ledger, is_major: bool) {
        let ([young, large], nursery) =
            (&mut self.pressures, self.nursery.as_ref().map_or(NURSERY_BYTES, |it| it.end - it.start));
        let is_for_large = is_major && large.release(ledger, NURSERY_BYTES as f64);
        young.release(
            ledger,
            if is_for_large { f64::INFINITY } else { nursery.min(NURSERY_BYTES) as f64 / 2.0 },
        );
        self.collections += 1;
        self.is_unsettled = true;
        self.lacks_census |= is_major;
    }

    pub fn moved(&mut self, ledger: &mut Ledger, pairs: &[u64]) {
        (self.is_moving, self.knows_survivors, self.is_unsettled) = (true, true, true);
        for &[from, to] in pairs.as_chunks().0 {
            let object = self.take(from);
            self.free(ledger, to);
            let Some(mut object) = object else { continue };
            if self.nursery.as_ref().is_some_and(|nursery| nursery.contains(&to)) {
                self.young.insert(to, Object { is_marked: true, ..object });
            } else {
                survive(ledger, &mut object, self.mean_interval);
                self.old.insert(to, object);
            }
        }
    }

    pub fn rooted(&mut self, pairs: &[u64]) {
        for [_slot, address] in pairs.as_chunks().0 {
            if let Some(object) = self.young.get_mut(address) {
                object.is_marked = true;
            }
        }
    }

    pub fn count_as_alive(&mut self, addresses: &[u64]) {
        let known = |address: &&u64| self.young.contains_key(address) || self.old.contains_key(address);
        self.census.extend(addresses.iter().filter(known));
    }

    /// Ends a census: whatever it did not count is dead.
    pub fn end_census(&mut self, ledger: &mut Ledger) {
        let (census, mean) = (std::mem::take(&mut self.census), self.mean_interval);
        for objects in [&mut self.young, &mut self.old] {
            objects.retain(|address, object| {
                object.is_marked = census.contains(address);
                if !object.is_marked {
                    bury(ledger, *object, mean);
                }
                object.is_marked
            });
        }
        (self.knows_survivors, self.lacks_census, self.is_unsettled) = (true, false, true);
        self.sweeps += 1;
    }

    /// Ends a pause, if it had a collection.
    #[inline]
    pub fn settle(&mut self, ledger: &mut Ledger, time_ns: u64) {
        if std::mem::take(&mut self.is_unsettled) {
            self.sort_young(ledger);
            ledger.observe(time_ns);
        }
    }

    fn sort_young(&mut self, ledger: &mut Ledger) {
        let (mean, old) = (self.mean_interval, &mut self.old);
        self.young.retain(|address, object| {
            let is_in_nursery = match &self.nursery {
                Some(nursery) => nursery.contains(address),
                None => self.is_moving && object.size <= LARGEST_YOUNG_OBJECT,
            };
            if is_in_nursery && !std::mem::take(&mut object.is_marked) {
                bury(ledger, *object, mean);
                return false;
            }
            survive(ledger, object, mean);
            if !is_in_nursery {
                old.insert(*address, *object);
            }
            is_in_nursery
        });
    }

    /// Counts every object as live: the truth for a heap that was never collected.
    pub fn keep_all(&mut self, ledger: &mut Ledger, time_ns: u64) {
        self.young.values_mut().for_each(|object| survive(ledger, object, self.mean_interval));
        ledger.observe(time_ns);
    }
}

fn survive(ledger: &mut Ledger, object: &mut Object, mean_interval: u64) {
    if !std::mem::replace(&mut object.has_survived, true) {
        ledger.add_live(object.account, Amount::of_block(object.size, mean_interval));
    }
}

#[inline]
fn bury(ledger: &mut Ledger, object: Object, mean_interval: u64) {
    let amount = Amount::of_block(object.size, mean_interval);
    if object.has_survived {
        ledger.remove_live(object.account, amount);
    } else {
        ledger.accounts[object.account as usize].short_lived += amount.count;
    }
}
