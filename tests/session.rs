//! Sessions in this process: what is recorded, and what happens when things go wrong.

mod support;

use std::io;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use ringtrace::{Batch, Catalog, Ending, ErrorKind, Event, OnFull, Session, Sink};
use support::{Keep, one_at_a_time, read_file, record};

/// Three calls, and so six events.
fn work() {
    let _outer = call!("outer");
    for _ in 0..2 {
        let _inner = call!("inner");
    }
}

fn counts<const N: usize>(expected: [(&str, u64); N]) -> (std::collections::BTreeMap<String, u64>, usize) {
    (expected.into_iter().map(|(stack, count)| (stack.into(), count)).collect(), 0)
}

/// Holds up the drain in its first batch, until the sender is dropped. On a channel with no buffer, a
/// `send` returns once the drain is held.
struct Stall(Option<mpsc::Receiver<()>>);

impl Sink for Stall {
    fn events(&mut self, _: &Catalog, _: &Batch) -> io::Result<()> {
        self.0.take().map(|gate| gate.iter().count());
        Ok(())
    }
}

#[test]
fn every_call_of_every_thread_reaches_the_file() {
    let (_turn, folder) = (one_at_a_time(), tempfile::tempdir().unwrap());
    for options in ["calls", "counts", "calls,ring-size=16K", "counts,ring-size=16K"] {
        let path = folder.path().join("a.rtrace");
        let session = Session::builder().output(&path).options(options).start().unwrap();
        let names = ["a thread with a rather long name", "short", "third"];
        let threads = names
            .map(|name| thread::Builder::new().name(name.into()).spawn(|| (0..20_000).for_each(|_| work())));
        threads.into_iter().for_each(|thread| thread.unwrap().join().unwrap());
        let summary = session.finish().unwrap();
        assert_eq!((summary.events(), summary.dropped_events()), (360_000, 0), "{options}");

        let trace = read_file(&path);
        assert_eq!((trace.summary, trace.problems()), (summary, vec![]));
        assert_eq!(trace.stacks(), counts([("outer", 60_000), ("outer;inner", 120_000)]));
        let mut found: Vec<&str> = trace.catalog.threads().map(|(_, thread)| thread.name.as_str()).collect();
        found.sort_unstable();
        assert_eq!(found, names);
        let (_, process) = trace.catalog.processes().next().unwrap();
        assert_eq!(
            (process.pid, process.ending, process.is_timed),
            (std::process::id(), Ending::Finished, options.starts_with("calls"))
        );
    }
}

#[test]
fn times_agree_with_the_system_clock() {
    let mut bracket = Duration::ZERO;
    let trace = record("calls", |_| {
        let start = Instant::now();
        let span = call!("nap");
        thread::sleep(Duration::from_millis(100));
        drop(span);
        bracket = start.elapsed();
    });
    let times: Vec<u64> = trace.events().map(|(_, time, _)| time).collect();
    let duration = Duration::from_nanos(times[1] - times[0]);
    assert!(
        duration > Duration::from_millis(99) && duration < bracket.mul_f64(1.01),
        "{duration:?} in {bracket:?}"
    );
}

#[test]
fn sessions_follow_each_other_and_see_only_their_own_calls() {
    let _turn = one_at_a_time();
    let mut straddling = None;
    for _ in 0..20 {
        work();
        let keep = Keep::default();
        let session = Session::builder().sink(keep.clone()).start().unwrap();
        assert_eq!(Session::builder().sink(Keep::default()).start().unwrap_err().kind(), ErrorKind::State);
        drop(straddling.take());
        work();
        straddling = Some(call!("straddling"));
        session.finish().unwrap();
        assert_eq!(
            (keep.trace().outline().as_str(), keep.trace().finishes),
            ("outer( inner() inner() ) straddling(", 1)
        );
    }
}

#[test]
fn events_and_filters_change_while_running() {
    let trace = record("exclude=inner", |session| {
        let open = call!("open");
        work();
        session.set_calls(false);
        let unseen = call!("unseen");
        work();
        session.set_calls(true);
        session.set_filter("include=inn*").unwrap();
        work();
        drop((unseen, open));
        session.set_filter("").unwrap();
        work();
        assert!(session.set_filter("alloc").unwrap_err().to_string().contains("only `include=GLOB`"));
    });
    assert_eq!(trace.outline(), "open( outer() inner() inner() ) outer( inner() inner() )");
}

