//! What producers and the drain share. The drain may be in another process, so it trusts nothing
//! that it reads here to be in range.

pub(crate) mod arena;
pub(crate) mod entry;
pub(crate) mod handoff;
pub(crate) mod request;
pub(crate) mod ring;
pub(crate) mod slots;
pub(crate) mod table;
pub(crate) mod text;
pub(crate) mod word;
