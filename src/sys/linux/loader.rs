//! What the dynamic loader knows: its images, and which of them an address is in.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ops::Range;
use std::sync::OnceLock;

use super::memory::is_readable;
use super::thread::KeepErrno;
use crate::arch;

/// Where a question comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Context {
    Ordinary,
    /// A signal handler, which must not take the loader's lock.
    Signal,
}

pub(crate) struct LoadedImage {
    pub(crate) range: Range<usize>,
    /// 0 if it has none.
    pub(crate) eh_frame_hdr: usize,
}

impl LoadedImage {
    /// Finds the tables from the image's own headers, which takes no lock.
    ///
    /// # Safety
    /// What is mapped at the start of `range` stays so meanwhile.
    pub(crate) unsafe fn read(range: Range<usize>) -> Option<Self> {
        const LEAST_PAGE: usize = 4096;
        (range.start.is_multiple_of(LEAST_PAGE) && is_readable(range.start)).then_some(())?;
        // SAFETY: the page is readable, and any bytes are a header.
        let file = unsafe { &*(range.start as *const libc::Elf64_Ehdr) };
        let (first, count) = (file.e_phoff as usize, usize::from(file.e_phnum));
        let fits = first.is_multiple_of(8)
            && first.saturating_add(count * size_of::<libc::Elf64_Phdr>()) <= LEAST_PAGE;
        (fits && file.e_ident.starts_with(b"\x7fELF")).then_some(())?;
        // SAFETY: they lie in the same page.
        let headers =
            unsafe { std::slice::from_raw_parts((range.start + first) as *const libc::Elf64_Phdr, count) };
        let address_of = |kind| headers.iter().find(|it| it.p_type == kind).map(|it| it.p_vaddr as usize);
        let distance = address_of(libc::PT_GNU_EH_FRAME)?.checked_sub(address_of(libc::PT_LOAD)?)?;
        Some(Self { eh_frame_hdr: range.start.checked_add(distance)?, range })
    }

    /// Whether it is the vdso.
    pub(crate) fn is_the_kernels(&self) -> bool {
        // SAFETY: it only reads the auxiliary vector.
        self.range.contains(&(unsafe { libc::getauxval(libc::AT_SYSINFO_EHDR) } as usize))
    }

    /// Whether it is the program, the loader, the C library or ringtrace, which are never unloaded.
    pub(crate) fn is_permanent(&self) -> bool {
        // SAFETY: it only reads the auxiliary vector, in which both entries always are.
        let [program, loader] = [libc::AT_ENTRY, libc::AT_BASE].map(|key| unsafe { libc::getauxval(key) });
        let (c_library, own) = (libc::getauxval as *const (), image_range as *const ());
        [program as usize, loader as usize, c_library.addr(), own.addr()]
            .iter()
            .any(|it| self.range.contains(it))
    }
}

/// The addresses of the program or library that `address` lies in.
pub fn image_range(address: usize) -> Option<Range<usize>> {
    find_image(address, Context::Ordinary).map(|image| image.range)
}

/// glibc's `struct dl_find_object` on x86-64 and Arm.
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
    // SAFETY: it is the function's address, or null.
    unsafe { std::mem::transmute::<usize, Option<FindObject>>(arch::dl_find_object()) }
}

/// Whether [`find_image`] works in a signal handler.
pub(crate) fn answers_handlers() -> bool {
    find_object().is_some()
}

/// Takes a file, a line, a range of memory and a description.
pub type IgnoreRaces = unsafe extern "C" fn(*const c_char, c_int, *mut c_void, usize, *const c_char);

/// ThreadSanitizer's function for ignoring races, if the program has that sanitizer. It sees the tracer's
/// `memcpy` and `clock_gettime`, but not its atomics.
pub fn thread_sanitizer() -> Option<IgnoreRaces> {
    // SAFETY: it is the function's address, or null.
    unsafe { std::mem::transmute::<usize, Option<IgnoreRaces>>(arch::annotate_benign_race()) }
}

pub(crate) fn find_image(address: usize, context: Context) -> Option<LoadedImage> {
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

/// The loader's description of an image, valid while the loader is held in [`find_map_images`].
pub struct Entry<'a>(&'a libc::dl_phdr_info);

