//! Events of a managed runtime. Numbered constants (phases, kinds, sources) are Mono's.

use super::fields::records;
use super::{ClassId, ImageId, MethodId, StackId};

records! {
    /// An event that only a managed runtime has. Objects go by their address at the time.
    #[allow(missing_docs)]
    ManagedEvent;
    also {}

    /// A method is ready to run: compiled in `duration_ns`, or found precompiled.
    32 Jit { method: MethodId, code_address: u64, code_size: u64, duration_ns: u64, precompiled: bool, }
    /// The runtime made code that is no method.
    33 CodeBuffer { kind: u8, address: u64, size: u64, name: &'a str, }
    /// An exception is thrown.
    34 Throw { class: ClassId, stack: StackId, object: u64, }
    /// A catch, filter, finally or fault clause runs.
    35 Clause { method: MethodId, kind: u8, index: u32, object: u64, }
    /// A lock is contended (1), then acquired (2) or given up (3).
    36 Monitor { class: ClassId, stack: StackId, action: u8, object: u64, }
    /// A collection reaches a phase: see [`GcPhase`].
    37 GcPhase { phase: u8, generation: u8, }
    /// The heap has a new size.
    38 GcResize { bytes: u64, }
    /// Objects moved: old address, new address, and so on.
    39 GcMoves { pairs: &'a [u64], }
    /// Roots found in a collection: slot address, object, and so on.
    40 GcRoots { pairs: &'a [u64], }
    /// A range of memory now holds roots.
    41 RootsAdded { start: u64, size: u64, source: u8, key: u64, label: &'a str, }
    /// That range holds roots no more.
    42 RootsRemoved { start: u64, }
    /// The slot at this address is a static field, such as `Bus.Tick`.
    43 RootNamed { slot: u64, name: &'a str, }
    /// A GC handle is made.
    44 HandleCreated { stack: StackId, kind: u8, handle: u32, object: u64, }
    /// A GC handle is freed.
    45 HandleFreed { stack: StackId, kind: u8, handle: u32, }
    /// A finalizer begins or ends; with object 0, a batch of them.
    46 Finalize { is_end: bool, object: u64, }
    /// A heap snapshot begins. Its roots, objects and end follow on the same thread.
    47 HeapBegin {}
    /// A live object. `references` holds offset, target, and so on. One with very many goes on
    /// in further events of size 0.
    48 HeapObject { class: ClassId, address: u64, size: u64, generation: u8, references: &'a [u64], }
    /// The snapshot is whole.
    49 HeapEnd {}
    /// An image is loaded or unloaded.
    50 Image { image: ImageId, is_unload: bool, }
    /// An assembly is loaded or unloaded.
    51 Assembly { image: ImageId, is_unload: bool, assembly: u64, name: &'a str, }
    /// A class is loaded.
    52 ClassLoaded { class: ClassId, }
    /// A class gets its vtable in a domain. `address` is the key of its range of static roots.
    53 VtableLoaded { class: ClassId, domain: u64, address: u64, }
    /// A domain is loaded or unloaded.
    54 Domain { is_unload: bool, domain: u64, }
    /// A domain gets its name.
    55 DomainNamed { domain: u64, name: &'a str, }
    /// A remoting context is loaded or unloaded.
    56 Context { is_unload: bool, context: u64, domain: u64, }
    /// This thread joins or leaves the runtime, which knows it as `runtime_id`.
    57 Thread { is_end: bool, runtime_id: u64, }
    /// The entry assembly was precompiled, and has this id.
    58 AotId { id: &'a str, }
    /// Objects that a collection found dead, for a runtime that can tell without a snapshot.
    59 GcFreed { objects: &'a [u64], }
    /// New objects are made in this range, and leave it or die at every collection unless pinned.
    60 GcNursery { start: u64, size: u64, }
    /// Objects that are alive after a major collection. An empty list ends the census.
    61 GcLive { objects: &'a [u64], }
}

/// The phases that a garbage collection goes through, under Mono's numbers. In a
/// [`ManagedEvent::GcPhase`] the phase is a plain number, so that one unknown here is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GcPhase {
    /// A generation's collection begins.
    Start = 0,
    /// It is over.
    End = 5,
    /// The other threads are about to be stopped.
    StoppingWorld = 6,
    /// They all stand still.
    WorldStopped = 7,
    /// They are about to be let go.
    RestartingWorld = 8,
    /// They run again.
    WorldRestarted = 9,
    /// The thread has taken the locks that it needs to stop the others.
    StoppingWorldLocked = 10,
    /// It has released those locks.
    WorldRestartedUnlocked = 11,
}

impl GcPhase {
    /// The phase with this number, if there is one.
    pub fn from_number(number: impl Into<u32>) -> Option<Self> {
        Some(match number.into() {
            0 => Self::Start,
            5 => Self::End,
            6 => Self::StoppingWorld,
            7 => Self::WorldStopped,
            8 => Self::RestartingWorld,
            9 => Self::WorldRestarted,
            10 => Self::StoppingWorldLocked,
            11 => Self::WorldRestartedUnlocked,
            _ => return None,
        })
    }
}
