use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use ringtrace_trace::{Exit, Method};

use super::*;

const THREAD: ThreadId = ThreadId::from_index(1);
const WANTED: Event<'static> = Event::Enter(MethodId::from_index(1));
const UNWANTED: Event<'static> = Event::Enter(MethodId::from_index(2));
const LEAVE: Event<'static> = Event::Leave(Exit::Return);

type Timed = (u64, Event<'static>);

/// Gives a pruner `events`, `per_round` at a time, and gives what it delivers, spelled out.
fn pruned(options: &str, events: &[Timed], per_round: usize) -> Vec<String> {
    let mut catalog = Catalog::default();
    for name in ["wanted", "unwanted"] {
        catalog.add_method(Method::with(|method| method.name = name.into()));
    }
    let (mut pruner, mut delivered) = (Pruner::new(&Options::parse(options).unwrap()), Vec::new());
    let mut deliver = |batch: &Batch| delivered.extend(batch.iter().map(|event| format!("{event:?}")));
    let (mut batch, mut depth) = (Batch::default(), 0);
    for round in events.chunks(per_round) {
        batch.reset(THREAD);
        round.iter().for_each(|(time, event)| batch.push(*time, event));
        depth = depth + batch.outline().opened - batch.outline().closed;
        pruner.pass(&catalog, &batch, depth, &mut deliver);
        pruner.release(round[round.len() - 1].0, false, &mut deliver);
    }
    delivered
}

fn spelled(events: impl Iterator<Item = Timed>) -> Vec<String> {
    events.map(|event| format!("{event:?}")).collect()
}

/// Work that grew with the square of the depth would take hours here.
#[test]
fn deep_recursion_that_allocates_keeps_only_its_blocks() {
    const DEPTH: u64 = 200_000;
    let down = (0..DEPTH).flat_map(|address| [WANTED, Event::Free { address }]);
    let events: Vec<Timed> = (0..).zip(down.chain((0..DEPTH).map(|_| LEAVE))).collect();
    let blocks = events.iter().copied().filter(|(_, event)| matches!(event, Event::Free { .. }));
    assert!(pruned("min-duration=1s", &events, 1 << 16) == spelled(blocks));
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn exactly_the_short_and_excluded_calls_go(
        steps in prop::collection::vec((0..7u8, 0..400u64), 0..120),
        per_round in 1..40usize,
    ) {
        // Each event, with the place of the enter of the call that it goes with.
        let (mut events, mut open, mut time) = (Vec::new(), Vec::new(), 0);
        let mut is_kept = HashMap::new();
        for (choice, step) in steps.iter().copied().chain(steps.iter().map(|_| (6, 100))) {
            time += step;
            let (event, call) = match choice {
                0..=2 => {
                    open.push(events.len());
                    (if choice == 0 { UNWANTED } else { WANTED }, open.last().copied())
                }
                3 => (Event::Free { address: time }, None),
                4 => (Event::Value { value: step as i64 }, open.last().copied()),
                _ => {
                    let Some(call) = open.pop() else { continue };
                    let ((start, enter), _): (Timed, _) = events[call];
                    is_kept.insert(call, enter == WANTED && time - start >= 1000);
                    (LEAVE, Some(call))
                }
            };
            events.push(((time, event), call));
        }
        let all: Vec<Timed> = events.iter().map(|(event, _)| *event).collect();
        let kept = events.iter().filter(|(_, call)| call.is_none_or(|call| is_kept[&call]));
        let expected = spelled(kept.map(|(event, _)| *event));
        prop_assert_eq!(pruned("min-duration=1us,exclude=unwanted", &all, per_round), expected);
    }
}
