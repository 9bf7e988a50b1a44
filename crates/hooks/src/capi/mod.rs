//! The functions of `include/ringtrace.h`, which says what each does and what it must be given.

mod control;
mod definitions;
mod events;
mod handles;
mod status;

pub(crate) use handles::watch_forks;
