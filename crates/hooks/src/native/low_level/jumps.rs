//! `longjmp` and the `ucontext` functions.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use libc::ucontext_t;
use ringtrace::unstable::hook::{abandon_hook, guard};
use ringtrace_trace::Exit;

use super::processor::{self, Call, JUMP_ROTATION, JUMP_STACK_POINTER};
use super::{coroutines, depth_without_inlined, unwind};
use crate::native::next::Next;
use crate::native::shielded;

/// Defines functions that show their arguments to an observer and then jump to the real ones.
macro_rules! intercept {
    ($($name:ident $symbol:literal => $observer:ident,)*) => {
        $(mod $name {
            use super::*;

            pub(super) static NEXT: Next = Next::in_libc($symbol);

            extern "C" fn observe(call: &mut Call) -> usize {
                // SAFETY: the arguments are those that the program gave to this function.
                shielded(|| unsafe { $observer(call) });
                NEXT.address()
            }

            #[unsafe(naked)]
            #[cfg_attr(not(test), unsafe(no_mangle))]
            unsafe extern "C" fn $name() {
                processor::observed!(observe)
            }
        })*

        pub(super) fn start() {
            $($name::NEXT.address();)*
        }
    };
}

intercept! {
    longjmp c"longjmp" => before_longjmp,
    _longjmp c"_longjmp" => before_longjmp,
    siglongjmp c"siglongjmp" => before_longjmp,
    __longjmp_chk c"__longjmp_chk" => before_longjmp,
    makecontext c"makecontext" => before_makecontext,
    setcontext c"setcontext" => before_setcontext,
    swapcontext c"swapcontext" => before_swapcontext,
}

/// The stack pointer in a `jmp_buf`, XORed with the secret.
///
/// # Safety
/// `buffer` is a `jmp_buf`.
unsafe fn scrambled_target(buffer: usize) -> usize {
    // SAFETY: the word lies among its saved registers.
    unsafe { ((buffer + JUMP_STACK_POINTER) as *const usize).read() }.rotate_right(JUMP_ROTATION)
}

/// The secret has no fixed place, so it is worked out from a `jmp_buf` whose stack pointer is known.
#[cold]
fn find_secret() -> usize {
    #[unsafe(naked)]
    extern "C" fn save(buffer: &mut [usize; 40]) -> usize {
        processor::stack_pointer_of_setjmp!()
    }
    let mut buffer = [0; _];
    // SAFETY: it is large enough for a `jmp_buf`, and `save` has made it one.
    save(&mut buffer) ^ unsafe { scrambled_target(buffer.as_ptr() as usize) }
}

/// The stack pointer that a jump to `buffer` restores.
///
/// # Safety
/// `buffer` is a `jmp_buf`.
unsafe fn target_of(buffer: usize) -> usize {
    // Relaxed: every thread would find the same value.
    static SECRET: AtomicUsize = AtomicUsize::new(0);
    if SECRET.load(Relaxed) == 0 {
        SECRET.store(find_secret(), Relaxed);
    }
    // SAFETY: the caller's promise.
    SECRET.load(Relaxed) ^ unsafe { scrambled_target(buffer) }
}

unsafe fn before_longjmp(call: &mut Call) {
    // SAFETY: the first argument is a `jmp_buf`.
    let to = unsafe { target_of(call.arguments[0]) };
    // A signal handler that interrupted a hook may be jumping out of it for good.
    if guard().is_none() && signal_frame().is_some_and(|frame| !(call.caller().sp..frame).contains(&to)) {
        // SAFETY: the jump leaves the handler, and with it the hook under it.
        unsafe {
            super::patch::abandon_slow_path();
            abandon_hook();
        }
    }
    let Some(mut guard) = guard() else { return };
    crate::malloc::abandon_request();
    let from = coroutines::switch(&mut guard, call.caller().sp, to);
    unwind(&mut guard, from, to, Exit::Unseen);
    // A function that calls `setjmp` is never inlined, so whatever was inlined into it is over too.
    let depth = depth_without_inlined(guard.frames(), to);
    guard.close_above(depth, Exit::Unseen);
}

