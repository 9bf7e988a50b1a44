//! Files, lines and inlined functions.

use addr2line::gimli::{self, DwarfSections, EndianSlice, NativeEndian, SectionId};
use object::Object;
use ringtrace_trace::Symbol;

use crate::MAX_LOADED_BYTES;
use crate::demangle::demangle;
use crate::elf::Elf;

/// The rest describe variables, types and macros.
const NEEDED: [SectionId; 10] = [
    SectionId::DebugAbbrev,
    SectionId::DebugAddr,
    SectionId::DebugAranges,
    SectionId::DebugInfo,
    SectionId::DebugLine,
    SectionId::DebugLineStr,
    SectionId::DebugRanges,
    SectionId::DebugRngLists,
    SectionId::DebugStr,
    SectionId::DebugStrOffsets,
];

struct Sections {
    own: DwarfSections<Vec<u8>>,
    /// What `dwz` moved to a file that several share.
    shared: DwarfSections<Vec<u8>>,
}

type Context<'a> = addr2line::Context<EndianSlice<'a, NativeEndian>>;

self_cell::self_cell! {
    struct Index {
        owner: Sections,
        #[not_covariant]
        dependent: Context,
    }
}

pub(crate) struct Dwarf {
    index: Index,
    size: usize,
}

impl Dwarf {
    pub(crate) fn is_in(elf: &Elf) -> bool {
        elf.section_size(SectionId::DebugInfo.name()) != 0
    }

    pub(crate) fn load(elf: &Elf, shared: Option<&Elf>) -> Option<Self> {
        let sizes =
            [elf].into_iter().chain(shared).flat_map(|elf| NEEDED.map(|id| elf.section_size(id.name())));
        let size = sizes.fold(0, u64::saturating_add);
        if size > MAX_LOADED_BYTES {
            return None;
        }
        let sections =
            Sections { own: read_sections(elf)?, shared: shared.and_then(read_sections).unwrap_or_default() };
        let index = Index::try_new(sections, |Sections { own, shared }| {
            let mut dwarf = own.borrow_with_sup(shared, |data| EndianSlice::new(data, NativeEndian));
            dwarf.populate_abbreviations_cache(gimli::AbbreviationsCacheStrategy::Duplicates);
            Context::from_dwarf(dwarf)
        });
        Some(Self { index: index.ok()?, size: size as usize })
    }

    /// The functions at `address`, innermost first. The last may have no name.
    pub(crate) fn frames(&self, address: u64) -> Option<Vec<Symbol>> {
        self.index.with_dependent(|_, context| {
            let mut frames = context.find_frames(address).skip_all_loads().ok()?;
            let mut symbols = Vec::new();
            while let Some(frame) = frames.next().ok()? {
                let name = frame.function.as_ref().and_then(|function| function.raw_name().ok());
                let location = frame.location.as_ref();
                symbols.push(Symbol {
                    name: name.map(|name| demangle(&name)).unwrap_or_default(),
                    file: location.and_then(|location| location.file).unwrap_or_default().into(),
                    line: location.and_then(|location| location.line).unwrap_or(0),
                    home_file: String::new(),
                });
            }
            Some(symbols)
        })
    }

    pub(crate) fn size(&self) -> usize {
        self.size
    }
}

fn read_sections(elf: &Elf) -> Option<DwarfSections<Vec<u8>>> {
    DwarfSections::load(|id| match elf.parsed().section_by_name(id.name()) {
        Some(section) if NEEDED.contains(&id) => elf.read(&section).ok_or(()),
        _ => Ok(Vec::new()),
    })
    .ok()
}
