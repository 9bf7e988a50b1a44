//! `sample`: a stack of each thread for every period of CPU time that it uses.
//!
//! The clocks send the signal that glibc reserves for `setuid`. A program cannot block it, catch it
//! or wait for it, so threads that block every signal are sampled too, and `SIGPROF` stays free.

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::{io, ptr};

use libc::{siginfo_t, ucontext_t};
use ringtrace::unstable::control::{ambient, note};
use ringtrace::unstable::hook::{Key, Unseen, emit_sample, prepare_sampling, untraced};
use ringtrace::unstable::os::{call_on_stack, warn};
use ringtrace::unstable::sample::is_inside_tracer;
use ringtrace::unstable::unwind::Registers;
use ringtrace_trace::MethodId;

use super::{signal_stacks, timers};
use crate::native::shielded;
use crate::own_heap;
use crate::sampling::owner::{self, Frames};
use crate::sampling::{self, registers_of};

pub(super) const SIGNAL: c_int = 33;
const MAX_FRAMES: usize = 2048;
const STACK_BYTES: usize = 128 << 10;
const STACK_COUNT: usize = 256;

/// The handler moves to one of these stacks, since the interrupted one may be a coroutine's and
/// nearly full. Each is an address, or `TAKEN`, or 0 until so many handlers have run at once.
static STACKS: [AtomicUsize; STACK_COUNT] = [const { AtomicUsize::new(0) }; STACK_COUNT];
const TAKEN: usize = 1;
/// Relaxed: set before the handler that reads it is installed.
static GLIBC_HANDLER: AtomicUsize = AtomicUsize::new(0);

pub(super) fn start() {
    ambient::on_start(|| _ = shielded(|| untraced(update)));
    ambient::after_change(|| {
        if rate().is_some() != timers::are_running() {
            shielded(update);
        }
    });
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
    ambient::sample_rate().filter(|_| !crate::host::is_mono())
}

