//! What was written against a release, or by it, keeps working: Rust programs and traces. The C API, the
//! commands and the JSON are held by `crates/cli/tests/whole/released`.

mod additions;
mod items;
mod program;
#[path = "../support/mod.rs"]
mod support;
mod traces;
