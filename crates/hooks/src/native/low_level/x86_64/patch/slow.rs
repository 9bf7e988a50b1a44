//! The slow paths of probes: Rust code, with every register saved around it.

use std::arch::{asm, naked_asm};
use std::cell::{Cell, UnsafeCell};
use std::mem::offset_of;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicIsize};

use ringtrace::unstable::hook::Guard;
use ringtrace::unstable::os::{MappedVec, zeroed_thread_local};
use ringtrace::unstable::probe::{
    Meter, count_interrupting_call, layout, may_be_own_thread, on_thread_exit, recorder_address,
};
use ringtrace::unstable::unwind::Registers;
use ringtrace_trace::Exit;

use crate::native::low_level::{coroutines, signal_stacks, throws};
use crate::native::shielded;

// The bits of a meter's tag.
/// Its exits are not patched.
pub(super) const COUNTED_ONLY: u32 = 1;
/// It is in a library that the tracer calls.
pub(super) const OF_SYSTEM: u32 = 2;
/// It is the program's own copy of `_Unwind_RaiseException`.
pub(super) const RAISES: u32 = 4;

/// The x87, SSE, AVX, AVX-512 and APX registers, in the mask of `xsave`.
const VECTOR_STATE: u32 = 0x8_00e7;
const STATE_HEADER: usize = 512;
const CANCEL_DEFERRED: i32 = 0;

#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct SavedState([u8; 2688]);

struct Thread {
    /// A place for the vector registers, or 0 if there is none or it is in use. They then go on the stack,
    /// which may be a coroutine's small one.
    free_state: Cell<usize>,
    /// Used only under the guard.
    state: UnsafeCell<MappedVec<SavedState>>,
    /// Whether it has thrown with an unwinder that we do not stand in front of.
    has_thrown: Cell<bool>,
    /// Whether it is the process's first, once `knows_rank` is set.
    is_first: Cell<bool>,
    knows_rank: Cell<bool>,
}

// Zeros are valid for every field, and the cells keep it from being `Sync`.
zeroed_thread_local!(unsafe Thread, "ringtrace_probes");

// Relaxed: these are set before there is any stub.
/// Where a thread's recorder is, from its thread pointer, and where its `Thread` is.
pub(super) static RECORDER: AtomicIsize = AtomicIsize::new(0);
static THREAD: AtomicIsize = AtomicIsize::new(0);
/// Whether the processor has `xsavec`, which passes over the registers that are not in use.
static CAN_COMPACT: AtomicBool = AtomicBool::new(false);

fn thread_pointer() -> usize {
    let pointer;
    // SAFETY: every thread's storage starts with its own address.
    unsafe { asm!("mov {}, fs:[0]", out(reg) pointer, options(nostack, readonly, preserves_flags)) };
    pointer
}

/// Takes back the place for vector registers from a slow path that will never finish.
///
/// # Safety
/// The thread is in no slow path that will go on.
pub(in crate::native) unsafe fn abandon_slow_path() {
    let thread = Thread::current();
    // SAFETY: only a slow path and the thread's exit use it otherwise.
    let state = unsafe { &mut *thread.state.get() };
    if !state.is_full() {
        thread.free_state.set(state.spare_address());
    }
}

/// The error says why probes cannot work here.
pub(super) fn prepare() -> Result<(), String> {
    THREAD.store(
        std::ptr::from_ref(Thread::current()).addr().wrapping_sub(thread_pointer()).cast_signed(),
        Relaxed,
    );
    RECORDER.store(recorder_address().wrapping_sub(thread_pointer()).cast_signed(), Relaxed);
    CAN_COMPACT.store(is_x86_feature_detected!("xsavec"), Relaxed);
    on_thread_exit(|_| {
        Thread::current().free_state.set(0);
        // SAFETY: the hook has the guard, and the thread is in no slow path that will return.
        unsafe { &mut *Thread::current().state.get() }.free();
    });
    is_x86_feature_detected!("xsave").then_some(()).ok_or_else(|| "the processor lacks `xsave`".into())
}

