//! Events as the file has them: ids are not resolved.

use std::fmt;

use ringtrace_trace::Exit;

/// Why the rest of a buffer cannot be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Overrun,
    LongNumber,
    LongList,
    Tag(u8),
    Subject(u8),
    CounterType(u32),
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Overrun => write!(f, "runs past the end of its buffer"),
            Self::LongNumber => write!(f, "has a number of more than 64 bits"),
            Self::LongList => write!(f, "has a list whose length exceeds its buffer"),
            Self::Tag(tag) => write!(f, "has the unknown tag {tag:#04x}"),
            Self::Subject(kind) => write!(f, "is about the unknown kind of metadata {kind}"),
            Self::CounterType(kind) => write!(f, "has the unknown counter type {kind}"),
        }
    }
}

/// An event. Texts are bytes, since nothing makes Mono write valid UTF-8.
#[derive(Clone, Copy, Debug)]
pub enum Record<'a> {
    Enter {
        method: u64,
    },
    Leave {
        method: u64,
        exit: Exit,
    },
    Method {
        method: u64,
        address: u64,
        size: u64,
        name: &'a [u8],
    },
    /// `vtable` is a class before version 15.
    Alloc {
        vtable: u64,
        object: u64,
        size: u64,
    },
    GcPhase {
        phase: u8,
        generation: u8,
    },
    GcResize {
        bytes: u64,
    },
    GcMoves,
    HandleCreated {
        kind: u8,
        handle: u32,
        object: u64,
    },
    HandleFreed {
        kind: u8,
        handle: u32,
    },
    Finalize {
        is_end: bool,
        object: u64,
    },
    Class {
        class: u64,
        image: u64,
        name: &'a [u8],
    },
    Vtable {
        vtable: u64,
        domain: u64,
        class: u64,
    },
    Image {
        image: u64,
        is_unload: bool,
        path: &'a [u8],
        mvid: &'a [u8],
    },
    Assembly {
        assembly: u64,
        image: u64,
        is_unload: bool,
        name: &'a [u8],
    },
    Domain {
        domain: u64,
        is_unload: bool,
    },
    DomainNamed {
        domain: u64,
        name: &'a [u8],
    },
    Context {
        context: u64,
        domain: u64,
        is_unload: bool,
    },
    Thread {
        thread: u64,
        is_end: bool,
    },
    ThreadNamed {
        thread: u64,
        name: &'a [u8],
    },
    Throw {
        object: u64,
    },
    Clause {
        kind: u8,
        index: u32,
        method: u64,
        object: u64,
    },
    Monitor {
        action: u8,
        object: u64,
    },
    HeapBegin,
    HeapEnd,
    HeapObject {
        object: u64,
        vtable: u64,
        size: u64,
        generation: u8,
    },
    Roots,
    RootsAdded {
        start: u64,
        size: u64,
        source: u8,
        key: u64,
        label: &'a [u8],
    },
    RootsRemoved {
        start: u64,
    },
    Sample {
        thread: u64,
        address: u64,
    },
    Symbol {
        address: u64,
        size: u64,
        name: &'a [u8],
    },
    Counters,
    CounterValues,
    CodeBuffer {
        kind: u8,
        address: u64,
        size: u64,
        name: &'a [u8],
    },
    Sync,
    AotId {
        id: &'a [u8],
    },
    /// Coverage and native binaries, which only old files have, and the unloading of a class.
    Skipped,
}

#[derive(Debug)]
pub struct CounterDescription {
    pub index: u64,
    pub flags: u32,
    pub category: String,
    pub name: String,
}

/// The lists of the latest event.
#[derive(Debug, Default)]
pub struct Lists {
    /// Its stack, outermost first.
    pub frames: Vec<u64>,
    /// Moves, roots or references; for counter values, the index and the value's bits.
    pub pairs: Vec<u64>,
    pub counters: Vec<CounterDescription>,
}
