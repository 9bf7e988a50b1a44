//! Heaps whose frees are recorded.

use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use ringtrace::unstable::heap::ByteSampler;

use super::*;

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Config::default() })]

    /// Threads hand four addresses to each other, and their batches come in any order.
    #[test]
    fn matches_a_replay_in_true_order(
        steps in prop::collection::vec((0..3usize, 0..4usize, 0..3usize, 1..100u64, 0..12u8), 0..120),
    ) {
        const NAMES: [&str; 3] = ["a", "b", "c"];
        let mut trace = Trace::new();
        let stacks = NAMES.map(|name| trace.stack(&["main", name]));
        let (mut blocks, mut live, mut at_peak) = ([None; 4], [0; 3], [0; 3]);
        let mut unsent = [(); 3].map(|()| Vec::new());
        for (time_ns, (thread, slot, from, size, chance)) in (1..).zip(steps) {
            let event = match blocks[slot].take() {
                Some((from, size)) => {
                    live[from] -= size;
                    free(slot as u64)
                }
                None => {
                    blocks[slot] = Some((from, size));
                    live[from] += size;
                    alloc(slot as u64, size, stacks[from])
                }
            };
            if live.iter().sum::<u64>() > at_peak.iter().sum() {
                at_peak = live;
            }
            unsent[thread].push((time_ns, event));
            if chance == 0 {
                trace.send(thread, &std::mem::take(&mut unsent[thread]));
                trace.watermark(unsent.iter().flatten().map(|event| event.0).min().unwrap_or(time_ns));
            }
        }
        for (thread, events) in unsent.iter().enumerate().rev() {
            trace.send(thread, events);
        }
        let heap = trace.heap();
        prop_assert!(heap.reliable);
        prop_assert_eq!((heap.unmatched_frees, heap.missed_frees), (0, 0));
        prop_assert_eq!(NAMES.map(|name| site(&heap, name).live_bytes), live);
        prop_assert_eq!(NAMES.map(|name| site(&heap, name).peak_bytes), at_peak);
        prop_assert_eq!(heap.timeline.iter().map(|point| point.bytes).max().unwrap_or(0), heap.peak_bytes);
    }
}

#[test]
fn a_tie_in_time_is_broken_by_the_state_of_the_address() {
    for (one, other) in [(0, 1), (1, 0)] {
        let mut trace = Trace::new();
        let (early, late) = (trace.stack(&["early"]), trace.stack(&["late"]));
        trace.send(one, &[(1, alloc(8, 10, early)), (5, free(8)), (9, free(16))]);
        trace.send(other, &[(5, alloc(8, 20, late)), (9, alloc(16, 1, early))]);
        let heap = trace.heap();
        assert_eq!((heap.live_bytes, heap.unmatched_frees, heap.missed_frees), (20, 0, 0));
    }
}

#[test]
fn a_failed_reallocation_keeps_its_block_across_a_watermark() {
    let mut trace = Trace::new();
    let stack = trace.stack(&["f"]);
    trace.send(0, &[(1, alloc(8, 10, stack)), (2, free(8))]);
    trace.watermark(3);
    trace.send(0, &[(4, Event::FreeUndone { address: 8 })]);
    let heap = trace.heap();
    assert_eq!((heap.count, heap.live_bytes, heap.short_lived_count), (1, 10, 0));
}

#[test]
fn live_figures_can_be_of_a_chosen_time() {
    let options = HeapOptions { live_at: Some(Duration::from_millis(2)), ..HeapOptions::default() };
    let mut trace = Trace::with(options, 0);
    let stack = trace.stack(&["f"]);
    trace.send(0, &[(1, alloc(8, 10, stack)), (2, alloc(32, 5, stack)), (3, free(32))]);
    trace.send(0, &[(3_000_000, free(8)), (4_000_000, alloc(8, 700, stack))]);
    let heap = trace.heap();
    assert_eq!((heap.live_bytes, heap.peak_bytes, heap.short_lived_count), (10, 700, 1));
    let sizes: Vec<_> = heap.sizes.iter().map(|class| (class.max_bytes, class.count)).collect();
    assert_eq!(sizes, [(8, 1), (16, 1), (1024, 1)]);
}

