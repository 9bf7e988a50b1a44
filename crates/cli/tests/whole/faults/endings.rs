//! However a program ends, its last event is in the trace.

use ringtrace_trace::{Batch, Catalog, Ending, Reader, Sink};

use super::{Hazards, meet, signal};
use crate::support::{RINGTRACE, Running, Scratch, calls, run, wait_for};

/// How the processes of a trace ended.
fn endings(scratch: &Scratch) -> Vec<Ending> {
    struct Endings(Vec<Ending>);
    impl Sink for Endings {
        fn events(&mut self, _: &Catalog, _: &Batch) -> std::io::Result<()> {
            Ok(())
        }

        fn finish(&mut self, catalog: &Catalog) -> std::io::Result<()> {
            self.0.extend(catalog.processes().map(|(_, process)| process.ending));
            Ok(())
        }
    }
    let mut endings = Endings(Vec::new());
    Reader::open(scratch.path("trace.rtrace")).unwrap().read_into(&mut endings).unwrap();
    endings.0
}

#[test]
fn a_flood_is_whole_after_any_signal() {
    let scratch = Scratch::new();
    let flood = scratch.native("cc", "cases/flood.c", &["-finstrument-functions"]);
    for signal in [libc::SIGKILL, libc::SIGSEGV, libc::SIGABRT, libc::SIGTERM] {
        scratch
            .ringtrace(["record", "--ring-size", "1M", "--", &flood, "200000", &signal.to_string()])
            .exits(128 + signal);
        let report = scratch.report("trace.rtrace");
        assert_eq!(
            (calls(&report, "work"), &report["events"], &report["complete"]),
            (200_000, &400_001.into(), &true.into())
        );
        let process = &report["processes"][0];
        assert_eq!((&process["ending"], &process["signal"]), (&"killed".into(), &signal.into()));
    }
}

#[test]
fn the_report_says_how_it_ended_and_where() {
    let hazards = Hazards::new();
    let cases = [
        ("_exit", 7, Ending::Exited(7), "status 7"),
        ("exec", 0, Ending::Replaced, "exec"),
        ("segv", 139, Ending::Killed(11), "SIGSEGV"),
        ("abort", 134, Ending::Killed(6), "SIGABRT"),
    ];
    for (how, status, ending, words) in cases {
        run(&mut hazards.recorded(&[], &["end", how])).exits(status);
        let report = hazards.report();
        assert_eq!((calls(&report, "work"), endings(&hazards.scratch)), (1000, vec![ending]));
        assert_eq!(report["threads"][0]["open_stack"], serde_json::json!(["end", "main"]), "{how}");
        let text = hazards.scratch.ringtrace(["report", "trace.rtrace"]).ok().stdout;
        assert!(text.contains(words), "no `{words}` in:\n{text}");
    }
}

#[test]
fn an_exec_is_seen_while_a_forked_child_lives() {
    let hazards = Hazards::new();
    run(&mut hazards.recorded(&[], &["launcher"])).ok();
    assert_eq!(endings(&hazards.scratch), [Ending::Replaced]);
}

#[test]
fn a_killed_grandchild_is_whole_too() {
    let scratch = Scratch::new();
    let flood = scratch.native("cc", "cases/flood.c", &["-finstrument-functions"]);
    scratch.ringtrace(["record", "--", "sh", "-c", &format!("{flood} 5000 9; {flood} 7000; true")]).ok();
    assert_eq!(calls(&scratch.report("trace.rtrace"), "work"), 12_000);
    assert_eq!(endings(&scratch), [Ending::Killed(9), Ending::Exited(0)]);
}

#[test]
fn a_parent_says_how_its_children_ended_however_it_waits() {
    let scratch = Scratch::new();
    for binding in ["-Wl,-z,lazy", "-Wl,-z,now"] {
        let reaps = scratch.native("cc", "faults/reaps.c", &["-finstrument-functions", binding]);
        // With so few descriptors, `record` has none for asking the system.
        let script = format!("ulimit -n 32; exec {RINGTRACE} record -- {reaps}");
        run(scratch.command("sh").args(["-c", &script])).ok();
        let mut endings = endings(&scratch);
        let mut take =
            |ending| endings.iter().position(|&it| it == ending).map(|index| endings.remove(index));
        let children =
            (0..16).map(|number| if number % 2 == 0 { Ending::Killed(15) } else { Ending::Exited(number) });
        let missing: Vec<_> = children.filter(|&ending| take(ending).is_none()).collect();
        assert_eq!((missing, endings), (vec![], vec![Ending::Exited(0)]));
    }
}

#[test]
fn a_librarys_own_wait_is_left_alone() {
    let scratch = Scratch::new();
    std::fs::rename(scratch.native("cc", "faults/own_wait.c", &["-shared", "-fPIC"]), scratch.path("own.so"))
        .unwrap();
    let caller = scratch.native("cc", "faults/own_wait.c", &["-DMAIN", "./own.so", "-Wl,-z,now"]);
    scratch.ringtrace(["record", "--alloc", "--", &caller]).exits(65);
}

