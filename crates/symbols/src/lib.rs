//! Names for native code addresses in ringtrace traces.
//!
//! A part of the `ringtrace` program, with no stable interface of its own.

mod demangle;
mod dwarf;
mod elf;
mod functions;
mod module;
mod nameless;
mod perf_map;
mod program;
mod table;

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;

use ringtrace_trace::{Image, MethodKind, Resolver, Symbol};

pub use demangle::demangle_type;
pub use functions::{Found, FunctionNames, find_functions};
use module::Module;
pub use module::paths_in;
pub use perf_map::PerfMap;
pub use program::{Program, examine, obstacle};

/// The most bytes of one file's symbol table, or of its DWARF, that are read.
const MAX_LOADED_BYTES: u64 = 512 << 20;
/// Past either limit, the files used longest ago are let go.
const MAX_CACHED_BYTES: usize = 1 << 30;
const MAX_CACHED_MODULES: usize = 1024;

/// Names addresses from symbol tables, DWARF and separate debug files.
///
/// It copies what it needs and keeps no file open or mapped: the traced program may close any
/// descriptor, and a mapped library that is overwritten would give wrong names or `SIGBUS`.
pub struct Symbolizer {
    debug_folders: Vec<PathBuf>,
    /// By path and build id.
    modules: HashMap<(String, String), Cached>,
    lookups: u64,
    pid: Option<u32>,
}

struct Cached {
    module: Module,
    last_lookup: u64,
}

fn debug_folders() -> Vec<PathBuf> {
    let own = std::env::var_os("RINGTRACE_DEBUG_DIR").filter(|folder| !folder.is_empty());
    own.map(PathBuf::from).into_iter().chain(["/usr/lib/debug".into()]).collect()
}

impl Symbolizer {
    /// Looks for debug files beside each image, in `$RINGTRACE_DEBUG_DIR` and in `/usr/lib/debug`.
    pub fn new() -> Self {
        Self { debug_folders: debug_folders(), modules: HashMap::new(), lookups: 0, pid: None }
    }

    /// Says which process has the images that are asked about next. Their files are looked for through it too.
    pub fn look_through(&mut self, pid: Option<u32>) -> &mut Self {
        self.pid = pid;
        self
    }

    fn make_room(&mut self) {
        while self.modules.len() >= MAX_CACHED_MODULES
            || self.modules.values().map(|cached| cached.module.size()).sum::<usize>() > MAX_CACHED_BYTES
        {
            let oldest = self.modules.values().map(|cached| cached.last_lookup).min();
            self.modules.retain(|_, cached| Some(cached.last_lookup) != oldest);
        }
    }
}

impl Default for Symbolizer {
    fn default() -> Self {
        Self::new()
    }
}

impl Resolver for Symbolizer {
    fn function_start(&mut self, image: &Image, offset: u64) -> Option<u64> {
        self.modules.get(&(image.path.clone(), image.build_id.clone()))?.module.extents.start_of(offset)
    }

    fn why_nameless(&mut self, image: &Image) -> Option<&'static str> {
        let module = &self.modules.get(&(image.path.clone(), image.build_id.clone()))?.module;
        module.is_missing.then_some("its file was deleted or changed, or is on another machine")
    }

    fn resolve(&mut self, image: &Image, offset: u64, kind: MethodKind) -> Vec<Symbol> {
        self.ask(image, |module| module.resolve(offset, kind))
    }

    fn function_name(&mut self, image: &Image, offset: u64) -> Option<String> {
        self.ask(image, |module| module.function_name(offset))
    }
}

impl Symbolizer {
    fn ask<T: Default>(&mut self, image: &Image, question: impl FnOnce(&Module) -> T) -> T {
        let key = (image.path.clone(), image.build_id.clone());
        if !self.modules.contains_key(&key) {
            self.make_room();
        }
        // The parsers return errors, but a fault in one must cost no more than a file's names.
        let cached = self.modules.entry(key).or_insert_with(|| Cached {
            module: catch_unwind(|| Module::load(image, self.pid, &self.debug_folders, true))
                .unwrap_or_default(),
            last_lookup: 0,
        });
        self.lookups += 1;
        cached.last_lookup = self.lookups;
        catch_unwind(AssertUnwindSafe(|| question(&cached.module))).unwrap_or_else(|_| {
            cached.module = Module::default();
            T::default()
        })
    }
}
