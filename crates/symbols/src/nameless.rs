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
        let slots = match file.architecture() {
            Architecture::X86_64 => x86_slots,
            Architecture::Aarch64 => arm_slots,
            _ => return None,
        };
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
                if let Some(symbol) = slots(entry, code).into_iter().find_map(|slot| by_slot.get(&slot)) {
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
fn x86_slots(entry: u64, code: &[u8]) -> Vec<u64> {
    let slot = |(bytes, end): (&[u8], u64)| {
        let distance = i32::from_le_bytes(bytes.strip_prefix(&JUMP)?.try_into().ok()?);
        Some(entry.wrapping_add(end).wrapping_add_signed(distance.into()))
    };
    code.windows(6).zip(6..).filter_map(slot).collect()
}

/// The same for `adrp x16, page` and `ldr x17, [x16, offset]`. The longer entries that check their target are not named.
fn arm_slots(entry: u64, code: &[u8]) -> Vec<u64> {
    const BR_X17: u32 = 0xd61f_0220;
    let words: Vec<u32> = code.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect();
    match words[..] {
        [page, load, _, BR_X17] if page & 0x9f00_001f == 0x9000_0010 && load & 0xffc0_03ff == 0xf940_0211 => {
            let pages = ((page << 8).cast_signed() >> 13 << 2) | (page >> 29 & 3).cast_signed();
            let offset = u64::from(load >> 10 & 0xfff) * 8;
            vec![(entry & !0xfff).wrapping_add_signed(i64::from(pages) << 12).wrapping_add(offset)]
        }
        _ => Vec::new(),
    }
}
