//! Whole programs, traced and read by the real `ringtrace`. One binary, since each takes long to link.

mod aot;
mod attach;
mod compare;
mod docs;
mod export;
mod faults;
mod harm;
mod heap;
mod latency;
mod mono;
mod mono_modes;
mod native;
mod patch;
mod record;
mod released;
mod report;
mod sampling;
mod support;