pub(crate) fn update() {
    static INSTALLED: OnceLock<Result<(), String>> = OnceLock::new();
    let Some(rate) = rate() else { return timers::stop() };
    if !timers::are_in_use() {
        // In a forked child, the threads that had taken stacks are gone. No handler can be running.
        STACKS.iter().for_each(|stack| _ = stack.compare_exchange(TAKEN, 0, Relaxed, Relaxed));
    }
    let installed = INSTALLED.get_or_init(|| install().map_err(|error| error.to_string())).clone();
    signal_stacks::make_room();
    if let Err(why) = installed.and_then(|()| timers::start(rate).map_err(|error| error.to_string())) {
        // `record` says it on its own standard error, and leaves the program's alone.
        if !ambient::is_under_record() {
            warn(format_args!("cannot take samples: {why}"));
        }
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

pub(super) fn is_installed() -> bool {
    GLIBC_HANDLER.load(Relaxed) != 0
}

/// Runs `work` while no sample can arrive on this thread. glibc's functions refuse to block the signal.
pub(super) fn with_samples_blocked<T>(work: impl FnOnce() -> T) -> T {
    let (samples, mut before) = (1u64 << (SIGNAL - 1), 0u64);
    // SAFETY: the pointers are valid or null, and the last argument is the size of a mask.
    let change = |how: c_int, new: *const u64, old: *mut u64| unsafe {
        libc::syscall(libc::SYS_rt_sigprocmask, how, new, old, size_of::<u64>())
    };
    change(libc::SIG_BLOCK, &samples, &mut before);
    let result = work();
    change(libc::SIG_SETMASK, &before, ptr::null_mut());
    result
}

/// The address of fresh memory for a stack. It is safe in a signal handler, which an `mmap` that the
/// program has replaced may not be.
pub(super) fn map_stack(size: usize) -> Option<usize> {
    let (access, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: a new private mapping disturbs nothing.
    let address =
        shielded(|| unsafe { libc::syscall(libc::SYS_mmap, 0usize, size, access, kind, -1, 0usize) })?;
    (address != -1).then_some(address as usize)
}

/// glibc sets its handler for the signal when it is first asked for a thread, and would replace ours
/// then. It does so before it looks at the request, so one that cannot be met is enough.
fn make_glibc_set_its_handler() {
    extern "C" fn nothing(_: *mut c_void) -> *mut c_void {
        ptr::null_mut()
    }
    // SAFETY: the attributes are initialized before they are used. Were a thread made, it would end.
    unsafe {
        let (mut thread, mut attributes) = std::mem::zeroed();
        libc::pthread_attr_init(&mut attributes);
        libc::pthread_attr_setguardsize(&mut attributes, usize::MAX / 2);
        libc::pthread_attr_setdetachstate(&mut attributes, libc::PTHREAD_CREATE_DETACHED);
        libc::pthread_create(&mut thread, &attributes, nothing, ptr::null_mut());
        libc::pthread_attr_destroy(&mut attributes);
    }
}

fn install() -> io::Result<()> {
    let is_handled = |action: &Action| action.handler > libc::SIG_IGN;
    if !is_handled(&exchange_action(None)?) {
        make_glibc_set_its_handler();
    }
    let glibc = exchange_action(None)?;
    if !is_handled(&glibc) {
        return Err(io::Error::other("the C library does not reserve signal 33 as glibc does"));
    }
    if own_heap::has_thread_sanitizer() {
        // It must be told to ignore the stacks, which cannot be done in the handler.
        STACKS.iter().for_each(|stack| stack.store(own_heap::map(STACK_BYTES) as usize, Relaxed));
    }
    GLIBC_HANDLER.store(glibc.handler, Relaxed);
    // With every signal blocked, no handler of the program's can jump out of ours.
    let flags = glibc.flags | (libc::SA_SIGINFO | libc::SA_RESTART | libc::SA_ONSTACK) as u64;
    exchange_action(Some(&Action { handler: on_signal as *const () as usize, flags, mask: !0, ..glibc }))
        .map(drop)
}

unsafe extern "C" fn on_signal(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes a description of the signal.
    if !sampling::is_from_clock(unsafe { &*info }) {
        type Handler = unsafe extern "C" fn(c_int, *mut siginfo_t, *mut c_void);
        // SAFETY: this is glibc's handler, given what the kernel would have given it.
        return unsafe {
            std::mem::transmute::<usize, Handler>(GLIBC_HANDLER.load(Relaxed))(signal, info, context)
        };
    }
    // The C library may be patched, and the handler's calls to it are not the program's.
    let (was_in_tracer, _unseen) = (is_inside_tracer(), Unseen::new());
    // Pairs with the store below: the stack's previous user is done with it.
    let free = STACKS.iter().map(|slot| (slot, slot.swap(TAKEN, Acquire))).find(|&(_, it)| it != TAKEN);
    let mapped = free.and_then(|(slot, stack)| {
        let stack = if stack == 0 { map_stack(STACK_BYTES) } else { Some(stack) };
        if stack.is_none() {
            slot.store(0, Relaxed);
        }
        Some((slot, stack?))
    });
    let Some((slot, stack)) = mapped else {
        // SAFETY: the kernel passes both.
        return unsafe { take_without_stack(&*info, &*context.cast()) };
    };
    // SAFETY: the stack is ours and aligned, the kernel passes both pointers, and `take_sample` does not unwind.
    unsafe {
        call_on_stack((stack + STACK_BYTES) as _, &mut || {
            take_sample(&*info, &*context.cast(), was_in_tracer)
        });
    }
    // Pairs with the swap above.
    slot.store(stack, Release);
}

/// The time still counts, though not under its callers.
#[cold]
#[inline(never)]
fn take_without_stack(signal: &siginfo_t, context: &ucontext_t) {
    let ip = registers_of(context).ip;
    let frames = [Key::method(MethodId::NONE), Key::address(ip)];
    shielded(|| sampling::on_signal(signal, |weight| emit_sample(&frames, ip as u64, weight)));
}

#[inline(never)]
fn take_sample(signal: &siginfo_t, context: &ucontext_t, was_in_tracer: bool) {
    let take = |weight| {
        let start = registers_of(context);
        // Clearing them would take longer than most walks.
        let mut keys = [MaybeUninit::uninit(); MAX_FRAMES + 1];
        keys[MAX_FRAMES].write(Key::method(owner::tracer()));
        let mut stack = Stack { keys: &mut keys, outermost: MAX_FRAMES };
        let is_tracers = owner::walk_program(start, was_in_tracer, &mut stack);
        let frames = &stack.keys[stack.outermost..MAX_FRAMES + usize::from(is_tracers)];
        // SAFETY: every key from the outermost on has been written.
        let frames = unsafe { std::slice::from_raw_parts(frames.as_ptr().cast::<Key>(), frames.len()) };
        // In a stub, that is the place which it stands for.
        let address = frames.last().and_then(|key| key.as_address()).unwrap_or(start.ip);
        emit_sample(frames, address as u64, weight);
    };
    shielded(|| sampling::on_signal(signal, take));
}

/// The program's frames, which are filled in backwards from `MAX_FRAMES`.
struct Stack<'a> {
    keys: &'a mut [MaybeUninit<Key>; MAX_FRAMES + 1],
    outermost: usize,
}

impl Frames for Stack<'_> {
    fn push(&mut self, frame: Registers) -> bool {
        self.outermost -= 1;
        // In a stack that was cut, the outermost frame stays unnamed and stands for the rest.
        let has_room = self.outermost > 0;
        self.keys[self.outermost].write(if has_room {
            Key::address(frame.ip)
        } else {
            Key::method(MethodId::NONE)
        });
        has_room
    }

    fn clear(&mut self) {
        self.outermost = MAX_FRAMES;
    }
}
