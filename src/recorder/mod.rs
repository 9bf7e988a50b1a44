//! The producing side: what a traced thread does for each event.

mod counting;
mod counts;
mod endings;
mod gap;
mod guard;
mod hooks;
mod meter;
mod meters;
mod own_stack;
mod own_threads;
pub mod probes;
mod room;
mod sample;
mod thread;
mod unseen;

pub use endings::{abandon_hook, on_thread_exit};
pub(crate) use endings::{leave_parents_ring, prepare_for_threads};
pub(crate) use guard::write_alone;
pub use guard::{Extras, Guard, StackSource, guard};
pub(crate) use hooks::end_metered_span;
pub use hooks::{hook_enter, hook_leave};
pub use meter::Meter;
pub(crate) use meters::{forget_addresses, forget_keys};
pub use own_stack::{on_large_stack, on_own_stack};
pub(crate) use own_threads::is_own_thread_starting;
pub use own_threads::{may_be_own_thread, spawn_untraced, with_own_descriptors};
pub(crate) use room::is_world_stopped;
pub use room::set_world_stopped;
pub use sample::{PreparedNote, emit_sample, is_own_thread, name_sampler, prepare_sampling, wants_samples};
pub(crate) use sample::{Sample, forget_spare_rings, open_spare};
pub(crate) use thread::{Activity, Recorder, review_ring};
pub use thread::{Frame, is_inside_tracer};
pub use unseen::{Unseen, untraced};
