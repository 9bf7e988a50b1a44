//! The roots of a managed heap, and their names.

use std::collections::BTreeMap;
use std::ops::Range;

/// A pause reports far fewer. This bounds a trace that has roots but no pauses.
const MAX_FOUND: usize = 1 << 22;

/// Mono's sources of roots, by number.
const SOURCES: [&str; 17] = [
    "external",
    "stack",
    "finalizer queue",
    "static field",
    "thread-static field",
    "context-static field",
    "GC handle",
    "JIT",
    "threading",
    "domain",
    "reflection",
    "marshalling",
    "thread pool",
    "debugger",
    "runtime handle",
    "ephemeron",
    "toggle reference",
];
const STATIC_SOURCES: Range<u8> = 3..6;

/// How well a root explains why an object stays. A stack slot may be gone a moment later.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Rank {
    Static,
    Other,
}

struct RootRange {
    end: u64,
    source: u8,
    label: String,
}

#[derive(Default)]
pub(in crate::heap) struct Roots {
    ranges: BTreeMap<u64, RootRange>,
    names: BTreeMap<u64, String>,
    /// The slots and objects that the present pause has found.
    found: Vec<[u64; 2]>,
}

impl Roots {
    pub fn add_range(&mut self, slots: Range<u64>, source: u8, label: String) {
        self.ranges.insert(slots.start, RootRange { end: slots.end, source, label });
    }

    pub fn remove_range(&mut self, start: u64) {
        if let Some(range) = self.ranges.remove(&start) {
            self.names.extract_if(start..range.end, |_, _| true).for_each(drop);
        }
    }

    pub fn name(&mut self, slot: u64, name: String) {
        self.names.insert(slot, name);
    }

    pub fn found(&mut self, pairs: &[u64]) {
        if self.found.len() > MAX_FOUND {
            self.found.drain(..MAX_FOUND / 2);
        }
        self.found.extend(pairs.as_chunks().0);
    }

    pub fn forget_found(&mut self) {
        self.found.clear();
    }

    /// The objects that each holder refers to, best rank first.
    pub(super) fn by_holder(&self) -> BTreeMap<(Rank, String), Vec<u64>> {
        // A pause with two collections reports its roots twice.
        let mut found = self.found.clone();
        found.sort_unstable();
        found.dedup();
        let mut holders = BTreeMap::<_, Vec<_>>::new();
        for [slot, object] in found {
            holders.entry(self.holder(slot)).or_default().push(object);
        }
        holders
    }

    fn holder(&self, slot: u64) -> (Rank, String) {
        if let Some(name) = self.names.get(&slot) {
            return (Rank::Static, name.clone());
        }
        let below = self.ranges.range(..=slot).next_back();
        let Some((_, range)) = below.filter(|(start, range)| slot < range.end || slot == **start) else {
            return (Rank::Other, "[other root]".into());
        };
        let source = SOURCES.get(usize::from(range.source)).unwrap_or(&"other root");
        match range.label.as_str() {
            // Without its name, the address at least tells one field from another.
            _ if STATIC_SOURCES.contains(&range.source) => (Rank::Static, format!("[{source} at {slot:#x}]")),
            "" => (Rank::Other, format!("[{source}]")),
            label => (Rank::Other, format!("[{source}: {label}]")),
        }
    }
}
