//! The tracer's time shows apart from the program's.

use ringtrace_trace::MethodKind;

use super::{Sample, Samples};
use crate::support::{RINGTRACE, Scratch, run};

const TRACER: &str = "[ringtrace]";

#[track_caller]
fn record(flags: &[&str], options: &[&str], arguments: &[&str]) -> Samples {
    let scratch = Scratch::new();
    let program = scratch.native("gcc", "sampling/owners.c", &[&["-O2"], flags].concat());
    let samples =
        Samples::record(&[&["--sample=2000"], options].concat(), &[&[&*program], arguments].concat());
    for sample in &samples.all {
        for (index, (name, image, kind)) in sample.frames.iter().enumerate() {
            assert!(!image.contains("ringtrace"), "{:?}", sample.frames);
            assert_eq!(*kind == MethodKind::Tracer, name == TRACER);
            assert!(name != TRACER || index == 0, "{:?}", sample.frames);
        }
    }
    samples
}

#[test]
fn the_hooks_of_empty_calls_take_most_of_the_time() {
    let samples = record(&["-finstrument-functions"], &["--calls"], &[]);
    let in_hooks = samples.count(|it| it.starts_with(&[TRACER]) && it.is_in("call") && it.is_in("main"));
    assert!(in_hooks > samples.all.len() / 3, "{in_hooks} of {}", samples.all.len());
}

#[test]
fn the_allocator_is_the_programs_and_recording_a_block_is_the_tracers() {
    let large = record(&[], &["--alloc"], &["100000"]);
    let clearing = large.count(|it| it.is_in("allocate") && it.frames[0].1.starts_with("libc.so"));
    assert!(clearing > large.all.len() / 5, "{clearing} of {}", large.all.len());

    let small = record(&[], &["--alloc"], &["8"]);
    let recording = small.count(|it| it.starts_with(&[TRACER, "allocate"]));
    assert!(recording > small.all.len() / 3, "{recording} of {}", small.all.len());
}

#[test]
fn a_rust_programs_own_runtime_is_the_tracers_too() {
    const IS_PROGRAM: &str = "RINGTRACE_TEST_IS_PROGRAM";
    const NAME: &str = "sampling::owners::a_rust_programs_own_runtime_is_the_tracers_too";
    if std::env::var_os(IS_PROGRAM).is_some() {
        return (0..500_000).for_each(|_| drop(ringtrace::span!("empty")));
    }
    let scratch = Scratch::new();
    let mut record = scratch.command(RINGTRACE);
    record.args(["record", "--calls", "--sample=2000", "--"]).arg(std::env::current_exe().unwrap());
    run(record.args(["--exact", NAME]).env(IS_PROGRAM, "")).ok();
    let samples = Samples::read(&scratch);
    let in_test = |sample: &Sample| sample.is_in(&format!("whole::{NAME}"));
    let in_spans = samples.count(|it| in_test(it) && it.starts_with(&[TRACER]));
    assert!(in_spans > samples.count(in_test) / 3, "{in_spans} of {}", samples.count(in_test));
    assert_eq!(samples.count(|it| it.frames.iter().any(|it| it.0.starts_with("ringtrace::recorder"))), 0);
}
