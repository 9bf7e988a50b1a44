//! Everything that depends on the processor. Only x86-64 is tuned; `generic` serves the rest.

#[cfg(any(ringtrace_portable, not(target_arch = "x86_64")))]
mod generic;
mod thread_local;
#[cfg(all(target_arch = "x86_64", not(ringtrace_portable)))]
mod x86_64;

#[cfg(any(ringtrace_portable, not(target_arch = "x86_64")))]
pub(crate) use generic::*;
pub use thread_local::zeroed_thread_local;
#[cfg(all(target_arch = "x86_64", not(ringtrace_portable)))]
pub(crate) use x86_64::*;

/// The registers that unwinding starts from.
#[derive(Clone, Copy, Debug, Default)]
pub struct Registers {
    /// The next instruction.
    pub ip: usize,
    /// The stack pointer.
    pub sp: usize,
    /// The register that holds the frame pointer, in code that has one.
    pub bp: usize,
}

impl Registers {
    /// Those of the calling function. They can be unwound until it returns.
    #[inline(always)]
    pub fn here() -> Self {
        let [ip, sp, bp] = ip_sp_bp();
        Self { ip, sp, bp }
    }
}
