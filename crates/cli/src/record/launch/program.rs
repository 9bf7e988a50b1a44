//! The running program. `record` stands in for it: signals go on to it, and its fate is `record`'s.

use std::ffi::c_int;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;
use std::{fs, io};

use libc::pid_t;
use ringtrace::Ending;

use super::inherited;
use super::signals::{self, Signal};
use super::witness::Witness;

/// How long a wait goes on without looking at the children. SIGCHLD ends it sooner.
const LOOK_AGAIN: Duration = Duration::from_secs(1);

pub struct Program {
    pid: pid_t,
    /// Once it has ended: its status as a shell gives it.
    status: Option<u8>,
    is_reaped: bool,
    witness: Option<Witness>,
    /// The signal by which job control has asked the job to stop.
    asked_to_stop: Option<c_int>,
    /// Whether `record` has had a SIGINT, such as that of Ctrl-C.
    was_interrupted: bool,
    died_of_interrupt: bool,
}

/// Starts the program with the signal mask, dispositions and streams that `record` was given.
///
/// From here on every signal is blocked, in this thread and in those that it starts. No other thread
/// may be running with signals unblocked, or they would go to it rather than to the program.
pub fn spawn(command: &mut Command) -> io::Result<Program> {
    let mask = signals::change_mask(libc::SIG_BLOCK, &signals::all());
    // Left ignored, it would discard the status.
    let ignores_sigchld = signals::is_ignored(libc::SIGCHLD);
    signals::set_ignored(libc::SIGCHLD, false);
    let witness = Witness::start().ok();
    let forget_earlier_signals = witness.as_ref().map(Witness::forgetter).transpose()?;
    let prepare = move || {
        forget_earlier_signals.iter().for_each(|forget| forget());
        inherited::restore();
        signals::set_ignored(libc::SIGCHLD, ignores_sigchld);
        signals::change_mask(libc::SIG_SETMASK, &mask);
        Ok(())
    };
    // SAFETY: `prepare` makes only system calls that are safe in a forked child.
    let pid = unsafe { command.pre_exec(prepare) }.spawn()?.id() as pid_t;
    Ok(Program {
        pid,
        status: None,
        is_reaped: false,
        witness,
        asked_to_stop: None,
        was_interrupted: false,
        died_of_interrupt: false,
    })
}

