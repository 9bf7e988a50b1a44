//! Names the code of one process.

use std::sync::{Arc, Mutex};

use ringtrace_symbols::{PerfMap, Symbolizer};
use ringtrace_trace::{Image, MethodKind, Resolver, Symbol};

use super::tree::lock;

pub(super) struct Naming {
    /// All processes share it, since they mostly run the same files.
    symbolizer: Arc<Mutex<Symbolizer>>,
    pid: Option<u32>,
    perf_map: PerfMap,
}

impl Naming {
    /// For the process that is `pid` here, if that is known, and `own_pid` to itself.
    pub fn new(symbolizer: Arc<Mutex<Symbolizer>>, pid: Option<u32>, own_pid: u32) -> Self {
        Self { symbolizer, pid, perf_map: pid.map(|pid| PerfMap::of(pid, own_pid)).unwrap_or_default() }
    }
}

impl Resolver for Naming {
    fn resolve(&mut self, image: &Image, offset: u64, kind: MethodKind) -> Vec<Symbol> {
        lock(&self.symbolizer).look_through(self.pid).resolve(image, offset, kind)
    }

    fn function_name(&mut self, image: &Image, offset: u64) -> Option<String> {
        lock(&self.symbolizer).look_through(self.pid).function_name(image, offset)
    }

    fn function_start(&mut self, image: &Image, offset: u64) -> Option<u64> {
        lock(&self.symbolizer).function_start(image, offset)
    }

    fn why_nameless(&mut self, image: &Image) -> Option<&'static str> {
        lock(&self.symbolizer).why_nameless(image)
    }

    fn compiled_name(&mut self, address: u64) -> Option<String> {
        self.perf_map.catch_up();
        self.perf_map.name(address)
    }
}
