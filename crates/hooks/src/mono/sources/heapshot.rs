//! Walks of the heap: snapshots, and the census that tells which allocations survive.
//!
//! Mono allows a walk only at the end of a major collection that is not concurrent. Where one is
//! due at any other time, the finalizer thread is asked to force such a collection.

use std::ffi::c_int;
use std::sync::Once;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use ringtrace::unstable::control::{AfterCommand, add_command};
use ringtrace::unstable::hook::{Extras, guard};
use ringtrace::unstable::os::now_ns;
use ringtrace_trace::options::Heapshot;
use ringtrace_trace::{ClassId, Event, ManagedEvent};

use super::heap::{self, ALIGNMENT, LIST_WORDS, mono_gc_get_generation, mono_gc_max_generation};
use crate::mono::api::*;
use crate::mono::common::events::{self, Events};
use crate::mono::common::feature::{Feature, report_missing};
use crate::mono::common::{names, runtime, shutdown};

type Visitor = extern "C" fn(MonoObject, MonoClass, u64, u64, *const u64, *const u64, &mut Census) -> c_int;

mono_api! {
    fn load;
    safe fn mono_gc_collect(generation: c_int);
    safe fn mono_gc_finalize_notify();
    safe fn mono_gc_walk_heap(flags: c_int, visit: Visitor, census: &mut Census) -> c_int;
}

pub static WALKS: Feature = Feature::new("Heap snapshots and the survivors of collections", &[load]);

/// When snapshots are taken unasked. The numbers are those of the managed `LogHeapshotMode`.
pub mod mode {
    pub const EVERY_MAJOR: u8 = 1;
    pub const ON_DEMAND: u8 = 2;
    pub const MILLISECONDS: u8 = 3;
    pub const COLLECTIONS: u8 = 4;
}

/// How long the `heapshot` command waits for its snapshot.
const COMMAND_PATIENCE: Duration = Duration::from_secs(60);

// Relaxed throughout: settings and requests publish no data, and the GC's lock orders the rest.
static MODE: AtomicU8 = AtomicU8::new(0);
pub static EVERY_MILLISECONDS: AtomicU32 = AtomicU32::new(0);
pub static EVERY_COLLECTIONS: AtomicU32 = AtomicU32::new(0);
static AT_SHUTDOWN: AtomicBool = AtomicBool::new(false);
static IS_REQUESTED: AtomicBool = AtomicBool::new(false);
static IS_UNDER_WAY: AtomicBool = AtomicBool::new(false);
static MAJOR_COLLECTIONS: AtomicU32 = AtomicU32::new(0);
static LAST_NS: AtomicU64 = AtomicU64::new(0);

/// Adds a time at which snapshots are taken. Only during init.
pub fn schedule(when: Heapshot) {
    accept_requests();
    if !require() {
        return;
    }
    match when {
        Heapshot::Collections(1) => MODE.store(mode::EVERY_MAJOR, Relaxed),
        Heapshot::Collections(count) => {
            EVERY_COLLECTIONS.store(count, Relaxed);
            MODE.store(mode::COLLECTIONS, Relaxed);
        }
        Heapshot::Every(time) => {
            EVERY_MILLISECONDS.store(time.as_millis().try_into().unwrap_or(u32::MAX), Relaxed);
            LAST_NS.store(now_ns(), Relaxed);
            MODE.store(mode::MILLISECONDS, Relaxed);
        }
        Heapshot::AtExit => AT_SHUTDOWN.store(true, Relaxed),
        Heapshot::OnDemand => MODE.store(mode::ON_DEMAND, Relaxed),
    }
}

/// Whether heap snapshots can be taken. If not, it says why.
fn require() -> bool {
    static ONCE: Once = Once::new();
    if !heap::is_generational() {
        let text = "Heap snapshots were asked for, but only the SGen collector can take them, not Boehm.";
        ONCE.call_once(|| report_missing(text));
        return false;
    }
    WALKS.require()
}

pub fn mode() -> u8 {
    MODE.load(Relaxed)
}

/// Changes when snapshots are taken, while the program runs.
pub fn set_mode(mode: u8) {
    if mode == 0 || require() {
        MODE.store(mode, Relaxed);
    }
}

/// Adds the `heapshot` command. It has no reply, and is over once the snapshot is recorded.
pub fn accept_requests() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        add_command("heapshot", |_, _| {
            request();
            let start = Instant::now();
            while IS_REQUESTED.load(Relaxed) && !shutdown::has_ended() && start.elapsed() < COMMAND_PATIENCE {
                std::thread::sleep(Duration::from_millis(2));
            }
            Ok(AfterCommand::KeepOpen)
        });
    });
}

