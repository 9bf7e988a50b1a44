//! Terminals, pipes and full disks.

use super::{assert_has, ticks};
use crate::support::{RINGTRACE, Scratch, run};

/// What `ringtrace report a.rtrace` shows on a terminal of 80 columns.
fn on_terminal(scratch: &Scratch, no_color: &str) -> String {
    let mut script = scratch.command("script");
    script.args(["-qec", "stty cols 80; \"$PROGRAM\" report a.rtrace", "/dev/null"]);
    run(script
        .env("PROGRAM", RINGTRACE)
        .env("SHELL", "/bin/sh")
        .env("TERM", "xterm")
        .env("NO_COLOR", no_color))
    .ok()
    .stdout
}

#[test]
fn colour_is_for_terminals_that_want_it() {
    let scratch = ticks();
    assert_has(&on_terminal(&scratch, ""), &["\x1b[1;36mMethods"]);
    let plain = on_terminal(&scratch, "1");
    // A progress bar may have come and gone before the report.
    let plain = &plain[plain.find("clock11").unwrap()..];
    assert!(!plain.contains('\x1b') && plain.lines().all(|line| line.chars().count() <= 80), "{plain}");

    let piped = scratch.ringtrace(["report", "a.rtrace"]).ok();
    assert_eq!((piped.stdout.contains('\x1b'), piped.stderr.as_str()), (false, ""));
}

#[test]
fn a_closed_pipe_is_quiet_and_a_full_disk_is_not() {
    let scratch = ticks();
    let shell = |line: &str| run(scratch.command("bash").args(["-o", "pipefail", "-c", line, RINGTRACE]));
    for format in ["--all", "--json"] {
        // Far more than a pipe holds, so the write fails however late `true` ends.
        let closed = shell(&format!("\"$0\" report a.rtrace --slowest 20000 {format} | true")).ok();
        assert_eq!(closed.stderr, "");
        shell(&format!("\"$0\" report a.rtrace {format} > /dev/full"))
            .exits(2)
            .says("cannot write the report");
    }
}

#[test]
fn the_examples_in_the_help_are_valid_usage() {
    let scratch = Scratch::new();
    let help = scratch.ringtrace(["report", "--help"]).ok().stdout;
    let examples: Vec<_> = help.lines().filter_map(|line| line.strip_prefix("  ringtrace ")).collect();
    assert!(examples.len() >= 3, "{help}");
    for example in examples {
        scratch.ringtrace(shlex::split(example).unwrap()).exits(2).says("cannot open");
    }
}
