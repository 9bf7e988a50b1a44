//! Stops every thread, and finds each instruction at which one will go on.

use std::io;
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

use ringtrace::unstable::attach::Place;
use ringtrace::unstable::collect::says_gone;

use super::borrowed::frame;
use super::ptrace::Thread;
use crate::image::Memory;
use crate::process::{Process, live_threads, state_of};

/// How much of a stack is searched for signal frames, if its end is known and if it is not.
const MAX_STACK_BYTES: u64 = 64 << 20;
const UNKNOWN_STACK_BYTES: u64 = 256 << 10;
/// How long a thread that was too late for the others is waited for, to see that its system call goes on.
const LATE_PATIENCE: Duration = Duration::from_secs(2);

/// All threads but one that is stopped already. They go on when this is dropped.
#[derive(Default)]
pub(super) struct World {
    stopped: Vec<Thread>,
    /// Those that have been asked to stop, and have not yet.
    late: Vec<Thread>,
    /// Where signal frames hold the instruction that their handler returns to, and what that is.
    in_frames: Vec<[u64; 2]>,
}

impl World {
    /// Gives whether all have stopped in time.
    pub(super) fn stop(&mut self, pid: u32, except: u32, patience: Duration) -> io::Result<bool> {
        let (deadline, mut seen) = (Instant::now() + patience, std::collections::HashSet::from([except]));
        loop {
            // A thread may start another until it has stopped.
            for id in live_threads(pid).into_iter().filter(|&id| seen.insert(id)) {
                match Thread::seize(id) {
                    Err(error)
                        if says_gone(&error) || state_of(id).is_none_or(|state| "ZX".contains(state)) => {}
                    seized => self.late.push(seized?),
                }
            }
            // A listing can skip a thread while another ends, so they are counted too.
            if self.late.is_empty() && live_threads(pid).len() <= self.stopped.len() + 1 {
                return Ok(true);
            }
            while let Some(thread) = self.late.last_mut() {
                let Some(is_there) = thread.await_stop(deadline) else { return Ok(false) };
                self.stopped.extend(self.late.pop().filter(|_| is_there));
            }
            if Instant::now() >= deadline {
                return Ok(false);
            }
        }
    }

    /// The places of all threads, `other` too, in order.
    pub(super) fn places(&mut self, process: &Process, other: &Thread) -> Vec<Place> {
        let threads = || self.stopped.iter().chain([other]);
        self.in_frames = threads().flat_map(|thread| signal_frames(process, thread)).collect();
        let places = threads().map(Thread::place).chain(self.in_frames.iter().map(|&[_, place]| place));
        let mut places: Vec<Place> = places.map(|place| [place; 2]).collect();
        places.sort_unstable();
        places.dedup();
        places
    }

    /// Moves the threads as `places` now say. The registers of `other` are only changed, not written.
    pub(super) fn move_threads(&mut self, process: &Process, other: &mut Thread, places: &[Place]) {
        let moved = |from: u64| {
            places.iter().find(|place| place[0] == from && place[1] != from).map(|place| place[1])
        };
        moved(other.place()).inspect(|&to| other.move_to(to));
        // These fail only for a process that has been killed.
        for thread in &mut self.stopped {
            if let Some(to) = moved(thread.place()) {
                thread.move_to(to);
                _ = thread.write_registers(&thread.registers);
            }
        }
        for &[address, from] in &self.in_frames {
            _ = moved(from)
                .zip(process.memory().ok())
                .map(|(to, memory)| memory.write_all_at(&to.to_ne_bytes(), address));
        }
    }

    /// Lets the stopped threads go on.
    pub(super) fn release(&mut self) {
        self.stopped.clear();
    }
}

impl Drop for World {
    fn drop(&mut self) {
        self.release();
        let deadline = Instant::now() + LATE_PATIENCE;
        // In turns, so that one that never stops holds up none of the others.
        while !self.late.is_empty() && Instant::now() < deadline {
            self.late.retain_mut(|thread| thread.await_stop(Instant::now()).is_none());
            std::thread::sleep(Duration::from_micros(200));
        }
    }
}

/// Searches a thread's stack for signal frames, which unwinding would miss behind code that has no tables. One that is
/// stale does no harm: nothing reads it again.
fn signal_frames(process: &Process, thread: &Thread) -> Vec<[u64; 2]> {
    let (mut found, mut searched) = (Vec::new(), Vec::<std::ops::Range<u64>>::new());
    let mut starts = vec![thread.registers.rsp];
    // A handler on an alternate stack may have interrupted another on the thread's own.
    while let Some(start) = starts.pop().filter(|_| searched.len() < 8) {
        if searched.iter().any(|range| range.contains(&start)) {
            continue;
        }
        // The C library keeps a thread's storage at the top of its stack, and the kernel its random bytes at that of the first.
        let tops = [thread.registers.fs_base, process.auxiliary(libc::AT_RANDOM)];
        let length = tops
            .iter()
            .filter_map(|top| top.checked_sub(start))
            .filter(|&length| length < MAX_STACK_BYTES)
            .min();
        let (start, bytes) = (start & !7, process.bytes(start & !7, length.unwrap_or(UNKNOWN_STACK_BYTES)));
        let words: Vec<u64> = bytes.as_chunks().0.iter().map(|&word| u64::from_ne_bytes(word)).collect();
        for (index, words) in words.windows(frame::SEGMENTS + 1).enumerate() {
            // After the return address come the frame's few flags, and a link that is null.
            if words[frame::SEGMENTS] == frame::USUAL_SEGMENTS && words[1] < 8 && words[2] == 0 {
                found.push([
                    start + 8 * (index + frame::NEXT_INSTRUCTION) as u64,
                    words[frame::NEXT_INSTRUCTION],
                ]);
                starts.push(words[frame::STACK_POINTER]);
            }
        }
        searched.push(start..start + bytes.len() as u64);
    }
    found
}
