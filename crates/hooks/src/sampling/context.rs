//! The registers of an interrupted thread. They are known only on x86-64.

use libc::ucontext_t;
use ringtrace::unstable::unwind::Registers;

#[cfg(target_arch = "x86_64")]
const IP_SP_BP: [usize; 3] = [libc::REG_RIP as usize, libc::REG_RSP as usize, libc::REG_RBP as usize];

#[cfg(target_arch = "x86_64")]
pub(crate) fn registers_of(context: &ucontext_t) -> Registers {
    let [ip, sp, bp] = IP_SP_BP.map(|index| context.uc_mcontext.gregs[index] as usize);
    Registers { ip, sp, bp }
}

/// A context that stands at an outer frame of the same thread.
#[cfg(target_arch = "x86_64")]
pub(crate) fn with_registers(
    context: &ucontext_t,
    Registers { ip, sp, bp }: Registers,
) -> Option<ucontext_t> {
    // SAFETY: it holds only integers and pointers.
    let mut outer: ucontext_t = unsafe { std::mem::zeroed() };
    outer.uc_mcontext = context.uc_mcontext;
    for (index, value) in IP_SP_BP.into_iter().zip([ip, sp, bp]) {
        outer.uc_mcontext.gregs[index] = value as i64;
    }
    (ip != 0).then_some(outer)
}

#[cfg(not(target_arch = "x86_64"))]
pub(crate) fn registers_of(_: &ucontext_t) -> Registers {
    Registers::default()
}

#[cfg(not(target_arch = "x86_64"))]
pub(crate) fn with_registers(_: &ucontext_t, _: Registers) -> Option<ucontext_t> {
    None
}
