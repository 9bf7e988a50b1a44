//! Starting, steering and ending the process's one recording.

pub mod ambient;
mod api;
pub mod attach;
mod command;
mod control;
mod drain_thread;
mod fork;
mod lifecycle;
mod link;
mod output;
mod server;
mod signals;
mod state;
mod steering;

pub use api::{Session, SessionBuilder};
pub use command::{
    AfterCommand, Command, LATE_WAITS, NEEDS_SAMPLES, PARTLY_SAMPLED, Status, parse_command, reply,
};
pub use control::{
    filter_allows, name_thread, note, set_allocations, set_calls, set_filter, set_runtime_name, snapshot,
};
pub use fork::{after_fork_in_child, after_fork_in_parent, before_fork};
pub use lifecycle::follow_filter;
pub use link::{
    announce_end, announce_failed_exec, announce_launch, ask_for_plan, is_attached, variable_for_children,
};
pub use server::{add_command, listen, serve_port, wake_by_command};
pub use steering::command_versions;
