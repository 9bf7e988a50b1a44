use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use ringtrace::{Batch, Catalog, Event, Exit, Session, Sink, ThreadId};

pub struct Seen {
    pub thread: ThreadId,
    pub time_ns: u64,
    /// Such as `enter f`, without this crate's and module's name.
    pub text: String,
    pub full_name: String,
    pub latency_ns: u64,
    /// Of an enter's method.
    pub line: u32,
}

struct Collector(Arc<Mutex<Vec<Seen>>>, Vec<(ThreadId, String)>);

impl Sink for Collector {
    fn events(&mut self, catalog: &Catalog, batch: &Batch) -> io::Result<()> {
        let (thread, open) = (batch.thread(), &mut self.1);
        for (time_ns, event) in batch {
            let name = |method| catalog.method(method).name.clone();
            let mut latency_ns = 0;
            let (verb, full_name) = match event {
                Event::Enter(method) | Event::Resume(method) => {
                    open.push((thread, name(method)));
                    (if event == Event::Enter(method) { "enter" } else { "resume" }, name(method))
                }
                Event::Leave(exit) => {
                    let (_, name) = open.remove(open.iter().rposition(|call| call.0 == thread).unwrap());
                    assert_ne!(exit, Exit::Unseen);
                    (if exit == Exit::Suspend { "suspend" } else { "leave" }, name)
                }
                Event::Value { value } => ("value", value.to_string()),
                Event::Mark { name: method } => ("mark", name(method)),
                Event::Counter { counter, value } => {
                    ("count", format!("{} {value}", catalog.counter(counter).name))
                }
                Event::CounterFloat { counter, value } => {
                    ("measure", format!("{} {value}", catalog.counter(counter).name))
                }
                Event::Latency { method, duration_ns, cancelled } => {
                    latency_ns = duration_ns;
                    (if cancelled { "cancelled" } else { "completed" }, name(method))
                }
                Event::Argument { value, .. } => ("text", value.into()),
                // The tests of whole programs see these through reports.
                Event::Future { .. } | Event::Flow { .. } => continue,
                other => panic!("unexpected {other:?}"),
            };
            let line = if let Event::Enter(method) = event { catalog.method(method).line } else { 0 };
            let text = format!("{verb} {}", full_name.rsplit("::").next().unwrap());
            self.0.lock().unwrap().push(Seen { thread, time_ns, text, full_name, latency_ns, line });
        }
        Ok(())
    }
}

/// A session records every thread, so tests take turns.
pub fn turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The events of `work`, for a caller whose turn it is.
pub fn record_in_turn(options: &str, work: impl FnOnce()) -> Vec<Seen> {
    let seen = Arc::default();
    let session =
        Session::builder().options(options).sink(Collector(Arc::clone(&seen), Vec::new())).start().unwrap();
    work();
    assert_eq!(session.finish().unwrap().dropped_events(), 0);
    std::mem::take(&mut seen.lock().unwrap())
}

pub fn record(work: impl FnOnce()) -> Vec<Seen> {
    let _turn = turn();
    record_in_turn("", work)
}

/// The events on one line.
pub fn story(events: &[Seen]) -> String {
    events.iter().map(|seen| seen.text.as_str()).collect::<Vec<_>>().join(", ")
}

pub fn count(events: &[Seen], text: &str) -> usize {
    events.iter().filter(|seen| seen.text == text).count()
}

/// Polls once.
pub fn poll<F: Future + ?Sized>(future: std::pin::Pin<&mut F>) -> std::task::Poll<F::Output> {
    future.poll(&mut std::task::Context::from_waker(std::task::Waker::noop()))
}

/// Polls until it is done.
pub fn complete<F: Future>(future: F) -> F::Output {
    let mut future = std::pin::pin!(future);
    let polls = std::iter::repeat_with(|| poll(future.as_mut())).take(100);
    polls
        .filter_map(|poll| if let std::task::Poll::Ready(output) = poll { Some(output) } else { None })
        .next()
        .unwrap()
}

/// Is pending once.
pub async fn pause() {
    let mut has_paused = false;
    std::future::poll_fn(|context| {
        context.waker().wake_by_ref();
        if std::mem::replace(&mut has_paused, true) {
            std::task::Poll::Ready(())
        } else {
            std::task::Poll::Pending
        }
    })
    .await;
}
