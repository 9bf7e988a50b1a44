//! The sections, symbols and relocations of a file, and the files that are refused.

use std::ops::Range;

use object::LittleEndian as Le;
use object::elf::{self, FileHeader64};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader, SectionTable, Sym};

use crate::Refusal;

const MAX_CODE_BYTES: usize = 512 << 20;
/// Addresses are kept in 31 bits, with room to add a length.
const MAX_ADDRESS: u64 = 0x7fff_0000;
/// The most that alignment may put between the sections of code.
const MAX_HOLE_BYTES: usize = 16 << 20;

/// Stands for every address that is too high to be code.
pub const NOWHERE: u32 = u32::MAX;

pub fn narrow(address: u64) -> u32 {
    if address < MAX_ADDRESS { address as u32 } else { NOWHERE }
}

/// A section that is loaded from the file.
pub struct Section<'a> {
    pub name: &'a [u8],
    pub start: u32,
    pub bytes: &'a [u8],
    pub is_code: bool,
    /// Whether it holds what the program put there, and not tables for the loader or the unwinder.
    pub is_data: bool,
}

impl Section<'_> {
    pub fn end(&self) -> u32 {
        self.start + self.bytes.len() as u32
    }

    pub fn is_plt(&self) -> bool {
        self.name.starts_with(b".plt") || self.name == b".iplt"
    }
}

pub struct Symbol<'a> {
    pub name: &'a [u8],
    pub address: u32,
    pub is_object: bool,
    /// It names a function, and gives its size. The C runtime's few helpers do not.
    pub is_function: bool,
}

/// A word that the loader fills in.
pub struct Relocation<'a> {
    pub place: u32,
    /// Where it will point, if that is in this file.
    pub target: u32,
    pub symbol: &'a [u8],
}

pub struct Image<'a> {
    file: &'a [u8],
    table: SectionTable<'a, FileHeader64<Le>>,
    /// Sorted, and apart from each other.
    pub sections: Vec<Section<'a>>,
    /// From the first byte of code to the last.
    pub code: Range<u32>,
    /// Whether it is loaded at a fixed address, so that any number in it may be a pointer.
    pub is_fixed: bool,
    /// Where the kernel starts the program.
    pub entry: u32,
    /// The symbols that are defined in `code`.
    pub symbols: Vec<Symbol<'a>>,
}

impl From<object::Error> for Refusal {
    fn from(_: object::Error) -> Self {
        Self::Damaged
    }
}

impl<'a> Image<'a> {
    pub fn parse(file: &'a [u8]) -> Result<Self, Refusal> {
        let header = FileHeader64::<Le>::parse(file).map_err(|_| Refusal::NotElf)?;
        let kind = header.e_type(Le);
        if header.e_machine(Le) != elf::EM_X86_64 || ![elf::ET_EXEC, elf::ET_DYN].contains(&kind) {
            return Err(Refusal::NotElf);
        }
        let both = elf::PF_W | elf::PF_X;
        let segments = header.program_headers(Le, file)?;
        if segments.iter().any(|it| it.p_type(Le) == elf::PT_LOAD && it.p_flags(Le) & both == both) {
            return Err(Refusal::WritableCode);
        }
        let table = header.sections(Le, file)?;
        if table.is_empty() {
            return Err(Refusal::NoSections);
        }
        let sections = loaded_sections(file, &table)?;
        let mut code = sections.iter().filter(|section| section.is_code);
        let first = code.next().ok_or(Refusal::NoUnwindTable)?;
        let code = first.start..code.next_back().unwrap_or(first).end();
        if code.len() > MAX_CODE_BYTES.min(file.len() + MAX_HOLE_BYTES) {
            return Err(Refusal::TooLarge);
        }
        let (is_fixed, entry) = (kind == elf::ET_EXEC, narrow(header.e_entry(Le)));
        let mut image = Self { file, table, sections, code, is_fixed, entry, symbols: vec![] };
        image.read_symbols()?;
        image.sections.iter().find_map(refusal_for_section).map_or(Ok(image), Err)
    }

    fn read_symbols(&mut self) -> Result<(), Refusal> {
        for kind in [elf::SHT_DYNSYM, elf::SHT_SYMTAB] {
            let symbols = self.table.symbols(Le, self.file, kind)?;
            for symbol in symbols.iter().filter(|it| !it.is_undefined(Le) && it.st_type() != elf::STT_TLS) {
                let name = symbol.name(Le, symbols.strings())?;
                if let Some(refusal) = refusal_for_symbol(name) {
                    return Err(refusal);
                }
                let address = narrow(symbol.st_value(Le));
                if self.code.contains(&address) && !name.is_empty() && symbol.st_shndx(Le) != elf::SHN_ABS {
                    let is_object = symbol.st_type() == elf::STT_OBJECT;
                    let is_function = symbol.st_type() == elf::STT_FUNC && symbol.st_size(Le) > 0;
                    self.symbols.push(Symbol { name, address, is_object, is_function });
                }
            }
        }
        Ok(())
    }

