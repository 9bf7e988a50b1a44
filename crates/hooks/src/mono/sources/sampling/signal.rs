//! Mono's sampling signal, and our handler in front of Mono's.

use std::ffi::{c_int, c_void};
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

use libc::siginfo_t;
use ringtrace::unstable::hook::Unseen;
use ringtrace::unstable::sample::is_inside_tracer;

use super::{async_flag, timers};
use crate::mono::api::profiler::Profiler;
use crate::mono::api::{file_holding, symbol};
use crate::mono::sources::signal_local::{Signal, SignalLocal};
use crate::native::shielded;
use crate::sampling;

type Handler = unsafe extern "C" fn(c_int, *mut siginfo_t, *mut c_void);

/// The real-time signals that had no handler when Mono's first thread started.
static FREE_SIGNALS: OnceLock<Vec<c_int>> = OnceLock::new();
/// The signal, and the handler that Mono gave it.
static MONOS: OnceLock<(c_int, Handler)> = OnceLock::new();

/// Mono has no way to ask which signal it samples with. It takes a free real-time one late in its
/// start-up, well after those with which it suspends threads. Only during init, and only once.
pub(super) fn watch_for_handler() {
    let profiler = Profiler::new();
    profiler.thread_started(|_| {
        let is_free = |&signal: &c_int| action(signal).sa_sigaction == libc::SIG_DFL;
        FREE_SIGNALS.get_or_init(|| (libc::SIGRTMIN()..=libc::SIGRTMAX()).filter(is_free).collect());
    });
    profiler.runtime_initialized(|| {
        let file_base = |code| Some(file_holding(code)?.dli_fbase);
        let runtime =
            symbol(c"mono_profiler_create").and_then(|function| file_base(function.as_ptr().cast_const()));
        let handlers =
            FREE_SIGNALS.get().into_iter().flatten().map(|&signal| (signal, action(signal).sa_sigaction));
        let taken: Vec<_> = handlers
            .filter(|&(_, handler)| runtime.is_some() && file_base(handler as _) == runtime)
            .collect();
        if let [(signal, handler)] = taken[..] {
            // SAFETY: it is a handler in Mono's code, and Mono installs all of its own with `SA_SIGINFO`.
            MONOS.get_or_init(|| (signal, unsafe { std::mem::transmute::<usize, Handler>(handler) }));
        }
    });
}

fn action(signal: c_int) -> libc::sigaction {
    // SAFETY: zeros are a valid action, and the call only reads the current one into it.
    unsafe {
        let mut action = std::mem::zeroed();
        libc::sigaction(signal, null(), &raw mut action);
        action
    }
}

/// Puts our handler in front of Mono's, and gives the signal. For one of Mono's threads, before any
/// clock runs.
pub(super) fn take_over() -> Result<c_int, &'static str> {
    let &(signal, _) = MONOS.get().ok_or("the signal with which this Mono samples was not found")?;
    if !async_flag::locate(|| raise_here(signal)) {
        return Err("this Mono keeps the state of its threads in an unknown way, so a sample could abort it");
    }
    let ours = libc::sigaction { sa_sigaction: on_signal as Handler as usize, ..action(signal) };
    // SAFETY: the flags and the mask stay Mono's, and the handler has the signature that they imply.
    match unsafe { libc::sigaction(signal, &raw const ours, null_mut()) } {
        0 => Ok(signal),
        _ => Err("the handler of Mono's sampling signal could not be replaced"),
    }
}

/// Returns once the handler has run on this thread, even if the host has blocked the signal.
fn raise_here(signal: c_int) {
    // SAFETY: the sets are initialised before use, the signal has a handler, and the mask is put back.
    unsafe {
        let (mut only, mut before) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigemptyset(&raw mut only);
        libc::sigaddset(&raw mut only, signal);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &raw const only, &raw mut before);
        libc::raise(signal);
        libc::pthread_sigmask(libc::SIG_SETMASK, &raw const before, null_mut());
    }
}

unsafe extern "C" fn on_signal(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    let Some(&(_, monos_handler)) = MONOS.get() else { return };
    // SAFETY: the kernel passes a description of the signal.
    let (description, was_in_tracer) = (unsafe { &*info }, is_inside_tracer());
    // Mono and the C library may be patched, and the handler's calls to them are not the program's.
    let _unseen = Unseen::new();
    let is_from_clock = sampling::is_from_clock(description);
    let take = |weight| {
        SignalLocal::current().signal.set(Signal { weight: weight as u32, is_from_clock, was_in_tracer });
        // SAFETY: this is Mono's handler, given what the kernel would have given it.
        async_flag::while_cleared(|| unsafe { monos_handler(signal, info, context) });
    };
    if is_from_clock {
        shielded(|| sampling::on_signal(description, take));
    } else {
        // Where both kinds of clock run, only ours count, or the same time would count twice.
        take(usize::from(!timers::are_running()));
    }
}
