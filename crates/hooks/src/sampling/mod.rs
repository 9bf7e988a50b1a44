//! What the native and the managed sampler share: when a thread is sampled, and whose time a sample is.
//!
//! Every thread has a timer of its processor time, which the kernel looks at only once a tick. Where it
//! may, a thread also has a perf event, which keeps any rate but sees only user mode. The timer then
//! accounts for the time that the event has missed.

mod context;
pub(crate) mod owner;
mod pace;
#[cfg_attr(not(target_arch = "x86_64"), path = "no_perf_event.rs")]
mod perf_event;
pub(crate) mod sandbox;
mod thread_clock;
mod timer;

pub(crate) use context::{registers_of, with_registers};
pub(crate) use pace::Pace;
pub(crate) use thread_clock::{around_exec, is_from_clock, on_signal};
pub(crate) use timer::{CpuTimer, this_thread};
