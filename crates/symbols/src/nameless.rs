//! Code that has no symbol: the functions of a stripped file, and the procedure linkage table.

use std::collections::HashMap;

use addr2line::gimli::{BaseAddresses, CieOrFde, EhFrame, LittleEndian, UnwindSection};
use object::elf::{Rela64, Sym64};
use object::read::elf::{Rela, Sym};
use object::{Architecture, Endianness, Object, ObjectSection, pod};

use crate::demangle::demangle;
use crate::elf::Elf;
use crate::table::name_at;

/// Where functions start and end, as the unwind tables say. Sorted.
#[derive(Default)]
pub(crate) struct Extents(Vec<(u64, u64)>);

impl Extents {
    pub(crate) fn read(elf: &Elf) -> Option<Self> {
        let section = elf.parsed().section_by_name(".eh_frame")?;
        let (bytes, bases) = (elf.read(&section)?, BaseAddresses::default().set_eh_frame(section.address()));
        let tables = EhFrame::new(&bytes, LittleEndian);
        let (mut entries, mut extents) = (tables.entries(&bases), Vec::new());
        while let Ok(Some(entry)) = entries.next() {
            if let CieOrFde::Fde(entry) = entry
                && let Ok(function) = entry.parse(EhFrame::cie_from_offset)
            {
                extents.push((function.initial_address(), function.end_address()));
            }
        }
        extents.sort_unstable();
        Some(Self(extents))
    }

    /// The start of the function that holds `address`.
    pub(crate) fn start_of(&self, address: u64) -> Option<u64> {
        let (start, end) = self.0[self.0.partition_point(|&(start, _)| start <= address).checked_sub(1)?];
        (address < end).then_some(start)
    }

    pub(crate) fn size(&self) -> usize {
        size_of_val(self.0.as_slice())
    }
}

const ENTRY_BYTES: usize = 16;
/// `jmp [rip + distance]`, of which the distance takes four more bytes.
const JUMP: [u8; 2] = [0xff, 0x25];
/// Names can overlap in the file, so their sum needs a limit of its own.
const MAX_NAME_BYTES: usize = 16 << 20;

/// What each entry of the linkage table leads to, by the entry's address.
#[derive(Default)]
pub(crate) struct Imports(HashMap<u64, Box<[u8]>>);

impl Imports {
    pub(crate) fn read(elf: &Elf) -> Option<Self> {
        let (file, endian) = (elf.parsed(), elf.parsed().endian());
        (file.architecture() == Architecture::X86_64).then_some(())?;
        let (relocations, table) =
            (elf.read(&file.section_by_name(".rela.plt")?)?, file.elf_dynamic_symbol_table());
        let names = elf.read(&file.section_by_index(table.string_section()).ok()?)?;
        let relocations: &[Rela64<Endianness>] = pod::slice_from_all_bytes(&relocations).ok()?;
        let symbol = |it: &Rela64<_>| table.symbols().get(it.r_sym(endian, false) as usize);
        let by_slot: HashMap<u64, &Sym64<_>> =
            relocations.iter().filter_map(|it| Some((it.r_offset(endian), symbol(it)?))).collect();
        let (mut imports, mut room) = (HashMap::new(), MAX_NAME_BYTES);
        for section in [".plt", ".plt.sec"].into_iter().filter_map(|name| file.section_by_name(name)) {
            for (index, code) in elf.read(&section)?.chunks(ENTRY_BYTES).enumerate() {
                let entry = section.address().wrapping_add((index * ENTRY_BYTES) as u64);
                if let Some(symbol) = slots(entry, code).find_map(|slot| by_slot.get(&slot)) {
                    let name = name_at(&names, symbol.st_name(endian));
                    room = room.checked_sub(name.len())?;
                    imports.insert(entry, name.into());
                }
            }
        }
        Some(Self(imports))
    }

    /// The name of the entry that holds `address`, as debuggers spell it.
    pub(crate) fn name(&self, address: u64) -> Option<String> {
        let name = self.0.get(&(address - address % ENTRY_BYTES as u64)).filter(|name| !name.is_empty())?;
        Some(demangle(&String::from_utf8_lossy(name)) + "@plt")
    }

    pub(crate) fn size(&self) -> usize {
        self.0.values().map(|name| name.len() + size_of::<(u64, Box<[u8]>)>()).sum()
    }
}

/// The slots that an entry may jump through. Linkers put different instructions before the jump.
fn slots(entry: u64, code: &[u8]) -> impl Iterator<Item = u64> {
    code.windows(6).zip(6..).filter_map(move |(bytes, end)| {
        let distance = i32::from_le_bytes(bytes.strip_prefix(&JUMP)?.try_into().ok()?);
        Some(entry.wrapping_add(end).wrapping_add_signed(distance.into()))
    })
}
