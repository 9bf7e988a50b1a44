//! The native images that the loader has mapped.

use std::ffi::{CStr, c_int, c_void};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use ringtrace_trace::Image;

const NOTE_BUILD_ID: u32 = 3;

/// Relaxed: a thread that needs it cleared clears it itself.
static IS_LOADER_AVOIDED: AtomicBool = AtomicBool::new(false);

/// While this is set, the generation is 0 and there are no images. A forked child inherits the
/// loader's lock as it was, so if another thread held it, asking would never return.
pub(crate) fn avoid_loader(is_avoided: bool) {
    IS_LOADER_AVOIDED.store(is_avoided, Relaxed);
}

/// An image as the loader knows it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Loaded {
    /// Empty for the program itself.
    path: String,
    bias: u64,
    start: u64,
    end: u64,
    build_id: String,
}

impl Loaded {
    pub(crate) fn range(&self) -> Range<u64> {
        self.start..self.end
    }

    pub(crate) fn describe(&self) -> Image {
        let is_main = self.path.is_empty();
        let given =
            if is_main { std::env::current_exe().unwrap_or_default() } else { self.path.clone().into() };
        let name = given.file_name().unwrap_or_default().to_string_lossy().into_owned();
        // The drain may look for the file later, from another folder.
        let path = std::fs::canonicalize(&given).unwrap_or(given);
        let build_id = if self.build_id.is_empty() { stamp(&path) } else { self.build_id.clone() };
        Image::with(|image| {
            (image.name, image.path) = (name, path.to_string_lossy().into_owned());
            (image.build_id, image.is_main) = (build_id, is_main);
            (image.bias, image.start, image.end) = (self.bias, self.start, self.end);
        })
    }
}

fn stamp(path: &Path) -> String {
    let spell = |file: std::fs::Metadata| format!("{}:{}.{:09}", file.len(), file.mtime(), file.mtime_nsec());
    path.metadata().map(spell).unwrap_or_default()
}

fn for_each(mut visit: impl FnMut(&libc::dl_phdr_info) -> bool) {
    type Visit<'a> = &'a mut dyn FnMut(&libc::dl_phdr_info) -> bool;
    unsafe extern "C" fn call(info: *mut libc::dl_phdr_info, _: usize, visit: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid description, and the pointer that it was given below.
        c_int::from(!unsafe { (*visit.cast::<Visit<'_>>())(&*info) })
    }
    if IS_LOADER_AVOIDED.load(Relaxed) {
        return;
    }
    let mut visit: Visit<'_> = &mut visit;
    // SAFETY: `visit` outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(call), (&raw mut visit).cast()) };
}

/// Counts the changes of the loader's own two counts, whose sum can fall after a `dlmopen`.
fn generation_of(info: &libc::dl_phdr_info) -> u64 {
    // Relaxed: the loader holds its lock while it describes its images.
    static SEEN: [AtomicU64; 2] = [const { AtomicU64::new(u64::MAX) }; 2];
    static GENERATION: AtomicU64 = AtomicU64::new(0);
    let counts = [info.dlpi_adds, info.dlpi_subs];
    if SEEN.each_ref().map(|seen| seen.load(Relaxed)) != counts {
        GENERATION.fetch_add(1, Relaxed);
        SEEN.iter().zip(counts).for_each(|(seen, count)| seen.store(count, Relaxed));
    }
    GENERATION.load(Relaxed)
}

/// A number that grows whenever something has been loaded or unloaded.
pub(crate) fn generation() -> u64 {
    let mut generation = 0;
    for_each(|info| {
        generation = generation_of(info);
        false
    });
    generation
}

/// The generation and its images.
pub(crate) fn loaded() -> (u64, Vec<Loaded>) {
    let (mut generation, mut images) = (0, Vec::new());
    for_each(|info| {
        generation = generation_of(info);
        // SAFETY: the loader's description is valid while it holds its lock, as it does here.
        images.extend(unsafe { read(info) });
        true
    });
    (generation, images)
}

/// # Safety
/// `info` describes an image that stays mapped during the call.
unsafe fn read(info: &libc::dl_phdr_info) -> Option<Loaded> {
    if info.dlpi_phdr.is_null() || info.dlpi_name.is_null() {
        return None;
    }
    // SAFETY: the loader gives this many program headers, and a C string.
    let (segments, path) = unsafe {
        (std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()), CStr::from_ptr(info.dlpi_name))
    };
    let bias = info.dlpi_addr;
    let mapped = || segments.iter().filter(|segment| segment.p_type == libc::PT_LOAD);
    let is_mapped = |note: &&libc::Elf64_Phdr| {
        mapped().any(|load| {
            load.p_vaddr <= note.p_vaddr && note.p_vaddr + note.p_memsz <= load.p_vaddr + load.p_memsz
        })
    };
    let mut notes = segments.iter().filter(|segment| segment.p_type == libc::PT_NOTE).filter(is_mapped);
    let build_id = notes.find_map(|segment| {
        let first = bias.wrapping_add(segment.p_vaddr) as *const u8;
        // SAFETY: the notes lie inside a loaded segment.
        find_build_id(unsafe { std::slice::from_raw_parts(first, segment.p_memsz as usize) }, segment.p_align)
    });
    Some(Loaded {
        path: path.to_string_lossy().into_owned(),
        bias,
        start: bias.wrapping_add(mapped().map(|segment| segment.p_vaddr).min()?),
        end: bias.wrapping_add(mapped().map(|segment| segment.p_vaddr + segment.p_memsz).max()?),
        build_id: build_id.unwrap_or_default(),
    })
}

fn find_build_id(mut notes: &[u8], align: u64) -> Option<String> {
    let align = if align == 8 { 8 } else { 4 };
    loop {
        let field = |index: usize| Some(u32::from_ne_bytes(*notes.get(index * 4..)?.first_chunk()?));
        let (name_size, size, kind) = (field(0)? as usize, field(1)? as usize, field(2)?);
        let start = (12 + name_size).next_multiple_of(align);
        if kind == NOTE_BUILD_ID && notes.get(12..12 + name_size)? == b"GNU\0" {
            return Some(notes.get(start..start + size)?.iter().map(|byte| format!("{byte:02x}")).collect());
        }
        notes = notes.get((start + size).next_multiple_of(align)..)?;
    }
}
