//! `longjmp` and the `ucontext` functions.

use std::arch::naked_asm;
use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use libc::{REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP, REG_RSP, ucontext_t};
use ringtrace::unstable::hook::{abandon_hook, guard};
use ringtrace_trace::Exit;

use super::{coroutines, depth_without_inlined, unwind};
use crate::native::next::Next;
use crate::native::shielded;

/// The registers of an intercepted call, as they lie on the stack.
#[repr(C)]
struct Call {
    arguments: [usize; 6],
    vector_count: usize,
    return_address: usize,
}

impl Call {
    fn stack_pointer(&self) -> usize {
        std::ptr::from_ref(self).addr() + size_of::<Self>()
    }
}

/// Defines functions that show their arguments to an observer and then jump to the real ones. They
/// leave no frame behind, which a saved context would refer to after it was gone.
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
                naked_asm!(
                    ".cfi_startproc",
                    ".irp register, rax, r9, r8, rcx, rdx, rsi, rdi",
                    "push \\register",
                    ".cfi_adjust_cfa_offset 8",
                    ".endr",
                    "mov rdi, rsp",
                    "call {}",
                    "mov r11, rax",
                    ".irp register, rdi, rsi, rdx, rcx, r8, r9, rax",
                    "pop \\register",
                    ".cfi_adjust_cfa_offset -8",
                    ".endr",
                    "jmp r11",
                    ".cfi_endproc",
                    sym observe,
                )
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

/// Where a `jmp_buf` has the stack pointer. glibc scrambles it: it XORs it with a secret of the
/// process, and rotates the result left.
const STACK_POINTER_OFFSET: usize = 48;
const ROTATION: u32 = 17;

/// The secret has no fixed place, so it is worked out from a `jmp_buf` whose stack pointer is known.
#[unsafe(naked)]
extern "C" fn find_secret() -> usize {
    naked_asm!(
        ".cfi_startproc",
        "sub rsp, {room}",
        ".cfi_adjust_cfa_offset {room}",
        "mov rdi, rsp",
        "call [rip + _setjmp@GOTPCREL]",
        "mov rax, [rsp + {offset}]",
        "ror rax, {rotation}",
        "xor rax, rsp",
        "add rsp, {room}",
        ".cfi_adjust_cfa_offset -{room}",
        "ret",
        ".cfi_endproc",
        // This is the size of a `jmp_buf`, and it also aligns the stack for the call.
        room = const 200,
        offset = const STACK_POINTER_OFFSET,
        rotation = const ROTATION,
    )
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
    // SAFETY: a `jmp_buf` starts with eight saved registers.
    let scrambled = unsafe { ((buffer + STACK_POINTER_OFFSET) as *const usize).read() };
    scrambled.rotate_right(ROTATION) ^ SECRET.load(Relaxed)
}

unsafe fn before_longjmp(call: &mut Call) {
    // SAFETY: the first argument is a `jmp_buf`.
    let to = unsafe { target_of(call.arguments[0]) };
    // A signal handler that interrupted a hook may be jumping out of it for good.
    if guard().is_none() && signal_frame().is_some_and(|frame| !(call.stack_pointer()..frame).contains(&to)) {
        // SAFETY: the jump leaves the handler, and with it the hook under it.
        unsafe {
            super::patch::abandon_slow_path();
            abandon_hook();
        }
    }
    let Some(mut guard) = guard() else { return };
    crate::malloc::abandon_request();
    let from = coroutines::switch(&mut guard, call.stack_pointer(), to);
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
    let register = |name: c_int| target.uc_mcontext.gregs[name as usize] as usize;
    if register(REG_RIP) == coroutine_entry as *const () as usize {
        coroutines::add(register(REG_R14)..register(REG_R15));
    }
    if let Some(mut guard) = guard() {
        let from = coroutines::switch(&mut guard, call.stack_pointer(), register(REG_RSP));
        unwind(&mut guard, from, register(REG_RSP), Exit::Unseen);
    }
}

/// Puts [`coroutine_entry`] in the function's place. glibc would follow `uc_link` unobserved.
unsafe fn before_makecontext(call: &mut Call) {
    // SAFETY: the argument is a context, which `makecontext` is about to write to.
    let context = unsafe { &mut *(call.arguments[0] as *mut ucontext_t) };
    let stack = context.uc_stack.ss_sp as usize;
    // `makecontext` leaves these registers alone, and a new function expects nothing of them.
    for (register, value) in [
        (REG_R12, std::mem::replace(&mut call.arguments[1], coroutine_entry as *const () as usize)),
        (REG_R13, context.uc_link as usize),
        (REG_R14, stack),
        (REG_R15, stack.wrapping_add(context.uc_stack.ss_size)),
    ] {
        context.uc_mcontext.gregs[register as usize] = value as i64;
    }
}

#[unsafe(naked)]
unsafe extern "C" fn coroutine_entry() {
    naked_asm!(
        ".cfi_startproc",
        ".cfi_undefined rip",
        // Replacing the return address keeps the arguments on the stack where they belong.
        "add rsp, 8",
        "call r12",
        "mov rdi, r13",
        "mov rsi, r14",
        "call {}",
        "ud2",
        ".cfi_endproc",
        sym coroutine_exit,
    )
}

/// Does what glibc does when a context's function returns.
unsafe extern "C" fn coroutine_exit(link: *const ucontext_t, stack: usize) -> ! {
    shielded(|| coroutines::remove(stack));
    // SAFETY: the program gave `link` as the context to go on with.
    unsafe { libc::exit(if link.is_null() { 0 } else { libc::setcontext(link) }) }
}
