//! Many threads, and forks and exits in the midst of them.

use super::Hazards;
use crate::support::{callers, calls, run, wait_for};

#[test]
fn memory_follows_live_threads() {
    let hazards = Hazards::new();
    for (mode, threads) in [("short", 10_000), ("live", 1000)] {
        for mut command in [hazards.recorded(&[], &[mode]), hazards.preloaded("", &[mode])] {
            let peak_kib: u64 = run(&mut command).ok().stdout.trim().parse().unwrap();
            let report = hazards.report();
            assert_eq!(
                (calls(&report, "work"), report["threads"].as_array().unwrap().len() as u64),
                (threads, threads + 1)
            );
            // A thousand whole rings would be 8 GiB.
            assert!(peak_kib < 64 << 10, "{mode}: {peak_kib} KiB");
        }
    }
}

#[test]
fn forks_and_an_exit_while_other_threads_trace() {
    let hazards = Hazards::new();
    for flags in [&[][..], &["--alloc", "--calls", "--ring-size", "16K"]] {
        run(&mut hazards.recorded(flags, &["fork"])).ok();
        let report = hazards.report();
        assert_eq!(
            (callers(&report, "in_child"), calls(&report, "main"), &report["complete"]),
            (vec![("main", 20)], 1, &true.into())
        );
    }

    run(&mut hazards.preloaded("output=own.rtrace", &["fork"])).ok();
    let names = hazards
        .scratch
        .path(".")
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let files: Vec<String> = names.filter(|name| name.starts_with("own.")).collect();
    let report = hazards
        .scratch
        .ringtrace(["report", "--json", "--strict"].into_iter().chain(files.iter().map(String::as_str)))
        .ok()
        .json();
    assert_eq!((files.len(), callers(&report, "in_child")), (21, vec![("main", 20)]));
}

#[test]
fn a_child_that_outlives_its_parent_is_waited_for_or_said_to_be_missing() {
    let hazards = Hazards::new();
    std::fs::create_dir(hazards.scratch.path("elsewhere")).unwrap();
    let wait_for_child =
        || wait_for("the child", || std::fs::remove_file(hazards.scratch.path("elsewhere/done")).ok());
    run(&mut hazards.recorded(&[], &["orphan", "100"])).ok();
    wait_for_child();
    assert_eq!(
        (callers(&hazards.report(), "in_child"), &hazards.report()["complete"]),
        (vec![("main", 1)], &true.into())
    );

    run(&mut hazards.recorded(&[], &["orphan", "5000"])).ok().says("A forked child was still running");
    wait_for_child();
    assert_eq!(hazards.report()["complete"], false);

    run(&mut hazards.preloaded("", &["orphan", "0"])).ok();
    wait_for_child();
    assert_eq!(hazards.scratch.path("elsewhere").read_dir().unwrap().count(), 0);
}
