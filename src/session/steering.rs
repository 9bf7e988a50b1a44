//! Obeying the commands that `record` shows in the hub.
//!
//! No thread of ours waits for them. With `--port`, each hook looks at the hub's version of the commands
//! before it does anything else, so a command holds for the next event of every process.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use super::link;
use super::state::{Change, with_state};
use crate::recorder::{self, on_own_stack};
use crate::shared::commands::Commands;

/// The version that has been obeyed. Relaxed: the switches that it stands for are too.
static OBEYED: AtomicU64 = AtomicU64::new(0);
/// Only a hint, so relaxed: what it stands for is under the recording's lock.
static IS_RUNG: AtomicBool = AtomicBool::new(false);
static ANSWER: OnceLock<fn()> = OnceLock::new();

/// If `record` takes commands: the version that it has shown, and the one that has been obeyed. While they
/// differ, a probe must ask whether calls are on.
pub fn command_versions() -> Option<[&'static AtomicU64; 2]> {
    link::get().filter(|link| link.hub.port().is_some()).map(|link| [link.hub.commands_word(), &OBEYED])
}

/// For a new hub, whose versions have nothing to do with the last one's.
pub(super) fn forget_commands() {
    OBEYED.store(0, Relaxed);
}

/// Has the next look for commands run `answer` first. Safe in a signal handler that has not interrupted the tracer.
pub(super) fn ring_bell(answer: fn()) {
    ANSWER.get_or_init(|| answer);
    IS_RUNG.store(true, Relaxed);
}

pub(super) fn obey_commands() {
    if IS_RUNG.load(Relaxed) && !recorder::is_inside_tracer() && IS_RUNG.swap(false, Relaxed) {
        ANSWER.get().inspect(|answer| recorder::on_large_stack(answer));
    }
    let Some(link) = link::get().filter(|link| link.hub.commands_version() != OBEYED.load(Relaxed)) else {
        return;
    };
    // This thread, or one that is frozen, may hold a lock that is needed below.
    if recorder::is_inside_tracer() || recorder::is_world_stopped() {
        return;
    }
    on_own_stack(|| {
        with_state(|state| {
            let version = link.hub.commands_version();
            if let Some(commands) = link.hub.read_commands(version).as_deref().and_then(Commands::parse) {
                let obeyed = std::mem::replace(&mut state.obeyed, commands.clone());
                commands.calls.since(&obeyed.calls).inspect(|&&on| state.change(Change::Calls(on)));
                commands
                    .allocations
                    .since(&obeyed.allocations)
                    .inspect(|&&on| state.change(Change::Allocations(on)));
                commands
                    .filter
                    .since(&obeyed.filter)
                    .inspect(|&filter| state.change(Change::Filter(filter.clone())));
            }
            OBEYED.store(version, Relaxed);
        });
    });
}
