//! How ringtrace watches a running process, and gets into it and out again.
//!
//! | Part | Modules |
//! |---|---|
//! | Read the process | `process`, `image`, `walker` |
//! | Sample it from outside | `observer` |
//! | Judge whether to go in | `refusal`, `sandbox` |
//! | Go in, and come out | `visitor` |
//!
//! A part of the `ringtrace` program, with no stable interface of its own.
// Some of it serves only what x86-64 alone can do.
#![cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]

mod image;
mod message;
mod observer;
mod process;
mod refusal;
mod sandbox;
#[cfg_attr(not(target_arch = "x86_64"), path = "no_visitor.rs")]
mod visitor;
mod walker;

pub use image::{Loaded, Memory};
pub use message::{Begun, Job, Message, Stubs};
pub use observer::{Observer, Observing};
pub use process::Process;
pub use refusal::check_library_fits;
pub use sandbox::{Instruction, harmful_call};
pub use visitor::visit;
