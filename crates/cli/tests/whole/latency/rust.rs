//! Futures and waits in Rust. The test binary plays the program.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::sync::{Mutex, mpsc};
use std::time::{Duration, Instant};

use ringtrace::trace;
use serde_json::Value;

use super::{MS, cause, items, named, number};
use crate::support::{RINGTRACE, Running, Scratch, run, wait_for};

const ROLE: &str = "RINGTRACE_TEST_ROLE";
const SLOW: Duration = Duration::from_millis(300);
static CACHE: Mutex<()> = Mutex::new(());

#[trace]
fn compact(is_held: mpsc::Sender<()>) {
    let _cache = CACHE.lock().unwrap();
    is_held.send(()).unwrap();
    std::thread::sleep(SLOW);
}

#[trace]
fn lookup() {
    drop(CACHE.lock());
}

#[trace]
fn load() {
    let (mut ours, mut theirs) = UnixStream::pair().unwrap();
    std::thread::spawn(move || {
        std::thread::sleep(SLOW);
        theirs.write_all(b"x")
    });
    ours.read_exact(&mut [0]).unwrap();
}

#[trace]
async fn ask_db(id: u64) {
    if id == 30 { tokio::time::sleep(SLOW).await } else { tokio::task::yield_now().await }
}

#[trace(value = id, text = format_args!("/item/{id}"))]
async fn handle(id: u64) {
    lookup();
    (id == 20).then(load);
    ask_db(id).await;
    let start = Instant::now();
    while id == 40 && start.elapsed() < SLOW {}
}

fn serve() {
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_time().build().unwrap();
    for id in 1..=50 {
        if id == 10 {
            let (sender, is_held) = mpsc::channel();
            std::thread::Builder::new().name("compactor".into()).spawn(|| compact(sender)).unwrap();
            is_held.recv().unwrap();
        }
        runtime.block_on(runtime.spawn(handle(id))).unwrap();
    }
}

#[trace]
fn stuck() {
    std::thread::sleep(Duration::MAX);
}

/// This test, as a program: under `record` with these options, or else with a session of its own.
fn playing(scratch: &Scratch, test: &str, options: &str, is_recorded: bool) -> Command {
    let this = std::env::current_exe().unwrap();
    let mut command = scratch.command(if is_recorded { RINGTRACE.as_ref() } else { this.as_os_str() });
    if is_recorded {
        command.args(["record", "--"]).arg(this);
    }
    command
        .args(["--exact", &format!("latency::rust::{test}")])
        .env(ROLE, "program")
        .env("RINGTRACE", options);
    command
}

fn is_playing(program: fn()) -> bool {
    let is_program = std::env::var_os(ROLE).is_some();
    if is_program {
        let _session = ringtrace::Session::from_env().unwrap();
        program();
    }
    is_program
}

fn with_value(list: &Value, id: u64) -> &Value {
    items(list).find(|item| item["value"] == id).unwrap_or_else(|| panic!("no {id} in {list}"))
}

#[test]
fn four_slow_requests_have_four_causes() {
    if is_playing(serve) {
        return;
    }
    let scratch = Scratch::new();
    for (options, is_recorded) in [("waits", false), ("waits,min-duration=100ms", true), ("waits", true)] {
        run(&mut playing(&scratch, "four_slow_requests_have_four_causes", options, is_recorded)).ok();
        let report = scratch.report("trace.rtrace");
        let causes =
            [10, 20, 40].map(|id| cause(with_value(&report["slowest_calls"], id)).map(|cause| cause.0));
        assert_eq!(causes, [Some("lock"), Some("io"), None], "{options}, {is_recorded}");
        let awaiting = with_value(&report["slowest_futures"], 30);
        assert_eq!(awaiting["arguments"][0]["value"], "/item/30");
        assert!(awaiting["awaited"][0]["name"].as_str().unwrap().ends_with("::ask_db"));
        assert!(number(&awaiting["awaited"][0]["total_ns"]) >= 300 * MS);
        assert!(number(&awaiting["latency_ns"]) - number(&awaiting["busy_ns"]) > 200 * MS);
        assert!(number(&with_value(&report["slowest_futures"], 40)["busy_ns"]) >= 300 * MS);
    }
    let report = scratch.report("trace.rtrace");
    let lock = items(&with_value(&report["slowest_calls"], 10)["waits"])
        .find(|wait| wait["kind"] == "lock")
        .unwrap();
    assert_eq!(
        [&lock["woken_by"]["thread_name"], &lock["woken_by"]["call"]],
        ["compactor", "whole::latency::rust::compact"]
    );

    for selector in ["--value=30", "--value=/item/30"] {
        let one = scratch.ringtrace(["report", "--json", selector, "trace.rtrace"]).ok().json();
        let counts = |list: &str, key: &str| items(&one[list]).map(|it| number(&it[key])).collect::<Vec<_>>();
        assert_eq!((counts("methods", "calls"), counts("futures", "completed")), (vec![1; 3], vec![1; 2]));
    }
    scratch.ringtrace(["report", "--value=51", "trace.rtrace"]).exits(2).says("--value `51`");

    let chrome =
        scratch.ringtrace(["export", "--format=chrome", "-o-", "--value=30", "trace.rtrace"]).ok().json();
    let phase = |phase: &'static str| items(&chrome["traceEvents"]).filter(move |event| event["ph"] == phase);
    let begin = phase("b").find(|event| event["args"]["value"] == 30).unwrap();
    let end = phase("e").find(|event| event["id"] == begin["id"]).unwrap();
    assert!(end["ts"].as_f64().unwrap() - begin["ts"].as_f64().unwrap() >= 300_000.0);
    assert_eq!(phase("s").filter(|start| phase("t").any(|step| step["id"] == start["id"])).count(), 2);
}

#[test]
fn a_slow_future_causes_a_snapshot_though_its_polls_are_quick() {
    let program = || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        runtime.block_on(handle(30));
        wait_for("the snapshot", || (std::fs::read_dir(".").unwrap().count() > 1).then_some(()));
    };
    if is_playing(program) {
        return;
    }
    let (scratch, test) = (Scratch::new(), "a_slow_future_causes_a_snapshot_though_its_polls_are_quick");
    run(&mut playing(&scratch, test, "flight=1M,snapshot-over=250ms", true)).ok().says("wrote the snapshot");
}

#[test]
fn a_call_that_is_stuck_causes_a_snapshot() {
    if is_playing(stuck) {
        return;
    }
    for is_recorded in [false, true] {
        let (scratch, options) = (Scratch::new(), "waits,flight=1M,snapshot-over=100ms");
        let running = Running::start(&mut playing(
            &scratch,
            "a_call_that_is_stuck_causes_a_snapshot",
            options,
            is_recorded,
        ));
        let said =
            || Some(running.printed(2).split_once("wrote the snapshot ")?.1.split_once('\n')?.0.to_owned());
        let report = scratch.report(&wait_for("the snapshot", said));
        let call = named(&report["slowest_calls"], "::stuck")[0];
        assert_eq!((&call["ended"], cause(call).map(|cause| cause.0)), (&false.into(), Some("sleep")));
    }
}
