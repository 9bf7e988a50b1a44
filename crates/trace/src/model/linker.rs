//! Brings definitions from a table or a file, which has ids of its own, into a catalog.

use std::collections::HashMap;

use super::{
    Catalog, Definition, Event, Image, ImageId, Method, MethodId, MethodKind, ProcessId, Table, Thread,
    ThreadId,
};

/// A function at a native address.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Symbol {
    /// Demangled.
    pub name: String,
    /// May be empty.
    pub file: String,
    /// May be 0.
    pub line: u32,
    /// The file in which the function begins; may be empty.
    pub home_file: String,
}

/// Names native code.
pub trait Resolver: Send {
    /// The functions at `offset` in `image`'s file, innermost first; none if that is not known for
    /// sure. For [`MethodKind::Function`], `offset` is an entry point, and only that function is wanted.
    fn resolve(&mut self, image: &Image, offset: u64, kind: MethodKind) -> Vec<Symbol>;

    /// The name of the function whose entry is at `offset`. It may cost less than its file and line.
    fn function_name(&mut self, image: &Image, offset: u64) -> Option<String> {
        Some(self.resolve(image, offset, MethodKind::Function).pop()?.name)
    }

    /// Where the function starts that holds `offset`, for which `resolve` has just found no name.
    fn function_start(&mut self, _image: &Image, _offset: u64) -> Option<u64> {
        None
    }

    /// Why `image` has no names at all, as a phrase, if `resolve` has just found that.
    fn why_nameless(&mut self, _image: &Image) -> Option<&'static str> {
        None
    }

    /// The name that a JIT compiler has published for the code at `address`, which is in no image.
    fn compiled_name(&mut self, _address: u64) -> Option<String> {
        None
    }
}

/// Foreign ids of one table. They are nearly dense, but a damaged file may hold any number.
#[derive(Debug, Default)]
struct IdMap {
    dense: Vec<u32>,
    sparse: HashMap<u32, u32>,
    /// Ids up to this one map to themselves.
    unchanged: u32,
}

impl IdMap {
    const MAX_HOLE: usize = 16;

    #[inline]
    fn get(&self, foreign: u32) -> u32 {
        match self.dense.get(foreign as usize) {
            Some(&local) if local != 0 => local,
            _ => self.get_sparse(foreign),
        }
    }

    #[cold]
    fn get_sparse(&self, foreign: u32) -> u32 {
        self.sparse.get(&foreign).copied().unwrap_or(0)
    }

    fn insert(&mut self, foreign: u32, local: u32) {
        self.unchanged += u32::from(foreign == local && foreign == self.unchanged + 1);
        let index = foreign as usize;
        if index > self.dense.len() + self.sparse.len() + Self::MAX_HOLE {
            self.sparse.insert(foreign, local);
        } else {
            self.dense.resize(self.dense.len().max(index + 1), 0);
            self.dense[index] = local;
        }
    }
}

/// The ids of one source of definitions.
#[derive(Debug, Default)]
pub struct Linker {
    maps: [IdMap; Table::COUNT],
    /// Whether an id was used that had no definition.
    pub(crate) missed: bool,
}

impl Linker {
    /// The catalog's id for a foreign one; 0 if it was never defined.
    #[inline]
    pub fn local(&mut self, table: Table, foreign: u32) -> u32 {
        if foreign == 0 {
            return 0;
        }
        let local = self.maps[table as usize].get(foreign);
        self.missed |= local == 0;
        local
    }

    /// The same, but a method or thread that was never defined gets an entry that says so.
    #[inline]
    pub(crate) fn local_or_blank(&mut self, catalog: &mut Catalog, table: Table, foreign: u32) -> u32 {
        match self.local(table, foreign) {
            0 if foreign != 0 => self.define_blank(catalog, table, foreign),
            local => local,
        }
    }

    #[cold]
    fn define_blank(&mut self, catalog: &mut Catalog, table: Table, foreign: u32) -> u32 {
        let name = format!("[unknown {foreign}]");
        let blank = match table {
            Table::Thread => Thread { name, ..Thread::default() }.into(),
            _ => Method { name, ..Method::default() }.into(),
        };
        self.define(catalog, &mut None, foreign, blank)
    }

