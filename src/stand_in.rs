//! Records for another process, which has no runtime inside. An ordinary drain reads the result.

use std::collections::HashMap;
use std::io;
use std::sync::atomic::Ordering::Relaxed;

use ringtrace_trace::options::Options;
use ringtrace_trace::{
    Definition, Event, Image, ImageId, Method, MethodId, Process, StackId, ThreadId, WaitKind,
};

use crate::recorder::{Sample, open_spare, write_alone};
use crate::shared::arena::{Arena, MIN_RING_WORDS};
use crate::shared::entry::Entry;
use crate::shared::hub::Hub;
use crate::shared::text;
use crate::shared::word::Key;
use crate::sys::{clock, process};

const SAMPLE_RING_WORDS: u64 = 1 << 19;

/// An arena in `record`'s pool, and its only producer. Its times are those of the monotonic clock.
pub struct StandIn {
    arena: Arena,
    sample_ring: usize,
    /// By the system's id: each thread's own, and the index of its slot.
    threads: HashMap<u32, (ThreadId, Option<usize>)>,
    last_thread: u32,
    last_image: u32,
}

impl StandIn {
    /// The innermost frame of a sample of the tracer's own time.
    pub const TRACER: Key = Key::method(MethodId(1));

    /// Begins a recording of `process`, as of now.
    pub fn new(hub: &'static Hub, mut process: Process, options: &Options) -> io::Result<Self> {
        let arena = Arena::create(Some(hub))?;
        let sample_ring = open_spare(&arena, SAMPLE_RING_WORDS).ok_or(io::ErrorKind::OutOfMemory)?;
        let this = Self { arena, sample_ring, threads: HashMap::new(), last_thread: 0, last_image: 0 };
        process.host = process::host_name();
        (process.start_ns, process.start_unix_ns) = (clock::now_ns(), clock::unix_ns());
        this.define(0, process.into());
        this.define(1, Method::tracer().into());
        this.arena.push(&Entry::Options(options.to_string()).encode());
        if options.sample_hz.is_some() {
            this.arena.push(&Entry::Sampler("perf_event".into()).encode());
        }
        this.arena.accept();
        Ok(this)
    }

    /// Where its arena is in the pool.
    pub fn place(&self) -> u64 {
        self.arena.place()
    }

    fn define(&self, id: u32, definition: Definition) {
        self.arena.push(&Entry::Define { id, key: 0, definition }.encode());
    }

    /// Leaves a sentence for whoever reads the trace.
    pub fn note(&self, is_problem: bool, text: impl Into<String>) {
        self.arena.push(&Entry::note(is_problem, text.into()).encode());
    }

    /// Says that the process has loaded an image.
    pub fn add_image(&mut self, image: Image) -> ImageId {
        self.last_image += 1;
        self.define(self.last_image, image.into());
        ImageId(self.last_image)
    }

    /// Says that it has unloaded one.
    pub fn forget_image(&self, image: ImageId) {
        let heads = self.arena.directory().used().map(|(_, slot)| slot.indices.head()).collect();
        self.arena.push(
            &Entry::Forget { heads, methods: Vec::new(), classes: Vec::new(), image: image.0 }.encode(),
        );
    }

    /// Makes a thread known, if it is not. It gets a ring, since the drain makes waits only for threads that have one.
    pub fn add_thread(&mut self, os_id: u32, name: &str) -> ThreadId {
        let add = || {
            self.last_thread += 1;
            let claimed = self.arena.claim(MIN_RING_WORDS).inspect(|&(index, slot)| {
                // `open` publishes these.
                text::store(&slot.name, name.as_bytes());
                slot.thread.store(self.last_thread, Relaxed);
                slot.os_id.store(os_id, Relaxed);
                slot.open();
                let (stack, kind) = (StackId::NONE, WaitKind::Other);
                let no_wait = Event::Blocked { stack, kind, elapsed_ns: 0, off_ns: 0, object: 0, name: "" };
                self.arena.ring(index, slot).inspect(|&ring| write_alone(ring, &no_wait, 0));
            });
            (ThreadId(self.last_thread), claimed.map(|(index, _)| index))
        };
        self.threads.entry(os_id).or_insert_with(add).0
    }

    /// Says that a thread has exited.
    pub fn end_thread(&mut self, os_id: u32) {
        let slot = self.threads.remove(&os_id).and_then(|(_, index)| self.arena.directory().slot(index?));
        if let Some(slot) = slot {
            // With no name in the slot, the drain keeps the one that it has read since.
            text::store(&slot.name, &[]);
            slot.announce_end();
        }
    }

    /// Records a sample, whose `frames` are outermost first.
    pub fn add_sample(&mut self, os_id: u32, time_ns: u64, frames: &[Key], address: u64) {
        let thread = self.add_thread(os_id, "");
        let sample = Sample { thread, os_id, ticks: time_ns, frames, address, weight: 1 };
        // SAFETY: only this writes to the ring, and it is borrowed uniquely.
        if !unsafe { sample.write(&self.arena, self.sample_ring) } {
            self.count_lost(1);
        }
    }

    /// Counts samples that never arrived.
    pub fn count_lost(&self, samples: u64) {
        // A count that the drain reads whenever it likes.
        self.arena.header().dropped.fetch_add(samples, Relaxed);
    }
}

impl Drop for StandIn {
    /// Tells `record` that nothing more will come.
    fn drop(&mut self) {
        self.arena.header().exit_ns.store(clock::now_ns(), Relaxed);
    }
}
