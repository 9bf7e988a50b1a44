//! `alloc-mmap`: the pages that the program takes from the kernel by itself. Those of its allocator hold blocks
//! that are counted already.

use std::ffi::{CStr, c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use ringtrace::unstable::control::ambient;
use ringtrace::unstable::heap::record_with_stack;
use ringtrace::unstable::hook::{allocations_on, guard, untraced};
use ringtrace::unstable::unwind::Registers;
use ringtrace_trace::{Event, StackId};

use super::imports::{self, Replacement, Unbound};
use super::pages::page_bytes;
use super::processor::ADDRESS_BITS;
use crate::host::first_definition;
use crate::malloc::is_inside_allocator;
use crate::native::next::Next;
use crate::native::shielded;

static MMAP: Next = Next::in_libc(c"mmap");
static MUNMAP: Next = Next::in_libc(c"munmap");
static MREMAP: Next = Next::in_libc(c"mremap");
static SBRK: Next = Next::in_libc(c"sbrk");
static BRK: Next = Next::in_libc(c"brk");

static REPLACEMENTS: OnceLock<Vec<Replacement>> = OnceLock::new();
/// Relaxed: the loader's lock, or an errand, orders its uses.
static IS_ON: AtomicBool = AtomicBool::new(false);

pub(super) fn start() {
    ambient::options().is_some_and(|options| options.alloc_mmap).then(switch_on);
    ambient::before_start(|options| _ = options.alloc_mmap.then(|| shielded(switch_on)));
}

pub(super) fn switch_on() {
    let wrappers: [(&CStr, &Next, *const ()); 6] = [
        (c"mmap", &MMAP, mmap as _),
        (c"mmap64", &MMAP, mmap as _),
        (c"munmap", &MUNMAP, munmap as _),
        (c"mremap", &MREMAP, mremap as _),
        (c"sbrk", &SBRK, sbrk as _),
        (c"brk", &BRK, brk as _),
    ];
    // A program or a sanitizer may have its own.
    let replacement = |(name, next, wrapper): (_, &Next, *const ())| {
        let (real, wrapper) = (next.address(), wrapper.addr());
        (first_definition(name).addr() == real).then_some(Replacement {
            name,
            real,
            wrapper,
            unbound: Unbound::All,
        })
    };
    imports::redirect(
        REPLACEMENTS.get_or_init(|| untraced(|| wrappers.into_iter().filter_map(replacement).collect())),
        |_| true,
    );
    IS_ON.store(true, Relaxed);
}

pub(super) fn switch_off() {
    if let Some(replacements) = REPLACEMENTS.get().filter(|_| IS_ON.swap(false, Relaxed)) {
        imports::redirect(&replacements.iter().map(Replacement::reversed).collect::<Vec<_>>(), |_| true);
    }
}

/// The object that holds `caller` has been loaded, and has not yet run.
pub(super) fn before_constructors(caller: usize) {
    if let Some(replacements) = REPLACEMENTS.get().filter(|_| IS_ON.load(Relaxed)) {
        imports::redirect(replacements, |holds| holds(caller));
    }
}

fn is_wanted() -> bool {
    allocations_on() && !is_inside_allocator()
}

#[inline(never)]
fn note_mapped(address: usize, size: usize, by_break: bool, moved: bool) {
    let event =
        Event::Mapped { stack: StackId::NONE, address: address as u64, size: size as u64, by_break, moved };
    let here = Registers::here();
    shielded(|| is_wanted().then(|| record_with_stack(&event, here)));
}

/// Before the real call, so that whoever gets the addresses next comes later.
fn note_unmapped(address: usize, size: usize) {
    let event = Event::Unmapped { address: address as u64, size: size as u64 };
    shielded(|| is_wanted().then(|| guard().map(|guard| guard.emit(&event))));
}

fn in_pages(size: usize) -> usize {
    size.checked_next_multiple_of(page_bytes()).unwrap_or(0)
}

/// Calls the function that a `Next` stands for.
macro_rules! real {
    ($next:ident($($argument:expr => $type:ty),*) -> $result:ty) => {
        // SAFETY: that is its type, and the caller's promise is the same.
        unsafe { std::mem::transmute::<usize, unsafe extern "C" fn($($type),*) -> $result>($next.address())($($argument),*) }
    };
}

unsafe extern "C" fn mmap(
    hint: usize,
    size: usize,
    access: c_int,
    flags: c_int,
    file: c_int,
    offset: i64,
) -> *mut c_void {
    let start = real!(MMAP(hint => usize, size => usize, access => c_int, flags => c_int, file => c_int, offset => i64) -> *mut c_void);
    if start != libc::MAP_FAILED && flags & libc::MAP_FIXED != 0 {
        note_unmapped(start.addr(), in_pages(size));
    }
    // Files and mere reservations take no memory of the program's own.
    if start != libc::MAP_FAILED && flags & libc::MAP_ANONYMOUS != 0 && access != libc::PROT_NONE {
        note_mapped(start.addr(), in_pages(size), false, false);
    }
    start
}

unsafe extern "C" fn munmap(start: usize, size: usize) -> c_int {
    // Otherwise it fails.
    if start.is_multiple_of(page_bytes()) && start.saturating_add(size) <= 1 << ADDRESS_BITS {
        note_unmapped(start, in_pages(size));
    }
    real!(MUNMAP(start => usize, size => usize) -> c_int)
}

unsafe extern "C" fn mremap(
    old: usize,
    old_size: usize,
    size: usize,
    flags: c_int,
    wanted: usize,
) -> *mut c_void {
    note_unmapped(old, in_pages(old_size));
    let new = real!(MREMAP(old => usize, old_size => usize, size => usize, flags => c_int, wanted => usize) -> *mut c_void);
    let (start, size) = if new == libc::MAP_FAILED { (old, old_size) } else { (new.addr(), size) };
    note_mapped(start, in_pages(size), false, true);
    new
}

fn note_break(old: usize, new: usize) {
    match new.checked_sub(old) {
        Some(0) => {}
        Some(size) => note_mapped(old, size, true, false),
        None => note_unmapped(new, old - new),
    }
}

unsafe extern "C" fn sbrk(change: isize) -> usize {
    let old = real!(SBRK(change => isize) -> usize);
    if old != usize::MAX {
        note_break(old, old.wrapping_add_signed(change));
    }
    old
}

unsafe extern "C" fn brk(new: usize) -> c_int {
    let current = || real!(SBRK(0 => isize) -> usize);
    let (old, result) = (current(), real!(BRK(new => usize) -> c_int));
    note_break(old, current());
    result
}
