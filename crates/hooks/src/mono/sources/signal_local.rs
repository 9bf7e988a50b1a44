//! What the sampling signal's handler keeps for each thread.
//!
//! In a shared library `thread_local!` goes through `__tls_get_addr`, which may call `malloc`. So this
//! uses the initial-exec model, which only assembly can ask for.

use std::cell::Cell;

/// All zeros is how it starts.
pub struct SignalLocal {
    /// The index of the thread's id, once the runtime has announced it.
    pub thread: Cell<usize>,
    /// Its processor time at the last signal, and how much of that no sample stands for yet.
    pub account: Cell<(u64, u64)>,
}

#[cfg(all(ringtrace_library, target_arch = "x86_64"))]
std::arch::global_asm!(
    ".pushsection .tbss.ringtrace_mono_sampling,\"awT\",@nobits",
    ".balign {align}",
    ".globl ringtrace_mono_sampling",
    ".hidden ringtrace_mono_sampling",
    ".type ringtrace_mono_sampling,@object",
    "ringtrace_mono_sampling:",
    ".zero {size}",
    ".popsection",
    align = const align_of::<SignalLocal>(),
    size = const size_of::<SignalLocal>(),
);

#[cfg(all(ringtrace_library, target_arch = "x86_64"))]
pub fn with<R>(work: impl FnOnce(&SignalLocal) -> R) -> R {
    let local: *const SignalLocal;
    // SAFETY: this is the ELF sequence for the address of an initial-exec variable. Zeros are a valid
    // value, and the storage lasts as long as the thread.
    work(unsafe {
        std::arch::asm!(
            "mov {0}, qword ptr fs:[0]",
            "add {0}, qword ptr [rip + ringtrace_mono_sampling@GOTTPOFF]",
            out(reg) local,
            options(pure, nomem, nostack),
        );
        &*local
    })
}

#[cfg(not(all(ringtrace_library, target_arch = "x86_64")))]
pub fn with<R>(work: impl FnOnce(&SignalLocal) -> R) -> R {
    thread_local! {
        static LOCAL: SignalLocal = const { SignalLocal { thread: Cell::new(0), account: Cell::new((0, 0)) } };
    }
    LOCAL.with(work)
}