/// Has descendants whose parent ends become this process's children. Call it before [`spawn`].
pub fn adopt_orphans() -> io::Result<()> {
    // SAFETY: it sets a flag of this process.
    match unsafe { libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1 as libc::c_ulong) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

impl Program {
    pub fn pid(&self) -> u32 {
        self.pid as u32
    }

    /// Passes signals on until the program has ended, and gives its status as a shell does.
    ///
    /// The program is left a zombie, so that the drain can see how it ended.
    pub fn wait(&mut self) -> io::Result<u8> {
        loop {
            if let Some(status) = self.status {
                return Ok(status);
            }
            match changed_child(Some(self.pid), libc::WEXITED)? {
                Some(change) => _ = self.note_end(&change),
                None => self.pass_on_a_signal(),
            }
        }
    }

    /// As [`wait`](Self::wait), but after [`adopt_orphans`] it goes on until every descendant has ended.
    /// Once the program has ended, signals go to the adopted processes.
    ///
    /// Every child is reaped as it ends, the program too. `before_reaping` is told its pid and its end.
    pub fn wait_for_descendants(&mut self, mut before_reaping: impl FnMut(u32, Ending)) -> io::Result<u8> {
        loop {
            match changed_child(None, libc::WEXITED) {
                Ok(Some(change)) => {
                    before_reaping(change.pid as u32, self.note_end(&change));
                    self.reap(change.pid);
                }
                Ok(None) => self.pass_on_a_signal(),
                Err(error) if error.raw_os_error() == Some(libc::ECHILD) => return self.status.ok_or(error),
                Err(error) => return Err(error),
            }
        }
    }

    /// Dies of SIGINT if the program did so at Ctrl-C, or if Ctrl-C came after the program's end.
    ///
    /// A shell shows that as status 130. Only that way does it know to end a loop or script too.
    pub fn die_if_interrupted(self) {
        let came_late = signals::take(&signals::only(libc::SIGINT), Duration::ZERO).is_some();
        if came_late || self.was_interrupted && self.died_of_interrupt {
            drop(self);
            signals::submit_to(libc::SIGINT);
        }
    }

    fn note_end(&mut self, change: &Change) -> Ending {
        let (number, has_exited) = (change.status as u8, change.code == libc::CLD_EXITED);
        if change.pid == self.pid && self.status.is_none() {
            self.status = Some(if has_exited { number } else { 128 + number });
            self.died_of_interrupt = !has_exited && change.status == libc::SIGINT;
            // A Ctrl-C that the program answered by exiting has not come after its end.
            self.was_interrupted |= signals::take(&signals::only(libc::SIGINT), Duration::ZERO).is_some();
        }
        if has_exited { Ending::Exited(number) } else { Ending::Killed(number) }
    }

    fn reap(&mut self, child: pid_t) {
        self.is_reaped |= child == self.pid;
        // SAFETY: no status is asked for.
        unsafe { libc::waitpid(child, std::ptr::null_mut(), libc::WNOHANG) };
    }

    /// Waits a while for a signal, and does with it what would have happened without `record`.
    fn pass_on_a_signal(&mut self) {
        // Until the program stops, the terminal is still its own and its rings still need draining.
        let may_stop = |_: &mut c_int| {
            self.status.is_some() || matches!(changed_child(Some(self.pid), libc::WSTOPPED), Ok(Some(_)))
        };
        if let Some(number) = self.asked_to_stop.take_if(may_stop) {
            signals::submit_to(number);
        }
        let Some(signal) = signals::take(&signals::all(), LOOK_AGAIN) else { return };
        match signal.number {
            libc::SIGCHLD => return,
            // These are about `record`'s own output and its own processor time.
            _ if signal.sender == std::process::id() as pid_t => return,
            libc::SIGXCPU if signal.is_from_kernel => return,
            libc::SIGTSTP | libc::SIGTTIN | libc::SIGTTOU => self.asked_to_stop = Some(signal.number),
            libc::SIGCONT => self.asked_to_stop = None,
            libc::SIGINT => self.was_interrupted = true,
            _ => {}
        }
        let went_to_group = self.went_to_group(signal);
        for child in if self.status.is_none() { vec![self.pid] } else { children() } {
            // SAFETY: neither call has preconditions.
            let has_got_it = went_to_group && unsafe { libc::getpgid(child) == libc::getpgrp() };
            // A stop discards a pending SIGCONT, but not the witness's copy of it, which is then stale.
            let is_stopped = || matches!(changed_child(Some(child), libc::WSTOPPED), Ok(Some(_)));
            let has_got_it = has_got_it && !(signal.number == libc::SIGCONT && is_stopped());
            // A signal that a child sends to its parent does not go back to it.
            if !has_got_it && signal.sender != child {
                signal.send_to(child);
            }
        }
    }

    fn went_to_group(&mut self, signal: Signal) -> bool {
        let answer = self.witness.as_ref().and_then(|witness| {
            let went_to_group = witness.also_got(signal)?;
            // If the group was signalled again meanwhile, the witness may have got both as one.
            while went_to_group
                && !signals::is_queued(signal.number)
                && let Some(again) = signals::take(&signals::only(signal.number), Duration::ZERO)
            {
                witness.also_got(again)?;
            }
            Some(went_to_group)
        });
        answer.unwrap_or_else(|| {
            self.witness = None;
            // The terminal, at least, always signals the whole group.
            signal.is_from_kernel
        })
    }
}

/// Reaps the program, so that its use of time and memory counts as ours.
impl Drop for Program {
    fn drop(&mut self) {
        if !self.is_reaped {
            self.reap(self.pid);
        }
    }
}

/// A child's end or stop, in the terms of `waitid`.
struct Change {
    pid: pid_t,
    code: c_int,
    status: c_int,
}

/// A change of the kind `event` in `child`, or in any child. It neither waits nor reaps.
fn changed_child(child: Option<pid_t>, event: c_int) -> io::Result<Option<Change>> {
    let (which, id) = child.map_or((libc::P_ALL, 0), |pid| (libc::P_PID, pid as libc::id_t));
    // SAFETY: zeros are a valid place for the result, and stay there if nothing has changed.
    unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        if libc::waitid(which, id, &mut info, event | libc::WNOHANG | libc::WNOWAIT) != 0 {
            return Err(io::Error::last_os_error());
        }
        let change = Change { pid: info.si_pid(), code: info.si_code, status: info.si_status() };
        Ok((change.pid != 0).then_some(change))
    }
}

/// This process's children, but for the witness. `waitid` fails for every other process.
fn children() -> Vec<pid_t> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let processes = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    processes.filter(|&pid| changed_child(Some(pid), libc::WEXITED).is_ok()).collect()
}
