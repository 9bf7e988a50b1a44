//! What the dynamic loader knows about an address.

use std::ffi::{c_int, c_void};
use std::ops::Range;

/// Where a question comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Context {
    Ordinary,
    /// A signal handler, which must not take the loader's lock.
    Signal,
}

pub(super) struct LoadedImage {
    pub range: Range<usize>,
    /// 0 if it has none.
    pub eh_frame_hdr: usize,
}

impl LoadedImage {
    /// Whether it is the program, the loader, the C library or ringtrace, which are never unloaded.
    pub fn is_permanent(&self) -> bool {
        // SAFETY: it only reads the auxiliary vector, in which both entries always are.
        let [program, loader] = [libc::AT_ENTRY, libc::AT_BASE].map(|key| unsafe { libc::getauxval(key) });
        let (c_library, own) = (libc::getauxval as *const (), image_range as *const ());
        [program as usize, loader as usize, c_library.addr(), own.addr()]
            .iter()
            .any(|it| self.range.contains(it))
    }
}

/// The addresses of the program or library that `address` lies in.
pub(crate) fn image_range(address: usize) -> Option<Range<usize>> {
    find_image(address, Context::Ordinary).map(|image| image.range)
}

/// glibc's `struct dl_find_object` on x86-64.
#[repr(C)]
#[derive(Default)]
struct FoundObject {
    flags: u64,
    start: usize,
    end: usize,
    link_map: usize,
    eh_frame_hdr: usize,
    reserved: [u64; 7],
}

type FindObject = unsafe extern "C" fn(usize, *mut FoundObject) -> c_int;

/// `_dl_find_object`, which takes no lock. glibc has it from 2.35.
fn find_object() -> Option<FindObject> {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the slot of a weak symbol holds the function's address, or null.
    unsafe {
        let address: usize;
        std::arch::asm!(
            ".weak _dl_find_object", "mov {}, [rip + _dl_find_object@GOTPCREL]", out(reg) address,
            options(pure, nomem, nostack, preserves_flags),
        );
        std::mem::transmute::<usize, Option<FindObject>>(address)
    }
    #[cfg(not(target_arch = "x86_64"))]
    None
}

pub(super) fn find_image(address: usize, context: Context) -> Option<LoadedImage> {
    let Some(find_object) = find_object() else {
        return (context == Context::Ordinary).then(|| search_images(address))?;
    };
    let mut found = FoundObject::default();
    // SAFETY: `found` has the layout that the function fills.
    if unsafe { find_object(address, &raw mut found) } != 0 {
        return None;
    }
    let image = LoadedImage { range: found.start..found.end, eh_frame_hdr: found.eh_frame_hdr };
    if image.eh_frame_hdr == 0 || image.range.contains(&image.eh_frame_hdr) {
        return Some(image);
    }
    // Of a program with gaps between its segments, only the one segment is given.
    let mut tables = FoundObject::default();
    // SAFETY: as above.
    let has_tables = unsafe { find_object(image.eh_frame_hdr, &raw mut tables) } == 0;
    has_tables
        .then(|| LoadedImage { range: found.start.min(tables.start)..found.end.max(tables.end), ..image })
}

/// Calls `visit` for each loaded image until it gives something. It takes the loader's lock.
fn find_map<T, F: FnMut(&libc::dl_phdr_info) -> Option<T>>(visit: F) -> Option<T> {
    unsafe extern "C" fn callback<T, F: FnMut(&libc::dl_phdr_info) -> Option<T>>(
        info: *mut libc::dl_phdr_info,
        _size: usize,
        state: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes a valid entry, and the state that it was given below.
        let (info, (visit, found)) = unsafe { (&*info, &mut *state.cast::<(F, Option<T>)>()) };
        *found = visit(info);
        found.is_some().into()
    }
    let mut state = (visit, None::<T>);
    // SAFETY: the callback matches the state, which outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(callback::<T, F>), (&raw mut state).cast()) };
    state.1
}

pub(super) fn search_images(address: usize) -> Option<LoadedImage> {
    find_map(|info| {
        // SAFETY: the loader keeps the image's program headers in memory.
        let headers = unsafe { std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()) };
        let of_type = |kind| {
            headers.iter().filter(move |header| header.p_type == kind).map(|header| {
                let start = info.dlpi_addr.wrapping_add(header.p_vaddr) as usize;
                start..start + header.p_memsz as usize
            })
        };
        of_type(libc::PT_LOAD).find(|segment| segment.contains(&address))?;
        let range = of_type(libc::PT_LOAD).reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))?;
        let eh_frame_hdr = of_type(libc::PT_GNU_EH_FRAME).next().map_or(0, |segment| segment.start);
        Some(LoadedImage { range, eh_frame_hdr })
    })
}

/// How many images have been unloaded. It takes the loader's lock.
pub(super) fn unload_count() -> u64 {
    find_map(|info| Some(info.dlpi_subs)).unwrap_or(0)
}
