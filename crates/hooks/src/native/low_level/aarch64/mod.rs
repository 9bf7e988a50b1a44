//! 64-bit Arm. `x86_64` says what each item is for.

pub(super) mod patch;
mod trampolines;

use libc::ucontext_t;

pub(in crate::native) use self::trampolines::*;

pub(super) const ADDRESS_BITS: u32 = 48;
pub(super) const ADDRESS_RELOCATIONS: [usize; 3] = [257, 1025, 1026];
pub(super) const JUMP_STACK_POINTER: usize = 104;
pub(super) const JUMP_ROTATION: u32 = 0;

const SPARE: [usize; 4] = [21, 22, 23, 24];
/// From glibc 2.41 a new context begins in the C library, which calls the function in this register.
const FUNCTION: usize = 20;

pub(super) fn stack_pointer_of(context: &ucontext_t) -> usize {
    context.uc_mcontext.sp as usize
}

pub(super) fn set_spare_registers(context: &mut ucontext_t, values: [usize; 4]) {
    for (register, value) in SPARE.into_iter().zip(values) {
        context.uc_mcontext.regs[register] = value as u64;
    }
}

pub(super) fn spare_registers_at(context: &ucontext_t, entry: usize) -> Option<[usize; 4]> {
    let register = |number: usize| context.uc_mcontext.regs[number] as usize;
    [context.uc_mcontext.pc as usize, register(FUNCTION)].contains(&entry).then(|| SPARE.map(register))
}
