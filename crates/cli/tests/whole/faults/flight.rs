//! The flight recorder in other processes: commands, signals and death.

use super::{Hazards, meet, port, signal};
use crate::support::{Running, callers, calls, run, wait_for};

#[test]
fn a_command_or_a_signal_takes_a_snapshot_and_nothing_is_written_before() {
    for is_recorded in [true, false] {
        let hazards = Hazards::new();
        let flags = ["--flight", "1M", "--snapshot-signal", "USR2", "--port", "0"];
        let options = "flight=1M,snapshot-signal=USR2,port=0";
        let running = Running::start(&mut if is_recorded {
            hazards.recorded(&flags, &["steps"])
        } else {
            hazards.preloaded(options, &["steps"])
        });
        let pid = meet(&running, "first");
        let first = hazards.scratch.ringtrace(["ctl", &port(&running), "snapshot"]).ok().stdout;
        hazards.release("first");
        meet(&running, "second");
        signal(pid, libc::SIGUSR2);
        wait_for("the snapshot", || running.printed(2).contains("wrote the snapshot").then_some(()));
        assert_eq!(hazards.scratch.path("trace.rtrace").metadata().unwrap().len(), 0);
        ["second", "third"].into_iter().for_each(|word| hazards.release(word));
        running.wait().ok();

        for (file, count) in [(first.trim(), 1000), ("trace.snapshot-2.rtrace", 2000), ("trace.rtrace", 3000)]
        {
            let report = hazards.scratch.ringtrace(["report", "--json", "--strict", file]).ok().json();
            assert_eq!(callers(&report, "work"), [("main", count)]);
        }
    }
}

#[test]
fn death_writes_the_flight() {
    let hazards = Hazards::new();
    for (how, status) in [("segv", 139), ("abort", 134)] {
        for mut command in [
            hazards.recorded(&["--flight", "1M"], &["end", how]),
            hazards.preloaded("flight=1M", &["end", how]),
        ] {
            run(&mut command).exits(status);
            let report = hazards.report();
            assert_eq!((calls(&report, "work"), &report["complete"]), (1000, &true.into()));
        }
    }
}

#[test]
fn only_the_latest_is_kept_under_the_calls_that_were_open() {
    let hazards = Hazards::new();
    hazards.release("ready");
    run(&mut hazards.recorded(&["--flight", "16K"], &["flood", "1000000"])).ok();
    let report = hazards.report();
    assert!(matches!(callers(&report, "work")[..], [("main", 1..1_000_000)]));
    assert!(hazards.scratch.path("trace.rtrace").metadata().unwrap().len() < 20 << 10);
}
