//! What one ELF file, of 32 or 64 bits, needs from the loader and from the tracer.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use object::elf::{
    DF_1_PIE, DT_FLAGS_1, DT_NEEDED, DT_RPATH, DT_RUNPATH, ET_EXEC, FileHeader32, FileHeader64, PT_DYNAMIC,
    SHT_DYNSYM, SHT_SYMTAB,
};
use object::read::elf::{Dyn, FileHeader, ProgramHeader, SectionHeader, SectionTable, Sym};
use object::{Endianness, ReadCache};

use crate::MAX_LOADED_BYTES;
use crate::elf::open_regular;

const COMPILER_HOOK: &[u8] = b"__cyg_profile_func_enter";
/// Mono has this function, and a host that embeds Mono calls it or one whose name begins so.
const MONO_START: &str = "mono_jit_init";
/// Text that survives stripping: the variable that the ringtrace crate reads, and the names that a
/// program gives to `dlsym` if it loads the C API or Mono late.
const TELLING_TEXT: [&str; 3] = ["RINGTRACE", "ringtrace_enter", MONO_START];
/// How the names of the functions that start programs begin.
const STARTERS: [&str; 6] = ["execv", "execl", "fexecve", "posix_spawn", "system\0", "popen\0"];
const CHUNK_BYTES: usize = 1 << 20;
/// Consecutive chunks share this much, which is more than the longest text.
const CHUNK_OVERLAP: usize = 64;
const MAX_REMEMBERED_FILES: usize = 4096;

#[derive(Debug, Default)]
pub(super) struct Linkage {
    pub is_64_bit: bool,
    pub machine: u16,
    /// The loader that it names.
    pub loader: Option<OsString>,
    /// Whether it is a program that the kernel starts without a loader.
    pub is_static: bool,
    pub needed: Vec<OsString>,
    pub rpath: Option<OsString>,
    pub runpath: Option<OsString>,
    /// Whether this file alone could make call events, or that cannot be told.
    pub could_make_calls: bool,
    /// Whether it refers to a function that starts programs, or that cannot be told.
    pub could_start_programs: bool,
}

impl Linkage {
    /// The answer is remembered while the file stays the same, since most programs share their libraries.
    pub fn read(path: &Path) -> Option<Arc<Self>> {
        type Identity = (u64, u64, u64, i64, i64);
        static KNOWN: LazyLock<Mutex<HashMap<Identity, Arc<Linkage>>>> = LazyLock::new(Mutex::default);
        let known = || KNOWN.lock().unwrap_or_else(PoisonError::into_inner);

        let file = open_regular(path)?;
        let status = file.metadata().ok()?;
        let identity = (status.dev(), status.ino(), status.size(), status.ctime(), status.ctime_nsec());
        if let Some(linkage) = known().get(&identity) {
            return Some(linkage.clone());
        }
        let linkage = Self::parse::<FileHeader64<Endianness>>(&file);
        let linkage = Arc::new(linkage.or_else(|| Self::parse::<FileHeader32<Endianness>>(&file))?);
        let mut known = known();
        if known.len() >= MAX_REMEMBERED_FILES {
            known.clear();
        }
        known.insert(identity, linkage.clone());
        Some(linkage)
    }

    fn parse<Header: FileHeader<Endian = Endianness>>(file: &File) -> Option<Self> {
        let data = &ReadCache::new(file);
        let header = Header::parse(data).ok()?;
        let endian = header.endian().ok()?;
        let segments = header.program_headers(endian, data).ok()?;
        let loader = segments.iter().find_map(|segment| segment.interpreter(endian, data).ok()?);
        // The loader itself names no loader either, yet preloads when it is run as a program.
        let mut entries = segments.iter().filter_map(|segment| segment.dynamic(endian, data).ok()?).flatten();
        let is_pie = entries.any(|entry| {
            entry.tag32(endian) == Some(DT_FLAGS_1) && entry.d_val(endian).into() & u64::from(DF_1_PIE) != 0
        });
        let mut linkage = Self {
            is_64_bit: header.is_class_64(),
            machine: header.e_machine(endian),
            loader: loader.map(|name| OsStr::from_bytes(name).into()),
            is_static: loader.is_none() && (is_pie || header.e_type(endian) == ET_EXEC),
            ..Self::default()
        };
        let is_dynamic = segments.iter().any(|segment| segment.p_type(endian) == PT_DYNAMIC);
        let could_make_calls = || {
            let sections = header.sections(endian, data).ok()?;
            if is_dynamic {
                linkage.read_needs(&sections, endian, data)?;
            }
            Some(
                has_symbol(&sections, endian, data, linkage.is_static, is_telling)?
                    || has_telling_text(&sections, endian, file)?,
            )
        };
        linkage.could_make_calls = { could_make_calls }().unwrap_or(true);
        let starts =
            |name: &[u8], is_used| is_used && STARTERS.iter().any(|it| name.starts_with(it.as_bytes()));
        let sections = header.sections(endian, data).ok();
        linkage.could_start_programs =
            sections.and_then(|it| has_symbol(&it, endian, data, linkage.is_static, starts)).unwrap_or(true);
        Some(linkage)
    }

