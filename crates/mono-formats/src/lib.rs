//! Readers and writers of Mono's aotprofile and MLPD files.
//!
//! A part of the `ringtrace` program, with no stable interface of its own.
