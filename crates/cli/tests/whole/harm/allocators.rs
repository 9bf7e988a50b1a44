//! The library keeps away from the program's allocator.

use std::os::unix::process::CommandExt;
use std::process::Command;

use super::{INSTRUMENT, complete_report, preloaded, recorded};
use crate::support::{Scratch, calls, run};

#[test]
fn a_hook_inside_the_programs_allocator_does_not_call_that_allocator() {
    let scratch = Scratch::new();
    let program = scratch.native("gcc", "harm/own_allocator.c", &[INSTRUMENT, "-fno-builtin", "-rdynamic"]);
    run(&mut recorded(&scratch, &[], &[&program])).ok();
    assert!(calls(&complete_report(&scratch), "carve") >= 1000);
}

/// Each way to trace the program, which is built with `sanitizer`.
fn sanitized(scratch: &Scratch, sanitizer: &str, args: &[&str]) -> [Command; 2] {
    const OPTIONS: &str = "calls,sample";
    let flags = [INSTRUMENT, "-pthread", "-fno-builtin", &format!("-fsanitize={sanitizer}")];
    let program = scratch.native("gcc", "harm/sanitized.c", &flags);
    let command = [&[program.as_str()], args].concat();
    [recorded(scratch, &["--options", OPTIONS], &command), preloaded(scratch, OPTIONS, &command)].map(
        |mut command| {
            command.env("ASAN_OPTIONS", "verify_asan_link_order=0");
            // The sanitizers of gcc 12 cannot start if a kernel places things more randomly than they expect.
            // SAFETY: the call is safe in a forked child.
            unsafe { command.pre_exec(|| Ok(_ = libc::personality(libc::ADDR_NO_RANDOMIZE as _))) };
            command
        },
    )
}

#[test]
fn sanitizers_find_nothing_of_ours() {
    for sanitizer in ["address", "leak", "thread"] {
        let scratch = Scratch::new();
        for mut command in sanitized(&scratch, sanitizer, &[]) {
            assert_eq!(run(&mut command).ok().stderr, "", "{sanitizer}");
            assert_eq!(calls(&complete_report(&scratch), "work"), 4000, "{sanitizer}");
            std::fs::remove_file(scratch.path("trace.rtrace")).unwrap();
        }
    }
}

#[test]
fn a_sanitizer_still_finds_the_programs_own_leak() {
    let scratch = Scratch::new();
    for mut command in sanitized(&scratch, "leak", &["leak"]) {
        run(&mut command).exits(23).says("1234 byte(s) leaked in 1 allocation(s)");
    }
}
