//! Starting, steering and ending the process's one recording.

pub mod ambient;
mod api;
mod control;
mod helper;
mod lifecycle;
pub(crate) mod link;
pub(crate) mod output;
mod process_hooks;
mod server;
mod state;

pub use api::{Session, SessionBuilder};
pub use control::{
    filter_allows, name_thread, note, set_allocations, set_calls, set_filter, set_runtime_name, snapshot,
};
pub(crate) use helper::unmatched_error;
pub use process_hooks::{after_fork_in_child, after_fork_in_parent, around_fork, before_fork};
pub use server::{AfterCommand, Command, add_command, listen, parse_command};
pub(crate) use state::{arena_for_events, current_arena, prepare_table, push_entry, register_site};