/// Has a snapshot taken soon. For any thread.
pub fn request() {
    IS_REQUESTED.store(require(), Relaxed);
    wake_finalizer();
}

pub fn wake_finalizer() {
    if IS_REQUESTED.load(Relaxed) && runtime::is_ready() && !shutdown::has_ended() {
        mono_gc_finalize_notify();
    }
}

/// For the finalizer thread, between batches.
pub fn serve_request() {
    if IS_REQUESTED.load(Relaxed) {
        mono_gc_collect(mono_gc_max_generation());
    }
}

pub fn on_shutdown() {
    if AT_SHUTDOWN.load(Relaxed) {
        IS_REQUESTED.store(true, Relaxed);
    }
    serve_request();
}

/// Only a runtime that shuts down can still walk its heap.
pub fn on_abrupt_end() {
    if AT_SHUTDOWN.load(Relaxed) || IS_REQUESTED.load(Relaxed) {
        report_missing(
            "The last heap snapshot is missing: the program ended without shutting the runtime down, \
             as after an unhandled exception.",
        );
    }
}

pub fn is_under_way() -> bool {
    IS_UNDER_WAY.load(Relaxed)
}

pub fn count_major_collection() {
    MAJOR_COLLECTIONS.fetch_add(1, Relaxed);
}

/// Decides, before the roots are reported, whether this pause takes a snapshot.
pub fn begin_pause(is_major: bool, is_serial: bool) {
    let is_due = match MODE.load(Relaxed) {
        mode::EVERY_MAJOR => is_major,
        mode::COLLECTIONS => {
            is_major && MAJOR_COLLECTIONS.load(Relaxed).is_multiple_of(EVERY_COLLECTIONS.load(Relaxed).max(1))
        }
        mode::MILLISECONDS => {
            now_ns().saturating_sub(LAST_NS.load(Relaxed)) / 1_000_000
                >= EVERY_MILLISECONDS.load(Relaxed).into()
        }
        _ => false,
    };
    if !is_due && !IS_REQUESTED.load(Relaxed) {
        return;
    }
    if is_major && is_serial {
        IS_UNDER_WAY.store(true, Relaxed);
        events::emit(ManagedEvent::HeapBegin {});
    } else {
        IS_REQUESTED.store(true, Relaxed);
    }
}

/// Walks the heap, if there is a reason to, just before the world restarts.
pub fn end_pause(can_walk: bool) {
    let mut census = Census { addresses: [0; _], count: 0 };
    if is_under_way() {
        mono_gc_walk_heap(0, describe_object, &mut census);
        events::emit(ManagedEvent::HeapEnd {});
        LAST_NS.store(now_ns(), Relaxed);
        IS_UNDER_WAY.store(false, Relaxed);
        IS_REQUESTED.store(false, Relaxed);
    } else if can_walk && Events::CENSUS.is_on() && heap::is_generational() {
        mono_gc_walk_heap(0, count_object, &mut census);
        if census.count > 0 {
            census.flush();
        }
        events::emit(ManagedEvent::GcLive { objects: &[] });
    }
}

/// Mono calls this again, with size 0, for each further run of an object's references.
extern "C" fn describe_object(
    object: MonoObject,
    class: MonoClass,
    size: u64,
    count: u64,
    targets: *const u64,
    offsets: *const u64,
    _: &mut Census,
) -> c_int {
    let generation = mono_gc_get_generation(object.address()) as u8;
    let mut size = size.next_multiple_of(ALIGNMENT);
    let mut emit = |references: &[u64]| {
        let (address, size) = (object.address() as u64, std::mem::take(&mut size));
        let event = ManagedEvent::HeapObject { class: ClassId::NONE, address, size, generation, references };
        if let Some(guard) = guard() {
            guard.emit_with(
                &Event::Managed(event),
                Extras { class_key: names::object_class_key(class), ..Extras::NONE },
            );
        }
    };
    if count == 0 {
        emit(&[]);
    }
    // SAFETY: Mono passes that many of each.
    let (offsets, targets) = unsafe { (heap::words(offsets, count), heap::words(targets, count)) };
    heap::in_pairs(offsets, targets, emit);
    0
}

pub struct Census {
    addresses: [u64; LIST_WORDS],
    count: usize,
}

impl Census {
    fn flush(&mut self) {
        events::emit(ManagedEvent::GcLive { objects: &self.addresses[..std::mem::take(&mut self.count)] });
    }
}

extern "C" fn count_object(
    object: MonoObject,
    _: MonoClass,
    size: u64,
    _: u64,
    _: *const u64,
    _: *const u64,
    census: &mut Census,
) -> c_int {
    if size > 0 {
        census.addresses[census.count] = object.address() as u64;
        census.count += 1;
        if census.count == LIST_WORDS {
            census.flush();
        }
    }
    0
}