#[test]
fn mistakes_are_errors_that_name_the_cause() {
    let _turn = one_at_a_time();
    let refusal = |builder: ringtrace::SessionBuilder| builder.start().unwrap_err().to_string();
    assert_eq!(
        refusal(Session::builder().options("ring-sise=4M")),
        "unknown option `ring-sise`; the nearest is `ring-size`"
    );
    assert!(
        refusal(Session::builder().output("/no/such/folder/a.rtrace"))
            .starts_with("cannot write /no/such/folder/a.rtrace: ")
    );
    assert!(refusal(Session::builder().options("heapshot")).contains("is for Mono"));
    let session =
        Session::builder().options("include=outr,include=inner").sink(Keep::default()).start().unwrap();
    work();
    assert!(session.finish().unwrap_err().to_string().starts_with("`include=outr` matched no method"));
}

#[test]
fn drops_are_counted_and_leave_calls_paired_under_the_right_callers() {
    for options in ["calls", "counts"] {
        let (_turn, keep, (open_gate, gate)) = (one_at_a_time(), Keep::default(), mpsc::sync_channel(0));
        let builder = Session::builder().options(options).options("ring-size=16K").on_full(OnFull::Drop);
        let session = builder.sink(Stall(Some(gate))).sink(keep.clone()).start().unwrap();
        let before = call!("before");
        open_gate.send(()).unwrap();
        (0..10_000).for_each(|_| work());
        drop(before);
        let during = call!("during");
        drop(open_gate);
        session.flush().unwrap();
        work();
        drop(during);
        let summary = session.finish().unwrap();

        assert_eq!(summary.events() + summary.dropped_events(), 6 * 10_001 + 4);
        assert!(summary.dropped_events() > 50_000);
        let (trace, (stacks, open)) = (keep.trace(), keep.trace().stacks());
        let expected = ["before", "before;outer", "before;outer;inner", "during;outer", "during;outer;inner"];
        assert_eq!((stacks.keys().map(String::as_str).collect::<Vec<_>>(), open), (expected.to_vec(), 0));
        assert!(trace.outline().ends_with("?) ~during( outer( inner() inner() ) )"));
    }
}

#[test]
fn calls_that_end_in_a_last_gap_do_not_stay_open() {
    for has_later_call in [false, true] {
        let (_turn, keep, (open_gate, gate)) = (one_at_a_time(), Keep::default(), mpsc::sync_channel(0));
        let builder = Session::builder().options("ring-size=16K,on-full=drop");
        let session = builder.sink(Stall(Some(gate))).sink(keep.clone()).start().unwrap();
        let (_stays, ends) = (call!("stays"), call!("ends"));
        open_gate.send(()).unwrap();
        (0..10_000).for_each(|_| work());
        drop(ends);
        drop(open_gate);
        session.flush().unwrap();
        assert_eq!(keep.trace().stacks().1, 1);
        if has_later_call {
            drop(call!("later"));
        }
        assert!(!session.finish().unwrap().is_complete());
        let (stacks, open) = keep.trace().stacks();
        assert_eq!((stacks.contains_key("stays;later"), open), (has_later_call, 1));
    }
}

#[test]
fn a_switch_or_a_new_filter_is_said_once() {
    let trace = record("calls", |session| {
        work();
        for _ in 0..3 {
            [false, true].into_iter().for_each(|on| session.set_calls(on));
            ["exclude=inner", ""].into_iter().for_each(|filter| session.set_filter(filter).unwrap());
        }
    });
    let notes: Vec<_> = trace.catalog.notes().iter().map(|note| &note.text[..18]).collect();
    assert_eq!(
        (notes, trace.summary.is_complete()),
        (vec!["Calls were switche", "The filter changed"], true)
    );
}

#[test]
fn a_stalled_sink_holds_the_program_up_and_loses_nothing() {
    let (_turn, (open_gate, gate), done) = (one_at_a_time(), mpsc::channel(), AtomicU64::new(0));
    let session = Session::builder().options("ring-size=16K").sink(Stall(Some(gate))).start().unwrap();
    thread::scope(|scope| {
        scope.spawn(|| {
            for _ in 0..10_000 {
                work();
                done.fetch_add(1, Ordering::Relaxed);
            }
        });
        thread::sleep(Duration::from_millis(200));
        // The batch that the sink holds and one full ring, at nine words for each round.
        assert!(done.load(Ordering::Relaxed) <= 2 * 2048 / 9);
        drop(open_gate);
    });
    let summary = session.finish().unwrap();
    assert_eq!((summary.events(), summary.dropped_events()), (60_000, 0));
}

