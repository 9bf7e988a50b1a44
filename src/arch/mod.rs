//! Everything that depends on the processor. `x86_64` says what each item is for, and the others have the same.

#[cfg(all(target_arch = "aarch64", not(ringtrace_portable)))]
mod aarch64;
#[cfg(any(ringtrace_portable, not(any(target_arch = "x86_64", target_arch = "aarch64"))))]
mod generic;
mod thread_local;
#[cfg(all(target_arch = "x86_64", not(ringtrace_portable)))]
mod x86_64;

#[cfg(all(target_arch = "aarch64", not(ringtrace_portable)))]
pub use aarch64::*;
#[cfg(any(ringtrace_portable, not(any(target_arch = "x86_64", target_arch = "aarch64"))))]
pub use generic::*;
pub use thread_local::zeroed_thread_local;
#[cfg(all(target_arch = "x86_64", not(ringtrace_portable)))]
pub use x86_64::*;

/// Whether a call leaves its return address in a register, and not on the stack.
pub(crate) const HAS_LINK: bool = cfg!(target_arch = "aarch64");

/// The registers that unwinding starts from.
#[derive(Clone, Copy, Debug, Default)]
pub struct Registers {
    /// The next instruction.
    pub ip: usize,
    /// The stack pointer.
    pub sp: usize,
    /// The register that holds the frame pointer, in code that has one.
    pub bp: usize,
    /// Takes no room where there is no link register.
    link: [usize; HAS_LINK as usize],
}

impl Registers {
    /// Those of a function that has made a call, and so has saved its return address.
    #[inline(always)]
    pub fn new(ip: usize, sp: usize, bp: usize) -> Self {
        Self { ip, sp, bp, link: [0; _] }
    }

    /// Those of the calling function. They can be unwound until it returns.
    #[inline(always)]
    pub fn here() -> Self {
        let [ip, sp, bp] = ip_sp_bp();
        Self::new(ip, sp, bp)
    }

    /// Adds the link register, in which an interrupted function may still have its return address.
    #[inline(always)]
    pub fn with_link(self, link: usize) -> Self {
        Self { link: [link; _], ..self }
    }

    /// 0 if it is not known.
    #[inline(always)]
    pub fn link(&self) -> usize {
        self.link.first().copied().unwrap_or(0)
    }
}
