//! `ringtrace record`, `ctl` and `lib-dir` as commands.

mod rust;
mod two_runtimes;

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;

use crate::faults::{Hazards, meet, port, signal};
use crate::support::{RINGTRACE, Running, Scratch, calls, lib_dir, run};

#[test]
fn streams_and_status_pass_through() {
    let scratch = Scratch::new();
    let flood = scratch.native("cc", "cases/flood.c", &["-finstrument-functions"]);
    fs::write(scratch.path("input"), "typed").unwrap();
    let script = format!("cat; echo said >&2; {flood} 3; exit 42");
    let mut command = scratch.command(RINGTRACE);
    command
        .args(["record", "-q", "-o", "t-%p.rtrace", "--", "sh", "-c", &script])
        .stdin(fs::File::open(scratch.path("input")).unwrap());
    let running = Running::start(&mut command);
    let file = format!("t-{}.rtrace", running.pid());
    let outcome = running.wait().exits(42);
    assert_eq!(
        (outcome.stdout.as_str(), outcome.stderr.as_str(), calls(&scratch.report(&file), "work")),
        ("typed", "said\n", 3)
    );
}

#[test]
fn a_signal_to_record_reaches_the_program_and_the_trace_is_finished() {
    let hazards = Hazards::new();
    let running = Running::start(&mut hazards.recorded(&[], &["end", "wait"]));
    meet(&running, "idle");
    signal(running.pid(), libc::SIGTERM);
    running.wait().exits(143);
    assert_eq!((calls(&hazards.report(), "work"), &hazards.report()["complete"]), (1000, &true.into()));
}

#[test]
fn mistakes_name_their_cause_and_keep_the_last_trace() {
    let hazards = Hazards::new();
    let (scratch, args) = (&hazards.scratch, ["end", "return"]);
    run(&mut hazards.recorded(&[], &args)).ok();
    run(&mut hazards.recorded(&["--ring-sise", "4M"], &args)).exits(2).says("--ring-size");
    run(&mut hazards.recorded(&["--ring-size", "big"], &args)).exits(2).says("`big` is not a size");
    run(hazards.recorded(&[], &args).env("RINGTRACE", "aloc")).exits(2).says("the nearest is `alloc`");
    run(&mut hazards.recorded(&["-o", "no/such/folder"], &args)).exits(2).says("cannot write no/such/folder");
    scratch.ringtrace(["record", "--", "./no-such-program"]).exits(2).says("cannot run ./no-such-program");
    run(&mut hazards.recorded(&["-o", "-"], &args)).exits(2).says("standard output is the program's");
    run(hazards.recorded(&["--calls"], &args).env("RINGTRACE", "counts")).exits(2).says("those in RINGTRACE");
    assert_eq!(calls(&hazards.report(), "work"), 1000);

    run(&mut hazards.recorded(&["--args", "work"], &args)).ok().says("--args is for Mono programs");
    scratch
        .ringtrace(["record", "--alloc", "--include", "main", "--", "ls"])
        .exits(125)
        .says("filters choose calls");
    scratch.ringtrace(["report", "--depth", "2", "trace.rtrace"]).exits(2).says("this trace has none");
    run(&mut hazards.recorded(&["--include", "wrok"], &args))
        .exits(125)
        .says("`include=wrok` matched no method");
    run(&mut hazards.recorded(&["--exclude", "*"], &args))
        .exits(125)
        .says("the filters leave out every call");
    scratch.ringtrace(["record", "--", "true"]).exits(125).says("-finstrument-functions");
    scratch.ringtrace(["report", "--strict", "trace.rtrace"]).exits(2).says("No process was recorded");
    scratch.ringtrace(["record", "--", "false"]).exits(1);
    run(&mut hazards.preloaded("aloc", &args)).ok().says("the nearest is `alloc`");
    run(&mut hazards.preloaded("output=no/such/folder", &args)).ok().says("cannot write no/such/folder");
}

#[test]
fn a_mono_that_did_not_load_the_module_is_said_to() {
    let scratch = Scratch::new();
    let exe = scratch.csharp("cases/deep.cs", &[]);
    scratch
        .ringtrace(["record", "--", "env", "-u", "LD_PRELOAD", "mono", &exe])
        .exits(125)
        .says("Mono did not load the profiler module");
}

#[test]
fn filters_apply_to_native_code() {
    let hazards = Hazards::new();
    for mut command in [
        hazards.recorded(&["--exclude", "end"], &["end", "return"]),
        hazards.preloaded("exclude=end", &["end", "return"]),
    ] {
        run(&mut command).ok();
        assert_eq!(crate::support::callers(&hazards.report(), "work"), [("main", 1000)]);
    }
}

