//! The functions of an ELF symbol table, by address.

use std::borrow::Cow;

use object::elf::{STB_LOCAL, STT_FUNC, STT_GNU_IFUNC};
use object::read::elf::Sym;
use object::{Object, SectionIndex};

use crate::elf::Elf;

#[derive(Default)]
pub(crate) struct SymbolTable {
    /// Sorted, one for each address.
    functions: Vec<Function>,
    names: Vec<u8>,
}

struct Function {
    address: u64,
    size: u32,
    /// Where its name starts in `names`.
    name: u32,
}

impl SymbolTable {
    /// Every function, unless the file is stripped.
    pub(crate) fn full(elf: &Elf) -> Option<Self> {
        let table = elf.parsed().elf_symbol_table();
        Self::read(elf, table.symbols(), table.string_section())
    }

    /// The functions that the loader sees.
    pub(crate) fn dynamic(elf: &Elf) -> Option<Self> {
        let table = elf.parsed().elf_dynamic_symbol_table();
        Self::read(elf, table.symbols(), table.string_section())
    }

    fn read(
        elf: &Elf,
        symbols: &[object::elf::Sym64<object::Endianness>],
        strings: SectionIndex,
    ) -> Option<Self> {
        let endian = elf.parsed().endian();
        let names = elf.read(&elf.parsed().section_by_index(strings).ok()?)?;
        // An undefined function with an address is a stub that stands for it in a program without PIE.
        let mut symbols: Vec<_> = symbols
            .iter()
            .filter(|symbol| matches!(symbol.st_type(), STT_FUNC | STT_GNU_IFUNC))
            .filter(|symbol| symbol.st_value(endian) != 0 && symbol.st_name(endian) != 0)
            .collect();
        // Of several names for one address, keep the one that a programmer would have written.
        let rank = |symbol: &object::elf::Sym64<_>| {
            let name = name_at(&names, symbol.st_name(endian));
            let underscores = name.iter().take_while(|&&byte| byte == b'_').count();
            (symbol.st_size(endian) == 0, symbol.st_bind() == STB_LOCAL, underscores, name.len(), name)
        };
        symbols.sort_unstable_by(|a, b| {
            a.st_value(endian).cmp(&b.st_value(endian)).then_with(|| rank(a).cmp(&rank(b)))
        });
        symbols.dedup_by_key(|symbol| symbol.st_value(endian));
        let functions: Vec<_> = symbols
            .iter()
            .map(|symbol| Function {
                address: symbol.st_value(endian),
                size: symbol.st_size(endian).try_into().unwrap_or(0),
                name: symbol.st_name(endian),
            })
            .collect();
        (!functions.is_empty()).then_some(Self { functions, names })
    }

    /// The function that holds `address`. Never merely the nearest.
    fn holding(&self, address: u64) -> Option<&Function> {
        let after = self.functions.partition_point(|function| function.address <= address);
        Some(&self.functions[after.checked_sub(1)?]).filter(|it| address - it.address < it.size.max(1).into())
    }

    pub(crate) fn start_of(&self, address: u64) -> Option<u64> {
        self.holding(address).map(|function| function.address)
    }

    /// The name of the function that starts at `address`, or, unless `is_entry`, holds it.
    pub(crate) fn find(&self, address: u64, is_entry: bool) -> Option<Cow<'_, str>> {
        let function = self.holding(address).filter(|function| !is_entry || function.address == address)?;
        Some(name_at(&self.names, function.name)).filter(|name| !name.is_empty()).map(String::from_utf8_lossy)
    }

    pub(crate) fn size(&self) -> usize {
        self.names.len() + size_of_val(self.functions.as_slice())
    }
}

/// The name at `start`, without a version such as `@@GLIBC_2.34`.
pub(crate) fn name_at(names: &[u8], start: u32) -> &[u8] {
    let rest = names.get(start as usize..).unwrap_or_default();
    &rest[..memchr::memchr2(0, b'@', rest).unwrap_or(rest.len())]
}
