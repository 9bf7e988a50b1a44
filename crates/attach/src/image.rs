//! An image as another process has it loaded. It is read from memory, since its file may be gone or out of reach.

use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use object::elf::{self, FileHeader64, ProgramHeader64, Sym64};
use object::read::elf::{FileHeader, NoteIterator, ProgramHeader};
use object::{NativeEndian as Native, Pod, pod};
use ringtrace::unstable::attach::{NOTE_NAME, NOTE_OF_CRATE, NOTE_OF_LIBRARY};
use ringtrace::unstable::unwind::ForeignTables;
use ringtrace_trace::Image;

/// The most that is read of the headers, notes or dynamic section, and of any larger table.
const MAX_SMALL_BYTES: u64 = 64 << 10;
const MAX_TABLE_BYTES: u64 = 512 << 20;
const MAX_NAME_BYTES: u64 = 256;
/// No hash chain of a real table is longer.
const MAX_CHAIN: u32 = 4096;

/// The memory of a process.
pub trait Memory {
    /// Fills as much of `into` as can be read from `address` on, and gives how much.
    fn read_some(&self, address: u64, into: &mut [u8]) -> usize;

    /// As many of `length` bytes as can be read.
    fn bytes(&self, address: u64, length: u64) -> Vec<u8> {
        // In steps, so that a length that is a lie costs no memory.
        const STEP: u64 = 1 << 20;
        let mut bytes = Vec::new();
        loop {
            let done = bytes.len();
            let step = (length - done as u64).min(STEP) as usize;
            bytes.resize(done + step, 0);
            let read = self.read_some(address.wrapping_add(done as u64), &mut bytes[done..]);
            bytes.truncate(done + read);
            if read < STEP as usize {
                return bytes;
            }
        }
    }

    /// All of `N` bytes.
    fn array<const N: usize>(&self, address: u64) -> Option<[u8; N]> {
        let mut bytes = [0; N];
        (self.read_some(address, &mut bytes) == N).then_some(bytes)
    }

    /// The text that ends at a zero, or else at `most` bytes.
    fn text(&self, address: u64, most: u64) -> String {
        let bytes = self.bytes(address, most);
        String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
    }
}

/// Up to `count` structures.
fn items<T: Pod>(memory: &impl Memory, address: u64, count: u64) -> Vec<T> {
    let bytes = memory.bytes(address, count.saturating_mul(size_of::<T>() as u64).min(MAX_SMALL_BYTES));
    bytes.chunks_exact(size_of::<T>()).filter_map(|item| Some(*pod::from_bytes::<T>(item).ok()?.0)).collect()
}

/// An executable or a library in memory.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Loaded {
    /// The name that other images ask for it by, or else its file's.
    pub name: String,
    /// Its file, as the process sees it.
    pub path: PathBuf,
    /// Whether it is the program itself.
    pub is_main: bool,
    pub(crate) start: u64,
    pub(crate) end: u64,
    pub(crate) bias: u64,
    build_id: String,
    pub(crate) code: Vec<Range<u64>>,
    /// Where `.eh_frame_hdr` is, and where its segment ends.
    unwind_tables: Option<Range<u64>>,
    /// The tags and values of its dynamic section.
    dynamic: Vec<[u64; 2]>,
    pub(crate) is_go: bool,
    /// The functions that take visits.
    pub(crate) library_entry: Option<u64>,
    pub(crate) crate_entry: Option<u64>,
}

