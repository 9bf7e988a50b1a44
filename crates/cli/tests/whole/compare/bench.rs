//! `bench` on real programs. The slowdowns are so large, and the budgets so long, that load cannot
//! change an answer; the statistics themselves are tested on synthetic samples.

use std::fs;

use super::languages::{build_csharp, rust_program};
use super::{build, cause};
use crate::support::{Outcome, RINGTRACE, Running, Scratch, wait_for};

fn bench(scratch: &Scratch, base: &str, new: &str, flags: &[&str]) -> Outcome {
    scratch.ringtrace([&["bench", "--json", "--base", base, "--new", new], flags].concat())
}

#[track_caller]
fn assert_slower(scratch: &Scratch, base: &str, new: &str, method: &str) {
    let result = bench(scratch, base, new, &["--budget", "150s", "--flamegraph", "out.svg"]).exits(1).json();
    let (name, metric, base_ns, new_ns) = cause(&result);
    assert_eq!((name, metric), (method, "self_ns"));
    assert!(new_ns > base_ns && result["findings"][0]["interval"][0].as_f64().unwrap() > 0.0, "{result}");
    assert!(fs::read_to_string(scratch.path("out.svg")).unwrap().contains(&format!("<title>{method} (")));
}

#[test]
fn a_slower_c_function_is_named() {
    let scratch = Scratch::new();
    build(&scratch, "app", "compare/requests.c", &[]);
    assert_slower(&scratch, "./app 1", "./app 100", "wait_for_disk");
}

#[test]
fn a_slower_mono_method_is_named() {
    let scratch = Scratch::new();
    build_csharp(&scratch, "base", &[]);
    build_csharp(&scratch, "new", &["-d:SLOW"]);
    assert_slower(&scratch, "mono base.exe", "mono new.exe", "App:Step (int)");
}

#[test]
fn a_slower_rust_function_is_named() {
    let [base, new] = ["plain", "slow"]
        .map(|variant| shlex::try_join(rust_program(variant).iter().map(String::as_str)).unwrap());
    assert_slower(&Scratch::new(), &base, &new, "whole::compare::languages::step");
}

#[test]
fn one_pair_of_runs_decides_counts_but_not_times() {
    let scratch = Scratch::new();
    build(&scratch, "base", "compare/requests.c", &[]);
    build(&scratch, "new", "compare/requests.c", &["-DEXTRA"]);
    let result = bench(&scratch, "./base", "./new", &["--budget", "0", "--alloc"]).exits(1).json();
    assert_eq!(cause(&result), ("request", "allocations", 200, 300));
    let result = bench(&scratch, "./base 1", "./base 50", &["--budget", "0"]).ok().json();
    assert_eq!((&result["verdict"], &result["traced_pairs"]), (&"inconclusive".into(), &1.into()));
}

#[test]
fn it_stops_once_it_knows() {
    let scratch = Scratch::new();
    build(&scratch, "app", "compare/requests.c", &[]);
    fs::write(scratch.path("ringtrace.toml"), "thresholds.time = 'off'").unwrap();
    let result = bench(&scratch, "./app", "./app > /dev/null", &["--budget", "1h"]).ok().json();
    assert_eq!(result["verdict"], "unchanged");
}

#[test]
fn a_command_that_fails_gives_status_2() {
    let scratch = Scratch::new();
    build(&scratch, "app", "compare/requests.c", &[]);
    let fails =
        |new: &str, flags: &[&str]| bench(&scratch, "./app", new, flags).exits(2).says("--new command");
    fails("./absent", &[]).says("absent");
    fails("true", &[]);
    fails("./app; echo no $((6 * 7)) >&2; exit 3", &[]).says("no 42");
    fails("./app; echo >> runs; test $(wc -l < runs) -lt 3", &["--budget", "150s"]);
    bench(&scratch, "sleep 600", "sleep 600", &["--timeout", "100ms"]).exits(2).says("--timeout");
}

#[test]
fn an_interrupt_stops_the_command_and_leaves_no_files() {
    let scratch = Scratch::new();
    fs::create_dir(scratch.path("tmp")).unwrap();
    let sleeper = "echo $$ > pid; exec sleep 600";
    let mut command = scratch.command(RINGTRACE);
    command.env("TMPDIR", scratch.path("tmp")).args(["bench", "--base", sleeper, "--new", sleeper]);
    let running = Running::start(&mut command);
    let pid: u32 =
        wait_for("the command", || fs::read_to_string(scratch.path("pid")).ok()?.trim().parse().ok());
    // SAFETY: the process is our own child, which has not been reaped.
    unsafe { libc::kill(running.pid(), libc::SIGTERM) };
    running.wait().exits(128 + libc::SIGTERM);
    let is_running =
        || fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "));
    wait_for("the command to end", || (!is_running()).then_some(()));
    assert_eq!(fs::read_dir(scratch.path("tmp")).unwrap().count(), 0);
}
