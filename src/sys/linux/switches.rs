//! The kernel's records of when threads leave and regain a processor.

use std::io;

use super::perf::{Attributes, Buffer, Events, USUAL_BYTES, flag};
pub(crate) use crate::sys::waits::{Switch, Turn};

const RECORD_SWITCH: u32 = 14;
const IS_OUT: u64 = 1 << (32 + 13);
const IS_PREEMPTED: u64 = 1 << (32 + 14);

fn attributes(flags: u64) -> Attributes {
    const THREAD_AND_TIME: u64 = 2 | 4;
    const FLAGS: u64 = flag::USER_MODE_ONLY | flag::IDS_ON_EVERY_RECORD | flag::CHOSEN_CLOCK | flag::SWITCHES;
    let mut attributes = Attributes::new(0, FLAGS | flag::INHERITED | flags);
    attributes.sample_type = THREAD_AND_TIME;
    attributes
}

fn open(attributes: &Attributes, thread: u32, bytes: usize) -> io::Result<Vec<Buffer>> {
    attributes.open_all(thread).map(|event| Buffer::of(&event?.1, bytes)).collect()
}

/// For the programs that the calling thread starts from now on, and their descendants.
pub(crate) fn of_children() -> io::Result<Vec<Buffer>> {
    open(&attributes(flag::DISABLED | flag::ENABLED_BY_EXEC), 0, USUAL_BYTES)
}

/// For a thread of this process, and all that it starts from now on. It leaves room for so many `sharers`.
pub(crate) fn of_thread(thread: u32, sharers: usize) -> io::Result<Vec<Buffer>> {
    open(&attributes(0), thread, USUAL_BYTES / sharers.next_power_of_two())
}

/// For another process, once the events are enabled.
pub(crate) fn of_process(pid: u32) -> io::Result<(Events, Vec<Buffer>)> {
    Events::of_process(pid, attributes(0), USUAL_BYTES)
}

/// Takes the switches up to `until_ns`. Gives how many were lost, and the share of the buffer that was in use.
pub(crate) fn read(buffer: &mut Buffer, until_ns: u64, out: &mut Vec<Switch>) -> (u64, f32) {
    let (lost, free) = buffer.read(|record| {
        let (header, ids, time_ns) = (record.word(0), record.word(1), record.word(2));
        let turn = match (header & IS_OUT != 0, header & IS_PREEMPTED != 0) {
            _ if record.kind() != RECORD_SWITCH => return true,
            _ if time_ns > until_ns => return false,
            (false, _) => Turn::Runs,
            (true, false) => Turn::Blocks,
            (true, true) => Turn::IsPreempted,
        };
        out.push(Switch { time_ns, pid: ids as u32, thread: (ids >> 32) as u32, turn });
        true
    });
    // The kernel tells of a loss only with its next record, which may never come. So a full buffer
    // counts as one at once.
    (lost + u64::from(free <= 3 * 8), 1.0 - free as f32 / buffer.bytes() as f32)
}
