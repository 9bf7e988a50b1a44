//! x86-64: its assembly and numbers, and what only it can do.

pub(crate) mod guest;
mod memory;
pub(super) mod patch;
mod stand_ins;
mod trampolines;

use libc::{REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP, REG_RSP, ucontext_t};

pub(in crate::native) use self::trampolines::*;

/// How many bits the addresses of a program have.
pub(super) const ADDRESS_BITS: u32 = 47;
/// The types of relocation for a pointer in data, a slot of the global offset table, and one of the linkage table.
pub(super) const ADDRESS_RELOCATIONS: [usize; 3] = [1, 6, 7];
/// Where a `jmp_buf` has the stack pointer. glibc scrambles it: it XORs it with a secret of the process, and rotates
/// the result left.
pub(super) const JUMP_STACK_POINTER: usize = 48;
pub(super) const JUMP_ROTATION: u32 = 17;

/// Registers that `makecontext` leaves alone, and of which a new function expects nothing.
const SPARE: [i32; 4] = [REG_R12, REG_R13, REG_R14, REG_R15];

pub(super) fn stack_pointer_of(context: &ucontext_t) -> usize {
    context.uc_mcontext.gregs[REG_RSP as usize] as usize
}

pub(super) fn set_spare_registers(context: &mut ucontext_t, values: [usize; 4]) {
    for (register, value) in SPARE.into_iter().zip(values) {
        context.uc_mcontext.gregs[register as usize] = value as i64;
    }
}

/// Those values, if the context is about to run `entry`.
pub(super) fn spare_registers_at(context: &ucontext_t, entry: usize) -> Option<[usize; 4]> {
    let register = |name: i32| context.uc_mcontext.gregs[name as usize] as usize;
    (register(REG_RIP) == entry).then(|| SPARE.map(register))
}
