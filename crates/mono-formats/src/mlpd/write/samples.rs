//! Gives each sample an address that `mprof-report`, which ignores its frames, credits rightly.

use ringtrace_trace::{Catalog, MethodId, MethodKind};
use rustc_hash::{FxHashMap, FxHashSet};

use super::encode::Encoder;
use super::ledger::Code;
use crate::mlpd::layout::tag;

/// Made-up addresses lie above all real ones.
const MADE_UP: u64 = 1 << 48;

#[derive(Default)]
pub struct Samples {
    /// One address for each function, so that it makes one row of a report.
    symbols: FxHashMap<String, u64>,
    taken: FxHashSet<u64>,
    /// Of the latest sample, innermost first, less one that its symbol stands for.
    pub frames: Vec<MethodId>,
}

impl Samples {
    /// The address to write. Defines a native symbol for it if need be.
    pub fn credit(
        &mut self,
        catalog: &Catalog,
        code: &Code,
        frames: impl Iterator<Item = MethodId>,
        address: u64,
        time: u64,
        to: &mut Encoder,
    ) -> u64 {
        self.frames.clear();
        self.frames.extend(frames);
        let Some(&innermost) = self.frames.first().filter(|_| !code.holds(address)) else { return address };
        let method = catalog.method(innermost);
        match code.start_of(innermost) {
            Some(start) if address == 0 => return start,
            // It was in native code that nobody named.
            Some(_) if matches!(method.kind, MethodKind::Managed | MethodKind::Wrapper) => return address,
            _ => self.frames.remove(0),
        };
        if let Some(&known) = self.symbols.get(&method.name) {
            return known;
        }
        let is_free = address != 0 && address < MADE_UP && self.taken.insert(address);
        let address = if is_free { address } else { MADE_UP + self.symbols.len() as u64 };
        self.symbols.insert(method.name.clone(), address);
        to.event(tag::SYMBOL, time).pointer(address).unsigned(1).text(&method.name);
        address
    }
}