impl Entry<'_> {
    /// Empty for the program itself.
    pub fn path(&self) -> &CStr {
        // SAFETY: the loader gives a C string.
        if self.0.dlpi_name.is_null() { c"" } else { unsafe { CStr::from_ptr(self.0.dlpi_name) } }
    }

    /// What is added to the addresses in its file.
    pub fn bias(&self) -> usize {
        self.0.dlpi_addr as usize
    }

    /// Its program headers of one type, each with the addresses that it covers.
    pub fn segments(&self, kind: u32) -> impl Iterator<Item = (Range<usize>, &libc::Elf64_Phdr)> {
        let (first, count) = (self.0.dlpi_phdr, self.0.dlpi_phnum.into());
        // SAFETY: the loader keeps that many headers in memory.
        let headers = if first.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(first, count) } };
        headers.iter().filter(move |header| header.p_type == kind).map(|header| {
            let start = self.bias().wrapping_add(header.p_vaddr as usize);
            (start..start + header.p_memsz as usize, header)
        })
    }

    /// Whether one of its loaded segments holds `address`.
    pub fn holds(&self, address: usize) -> bool {
        self.segments(libc::PT_LOAD).any(|(segment, _)| segment.contains(&address))
    }

    /// From its first loaded segment to its last.
    pub(super) fn range(&self) -> Option<Range<usize>> {
        self.segments(libc::PT_LOAD).map(|(it, _)| it).reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))
    }

    /// How many images the loader has loaded and unloaded so far.
    pub(super) fn counts(&self) -> [u64; 2] {
        [self.0.dlpi_adds, self.0.dlpi_subs]
    }
}

/// Calls `visit` for each loaded image until it gives something. It takes the loader's lock.
pub fn find_map_images<T, F: FnMut(Entry<'_>) -> Option<T>>(visit: F) -> Option<T> {
    unsafe extern "C" fn callback<T, F: FnMut(Entry<'_>) -> Option<T>>(
        info: *mut libc::dl_phdr_info,
        _size: usize,
        state: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes a valid entry, and the state that it was given below.
        let (info, (visit, found)) = unsafe { (&*info, &mut *state.cast::<(F, Option<T>)>()) };
        *found = visit(Entry(info));
        found.is_some().into()
    }
    let mut state = (visit, None::<T>);
    // SAFETY: the callback matches the state, which outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(callback::<T, F>), (&raw mut state).cast()) };
    state.1
}

pub(crate) fn search_images(address: usize) -> Option<LoadedImage> {
    find_map_images(|image| {
        let range = image.range().filter(|_| image.holds(address))?;
        let eh_frame_hdr = image.segments(libc::PT_GNU_EH_FRAME).next().map_or(0, |(it, _)| it.start);
        Some(LoadedImage { range, eh_frame_hdr })
    })
}

/// Stands before the file's name in the path by which `record --pid` loads the library.
pub const GUEST_MARK: &str = "/.//";

/// Whether this is a shared library that `record --pid` has loaded. The first call takes the loader's lock.
pub fn is_guest() -> bool {
    static IS_GUEST: OnceLock<bool> = OnceLock::new();
    // The first `malloc` asks, when a sanitizer may not be ready for `dl_iterate_phdr`.
    // SAFETY: zeros are a valid `Dl_info`, and the name of a loaded image is a C string.
    let is_marked = || unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        libc::dladdr(is_guest as *const c_void, &raw mut info) != 0
            && CStr::from_ptr(info.dli_fname)
                .to_bytes()
                .windows(GUEST_MARK.len())
                .any(|it| it == GUEST_MARK.as_bytes())
    };
    cfg!(ringtrace_library) && *IS_GUEST.get_or_init(is_marked)
}

/// How many images have been unloaded. It takes the loader's lock.
pub(crate) fn unload_count() -> u64 {
    find_map_images(|image| Some(image.counts()[1])).unwrap_or(0)
}

/// The address of a symbol that a preloaded library exports, or null.
pub(crate) fn preloaded_symbol(name: &CStr) -> *mut c_void {
    let _errno = KeepErrno::new();
    // SAFETY: both names are terminated. `dlerror` clears the error that a failed search leaves.
    unsafe {
        if libc::getenv(c"LD_PRELOAD".as_ptr()).is_null() {
            return std::ptr::null_mut();
        }
        let address = libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
        if address.is_null() {
            libc::dlerror();
        }
        address
    }
}
