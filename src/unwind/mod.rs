//! Native stacks without frame pointers.
//!
//! A row of `.eh_frame` is boiled down to one word (`rule`, `tables`) and kept (`known`, `cache`), so a step
//! is a lookup and two loads. [`Unwinder`] avoids most steps too, by reusing the previous stack.
//! Only x86-64 and Arm are understood; elsewhere stacks are empty.

mod cache;
mod foreign;
mod known;
mod memory;
mod owner;
mod reuse;
mod rule;
mod stubs;
mod tables;
#[cfg(all(test, any(target_arch = "x86_64", target_arch = "aarch64")))]
mod tests;
mod walk;

pub use foreign::ForeignTables;
pub use known::notice_unloads;
pub use owner::{Frames, Owners};
pub(crate) use reuse::Unwinder;
pub use stubs::map_stubs;
pub use tables::function_range;
pub use walk::{StackFrame, walk};