    pub fn section_at(&self, address: u32) -> Option<&Section<'a>> {
        let index = self.sections.partition_point(|section| section.start <= address).checked_sub(1)?;
        Some(&self.sections[index]).filter(|section| address < section.end())
    }

    /// The bytes from an address to the end of its section.
    pub fn bytes_from(&self, address: u32) -> &'a [u8] {
        self.section_at(address).map_or(&[], |section| &section.bytes[(address - section.start) as usize..])
    }

    /// The bytes of a range, or fewer if its section ends first.
    pub fn bytes(&self, range: Range<u32>) -> &'a [u8] {
        let bytes = self.bytes_from(range.start);
        &bytes[..range.len().min(bytes.len())]
    }

    pub fn pointer_at(&self, address: u32) -> u32 {
        self.bytes_from(address).first_chunk().map_or(NOWHERE, |word| narrow(u64::from_le_bytes(*word)))
    }

    pub fn for_each_relocation(&self, mut visit: impl FnMut(Relocation<'a>)) -> Result<(), Refusal> {
        for header in self.table.iter().filter(|it| it.sh_flags(Le) & u64::from(elf::SHF_ALLOC) != 0) {
            for place in header.relr(Le, self.file)?.into_iter().flatten().map(narrow) {
                visit(Relocation { place, target: self.pointer_at(place), symbol: b"" });
            }
            let Some((entries, link)) = header.rela(Le, self.file)? else { continue };
            // A static executable has relocations but no symbols for them.
            let symbols = self.table.symbol_table_by_index(Le, self.file, link).unwrap_or_default();
            for entry in entries {
                let addend = entry.r_addend.get(Le) as u64;
                let (target, symbol) = match symbols.symbols().get(entry.r_sym(Le, false) as usize) {
                    Some(symbol) if entry.r_sym(Le, false) != 0 => {
                        let is_here = !symbol.is_undefined(Le) && symbol.st_type() != elf::STT_TLS;
                        let target = is_here.then(|| narrow(symbol.st_value(Le).wrapping_add(addend)));
                        (target, symbol.name(Le, symbols.strings())?)
                    }
                    _ => {
                        let kinds = [elf::R_X86_64_RELATIVE, elf::R_X86_64_IRELATIVE, elf::R_X86_64_64];
                        (kinds.contains(&entry.r_type(Le, false)).then(|| narrow(addend)), &b""[..])
                    }
                };
                let place = narrow(entry.r_offset.get(Le));
                visit(Relocation { place, target: target.unwrap_or(NOWHERE), symbol });
            }
        }
        Ok(())
    }

    /// The `nop`s where debuggers and SystemTap put their breakpoints, in order.
    pub fn probe_points(&self) -> Vec<u32> {
        let header = self.table.section_by_name(Le, b".note.stapsdt");
        let mut points = Vec::new();
        if let Some(mut notes) = header.and_then(|(_, header)| header.notes(Le, self.file).ok()?) {
            while let Ok(Some(note)) = notes.next() {
                points.extend(note.desc().first_chunk().map(|word| narrow(u64::from_le_bytes(*word))));
            }
        }
        points.sort_unstable();
        points
    }
}

fn loaded_sections<'a>(
    file: &'a [u8],
    table: &SectionTable<'a, FileHeader64<Le>>,
) -> Result<Vec<Section<'a>>, Refusal> {
    let mut sections = Vec::new();
    for header in table.iter().filter(|it| it.sh_flags(Le) & u64::from(elf::SHF_ALLOC) != 0) {
        let (name, bytes) = (table.section_name(Le, header)?, header.data(Le, file)?);
        let is_code = header.sh_flags(Le) & u64::from(elf::SHF_EXECINSTR) != 0;
        let is_within_reach = narrow(header.sh_addr(Le).saturating_add(bytes.len() as u64)) != NOWHERE;
        if is_code && !is_within_reach {
            return Err(Refusal::TooLarge);
        }
        let kinds = [elf::SHT_PROGBITS, elf::SHT_INIT_ARRAY, elf::SHT_FINI_ARRAY, elf::SHT_PREINIT_ARRAY];
        let is_for_unwinding = name.starts_with(b".eh_frame") || name == b".gcc_except_table";
        let is_data = !is_code && !is_for_unwinding && kinds.contains(&header.sh_type(Le));
        if is_within_reach && !bytes.is_empty() {
            sections.push(Section { name, start: header.sh_addr(Le) as u32, bytes, is_code, is_data });
        }
    }
    sections.sort_by_key(|section| section.start);
    let overlap = sections.windows(2).any(|pair| pair[0].end() > pair[1].start);
    if overlap || sections.iter().map(|section| section.bytes.len()).sum::<usize>() > file.len() {
        return Err(Refusal::Damaged);
    }
    Ok(sections)
}

fn refusal_for_symbol(name: &[u8]) -> Option<Refusal> {
    match name {
        b"_rtld_global" | b"_dlstart" => Some(Refusal::Loader),
        b"runtime.morestack" | b"_cgo_topofstack" => Some(Refusal::Go),
        b"mono_aot_file_info" | b"caml_runstack" | b"_kDartVmSnapshotInstructions" => Some(Refusal::Managed),
        b"BORINGSSL_bcm_text_hash" | b"FIPS_text_start" => Some(Refusal::ChecksItself),
        _ => None,
    }
}

fn refusal_for_section(section: &Section) -> Option<Refusal> {
    // A stripped BoringSSL still has its message. The first letter is apart so that we do not have it.
    let has_fips_message = || {
        memchr::memmem::find_iter(section.bytes, b"IPS integrity test")
            .any(|at| section.bytes[..at].ends_with(b"F"))
    };
    match section.name {
        b".gopclntab" | b".go.buildinfo" | b".note.go.buildid" => Some(Refusal::Go),
        b"__managedcode" | b".svm_heap" => Some(Refusal::Managed),
        b".rodata" if has_fips_message() => Some(Refusal::ChecksItself),
        _ => None,
    }
}
