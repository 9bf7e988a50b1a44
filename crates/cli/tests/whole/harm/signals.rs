//! Signals and their dispositions pass through `record`.

use std::fs;
use std::os::unix::process::CommandExt;

use libc::{SIGALRM, SIGCONT, SIGHUP, SIGINT, SIGRTMAX, SIGRTMIN, SIGTERM, SIGTSTP, SIGWINCH};

use super::{INSTRUMENT, complete_report, recorded};
use crate::faults::{meet, signal};
use crate::support::{RINGTRACE, Running, Scratch, calls, run, wait_for};

fn build() -> (Scratch, String) {
    let scratch = Scratch::new();
    let program = scratch.native("gcc", "harm/signals.c", &[INSTRUMENT]);
    (scratch, program)
}

#[test]
fn the_program_inherits_what_record_was_given() {
    let (scratch, program) = build();
    let inherited = |front: &[&str]| {
        let command = [front, &[&program, "inheritance"]].concat();
        run(scratch.command(command[0]).args(&command[1..])).ok().stdout
    };
    let (oddly, record) = ([&program, "oddly"], [RINGTRACE, "record", "--"]);
    assert_eq!(inherited(&record), inherited(&[]));
    let odd = inherited(&oddly);
    assert!(["ignores 13", "ignores 17", "blocks 15", "no input"].iter().all(|line| odd.contains(line)));
    assert_eq!(inherited(&[&oddly[..], &record].concat()), odd);
}

/// Calls `send` with `record`'s pid once for each line that the program must then print, and no more.
fn expect_lines(mode: &str, rounds: &[(&dyn Fn(i32), String)]) {
    let (scratch, program) = build();
    let running = Running::start(&mut recorded(&scratch, &[], &[&program, mode]));
    let mut expected = format!("ready {}\n", meet(&running, "ready"));
    let mut round = |send: &dyn Fn(i32), line: &str| {
        send(running.pid());
        expected += &format!("{line}\n");
        wait_for(line, || (running.printed(1).len() >= expected.len()).then_some(()));
        assert_eq!(running.printed(1), expected);
    };
    for (send, line) in rounds {
        round(send, line);
        // Lower numbers are taken first, so a second copy would come before this marker.
        round(&|pid| signal(pid, SIGRTMAX() - 1), &(SIGRTMAX() - 1).to_string());
    }
    signal(running.pid(), SIGRTMAX());
    assert_eq!(running.wait().ok().stdout, expected);
}

#[test]
fn a_signal_arrives_once_whether_it_is_sent_to_the_group_or_to_record() {
    for mode in ["show", "apart"] {
        let numbers = [SIGTERM, SIGINT, SIGHUP, SIGALRM, SIGWINCH, SIGRTMIN() + 2].repeat(2);
        let senders =
            numbers.iter().flat_map(|&it| [-1, 1].map(|sign| (move |pid| signal(sign * pid, it), it)));
        let senders: Vec<_> = senders.collect();
        let rounds: Vec<_> =
            senders.iter().map(|(send, it)| (send as &dyn Fn(i32), it.to_string())).collect();
        expect_lines(mode, &rounds);
    }
}

#[test]
fn a_queued_signal_keeps_its_value() {
    let value = libc::sigval { sival_ptr: std::ptr::without_provenance_mut(77) };
    // SAFETY: sending a signal has no preconditions.
    let send = |pid| assert_eq!(unsafe { libc::sigqueue(pid, SIGRTMIN(), value) }, 0);
    expect_lines("show", &[(&send, format!("{} with 77", SIGRTMIN()))]);
}

#[test]
fn ctrl_c_ends_a_shell_loop_and_the_trace_is_finished() {
    let (scratch, program) = build();
    let script = format!("for round in 1 2; do '{RINGTRACE}' record -q -- {program} sleep; exit 5; done");
    let mut shell = scratch.command("bash");
    // SAFETY: the call is safe in a forked child. A test that runs in the background has it ignored.
    unsafe { shell.pre_exec(|| Ok(_ = libc::signal(SIGINT, libc::SIG_DFL))) };
    let running = Running::start(shell.args(["-c", &script]));
    meet(&running, "ready");
    signal(-running.pid(), SIGINT);
    running.wait().exits(130);
    assert_eq!(calls(&complete_report(&scratch), "main"), 1);
}

#[test]
fn record_stops_and_continues_with_the_program() {
    let (scratch, program) = build();
    let running = Running::start(&mut recorded(&scratch, &[], &[&program, "sleep"]));
    let pids = [meet(&running, "ready"), running.pid()];
    let is_in = |state, pid| fs::read_to_string(format!("/proc/{pid}/stat")).unwrap().contains(state);
    for target in [-running.pid(), running.pid()] {
        // Asleep, and not merely continued: until `record` has run again, a SIGTSTP stops it alone.
        for (number, state) in [(SIGTSTP, ") T "), (SIGCONT, ") S ")] {
            signal(target, number);
            wait_for("both to obey", || pids.iter().all(|&pid| is_in(state, pid)).then_some(()));
        }
    }
    signal(running.pid(), SIGTERM);
    running.wait().exits(143);
}
