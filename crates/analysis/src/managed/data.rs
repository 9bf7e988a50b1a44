//! The parts of a report that only a managed runtime fills.
#![allow(missing_docs)]

use serde::Serialize;

#[derive(Clone, Debug, Default, Serialize)]
pub struct ExceptionType {
    #[serde(rename = "type")]
    pub name: String,
    pub count: u64,
    pub sites: Vec<ThrowSite>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct ThrowSite {
    /// Innermost first.
    pub stack: Vec<String>,
    pub count: u64,
}

/// How many exception clauses of each kind ran.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Clauses {
    pub catch: u64,
    pub filter: u64,
    pub finally: u64,
    pub fault: u64,
}

/// The contention for locks of one type, at one place.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Lock {
    #[serde(rename = "type")]
    pub name: String,
    /// Innermost first.
    pub stack: Vec<String>,
    pub contentions: u64,
    pub acquired: u64,
    pub failed: u64,
    pub wait_ns: u64,
    pub max_wait_ns: u64,
    /// The longest wait first.
    pub objects: Vec<LockObject>,
}

/// The part of a [`Lock`]'s contention that was for one object.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct LockObject {
    pub pid: u32,
    /// At the time. 0 stands for all objects past the limit.
    pub address: u64,
    pub contentions: u64,
    pub wait_ns: u64,
    pub max_wait_ns: u64,
}

impl LockObject {
    pub(crate) fn absorb(&mut self, other: &Self) {
        self.contentions += other.contentions;
        crate::add(&mut self.wait_ns, other.wait_ns);
        self.max_wait_ns = self.max_wait_ns.max(other.max_wait_ns);
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Gc {
    /// The sum of the pauses.
    pub stopped_ns: u64,
    /// In order of time.
    pub pauses: Vec<Pause>,
    pub generations: Vec<Generation>,
    pub resizes: u64,
    pub max_heap_bytes: u64,
    pub moved_objects: u64,
    pub roots: u64,
    pub finalized_objects: u64,
    pub finalizers_ns: u64,
    pub handles: Vec<Handles>,
}

/// A time in which a collector had the world stopped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Pause {
    pub pid: u32,
    pub start_ns: u64,
    pub duration_ns: u64,
    /// The oldest that was collected.
    pub generation: u8,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Generation {
    pub generation: u8,
    pub collections: u64,
    pub total_ns: u64,
    pub max_ns: u64,
}

/// The GC handles of one kind.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Handles {
    pub kind: &'static str,
    pub created: u64,
    pub freed: u64,
    /// The most that one process had at a time.
    pub max_live: u64,
    /// The busiest first.
    pub sites: Vec<HandleSite>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct HandleSite {
    /// Innermost first.
    pub stack: Vec<String>,
    pub created: u64,
    pub freed: u64,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Jit {
    pub compiled: u64,
    /// How many methods were found compiled ahead of time.
    pub precompiled: u64,
    pub total_ns: u64,
    pub code_bytes: u64,
    /// Those that were compiled, the slowest first.
    pub methods: Vec<JitMethod>,
    pub code_buffers: u64,
    pub code_buffer_bytes: u64,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct JitMethod {
    pub name: String,
    pub image: String,
    pub count: u64,
    pub total_ns: u64,
    pub code_bytes: u64,
}

/// What the runtime loaded.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Metadata {
    pub classes: u64,
    pub contexts: u64,
    pub images: Vec<Loaded>,
    pub assemblies: Vec<Loaded>,
    pub domains: Vec<Domain>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Loaded {
    pub name: String,
    pub loads: u64,
    pub unloads: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Domain {
    pub pid: u32,
    pub id: u64,
    pub name: String,
    pub unloaded: bool,
}
