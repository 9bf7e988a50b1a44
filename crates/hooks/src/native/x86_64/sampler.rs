//! `sample`: a stack of each thread for every period of CPU time that it uses.
//!
//! The timers send the signal that glibc reserves for `setuid`. A program cannot block it, catch it
//! or wait for it, so threads that block every signal are sampled too, and `SIGPROF` stays free.

use std::arch::asm;
use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::{io, ptr};

use libc::{siginfo_t, ucontext_t};
use ringtrace::unstable::control::{ambient, note};
use ringtrace::unstable::hook::{Key, emit_sample, prepare_sampling, untraced};
use ringtrace::unstable::os::warn;
use ringtrace::unstable::unwind::{Registers, unwind_from};
use ringtrace_trace::MethodId;

use super::timers;
use crate::native::shielded;

pub(super) const SIGNAL: c_int = 33;
const MAX_FRAMES: usize = 2048;
/// The kernel checks CPU timers once a tick, so one signal may stand for several periods.
const MAX_PERIODS_A_SIGNAL: c_int = 1000;
const STACK_BYTES: usize = 128 << 10;
const STACK_COUNT: usize = 256;

/// The handler moves to one of these stacks, since the interrupted one may be a coroutine's and
/// nearly full. Pages are touched only as needed. Relaxed: set before there is a timer.
static STACKS: AtomicUsize = AtomicUsize::new(0);
static IS_STACK_TAKEN: [AtomicBool; STACK_COUNT] = [const { AtomicBool::new(false) }; STACK_COUNT];
/// Relaxed: set before the handler that reads it is installed.
static GLIBC_HANDLER: AtomicUsize = AtomicUsize::new(0);

pub(super) fn start() {
    ambient::on_start(|| _ = shielded(|| untraced(update)));
    // A recording begins with its first event, and here there would be none.
    if rate().is_some() {
        prepare_sampling();
        // Another library's constructor may have begun it before there was a hook.
        if !timers::are_in_use() {
            update();
        }
    }
}

/// Samples a second, if this module is to take them. In Mono, the managed sampler does.
fn rate() -> Option<u32> {
    ambient::options()?.sample_hz.filter(|_| !crate::host::is_mono())
}

pub(crate) fn update() {
    static INSTALLED: OnceLock<Result<(), String>> = OnceLock::new();
    let Some(rate) = rate() else { return timers::stop() };
    if !timers::are_in_use() {
        // In a fork child, the threads that held these are gone. No handler can be running.
        IS_STACK_TAKEN.iter().for_each(|is_taken| is_taken.store(false, Relaxed));
    }
    let installed = INSTALLED.get_or_init(|| install().map_err(|error| error.to_string())).clone();
    if let Err(why) = installed.and_then(|()| timers::start(rate).map_err(|error| error.to_string())) {
        warn(format_args!("cannot take samples: {why}"));
        note(true, format!("Samples could not be taken: {why}."));
    }
}

/// `struct sigaction` as the kernel has it; glibc's function refuses this signal.
#[repr(C)]
#[derive(Default)]
struct Action {
    handler: usize,
    flags: u64,
    restorer: usize,
    mask: u64,
}

fn exchange_action(new: Option<&Action>) -> io::Result<Action> {
    let mut old = Action::default();
    let new = new.map_or(ptr::null(), ptr::from_ref);
    // SAFETY: both pointers are null or valid, and the last argument is the size of a mask.
    match unsafe { libc::syscall(libc::SYS_rt_sigaction, SIGNAL, new, &raw mut old, size_of::<u64>()) } {
        0 => Ok(old),
        _ => Err(io::Error::last_os_error()),
    }
}

