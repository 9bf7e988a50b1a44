#![no_main]

//! Sequences of runtime operations. Whatever their order, calls reach the sink paired, and what is
//! delivered plus what is dropped is what was emitted.

use std::io;

use ringtrace::unstable;
use ringtrace::unstable::hook::{Extras, Key, StackSource};
use ringtrace::{Batch, Catalog, ClassId, Event, Exit, Method, Session, Sink, Span, StackId};

const OPTIONS: [&str; 6] = [
    "calls,ring-size=16K",
    "counts,ring-size=16K",
    "calls,ring-size=16K,on-full=drop",
    "counts,ring-size=32K,on-full=drop",
    "calls,alloc,ring-size=64K",
    "min-duration=1us,ring-size=16K",
];

#[derive(Default)]
struct Paired(Vec<u64>);

impl Sink for Paired {
    fn events(&mut self, catalog: &Catalog, batch: &Batch) -> io::Result<()> {
        self.0.resize(catalog.threads().len() + 1, 0);
        let depth = &mut self.0[batch.thread().index()];
        for (_, event) in batch {
            match event {
                Event::Enter(_) | Event::Resume(_) => *depth += 1,
                Event::Leave(_) => *depth = depth.checked_sub(1).expect("a leave without an enter"),
                _ => {}
            }
        }
        Ok(())
    }
}

fn spans(count: u64) {
    (0..count).for_each(|_| drop(ringtrace::span!("leaf")));
}

struct Run {
    session: Session,
    /// Events emitted, as long as nothing has been done that leaves some out.
    emitted: Option<u64>,
}

impl Run {
    fn finish(self) {
        let summary = self.session.finish().expect("the sink found nothing wrong");
        assert!(self.emitted.is_none_or(|emitted| emitted == summary.events() + summary.dropped_events()));
    }
}

fn count(run: &mut Option<Run>, events: Option<u64>) {
    if let Some(run) = run {
        run.emitted = run.emitted.zip(events).map(|(before, events)| before + events);
    }
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let (mut run, mut open): (Option<Run>, Vec<Span>) = (None, Vec::new());
    let key = |amount: u8| Key::address(0x1000 + usize::from(amount % 4));
    for &[operation, amount] in data.as_chunks().0.iter().take(40) {
        let many = u64::from(amount).pow(2) / 16;
        let events = match operation % 13 {
            0 => {
                run.take().into_iter().for_each(Run::finish);
                let options = OPTIONS[usize::from(amount) % OPTIONS.len()];
                let session =
                    Session::builder().options(options).sink(Paired::default()).start().expect("none runs");
                run = Some(Run { session, emitted: Some(0) });
                (!options.contains("min-duration")).then_some(0)
            }
            1 => {
                open.extend((0..many).map(|_| ringtrace::span!("open")));
                Some(many)
            }
            2 => {
                // A span from before the session ends unrecorded.
                open.truncate(open.len().saturating_sub(many as usize));
                None
            }
            3 | 4 => {
                spans(many);
                Some(2 * many)
            }
            5 => std::thread::spawn(move || spans(many)).join().map(|()| 2 * many).ok(),
            6 => {
                run.iter().for_each(|run| run.session.set_calls(amount & 1 == 0));
                None
            }
            7 => {
                let filter = ["", "exclude=*leaf", "include=*leaf"][usize::from(amount % 3)];
                run.iter().for_each(|run| run.session.set_filter(filter).expect("it is valid"));
                None
            }
            8 => {
                run.iter().for_each(|run| run.session.flush().expect("the sink found nothing wrong"));
                Some(0)
            }
            9 => {
                (0..many).for_each(|_| unstable::hook::hook_enter(key(amount), 0));
                Some(many)
            }
            10 => {
                unstable::hook::hook_leave(
                    key(amount),
                    [Exit::Return, Exit::Exception][usize::from(amount >> 7)],
                );
                None
            }
            11 => {
                let event =
                    Event::Alloc { address: 8, size: many, class: ClassId::NONE, stack: StackId::NONE };
                unstable::hook::guard()
                    .expect("no hook runs")
                    .emit_with(&event, Extras { stack: StackSource::Shadow, ..Extras::NONE });
                Some(1)
            }
            _ => {
                let address = 0x1000 + u64::from(amount % 4);
                unstable::define::forget_method(address);
                unstable::define::intern_method(address, Method::default);
                Some(0)
            }
        };
        count(&mut run, events);
    }
    run.into_iter().for_each(Run::finish);
    unstable::hook::guard().expect("no hook runs").close_above(0, Exit::Unseen);
});
