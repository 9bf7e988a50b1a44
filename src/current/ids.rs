//! Hands out the ids of this process's definitions. None is ever reused.

use std::sync::atomic::{AtomicU32, Ordering};

use ringtrace_trace::model::Table;

/// They only hand out numbers, so they are relaxed.
static LAST_IDS: [AtomicU32; Table::COUNT] = [const { AtomicU32::new(0) }; Table::COUNT];

pub(crate) fn next_id(table: Table) -> u32 {
    LAST_IDS[table as usize].fetch_add(1, Ordering::Relaxed) + 1
}
