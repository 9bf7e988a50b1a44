//! A profiler handle, and the callbacks that can be set on it.

use std::ffi::{c_char, c_int, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ringtrace::unstable::control::note;
use ringtrace::unstable::os::warn;

use super::handles::*;
use super::imports::{Import, mono_api};

handles!(MonoProfilerHandle);

mono_api! {
    pub fn load;
    safe fn mono_profiler_create(state: usize) -> MonoProfilerHandle;
}

/// Runs `work`, and keeps a panic from unwinding into the runtime.
#[inline(always)]
pub fn shield<R>(work: impl FnOnce() -> R) -> Option<R> {
    catch_unwind(AssertUnwindSafe(work)).ok()
}

/// How many profilers share one handle.
const MAX_SHARING: usize = 24;

/// One of the profilers that Mono calls. Each has its own callbacks, and the newest is called first.
///
/// They share a handle, since Mono looks at every handle for every enter and leave.
#[derive(Clone, Copy)]
pub struct Profiler {
    handle: MonoProfilerHandle,
    /// From `MAX_SHARING` on, it has the handle to itself.
    rank: usize,
}

/// The callbacks for one event, by rank. Relaxed: each is code, and Mono's own setter orders nothing either.
struct Listeners([AtomicUsize; MAX_SHARING]);

impl Listeners {
    fn newest_first(&self) -> impl Iterator<Item = usize> {
        self.0.iter().rev().map(|callback| callback.load(Relaxed)).filter(|&callback| callback != 0)
    }

    /// Gives what Mono is to call: the one callback, or else `dispatcher`.
    fn add(&self, rank: usize, callback: *const (), dispatcher: *const ()) -> *const () {
        let Some(place) = self.0.get(rank) else { return callback };
        place.store(callback.expose_provenance(), Relaxed);
        if self.newest_first().count() > 1 { dispatcher } else { callback }
    }
}

impl Profiler {
    /// Only during init.
    pub fn new() -> Self {
        static SHARED: OnceLock<MonoProfilerHandle> = OnceLock::new();
        // It only hands out numbers, so it is relaxed.
        static MADE: AtomicUsize = AtomicUsize::new(0);
        let (rank, create) = (MADE.fetch_add(1, Relaxed), || mono_profiler_create(0));
        Self { handle: if rank < MAX_SHARING { *SHARED.get_or_init(create) } else { create() }, rank }
    }

    pub fn handle(self) -> MonoProfilerHandle {
        self.handle
    }

    /// Takes away every callback for the event whose setter has this terminated name. Some cost time just by being set.
    pub fn silence(self, setter: &'static str) {
        self.set(&Import::new(setter), std::ptr::null());
    }

    fn set(self, setter: &Import, callback: *const ()) {
        type Setter = unsafe extern "C" fn(MonoProfilerHandle, *const ());
        match setter.load() {
            // SAFETY: every setter has this signature, and `callbacks!` gives each event's own.
            Ok(address) => unsafe {
                std::mem::transmute::<*mut c_void, Setter>(address)(self.handle, callback)
            },
            Err(why) => {
                let text = format!("One kind of event is not recorded: {why}.");
                warn(&text);
                note(true, text);
            }
        }
    }
}

/// Declares a setter for each event. It takes a function, or a closure that captures nothing.
macro_rules! callbacks {
    ($($event:ident($($argument:ident: $type:ty),*) $(-> $result:ty as $raw:ty)?;)*) => {
        impl Profiler {$(
            pub fn $event<F: Fn($($type),*) $(-> $result)? + Copy + Sync + 'static>(self, _: F) {
                extern "C" fn call<F: Fn($($type),*) $(-> $result)? + Copy>(
                    _: *mut c_void,
                    $($argument: $type),*
                ) $(-> $raw)? {
                    const { assert!(size_of::<F>() == 0, "a callback cannot capture anything") };
                    // SAFETY: `F` has no bytes and is `Copy`, and the setter was given a value of it.
                    let callback: F = unsafe { std::mem::zeroed() };
                    shield(|| callback($($argument),*)) $(.map(<$raw>::from))?.unwrap_or_default()
                }
                static LISTENERS: Listeners = Listeners([const { AtomicUsize::new(0) }; _]);
                extern "C" fn dispatch(state: *mut c_void, $($argument: $type),*) $(-> $raw)? {
                    type Call = extern "C" fn(*mut c_void, $($type),*) $(-> $raw)?;
                    let results = LISTENERS.newest_first().map(|callback| {
                        // SAFETY: each is a `call` of this event.
                        (unsafe { std::mem::transmute::<usize, Call>(callback) })(state, $($argument),*)
                    });
                    // As in Mono, what any filter asks for is done.
                    results.reduce(|_all, _one| { $(<$raw as std::ops::BitOr>::bitor(_all, _one))? }).unwrap_or_default()
                }
                let setter = Import::new(concat!("mono_profiler_set_", stringify!($event), "_callback\0"));
                self.set(&setter, LISTENERS.add(self.rank, call::<F> as *const (), dispatch as *const ()));
            }
        )*}
    };
}

