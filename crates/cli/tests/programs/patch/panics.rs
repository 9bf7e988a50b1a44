//! Catches 100 panics that come through `middle` from `fail`, calls `after` each time, and prints the
//! functions of a backtrace.

use std::hint::black_box;

#[inline(never)]
fn fail(number: u32) -> u32 {
    if black_box(true) { std::panic::resume_unwind(Box::new(number)) } else { number }
}

#[inline(never)]
fn middle(number: u32) -> u32 {
    let text = black_box(number.to_string());
    fail(number) + text.len() as u32
}

#[inline(never)]
fn after() {
    black_box(1);
}

#[inline(never)]
fn show_callers() {
    let trace = std::backtrace::Backtrace::force_capture().to_string();
    trace.lines().filter_map(|line| line.split_once(": panics::")).for_each(|(_, name)| println!("{name}"));
}

fn main() {
    for number in 0..100 {
        assert!(std::panic::catch_unwind(|| middle(black_box(number))).is_err());
        after();
    }
    show_callers();
    black_box(2);
}
