//! The Mono profiler module.
