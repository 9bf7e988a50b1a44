//! The names of all of an image's functions, for choosing among them before they run.

use std::collections::HashSet;
use std::path::Path;

use object::{Object, ObjectSymbol};
use ringtrace_trace::Image;

use crate::demangle::demangle;
use crate::elf::Elf;
use crate::module::Module;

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
        let Some(elf) = Elf::open_build(Path::new(&self.image.path), &self.image.build_id) else {
            return HashSet::new();
        };
        let names = elf.parsed().symbols().filter_map(|symbol| symbol.name().ok());
        let candidates = names.filter(|name| name.contains(suffix.trim_start_matches(':')));
        candidates.filter_map(|name| Some(demangle(name).strip_suffix(suffix)?.to_owned())).collect()
    }
}
