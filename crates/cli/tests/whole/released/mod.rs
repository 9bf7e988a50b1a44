//! What users wrote against a release keeps working: C programs, baselines, command lines and
//! readers of JSON. The Rust API and the trace format are held by the runtime's own `tests/released`.
//!
//! The files in `programs/released` were made with a release, or from its docs; those of the second end
//! in `-2`. If one of these tests fails, mend the product and leave the files as they are.

mod baselines;
mod c_api;
mod commands;
mod json;

use std::fs;
use std::path::PathBuf;

use crate::support::{Outcome, RINGTRACE, Scratch, lib_dir, program, run};

fn kept(name: &str) -> PathBuf {
    program("released").join(name)
}

/// The lines of a kept list, without comments and blank lines.
fn kept_lines(name: &str) -> Vec<String> {
    let text = fs::read_to_string(kept(name)).unwrap();
    let lines: Vec<_> =
        text.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).map(String::from).collect();
    assert!(!lines.is_empty(), "{name} is empty");
    lines
}

/// Runs a line of shell with `ringtrace` on the path. `$KEPT` is the folder of the kept files, and
/// `$LIB` that of the shared library.
#[track_caller]
fn shell(scratch: &Scratch, line: &str) -> Outcome {
    let folder = std::path::Path::new(RINGTRACE).parent().unwrap();
    let path = format!("{}:{}", folder.display(), std::env::var("PATH").unwrap());
    let mut command = scratch.command("sh");
    run(command.args(["-ec", line]).env("PATH", path).env("KEPT", kept("")).env("LIB", lib_dir()))
}

const BUILD_C: &str = "cc -g -finstrument-functions \"$KEPT/orders.c\" -o orders";
const BUILD_MONO: &str = "mcs -debug \"$KEPT/Orders.cs\" -out:Orders.exe";
