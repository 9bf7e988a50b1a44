//! Drains one process from outside, until it is gone.

use std::io::{self, Write};
use std::os::unix::net::UnixStream;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::Receiver;
use std::sync::{Arc, Mutex};

use ringtrace_trace::{Batch, Catalog, Ending, Error, ProcessId, Sink, TraceWriter};

use super::{Shared, lock};
use crate::drain::{Drain, Drained, FanOut, Flight, Late, Outputs, Setup, unmatched_patterns};
use crate::session::link;
use crate::shared::arena::Arena;
use crate::sys::clock::Timebase;
use crate::sys::process::Watched;

/// The copy of the trace that goes back to the program, for sinks of its own. Its failure only
/// means that the program has gone.
#[derive(Clone, Default)]
struct Follower(Arc<Mutex<Option<Late<TraceWriter>>>>);

impl Follower {
    fn with(&self, work: impl FnOnce(&mut Late<TraceWriter>) -> io::Result<()>) -> io::Result<()> {
        lock(&self.0).take_if(|writer| work(writer).is_err());
        Ok(())
    }

    fn end(&self, catalog: &Catalog) {
        lock(&self.0).take().map(|mut writer| writer.finish(catalog));
    }
}

impl Sink for Follower {
    fn events(&mut self, catalog: &Catalog, batch: &Batch) -> io::Result<()> {
        self.with(|writer| writer.events(catalog, batch))
    }

    fn watermark(&mut self, catalog: &Catalog, process: ProcessId, time_ns: u64) -> io::Result<()> {
        self.with(|writer| writer.watermark(catalog, process, time_ns))
    }

    fn finish(&mut self, catalog: &Catalog) -> io::Result<()> {
        self.end(catalog);
        Ok(())
    }
}

pub(super) fn drain(
    shared: &Shared,
    arena: &Arena,
    pid: u32,
    socket: UnixStream,
    followers: &Receiver<UnixStream>,
) {
    let drained = catch_unwind(AssertUnwindSafe(|| run(shared, arena, pid, socket, followers)));
    // Whatever became of the drain, the program must not wait for it.
    arena.directory().set_accepting(false);
    let Ok(Drained { summary, catalog, error }) = drained else {
        return lock(&shared.collected)
            .errors
            .push(Error::state(format!("the drain of process {pid} panicked")));
    };
    if let Some(error) = error {
        shared.fail_output(&error);
    }
    let unmatched = unmatched_patterns(&shared.options.filter, &catalog);
    let collected = &mut *lock(&shared.collected);
    collected.summary.add(summary);
    collected.processes.extend(catalog.processes().map(|(_, process)| process.clone()));
    collected
        .problems
        .extend(catalog.notes().iter().filter(|note| note.is_problem).map(|note| note.text.clone()));
    collected
        .unmatched
        .get_or_insert_with(|| unmatched.clone())
        .retain(|pattern| unmatched.contains(pattern));
}

fn run(
    shared: &Shared,
    arena: &Arena,
    pid: u32,
    mut socket: UnixStream,
    followers: &Receiver<UnixStream>,
) -> Drained {
    let (watched, header, follower) = (Watched::new(pid), arena.header(), Follower::default());
    let mut sinks: Vec<Box<dyn Sink>> = vec![Box::new(follower.clone())];
    let flight =
        shared.options.flight.map(|size| Flight::new(size, shared.file.clone(), false, &shared.path));
    if flight.is_none() {
        sinks.push(Box::new(TraceWriter::in_file(shared.file.clone(), false)));
    }
    let outputs = Outputs::new(FanOut::new(sinks, false).0, flight);
    let resolver = Some((shared.new_resolver)());
    let mut drain = Drain::new(Setup { arena, options: &shared.options, resolver, pid, outputs });
    arena.directory().set_accepting(true);
    // A process that has died by now is found dead below.
    let _ = writeln!(socket, "{}", link::ACCEPTED);
    drop(socket);
    if header.uses_counter.load(Relaxed) != 0 {
        drain.set_timebase(*shared.timebase.get_or_init(|| Timebase::calibrate(true)));
    }

    // Forked children share the memory too, so its users may not change when the process lets go.
    // Looking costs the process a lock, and is done only now and then.
    let (mut users, mut looks) = (2, 1u64..);
    let mut has_let_go = || {
        let now = arena.mapping().users();
        now <= 1
            || (std::mem::replace(&mut users, now) != now || looks.next().is_some_and(|look| look % 16 == 0))
                && watched.has_detached(arena.mapping().id())
    };
    let ending = loop {
        if let Ok(mut socket) = followers.try_recv() {
            // The program waits for the answer, so the copy starts exactly there.
            drain.deliver(true);
            if writeln!(socket, "{}", link::ACCEPTED).is_ok() {
                *lock(&follower.0) = Some(Late::new(TraceWriter::new(socket)));
            }
        }
        if let Some(number) = header.unfollow.pending() {
            drain.deliver(true);
            follower.end(&drain.catalog_as_ended(Ending::Finished));
            header.unfollow.answer(number);
        }
        if let Some(error) = drain.outputs.sinks.error() {
            shared.fail_output(error);
            if lock(&follower.0).is_none() {
                break None;
            }
        }
        if watched.is_dead() {
            let announced =
                header.exit_status.load(Relaxed).checked_sub(1).map(|status| Ending::Exited(status as u8));
            break Some(watched.ending().or(announced).unwrap_or(Ending::Gone));
        } else if has_let_go() && watched.has_memory() {
            break Some(Ending::Replaced);
        } else if shared.is_over.load(Relaxed) {
            break None;
        }
        drain.step();
    };
    drain.finish(ending.unwrap_or(Ending::Finished), |catalog, process| {
        if ending.is_none() && shared.is_over.load(Relaxed) {
            let text = format!(
                "Process {pid} was still running when the program ended; what it did after that is missing."
            );
            catalog.add_problem(process, text);
        }
    })
}
