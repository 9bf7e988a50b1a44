//! The native images that the loader has mapped.

use std::borrow::Cow;
use std::ffi::{CStr, CString, OsStr};
use std::fs;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use ringtrace_trace::Image;

use super::loader::{Entry, find_map_images};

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
    path: PathBuf,
    bias: u64,
    start: u64,
    end: u64,
    build_id: String,
}

impl Loaded {
    pub(crate) fn path(&self) -> Cow<'_, str> {
        self.path.to_string_lossy()
    }

    pub(crate) fn range(&self) -> Range<u64> {
        self.start..self.end
    }

    pub(crate) fn describe(&self) -> Image {
        let is_main = self.path.as_os_str().is_empty();
        let given = if is_main { program_file(self.start).unwrap_or_default() } else { self.path.clone() };
        let name = given.file_name().unwrap_or_default().to_string_lossy().into_owned();
        // The drain may look for the file later, from another folder.
        let path = real_path(&given).unwrap_or(given);
        let build_id = if self.build_id.is_empty() { stamp(&path) } else { self.build_id.clone() };
        Image::with(|image| {
            image.name = name;
            image.set_file(&path);
            (image.build_id, image.is_main) = (build_id, is_main);
            (image.bias, image.start, image.end) = (self.bias, self.start, self.end);
        })
    }
}

/// The file of the program, which is loaded at `start`.
fn program_file(start: u64) -> Option<PathBuf> {
    // SAFETY: it only reads the auxiliary vector.
    if unsafe { libc::getauxval(libc::AT_BASE) } != 0 {
        // The first is the one that emulators put right, and fails once the first thread has ended.
        return std::env::current_exe().or_else(|_| fs::read_link("/proc/thread-self/exe")).ok();
    }
    // The kernel has loaded no loader, so what it has started may be the loader itself.
    let (maps, address) = (fs::read("/proc/thread-self/maps").ok()?, format!("{:08x}-", start & !0xfff));
    let line = maps.split(|&byte| byte == b'\n').find(|line| line.starts_with(address.as_bytes()))?;
    Some(OsStr::from_bytes(&line[line.iter().position(|&byte| byte == b'/')?..]).into())
}

/// As `fs::canonicalize`, which has the C library allocate the result. A hook may be inside its allocator.
fn real_path(path: &Path) -> Option<PathBuf> {
    let path = CString::new(path.as_os_str().as_bytes()).ok()?;
    let mut real = vec![0; libc::PATH_MAX as usize];
    // SAFETY: the path is terminated, and the buffer is as long as `realpath` requires.
    if unsafe { libc::realpath(path.as_ptr(), real.as_mut_ptr().cast()) }.is_null() {
        return None;
    }
    Some(OsStr::from_bytes(CStr::from_bytes_until_nul(&real).ok()?.to_bytes()).into())
}

fn stamp(path: &Path) -> String {
    let spell = |file: std::fs::Metadata| format!("{}:{}.{:09}", file.len(), file.mtime(), file.mtime_nsec());
    path.metadata().map(spell).unwrap_or_default()
}

fn find_map<T>(visit: impl FnMut(Entry<'_>) -> Option<T>) -> Option<T> {
    if IS_LOADER_AVOIDED.load(Relaxed) { None } else { find_map_images(visit) }
}

/// Counts the changes of the loader's own two counts, whose sum can fall after a `dlmopen`.
fn generation_of(image: &Entry<'_>) -> u64 {
    // Relaxed: the loader holds its lock while it describes its images.
    static SEEN: [AtomicU64; 2] = [const { AtomicU64::new(u64::MAX) }; 2];
    static GENERATION: AtomicU64 = AtomicU64::new(0);
    let counts = image.counts();
    if SEEN.each_ref().map(|seen| seen.load(Relaxed)) != counts {
        GENERATION.fetch_add(1, Relaxed);
        SEEN.iter().zip(counts).for_each(|(seen, count)| seen.store(count, Relaxed));
    }
    GENERATION.load(Relaxed)
}

/// A number that grows whenever something has been loaded or unloaded.
pub(crate) fn generation() -> u64 {
    find_map(|image| Some(generation_of(&image))).unwrap_or(0)
}

/// The generation and its images.
pub(crate) fn loaded() -> (u64, Vec<Loaded>) {
    let (mut generation, mut images) = (0, Vec::new());
    find_map::<()>(|image| {
        generation = generation_of(&image);
        images.extend(read(&image));
        None
    });
    (generation, images)
}

fn read(image: &Entry<'_>) -> Option<Loaded> {
    let is_mapped = |notes: &Range<usize>| {
        image.segments(libc::PT_LOAD).any(|(load, _)| load.start <= notes.start && notes.end <= load.end)
    };
    let build_id =
        image.segments(libc::PT_NOTE).filter(|(it, _)| is_mapped(it)).find_map(|(notes, header)| {
            // SAFETY: the notes lie inside a loaded segment, and the loader's lock keeps that mapped.
            find_build_id(
                unsafe { std::slice::from_raw_parts(notes.start as *const u8, notes.len()) },
                header.p_align,
            )
        });
    let range = image.range()?;
    Some(Loaded {
        path: OsStr::from_bytes(image.path().to_bytes()).into(),
        bias: image.bias() as u64,
        start: range.start as u64,
        end: range.end as u64,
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
