//! Call trees, heap figures and reports from ringtrace events.
//!
//! An [`Analysis`] is a sink that yields a [`Report`], which is plain data; [`write_text`] and
//! [`write_json`] only render it. A [`Selector`] narrows what any sink sees.
//!
//! A part of the `ringtrace` program, with no stable interface of its own.

mod analysis;
mod annotations;
mod authors;
mod calls;
mod caveats;
mod durations;
mod estimate;
#[cfg(feature = "flame")]
pub mod flame;
mod futures;
pub mod heap;
mod json;
mod managed;
mod names;
mod overview;
mod patching;
mod ranking;
mod replay;
mod report;
mod sampled_stacks;
mod samples;
mod section;
mod select;
mod site;
pub mod text;
mod tree;
mod waits;

use ringtrace_trace::slot;

pub use analysis::{Analysis, Both, Config};
pub use calls::PathBudget;
pub use json::write_json;
pub use managed::data::*;
pub use overview::{dropped_problem, notes_of, process_of};
pub use replay::Replay;
pub use report::*;
pub use section::Section;
pub use select::{Scope, Selection, Selector};
pub use text::{Sort, TextOptions, write_text};
pub use tree::{Node, Tree};

/// Adds without overflow: the times and counts of a damaged trace can be anything.
#[inline(always)]
fn add(total: &mut u64, amount: u64) {
    *total = total.saturating_add(amount);
}

fn sum(amounts: impl IntoIterator<Item = u64>) -> u64 {
    amounts.into_iter().fold(0, u64::saturating_add)
}
