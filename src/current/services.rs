//! What the session does for the layers below it, which cannot import it.

use std::sync::OnceLock;

use crate::shared::arena::Arena;
use crate::shared::word::Key;

#[derive(Clone, Copy)]
pub(crate) struct Services {
    /// Starts the recording, if it is armed.
    pub(crate) start_if_armed: fn(),
    /// Stops every wait for `record`, if that has ended.
    pub(crate) check_on_record: fn(&Arena),
    /// Brings the switches in line with the commands that `record` has been given.
    pub(crate) obey_commands: fn(),
    /// Tells the drain whose calls a cell counts, and says whether it could.
    pub(crate) define_cell: fn(u32, Key) -> bool,
}

static SERVICES: OnceLock<Services> = OnceLock::new();

pub(crate) fn provide(services: Services) {
    SERVICES.get_or_init(|| services);
}

/// Until a recording is asked for, there is nothing for them to do.
pub(crate) fn get() -> &'static Services {
    SERVICES.get().unwrap_or(
        const {
            &Services {
                start_if_armed: || {},
                check_on_record: |_| {},
                obey_commands: || {},
                define_cell: |_, _| false,
            }
        },
    )
}
