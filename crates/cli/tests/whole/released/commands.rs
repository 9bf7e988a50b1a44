//! The released commands, flags, options and settings are still accepted.

use super::{BUILD_C, BUILD_MONO, kept_lines, shell};
use crate::faults::{Hazards, meet, port};
use crate::support::{Running, Scratch};

/// Arguments are checked in order, so a `--help` at the end succeeds only if all before it are good.
#[test]
fn every_flag_and_value_is_accepted() {
    let scratch = Scratch::new();
    let is_refused = |line: &str| scratch.ringtrace(line.split(' ').chain(["--help"])).status != 0;
    assert!(["reprot", "report --jsno", "report --sort p98", "aot show -x"].into_iter().all(is_refused));

    let refused: Vec<_> = ["flags.txt", "flags-2.txt"]
        .into_iter()
        .flat_map(kept_lines)
        .filter(|line| is_refused(line))
        .collect();
    assert!(refused.is_empty(), "{refused:#?}");
}

fn assert_every_line_succeeds(build: &str, list: &str) {
    let scratch = Scratch::new();
    shell(&scratch, build).ok();
    let outcomes = kept_lines(list).into_iter().map(|line| (shell(&scratch, &line), line));
    let failures: Vec<_> = outcomes
        .filter(|(outcome, _)| outcome.status != 0)
        .map(|(outcome, line)| format!("{line}\nexits with {}: {}", outcome.status, outcome.stderr))
        .collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn command_lines_for_a_native_program_run() {
    assert_every_line_succeeds(BUILD_C, "commands-native.txt");
}

#[test]
fn command_lines_for_a_mono_program_run() {
    assert_every_line_succeeds(BUILD_MONO, "commands-mono.txt");
}

#[test]
fn a_running_program_takes_every_command() {
    let hazards = Hazards::new();
    let flags = ["--calls", "--alloc", "--flight", "1M", "--port", "0"];
    let running = Running::start(&mut hazards.recorded(&flags, &["steps"]));
    meet(&running, "first");
    let port = port(&running);
    for line in kept_lines("commands-ctl.txt") {
        hazards.scratch.ringtrace(["ctl", &port].into_iter().chain(line.split(' '))).ok();
    }
    ["first", "second", "third"].into_iter().for_each(|word| hazards.release(word));
    running.wait().ok();
}
