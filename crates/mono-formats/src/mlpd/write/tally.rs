//! The counters that Mono's log profiler keeps of its own events, under its names for them.

use super::encode::Encoder;
use crate::mlpd::layout::tag::*;
use crate::mlpd::layout::{counter, subject};

/// Above the indices of the runtime's counters.
const FIRST_INDEX: u64 = 1 << 24;
const TAGS: usize = 256;
const SUBJECTS: usize = 8;

const fn of(tag: u8) -> usize {
    tag as usize
}

/// Metadata has three tags, which differ in their high halves.
const fn about(tag: u8, subject: u8) -> usize {
    TAGS + (tag >> 4) as usize * SUBJECTS + subject as usize
}

const COUNTED: &[(&str, &[usize])] = &[
    ("AOT IDs", &[of(AOT_ID)]),
    ("Assembly loads", &[about(LOAD, subject::ASSEMBLY)]),
    ("Assembly unloads", &[about(UNLOAD, subject::ASSEMBLY)]),
    ("Class loads", &[about(LOAD, subject::CLASS)]),
    ("Code buffers", &[of(CODE_BUFFER)]),
    ("Context loads", &[about(LOAD, subject::CONTEXT)]),
    ("Context unloads", &[about(UNLOAD, subject::CONTEXT)]),
    ("Counter descriptors", &[of(COUNTERS)]),
    ("Counter samples", &[of(COUNTER_VALUES)]),
    ("Domain loads", &[about(LOAD, subject::DOMAIN)]),
    ("Domain names", &[about(NAME, subject::DOMAIN)]),
    ("Domain unloads", &[about(UNLOAD, subject::DOMAIN)]),
    ("Exception clauses", &[of(CLAUSE)]),
    ("Exception throws", &[of(THROW), of(THROW_STACK)]),
    ("GC allocations", &[of(ALLOC), of(ALLOC_STACK)]),
    ("GC events", &[of(GC_PHASE)]),
    ("GC finalize ends", &[of(FINALIZERS_END)]),
    ("GC finalize object ends", &[of(FINALIZER_END)]),
    ("GC finalize object starts", &[of(FINALIZER_BEGIN)]),
    ("GC finalize starts", &[of(FINALIZERS_BEGIN)]),
    ("GC handle creations", &[of(HANDLE_CREATED), of(HANDLE_CREATED_STACK)]),
    ("GC handle deletions", &[of(HANDLE_FREED), of(HANDLE_FREED_STACK)]),
    ("GC moves", &[of(GC_MOVES)]),
    ("GC resizes", &[of(GC_RESIZE)]),
    ("Heap ends", &[of(HEAP_END)]),
    ("Heap objects", &[of(HEAP_OBJECT)]),
    ("Heap root registers", &[of(ROOTS_ADDED)]),
    ("Heap root unregisters", &[of(ROOTS_REMOVED)]),
    ("Heap roots", &[of(ROOTS)]),
    ("Heap starts", &[of(HEAP_BEGIN)]),
    ("Image loads", &[about(LOAD, subject::IMAGE)]),
    ("Image unloads", &[about(UNLOAD, subject::IMAGE)]),
    ("Method JITs", &[of(METHOD)]),
    ("Method entries", &[of(ENTER)]),
    ("Method exception leaves", &[of(EXCEPTION_LEAVE)]),
    ("Method exits", &[of(LEAVE)]),
    ("Monitor events", &[of(MONITOR), of(MONITOR_STACK)]),
    ("Sample hits", &[of(SAMPLE)]),
    ("Sample symbols", &[of(SYMBOL)]),
    ("Sync points", &[of(SYNC)]),
    ("Thread ends", &[about(UNLOAD, subject::THREAD)]),
    ("Thread names", &[about(NAME, subject::THREAD)]),
    ("Thread starts", &[about(LOAD, subject::THREAD)]),
    ("VTable loads", &[about(LOAD, subject::VTABLE)]),
];

/// How many events of each kind have been encoded.
pub struct Tally([u64; TAGS + 16 * SUBJECTS]);

impl Default for Tally {
    fn default() -> Self {
        Self([0; _])
    }
}

impl Tally {
    #[inline(always)]
    pub fn add(&mut self, tag: u8, count: u64) {
        self.0[of(tag)] += count;
    }

    pub fn add_metadata(&mut self, tag: u8, subject: u8) {
        self.0[about(tag, subject)] += 1;
    }
}

/// The counts as last written; empty until they are described.
#[derive(Default)]
pub struct Written(Vec<u64>);

impl Written {
    /// Encodes a reading of the encoder's tally.
    pub fn update(&mut self, time: u64, to: &mut Encoder) {
        let is_first = self.0.is_empty();
        if is_first {
            self.0.resize(COUNTED.len(), 0);
            to.event(COUNTERS, time).unsigned(COUNTED.len() as u64);
            for (index, (name, _)) in (FIRST_INDEX..).zip(COUNTED) {
                to.unsigned(counter::PROFILER.into()).text(&format!("Event: {name}"));
                to.unsigned(counter::U64.into())
                    .unsigned(0)
                    .unsigned(counter::MONOTONIC.into())
                    .unsigned(index);
            }
        }
        to.event(COUNTER_VALUES, time);
        for ((index, (_, kinds)), written) in (FIRST_INDEX..).zip(COUNTED).zip(&mut self.0) {
            let count: u64 = kinds.iter().map(|&kind| to.tally.0[kind]).sum();
            let change = count - std::mem::replace(written, count);
            if is_first || change != 0 {
                to.unsigned(index).unsigned(counter::U64.into()).unsigned(change);
            }
        }
        to.unsigned(0);
    }
}
