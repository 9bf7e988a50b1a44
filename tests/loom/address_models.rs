//! Models of the tables that threads look addresses up in.

use std::array::from_fn;
use std::sync::Arc;

use loom::thread;

use crate::cache::Cache;
use crate::ranges::Ranges;
use crate::sampled::{Bucket, Buckets, SLOTS, SampledBlocks};

/// Runs `first` and `second` at once, between `set_up` and `check`.
fn race<T: 'static>(set_up: fn() -> T, first: fn(&T), second: fn(&T), check: fn(&T)) {
    // Both ways round, since loom misses some orders if a reader goes first.
    for pair in [[first, second], [second, first]] {
        loom::model(move || {
            let table = Arc::new(set_up());
            let threads = pair.map(|work| {
                let table = table.clone();
                thread::spawn(move || work(&table))
            });
            threads.into_iter().for_each(|thread| thread.join().unwrap());
            check(&table);
        });
    }
}

/// One bucket, that holds the addresses from 1 to `count`.
impl Buckets for Bucket {
    fn get(&self, _: usize) -> Option<&Bucket> {
        Some(self)
    }
}

fn blocks(count: usize) -> SampledBlocks<1, Bucket> {
    let blocks = SampledBlocks { counts: Default::default(), buckets: Default::default() };
    (1..=count).for_each(|address| blocks.insert(address));
    blocks
}

fn free(blocks: &SampledBlocks<1, Bucket>, address: usize) -> bool {
    blocks.may_contain(address) && blocks.remove(address)
}

#[test]
fn only_the_frees_of_sampled_blocks_are_recorded() {
    race(
        || blocks(1),
        |blocks| blocks.insert(2),
        |blocks| {
            blocks.insert(3);
            assert!(free(blocks, 1));
        },
        |blocks| {
            assert_eq!([1, 2, 3, 4].map(|address| free(blocks, address)), [false, true, true, false]);
            assert!(!blocks.may_contain(1));
        },
    );
}

#[test]
fn a_full_bucket_loses_no_free() {
    race(
        || blocks(SLOTS - 1),
        |blocks| blocks.insert(SLOTS),
        |blocks| blocks.insert(SLOTS + 1),
        // Either may be the one that found no room, and it may be freed last.
        |blocks| assert!((1..=SLOTS + 1).chain([SLOTS]).all(|address| free(blocks, address))),
    );
}

const UNLOADED: usize = 9;
const PERMANENT: usize = 18;
const STALE_RULE: u64 = 7;
const LASTING_RULE: u64 = 8;

fn empty_cache<const GROUPS: usize>() -> Cache<GROUPS> {
    let (used_groups, [evictions, epoch, unloads]) = Default::default();
    let (places, groups) = (from_fn(|_| Default::default()), from_fn(|_| Default::default()));
    Cache { places, groups, used_groups, evictions, epoch, unloads }
}

/// 16 and 24 have one tag and one position in their groups, so a shared place would confuse them.
#[test]
fn groups_that_are_first_used_at_once_get_places_of_their_own() {
    race(
        empty_cache::<2>,
        |cache| cache.insert(16, 5),
        |cache| [24, 17].into_iter().for_each(|address| cache.insert(address, 6)),
        |cache| {
            cache.insert(16, 5);
            assert_eq!([16, 24].map(|it| cache.get(it)), [Some(5), Some(6)]);
        },
    );
}

/// Its first set, which both addresses map to, holds a rule of a library that has just been unloaded.
fn cache() -> Cache<1> {
    let cache = empty_cache();
    cache.insert(UNLOADED, STALE_RULE);
    cache
}

fn notice(cache: &Cache<1>) {
    cache.notice(1, |rule| rule == LASTING_RULE);
}

/// The second thread does as `Unwinder::unwind`, on the code that has taken the library's place.
#[test]
fn no_walk_keeps_a_stale_rule() {
    let unwind = |cache: &Cache<1>| {
        let (epoch, mut rule) = (cache.epoch(), cache.get(UNLOADED));
        notice(cache);
        if cache.epoch() != epoch {
            rule = cache.get(UNLOADED);
        }
        assert_eq!(rule, None);
    };
    race(cache, notice, unwind, |_| ());
}

#[test]
fn learning_brings_no_forgotten_rule_back() {
    race(
        cache,
        notice,
        |cache| cache.insert(PERMANENT, LASTING_RULE),
        |cache| assert_eq!([UNLOADED, PERMANENT].map(|it| cache.get(it)), [None, Some(LASTING_RULE)]),
    );
}

const MIB: u64 = 1 << 20;

fn list(ranges: &Ranges<3>, starts: &[u64]) {
    ranges.replace(starts.iter().map(|start| start * MIB..start * MIB + 5000));
}

#[test]
fn an_image_is_found_while_another_is_unloaded() {
    race(
        || {
            let ranges = Ranges { entries: Default::default(), count: Default::default() };
            list(&ranges, &[1, 2, 3]);
            ranges
        },
        |ranges| list(ranges, &[2, 3]),
        |ranges| assert!(ranges.contains(2 * MIB) && ranges.contains(3 * MIB)),
        |ranges| {
            let found = [MIB, 2 * MIB - 1, 2 * MIB + 4999, 2 * MIB + 8192].map(|it| ranges.contains(it));
            assert_eq!(found, [false, false, true, false]);
        },
    );
}
