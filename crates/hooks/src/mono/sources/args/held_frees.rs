//! Makes Mono's getter for locals safe to call.
//!
//! That getter frees the local's type, and then reads the size from it: it gives wrong values, or
//! crashes. So, only when locals are asked for, Mono's import of `free` is pointed here, and what
//! the getter frees is held back until it has returned. Every other call passes straight through.

use std::cell::Cell;
use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use ringtrace::unstable::os::{LoaderEntry, find_map_images};

use crate::mono::api::symbol;

type Free = unsafe extern "C" fn(*mut c_void);

/// The tags of the address and the size of the loader's two tables of relocations.
const RELOCATION_TABLES: [(usize, usize); 2] = [(23, 2), (7, 8)];

static REAL_FREE: OnceLock<Free> = OnceLock::new();
static IS_INSTALLED: OnceLock<bool> = OnceLock::new();

thread_local! {
    static HELD: Cell<*mut Vec<*mut c_void>> = const { Cell::new(null_mut()) };
}

unsafe extern "C" fn free_or_hold(block: *mut c_void) {
    // SAFETY: `HELD` is null, or a list further up this thread's stack. The block is the caller's to free.
    unsafe {
        match HELD.get().as_mut() {
            Some(held) => held.push(block),
            None => REAL_FREE.wait()(block),
        }
    }
}

/// Runs `getter`, and only then frees what Mono freed meanwhile on this thread. Without
/// [`install`], it runs nothing.
pub(super) fn during<R>(getter: impl FnOnce() -> R) -> Option<R> {
    let free = REAL_FREE.get().filter(|_| is_installed())?;
    let mut held = Vec::new();
    let outer = HELD.replace(&raw mut held);
    let result = getter();
    HELD.set(outer);
    // SAFETY: Mono asked for each of these to be freed.
    held.into_iter().for_each(|block| unsafe { free(block) });
    Some(result)
}

pub(super) fn is_installed() -> bool {
    IS_INSTALLED.get() == Some(&true)
}

/// Redirects Mono's `free`, where that can be done. Only during init.
pub(super) fn install() {
    IS_INSTALLED.get_or_init(|| {
        let (Some(free), Some(getter)) = (symbol(c"free"), symbol(c"mono_profiler_call_context_get_local"))
        else {
            return false;
        };
        // SAFETY: it is the `free` that the process uses.
        REAL_FREE.get_or_init(|| unsafe { std::mem::transmute::<*mut c_void, Free>(free.as_ptr()) });
        let redirect_in_mono =
            |file: LoaderEntry<'_>| file.holds(getter.addr().get()).then(|| redirect_imports(&file));
        cfg!(target_pointer_width = "64") && find_map_images(redirect_in_mono) == Some(true)
    });
}

/// Gives whether the file's `free` was redirected.
fn redirect_imports(file: &LoaderEntry<'_>) -> bool {
    let (bias, segments) = (file.bias(), |kind| file.segments(kind).map(|(addresses, _)| addresses));
    let Some(dynamic) = segments(libc::PT_DYNAMIC).next() else { return false };
    // SAFETY: that segment is mapped, and is pairs of a tag and a value.
    let entries = unsafe { words::<2>(dynamic.start, dynamic.len()) };
    let value = |tag| {
        entries.iter().take_while(|entry| entry[0] != 0).find(|entry| entry[0] == tag).map(|entry| entry[1])
    };

    let mut slots = Vec::new();
    for (address, size) in
        RELOCATION_TABLES.iter().filter_map(|&(address, size)| value(address).zip(value(size)))
    {
        // SAFETY: the table is mapped, whether or not the loader has added the bias to its address.
        let relocations = unsafe { words::<3>(if address < bias { address + bias } else { address }, size) };
        let imports = relocations.iter().filter(|[_, about, _]| *about as u64 >> 32 != 0);
        slots
            .extend(imports.map(|[offset, ..]| bias + offset).filter(|slot| slot % align_of::<usize>() == 0));
    }
    let free = *REAL_FREE.wait() as usize;
    // SAFETY: the loader wrote a word to each of these places.
    slots.retain(|&slot| unsafe { *(slot as *const usize) } == free);
    let read_only_end =
        |slot: usize| segments(libc::PT_GNU_RELRO).find(|part| part.contains(&slot)).map(|part| part.end);
    // SAFETY: each slot holds `free`, and its stand-in does the same.
    !slots.is_empty() && slots.iter().all(|&slot| unsafe { redirect(slot, read_only_end(slot)) })
}

/// # Safety
/// `size` bytes at `address` are aligned, and stay mapped.
unsafe fn words<const N: usize>(address: usize, size: usize) -> &'static [[usize; N]] {
    // SAFETY: the caller's promise.
    unsafe { std::slice::from_raw_parts(address as *const [usize; N], size / size_of::<[usize; N]>()) }
}

/// # Safety
/// `slot` is an import of `free`. If it is in the part that the loader made read-only, that ends
/// at `read_only_end`.
unsafe fn redirect(slot: usize, read_only_end: Option<usize>) -> bool {
    // SAFETY: the caller's promise; the page stays readable throughout.
    unsafe {
        let size = libc::sysconf(libc::_SC_PAGESIZE) as usize;
        let page = slot / size * size;
        // The loader protects whole pages only.
        let is_read_only = read_only_end.is_some_and(|end| page + size <= end);
        let protect = |access| !is_read_only || libc::mprotect(page as *mut c_void, size, access) == 0;
        if !protect(libc::PROT_READ | libc::PROT_WRITE) {
            return false;
        }
        // Relaxed: either function is right for a thread that calls it meanwhile.
        AtomicUsize::from_ptr(slot as *mut usize).store(free_or_hold as Free as usize, Ordering::Relaxed);
        protect(libc::PROT_READ);
    }
    true
}
