//! Long batches are folded on other threads. That must give what following them event by event gives.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use ringtrace_analysis::{Config, PathBudget, Selection};
use ringtrace_trace::{Event, Exit, ManagedEvent};

use crate::trace::Trace;

const NAMES: [&str; 7] = ["a", "b", "c", "d", "e", "f", "g"];

/// A thread, and for each step what happens, to which method, and the time until the next.
type Turn = (usize, Vec<(u16, usize, u64)>);

fn build(turns: &[Turn]) -> Trace {
    let mut trace = Trace::new();
    let threads = [trace.thread, trace.start_thread("second"), trace.start_thread("third")];
    let (mut depths, mut time) = ([0; 3], 0);
    let phase = |phase| Event::Managed(ManagedEvent::GcPhase { phase, generation: 0 });
    for (thread, steps) in turns {
        trace.thread = threads[*thread];
        let depth = &mut depths[*thread];
        for &(kind, name, pause) in steps {
            let method = trace.method(NAMES[name]);
            let event = match kind {
                0 => {
                    trace.push(time, phase(6)).push(time + 1, phase(7)).push(time + 500, phase(8));
                    time += 501;
                    phase(9)
                }
                1 => Event::Mark { name: method },
                2..5 => Event::Value { value: pause as i64 },
                5..7 => Event::Resume(method),
                7..990 => Event::Enter(method),
                _ if *depth == 0 => continue,
                990..993 => Event::Leave(Exit::Suspend),
                993..1000 => Event::Leave(Exit::Exception),
                _ => Event::Leave(Exit::Return),
            };
            *depth += i32::from((5..990).contains(&kind)) - i32::from(kind >= 990);
            trace.push(time, event);
            time += pause.pow(3);
        }
    }
    trace.end_at(time);
    trace
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 24,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 0,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_report_is_the_same_on_any_number_of_cores(
        turns in prop::collection::vec((0..3usize, prop::collection::vec((0..2050u16, 0..7usize, 0..12u64), 0..4000)), 1..10),
        max_paths in prop_oneof![Just(50), Just(1500), Just(1_000_000)],
    ) {
        let trace = build(&turns);
        let [alone, two, five] = [1, 2, 5].map(|cores| {
            let config = Config { cores: Some(cores), spreads: true, paths: PathBudget::new(max_paths), ..Config::default() };
            format!("{:#?}", trace.analyse(Selection::default(), config))
        });
        for other in [two, five] {
            prop_assert_eq!(alone.lines().zip(other.lines()).enumerate().find(|(_, (a, b))| a != b), None);
        }
    }
}
