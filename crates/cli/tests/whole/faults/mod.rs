//! Kills, full disks, stalled readers, and programs that are careless of their tracer.

mod endings;
mod flight;
mod outputs;
mod stress;
mod threads;

use std::process::Command;

use serde_json::Value;

use crate::support::{RINGTRACE, Running, Scratch, lib_dir, wait_for};

/// `faults/hazards.c`, built in a folder of its own.
pub struct Hazards {
    pub scratch: Scratch,
    program: String,
}

impl Hazards {
    pub fn new() -> Self {
        let scratch = Scratch::new();
        Self {
            program: scratch.native("cc", "faults/hazards.c", &["-finstrument-functions", "-pthread"]),
            scratch,
        }
    }

    pub fn recorded(&self, flags: &[&str], args: &[&str]) -> Command {
        let mut command = self.scratch.command(RINGTRACE);
        command.arg("record").args(flags).arg("--").arg(&self.program).args(args);
        command
    }

    /// Traced without `record`.
    pub fn preloaded(&self, options: &str, args: &[&str]) -> Command {
        let mut command = self.scratch.command(&self.program);
        command.args(args).env("LD_PRELOAD", lib_dir().join("libringtrace.so")).env("RINGTRACE", options);
        command
    }

    /// Lets the program past the meeting `word`.
    pub fn release(&self, word: &str) {
        std::fs::write(self.scratch.path(word), "").unwrap();
    }

    pub fn report(&self) -> Value {
        self.scratch.report("trace.rtrace")
    }
}

/// Waits until the program is at the meeting `word`, and gives its pid.
pub fn meet(running: &Running, word: &str) -> i32 {
    wait_for(word, || {
        running.printed(1).lines().find_map(|line| line.strip_prefix(word)?.trim().parse().ok())
    })
}

/// Signals a process that the test has started.
pub fn signal(pid: i32, signal: i32) {
    // SAFETY: sending a signal has no preconditions.
    assert_eq!(unsafe { libc::kill(pid, signal) }, 0);
}

/// The port that a program given `port=0` has announced.
pub fn port(running: &Running) -> String {
    wait_for("a port", || {
        Some(running.printed(2).split_once("listening on 127.0.0.1:")?.1.split_once('\n')?.0.into())
    })
}
