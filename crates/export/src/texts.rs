//! The page's tables of names.

use ringtrace_trace::with_source_name;
use rustc_hash::FxHashMap;
use serde::{Serialize, Serializer};

/// Some C++ and Rust names run to many kilobytes.
const MAX_CHARS: usize = 500;

#[derive(Debug, Default)]
pub(crate) struct Texts {
    names: Vec<String>,
    numbers: FxHashMap<String, usize>,
}

impl Texts {
    /// The place of a name in the table.
    pub fn name(&mut self, name: &str) -> usize {
        if let Some(&number) = self.numbers.get(name) {
            return number;
        }
        self.numbers.insert(name.into(), self.names.len());
        self.names.push(Self::shortened(&with_source_name(name)));
        self.names.len() - 1
    }

    pub fn shortened(text: &str) -> String {
        text.char_indices()
            .nth(MAX_CHARS)
            .map_or_else(|| text.into(), |(end, _)| format!("{}…", &text[..end]))
    }
}

impl Serialize for Texts {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.names.serialize(serializer)
    }
}