impl Loaded {
    /// The image whose file begins at `start`. `entry` is where the program began.
    pub fn read(memory: &impl Memory, start: u64, path: PathBuf, entry: u64) -> Option<Self> {
        let header =
            items::<FileHeader64<Native>>(memory, start, 1).pop().filter(FileHeader::is_supported)?;
        let segments: Vec<ProgramHeader64<Native>> =
            items(memory, start.checked_add(header.e_phoff(Native))?, header.e_phnum(Native).into());
        let of_type = |kind| segments.iter().filter(move |segment| segment.p_type(Native) == kind);
        let first = of_type(elf::PT_LOAD).next()?;
        let bias = start.wrapping_sub(first.p_vaddr(Native).wrapping_sub(first.p_offset(Native)));
        let range = |segment: &ProgramHeader64<Native>| {
            let start = bias.wrapping_add(segment.p_vaddr(Native));
            start..start.saturating_add(segment.p_memsz(Native))
        };
        let end = of_type(elf::PT_LOAD).map(|segment| range(segment).end).max()?;
        let mut image =
            Self { is_main: (start..end).contains(&entry), path, start, end, bias, ..Self::default() };
        image.code =
            of_type(elf::PT_LOAD).filter(|it| it.p_flags(Native) & elf::PF_X != 0).map(range).collect();
        image.unwind_tables = of_type(elf::PT_GNU_EH_FRAME).next().map(range).and_then(|header| {
            Some(header.start..of_type(elf::PT_LOAD).map(range).find(|it| it.contains(&header.start))?.end)
        });
        if let Some(dynamic) = of_type(elf::PT_DYNAMIC).next().map(range) {
            let entries =
                items::<elf::Dyn64<Native>>(memory, dynamic.start, (dynamic.end - dynamic.start) / 16);
            let pairs = entries.iter().map(|entry| [entry.d_tag.get(Native), entry.d_val.get(Native)]);
            image.dynamic = pairs.take_while(|&[tag, _]| tag != 0).collect();
        }
        for segment in of_type(elf::PT_NOTE).take(16) {
            image.read_notes(memory, range(segment), segment.p_align(Native));
        }
        let own_name =
            image.value(elf::DT_SONAME).filter(|_| !image.is_main).and_then(|at| image.string(memory, at));
        image.name =
            own_name.unwrap_or_else(|| image.path.file_name().unwrap_or_default().to_string_lossy().into());
        Some(image)
    }

    fn read_notes(&mut self, memory: &impl Memory, range: Range<u64>, alignment: u64) -> Option<()> {
        let bytes = memory.bytes(range.start, (range.end - range.start).min(MAX_SMALL_BYTES));
        let mut notes = NoteIterator::<FileHeader64<Native>>::new(Native, alignment, &bytes).ok()?;
        while let Some(note) = notes.next().ok()? {
            let entry = || {
                let place =
                    range.start.wrapping_add((note.desc().as_ptr().addr() - bytes.as_ptr().addr()) as u64);
                Some(place.wrapping_add_signed(i32::from_ne_bytes(*note.desc().first_chunk()?).into()))
            };
            match (note.name_bytes(), note.n_type(Native)) {
                (b"GNU\0", elf::NT_GNU_BUILD_ID) => {
                    self.build_id = note.desc().iter().map(|byte| format!("{byte:02x}")).collect()
                }
                (NOTE_NAME, NOTE_OF_LIBRARY) => self.library_entry = entry(),
                (NOTE_NAME, NOTE_OF_CRATE) => self.crate_entry = entry(),
                _ => self.is_go |= note.name() == b"Go",
            }
        }
        Some(())
    }

    pub(crate) fn holds(&self, address: u64) -> bool {
        (self.start..self.end).contains(&address)
    }

    fn value(&self, tag: u32) -> Option<u64> {
        self.dynamic.iter().find(|[found, _]| *found == u64::from(tag)).map(|&[_, value]| value)
    }

    /// The loader adds the bias to some entries and not to others.
    fn address(&self, tag: u32) -> Option<u64> {
        let value = self.value(tag)?;
        [value, value.wrapping_add(self.bias)].into_iter().find(|&address| self.holds(address))
    }

    fn string(&self, memory: &impl Memory, offset: u64) -> Option<String> {
        Some(memory.text(self.address(elf::DT_STRTAB)?.wrapping_add(offset), MAX_NAME_BYTES))
    }

    /// Whether it imports or exports a symbol with this name.
    pub fn names(&self, memory: &impl Memory, name: &str) -> bool {
        self.address(elf::DT_STRTAB).zip(self.value(elf::DT_STRSZ)).is_some_and(|(start, length)| {
            let strings = memory.bytes(start, length.min(MAX_TABLE_BYTES));
            memchr::memmem::find(&strings, format!("{name}\0").as_bytes()).is_some()
        })
    }