    /// Whether every method id up to `highest` is the same in the catalog.
    pub(crate) fn keeps_methods_up_to(&self, highest: u32) -> bool {
        highest <= self.maps[Table::Method as usize].unchanged
    }

    /// Adds a definition, or updates a process or thread, and gives its id in `catalog`.
    pub fn define(
        &mut self,
        catalog: &mut Catalog,
        resolver: &mut Option<Box<dyn Resolver>>,
        foreign: u32,
        mut definition: Definition,
    ) -> u32 {
        definition.relink(&mut |table, id| self.local(table, id));
        let table = definition.table();
        let known = self.known(table, foreign);
        let local = match definition {
            Definition::Method(method) if known == 0 => add_resolved(catalog, resolver, method).0,
            definition if known == 0 => catalog.add(definition),
            Definition::Process(process) => {
                catalog.update_process(ProcessId(known), |old| *old = process);
                known
            }
            Definition::Thread(thread) => {
                catalog.rename_thread(ThreadId(known), &thread.name);
                known
            }
            // Other entries never change, which is what keeps references free of cycles.
            _ => known,
        };
        self.link(table, foreign, local);
        local
    }

    /// The catalog's id for a foreign one that may rightly be new; then 0.
    pub(crate) fn known(&self, table: Table, foreign: u32) -> u32 {
        self.maps[table as usize].get(foreign)
    }

    /// Lets a foreign id stand for an entry of the catalog, unless it stands for one already.
    pub(crate) fn link(&mut self, table: Table, foreign: u32, local: u32) {
        if foreign != 0 && local != 0 && self.known(table, foreign) == 0 {
            self.maps[table as usize].insert(foreign, local);
        }
    }

    /// Rewrites the ids in a record's fields. Gives false for a kind that this version lacks.
    #[inline]
    pub(crate) fn relink_record(&mut self, kind: u8, fields: &mut [u64]) -> bool {
        let Some(tables) = Event::tables(kind) else { return false };
        for (field, table) in fields.iter_mut().zip(tables) {
            if let Some(table) = *table {
                *field = self.local(table, *field as u32).into();
            }
        }
        true
    }
}

/// Adds `method`, under its real name if it is native code that `resolver` knows.
pub fn add_resolved(
    catalog: &mut Catalog,
    resolver: &mut Option<Box<dyn Resolver>>,
    mut method: Method,
) -> MethodId {
    let symbols = match resolver {
        Some(resolver) if method.is_unresolved => {
            resolver.resolve(catalog.image(method.image), method.offset, method.kind)
        }
        _ => Vec::new(),
    };
    if symbols.is_empty() {
        // So that the places of one function are counted together. A debug file can still tell them apart.
        if let Some(resolver) =
            resolver.as_mut().filter(|_| method.is_unresolved && method.kind == MethodKind::Place)
        {
            let image = catalog.image(method.image);
            if let Some(start) = resolver.function_start(image, method.offset) {
                method.name = image.name_for(start);
            }
        }
        if let Some(resolver) = resolver.as_mut().filter(|_| method.is_unresolved) {
            explain_missing_names(catalog, resolver.as_mut(), method.image);
        }
        return catalog.add_method(method);
    }
    symbols.into_iter().rev().fold(MethodId::NONE, |inlined_into, Symbol { name, file, line, home_file }| {
        catalog.add_method(Method {
            name,
            file,
            line,
            home_file,
            inlined_into,
            is_unresolved: false,
            ..method.clone()
        })
    })
}

fn explain_missing_names(catalog: &mut Catalog, resolver: &mut dyn Resolver, image: ImageId) {
    let image = catalog.image(image);
    if let Some(why) = resolver.why_nameless(image) {
        let text = format!("Code in {} is shown as offsets: {why}.", image.path);
        if !catalog.notes().iter().any(|note| note.text == text) {
            catalog.add_advice(ProcessId::NONE, text);
        }
    }
}
