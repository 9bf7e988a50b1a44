//! Functions that only assembly can be. A jump through `x16` may land wherever a call may.

use ringtrace::unstable::unwind::Registers;

#[repr(C)]
pub(in crate::native) struct Call {
    frame_pointer: usize,
    return_address: usize,
    pub(in crate::native) arguments: [usize; 8],
}

impl Call {
    pub(in crate::native) fn caller(&self) -> Registers {
        let stack_pointer = std::ptr::from_ref(self).addr() + size_of::<Self>();
        Registers::new(self.return_address.wrapping_sub(1), stack_pointer, self.frame_pointer)
    }
}

/// Makes a frame of 80 bytes whose top holds the eight registers of the arguments.
macro_rules! save_call {
    () => {
        "stp x29, x30, [sp, #-80]!
        .cfi_def_cfa_offset 80
        .cfi_offset x29, -80
        .cfi_offset x30, -72
        mov x29, sp
        stp x0, x1, [sp, #16]
        stp x2, x3, [sp, #32]
        stp x4, x5, [sp, #48]
        stp x6, x7, [sp, #64]"
    };
}

macro_rules! drop_call {
    () => {
        "ldp x29, x30, [sp], #80
        .cfi_def_cfa_offset 0
        .cfi_restore x29
        .cfi_restore x30"
    };
}

/// Leaves 0 in `x9` unless the library is relocated.
macro_rules! test_relocated {
    () => {
        "adrp x9, :got:environ
        ldr x9, [x9, :got_lo12:environ]"
    };
}

macro_rules! observed {
    ($observe:path) => {
        std::arch::naked_asm!(
            ".cfi_startproc",
            $crate::native::low_level::aarch64::save_call!(),
            "mov x0, sp",
            "bl {}",
            "mov x16, x0",
            "ldp x0, x1, [sp, #16]",
            "ldp x2, x3, [sp, #32]",
            "ldp x4, x5, [sp, #48]",
            "ldp x6, x7, [sp, #64]",
            $crate::native::low_level::aarch64::drop_call!(),
            "br x16",
            ".cfi_endproc",
            sym $observe,
        )
    };
}

macro_rules! with_stack_pointer_if_relocated {
    ($next:path) => {
        std::arch::naked_asm!(
            ".cfi_startproc",
            "mov x1, sp",
            $crate::native::low_level::aarch64::test_relocated!(),
            "cbz x9, 2f",
            "b {}",
            "2:",
            "ret",
            ".cfi_endproc",
            sym $next,
        )
    };
}

macro_rules! return_unless_relocated {
    () => {
        // SAFETY: it only reads a word of the library's own.
        unsafe {
            std::arch::asm!(
                $crate::native::low_level::aarch64::test_relocated!(),
                "cbz x9, {}",
                label { return },
                out("x9") _,
                options(nostack, readonly),
            );
        }
    };
}

macro_rules! with_return_address {
    ($next:path) => {
        std::arch::naked_asm!(".cfi_startproc", "mov x0, x30", "b {}", ".cfi_endproc", sym $next)
    };
}

macro_rules! with_list {
    ($next:path) => {
        std::arch::naked_asm!(
            ".cfi_startproc",
            $crate::native::low_level::aarch64::save_call!(),
            "add x1, sp, #24",
            "bl {}",
            $crate::native::low_level::aarch64::drop_call!(),
            "ret",
            ".cfi_endproc",
            sym $next,
        )
    };
}

macro_rules! stack_pointer_of_setjmp {
    () => {
        std::arch::naked_asm!(
            ".cfi_startproc",
            $crate::native::low_level::aarch64::save_call!(),
            "bl _setjmp",
            "mov x0, sp",
            $crate::native::low_level::aarch64::drop_call!(),
            "ret",
            ".cfi_endproc",
        )
    };
}

macro_rules! run_coroutine {
    ($exit:path) => {
        std::arch::naked_asm!(
            ".cfi_startproc",
            ".cfi_undefined x30",
            // Or the context would pass for a new one whenever it is resumed.
            "mov x20, xzr",
            "blr x21",
            "mov x0, x22",
            "mov x1, x23",
            "bl {}",
            "brk #1",
            ".cfi_endproc",
            sym $exit,
        )
    };
}

macro_rules! sort_system_call {
    ($watches:path, $futex:path, $examine:path, $pass_on:path) => {
        std::arch::naked_asm!(
            ".cfi_startproc",
            "cmp w0, #{futex}",
            "b.ne 2f",
            "adrp x9, {0}",
            "ldrb w9, [x9, :lo12:{0}]",
            "cbz w9, 2f",
            "b {1}",
            "2:",
            ".irp number, {clone}, {clone3}, {prctl}, {seccomp}",
            "cmp w0, #\\number",
            "b.eq 3f",
            ".endr",
            "b {3}",
            "3:",
            "b {2}",
            ".cfi_endproc",
            sym $watches, sym $futex, sym $examine, sym $pass_on,
            futex = const libc::SYS_futex,
            clone = const libc::SYS_clone,
            clone3 = const libc::SYS_clone3,
            prctl = const libc::SYS_prctl,
            seccomp = const libc::SYS_seccomp,
        )
    };
}

macro_rules! next_or_system_call {
    ($next:path, $fail:path) => {
        std::arch::naked_asm!(
            ".cfi_startproc",
            "adrp x16, {0}",
            "ldr x16, [x16, :lo12:{0}]",
            "cbz x16, 2f",
            "br x16",
            "2:",
            "mov w8, w0",
            "mov x0, x1",
            "mov x1, x2",
            "mov x2, x3",
            "mov x3, x4",
            "mov x4, x5",
            "mov x5, x6",
            "svc #0",
            "cmn x0, #4095",
            "b.lo 4f",
            $crate::native::low_level::aarch64::test_relocated!(),
            "cbz x9, 3f",
            "b {1}",
            "3:",
            "mov x0, #-1",
            "4:",
            "ret",
            ".cfi_endproc",
            sym $next,
            sym $fail,
        )
    };
}

pub(in crate::native) use {
    drop_call, next_or_system_call, observed, return_unless_relocated, run_coroutine, save_call,
    sort_system_call, stack_pointer_of_setjmp, test_relocated, with_list, with_return_address,
    with_stack_pointer_if_relocated,
};
