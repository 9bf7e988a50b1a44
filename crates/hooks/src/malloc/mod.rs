//! The allocator hooks.
