//! Traces built by hand, whose right answers follow from how they are built.

mod adaptive;
mod calls;
mod cores;
mod model;
mod rendering;
mod runtime;
mod selectors;
mod trace;
mod waits;
