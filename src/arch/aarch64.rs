//! 64-bit Arm.

use std::arch::asm;

pub(crate) const COUNTER_SOURCE: Option<&str> = None;
pub(crate) const CODE_ALIGNMENT: usize = 4;
pub(crate) const DWARF_IP_SP_BP: [u16; 3] = [30, 31, 29];
pub(crate) const PERF_REGISTERS: &[u32] = &[29, 30, 31, 32];
pub(crate) const SIGNAL_IP_SP_BP: [usize; 3] = [568, 560, 544];
pub(crate) const SIGNAL_LINK: Option<usize> = Some(552);

#[inline(always)]
pub(crate) fn unsigned(mut address: usize) -> usize {
    // SAFETY: this is `xpaclri`, which changes only that register, and does nothing on older processors.
    unsafe { asm!("hint #7", inout("x30") address, options(pure, nomem, nostack, preserves_flags)) };
    address
}

#[inline(always)]
pub(crate) fn counter() -> u64 {
    let ticks;
    // SAFETY: Linux lets every program read it, and answers itself on processors that would get it wrong.
    unsafe { asm!("mrs {}, cntvct_el0", out(reg) ticks, options(nomem, nostack, preserves_flags)) };
    ticks
}

#[inline(always)]
pub(crate) fn fenced_counter() -> u64 {
    // SAFETY: it only waits.
    unsafe { asm!("isb", options(nostack, preserves_flags)) };
    counter()
}

/// Whether it would pay here has not been measured.
pub(crate) fn prefetch_once<T>(_place: &T) {}

/// The architecture has one counter for all cores, at a fixed rate.
pub(crate) fn counter_is_steady() -> bool {
    true
}

#[inline(always)]
pub(crate) fn ip_sp_bp() -> [usize; 3] {
    let (ip, sp, bp);
    // SAFETY: it only copies registers. Overwriting `x30` makes the function save its return address first.
    unsafe {
        asm!(
            "adr x30, .", "mov x9, sp", "mov x10, x29",
            out("x30") ip, out("x9") sp, out("x10") bp,
            options(nomem, preserves_flags),
        );
    }
    [ip, sp, bp]
}

/// # Safety
/// The word must be readable.
#[inline(always)]
pub(crate) unsafe fn load(address: usize) -> usize {
    let word;
    // SAFETY: the caller's promise.
    unsafe {
        asm!("ldr {}, [{}]", lateout(reg) word, in(reg) address, options(nostack, readonly, preserves_flags))
    };
    word
}

macro_rules! weak_symbols {
    ($($function:ident = $symbol:literal;)*) => {$(
        pub(crate) fn $function() -> usize {
            let address;
            // SAFETY: the slot of a weak symbol holds its address, or null.
            unsafe {
                asm!(
                    concat!(".weak ", $symbol),
                    concat!("adrp {0}, :got:", $symbol),
                    concat!("ldr {0}, [{0}, :got_lo12:", $symbol, "]"),
                    out(reg) address,
                    options(pure, nomem, nostack, preserves_flags),
                );
            }
            address
        }
    )*};
}

weak_symbols! {
    dl_find_object = "_dl_find_object";
    annotate_benign_race = "AnnotateBenignRaceSized";
    single_threaded_flag = "__libc_single_threaded";
}

/// Calls `work` with the stack pointer at `top`. Debuggers and unwinders see through the switch.
///
/// # Safety
/// As on x86-64.
pub unsafe fn call_on_stack(top: *mut u8, mut work: &mut dyn FnMut()) {
    extern "C" fn call(work: &mut &mut dyn FnMut()) {
        work();
    }
    #[unsafe(naked)]
    unsafe extern "C" fn switch(work: &mut &mut dyn FnMut(), top: *mut u8) {
        std::arch::naked_asm!(
            ".cfi_startproc",
            "stp x29, x30, [sp, #-16]!",
            ".cfi_def_cfa_offset 16",
            ".cfi_offset x29, -16",
            ".cfi_offset x30, -8",
            "mov x29, sp",
            ".cfi_def_cfa_register x29",
            "mov sp, x1",
            "bl {}",
            "mov sp, x29",
            "ldp x29, x30, [sp], #16",
            ".cfi_def_cfa sp, 0",
            ".cfi_restore x29",
            ".cfi_restore x30",
            "ret",
            ".cfi_endproc",
            sym call,
        )
    }
    // SAFETY: the caller's promise.
    unsafe { switch(&mut work, top) }
}

/// # Safety
/// As for that system call.
#[inline(always)]
pub(crate) unsafe fn system_call(number: i64, [a, b, c, d]: [usize; 4]) -> i64 {
    let result;
    // SAFETY: the caller's promise. The instruction overwrites only `x0`.
    unsafe {
        asm!(
            "svc #0",
            in("x8") number, inlateout("x0") a => result, in("x1") b, in("x2") c, in("x3") d,
            options(nostack, preserves_flags),
        );
    }
    result
}
