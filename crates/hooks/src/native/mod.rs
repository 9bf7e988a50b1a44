//! Hooks for native programs.
