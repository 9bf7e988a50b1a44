//! The registers of an interrupted thread.

use libc::ucontext_t;
use ringtrace::unstable::unwind::Registers;

pub(crate) use self::processor::registers_of;

/// A context that stands at an outer frame of the same thread.
pub(crate) fn with_registers(context: &ucontext_t, registers: Registers) -> Option<ucontext_t> {
    // SAFETY: it holds only integers and pointers.
    let mut outer: ucontext_t = unsafe { std::mem::zeroed() };
    outer.uc_mcontext = context.uc_mcontext;
    processor::set_registers(&mut outer, registers);
    (registers.ip != 0).then_some(outer)
}

#[cfg(target_arch = "x86_64")]
mod processor {
    use super::{Registers, ucontext_t};

    const IP_SP_BP: [usize; 3] = [libc::REG_RIP as usize, libc::REG_RSP as usize, libc::REG_RBP as usize];

    pub(crate) fn registers_of(context: &ucontext_t) -> Registers {
        let [ip, sp, bp] = IP_SP_BP.map(|index| context.uc_mcontext.gregs[index] as usize);
        Registers::new(ip, sp, bp)
    }

    pub(super) fn set_registers(context: &mut ucontext_t, Registers { ip, sp, bp, .. }: Registers) {
        for (index, value) in IP_SP_BP.into_iter().zip([ip, sp, bp]) {
            context.uc_mcontext.gregs[index] = value as i64;
        }
    }
}

#[cfg(target_arch = "aarch64")]
mod processor {
    use super::{Registers, ucontext_t};

    const FRAME_POINTER: usize = 29;
    const LINK: usize = 30;

    pub(crate) fn registers_of(context: &ucontext_t) -> Registers {
        let saved = &context.uc_mcontext;
        Registers::new(saved.pc as usize, saved.sp as usize, saved.regs[FRAME_POINTER] as usize)
            .with_link(saved.regs[LINK] as usize)
    }

    pub(super) fn set_registers(context: &mut ucontext_t, Registers { ip, sp, bp, .. }: Registers) {
        let saved = &mut context.uc_mcontext;
        (saved.pc, saved.sp, saved.regs[FRAME_POINTER]) = (ip as u64, sp as u64, bp as u64);
    }
}

#[cfg(not(has_assembly))]
mod processor {
    use super::{Registers, ucontext_t};

    pub(crate) fn registers_of(_: &ucontext_t) -> Registers {
        Registers::default()
    }

    pub(super) fn set_registers(_: &mut ucontext_t, _: Registers) {}
}
