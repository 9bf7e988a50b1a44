//! Plans how to patch the functions of an x86-64 ELF file in place, and assembles the stubs.
//!
//! A function's entry and each of its exits become a jump to a stub, which runs a probe and the
//! instructions that the jump displaced. No return address ever changes. This crate only works on
//! bytes: the caller supplies the probes, maps the stubs and writes the edits.
//!
//! | Stage | Modules |
//! |---|---|
//! | Read the file | `elf`, `unwind`, `hooks` |
//! | Find everywhere that control can arrive | `sweep`, `shape`, `references`, `parts`, `padding` |
//! | Understand one function | `body`, `indirect` |
//! | Choose what moves | `doors`, `search`, `first_call`, `copies` |
//! | Keep the result | `layout`, `recipe`, `plan` |
//! | Make code for one address | `assemble`, `code`, `describe` |

#![forbid(unsafe_code)]

mod assemble;
mod bits;
mod body;
mod code;
mod copies;
mod coverage;
mod describe;
mod doors;
mod elf;
mod first_call;
mod hooks;
mod indirect;
mod layout;
mod padding;
mod parts;
mod plan;
mod planner;
mod recipe;
mod references;
mod search;
mod shape;
mod sweep;
mod unwind;

pub use assemble::{Assembly, Edit};
pub use code::{Code, Probes};
pub use coverage::{Coverage, Function, Reason, Refusal};
pub use describe::{Origin, StubDescription, describe_stubs};
pub use plan::Plan;
pub use planner::plan;
