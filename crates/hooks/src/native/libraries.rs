//! Notices libraries as they are loaded and unloaded.
//!
//! `dlopen` is left alone: it searches `$ORIGIN` and `RUNPATH` of whoever calls it, and it runs
//! constructors before it returns.

use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};

use ringtrace::unstable::control::ambient;
use ringtrace::unstable::define::{is_in_defined_image, sync_changed_images, sync_images};
use ringtrace::unstable::hook::guard;
use ringtrace::unstable::unwind::notice_unloads;

use super::next::Next;
use super::shielded;

const PAGE_BITS: u32 = 12;
const SLOT_BITS: u32 = 16;

/// A direct-mapped cache of code pages whose image the runtime has been told of. It catches the
/// libraries that never call [`__gmon_start__`].
static KNOWN_PAGES: [AtomicU32; 1 << SLOT_BITS] = [const { AtomicU32::new(0) }; 1 << SLOT_BITS];
/// Relaxed: only the loader's thread can tell the difference.
static HAS_STARTED: AtomicBool = AtomicBool::new(false);
static DLCLOSE: Next = Next::in_libc(c"dlclose");

pub(super) fn start() {
    HAS_STARTED.store(true, Relaxed);
    DLCLOSE.address();
}

/// Whether the C library has set up the environment, which says what to record. The ifunc resolvers of
/// the program, and the functions in its `.preinit_array`, run before that.
pub(super) fn has_environment() -> bool {
    unsafe extern "C" {
        static mut environ: *const c_void;
    }
    // SAFETY: it is read only while the loader's thread is starting the process.
    HAS_STARTED.load(Relaxed) || !unsafe { environ }.is_null()
}

#[inline(always)]
fn slot_and_tag(address: usize) -> (&'static AtomicU32, u32) {
    let page = address >> PAGE_BITS;
    (&KNOWN_PAGES[page % KNOWN_PAGES.len()], !(page >> SLOT_BITS) as u32)
}

#[inline(always)]
pub(super) fn is_known(address: usize) -> bool {
    let (slot, tag) = slot_and_tag(address);
    // Pairs with `remember`: the image's definition comes before any event that needs it.
    slot.load(Acquire) == tag
}

fn remember(address: usize) {
    let (slot, tag) = slot_and_tag(address);
    // Pairs with `is_known`.
    slot.store(tag, Release);
}

pub(super) fn learn(address: usize) {
    // This may be a signal handler or a forked child, so the loader is asked only about new code.
    if !is_in_defined_image(address) {
        // A handler may have interrupted the tracer while it held the locks that this takes.
        if guard().is_none() {
            return;
        }
        // The constructors of the program's libraries run before ours.
        if !HAS_STARTED.load(Relaxed) {
            shielded(ambient::arm);
        }
        shielded(sync_changed_images);
    }
    remember(address);
}

fn notice_changes() {
    shielded(|| {
        notice_unloads();
        sync_changed_images();
    });
}

/// The start-up code of every object calls this, if anyone defines it, before the object's
/// constructors. A program built with `-pg` has its own, which wins.
#[cfg(has_assembly)]
#[unsafe(naked)]
#[cfg_attr(not(test), unsafe(no_mangle))]
extern "C" fn __gmon_start__() {
    super::low_level::processor::with_return_address!(before_constructors)
}

#[cfg(not(has_assembly))]
#[cfg_attr(not(test), unsafe(no_mangle))]
extern "C" fn __gmon_start__() {
    before_constructors(0);
}

/// `caller` is an address in the object.
#[cfg_attr(not(has_assembly), allow(unused_variables))]
extern "C" fn before_constructors(caller: usize) {
    // Those of the program's own libraries run before ours, and may allocate.
    shielded(crate::malloc::start);
    if HAS_STARTED.load(Relaxed) {
        // The object may lie where one was unloaded unseen, as glibc's own modules are.
        notice_changes();
    }
    #[cfg(has_assembly)]
    shielded(|| super::low_level::before_constructors(caller));
}

#[cfg_attr(not(test), unsafe(no_mangle))]
unsafe extern "C" fn dlclose(handle: *mut c_void) -> c_int {
    // SAFETY: that is the type of `dlclose`.
    let next: unsafe extern "C" fn(*mut c_void) -> c_int = unsafe { std::mem::transmute(DLCLOSE.address()) };
    shielded(sync_images);
    // SAFETY: the caller's promise is the same.
    let result = unsafe { next(handle) };
    notice_changes();
    // Reading first keeps the untouched parts of the table out of memory. Relaxed: code can only
    // come to these addresses through the loader, whose lock orders it after this.
    KNOWN_PAGES.iter().filter(|slot| slot.load(Relaxed) != 0).for_each(|slot| slot.store(0, Relaxed));
    result
}
