//! The names of all of an image's functions, for choosing among them before they run.

use std::collections::HashSet;

use object::read::elf::Sym;
use object::{Object, ObjectSymbol};
use ringtrace_trace::Image;

use crate::demangle::demangle;
use crate::elf::Elf;
use crate::module::Module;
use crate::table::name_at;

/// Gives the names that a [`Symbolizer`](crate::Symbolizer) would, without reading any DWARF.
pub struct FunctionNames<'a> {
    image: &'a Image,
    module: Module,
}

impl<'a> FunctionNames<'a> {
    /// There are none if the image's file has changed or gone.
    pub fn of(image: &'a Image) -> Self {
        Self { image, module: Module::load(image, None, &crate::debug_folders(), false) }
    }

    /// The function whose entry is at `offset`.
    pub fn name(&self, offset: u64) -> Option<String> {
        self.module.function_name(offset)
    }

    /// The Rust functions that declare a static whose path ends in `suffix`, which starts with `::`.
    pub fn owners_of_static(&self, suffix: &str) -> HashSet<String> {
        let Some(elf) = Elf::open_build(&self.image.file(), &self.image.build_id) else {
            return HashSet::new();
        };
        let names = elf.parsed().symbols().filter_map(|symbol| symbol.name().ok());
        let candidates = names.filter(|name| name.contains(suffix.trim_start_matches(':')));
        candidates.filter_map(|name| Some(demangle(name).strip_suffix(suffix)?.to_owned())).collect()
    }
}

/// What [`find_functions`] has found.
#[derive(Debug)]
pub struct Found<T> {
    /// Each with its address in the file.
    pub defined: Vec<(T, u64)>,
    /// Those that another image must supply.
    pub imported: Vec<T>,
    /// Whether only the symbols for the loader were left to look at.
    pub is_stripped: bool,
}

/// The functions of an image whose raw names `recognize` knows. It sorts and keeps nothing, so it is quick.
pub fn find_functions<T>(image: &Image, recognize: impl Fn(&[u8]) -> Option<T>) -> Option<Found<T>> {
    let elf = Elf::open_build(&image.file(), &image.build_id)?;
    let (file, endian) = (elf.parsed(), elf.parsed().endian());
    let is_stripped = file.elf_symbol_table().is_empty();
    let table = if is_stripped { file.elf_dynamic_symbol_table() } else { file.elf_symbol_table() };
    let names = elf.read(&file.section_by_index(table.string_section()).ok()?)?;
    let mut found = Found { defined: Vec::new(), imported: Vec::new(), is_stripped };
    for symbol in table.symbols().iter().filter(|symbol| symbol.st_type() == object::elf::STT_FUNC) {
        match recognize(name_at(&names, symbol.st_name(endian))) {
            Some(known) if symbol.is_undefined(endian) => found.imported.push(known),
            known => found.defined.extend(known.map(|known| (known, symbol.st_value(endian)))),
        }
    }
    Some(found)
}
