//! Tests of aot.