/// Where the frames of the innermost signal handler begin. `None` outside one; 0 if that is not known.
#[cold]
fn signal_frame() -> Option<usize> {
    type Visit = extern "C" fn(*mut c_void, &mut Search) -> c_int;
    unsafe extern "C" {
        fn _Unwind_Backtrace(visit: Visit, search: &mut Search) -> c_int;
        fn _Unwind_GetIPInfo(context: *mut c_void, was_interrupted: &mut c_int) -> usize;
        fn _Unwind_GetCFA(context: *mut c_void) -> usize;
    }
    #[repr(C)]
    struct Search {
        stack_pointer: usize,
        was_interrupted: c_int,
        address: usize,
    }
    extern "C" fn visit(context: *mut c_void, search: &mut Search) -> c_int {
        // SAFETY: the unwinder passes a valid context.
        search.address = unsafe { _Unwind_GetIPInfo(context, &mut search.was_interrupted) };
        if search.was_interrupted == 0 {
            // SAFETY: as above.
            search.stack_pointer = unsafe { _Unwind_GetCFA(context) };
        }
        // Anything but 0 ends the walk.
        search.was_interrupted
    }
    let mut search = Search { stack_pointer: 0, was_interrupted: 0, address: 0 };
    // SAFETY: the callback and its data belong together.
    unsafe { _Unwind_Backtrace(visit, &mut search) };
    // A walk that reaches the thread's first frame ends at address 0.
    if search.was_interrupted != 0 { Some(search.stack_pointer) } else { (search.address != 0).then_some(0) }
}

unsafe fn before_setcontext(call: &mut Call) {
    // SAFETY: the argument is a context.
    switch_context(call, unsafe { &*(call.arguments[0] as *const ucontext_t) });
}

unsafe fn before_swapcontext(call: &mut Call) {
    // Swapping a context with itself goes nowhere, whatever it held.
    if call.arguments[0] != call.arguments[1] {
        // SAFETY: the argument is a context.
        switch_context(call, unsafe { &*(call.arguments[1] as *const ucontext_t) });
    }
}

fn switch_context(call: &Call, target: &ucontext_t) {
    if let Some([_, _, start, end]) =
        processor::spare_registers_at(target, coroutine_entry as *const () as usize)
    {
        coroutines::add(start..end);
    }
    if let Some(mut guard) = guard() {
        let to = processor::stack_pointer_of(target);
        let from = coroutines::switch(&mut guard, call.caller().sp, to);
        unwind(&mut guard, from, to, Exit::Unseen);
    }
}

/// Puts [`coroutine_entry`] in the function's place. glibc would follow `uc_link` unobserved.
unsafe fn before_makecontext(call: &mut Call) {
    // SAFETY: the argument is a context, which `makecontext` is about to write to.
    let context = unsafe { &mut *(call.arguments[0] as *mut ucontext_t) };
    let stack = context.uc_stack.ss_sp as usize;
    let function = std::mem::replace(&mut call.arguments[1], coroutine_entry as *const () as usize);
    let values = [function, context.uc_link as usize, stack, stack.wrapping_add(context.uc_stack.ss_size)];
    processor::set_spare_registers(context, values);
}

#[unsafe(naked)]
unsafe extern "C" fn coroutine_entry() {
    processor::run_coroutine!(coroutine_exit)
}

/// Does what glibc does when a context's function returns.
unsafe extern "C" fn coroutine_exit(link: *const ucontext_t, stack: usize) -> ! {
    shielded(|| coroutines::remove(stack));
    // SAFETY: the program gave `link` as the context to go on with.
    unsafe { libc::exit(if link.is_null() { 0 } else { libc::setcontext(link) }) }
}
