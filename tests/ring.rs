//! The ring against a queue.

#[allow(dead_code, reason = "the tests use a part")]
#[path = "../src/shared/ring.rs"]
mod ring;
#[allow(unused_imports)]
#[path = "../src/sync.rs"]
mod sync;

use std::collections::VecDeque;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use ring::{Indices, Producer, Ring, get, put};

const PADDING: u64 = 0;

#[derive(Clone, Debug)]
enum Step {
    Write(usize),
    Read(usize),
    /// The ring passes to another thread.
    HandOver,
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![6 => (1..9usize).prop_map(Step::Write), 3 => (1..6usize).prop_map(Step::Read), 1 => Just(Step::HandOver)]
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn items_come_out_whole_and_in_order_and_only_a_full_ring_refuses(
        capacity in prop::sample::select(vec![16u64, 32, 64]),
        stride in 0..16u64,
        steps in prop::collection::vec(step(), 0..400),
    ) {
        let (indices, words): (Indices, Vec<_>) = (Indices::default(), (0..capacity).map(|_| Default::default()).collect());
        let (ring, mut producer) = (Ring { indices: &indices, words: &words }, Producer::new());
        producer.attach(ring);
        let (mut queue, mut next) = (VecDeque::<Vec<u64>>::new(), 1);
        for step in steps {
            match step {
                Step::Write(count) => {
                    let item: Vec<u64> = (next..).take(count).collect();
                    let fill = |words: &[_]| words.iter().zip(&item).for_each(|(word, &value)| put(word, value));
                    // SAFETY: the ring outlives the producer, which is its only one.
                    let has_room = producer.has_room(count) || unsafe { producer.refill(ring, count, stride, PADDING) };
                    prop_assert_eq!(producer.write(count, fill), has_room);
                    if has_room {
                        next += count as u64;
                        queue.push_back(item);
                    } else {
                        prop_assert!(indices.head() - indices.tail() + count as u64 > capacity);
                    }
                    prop_assert!(indices.head() - indices.tail() <= capacity);
                }
                Step::Read(count) => {
                    for _ in 0..count {
                        let readable = || ring.readable(indices.tail(), indices.head());
                        while readable().first().is_some_and(|word| get(word) == PADDING) {
                            indices.release(indices.tail() + 1);
                        }
                        let item = queue.pop_front().unwrap_or_default();
                        prop_assert_eq!(readable().is_empty(), item.is_empty());
                        prop_assert_eq!(&readable().iter().take(item.len()).map(get).collect::<Vec<u64>>(), &item);
                        indices.release(indices.tail() + item.len() as u64);
                    }
                }
                Step::HandOver => {
                    producer = Producer::new();
                    producer.attach(ring);
                }
            }
        }
    }
}
