//! What producers and the drain share. The drain may be in another process, so it trusts nothing
//! that it reads here to be in range, and no address is ever kept here.

pub(crate) mod address;
pub(crate) mod arena;
pub(crate) mod commands;
pub(crate) mod counts;
pub(crate) mod entry;
pub(crate) mod handoff;
mod header;
pub(crate) mod hub;
pub(crate) mod index;
mod mailbox;
pub(crate) mod notice;
pub(crate) mod request;
mod rest;
pub(crate) mod ring;
pub(crate) mod slots;
mod stock;
mod store;
pub(crate) mod table;
pub(crate) mod text;
pub mod visit;
pub(crate) mod word;
