//! Where events go.

use std::io;

use super::{Batch, Catalog, ProcessId};
use crate::format::Chunk;

/// Receives a trace, live from the drain or from a [`Reader`](crate::Reader).
///
/// A live sink that returns an error or panics is dropped, the program goes on, and
/// `Session::finish` returns the error. Nothing that a sink does on the
/// drain thread is traced. It must not wait for a traced thread, which may be waiting for it.
pub trait Sink: Send {
    /// Takes the next events of one thread. Batches of different threads come in no set order.
    fn events(&mut self, catalog: &Catalog, batch: &Batch) -> io::Result<()>;

    /// Says that the events of `process` before `time_ns` have been delivered, so that they can be
    /// merged across threads. One that was being written at that moment may still follow, but
    /// nothing that was delivered with an earlier time than `time_ns` can have depended on it.
    ///
    /// A live sink gets this many times a second while events flow; it is the time to flush.
    fn watermark(&mut self, catalog: &Catalog, process: ProcessId, time_ns: u64) -> io::Result<()> {
        let _ = (catalog, process, time_ns);
        Ok(())
    }

    /// Says that the trace is over. Called once.
    fn finish(&mut self, catalog: &Catalog) -> io::Result<()> {
        let _ = catalog;
        Ok(())
    }

    /// Learns where in its file a chunk lies that has just been read.
    #[doc(hidden)]
    fn chunk(&mut self, chunk: Chunk) {
        let _ = chunk;
    }

    /// Whether it wants [`earlier_events`](Self::earlier_events).
    #[doc(hidden)]
    fn wants_earlier_events(&self) -> bool {
        false
    }

    /// Takes events from before a window that opens at `from_ns`. They only say what the heap holds by then.
    #[doc(hidden)]
    fn earlier_events(&mut self, catalog: &Catalog, batch: &Batch, from_ns: u64) -> io::Result<()> {
        let _ = (catalog, batch, from_ns);
        Ok(())
    }
}

macro_rules! forward {
    ($($pointer:ty),*) => {$(
        impl<S: Sink + ?Sized> Sink for $pointer {
            fn events(&mut self, catalog: &Catalog, batch: &Batch) -> io::Result<()> {
                (**self).events(catalog, batch)
            }

            fn watermark(&mut self, catalog: &Catalog, process: ProcessId, time_ns: u64) -> io::Result<()> {
                (**self).watermark(catalog, process, time_ns)
            }

            fn finish(&mut self, catalog: &Catalog) -> io::Result<()> {
                (**self).finish(catalog)
            }

            fn chunk(&mut self, chunk: Chunk) {
                (**self).chunk(chunk)
            }

            fn wants_earlier_events(&self) -> bool {
                (**self).wants_earlier_events()
            }

            fn earlier_events(&mut self, catalog: &Catalog, batch: &Batch, from_ns: u64) -> io::Result<()> {
                (**self).earlier_events(catalog, batch, from_ns)
            }
        }
    )*};
}

forward!(Box<S>, &mut S);
