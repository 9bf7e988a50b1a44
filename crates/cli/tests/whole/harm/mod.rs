//! Programs that a tracer could crash, hang or change.

mod allocators;
mod examining;
mod forks;
mod hooks;
mod memory;
mod roll_call;
mod signals;
mod trees;
mod users;

use std::process::Command;

use serde_json::Value;

use crate::support::{RINGTRACE, Scratch, lib_dir, run};

const INSTRUMENT: &str = "-finstrument-functions";

/// `command` under `record`, which writes `trace.rtrace`.
fn recorded(scratch: &Scratch, flags: &[&str], command: &[&str]) -> Command {
    let mut record = scratch.command(RINGTRACE);
    record.args(["record", "-q"]).args(flags).arg("--").args(command);
    record
}

/// `command` traced without `record`.
fn preloaded(scratch: &Scratch, options: &str, command: &[&str]) -> Command {
    let mut program = scratch.command(command[0]);
    program
        .args(&command[1..])
        .env("LD_PRELOAD", lib_dir().join("libringtrace.so"))
        .env("RINGTRACE", options);
    program
}

fn is_root() -> bool {
    // SAFETY: `geteuid` has no preconditions.
    unsafe { libc::geteuid() == 0 }
}

/// `command` in new namespaces of these kinds, as root or as one who plays root in a user namespace.
fn in_namespaces(scratch: &Scratch, kinds: &[&str], command: &Command) -> Command {
    let mut unshare = scratch.command("unshare");
    unshare.args((!is_root()).then_some("--map-root-user")).args(kinds);
    unshare.arg(command.get_program()).args(command.get_args());
    unshare
}

/// Builds `harm/tree.c`.
fn tree(scratch: &Scratch) -> String {
    scratch.native("gcc", "harm/tree.c", &[INSTRUMENT, "-pthread"])
}

/// The report of `trace.rtrace`, which must be complete.
#[track_caller]
fn complete_report(scratch: &Scratch) -> Value {
    let report = scratch.report("trace.rtrace");
    assert_eq!(report["complete"], true, "{}", report["problems"]);
    report
}

fn trace_count(scratch: &Scratch) -> usize {
    let files = scratch.path("").read_dir().unwrap().map(|entry| entry.unwrap().path());
    files.filter(|path| path.extension().is_some_and(|it| it == "rtrace")).count()
}

/// Builds `harm/NAME.c` with `-DLIBRARY` as `libNAME.so`, and then as a program that needs that library.
#[track_caller]
fn with_library(scratch: &Scratch, name: &str, library_flags: &[&str], flags: &[&str]) -> String {
    let source = format!("harm/{name}.c");
    let mut compile = scratch.command("gcc");
    compile.arg(crate::support::program(&source)).args(["-DLIBRARY", "-shared", "-fPIC"]);
    run(compile.args(library_flags).arg(format!("-olib{name}.so"))).ok();
    let link = ["-L.", "-Wl,--no-as-needed,-z,now,-rpath,$ORIGIN", &format!("-l{name}")];
    scratch.native("gcc", &source, &[flags, &link].concat())
}
