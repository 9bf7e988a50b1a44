//! Readers and writers of Mono's aotprofile and MLPD files.
//!
//! A part of the `ringtrace` program, with no stable interface of its own.

pub mod aot;
pub mod mlpd;

/// `1 method`, `2 methods`.
fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

use ringtrace_trace::slot;