#[test]
fn losses_make_live_figures_unreliable() {
    for loss in [Event::Dropped { count: 1 }, alloc(8, 10, StackId::NONE)] {
        let mut trace = Trace::new();
        trace.then(alloc(8, 10, StackId::NONE));
        trace.then(loss);
        let heap = trace.heap();
        assert!(!heap.reliable && text(&heap).contains("(unreliable)"));
    }
}

#[test]
fn without_watermarks_memory_stays_bounded_and_a_late_thread_is_noticed() {
    for (late_ns, is_reliable) in [(200_000, true), (1, false)] {
        let mut trace = Trace::new();
        let pair = |round: u64| [(2 * round, alloc(8, 1, StackId::NONE)), (2 * round + 1, free(8))];
        trace.send(0, &(0..50_000).flat_map(pair).collect::<Vec<_>>());
        trace.send(1, &[(late_ns, alloc(16, 1, StackId::NONE))]);
        let heap = trace.heap();
        assert_eq!((heap.count, heap.live_count, heap.reliable), (50_001, 1, is_reliable));
    }
}

#[test]
fn sites_start_at_the_caller_of_the_allocator_and_merge_by_name() {
    let mut trace = Trace::new();
    let stacks = [
        trace.stack(&["main", "f", "operator new(unsigned long)"]),
        trace.stack(&["main", "f", "alloc::vec::Vec<T,A>::push", "__rustc::__rust_realloc"]),
        trace.stack(&["main", "f"]),
        trace.stack(&["main", "alloc::vec::Vec<T,A>::retain", "g"]),
    ];
    (1..).zip(stacks).for_each(|(address, stack)| trace.then(alloc(address, 1, stack)));
    let sites = serde_json::to_value(trace.heap().sites).unwrap();
    assert_eq!((&sites[0]["stack"], &sites[0]["count"]), (&serde_json::json!(["f", "main"]), &3.into()));
    assert_eq!(sites[1]["stack"], serde_json::json!(["g", "alloc::vec::Vec<T,A>::retain", "main"]));
}

/// The variance of an estimate of `total` bytes is below `total * mean`.
#[test]
fn sampled_estimates_are_unbiased_and_marked() {
    const MEAN: u64 = 4096;
    const ROUNDS: u64 = 200_000;
    let sizes = [("tiny", 16), ("middling", 1000), ("near", 3080), ("large", 50_000)];
    let mut trace = Trace::with(HeapOptions::default(), MEAN);
    let stacks = sizes.map(|(name, _)| trace.stack(&[name]));
    let mut sampler = ByteSampler::with_seed(1);
    let mut events = Vec::new();
    for (address, ((_, size), stack)) in (1..=4 * ROUNDS).zip(sizes.iter().zip(stacks).cycle()) {
        if sampler.take(*size, MEAN) {
            events.push((address, alloc(address, *size, stack)));
        }
    }
    trace.send(0, &events);
    let heap = trace.heap();
    for (name, size) in sizes {
        let (usage, total) = (site(&heap, name), size * ROUNDS);
        assert!(usage.bytes.abs_diff(total) < 4 * (total * MEAN).isqrt(), "{name}: {usage:?}");
        assert_eq!((usage.live_bytes, usage.count), (usage.bytes, (usage.bytes + size / 2) / size));
    }
    assert!(heap.estimated && heap.timeline.len() <= 512 && text(&heap).contains("Peak ~"));
}

#[test]
fn extreme_sizes_times_and_depths_are_survived() {
    let mut trace = Trace::new();
    let deep = trace.stack(&vec!["f"; 200_000]);
    trace.send(0, &[(0, alloc(1, u64::MAX, deep)), (u64::MAX, alloc(2, u64::MAX, deep))]);
    trace.send(1, &[(7, free(1)), (8, Event::FreeUndone { address: 9 }), (9, free(3))]);
    let heap = trace.heap();
    assert_eq!((heap.count, heap.bytes, heap.unmatched_frees), (2, u64::MAX, 1));
    assert_eq!(heap.sites[0].stack.frames().count(), 200_000);
    assert!(text(&heap).contains("2 blocks"));
}