#[test]
#[cfg(not(ringtrace_portable))]
fn a_stopped_world_spills_instead_of_waiting_for_a_stuck_drain() {
    let (_turn, keep, (open_gate, gate)) = (one_at_a_time(), Keep::default(), mpsc::channel());
    let session = Session::builder()
        .options("ring-size=16K")
        .sink(Stall(Some(gate)))
        .sink(keep.clone())
        .start()
        .unwrap();
    ringtrace::unstable::hook::set_world_stopped(true);
    (0..700).for_each(|_| work());
    ringtrace::unstable::hook::set_world_stopped(false);
    drop(open_gate);
    assert_eq!(session.finish().unwrap().dropped_events(), 0);
    assert_eq!(keep.trace().stacks(), counts([("outer", 700), ("outer;inner", 1400)]));
}

#[test]
fn a_sink_that_fails_or_panics_stops_neither_the_program_nor_other_sinks() {
    struct Broken(bool);
    impl Sink for Broken {
        fn events(&mut self, _: &Catalog, _: &Batch) -> io::Result<()> {
            work();
            assert!(!self.0, "on purpose");
            Err(io::Error::other("on purpose"))
        }
    }
    let _turn = one_at_a_time();
    for (panics, is_alone) in [(true, true), (true, false), (false, true), (false, false)] {
        let (builder, keep) =
            (Session::builder().options("ring-size=16K").sink(Broken(panics)), Keep::default());
        let session = if is_alone { builder } else { builder.sink(keep.clone()) }.start().unwrap();
        (0..20_000).for_each(|_| work());
        let early = session.flush().unwrap_err().to_string();
        let error = session.finish().unwrap_err().to_string();
        assert_eq!(early, error);
        assert_eq!(error, if panics { "a sink panicked: on purpose" } else { "on purpose" });
        assert_eq!(keep.trace().events().count(), if is_alone { 0 } else { 120_000 });
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_is_an_error_and_the_program_goes_on() {
    let _turn = one_at_a_time();
    let session = Session::builder().output("/dev/full").options("ring-size=16K").start().unwrap();
    (0..100_000).for_each(|_| work());
    assert!(session.finish().unwrap_err().to_string().starts_with("cannot write /dev/full: No space left"));
}

#[test]
#[cfg(target_os = "linux")]
fn rings_are_recycled_and_take_events_from_the_last_destructors() {
    extern "C" fn late(_: *mut libc::c_void) {
        let _span = call!("late");
    }
    let mapped_rings = || {
        std::fs::read_to_string("/proc/self/status").unwrap().lines().find_map(|line| {
            line.strip_prefix("VmData:")?
                .trim()
                .strip_suffix(" kB")?
                .parse::<u64>()
                .ok()
                .map(|size| size / (8 << 10))
        })
    };
    let (mut key, mut growth) = (0, 0);
    let trace = record("calls", |session| {
        // The runtime's key is older, so its destructor runs first.
        work();
        // SAFETY: `key` is a valid place for the result.
        unsafe { libc::pthread_key_create(&mut key, Some(late)) };
        let before = mapped_rings().unwrap();
        for index in 0..10_000 {
            let body = move || {
                work();
                // SAFETY: the key exists, and its value is never read.
                unsafe { libc::pthread_setspecific(key, std::ptr::dangling()) };
            };
            thread::spawn(body).join().unwrap();
            if index % 100 == 0 {
                session.flush().unwrap();
            }
        }
        growth = mapped_rings().unwrap().saturating_sub(before);
    });
    assert_eq!(trace.stacks(), counts([("late", 10_000), ("outer", 10_001), ("outer;inner", 20_002)]));
    assert_eq!(trace.catalog.threads().len(), 10_001);
    assert!(growth < 300, "{growth} rings for threads that never overlapped");
}

#[test]
fn sessions_end_while_other_threads_trace() {
    let (_turn, stop) = (one_at_a_time(), AtomicBool::new(false));
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                while !stop.load(Ordering::Relaxed) {
                    thread::spawn(|| (0..500).for_each(|_| work())).join().unwrap();
                }
            });
        }
        let mut stacks = std::collections::BTreeSet::new();
        for round in 0..40 {
            let keep = Keep::default();
            let size = ["ring-size=16K", "ring-size=64K,counts"][round % 2];
            let session = Session::builder().options(size).sink(keep.clone()).start().unwrap();
            thread::sleep(Duration::from_millis(3));
            session.finish().unwrap();
            stacks.extend(keep.trace().stacks().0.into_keys());
        }
        stop.store(true, Ordering::Relaxed);
        stacks.retain(|stack| !["outer", "inner", "outer;inner"].contains(&stack.as_str()));
        assert!(stacks.is_empty(), "{stacks:?}");
    });
}

