//! The log mode's outputs, and the ways to steer it.

use std::fs;
use std::io::Write;
use std::net::{Ipv4Addr, TcpStream};

use super::mprof::Mprof;
use super::{ENDING, EVENTS, allocated, profile, whole_report};
use crate::support::{Running, Scratch, calls, lib_dir, run, wait_for};

const NAMED: &str = "Größe:Mäßig_日本 ()";

#[test]
fn every_spelling_of_the_output_works() {
    let scratch = Scratch::new();
    for (options, file) in [
        ("", "output.mlpd"),
        ("output=+log", "log.PID"),
        ("output=%p-100%%", "PID-100%"),
        ("output=\"|sleep 0.1; cat > 'a,b'\"", "a,b"),
        ("output=#5", "five"),
        ("zip,output=packed", "packed"),
    ] {
        let mut shell = scratch.command("sh");
        shell.env("LD_LIBRARY_PATH", lib_dir()).args(["-c", "exec mono \"$@\" 5>five", "sh"]);
        let running = Running::start(
            shell.arg(format!("--profile=ringtrace:log,calls,{options}")).args([&EVENTS, "names"]),
        );
        let file = file.replace("PID", &running.pid().to_string());
        running.wait().ok();
        assert_eq!(Mprof::read_flawless(&scratch, &file).calls(NAMED), 7, "{options}");
    }
    assert_eq!(fs::read(scratch.path("packed")).unwrap()[..2], [0x1f, 0x8b]);
}

#[test]
fn report_runs_mprof_report() {
    let scratch = Scratch::new();
    let printed = profile(&scratch, "log,report", &[&EVENTS, "exceptions"]).ok().stdout;
    assert_eq!(Mprof(printed).number("Throws:"), 30);
    profile(&scratch, "log,report,output=\"it's.txt\"", &[&EVENTS, "exceptions"]).ok();
    assert_eq!(Mprof(fs::read_to_string(scratch.path("it's.txt")).unwrap()).number("Throws:"), 30);
    assert!(!scratch.path("output.mlpd").exists() && !scratch.path("trace.rtrace").exists());
}

#[test]
fn the_same_events_go_to_rtrace_and_convert() {
    let scratch = Scratch::new();
    profile(&scratch, "log,legacy,calls,alloc,heapshot,output=log.rtrace", &[&EVENTS, "names"]).ok();
    let report = whole_report(&scratch, "log.rtrace");
    assert_eq!((calls(&report, NAMED), allocated(&report, "Größe")), (7, 7));
    scratch.ringtrace(["export", "log.rtrace", "--format", "mlpd", "-o", "log.mlpd"]).ok();
    let converted = Mprof::read_flawless(&scratch, "log.mlpd");
    assert_eq!((converted.calls(NAMED), converted.in_snapshots("Größe")), (7, vec![1]));
}

/// The stock profiler fails an assertion on this program.
#[test]
fn callbacks_from_native_threads_are_recorded() {
    let scratch = Scratch::new();
    profile(&scratch, "log,nodefaults,calls", &[&EVENTS, "native"]).ok();
    let report = Mprof::read_flawless(&scratch, "output.mlpd");
    assert_eq!(report.calls("(wrapper native-to-managed) Events:CalledBack (intptr)"), 15);
    assert_eq!(report.calls("Events:Work ()"), 15);
}

#[test]
fn an_unhandled_exception_leaves_a_whole_log() {
    let scratch = Scratch::new();
    profile(&scratch, "log,calls,zip", &[&ENDING, "mainthrow"]).exits(1);
    assert_eq!(Mprof::read_flawless(&scratch, "output.mlpd").calls("P:Work ()"), 1000);
}

#[test]
fn refusals_win_and_maxframes_keeps_the_innermost() {
    let scratch = Scratch::new();
    profile(&scratch, "log,noexception,legacy,nocounters,gcalloc,maxframes=2", &[&EVENTS, "exceptions"]).ok();
    let report = Mprof::read(&scratch, "output.mlpd", &["--traces"]);
    assert_eq!(report.number("Throws:"), 0);
    assert!(!report.0.contains("Working Set"));
    assert!(
        report.0.contains("640 bytes from:\n\t\tEvents:Exceptions ()\n\t\tEvents:Work ()\n"),
        "{}",
        report.0
    );
}

