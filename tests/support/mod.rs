//! A sink that keeps everything, and a lock for the process's one session.
#![allow(dead_code, reason = "each test binary uses a part")]

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use ringtrace::{Batch, Catalog, Event, Exit, Reader, Session, Sink, Summary, ThreadId};

/// Held by a test for as long as it has a session, or runs spans.
pub fn one_at_a_time() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A span whose name is exactly the literal.
#[macro_export]
macro_rules! call {
    ($name:literal) => {{
        static SITE: ringtrace::unstable::macros::Site =
            ringtrace::unstable::macros::Site::new(|| $name, "tests", file!(), line!());
        SITE.enter()
    }};
}

#[derive(Clone, Debug, Default)]
pub struct Trace {
    pub catalog: Catalog,
    pub batches: Vec<Batch>,
    pub summary: Summary,
    pub finishes: u32,
}

/// Fills a trace that the test can look at meanwhile.
#[derive(Clone, Default)]
pub struct Keep(pub Arc<Mutex<Trace>>);

impl Keep {
    pub fn trace(&self) -> Trace {
        self.0.lock().unwrap().clone()
    }
}

impl Sink for Keep {
    fn events(&mut self, catalog: &Catalog, batch: &Batch) -> io::Result<()> {
        let mut trace = self.0.lock().unwrap();
        if trace.catalog.revision() != catalog.revision() {
            trace.catalog = catalog.clone();
        }
        trace.batches.push(batch.clone());
        Ok(())
    }

    fn finish(&mut self, catalog: &Catalog) -> io::Result<()> {
        let mut trace = self.0.lock().unwrap();
        trace.catalog = catalog.clone();
        trace.finishes += 1;
        Ok(())
    }
}

pub fn read(bytes: &[u8]) -> Result<Trace, ringtrace::Error> {
    let mut keep = Keep::default();
    let summary = Reader::new(bytes).read_into(&mut keep)?;
    Ok(Trace { summary, ..keep.trace() })
}

pub fn read_file(path: impl AsRef<std::path::Path>) -> Trace {
    read(&std::fs::read(path).unwrap()).unwrap()
}

impl Trace {
    pub fn events(&self) -> impl Iterator<Item = (ThreadId, u64, Event<'_>)> {
        self.batches.iter().flat_map(|batch| batch.iter().map(|(time, event)| (batch.thread(), time, event)))
    }

    pub fn problems(&self) -> Vec<&str> {
        self.catalog.notes().iter().filter(|note| note.is_problem).map(|note| note.text.as_str()).collect()
    }

    /// The calls in order, as in `a( b() ~c( ?) )`: `~` resumes, and `?)` ends unseen.
    pub fn outline(&self) -> String {
        let words = self.events().filter_map(|(_, _, event)| match event {
            Event::Enter(method) => Some(format!("{}(", self.catalog.method(method).name)),
            Event::Resume(method) => Some(format!("~{}(", self.catalog.method(method).name)),
            Event::Leave(Exit::Unseen) => Some("?)".into()),
            Event::Leave(_) => Some(")".into()),
            _ => None,
        });
        words.collect::<Vec<_>>().join(" ").replace("( )", "()")
    }

    /// How often each stack, such as `a;b`, was entered, and how many calls stay open. Checks that
    /// calls are paired, and that each thread's times are in order.
    pub fn stacks(&self) -> (BTreeMap<String, u64>, usize) {
        let mut threads: BTreeMap<ThreadId, (u64, Vec<&str>)> = BTreeMap::new();
        let mut counts = BTreeMap::new();
        for (thread, time, event) in self.events() {
            let (last, stack) = threads.entry(thread).or_default();
            assert!(std::mem::replace(last, time) <= time || thread == ThreadId::NONE, "time went backwards");
            match event {
                Event::Enter(method) => {
                    stack.push(&self.catalog.method(method).name);
                    *counts.entry(stack.join(";")).or_default() += 1;
                }
                Event::Resume(method) => stack.push(&self.catalog.method(method).name),
                Event::Leave(_) => assert!(stack.pop().is_some(), "a leave without an enter"),
                _ => {}
            }
        }
        (counts, threads.values().map(|(_, stack)| stack.len()).sum())
    }
}

pub fn record(options: &str, program: impl FnOnce(&Session)) -> Trace {
    let (_turn, keep) = (one_at_a_time(), Keep::default());
    let session = Session::builder().options(options).sink(keep.clone()).start().unwrap();
    program(&session);
    let summary = session.finish().unwrap();
    Trace { summary, ..keep.trace() }
}
