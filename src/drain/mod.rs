//! The consuming side: takes words from the rings, gives them ids and times, and feeds the sinks.
//!
//! It runs on a thread of the program, or in `record`. It never calls into a managed runtime
//! and never takes a lock that a traced thread can hold.

mod counted;
mod counts;
mod decode;
mod fan_out;
mod flight;
mod late;
mod names;
mod outputs;
mod own_frames;
mod prune;
mod resident;
mod round;
mod step;
mod unmatched;
mod waits;
mod wishes;

pub(crate) use fan_out::{FanOut, FanOutHandle};
pub use flight::{Flight, Part};
pub use round::{Drain, Setup};
pub use step::{Drained, Step};
pub use unmatched::{unmatched_error, unmatched_patterns};
pub use waits::{Switches, WaitSource};
pub use wishes::{NO_FLIGHT, Wishes};
