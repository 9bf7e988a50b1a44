//! A loaded image, as far as patching is concerned.

use std::ffi::c_int;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use ringtrace::unstable::os::{LoaderEntry, find_map_images};
use ringtrace::unstable::probe::defined_image_at;
use ringtrace_trace::{Image, ImageId};

/// A file's headers and its build id lie within this much of its start.
const HEAD_BYTES: usize = 4096;

#[derive(Clone)]
pub(super) struct Segment {
    pub(super) addresses: Range<usize>,
    /// As for `mprotect`.
    pub(super) access: c_int,
    file_offset: u64,
}

/// What the loader says of an image.
struct Layout {
    path: String,
    segments: Vec<Segment>,
}

impl Layout {
    fn of(entry: &LoaderEntry<'_>) -> Option<Self> {
        let path = entry.path().to_string_lossy().into_owned();
        let rights =
            [(libc::PF_R, libc::PROT_READ), (libc::PF_W, libc::PROT_WRITE), (libc::PF_X, libc::PROT_EXEC)];
        let segments = entry.segments(libc::PT_LOAD).map(|(addresses, header)| {
            let access =
                rights.iter().filter(|right| header.p_flags & right.0 != 0).map(|right| right.1).sum();
            Segment { addresses, access, file_offset: header.p_offset }
        });
        let is_ours = entry.holds(name_of as *const () as usize) || is_ours_or_the_kernels(&name_of(&path));
        (!is_ours).then(|| Self { path, segments: segments.collect() })
    }
}

pub(super) struct Target {
    pub(super) id: ImageId,
    pub(super) image: Image,
    layout: Layout,
}

/// The file name of the image that the loader knows by `path`.
pub(super) fn name_of(path: &str) -> String {
    let path = if path.is_empty() { std::env::current_exe().unwrap_or_default() } else { path.into() };
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// Whether an image is no part of the program, so that nothing need be said of it.
pub(super) fn is_ours_or_the_kernels(name: &str) -> bool {
    ["libringtrace.so", "libmono-profiler-ringtrace.so", "linux-vdso.so"]
        .iter()
        .any(|it| name.starts_with(it))
}

impl Target {
    pub(super) fn all() -> Vec<Self> {
        let mut loaded = Vec::new();
        find_map_images::<(), _>(|entry| {
            loaded.extend(Layout::of(&entry));
            None
        });
        loaded.into_iter().filter_map(Self::new).collect()
    }

    /// Not for a visitor of the loader's list, since this takes a lock.
    fn new(layout: Layout) -> Option<Self> {
        let (id, image) = defined_image_at(layout.segments.first()?.addresses.start)?;
        Some(Self { id, image, layout })
    }

    pub(super) fn loaded_as(&self) -> &str {
        &self.layout.path
    }

    pub(super) fn addresses(&self) -> Range<usize> {
        self.image.start as usize..self.image.end as usize
    }

    pub(super) fn holds(&self, address: usize) -> bool {
        self.addresses().contains(&address)
    }

    pub(super) fn code(&self) -> impl Iterator<Item = &Segment> {
        self.layout.segments.iter().filter(|segment| segment.access & libc::PROT_EXEC != 0)
    }

    /// What can be read and never changes.
    pub(super) fn constants(&self) -> impl Iterator<Item = &[u8]> {
        let is_constant = |segment: &&Segment| segment.access == libc::PROT_READ;
        self.layout.segments.iter().filter(is_constant).map(|segment| self.bytes(segment))
    }

    fn bytes(&self, segment: &Segment) -> &[u8] {
        // SAFETY: callers pass a segment that is readable and not writable. A target is used only while
        // nothing can unload it, and no view of its code is kept until that is patched.
        unsafe { std::slice::from_raw_parts(segment.addresses.start as *const u8, segment.addresses.len()) }
    }

    /// Whether it calls `__gmon_start__` before its constructors. The names that it imports follow its headers.
    pub(super) fn announces_itself(&self) -> bool {
        let has_name = |head| memchr::memmem::find(head, b"\0__gmon_start__\0").is_some();
        self.head().is_some_and(has_name)
    }

    /// The segment that starts with the file's headers.
    fn head(&self) -> Option<&[u8]> {
        let is_head = |it: &&Segment| it.file_offset == 0 && it.access & !libc::PROT_EXEC == libc::PROT_READ;
        self.layout.segments.iter().find(is_head).map(|head| self.bytes(head))
    }

    /// Whether the tracer itself calls into it.
    pub(super) fn is_system_library(&self) -> bool {
        ["libc.so", "libgcc_s.so", "libpthread.so", "libdl.so", "librt.so"]
            .iter()
            .any(|it| self.image.name.starts_with(it))
    }

    /// Its file, unless another has taken its name.
    pub(super) fn open(&self) -> Result<File, String> {
        let head = self.head().ok_or("its headers are not loaded")?;
        let head = &head[..head.len().min(HEAD_BYTES)];
        let open = |path: &Path| {
            let (file, mut start) = (File::open(path)?, vec![0; head.len()]);
            file.read_exact_at(&mut start, 0)?;
            if start == head {
                Ok(file)
            } else {
                Err(std::io::Error::other("it has changed since it was loaded"))
            }
        };
        // The kernel keeps the program's file, even if that is deleted.
        let own = self.image.is_main.then(|| open(Path::new("/proc/self/exe")).ok()).flatten();
        own.map_or_else(|| open(&self.image.file()), Ok)
            .map_err(|error| format!("cannot read its file: {error}"))
    }
}
