//! Notices libraries as they are loaded and unloaded.
//!
//! `dlopen` is left alone: it searches `$ORIGIN` and `RUNPATH` of whoever calls it, and it runs
//! constructors before it returns.

use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};

use ringtrace::internal::{ambient, forget_unwind_rules, sync_images, untraced};

use super::next::Next;
use super::shielded;

const PAGE_BITS: u32 = 12;
const SLOT_BITS: u32 = 16;

/// A direct-mapped cache of code pages whose image the runtime has been told of. It catches the
/// libraries that never call [`__gmon_start__`].
static KNOWN_PAGES: [AtomicU32; 1 << SLOT_BITS] = [const { AtomicU32::new(0) }; 1 << SLOT_BITS];
/// Relaxed: only the loader's thread can tell the difference.
static HAS_STARTED: AtomicBool = AtomicBool::new(false);

pub(super) fn start() {
    HAS_STARTED.store(true, Relaxed);
    learn_program();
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
    // The constructors of the program's libraries run before ours.
    if !HAS_STARTED.load(Relaxed) {
        shielded(ambient::arm);
    }
    shielded(sync_images);
    remember(address);
}

/// Remembers all the code of the program itself, which every recording defines as it starts, so that
/// its signal handlers and fork children never ask the loader.
fn learn_program() {
    extern "C" fn visit(info: *mut libc::dl_phdr_info, _: usize, _: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid description, with that many headers.
        let (bias, segments) = unsafe {
            ((*info).dlpi_addr, std::slice::from_raw_parts((*info).dlpi_phdr, (*info).dlpi_phnum.into()))
        };
        for code in segments.iter().filter(|it| it.p_type == libc::PT_LOAD && it.p_flags & libc::PF_X != 0) {
            let start = bias.wrapping_add(code.p_vaddr) as usize;
            let pages = start >> PAGE_BITS..(start + code.p_memsz as usize).div_ceil(1 << PAGE_BITS);
            pages.for_each(|page| remember(page << PAGE_BITS));
        }
        // The program comes first.
        1
    }
    // SAFETY: the callback uses no data.
    unsafe { libc::dl_iterate_phdr(Some(visit), std::ptr::null_mut()) };
}

/// The start-up code of every object calls this, if anyone defines it, before the object's
/// constructors. A program built with `-pg` has its own, which wins.
#[unsafe(no_mangle)]
extern "C" fn __gmon_start__() {
    // Those of the program's own libraries run before ours, and may allocate.
    crate::malloc::start();
    if HAS_STARTED.load(Relaxed) {
        shielded(sync_images);
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn dlclose(handle: *mut c_void) -> c_int {
    static NEXT: Next = Next::in_libc(c"dlclose");
    // SAFETY: that is the type of `dlclose`.
    let next: unsafe extern "C" fn(*mut c_void) -> c_int = unsafe { std::mem::transmute(NEXT.address()) };
    shielded(sync_images);
    // SAFETY: the caller's promise is the same.
    let result = unsafe { next(handle) };
    shielded(|| {
        forget_unwind_rules();
        sync_images();
        // Reading first keeps the untouched parts of the table out of memory. Relaxed: code can
        // only come to these addresses through the loader, whose lock orders it after this.
        KNOWN_PAGES.iter().filter(|slot| slot.load(Relaxed) != 0).for_each(|slot| slot.store(0, Relaxed));
        untraced(learn_program);
    });
    result
}
