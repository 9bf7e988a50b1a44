//! Programs that limit or lock their memory, run on small stacks, or sandbox their children.

use std::process::Command;

use super::{INSTRUMENT, complete_report, in_namespaces, is_root, preloaded, recorded};
use crate::support::{Scratch, calls, run};

fn limits(scratch: &Scratch) -> String {
    scratch.native("gcc", "harm/limits.c", &[INSTRUMENT, "-pthread"])
}

#[track_caller]
fn printed_number(mut command: Command) -> u64 {
    run(&mut command).ok().stdout.trim().parse().unwrap()
}

/// With calls and allocations, under `record` and without it.
fn both_ways(scratch: &Scratch, command: &[&str]) -> [Command; 2] {
    [recorded(scratch, &["--calls", "--alloc"], command), preloaded(scratch, "calls,alloc", command)]
}

#[test]
fn a_program_that_limits_its_address_space_still_has_it() {
    let scratch = Scratch::new();
    let command = [&limits(&scratch), "address-space"];
    let mut plain = scratch.command(command[0]);
    plain.arg(command[1]);
    let plain_kib = printed_number(plain);
    for traced in both_ways(&scratch, &command) {
        let kib = printed_number(traced);
        assert!(kib < plain_kib + (256 << 10), "{kib} KiB, and {plain_kib} KiB untraced");
        assert_eq!(calls(&complete_report(&scratch), "work"), 2);
    }
}

#[test]
fn locking_all_memory_locks_only_what_is_in_use() {
    let scratch = Scratch::new();
    let kib = printed_number(recorded(&scratch, &["--calls", "--alloc"], &[&limits(&scratch), "lock"]));
    // Most of it is the unoptimized library.
    assert!(kib < 24 << 10, "{kib} KiB");
    assert_eq!(calls(&complete_report(&scratch), "work"), 100);
}

#[test]
fn a_program_can_lock_its_memory_within_the_usual_limit() {
    let scratch = Scratch::new();
    let program = limits(&scratch);
    let mut plain = scratch.command(&program);
    plain.args(["lock-within", "8192"]);
    let plain_kib = printed_number(plain);
    assert!(plain_kib > 1024, "{plain_kib} KiB");

    let locked_kib = |limit| {
        printed_number(recorded(&scratch, &["--calls", "--alloc"], &[&program, "lock-within", limit]))
    };
    assert!(locked_kib("8192") >= plain_kib);
    assert_eq!(calls(&complete_report(&scratch), "work"), 100);
    assert_eq!(locked_kib("1024"), 0, "a call that fails untraced must fail, and lock nothing");
}

#[test]
fn a_forked_child_is_recorded_whatever_it_gives_up() {
    let scratch = Scratch::new();
    let program = limits(&scratch);
    // Only root has a second user to become.
    for how in ["no-files", "little-space", "sandbox", if is_root() { "other-user" } else { "nothing" }] {
        run(&mut recorded(&scratch, &["--calls", "--alloc"], &[&program, "child", how])).ok();
        assert_eq!(calls(&complete_report(&scratch), "work"), 100_000, "{how}");
    }
}

#[test]
fn a_child_that_cannot_record_is_named() {
    let scratch = Scratch::new();
    let outcome = run(&mut recorded(&scratch, &[], &[&limits(&scratch), "child", "no-space"])).ok();
    outcome.says("was not recorded: cannot map memory for the rings");
    assert_eq!(scratch.report("trace.rtrace")["complete"], false);
}

#[test]
fn a_program_that_is_started_in_a_sandbox_is_recorded() {
    let scratch = Scratch::new();
    let mut command = recorded(&scratch, &["--alloc"], &[&limits(&scratch), "exec", "locale", "charmap"]);
    assert_eq!(run(command.env("LC_ALL", "C.UTF-8")).ok().stdout, "UTF-8\n");
    let report = complete_report(&scratch);
    assert!(report["processes"].as_array().unwrap().iter().any(|it| it["command"][0] == "locale"));
}

#[test]
fn a_hook_takes_under_a_kibibyte_of_the_programs_stack() {
    let scratch = Scratch::new();
    let program = scratch.native("gcc", "harm/stacks.c", &[INSTRUMENT, "-pthread", "-Wl,-z,now"]);
    // Unoptimized code keeps far larger frames.
    let most = if cfg!(debug_assertions) { 3 << 10 } else { 1 << 10 };
    for stack in ["thread", "signal", "coroutine", "forked"] {
        for traced in [
            recorded(&scratch, &["--calls", "--alloc", "--ring-size", "256K"], &[&program, stack]),
            preloaded(&scratch, "calls,output=%p.rtrace", &[&program, stack]),
        ] {
            let bytes = printed_number(traced);
            assert!((64..most).contains(&bytes), "{bytes} bytes on the stack of a {stack}");
        }
        assert_eq!(calls(&complete_report(&scratch), "work"), 50_000);
    }
}

#[test]
fn no_segment_is_made_or_left_behind() {
    let scratch = Scratch::new();
    let script = format!("{} child nothing && tail -n +2 /proc/sysvipc/shm", limits(&scratch));
    let recording = recorded(&scratch, &[], &["sh", "-c", &script]);
    assert_eq!(run(&mut in_namespaces(&scratch, &["--ipc"], &recording)).ok().stdout, "");
    assert_eq!(calls(&complete_report(&scratch), "work"), 100_000);
}

#[test]
fn the_first_releases_runtime_is_recorded_and_no_other_segment_is_touched() {
    let scratch = Scratch::new();
    let old = scratch.native("gcc", "harm/first_release.c", &[]);
    run(&mut recorded(&scratch, &[], &[&old])).ok();
    assert_eq!(calls(&complete_report(&scratch), "old"), 1000);

    // In each namespace the first segment has the id 0. The other one's column of attaching processes stays 0.
    let record = recorded(&scratch, &[], &["unshare", "--ipc", &old]);
    let mut bystander = scratch.command("sh");
    let script = "ipcmk -M 16M >&2; \"$@\"; echo $? $(awk 'NR > 1 { print $6 }' /proc/sysvipc/shm)";
    bystander.args(["-c", script, "sh"]).arg(record.get_program()).args(record.get_args());
    let outcome = run(&mut in_namespaces(&scratch, &["--ipc"], &bystander)).says("another IPC namespace");
    assert_eq!(outcome.stdout, "2 0\n");
}
