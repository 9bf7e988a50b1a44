//! The macros and the layer, seen through a sink.
#![cfg(not(feature = "off"))]

mod adaptive;
mod futures;
#[cfg(feature = "tracing")]
mod layer;
mod meaning;
mod spans;
mod support;
