//! The system's calls for signals. `record` blocks them all and takes them one by one, with no handler.

use std::ffi::c_int;
use std::mem::zeroed;
use std::ptr::null_mut;
use std::time::Duration;

use libc::{pid_t, sigset_t};

/// A signal that has been taken.
#[derive(Clone, Copy)]
pub struct Signal {
    pub number: c_int,
    /// 0 for the kernel, and for a process outside this pid namespace.
    pub sender: pid_t,
    pub is_from_kernel: bool,
    /// What `sigqueue` sent with it.
    value: Option<libc::sigval>,
}

impl Signal {
    /// Sends the same signal to a child that has not been reaped.
    pub fn send_to(self, child: pid_t) {
        // SAFETY: sending a signal has no preconditions.
        unsafe {
            match self.value {
                Some(value) => libc::sigqueue(child, self.number, value),
                None => libc::kill(child, self.number),
            }
        };
    }
}

/// Whether every one that is sent arrives. Of any other signal, two that are pending become one.
pub fn is_queued(number: c_int) -> bool {
    number >= libc::SIGRTMIN()
}

pub fn all() -> sigset_t {
    // SAFETY: zeros are a valid set.
    unsafe {
        let mut set = zeroed();
        libc::sigfillset(&mut set);
        set
    }
}

pub fn only(number: c_int) -> sigset_t {
    any_of(&[number])
}

pub fn any_of(numbers: &[c_int]) -> sigset_t {
    // SAFETY: zeros are the empty set.
    unsafe {
        let mut set = zeroed();
        numbers.iter().for_each(|&number| _ = libc::sigaddset(&mut set, number));
        set
    }
}

/// Changes this thread's mask, and gives the previous one.
pub fn change_mask(how: c_int, set: &sigset_t) -> sigset_t {
    // SAFETY: both sets are valid.
    unsafe {
        let mut previous = zeroed();
        libc::pthread_sigmask(how, set, &mut previous);
        previous
    }
}

pub fn is_ignored(number: c_int) -> bool {
    // SAFETY: zeros are a valid place for the action, and none is set.
    unsafe {
        let mut action: libc::sigaction = zeroed();
        libc::sigaction(number, null_mut(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}

/// Has a signal ignored, or gives it its default action.
pub fn set_ignored(number: c_int, is_ignored: bool) {
    // SAFETY: neither disposition runs any code.
    unsafe { libc::signal(number, if is_ignored { libc::SIG_IGN } else { libc::SIG_DFL }) };
}

/// Takes one of the blocked signals in `set`, if one comes in time.
pub fn take(set: &sigset_t, patience: Duration) -> Option<Signal> {
    let timeout = libc::timespec { tv_sec: patience.as_secs() as _, tv_nsec: patience.subsec_nanos().into() };
    // SAFETY: all three pointers are valid, and the fields that are read are plain numbers.
    unsafe {
        let mut info: libc::siginfo_t = zeroed();
        let number = libc::sigtimedwait(set, &mut info, &timeout);
        (number > 0).then(|| Signal {
            number,
            sender: info.si_pid(),
            is_from_kernel: info.si_code > 0,
            value: (info.si_code == libc::SI_QUEUE).then(|| info.si_value()),
        })
    }
}

/// Lets a signal do to this process what it does to one that has not blocked it: stop it, or end it.
pub fn submit_to(number: c_int) {
    // SAFETY: sending a signal has no preconditions.
    unsafe { libc::raise(number) };
    let mask = change_mask(libc::SIG_UNBLOCK, &only(number));
    change_mask(libc::SIG_SETMASK, &mask);
}
