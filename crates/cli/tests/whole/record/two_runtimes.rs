//! A Rust program under `record` holds the crate's runtime and the preloaded library's. The test binary
//! plays the program.

use std::hint::black_box;
use std::os::unix::process::CommandExt;
use std::process::Command;

use serde_json::Value;

use crate::support::{RINGTRACE, Scratch, callers, calls, run};

const ROLE: &str = "RINGTRACE_TEST_TWO_RUNTIMES";
const TEST: &str = "record::two_runtimes::a_process_and_its_threads_are_reported_once";
const OUTER: &str = "whole::record::two_runtimes::outer";
const INNER: &str = "whole::record::two_runtimes::inner";
/// It is longer than the kernel's names for threads can be.
const WORKER: &str = "worker-of-two-runtimes";

type Relay = extern "C" fn(extern "C" fn());

#[ringtrace::trace]
fn outer(relay: Relay) {
    extern "C" fn callback() {
        inner();
    }
    relay(callback);
}

#[ringtrace::trace]
#[inline(never)]
fn inner() {
    black_box(Box::new([0u8; 4321]));
}

fn play(role: &str) {
    // SAFETY: the names are terminated, and the function has this type.
    let relay = unsafe {
        let library = libc::dlopen(c"./relay".as_ptr(), libc::RTLD_NOW);
        std::mem::transmute::<*mut libc::c_void, Option<Relay>>(libc::dlsym(library, c"relay".as_ptr()))
    };
    let work = move || (0..1000).for_each(|_| outer(relay.unwrap()));
    std::thread::Builder::new().name(WORKER.into()).spawn(work).unwrap().join().unwrap();
    if role == "exec" {
        let mut same = Command::new(std::env::current_exe().unwrap());
        panic!("{}", same.args(std::env::args().skip(1)).env(ROLE, "once").exec());
    }
}

fn list<'a>(report: &'a Value, key: &str) -> &'a [Value] {
    report[key].as_array().unwrap()
}

#[test]
fn a_process_and_its_threads_are_reported_once() {
    if let Ok(role) = std::env::var(ROLE) {
        return play(&role);
    }
    let scratch = Scratch::new();
    scratch.native("gcc", "native/relay.c", &["-shared", "-fPIC", "-finstrument-functions"]);
    for (options, role, runs) in [
        ("calls,alloc", "once", 1),
        ("calls,sample", "once", 1),
        ("calls,alloc,flight=4M", "once", 1),
        ("counts,alloc", "once", 1),
        ("calls,alloc", "exec", 2),
    ] {
        let mut command = scratch.command(RINGTRACE);
        command.args(["record", "--options", options, "--"]).arg(std::env::current_exe().unwrap());
        run(command.args(["--exact", TEST]).env(ROLE, role)).ok();
        let report = scratch.ringtrace(["report", "--json", "--strict", "trace.rtrace", "--thread", WORKER]);
        let (report, case) = (report.ok().json(), format!("{options}, {role}"));
        assert_eq!(["processes", "threads"].map(|key| list(&report, key).len() as u64), [runs; 2], "{case}");
        assert_eq!([OUTER, "relay", INNER].map(|name| calls(&report, name)), [1000 * runs; 3], "{case}");
        if options.starts_with("calls") {
            assert_eq!(callers(&report, "relay"), [(OUTER, 1000 * runs)], "{case}");
            assert_eq!(callers(&report, INNER), [("relay", 1000 * runs)], "{case}");
        }
        if options.contains("alloc") {
            let sites = list(&report["allocations"], "sites").iter();
            let boxes =
                sites.filter(|site| site["stack"][0] == INNER).map(|site| site["bytes"].as_u64().unwrap());
            assert_eq!(boxes.sum::<u64>(), 4321 * 1000 * runs, "{case}");
        }
    }
}
