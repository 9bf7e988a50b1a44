//! Outputs that fail or stall, and programs that take them away.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::process::Command;

use super::{Hazards, meet};
use crate::support::{Outcome, Running, calls, run, wait_for};

const CALLS: u64 = 1_000_000;

fn flood(hazards: &Hazards, flags: &[&str]) -> Command {
    hazards.release("ready");
    hazards.recorded(flags, &["flood", &CALLS.to_string()])
}

#[track_caller]
fn assert_went_on_with_one_message(outcome: &Outcome, cause: &str) {
    assert_eq!((outcome.stdout.lines().count(), outcome.stderr.lines().count()), (2, 1), "{outcome:?}");
    assert!(outcome.stderr.contains(cause), "{outcome:?}");
}

/// Makes the named pipe `pipe`, and opens its reading end without waiting for a writer.
fn pipe(hazards: &Hazards) -> File {
    run(hazards.scratch.command("mkfifo").arg("pipe")).ok();
    File::options().read(true).custom_flags(libc::O_NONBLOCK).open(hazards.scratch.path("pipe")).unwrap()
}

#[test]
fn a_full_disk_stops_the_recording_and_not_the_program() {
    let hazards = Hazards::new();
    assert_went_on_with_one_message(
        &run(&mut flood(&hazards, &["-o", "/dev/full"])).exits(125),
        "No space left",
    );
    assert_went_on_with_one_message(
        &run(&mut hazards.preloaded("output=/dev/full", &["flood", "1000000"])).ok(),
        "No space left",
    );
}

#[test]
fn what_was_written_before_a_write_error_is_readable() {
    let hazards = Hazards::new();
    crate::support::lib_dir();
    let recording = flood(&hazards, &["--ring-size", "64K"]);
    let mut limited = hazards.scratch.command("sh");
    limited
        .args(["-c", "ulimit -f 64; exec \"$@\"", "sh"])
        .arg(recording.get_program())
        .args(recording.get_args());
    assert_went_on_with_one_message(&run(&mut limited).exits(125), "File too large");
    let report =
        hazards.scratch.ringtrace(["report", "--json", "trace.rtrace"]).ok().says("cut short").json();
    assert!((1..CALLS).contains(&calls(&report, "work")));
}

#[test]
fn a_closed_pipe_stops_the_recording_and_not_the_program() {
    for is_recorded in [true, false] {
        let (hazards, args) = (Hazards::new(), ["flood", "1000000"]);
        let reader = pipe(&hazards);
        let mut command = if is_recorded {
            hazards.recorded(&["-o", "pipe"], &args)
        } else {
            hazards.preloaded("output=pipe", &args)
        };
        let running = Running::start(&mut command);
        meet(&running, "ready");
        drop(reader);
        hazards.release("ready");
        assert_went_on_with_one_message(
            &running.wait().exits(if is_recorded { 125 } else { 0 }),
            "Broken pipe",
        );
        assert!(hazards.scratch.path("pipe").metadata().unwrap().file_type().is_fifo());
    }
}

#[test]
fn a_stalled_reader_makes_block_wait_and_drop_count() {
    for policy in ["block", "drop"] {
        let hazards = Hazards::new();
        let _holder = pipe(&hazards);
        let running =
            Running::start(&mut flood(&hazards, &["-o", "pipe", "--ring-size", "16K", "--on-full", policy]));
        meet(&running, "ready");
        let mut reader = File::open(hazards.scratch.path("pipe")).unwrap();
        let has_finished = || running.printed(1).lines().count() == 2;
        if policy == "drop" {
            wait_for("the program to finish without us", || has_finished().then_some(()));
        } else {
            std::thread::sleep(std::time::Duration::from_secs(1));
            assert!(!has_finished());
        }
        let mut trace = Vec::new();
        reader.read_to_end(&mut trace).unwrap();
        fs::write(hazards.scratch.path("trace.rtrace"), trace).unwrap();
        let peak_kib: u64 = running.wait().ok().stdout.lines().last().unwrap().parse().unwrap();

        let report = hazards.report();
        let [written, dropped] = ["events", "dropped_events"].map(|key| report[key].as_u64().unwrap());
        assert_eq!(
            (written + dropped, dropped > 0, &report["complete"]),
            (2 * CALLS + 2, policy == "drop", &(policy == "block").into())
        );
        // The events alone would take 23 MiB.
        assert!(peak_kib < 16 << 10, "{peak_kib} KiB");
    }
}

#[test]
fn a_program_that_takes_our_descriptor_keeps_its_file_clean() {
    let hazards = Hazards::new();
    run(&mut hazards.recorded(&[], &["descriptors"])).ok();
    assert_eq!(
        (calls(&hazards.report(), "work"), fs::read(hazards.scratch.path("mine")).unwrap()),
        (2000, vec![])
    );

    run(&mut hazards.preloaded("", &["descriptors"])).ok().says("the program closed the descriptor");
    assert_eq!(fs::read(hazards.scratch.path("mine")).unwrap(), b"");
    hazards.scratch.ringtrace(["report", "--strict", "trace.rtrace"]).exits(2);
}

#[test]
fn a_change_of_folder_does_not_move_the_trace() {
    let hazards = Hazards::new();
    fs::create_dir(hazards.scratch.path("elsewhere")).unwrap();
    for mut command in [
        hazards.recorded(&[], &["chdir"]),
        hazards.preloaded("", &["chdir"]),
        hazards.preloaded("flight=1M", &["chdir"]),
    ] {
        run(&mut command).ok();
        assert_eq!(
            (calls(&hazards.report(), "work"), hazards.scratch.path("elsewhere").read_dir().unwrap().count()),
            (2000, 0)
        );
    }
}

#[test]
fn without_record_two_processes_keep_a_file_each() {
    let hazards = Hazards::new();
    let first = Running::start(&mut hazards.preloaded("", &["end", "wait"]));
    meet(&first, "idle");
    let second = Running::start(&mut hazards.preloaded("", &["end", "return"]));
    let own = format!("trace.{}.rtrace", second.pid());
    second.wait().ok().says(&own);
    hazards.release("idle");
    first.wait().ok();
    assert_eq!(
        [hazards.report(), hazards.scratch.report(&own)].map(|report| calls(&report, "work")),
        [1000, 1000]
    );
}

#[test]
fn the_fallback_clock_records_the_same() {
    let hazards = Hazards::new();
    for mut command in [hazards.recorded(&[], &["descriptors"]), hazards.preloaded("", &["end", "return"])] {
        run(command.env("RINGTRACE_CLOCK", "monotonic")).ok();
        let report = hazards.report();
        let least_ns = if calls(&report, "work") == 2000 { 300_000_000 } else { 1000 };
        assert!(
            (least_ns..180_000_000_000)
                .contains(&crate::support::method(&report, "main")["total_ns"].as_u64().unwrap())
        );
    }
}