/// The stack of a slow path, from its saved registers up.
#[repr(C)]
struct Saved {
    others: [usize; 8],
    first_argument: usize,
    frame_pointer: usize,
    rax: usize,
    /// Into the stub, or for a leave in place of a `ret`, into the function's caller.
    return_address: usize,
}

/// Defines a routine that calls `$work` with `rax`, the [`Saved`] registers, and whether a hook was interrupted.
/// The program's own `rax` lies just under the return address.
macro_rules! slow_routine {
    ($name:ident, $work:ident) => {
        #[unsafe(naked)]
        pub(super) unsafe extern "C" fn $name() {
            naked_asm!(
                ".cfi_startproc",
                "sub rsp, 8",
                ".cfi_adjust_cfa_offset 8",
                "push rbp",
                ".cfi_adjust_cfa_offset 8",
                ".cfi_offset rbp, -24",
                "mov rbp, rsp",
                ".cfi_def_cfa_register rbp",
                ".irp register, rdi, rsi, rdx, rcx, r8, r9, r10, r11, rbx",
                "push \\register",
                ".endr",
                ".cfi_offset rbx, -96",
                "mov rcx, [rip + {thread}]",
                "mov rbx, fs:[rcx + {free_state}]",
                "mov qword ptr fs:[rcx + {free_state}], 0",
                // From `rbp` less 80 down: the place that was taken, the argument, the cancellation type, and
                // the thread's activity. It is in a hook from here on, or its own calls would come back here.
                "push rbx",
                "push rax",
                "push 0",
                "mov rcx, [rip + {recorder}]",
                "movzx eax, byte ptr fs:[rcx + {activity}]",
                "push rax",
                "mov byte ptr fs:[rcx + {activity}], {in_hook}",
                "test rbx, rbx",
                "jnz 2f",
                "sub rsp, {state_bytes}",
                "and rsp, -64",
                "mov rbx, rsp",
                ".irp word, 0, 1, 2, 3, 4, 5, 6, 7",
                "mov qword ptr [rbx + {header} + 8 * \\word], 0",
                ".endr",
                "2:",
                "and rsp, -16",
                "mov eax, {mask}",
                "xor edx, edx",
                "cmp byte ptr [rip + {can_compact}], 0",
                "je 4f",
                "xsavec64 [rbx]",
                "jmp 5f",
                "4:",
                "xsave64 [rbx]",
                "5:",
                // Cancellation must not unwind through Rust. It is asynchronous around glibc's own system calls.
                "mov edi, {deferred}",
                "lea rsi, [rbp - 96]",
                "call [rip + pthread_setcanceltype@GOTPCREL]",
                "mov rdi, [rbp - 88]",
                "lea rsi, [rbp - 72]",
                "cmp byte ptr [rbp - 104], 0",
                "setne dl",
                "movzx edx, dl",
                "call {work}",
                "mov edi, [rbp - 96]",
                "xor esi, esi",
                "call [rip + pthread_setcanceltype@GOTPCREL]",
                "mov eax, {mask}",
                "xor edx, edx",
                "xrstor64 [rbx]",
                "mov rcx, [rip + {recorder}]",
                "mov eax, [rbp - 104]",
                "mov fs:[rcx + {activity}], al",
                "lea rsp, [rbp - 80]",
                "pop rbx",
                "test rbx, rbx",
                "jz 3f",
                "mov rcx, [rip + {thread}]",
                "mov fs:[rcx + {free_state}], rbx",
                "3:",
                ".irp register, rbx, r11, r10, r9, r8, rcx, rdx, rsi, rdi",
                "pop \\register",
                ".endr",
                "pop rbp",
                ".cfi_def_cfa rsp, 16",
                "pop rax",
                ".cfi_adjust_cfa_offset -8",
                "ret",
                ".cfi_endproc",
                thread = sym THREAD,
                can_compact = sym CAN_COMPACT,
                recorder = sym RECORDER,
                work = sym $work,
                activity = const layout::ACTIVITY,
                in_hook = const layout::IN_HOOK,
                free_state = const offset_of!(Thread, free_state),
                state_bytes = const size_of::<SavedState>(),
                header = const STATE_HEADER,
                deferred = const CANCEL_DEFERRED,
                mask = const VECTOR_STATE,
            )
        }
    };
}

