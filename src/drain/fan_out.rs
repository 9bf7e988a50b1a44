//! Feeds several sinks, and keeps the failure of one from the others and from the program.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, OnceLock};

use ringtrace_trace::{Batch, Catalog, Error, ProcessId, Sink};

use super::late::Late;

/// How other threads reach a [`FanOut`]. It holds no lock that the drain needs.
#[derive(Clone)]
pub(crate) struct FanOutHandle {
    additions: Sender<Box<dyn Sink>>,
    watermark: Arc<AtomicU64>,
    failure: Arc<OnceLock<String>>,
}

impl FanOutHandle {
    /// Why the first sink to fail did.
    pub(crate) fn failure(&self) -> Option<&str> {
        self.failure.get().map(String::as_str)
    }

    /// The sink gets at least the events that are recorded after this.
    pub(crate) fn add(&self, sink: Box<dyn Sink>) {
        // If the recording is over, there is nothing to give it.
        let _ = self.additions.send(Box::new(Late::new(sink)));
    }

    /// The latest watermark that every sink has had; the greatest number once they are gone.
    pub(crate) fn watermark(&self) -> u64 {
        // Pairs with the stores in `FanOut`: the sinks' work up to it is done.
        self.watermark.load(Ordering::Acquire)
    }
}

pub(crate) struct FanOut {
    sinks: Vec<Box<dyn Sink>>,
    additions: Receiver<Box<dyn Sink>>,
    watermark: Arc<AtomicU64>,
    error: Option<Error>,
    /// Its text, for the handles.
    failure: Arc<OnceLock<String>>,
    /// Whether to print a failure as it happens.
    is_loud: bool,
}

impl FanOut {
    pub(crate) fn new(sinks: Vec<Box<dyn Sink>>, is_loud: bool) -> (Self, FanOutHandle) {
        let ((sender, additions), watermark) = (mpsc::channel(), Arc::new(AtomicU64::new(0)));
        let failure = Arc::new(OnceLock::new());
        let handle =
            FanOutHandle { additions: sender, watermark: watermark.clone(), failure: failure.clone() };
        (Self { sinks, additions, watermark, error: None, failure, is_loud }, handle)
    }

    /// Does `work` with each sink, and drops those that fail or panic.
    pub(crate) fn each(&mut self, work: impl Fn(&mut dyn Sink) -> io::Result<()>) {
        self.sinks.extend(self.additions.try_iter());
        let mut index = 0;
        while let Some(sink) = self.sinks.get_mut(index) {
            match catch_unwind(AssertUnwindSafe(|| work(sink))).unwrap_or_else(|panic| Err(describe(&*panic)))
            {
                Ok(()) => index += 1,
                Err(error) => {
                    let sink = self.sinks.remove(index);
                    // Its destructor may be as broken as the rest of it.
                    let _ = catch_unwind(AssertUnwindSafe(|| drop(sink)));
                    self.fail(error);
                }
            }
        }
    }

    pub(crate) fn pass_watermark(&mut self, catalog: &Catalog, process: ProcessId, time_ns: u64) {
        self.each(|sink| sink.watermark(catalog, process, time_ns));
        // Pairs with the load in `FanOutHandle::watermark`.
        self.watermark.fetch_max(time_ns, Ordering::Release);
    }

    pub(crate) fn fail(&mut self, error: io::Error) {
        if self.is_loud {
            crate::sys::warn(format_args!("{error}; the program goes on without that output"));
        }
        self.failure.get_or_init(|| error.to_string());
        self.error.get_or_insert(error.into());
    }

    /// Whether it has no sink, and none on its way.
    pub(crate) fn is_empty(&mut self) -> bool {
        self.sinks.extend(self.additions.try_iter());
        self.sinks.is_empty()
    }

    pub(crate) fn have_all_failed(&self) -> bool {
        self.sinks.is_empty() && self.error.is_some()
    }

    pub(crate) fn error(&self) -> Option<&Error> {
        self.error.as_ref()
    }

    pub(crate) fn into_error(mut self) -> Option<Error> {
        self.error.take()
    }
}

impl Drop for FanOut {
    fn drop(&mut self) {
        // Pairs with the load in `FanOutHandle::watermark`.
        self.watermark.store(u64::MAX, Ordering::Release);
    }
}

fn describe(panic: &(dyn std::any::Any + Send)) -> io::Error {
    let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
    io::Error::other(format!("a sink panicked: {}", text.unwrap_or("no message")))
}

impl Sink for FanOut {
    fn events(&mut self, catalog: &Catalog, batch: &Batch) -> io::Result<()> {
        self.each(|sink| sink.events(catalog, batch));
        Ok(())
    }

    fn watermark(&mut self, catalog: &Catalog, process: ProcessId, time_ns: u64) -> io::Result<()> {
        self.pass_watermark(catalog, process, time_ns);
        Ok(())
    }

    fn finish(&mut self, catalog: &Catalog) -> io::Result<()> {
        self.each(|sink| sink.finish(catalog));
        Ok(())
    }
}
