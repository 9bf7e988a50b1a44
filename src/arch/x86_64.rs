//! x86-64.

use std::arch::asm;
use std::arch::x86_64::{__cpuid, _MM_HINT_NTA, _mm_lfence, _mm_prefetch, _rdtsc};

/// The kernel's name for the cycle counter as a clock source, if it takes the kernel to say that the counter is sound.
pub(crate) const COUNTER_SOURCE: Option<&str> = Some("tsc");
/// What the address of every instruction is a multiple of.
pub(crate) const CODE_ALIGNMENT: usize = 1;
/// The numbers that unwind tables have for the return address, stack pointer and frame pointer.
pub(crate) const DWARF_IP_SP_BP: [u16; 3] = [16, 7, 6];
/// The numbers that perf events have for the frame pointer, any link register, the stack pointer and the next instruction.
pub(crate) const PERF_REGISTERS: &[u32] = &[6, 7, 8];
/// Where the kernel saves the next instruction, stack pointer and frame pointer in a signal frame, from the handler's stack pointer.
pub(crate) const SIGNAL_IP_SP_BP: [usize; 3] = [168, 160, 120];
/// The same for the link register.
pub(crate) const SIGNAL_LINK: Option<usize> = None;

/// A return address without the signature that the processor may have put into it.
#[inline(always)]
pub(crate) fn unsigned(address: usize) -> usize {
    address
}

/// The cycle counter. It is not ordered with the loads before it.
#[inline(always)]
pub(crate) fn counter() -> u64 {
    // SAFETY: every x86-64 processor has the instruction, and it touches no memory.
    unsafe { _rdtsc() }
}

/// The cycle counter, read only after every earlier instruction has finished.
#[inline(always)]
pub(crate) fn fenced_counter() -> u64 {
    // SAFETY: SSE2 is part of x86-64.
    unsafe { _mm_lfence() };
    counter()
}

/// Starts to fetch a cache line that will be read once, so that this core does not keep it.
#[inline(always)]
pub(crate) fn prefetch_once<T>(place: &T) {
    // SAFETY: SSE is part of x86-64, and a hint changes no memory.
    unsafe { _mm_prefetch::<_MM_HINT_NTA>(std::ptr::from_ref(place).cast()) };
}

/// Whether the processor, or the hypervisor for it, says that the counter never changes its rate.
pub(crate) fn counter_is_steady() -> bool {
    const POWER_LEAF: u32 = 0x8000_0007;
    __cpuid(0x8000_0000).eax >= POWER_LEAF && __cpuid(POWER_LEAF).edx & 1 << 8 != 0
}

#[inline(always)]
pub(crate) fn ip_sp_bp() -> [usize; 3] {
    let (ip, sp, bp);
    // SAFETY: it only copies registers. Fixed outputs keep `rbp` from being one of them.
    unsafe {
        asm!(
            "lea rax, [rip]", "mov rcx, rsp", "mov rdx, rbp",
            out("rax") ip, out("rcx") sp, out("rdx") bp,
            options(nomem, preserves_flags),
        );
    }
    [ip, sp, bp]
}

/// Reads a word that may belong to any frame, so that neither the compiler nor a sanitizer minds.
///
/// # Safety
/// The word must be readable.
#[inline(always)]
pub(crate) unsafe fn load(address: usize) -> usize {
    let word;
    // SAFETY: the caller's promise.
    unsafe {
        asm!("mov {}, [{}]", lateout(reg) word, in(reg) address, options(nostack, readonly, preserves_flags))
    };
    word
}

/// Defines functions that give the address of a symbol, or 0 if nothing defines it. Only assembly can ask
/// for a weak symbol, and `dlsym` might lock or allocate.
macro_rules! weak_symbols {
    ($($function:ident = $symbol:literal;)*) => {$(
        pub(crate) fn $function() -> usize {
            let address;
            // SAFETY: the slot of a weak symbol holds its address, or null.
            unsafe {
                asm!(
                    concat!(".weak ", $symbol), concat!("mov {}, [rip + ", $symbol, "@GOTPCREL]"), out(reg) address,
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
/// Below `top`, which is aligned to 16 bytes, there is a stack that nothing else uses. `work` does not unwind.
pub unsafe fn call_on_stack(top: *mut u8, mut work: &mut dyn FnMut()) {
    extern "C" fn call(work: &mut &mut dyn FnMut()) {
        work();
    }
    #[unsafe(naked)]
    unsafe extern "C" fn switch(work: &mut &mut dyn FnMut(), top: *mut u8) {
        std::arch::naked_asm!(
            ".cfi_startproc",
            "push rbp",
            ".cfi_adjust_cfa_offset 8",
            ".cfi_offset rbp, -16",
            "mov rbp, rsp",
            ".cfi_def_cfa_register rbp",
            "mov rsp, rsi",
            "call {}",
            "leave",
            ".cfi_def_cfa rsp, 8",
            "ret",
            ".cfi_endproc",
            sym call,
        )
    }
    // SAFETY: the caller's promise.
    unsafe { switch(&mut work, top) }
}

/// Makes a system call without the C library, whose `syscall` may be patched and would count ours. It gives
/// the kernel's own result, and leaves `errno` alone.
///
/// # Safety
/// As for that system call.
#[inline(always)]
pub(crate) unsafe fn system_call(number: i64, [a, b, c, d]: [usize; 4]) -> i64 {
    let result;
    // SAFETY: the caller's promise. The instruction overwrites only these registers.
    unsafe {
        asm!(
            "syscall",
            inlateout("rax") number => result, in("rdi") a, in("rsi") b, in("rdx") c, in("r10") d,
            lateout("rcx") _, lateout("r11") _, options(nostack, preserves_flags),
        );
    }
    result
}

/// Puts a note of type `$kind` into the file, by which another process can find `$function`, stripped or not.
#[cfg(not(ringtrace_off))]
macro_rules! note_of_function {
    ($kind:expr, $function:path) => {
        std::arch::global_asm!(
            ".pushsection .text.ringtrace_visit, \"ax\", @progbits",
            "2: jmp {function}",
            ".popsection",
            ".pushsection .note.ringtrace, \"a\", @note",
            ".balign 4",
            ".long 10, 4, {kind}",
            ".asciz \"ringtrace\"",
            ".balign 4",
            ".long 2b - .",
            ".popsection",
            kind = const $kind,
            function = sym $function,
        );
        // A linker takes from a library only the objects that something needs.
        #[used]
        static KEEPS_THE_NOTE: u8 = 0;
    };
}
#[cfg(not(ringtrace_off))]
pub(crate) use note_of_function;