#[test]
fn a_process_that_outlives_the_program_is_said_to_be_cut_off() {
    let hazards = Hazards::new();
    let script = "./hazards end wait > said & while ! test -s said; do sleep 0.01; done";
    hazards.scratch.ringtrace(["record", "--", "sh", "-c", script]).ok().says("was still running");
    hazards.release("idle");
    assert_eq!((calls(&hazards.report(), "work"), &hazards.report()["complete"]), (1000, &false.into()));
    let pid = fs::read_to_string(hazards.scratch.path("said")).unwrap().replace("idle", "");
    crate::support::wait_for("it to end", || {
        (!fs::read(format!("/proc/{}/cmdline", pid.trim())).is_ok_and(|words| !words.is_empty()))
            .then_some(())
    });
}

#[test]
fn commands_steer_a_running_program() {
    let hazards = Hazards::new();
    let running = Running::start(&mut hazards.recorded(&["--port", "0"], &["steps"]));
    let (pid, port) = (meet(&running, "first"), port(&running));
    let ctl = |words: &[&str]| hazards.scratch.ringtrace([&["ctl", &port], words].concat());
    assert_eq!(
        ctl(&["status"]).ok().stdout,
        format!("pid {pid}, 2001 events, 0 dropped, calls on, alloc off\n")
    );
    ctl(&["statsu"]).exits(2).says("the nearest is `status`");
    ctl(&["snapshot"]).exits(2).says("needs the option `flight=SIZE`");
    let listening = format!("0100007F:{:04X} 00000000:0000 0A", port.parse::<u16>().unwrap());
    assert!(fs::read_to_string("/proc/net/tcp").unwrap().contains(&listening));

    let mut socket = TcpStream::connect(format!("127.0.0.1:{port}")).unwrap();
    socket.set_nodelay(true).and(socket.set_read_timeout(Some(std::time::Duration::from_secs(60)))).unwrap();
    for piece in ["flu", "sh\r\n\r\noff ca", "lls"] {
        socket.write_all(piece.as_bytes()).unwrap();
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    let mut replies = String::new();
    socket.shutdown(std::net::Shutdown::Write).and_then(|()| socket.read_to_string(&mut replies)).unwrap();
    assert_eq!(replies, "ok\nok\n");

    hazards.release("first");
    meet(&running, "second");
    ctl(&["on", "calls"]).ok();
    ["second", "third"].into_iter().for_each(|word| hazards.release(word));
    running.wait().ok();
    assert_eq!(crate::support::callers(&hazards.report(), "work"), [("main", 2000)]);
    ctl(&["status"]).exits(2).says("nothing listens");
}

#[test]
fn a_traced_program_has_no_socket_or_thread_of_ours() {
    let hazards = Hazards::new();
    let running = Running::start(&mut hazards.recorded(&[], &["end", "wait"]));
    let pid = meet(&running, "idle");
    let entries = |folder: &str| {
        fs::read_dir(format!("/proc/{pid}/{folder}")).unwrap().map(|entry| entry.unwrap().path())
    };
    let mut extra = entries("fd").filter_map(|descriptor| fs::read_link(descriptor).ok());
    assert!(
        !extra.any(|target| target.to_string_lossy().starts_with("socket:")) && entries("task").count() == 1
    );
    hazards.release("idle");
    running.wait().ok();
}

#[test]
fn the_library_is_unpacked_even_without_a_home() {
    let files = ["libmono-profiler-ringtrace.so", "libringtrace.so", "ringtrace.h"];
    assert!(files.iter().all(|name| lib_dir().join(name).is_file()));
    let scratch = Scratch::new();
    let mut homeless = scratch.command(RINGTRACE);
    homeless
        .arg("lib-dir")
        .env_remove("XDG_CACHE_HOME")
        .env("HOME", "/proc/none")
        .env("TMPDIR", scratch.path(""));
    let folder = std::path::PathBuf::from(run(&mut homeless).ok().stdout.trim());
    assert!(folder.starts_with(scratch.path("")) && files.iter().all(|name| folder.join(name).is_file()));
}

#[test]
fn completions_and_the_manual_cover_the_flags() {
    let scratch = Scratch::new();
    let script = scratch.ringtrace(["completions", "bash"]).ok().stdout;
    fs::write(scratch.path("completions"), &script).unwrap();
    run(scratch.command("bash").args(["-n", "completions"])).ok();
    assert!(
        script.contains("--min-duration")
            && scratch.ringtrace(["manual"]).ok().stdout.contains("\\-\\-min\\-duration")
    );
}
