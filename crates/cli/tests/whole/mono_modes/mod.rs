//! Tests of mono_modes.
