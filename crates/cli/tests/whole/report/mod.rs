//! `ringtrace report` and `ringtrace demo`.

mod demo;
mod files;
mod manners;
mod programs;
mod stock;

use std::fs::File;

use ringtrace_trace::{Batch, Catalog, Ending, Event, Exit, Method, Process, Sink, Thread, TraceWriter};

use crate::support::Scratch;

const MS: u64 = 1_000_000;

/// Writes one second of a process that starts at `start_ns`. Its thread `ticker`, which gets that
/// name only at the end, is inside `run` and makes a `tick` of 4 µs every 10 µs. Its thread
/// `sleeper` is inside `sleep` from 1 ms to 999 ms.
fn write_ticks(scratch: &Scratch, file: &str, pid: u32, start_ns: u64) {
    let mut catalog = Catalog::default();
    let process = catalog.add_process(Process::with(|process| {
        (process.pid, process.command, process.start_ns) = (pid, vec![format!("clock{pid}")], start_ns);
        (process.has_calls, process.is_timed) = (true, true);
    }));
    let [ticker, sleeper] = ["", "sleeper"]
        .map(|name| catalog.add_thread(Thread::with(|it| (it.process, it.name) = (process, name.into()))));
    let [run, tick, sleep] =
        ["run", "tick", "sleep"].map(|name| catalog.add_method(Method::with(|it| it.name = name.into())));

    let mut writer = TraceWriter::new(File::create(scratch.path(file)).unwrap());
    let mut write = |thread, events: &[(u64, Event)], watermark: u64| {
        let mut batch = Batch::default();
        batch.reset(thread);
        events.iter().for_each(|(time, event)| batch.push(start_ns + time, event));
        writer.events(&catalog, &batch).unwrap();
        writer.watermark(&catalog, process, start_ns + watermark).unwrap();
    };
    let leave = Event::Leave(Exit::Return);
    write(ticker, &[(0, Event::Enter(run))], 0);
    write(sleeper, &[(MS, Event::Enter(sleep))], 0);
    for start in (0..1000 * MS).step_by(10 * MS as usize) {
        let starts = (start..start + 10 * MS).step_by(10_000);
        let ticks: Vec<_> =
            starts.flat_map(|time| [(time + 1000, Event::Enter(tick)), (time + 5000, leave)]).collect();
        write(ticker, &ticks, start);
    }
    write(sleeper, &[(999 * MS, leave)], 999 * MS);
    write(ticker, &[(1000 * MS, leave)], 1000 * MS);
    catalog.rename_thread(ticker, "ticker");
    catalog.update_process(process, |it| (it.end_ns, it.ending) = (start_ns + 1000 * MS, Ending::Exited(0)));
    writer.finish(&catalog).unwrap();
}

/// A folder that holds `a.rtrace`, as [`write_ticks`] makes it.
fn ticks() -> Scratch {
    let scratch = Scratch::new();
    write_ticks(&scratch, "a.rtrace", 11, 7_000 * MS);
    scratch
}

#[track_caller]
fn assert_has(text: &str, expected: &[&str]) {
    for piece in expected {
        assert!(text.contains(piece), "no `{piece}` in:\n{text:.6000}");
    }
}
