//! The rate, the fallback to timers, and the harm that a perf event could do.
//!
//! The programs run for set amounts of processor time, so the load of the machine matters little.

use super::{CLOCKS, Samples, best_sampler};
use crate::support::{RINGTRACE, Scratch, run};

const FALLBACK: &str = "Samples come from timers";

#[track_caller]
fn assert_about(count: usize, expected: usize) {
    assert!((expected / 2..expected * 2).contains(&count), "{count} samples in place of {expected}");
}

/// For `compute` at 5,000 a second, which no kernel's tick reaches.
#[track_caller]
fn assert_taken_by(samples: &Samples, sampler: &str) {
    assert_eq!(samples.sampler(), sampler);
    assert_eq!(samples.has_advice(FALLBACK), sampler == "timer", "{:?}", samples.catalog.notes());
    assert_about(samples.count(|it| it.is_in("compute")), 1000);
    assert_about(samples.count(|it| it.is_in("worker")), 500);
    let distinct = samples.distinct_in("compute");
    assert_eq!(distinct > 400, sampler == "perf_event", "{distinct} distinct samples");
}

#[test]
fn the_rate_is_the_one_that_is_asked_for() {
    assert_taken_by(&Samples::record(&["--sample=5000"], &[&CLOCKS, "compute"]), best_sampler());
    for rate in [100, 50_000] {
        let samples = Samples::record(&[&format!("--sample={rate}")], &[&CLOCKS, "compute"]);
        assert_about(samples.count(|it| it.is_in("compute")), rate / 5);
    }
}

#[test]
fn threads_shorter_than_a_tick_get_their_samples_from_events() {
    let samples = Samples::record(&["--sample=5000"], &[&CLOCKS, "short_threads"]);
    assert_eq!(samples.sampler(), best_sampler());
    if samples.sampler() == "perf_event" {
        assert_about(samples.count(|it| it.is_in("worker")), 500);
    }
}

#[test]
fn time_in_the_kernel_goes_to_the_system_call() {
    let samples = Samples::record(&["--sample=2000"], &[&CLOCKS, "system_time"]);
    assert_about(samples.count(|it| it.is_in("compute")), 300);
    assert_about(samples.count(|it| it.is_in("read") && it.is_in("read_zeros")), 300);
}

#[test]
fn a_filter_around_record_is_tried_before_it_is_trusted() {
    for (action, sampler) in [("allow", best_sampler()), ("refuse", "timer"), ("kill", "timer")] {
        let (scratch, record) =
            (Scratch::new(), [RINGTRACE, "record", "--sample=5000", "--", &CLOCKS, "compute"]);
        run(scratch.command(&*CLOCKS).args(["filtered", action]).args(record)).ok();
        assert_taken_by(&Samples::read(&scratch), sampler);
    }
}

#[test]
fn a_launchers_filter_is_never_tried() {
    let samples = Samples::record(&["--sample=5000"], &[&CLOCKS, "filtered", "kill", &CLOCKS, "compute"]);
    assert_taken_by(&samples, "timer");
    assert!(samples.has_advice("seccomp"));
}

#[test]
fn a_program_that_enters_a_sandbox_goes_on_with_timers() {
    for how in ["prctl", "syscall", "directly"] {
        let samples = Samples::record(&["--sample=10000"], &[&CLOCKS, "sandbox", how]);
        assert_about(samples.count(|it| it.is_in("compute")), 1500);
        assert!(samples.has_advice("come from timers"), "{how}");
    }
}

#[test]
fn no_signal_outlives_an_exec() {
    let samples = Samples::record(&["--sample=10000"], &[&CLOCKS, "exec", "20"]);
    assert!(samples.count(|it| it.is_in("compute")) > 0);
}

#[test]
fn blocked_signals_do_not_pile_up() {
    let samples = Samples::record(&["--sample=10000"], &[&CLOCKS, "blocked"]);
    assert_about(samples.all.len(), 4200);
}

#[test]
fn the_program_meets_no_descriptor_and_no_interruption() {
    for mode in ["descriptors", "sleep"] {
        assert_eq!(Samples::record(&["--sample=10000"], &[&CLOCKS, mode]).sampler(), best_sampler());
    }
}