#[test]
fn min_duration_keeps_slow_calls_with_their_callers_and_values() {
    let trace = record("min-duration=400ms", |_| {
        for request in 0..1000 {
            let handle = call!("handle");
            handle.value(request);
            work();
            let _lookup = call!("lookup");
            if request == 700 {
                thread::sleep(Duration::from_millis(450));
            }
        }
    });
    assert_eq!(trace.outline(), "handle( lookup() )");
    let values: Vec<_> = trace
        .events()
        .map(|(_, _, event)| event)
        .filter(|event| matches!(event, Event::Value { .. }))
        .collect();
    assert_eq!(values, [Event::Value { value: 700 }]);
}

#[test]
fn a_flight_snapshot_is_a_whole_trace_with_the_calls_that_were_open() {
    let (_turn, folder) = (one_at_a_time(), tempfile::tempdir().unwrap());
    let (output, snapshot) = (folder.path().join("last.rtrace"), folder.path().join("now.rtrace"));
    let session = Session::builder().output(&output).options("flight=32K").start().unwrap();
    let ((wake, woken), (ready, is_ready)) = (mpsc::channel::<()>(), mpsc::channel());
    let sleeper = thread::spawn(move || {
        let _waiting = call!("waiting");
        ready.send(()).unwrap();
        woken.recv().unwrap_err();
    });
    is_ready.recv().unwrap();
    session.flush().unwrap();
    let main = call!("main");
    (0..200_000).for_each(|_| work());
    drop(call!("last"));
    session.snapshot(&snapshot).unwrap();
    assert_eq!(output.metadata().unwrap().len(), 0);
    drop((main, wake));
    sleeper.join().unwrap();
    session.finish().unwrap();

    let trace = read_file(&snapshot);
    let (stacks, open) = trace.stacks();
    assert_eq!(
        (stacks.keys().map(String::as_str).collect::<Vec<_>>(), open),
        (vec!["main;last", "main;outer", "main;outer;inner"], 2)
    );
    assert!(trace.problems().is_empty() && trace.outline().contains("~waiting("));
    assert!(trace.catalog.notes().iter().any(|note| note.text.contains("earlier events were overwritten")));
    assert!(snapshot.metadata().unwrap().len() < 40 << 10);
    assert_eq!(read_file(&output).stacks().1, 0);
}

#[test]
fn a_slow_call_takes_a_snapshot() {
    let (_turn, folder) = (one_at_a_time(), tempfile::tempdir().unwrap());
    let session = Session::builder()
        .output(folder.path().join("t.rtrace"))
        .options("flight=1M,snapshot-over=50ms")
        .start()
        .unwrap();
    let slow = call!("slow");
    thread::sleep(Duration::from_millis(60));
    drop(slow);
    session.finish().unwrap();
    assert_eq!(read_file(folder.path().join("t.snapshot-1.rtrace")).outline(), "slow()");
}

#[test]
fn a_backlog_does_not_push_the_slow_call_out_of_its_snapshot() {
    let (_turn, folder, (open_gate, gate)) = (one_at_a_time(), tempfile::tempdir().unwrap(), mpsc::channel());
    let builder = Session::builder().output(folder.path().join("t.rtrace")).sink(Stall(Some(gate)));
    let session = builder.options("flight=16K,snapshot-over=50ms").start().unwrap();
    let slow = call!("slow");
    thread::sleep(Duration::from_millis(60));
    drop(slow);
    (0..50_000).for_each(|_| work());
    drop(open_gate);
    session.finish().unwrap();
    assert!(read_file(folder.path().join("t.snapshot-1.rtrace")).outline().starts_with("slow()"));
    assert!(!read_file(folder.path().join("t.rtrace")).outline().contains("slow"));
}

#[test]
#[cfg(ringtrace_portable)]
fn what_needs_linux_is_refused() {
    for option in ["waits", "port=1", "sample", "flight=1M,snapshot-signal=USR1"] {
        let refusal = Session::builder().options(option).start().unwrap_err().to_string();
        assert!(refusal.ends_with("needs Linux"), "{refusal}");
    }
}

#[test]
#[cfg(all(unix, ringtrace_portable))]
fn a_forked_child_goes_on_unrecorded() {
    let trace = record("calls,ring-size=16K", |_| {
        let mut status = -1;
        // SAFETY: the child only makes spans, and then exits.
        unsafe {
            let child = libc::fork();
            if child == 0 {
                libc::alarm(60);
                (0..10_000).for_each(|_| work());
                libc::exit(0);
            }
            libc::waitpid(child, &mut status, 0);
        }
        assert_eq!(status, 0);
        work();
    });
    assert_eq!(trace.outline(), "outer( inner() inner() )");
}
