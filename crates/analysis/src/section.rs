//! The parts of a report that can be asked for by name.

use std::str::FromStr;

macro_rules! sections {
    ($($variant:ident $name:literal,)*) => {
        /// A part of a report.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[allow(missing_docs)]
        pub enum Section {
            $($variant,)*
        }

        impl Section {
            /// Their names, in the order of the text report.
            pub const NAMES: &[&str] = &[$($name,)*];
            const ALL: &[Self] = &[$(Self::$variant,)*];
        }
    };
}

sections! {
    Methods "methods",
    Tree "tree",
    Slowest "slowest",
    Futures "futures",
    Waits "waits",
    Samples "samples",
    Allocations "allocations",
    Gc "gc",
    Exceptions "exceptions",
    Locks "locks",
    Jit "jit",
    Marks "marks",
    Counters "counters",
    Metadata "metadata",
    Images "images",
    Patching "patching",
    Threads "threads",
    Processes "processes",
}

impl Section {
    /// Whether a list of sections asks for this one. An empty list asks for all.
    pub(crate) fn is_in(self, wanted: &[Self]) -> bool {
        wanted.is_empty() || wanted.contains(&self)
    }

    pub(crate) fn those_in(wanted: &[Self]) -> impl Iterator<Item = Self> {
        Self::ALL.iter().copied().filter(|section| section.is_in(wanted))
    }
}

impl FromStr for Section {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let name = text.trim().to_lowercase();
        match Self::NAMES.iter().position(|known| *known == name) {
            Some(index) => Ok(Self::ALL[index]),
            None => Err(format!("the sections are {}", Self::NAMES.join(", "))),
        }
    }
}
