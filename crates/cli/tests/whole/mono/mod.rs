//! Tests of mono.