#[test]
fn the_managed_class_steers_the_log() {
    let scratch = Scratch::new();
    let exe = scratch.csharp("mono/Steer.cs", &["-r:Mono.Profiler.Log"]);
    let stock = Running::start(scratch.mono().args(["--profile=log:nodefaults,output=stock", &exe]));
    let ours = profile(&scratch, "log,nodefaults", &[&exe]).ok();
    assert_eq!(ours.stdout, stock.wait().ok().stdout);
    let report = Mprof::read_flawless(&scratch, "output.mlpd");
    assert_eq!((report.allocated("Item").0, report.number("Throws:")), (20, 2));
    assert_eq!(report.in_snapshots("Item"), [1]);
}

#[test]
fn snapshots_by_time_force_major_collections() {
    let scratch = Scratch::new();
    profile(&scratch, "log,nodefaults,heapshot=0ms", &[&EVENTS, "collections"]).ok();
    assert_eq!(Mprof::read_flawless(&scratch, "output.mlpd").in_snapshots("Item")[..3], [100, 200, 300]);
    profile(&scratch, "log,nodefaults,heapshot=3600000ms", &[&EVENTS, "collections"]).ok();
    assert!(Mprof::read_flawless(&scratch, "output.mlpd").in_snapshots("Item").is_empty());
}

fn start_idle(scratch: &Scratch, options: &str) -> Running {
    let running =
        Running::start(scratch.mono().arg(format!("--profile=ringtrace:{options}")).args([&EVENTS, "idle"]));
    wait_for("the program to start", || running.printed(1).contains("ready").then_some(()));
    running
}

#[test]
fn the_heapshot_command_takes_snapshots() {
    let scratch = Scratch::new();
    let running = start_idle(&scratch, "log,nodefaults,heapshot=ondemand");
    let port = u16::try_from(Mprof(running.printed(2)).number("127.0.0.1:")).unwrap();
    scratch.ringtrace(["ctl", &port.to_string(), "heapshot"]).ok();

    let mut socket = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).unwrap();
    socket.set_nodelay(true).unwrap();
    for piece in ["heap", "shot\r\nheapshot\n"] {
        socket.write_all(piece.as_bytes()).unwrap();
    }
    let snapshots =
        || Mprof(run(scratch.command("mprof-report").arg("output.mlpd")).stdout).in_snapshots("Item");
    wait_for("three snapshots", || (snapshots().len() >= 3).then_some(()));
    fs::write(scratch.path("stop"), "").unwrap();
    running.wait().ok();

    let report = Mprof::read_flawless(&scratch, "output.mlpd");
    assert_eq!(report.in_snapshots("Item"), [123; 3]);
    assert_eq!(report.number("Server listening on:"), u64::from(port));
}

#[test]
fn nothing_listens_unless_asked() {
    let scratch = Scratch::new();
    let running = start_idle(&scratch, "log,legacy,heapshot");
    let open = fs::read_dir(format!("/proc/{}/fd", running.pid())).unwrap();
    let open: Vec<_> = open.filter_map(|entry| fs::read_link(entry.unwrap().path()).ok()).collect();
    assert!(open.iter().any(|path| path.ends_with("output.mlpd")));
    assert!(!open.iter().any(|path| path.to_string_lossy().starts_with("socket:")), "{open:?}");
    fs::write(scratch.path("stop"), "").unwrap();
    running.wait().ok();
}

#[test]
fn a_callspec_that_picks_nothing_is_pointed_out() {
    let complaints = |options| profile(&Scratch::new(), options, &[&EVENTS, "names"]).ok().stderr;
    assert!(complaints("log,calls,callspec=T:Evnets").contains("`callspec=T:Evnets` matches no method"));
    assert!(complaints("log,callspec=T:Events").contains("does nothing without `calls`"));
    assert_eq!(complaints("log,calls,callspec=T:Events"), "");
}
