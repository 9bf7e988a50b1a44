//! An open ELF file, read piece by piece.

use std::fs::File;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::Path;

use object::read::elf::{ElfFile64, ElfSection64};
use object::{CompressedData, CompressionFormat, Endianness, Object, ObjectSection, ReadCache};

use crate::MAX_LOADED_BYTES;

pub(crate) type Parsed<'a> = ElfFile64<'a, Endianness, &'a ReadCache<File>>;
pub(crate) type Section<'a, 'file> = ElfSection64<'a, 'file, Endianness, &'a ReadCache<File>>;

self_cell::self_cell! {
    struct Headers {
        owner: ReadCache<File>,
        #[covariant]
        dependent: Parsed,
    }
}

pub(crate) struct Elf {
    file: File,
    headers: Headers,
}

/// Opens only a regular file: a path from a trace may name a pipe or a device.
pub(crate) fn open_regular(path: &Path) -> Option<File> {
    path.is_file().then(|| File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path).ok())?
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

impl Elf {
    pub(crate) fn open(path: &Path) -> Option<Self> {
        let file = open_regular(path)?;
        let cache = ReadCache::new(file.try_clone().ok()?);
        Some(Self { file, headers: Headers::try_new(cache, |cache| Parsed::parse(cache)).ok()? })
    }

    /// Opens `path` only if it is the build that `identity` names, as [`ringtrace_trace::Image::build_id`] does.
    pub(crate) fn open_build(path: &Path, identity: &str) -> Option<Self> {
        let elf = Self::open(path)?;
        let found = if identity.contains(':') { elf.size_and_time() } else { elf.build_id() };
        (found? == identity).then_some(elf)
    }

    pub(crate) fn parsed(&self) -> &Parsed<'_> {
        self.headers.borrow_dependent()
    }

    pub(crate) fn build_id(&self) -> Option<String> {
        self.parsed().build_id().ok()?.filter(|id| !id.is_empty()).map(hex)
    }

    fn size_and_time(&self) -> Option<String> {
        let status = self.file.metadata().ok()?;
        Some(format!("{}:{}.{:09}", status.size(), status.mtime(), status.mtime_nsec()))
    }

    /// The checksum that a `.gnu_debuglink` section holds of its debug file.
    pub(crate) fn checksum(&self) -> Option<u32> {
        let (mut hasher, mut buffer, mut offset) = (crc32fast::Hasher::new(), vec![0; 1 << 16], 0);
        loop {
            match self.file.read_at(&mut buffer, offset).ok()? {
                0 => return Some(hasher.finalize()),
                count => {
                    hasher.update(&buffer[..count]);
                    offset += count as u64;
                }
            }
        }
    }

    /// A section's size once decompressed; 0 if it is absent.
    pub(crate) fn section_size(&self, name: &str) -> u64 {
        let range = self.parsed().section_by_name(name).and_then(|it| it.compressed_file_range().ok());
        range.map_or(0, |range| range.uncompressed_size)
    }

    /// A section's bytes, decompressed.
    pub(crate) fn read(&self, section: &Section<'_, '_>) -> Option<Vec<u8>> {
        let range = section.compressed_file_range().ok()?;
        let end = range.offset.checked_add(range.compressed_size)?;
        let largest = range.compressed_size.max(range.uncompressed_size);
        if largest > MAX_LOADED_BYTES || end > self.file.metadata().ok()?.len() {
            return None;
        }
        let mut data = vec![0; range.compressed_size as usize];
        self.file.read_exact_at(&mut data, range.offset).ok()?;
        if range.format == CompressionFormat::None {
            return Some(data);
        }
        let packed =
            CompressedData { format: range.format, data: &data, uncompressed_size: range.uncompressed_size };
        Some(packed.decompress().ok()?.into_owned())
    }
}