slow_routine!(enter_slowly, enter);
slow_routine!(leave_slowly, leave);

impl Saved {
    fn return_slot(&self) -> usize {
        std::ptr::from_ref(self).addr() + offset_of!(Self, return_address)
    }
}

extern "C" fn enter(meter: &'static Meter, saved: &Saved, is_interrupting: bool) {
    shielded(|| {
        let (stack_pointer, tag) = (saved.return_slot() + 8, meter.tag());
        if is_interrupting {
            return count_interrupting_call(meter);
        }
        // SAFETY: the routine has begun a hook, on a thread that was in none.
        let mut guard = unsafe { Guard::of_probe() };
        if tag & OF_SYSTEM != 0 && may_be_own_thread() || !guard.wants_calls() {
            return;
        }
        if tag & RAISES != 0 {
            Thread::current().has_thrown.set(true);
            // SAFETY: at an entry, the stack pointer points at the return address.
            let ip = unsafe { (stack_pointer as *const usize).read() } - 1;
            let caller = Registers::new(ip, stack_pointer + 8, saved.frame_pointer);
            // SAFETY: the tag says that the function is `_Unwind_RaiseException`.
            guard.set_aside(|| unsafe { throws::note_throw(saved.first_argument, caller) });
        }
        if tag & (COUNTED_ONLY | RAISES) != 0 || guard.must_count(meter) {
            guard.count_call(meter);
            if tag & COUNTED_ONLY != 0 {
                meter.start_counting();
            }
        } else {
            close_ended(&mut guard, stack_pointer, false);
            guard.open_probed(meter, stack_pointer);
            if !is_on_own_stack(stack_pointer) {
                guard.set_ceiling(0);
            }
            provide_state();
        }
    });
}

extern "C" fn leave(above: usize, saved: &Saved, is_interrupting: bool) {
    if !is_interrupting {
        // SAFETY: as in `enter`.
        shielded(|| close_ended(&mut *unsafe { Guard::of_probe() }, saved.return_slot() + above, true));
    }
}

/// Only under the guard, in a thread that is not exiting.
fn provide_state() {
    let thread = Thread::current();
    // SAFETY: the caller has the guard.
    let state = unsafe { &mut *thread.state.get() };
    if state.is_full() && state.grow() {
        // Fresh memory is zeros, as `xrstor` needs the header to be.
        thread.free_state.set(state.spare_address());
    }
}

/// False for a signal stack, and for a coroutine's that lies above the thread's. The C library keeps the
/// storage of every thread but the first at the top of its stack.
fn is_on_own_stack(stack_pointer: usize) -> bool {
    let is_first = || {
        let thread = Thread::current();
        if !thread.knows_rank.replace(true) {
            thread.is_first.set(crate::sampling::this_thread() as u32 == std::process::id());
        }
        thread.is_first.get()
    };
    (stack_pointer < thread_pointer() || is_first()) && !signal_stacks::holds(stack_pointer)
}

/// Ends the probed calls that an event at `stack_pointer` shows to be over, and sets the ceiling.
fn close_ended(guard: &mut Guard, stack_pointer: usize, is_return: bool) {
    // Whatever its address, another stack is taken to lie below the thread's own.
    let height = |pointer| (is_on_own_stack(pointer), pointer);
    let (frames, event) = (guard.frames(), height(stack_pointer));
    let (mut depth, mut ceiling, mut is_exact) = (frames.len(), usize::MAX, false);
    for (index, frame) in
        frames.iter().enumerate().skip(coroutines::floor()).rev().filter(|it| it.1.is_probed())
    {
        let (is_own, pointer) = height(frame.stack_pointer);
        if (is_own, pointer) > event {
            // Addresses cannot tell when the thread is back on its own stack, so every event must ask.
            ceiling = if is_own { pointer } else { 0 };
            break;
        }
        (depth, is_exact) = (index, pointer == stack_pointer);
    }
    let has_returned = is_return && is_exact;
    let exit = if Thread::current().has_thrown.get() { Exit::Exception } else { Exit::Unseen };
    guard.close_above(depth + usize::from(has_returned), exit);
    guard.close_above(depth, Exit::Return);
    guard.set_ceiling(ceiling);
}
