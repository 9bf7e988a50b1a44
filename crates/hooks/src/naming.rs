//! Names native code for a drain that runs inside the program, without using the program's descriptors.

use std::collections::HashSet;

use ringtrace::unstable::os::with_own_descriptors;
use ringtrace_symbols::{PerfMap, Symbolizer};
use ringtrace_trace::{Image, MethodKind, Resolver, Symbol};

#[derive(Default)]
struct Naming {
    symbolizer: Symbolizer,
    /// The paths and build ids of the images that have been read.
    known: HashSet<(String, String)>,
    perf_map: Option<PerfMap>,
}

pub(crate) fn new_resolver() -> Box<dyn Resolver> {
    Box::<Naming>::default()
}

impl Resolver for Naming {
    fn resolve(&mut self, image: &Image, offset: u64, kind: MethodKind) -> Vec<Symbol> {
        // Only the first look at an image opens files.
        if self.known.insert((image.path.clone(), image.build_id.clone())) {
            with_own_descriptors(&mut || drop(self.symbolizer.resolve(image, offset, kind)));
        }
        self.symbolizer.resolve(image, offset, kind)
    }

    fn function_start(&mut self, image: &Image, offset: u64) -> Option<u64> {
        self.symbolizer.function_start(image, offset)
    }

    fn why_nameless(&mut self, image: &Image) -> Option<&'static str> {
        self.symbolizer.why_nameless(image)
    }

    fn compiled_name(&mut self, address: u64) -> Option<String> {
        let map = self.perf_map.get_or_insert_with(|| PerfMap::of(std::process::id(), std::process::id()));
        with_own_descriptors(&mut || map.catch_up());
        map.name(address)
    }
}