    /// The address of a function that it defines and exports.
    pub fn find(&self, memory: &impl Memory, name: &str) -> Option<u64> {
        let (table, symbols) = (self.address(elf::DT_GNU_HASH)?, self.address(elf::DT_SYMTAB)?);
        let number = |index: u64| memory.array(table.wrapping_add(4 * index)).map(u32::from_ne_bytes);
        let (buckets, first, filter_words) = (number(0)?, number(1)?, number(2)?);
        let (hash, buckets_at) = (elf::gnu_hash(name.as_bytes()), 4 + 2 * u64::from(filter_words));
        let start = number(buckets_at + u64::from(hash.checked_rem(buckets)?)).filter(|&start| start != 0)?;
        for index in start..start.saturating_add(MAX_CHAIN) {
            let link = number(buckets_at + u64::from(buckets) + u64::from(index.checked_sub(first)?))?;
            if link | 1 == hash | 1 {
                let symbol =
                    items::<Sym64<Native>>(memory, symbols.wrapping_add(24 * u64::from(index)), 1).pop()?;
                let is_function =
                    symbol.st_type() == elf::STT_FUNC && symbol.st_shndx.get(Native) != elf::SHN_UNDEF;
                if is_function && self.string(memory, symbol.st_name.get(Native).into())? == name {
                    return Some(self.bias.wrapping_add(symbol.st_value.get(Native)));
                }
            }
            // The lowest bit ends a chain.
            (link & 1 == 0).then_some(())?;
        }
        None
    }

    /// A copy of what it takes to unwind its code.
    pub fn tables(&self, memory: &impl Memory) -> ForeignTables {
        let Some(Range { start: header, end }) = self.unwind_tables.clone() else {
            return ForeignTables::default();
        };
        // The header's second field is the distance to `.eh_frame`, which may lie on either side.
        let distance = memory.array(header.wrapping_add(4)).map_or(0, i32::from_ne_bytes);
        let start = header.min(header.wrapping_add(4).wrapping_add_signed(distance.into()));
        let copy = memory.bytes(start, (end - start).min(MAX_TABLE_BYTES));
        ForeignTables::new(&copy, start as usize, header as usize)
    }

    /// Its definition for a trace, as a runtime inside the process `pid` would give it.
    pub fn describe(&self, pid: u32) -> Image {
        let stamp = || {
            let file = std::fs::metadata(format!("/proc/{pid}/root{}", self.path.display())).ok()?;
            Some(format!("{}:{}.{:09}", file.len(), file.mtime(), file.mtime_nsec()))
        };
        Image::with(|image| {
            image.name = self.name.clone();
            image.set_file(&self.path);
            image.build_id =
                Some(self.build_id.clone()).filter(|id| !id.is_empty()).or_else(stamp).unwrap_or_default();
            (image.is_main, image.bias, image.start, image.end) =
                (self.is_main, self.bias, self.start, self.end);
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Own(std::fs::File);

    impl Memory for Own {
        fn read_some(&self, address: u64, into: &mut [u8]) -> usize {
            std::os::unix::fs::FileExt::read_at(&self.0, into, address).unwrap_or(0)
        }
    }

    #[test]
    fn functions_are_found_where_the_loader_finds_them() {
        let memory = Own(std::fs::File::open("/proc/self/mem").unwrap());
        // SAFETY: the name is terminated, and zeros are a valid `Dl_info`.
        let (address, start) = unsafe {
            let (address, mut info) =
                (libc::dlsym(libc::RTLD_DEFAULT, c"getppid".as_ptr()), std::mem::zeroed());
            libc::dladdr(address, &raw mut info);
            (address as u64, info.dli_fbase as u64)
        };
        let image = Loaded::read(&memory, start, "/some/file".into(), 0).unwrap();
        assert_eq!((image.name.as_str(), image.find(&memory, "getppid")), ("libc.so.6", Some(address)));
        assert_eq!((image.find(&memory, "getppi"), image.find(&memory, "environ")), (None, None));
    }
}