fn install() -> io::Result<()> {
    let is_handled = |action: &Action| action.handler > libc::SIG_IGN;
    if !is_handled(&exchange_action(None)?) {
        // glibc sets its handler when the first thread is made, and would replace ours then.
        _ = ringtrace::unstable::hook::spawn_untraced("ringtrace", || ())?.join();
    }
    let glibc = exchange_action(None)?;
    if !is_handled(&glibc) {
        return Err(io::Error::other("the C library is not glibc"));
    }
    let (access, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: a new private mapping disturbs nothing.
    let stacks = unsafe {
        libc::mmap(ptr::null_mut(), STACK_BYTES * STACK_COUNT, access, kind | libc::MAP_NORESERVE, -1, 0)
    };
    if stacks == libc::MAP_FAILED {
        return Err(io::Error::last_os_error());
    }
    STACKS.store(stacks as usize, Relaxed);
    GLIBC_HANDLER.store(glibc.handler, Relaxed);
    // With every signal blocked, no handler of the program's can jump out of ours.
    let flags = glibc.flags | (libc::SA_SIGINFO | libc::SA_RESTART | libc::SA_ONSTACK) as u64;
    exchange_action(Some(&Action { handler: on_signal as *const () as usize, flags, mask: !0, ..glibc }))
        .map(drop)
}

/// The start of a `siginfo_t` from a timer.
#[repr(C)]
struct TimerSignal {
    header: [c_int; 4],
    timer: c_int,
    overruns: c_int,
}

unsafe extern "C" fn on_signal(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes a description of the signal.
    if unsafe { (*info).si_code } != libc::SI_TIMER {
        type Handler = unsafe extern "C" fn(c_int, *mut siginfo_t, *mut c_void);
        // SAFETY: this is glibc's handler, given what the kernel would have given it.
        return unsafe {
            std::mem::transmute::<usize, Handler>(GLIBC_HANDLER.load(Relaxed))(signal, info, context)
        };
    }
    // Pairs with the store below: the stack's previous user is done with it.
    let Some(index) = IS_STACK_TAKEN.iter().position(|is_taken| !is_taken.swap(true, Acquire)) else {
        // The time still counts, though not under its callers.
        // SAFETY: the kernel passes both, and the signal is a timer's.
        let (signal, context) = unsafe { (&*info.cast(), &*context.cast::<ucontext_t>()) };
        let ip = context.uc_mcontext.gregs[libc::REG_RIP as usize] as usize;
        return emit(signal, &[Key::method(MethodId::NONE), Key::address(ip)], ip);
    };
    // SAFETY: the stack is ours and aligned, and the call preserves `r12`.
    unsafe {
        asm!(
            "mov r12, rsp",
            "mov rsp, {top}",
            "call {take}",
            "mov rsp, r12",
            top = in(reg) STACKS.load(Relaxed) + (index + 1) * STACK_BYTES,
            take = sym take_sample,
            in("rdi") info,
            in("rsi") context,
            out("r12") _,
            clobber_abi("C"),
        );
    }
    // Pairs with the swap above.
    IS_STACK_TAKEN[index].store(false, Release);
}

extern "C" fn take_sample(signal: &TimerSignal, context: &ucontext_t) {
    let register = |name: c_int| context.uc_mcontext.gregs[name as usize] as usize;
    let (ip, sp, bp) = (register(libc::REG_RIP), register(libc::REG_RSP), register(libc::REG_RBP));
    shielded(|| {
        let mut addresses = [0; MAX_FRAMES];
        let depth = unwind_from(Registers { ip, sp, bp }, &mut addresses);
        // In a stack that was cut, the outermost frame stays unnamed and stands for the rest.
        let mut frames = [Key::method(MethodId::NONE); MAX_FRAMES];
        let named = &addresses[..depth.min(MAX_FRAMES - 1)];
        for (frame, &address) in frames[..depth].iter_mut().rev().zip(named) {
            *frame = Key::address(address);
        }
        emit(signal, &frames[..depth], ip);
    });
}

fn emit(signal: &TimerSignal, frames: &[Key], ip: usize) {
    for _ in 0..=signal.overruns.clamp(0, MAX_PERIODS_A_SIGNAL) {
        emit_sample(frames, ip as u64);
    }
}
