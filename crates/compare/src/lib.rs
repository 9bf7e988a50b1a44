//! The regression gate of ringtrace: comparisons and their statistics.
//!
//! A part of the `ringtrace` program, with no stable interface of its own. A trace becomes a
//! [`Profile`]; [`diff`] compares two, and a [`Bench`] many. Both give a [`Comparison`].

mod bench;
mod comparison;
mod config;
mod diff;
mod harness;
mod metric;
mod names;
mod profile;
mod renames;
mod render;
mod summary;

use std::fmt;

pub use bench::{Bench, Round, Times};
pub use comparison::{Comparison, Verdict};
pub use config::Config;
pub use diff::diff;
pub use profile::Profile;
pub use render::{Outcome, Suite, write_bencher, write_flame_graph, write_json, write_markdown, write_table};
pub use summary::{Runs, Summary};

/// Why two things cannot be compared, or a file cannot be used.
#[derive(Debug)]
pub struct Error(String);

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}
