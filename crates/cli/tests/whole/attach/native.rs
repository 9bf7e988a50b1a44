use super::{Service, attached, finish, has_note, samples_in, waited_ms};
use crate::support::{RINGTRACE, Scratch, callers, calls, method, run};

#[test]
fn samples_and_waits_put_nothing_into_the_process() {
    let scratch = Scratch::new();
    for flags in [&[][..], &["-static"], &["-no-pie"]] {
        let mut service = Service::of_c(&scratch, flags);
        let before = service.mappings();
        let report = service.record(&scratch, &["--waits"], &["spin 300", "nap 300"]);
        // The program has spun for 300 ms of its own clock, at 1,000 samples a second.
        assert!((200..450).contains(&samples_in(&report, "spin")), "{flags:?}: {}", report["samples"]);
        if flags != ["-static"] {
            assert!(samples_in(&report, "main") >= samples_in(&report, "spin"));
            assert!((280..2000).contains(&waited_ms(&report, "sleep", "nap")), "{}", report["waits"]);
        }
        assert_eq!(
            (&report["complete"], &report["processes"][0]["ending"]),
            (&true.into(), &"finished".into())
        );
        assert_eq!(service.mappings(), before);
        service.ends_well();
    }
}

#[test]
fn a_thread_that_is_stuck_all_along_shows_where() {
    let scratch = Scratch::new();
    let service = Service::of_c(&scratch, &[]);
    scratch.ringtrace(["record", "--pid", &service.pid(), "--waits", "--duration", "300ms"]).ok();
    assert!(waited_ms(&scratch.report("trace.rtrace"), "io", "main") >= 290);
    service.ends_well();
}

#[test]
fn each_window_has_exactly_its_own_calls() {
    let scratch = Scratch::new();
    let mut service = Service::of_c(&scratch, &[]);
    let windows: [&[&str]; 5] =
        [&["--patch"], &["--patch", "--counts"], &["--adaptive"], &["--patch=*", "--adaptive"], &["--patch"]];
    for (round, flags) in (1..).zip(windows) {
        service.ask("steps 777");
        let report = service.record(
            &scratch,
            flags,
            &[&format!("steps {}", round * 100_000), "thread 5000", "thread 1"],
        );
        assert_eq!(
            (calls(&report, "step"), calls(&report, "request")),
            (round * 100_000 + 5001, 3),
            "{flags:?}"
        );
        assert_eq!(report["complete"], true, "{}", report["problems"]);
        assert!(has_note(&report, "notes", "open when `record` attached"));
        assert!(service.is_unpatched());
    }
    service.ends_well();
}

#[test]
fn compiler_hooks_need_no_patching() {
    let scratch = Scratch::new();
    let mut service = Service::of_c(&scratch, &["-finstrument-functions"]);
    let report = service.record(&scratch, &["--calls"], &["steps 1000"]);
    assert_eq!(callers(&report, "step"), [("request", 1000)]);
    service.ends_well();
}

#[test]
fn allocations_are_those_of_the_window() {
    let scratch = Scratch::new();
    for flags in [&[][..], &["-no-pie", "-fno-pic"], &["-Wl,-z,now", "-fno-plt"]] {
        let mut service = Service::of_c(&scratch, flags);
        for (leaks, command, unmatched) in [(300, "free", 1), (40, "steps 1", 0)] {
            service.ask("leak 7");
            let heap =
                &service.record(&scratch, &["--alloc"], &[&format!("leak {leaks}"), command])["allocations"];
            assert_eq!(heap["sites"][0]["stack"][0], "leak");
            let found =
                ["live_count", "live_bytes", "unmatched_frees"].map(|key| heap[key].as_u64().unwrap());
            assert_eq!(found, [leaks, leaks * 1000, unmatched], "{flags:?}");
        }
        service.ends_well();
    }
}

#[test]
fn the_library_says_why_a_patched_call_waited() {
    let scratch = Scratch::new();
    let mut service = Service::of_c(&scratch, &[]);
    let report = service.record(&scratch, &["--patch", "--waits"], &["nap 5", "nap 5"]);
    assert!(waited_ms(&report, "sleep", "nap") >= 9, "{}", report["waits"]);
    assert!(method(&report, "nap")["running_ns"].as_u64() < Some(5_000_000));
    service.ends_well();
}

#[test]
fn without_perf_events_the_library_takes_the_samples() {
    let scratch = Scratch::new();
    let mut service = Service::of_c(&scratch, &[]);
    for _ in 0..2 {
        let record = attached(scratch.command(scratch.path("service")).args([
            RINGTRACE,
            "record",
            "--pid",
            &service.pid(),
        ]));
        service.ask("spin 300");
        assert!((200..450).contains(&samples_in(&finish(&scratch, record), "spin")));
        assert!(service.has_library());
        assert_eq!(
            std::fs::read_to_string(format!("/proc/{}/timers", service.pid())).unwrap_or_default(),
            ""
        );
    }
    service.ends_well();
}

#[test]
fn a_child_is_restored_as_it_is_forked() {
    let scratch = Scratch::new();
    let mut service = Service::of_c(&scratch, &[]);
    let record = service.attach(&scratch, &["--patch"]);
    assert_eq!(service.ask("fork"), "child 0, done");
    service.ask("steps 10");
    assert_eq!(calls(&finish(&scratch, record), "step"), 10);
    service.ends_well();
}

#[test]
fn the_recording_ends_with_the_program() {
    let scratch = Scratch::new();
    for (flags, command, ending) in
        [("--patch", "exit 3", "exited"), ("--patch", "exec", "replaced"), ("--sample", "exit 3", "exited")]
    {
        let mut service = Service::of_c(&scratch, &[]);
        let record = service.attach(&scratch, &[flags]);
        service.ask("spin 50");
        service.tell(command);
        record.wait().ok();
        let report = scratch.report("trace.rtrace");
        assert_eq!(
            (&report["processes"][0]["ending"], &report["complete"]),
            (&ending.into(), &true.into()),
            "{flags} {command}"
        );
    }
}

#[test]
fn a_deleted_program_in_namespaces_of_its_own_is_patched_and_named() {
    let scratch = Scratch::new();
    let program = scratch.native("gcc", "attach/service.c", &["-O1", "-pthread"]);
    let library = crate::support::lib_dir().parent().unwrap().display().to_string();
    // It cannot see the library's file, nor `record` in `/proc`.
    let script = format!("mount -t tmpfs none {library}; mount -t tmpfs none /var/cache; exec {program}");
    let namespaces = ["--user", "--map-root-user", "--pid", "--fork", "--mount-proc", "sh", "-c", &script];
    let mut service = Service::start(scratch.command("unshare").args(namespaces));
    let inner =
        run(scratch.command("cat").arg(format!("/proc/{0}/task/{0}/children", service.pid()))).ok().stdout;
    std::fs::remove_file(program).unwrap();
    let record = attached(scratch.command(RINGTRACE).args(["record", "--patch", "--pid", inner.trim()]));
    service.ask("steps 100");
    assert_eq!(calls(&finish(&scratch, record), "step"), 100);
    service.ends_well();
}
