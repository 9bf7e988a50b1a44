//! The short form of `scripts/check-attach.sh`.

use super::Service;
use crate::support::{RINGTRACE, Running, Scratch, calls, wait_for};

const WAYS: [&[&str]; 4] = [
    &["--patch", "--calls", "--alloc"],
    &["--patch=*", "--adaptive", "--waits"],
    &["--alloc"],
    &["--patch", "--counts"],
];

impl Service {
    fn attach_often(&self, scratch: &Scratch, times: usize) {
        for (round, flags) in WAYS.iter().cycle().take(times).enumerate() {
            let duration = format!("--duration={}ms", round * 7 % 20);
            scratch.ringtrace([&["record", "--pid", &self.pid(), &duration], *flags].concat()).ok();
        }
    }

    /// The bytes of its address space, and how many descriptors and threads it has.
    fn footprint(&self) -> [usize; 3] {
        let count = |name| std::fs::read_dir(format!("/proc/{}/{name}", self.pid())).unwrap().count();
        let size = |words: &Vec<String>| {
            let (start, end) = words[0].split_once('-').unwrap();
            usize::from_str_radix(end, 16).unwrap() - usize::from_str_radix(start, 16).unwrap()
        };
        [self.mappings().iter().map(size).sum(), count("fd"), count("task")]
    }
}

#[test]
fn threads_that_allocate_throw_and_take_signals_get_the_same_results() {
    let scratch = Scratch::new();
    let program = scratch.native("g++", "attach/churn.cpp", &["-O2", "-pthread"]);
    for arguments in [&[][..], &["alone"]] {
        let service = Service::start(scratch.command(&program).args(arguments));
        service.attach_often(&scratch, 6);
        assert!(service.is_unpatched());
        service.ends_well();
    }
}

#[test]
fn no_system_call_fails_or_ends_early_and_nothing_is_left_behind() {
    let scratch = Scratch::new();
    let program = scratch.native("gcc", "attach/blocked.c", &["-O2", "-pthread"]);
    let service = Service::start(&mut scratch.command(&program));
    let [_, descriptors, threads] = service.footprint();
    service.attach_often(&scratch, 4);
    // The library's heap takes a few steps to settle. A leaked arena would show in every round of eight.
    let is_steady = (0..4).any(|_| {
        let [before, ..] = service.footprint();
        service.attach_often(&scratch, 8);
        service.footprint()[0] <= before + (256 << 10)
    });
    assert!(is_steady);
    assert_eq!(service.footprint()[1..], [descriptors, threads]);
    assert!(!service.mappings().iter().any(|words| words.iter().any(|word| word.contains("memfd"))));
    service.ends_well();

    for way in 0..12 {
        let service = Service::start(scratch.command(&program).arg(way.to_string()));
        service.attach_often(&scratch, 1);
        std::thread::sleep(std::time::Duration::from_millis(60));
        service.0.signal(libc::SIGTERM);
        assert_eq!(service.0.wait().exits(128 + libc::SIGTERM).stderr, "");
    }
}

#[test]
fn a_process_is_restored_when_record_is_killed() {
    let scratch = Scratch::new();
    let mut service = Service::of_c(&scratch, &[]);
    let record = service.attach(&scratch, &["--patch", "--calls", "--alloc"]);
    assert!(!service.is_unpatched());
    drop(record);
    // More than a ring holds.
    service.ask("steps 3000000");
    wait_for("the visitor to restore it", || service.is_unpatched().then_some(()));
    assert_eq!(calls(&service.record(&scratch, &["--patch"], &["steps 5"]), "step"), 5);
    service.ends_well();
}

fn kill_with_visitor(record: Running) {
    let children = std::fs::read_to_string(format!("/proc/{0}/task/{0}/children", record.pid())).unwrap();
    for visitor in children.split_whitespace() {
        // SAFETY: the visitor is a child of our own child, which has not reaped it.
        unsafe { libc::kill(visitor.parse().unwrap(), libc::SIGKILL) };
    }
    drop(record);
}

#[test]
fn the_next_recording_tidies_up_when_the_visitor_is_killed_too() {
    let scratch = Scratch::new();
    let mut service = Service::of_c(&scratch, &[]);
    kill_with_visitor(service.attach(&scratch, &["--patch", "--calls", "--alloc"]));
    service.ask("steps 3000000");
    assert!(!service.is_unpatched());
    assert_eq!(calls(&service.record(&scratch, &["--patch"], &["steps 5"]), "step"), 5);
    assert!(service.is_unpatched());
    service.ends_well();
}

#[test]
fn a_borrowed_thread_restores_itself_when_the_visitor_is_killed_under_it() {
    let scratch = Scratch::new();
    scratch.native("gcc", "attach/service.c", &["-pthread"]);
    // The library needs `libgcc_s`, and the loader finds this pipe before the real one.
    crate::support::run(scratch.command("mkfifo").arg("libgcc_s.so.1")).ok();
    let mut service =
        Service::start(scratch.command(scratch.path("service")).env("LD_LIBRARY_PATH", scratch.path("")));
    let record =
        Running::start(scratch.command(RINGTRACE).args(["record", "--alloc", "--pid", &service.pid()]));
    let is_opening = || {
        std::fs::read_to_string(format!("/proc/{}/wchan", service.pid()))
            .unwrap()
            .contains("wait_for_partner")
    };
    wait_for("the loader to wait at the pipe", || is_opening().then_some(()));
    kill_with_visitor(record);
    // The loader reads nothing there, and gives up.
    drop(std::fs::File::create(scratch.path("libgcc_s.so.1")).unwrap());
    assert_eq!(service.ask("steps 5"), "done");
    assert!(
        std::fs::read_to_string(format!("/proc/{}/status", service.pid()))
            .unwrap()
            .contains("SigBlk:\t0000000000000000")
    );
    service.ends_well();
}

#[test]
fn threads_that_load_libraries_or_fork_are_not_harmed() {
    let scratch = Scratch::new();
    let plugin = scratch.path("plugin.so");
    std::fs::rename(scratch.native("gcc", "attach/awkward.c", &["-DPLUGIN", "-shared", "-fPIC"]), &plugin)
        .unwrap();
    let program = scratch.native("gcc", "attach/awkward.c", &["-pthread"]);
    for moment in ["loads", "forks"] {
        let service = Service::start(scratch.command(&program).arg(moment).arg(&plugin));
        for _ in 0..3 {
            scratch.ringtrace(["record", "--pid", &service.pid(), "--duration=1ms", "--alloc"]).ok();
        }
        service.ends_well();
    }
}

#[test]
fn a_system_call_that_is_halfway_is_never_cut_short_to_begin() {
    let scratch = Scratch::new();
    let service = Service::start(
        scratch.command(scratch.native("gcc", "attach/awkward.c", &["-pthread"])).arg("halfway"),
    );
    let record = |flag| scratch.ringtrace(["record", "--pid", &service.pid(), "--duration=1ms", flag]);
    record("--alloc").ok();
    record("--patch").exits(2).says("a stop would cut short");
    assert!(service.is_unpatched());
    service.ends_well();
}