#[test]
fn the_heap_is_whole_after_a_kill() {
    let scratch = Scratch::new();
    let heap = scratch.native("cc", "cases/heap.c", &[]);
    for (how, status) in [("kill", 137), ("term", 143)] {
        scratch.ringtrace(["record", "--alloc", "--", &heap, how]).exits(status);
        let report = scratch.report("trace.rtrace");
        let sites = report["allocations"]["sites"].as_array().unwrap();
        let site = |name: &str| sites.iter().find(|site| site["stack"][0] == name).unwrap();
        assert_eq!((&site("churn")["count"], &site("churn")["live_count"]), (&100_000.into(), &0.into()));
        assert_eq!(
            (&site("leak")["live_bytes"], &site("spike")["bytes"]),
            (&100_000.into(), &50_000_000.into())
        );
    }
}

#[test]
fn mono_is_whole_after_any_signal() {
    let scratch = Scratch::new();
    let exe = scratch.csharp("cases/ending.cs", &[]);
    for number in [libc::SIGKILL, libc::SIGTERM, libc::SIGINT, libc::SIGABRT] {
        let script = format!("echo mono $$; exec mono {exe} wait");
        let running = Running::start(
            scratch.command(RINGTRACE).args(["record", "--calls", "--alloc", "--", "sh", "-c", &script]),
        );
        let pid = meet(&running, "mono");
        // Its second thread runs only after the last call.
        let has_finished = |methods: &Vec<serde_json::Value>| {
            methods.iter().any(|method| method["name"].as_str().unwrap().contains("<>m__0"))
        };
        wait_for("the calls", || {
            let so_far = scratch.ringtrace(["report", "--json", "trace.rtrace"]);
            (so_far.status == 0 && has_finished(so_far.json()["methods"].as_array()?)).then_some(())
        });
        signal(pid, number);
        running.wait();
        let report = scratch.report("trace.rtrace");
        let types = report["allocations"]["types"].as_array().unwrap();
        let items = &types.iter().find(|class| class["name"] == "Item").unwrap()["count"];
        assert_eq!(
            (calls(&report, "P:Work ()"), items, &report["complete"]),
            (1000, &1000.into(), &true.into()),
            "signal {number}"
        );
    }
}

#[test]
fn without_record_what_is_older_is_on_disk_and_the_end_is_said_to_be_missing() {
    let hazards = Hazards::new();
    let running = Running::start(&mut hazards.preloaded("", &["end", "wait"]));
    let pid = meet(&running, "idle");
    let events = || {
        Some(hazards.scratch.ringtrace(["report", "--json", "trace.rtrace"]))
            .filter(|so_far| so_far.status == 0)
    };
    wait_for("the idle program's events", || events().filter(|so_far| so_far.json()["events"] == 2002));
    signal(pid, libc::SIGKILL);
    running.wait().exits(137);
    let outcome = hazards
        .scratch
        .ringtrace(["report", "--json", "--strict", "trace.rtrace"])
        .exits(2)
        .says("its end is missing");
    assert_eq!((calls(&outcome.json(), "work"), &outcome.json()["complete"]), (1000, &false.into()));
}

#[test]
fn shared_memory_is_private_and_nothing_is_left() {
    let hazards = Hazards::new();
    std::fs::create_dir(hazards.scratch.path("tmp")).unwrap();
    let running =
        Running::start(hazards.recorded(&[], &["end", "wait"]).env("TMPDIR", hazards.scratch.path("tmp")));
    let pid = meet(&running, "idle");
    let maps = std::fs::read_to_string(format!("/proc/{pid}/maps")).unwrap();
    // All that it shares is a file in memory that has no name.
    let shared: Vec<&str> =
        maps.lines().filter(|line| line.split(' ').nth(1).unwrap().ends_with('s')).collect();
    assert!(
        !shared.is_empty() && shared.iter().all(|line| line.ends_with("/memfd:ringtrace (deleted)")),
        "{shared:?}"
    );
    signal(pid, libc::SIGKILL);
    running.wait().exits(137);
    assert_eq!(hazards.scratch.path("tmp").read_dir().unwrap().count(), 0);
}

#[test]
fn the_program_goes_on_when_record_is_killed() {
    let hazards = Hazards::new();
    let running = Running::start(&mut hazards.recorded(&["--ring-size", "16K"], &["flood", "100000"]));
    meet(&running, "ready");
    signal(running.pid(), libc::SIGKILL);
    hazards.release("ready");
    wait_for("the program's last line", || (running.printed(1).lines().count() == 2).then_some(()));
    running.wait().says("`ringtrace record` has gone");
}
