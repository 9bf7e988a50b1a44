//! Getting ready, which cannot wait for this library's constructor: those of others run before it.

use std::sync::Once;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8};

use ringtrace::unstable::attach::is_guest;
use ringtrace::unstable::control::ambient;
use ringtrace::unstable::heap::add_managed_callers;
use ringtrace::unstable::hook::{allocations_on, untraced};

use super::{cpp, next};

const NEW: u8 = 0;
/// A call that comes now is `dlsym`'s.
const LOOKING_UP: u8 = 1;
const WATCHING: u8 = 2;
const STOOD_DOWN: u8 = 3;

/// Relaxed: it publishes nothing. A thread that reads an old value skips or records one more call.
static STATE: AtomicU8 = AtomicU8::new(NEW);

/// Whether `malloc` is recorded even where a runtime reports its own objects. Relaxed: it is set as the process starts.
static IS_BESIDE_RUNTIME: AtomicBool = AtomicBool::new(false);

pub(crate) fn is_beside_runtime() -> bool {
    IS_BESIDE_RUNTIME.load(Relaxed)
}

/// Whether calls are to be recorded.
#[inline(always)]
pub(super) fn is_on() -> bool {
    match STATE.load(Relaxed) {
        WATCHING => allocations_on(),
        STOOD_DOWN => false,
        _ => look_up() && allocations_on(),
    }
}

/// Finds the real allocator, once, and says whether this process's `malloc` is of interest.
#[cold]
#[inline(never)]
fn look_up() -> bool {
    if STATE.compare_exchange(NEW, LOOKING_UP, Relaxed, Relaxed).is_ok() {
        // SAFETY: `errno` is this thread's.
        unsafe {
            let errno = *libc::__errno_location();
            let is_mono = crate::host::is_mono();
            cpp::look_up();
            // Last, since a lookup that succeeds clears the `dlerror` of those that failed.
            next::look_up();
            *libc::__errno_location() = errno;
            STATE.store(if is_mono { STOOD_DOWN } else { WATCHING }, Relaxed);
        }
    }
    STATE.load(Relaxed) == WATCHING
}

/// Arms a recording of allocations, before the first constructor of any library.
///
/// The first `malloc` cannot do this: it may come from `atexit` or `pthread_atfork`, with their
/// locks held, and arming calls both.
pub(crate) fn start() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        untraced(|| {
            let options = ambient::options_from_environment().ok().flatten();
            if options.as_ref().is_some_and(|options| options.alloc_native) && !is_guest() {
                look_up();
                IS_BESIDE_RUNTIME.store(true, Relaxed);
                STATE.store(WATCHING, Relaxed);
            }
            if look_up() && options.is_some_and(|options| options.records_allocations()) {
                ambient::set_resolver(crate::naming::new_resolver);
                ambient::arm();
            }
        });
    });
}

/// Records no `malloc` from now on, in a process whose runtime reports its own objects. Says whether
/// it was being recorded.
pub(crate) fn stand_down() -> bool {
    look_up();
    if is_beside_runtime() {
        add_managed_callers();
        return false;
    }
    STATE.swap(STOOD_DOWN, Relaxed) == WATCHING && allocations_on()
}
