//! Functions that only assembly can be. Each macro is the body of a naked function.

use ringtrace::unstable::unwind::Registers;

/// The registers of a call that is [`observed`], as they lie on the stack.
#[repr(C)]
pub(in crate::native) struct Call {
    pub(in crate::native) arguments: [usize; 6],
    vector_count: usize,
    padding: usize,
    frame_pointer: usize,
    return_address: usize,
}

impl Call {
    /// As an unwinder would find it.
    pub(in crate::native) fn caller(&self) -> Registers {
        let stack_pointer = std::ptr::from_ref(self).addr() + size_of::<Self>();
        Registers::new(self.return_address.wrapping_sub(1), stack_pointer, self.frame_pointer)
    }
}

/// Shows the [`Call`] to `$observe`, and then jumps to the address that this gives. It leaves no frame behind, which a saved
/// context would refer to after it was gone.
macro_rules! observed {
    ($observe:path) => {
        std::arch::naked_asm!(
            ".cfi_startproc",
            ".irp register, rbp, rbp, rax, r9, r8, rcx, rdx, rsi, rdi",
            "push \\register",
            ".cfi_adjust_cfa_offset 8",
            ".endr",
            "mov rdi, rsp",
            "call {}",
            "mov r11, rax",
            ".irp register, rdi, rsi, rdx, rcx, r8, r9, rax, rbp, rbp",
            "pop \\register",
            ".cfi_adjust_cfa_offset -8",
            ".endr",
            "jmp r11",
            ".cfi_endproc",
            sym $observe,
        )
    };
}

/// Jumps to `$next` with the caller's stack pointer as the second argument. It returns at once if the loader has not yet
/// relocated this library, and so filled in the address of a variable of the C library. Until then, no Rust code can run
/// safely. An ifunc resolver runs while its own library is being relocated, which comes before ours.
macro_rules! with_stack_pointer_if_relocated {
    ($next:path) => {
        std::arch::naked_asm!(
            ".cfi_startproc",
            "lea rsi, [rsp + 8]",
            "cmp qword ptr [rip + environ@GOTPCREL], 0",
            "jne {}",
            "ret",
            ".cfi_endproc",
            sym $next,
        )
    };
}

/// The same test, in an ordinary function.
macro_rules! return_unless_relocated {
    () => {
        // SAFETY: it only reads a word of the library's own.
        unsafe {
            std::arch::asm!(
                "cmp qword ptr [rip + environ@GOTPCREL], 0",
                "je {}",
                label { return },
                options(nostack, readonly),
            );
        }
    };
}

/// Jumps to `$next` with the return address as the first argument.
macro_rules! with_return_address {
    ($next:path) => {
        std::arch::naked_asm!(".cfi_startproc", "mov rdi, [rsp]", "jmp {}", ".cfi_endproc", sym $next)
    };
}

/// Calls `$next` with the first argument, and the address of a list of all the others. Those that come in registers are
/// put below those on the stack.
macro_rules! with_list {
    ($next:path) => {
        std::arch::naked_asm!(
            ".cfi_startproc",
            "pop rax",
            "push r9", "push r8", "push rcx", "push rdx", "push rsi",
            "mov rsi, rsp",
            "push rax",
            ".cfi_def_cfa_offset 48",
            ".cfi_offset rip, -48",
            "call {}",
            "pop rcx",
            "mov [rsp + 32], rcx",
            "add rsp, 32",
            ".cfi_def_cfa_offset 8",
            ".cfi_offset rip, -8",
            "ret",
            ".cfi_endproc",
            sym $next,
        )
    };
}

/// Calls `_setjmp` with the first argument, and gives the stack pointer that this saves.
macro_rules! stack_pointer_of_setjmp {
    () => {
        std::arch::naked_asm!(
            ".cfi_startproc",
            "push rax",
            ".cfi_adjust_cfa_offset 8",
            "call [rip + _setjmp@GOTPCREL]",
            "mov rax, rsp",
            "pop rcx",
            ".cfi_adjust_cfa_offset -8",
            "ret",
            ".cfi_endproc",
        )
    };
}

/// Calls the function in the first spare register, and then `$exit` with the next two.
macro_rules! run_coroutine {
    ($exit:path) => {
        std::arch::naked_asm!(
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
            sym $exit,
        )
    };
}

/// Jumps by the number of a system call: to `$futex` if `$watches` is set, to `$examine` for one that may fork or add a
/// filter, and else to `$pass_on`.
macro_rules! sort_system_call {
    ($watches:path, $futex:path, $examine:path, $pass_on:path) => {
        std::arch::naked_asm!(
            ".cfi_startproc",
            "cmp edi, {futex}",
            "jne 2f",
            "cmp byte ptr [rip + {}], 0",
            "jne {}",
            "2:",
            ".irp number, {fork}, {clone}, {clone3}, {prctl}, {seccomp}",
            "cmp edi, \\number",
            "je {}",
            ".endr",
            "jmp {}",
            ".cfi_endproc",
            sym $watches, sym $futex, sym $examine, sym $pass_on,
            futex = const libc::SYS_futex,
            fork = const libc::SYS_fork,
            clone = const libc::SYS_clone,
            clone3 = const libc::SYS_clone3,
            prctl = const libc::SYS_prctl,
            seccomp = const libc::SYS_seccomp,
        )
    };
}

/// Jumps to the `syscall` whose address is in `$next`. While that is 0 it makes the system call itself, and gives an
/// error to `$fail` if the library is relocated.
macro_rules! next_or_system_call {
    ($next:path, $fail:path) => {
        std::arch::naked_asm!(
            ".cfi_startproc",
            "mov r11, [rip + {}]",
            "test r11, r11",
            "jz 2f",
            "jmp r11",
            "2:",
            "mov rax, rdi",
            "mov rdi, rsi",
            "mov rsi, rdx",
            "mov rdx, rcx",
            "mov r10, r8",
            "mov r8, r9",
            "mov r9, [rsp + 8]",
            "syscall",
            "cmp rax, -4095",
            "jb 3f",
            "mov rdi, rax",
            "mov rax, -1",
            "cmp qword ptr [rip + environ@GOTPCREL], 0",
            "jne {}",
            "3:",
            "ret",
            ".cfi_endproc",
            sym $next,
            sym $fail,
        )
    };
}

pub(in crate::native) use {
    next_or_system_call, observed, return_unless_relocated, run_coroutine, sort_system_call,
    stack_pointer_of_setjmp, with_list, with_return_address, with_stack_pointer_if_relocated,
};