    fn read_needs<'a, Header: FileHeader>(
        &mut self,
        sections: &Sections<'a, Header>,
        endian: Header::Endian,
        data: Data<'a>,
    ) -> Option<()> {
        let (entries, strings) = sections.dynamic(endian, data).ok()??;
        let strings = sections.strings(endian, data, strings).ok()?;
        for entry in entries {
            let text = || Some(OsStr::from_bytes(strings.get(entry.val32(endian)?).ok()?).to_owned());
            match entry.tag32(endian) {
                Some(DT_NEEDED) => self.needed.push(text()?),
                Some(DT_RPATH) => self.rpath = Some(text()?),
                Some(DT_RUNPATH) => self.runpath = Some(text()?),
                _ => {}
            }
        }
        Some(())
    }
}

type Data<'a> = &'a ReadCache<&'a File>;
type Sections<'a, Header> = SectionTable<'a, Header, Data<'a>>;

/// Whether a symbol is the compiler's hook or of the C API, or has to do with Mono.
fn is_telling(name: &[u8], is_used: bool) -> bool {
    // The C library defines the compiler's hook, so there only a reference counts.
    name.starts_with(MONO_START.as_bytes())
        || is_used && (name.starts_with(COMPILER_HOOK) || name.starts_with(b"ringtrace_"))
}

/// `is_wanted` gets the text from the start of each name on, and whether the file uses that symbol. `None`
/// if the table that would tell is missing, as in a static program that was stripped.
fn has_symbol<'a, Header: FileHeader>(
    sections: &Sections<'a, Header>,
    endian: Header::Endian,
    data: Data<'a>,
    is_static: bool,
    is_wanted: impl Fn(&[u8], bool) -> bool,
) -> Option<bool> {
    let symbols = sections.symbols(endian, data, if is_static { SHT_SYMTAB } else { SHT_DYNSYM }).ok()?;
    // All names are read at once, since the cache would make a system call for each.
    let names = sections.section(symbols.string_section()).ok()?;
    let names =
        (names.sh_size(endian).into() <= MAX_LOADED_BYTES).then(|| names.data(endian, data).ok())??;
    let is_wanted = |symbol: &Header::Sym| {
        is_wanted(
            names.get(symbol.st_name(endian) as usize..).unwrap_or_default(),
            is_static || symbol.is_undefined(endian),
        )
    };
    (!symbols.is_empty()).then(|| symbols.iter().any(is_wanted))
}

fn has_telling_text<Header: FileHeader>(
    sections: &Sections<'_, Header>,
    endian: Header::Endian,
    file: &File,
) -> Option<bool> {
    let Some((_, constants)) = sections.section_by_name(endian, b".rodata") else { return Some(false) };
    let (start, size) = constants.file_range(endian).filter(|&(_, size)| size <= MAX_LOADED_BYTES)?;
    let mut buffer = vec![0; (CHUNK_BYTES + CHUNK_OVERLAP).min(size as usize)];
    for offset in (0..size).step_by(CHUNK_BYTES) {
        let chunk = &mut buffer[..(CHUNK_BYTES + CHUNK_OVERLAP).min((size - offset) as usize)];
        file.read_exact_at(chunk, start.checked_add(offset)?).ok()?;
        if TELLING_TEXT.iter().any(|text| memchr::memmem::find(chunk, text.as_bytes()).is_some()) {
            return Some(true);
        }
    }
    Some(false)
}
