//! Finds a thread that can call the loader and `malloc`, since it is inside neither.

use std::collections::HashSet;
use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::{anyhow, bail, ensure};
use ringtrace::unstable::collect::says_gone;
use ringtrace_trace::WaitKind;

use super::ptrace::Thread;
use super::sleeper::{DELICATE, has_children, is_delicate};
use crate::image::Loaded;
use crate::process::{Process, live_threads, state_of};
use crate::refusal::why_denied;
use crate::walker::Walker;

/// How long a thread may take to stop. It may be waiting for a disk.
const STOP_PATIENCE: Duration = Duration::from_secs(1);
/// A blocked thread that was found unfit is left alone for so many rounds, since each stop restarts its timeout.
const ROUNDS_OF_PEACE: u32 = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Role {
    Program,
    /// It may be holding a lock that the loader needs, unless it only began the thread or only waits.
    CLibrary,
    Tracer,
    /// The loader, an allocator, or the way back from a signal handler.
    Forbidden,
}

/// `stack` is innermost first.
fn is_safe(stack: &[Role], is_waiting: bool) -> bool {
    let inner =
        stack.iter().take_while(|role| is_waiting && matches!(role, Role::CLibrary | Role::Tracer)).count();
    let rest = &stack[inner..];
    // Only `_start` lies below the C library's frames that began the thread.
    let below_c_library =
        rest.iter().skip_while(|role| **role != Role::CLibrary).filter(|role| **role != Role::CLibrary);
    let runs_of_c_library = rest.chunk_by(|a, b| a == b).filter(|run| run[0] == Role::CLibrary).count();
    !stack.contains(&Role::Forbidden)
        && (is_waiting || stack.first() == Some(&Role::Program))
        && below_c_library.count() <= 1
        && runs_of_c_library <= 1
}

pub(super) struct Search {
    roles: Vec<(Range<u64>, Role)>,
    /// Then nothing tells its `malloc` from the rest of it.
    has_own_allocator: bool,
    /// Those that were unfit while blocked, or that had something else against them.
    passed_over: HashSet<u32>,
    round: u32,
    /// Until then, no thread is stopped whose system call might end early for it.
    careful_until: Instant,
}

impl Search {
    pub(super) fn new(process: &Process, careful_until: Instant) -> Self {
        let has_malloc = |image: &Loaded| image.find(process, "malloc").is_some();
        let role = |image: &Loaded| match image.name.as_str() {
            _ if image.is_main => Role::Program,
            _ if image.library_entry.is_some() => Role::Tracer,
            "libc.so.6" | "libpthread.so.0" | "linux-vdso.so.1" => Role::CLibrary,
            name if name.starts_with("ld-") || name == "libdl.so.2" || has_malloc(image) => Role::Forbidden,
            _ => Role::Program,
        };
        let roles = process.images.iter().map(|image| (image.start..image.end, role(image))).collect();
        Self {
            roles,
            has_own_allocator: process.main().is_some_and(has_malloc),
            passed_over: HashSet::new(),
            round: 0,
            careful_until,
        }
    }

    /// Has the search try other threads for a while.
    pub(super) fn pass_over(&mut self, thread: u32) {
        self.passed_over.insert(thread);
    }

    /// Stops threads, one at a time, until one is at a safe point. From `anywhere_from` on, any point will do. Gives the
    /// thread, and when it was stopped.
    pub(super) fn find(
        &mut self,
        walker: &mut Walker,
        deadline: Instant,
        anywhere_from: Instant,
    ) -> anyhow::Result<(Thread, Instant)> {
        let (pid, mut is_held_up) = (walker.process.pid, false);
        while Instant::now() < deadline {
            self.round += 1;
            if self.round.is_multiple_of(ROUNDS_OF_PEACE) || Instant::now() >= anywhere_from {
                self.passed_over.clear();
            }
            ensure!(walker.process.is_same_program(), "it has ended, or has started another program");
            // Nobody misses a thread that sleeps, and least of all a helper.
            let mut threads: Vec<_> =
                live_threads(pid).into_iter().map(|id| (state_of(id) != Some('S'), id)).collect();
            threads.sort_by_cached_key(|&(is_busy, id)| (is_busy, has_children(id), id == pid));
            is_held_up = false;
            for (is_busy, id) in threads {
                if !is_busy && self.passed_over.contains(&id) {
                    continue;
                } else if !is_busy && Instant::now() < self.careful_until && is_delicate(id) {
                    is_held_up = true;
                    continue;
                }
                let since = Instant::now();
                let mut thread = match Thread::seize(id) {
                    Err(error)
                        if says_gone(&error) || state_of(id).is_none_or(|state| "ZX".contains(state)) =>
                    {
                        continue;
                    }
                    seized => seized.map_err(|error| anyhow!(why_denied(pid, &error)))?,
                };
                match thread.await_stop(since + STOP_PATIENCE) {
                    Some(true) if self.is_fit(walker, &thread) || since >= anywhere_from => {
                        return Ok((thread, since));
                    }
                    Some(_) if thread.will_restart() => self.pass_over(id),
                    Some(_) => {}
                    None => bail!("its thread {id} does not stop; it may be waiting for a disk"),
                }
            }
            std::thread::sleep(Duration::from_micros(200));
        }
        let wanted = if is_held_up {
            DELICATE
        } else if self.has_own_allocator {
            "it has its own `malloc`, so a thread must be waiting for input or time, and none was"
        } else {
            "each of its threads stayed inside the C library, the loader or a signal handler"
        };
        bail!("no safe point was found: {wanted}. Try again, or start it under `ringtrace record`")
    }

    fn is_fit(&self, walker: &mut Walker, thread: &Thread) -> bool {
        let is_waiting = thread.blocking_call().is_some_and(|call| call.kind != WaitKind::Lock);
        let role = |ip: usize| {
            self.roles.iter().find(|(range, _)| range.contains(&(ip as u64))).map_or(Role::Program, |it| it.1)
        };
        let frames = walker.walk_in_place(thread.frame()).frames;
        let roles: Vec<_> = frames
            .iter()
            .map(|it| if it.is_signal { Role::Forbidden } else { role(it.registers.ip) })
            .collect();
        (is_waiting || !self.has_own_allocator) && is_safe(&roles, is_waiting)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_c_library_may_only_have_begun_the_thread_or_be_waiting() {
        let role = |letter| match letter {
            'c' => Role::CLibrary,
            'o' => Role::Tracer,
            '!' => Role::Forbidden,
            _ => Role::Program,
        };
        // Outermost first.
        for (stack, is_waiting, expected) in [
            ("SccMP", false, true),
            ("ccT", false, true),
            ("J", false, true),
            ("SccMcc", true, true),
            ("ccToc", true, true),
            ("SccMcc", false, false),
            ("SccMo", false, false),
            ("SccMcP", false, false),
            ("ccTcP", false, false),
            ("ccTcPc", true, false),
            ("cc!c", true, false),
            ("SccM!H", false, false),
        ] {
            assert_eq!(
                is_safe(&stack.chars().rev().map(role).collect::<Vec<_>>(), is_waiting),
                expected,
                "{stack}"
            );
        }
    }
}