callbacks! {
    call_instrumentation_filter(method: MonoMethod) -> u32 as u32;
    coverage_filter(method: MonoMethod) -> bool as c_int;
    runtime_initialized();
    runtime_shutdown_begin();
    runtime_shutdown_end();
    context_loaded(context: MonoAppContext);
    context_unloaded(context: MonoAppContext);
    domain_loaded(domain: MonoDomain);
    domain_unloading(domain: MonoDomain);
    domain_name(domain: MonoDomain, name: *const c_char);
    jit_begin(method: MonoMethod);
    jit_failed(method: MonoMethod);
    jit_done(method: MonoMethod, info: Option<MonoJitInfo>);
    jit_code_buffer(start: usize, size: u64, kind: u32, data: *const c_void);
    class_loading(class: MonoClass);
    class_failed(class: MonoClass);
    class_loaded(class: MonoClass);
    vtable_loaded(vtable: MonoVTable);
    image_loaded(image: MonoImage);
    image_unloading(image: MonoImage);
    image_unloaded(image: MonoImage);
    assembly_loaded(assembly: MonoAssembly);
    assembly_unloading(assembly: MonoAssembly);
    method_enter(method: MonoMethod, context: Option<MonoCallContext>);
    method_leave(method: MonoMethod, context: Option<MonoCallContext>);
    method_tail_call(method: MonoMethod, target: Option<MonoMethod>);
    method_exception_leave(method: MonoMethod, exception: Option<MonoObject>);
    method_begin_invoke(method: MonoMethod);
    method_end_invoke(method: MonoMethod);
    exception_throw(exception: MonoObject);
    exception_clause(method: MonoMethod, index: u32, kind: u32, exception: Option<MonoObject>);
    gc_event(phase: u32, generation: u32, is_serial: c_int);
    gc_allocation(object: MonoObject);
    gc_moves(objects: *const u64, count: u64);
    gc_resize(size: usize);
    gc_handle_created(handle: u32, kind: u32, object: Option<MonoObject>);
    gc_handle_deleted(handle: u32, kind: u32);
    gc_finalizing();
    gc_finalized();
    gc_finalizing_object(object: MonoObject);
    gc_finalized_object(object: MonoObject);
    gc_root_register(start: usize, size: usize, source: u32, key: usize, label: *const c_char);
    gc_root_unregister(start: usize);
    gc_roots(count: u64, slots: *const u64, objects: *const u64);
    monitor_contention(object: MonoObject);
    monitor_failed(object: MonoObject);
    monitor_acquired(object: MonoObject);
    thread_started(thread: usize);
    thread_exited(thread: usize);
    thread_name(thread: usize, name: *const c_char);
    sample_hit(address: usize, context: *mut c_void);
}
