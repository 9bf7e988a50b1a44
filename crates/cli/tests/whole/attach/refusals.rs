use super::Service;
use crate::support::{RINGTRACE, Scratch, run};

impl Service {
    /// It is refused for `why`, and neither it nor the last trace is touched.
    #[track_caller]
    fn refuses(&mut self, scratch: &Scratch, flags: &[&str], why: &str) {
        std::fs::write(scratch.path("old.rtrace"), "old").unwrap();
        let (before, pid) = (self.mappings(), self.pid());
        let arguments = [&["record", "--pid", &pid, "--duration=10ms", "-o", "old.rtrace"], flags].concat();
        scratch
            .ringtrace(arguments)
            .exits(2)
            .says(&format!("cannot attach to process {}", self.pid()))
            .says(why);
        assert_eq!((self.mappings(), self.ask("steps 1")), (before, "done".into()));
        assert_eq!(std::fs::read(scratch.path("old.rtrace")).unwrap(), b"old");
    }
}

#[test]
fn a_program_that_cannot_take_the_library_is_left_alone() {
    let scratch = Scratch::new();
    Service::of_c(&scratch, &["-static"]).refuses(&scratch, &["--patch"], "statically linked");
    let note = ".section .note.go.buildid, \"a\", @note\n.balign 4\n.long 4, 4, 4\n.ascii \"Go\\0\\0abcd\"\n";
    std::fs::write(scratch.path("go.s"), note).unwrap();
    Service::of_c(&scratch, &["go.s", "-Wa,--noexecstack"]).refuses(&scratch, &["--alloc"], "a Go program");

    let mut service = Service::of_c(&scratch, &[]);
    service.refuses(&scratch, &["--calls"], "Add --patch");
    service.refuses(&scratch, &["--patch=libnone*"], "matches none of its images");
    service.ask("sandbox");
    service.refuses(&scratch, &["--patch"], "seccomp sandbox");
    assert!(super::samples_in(&service.record(&scratch, &[], &["spin 100"]), "spin") > 0);
    service.ends_well();

    let mut service = Service::of_c(&scratch, &[]);
    service.ask("debugger");
    service.refuses(&scratch, &["--patch"], "a debugger is attached");
}

#[test]
fn a_process_has_one_recording_inside_it() {
    let scratch = Scratch::new();
    let mut service = Service::of_c(&scratch, &[]);
    let first = service.attach(&scratch, &["--patch"]);
    service.ask("steps 1");
    service.refuses(&scratch, &["--alloc"], "another `ringtrace record` is attached");
    assert_eq!(crate::support::calls(&super::finish(&scratch, first), "step"), 2);

    let library = crate::support::lib_dir().join("libringtrace.so");
    let mut recording = scratch.command(scratch.path("service"));
    let mut service =
        Service::start(recording.env("LD_PRELOAD", library).env("RINGTRACE", "calls,output=own.rtrace"));
    service.refuses(&scratch, &["--patch"], "a recording of its own");
}

#[test]
fn a_process_that_is_not_ours_or_not_there_is_named() {
    let scratch = Scratch::new();
    scratch.ringtrace(["record", "--pid", "4194305"]).exits(2).says("no such process");
    assert!(!scratch.path("trace.rtrace").exists());
    let service = Service::of_c(&scratch, &[]);
    // In a user namespace of its own, `record` has no rights over a process outside.
    let apart = ["--user", RINGTRACE, "record", "--pid", &service.pid()];
    run(scratch.command("unshare").args(apart)).exits(2).says("sudo");
    scratch.ringtrace(["record", "--duration=1s", "--", "true"]).exits(2).says("--duration");
}
