//! What `record` and its visitor tell each other: one line of JSON for each.
//!
//! `record` sends a [`Job`], and after `Ready` its address. It closes the pipe, or dies, when the recording is to end.

use std::io::{BufRead, Write};
use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// What the visitor is to do.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Job {
    /// The process.
    pub pid: u32,
    /// As for `RINGTRACE`.
    pub options: String,
    /// The shared library, if that is needed.
    pub library: Option<PathBuf>,
    /// Whether to wake the Rust crate.
    pub wakes_crate: bool,
    /// Whether `record` can take samples from outside.
    pub can_observe: bool,
}

/// The stubs of one patched image, as the process has them.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Stubs {
    pub(crate) code: Range<u64>,
    pub(crate) bias: u64,
    /// The address and the number of their origins.
    pub(crate) origins: [u64; 2],
}

/// What the library has started.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Begun {
    /// Whether it takes the samples itself.
    pub takes_samples: bool,
    /// For samples from outside to see through.
    pub stubs: Vec<Stubs>,
}

/// A line from the visitor.
#[derive(Debug, Deserialize, Serialize)]
pub enum Message {
    /// The process can record.
    Ready,
    /// It does.
    Begun(Begun),
    /// It will not, for this reason. The visitor ends.
    Refused(String),
    /// A sentence on what is missing.
    Problem(String),
    /// The process is as it was. This is the longest that any thread of it was held.
    Left(Duration),
}

impl Message {
    /// A `record` that is gone needs no news.
    pub(crate) fn send(&self, output: &mut impl Write) {
        _ = serde_json::to_string(self).map(|line| writeln!(output, "{line}").and_then(|()| output.flush()));
    }

    /// The next one; `None` once the visitor has ended.
    pub fn receive(input: &mut impl BufRead) -> Option<Self> {
        serde_json::from_str(&input.lines().next()?.ok()?).ok()
    }
}
