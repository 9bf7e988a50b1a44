//! The way from a patched function of an allocator to the code that records it.
//!
//! Such a function's stub begins `call [divert]; ret`, and a byte for its role. What follows runs the real function.

use std::arch::naked_asm;
use std::arch::x86_64::__cpuid_count;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use super::{Function, Role};

/// From where `divert` returns to: the `ret`, the role, and then the way into the real function.
const ROLE_AT: usize = 1;
const REAL_AT: usize = 2;
/// The vector registers and masks, for `xsave`, and the room that they take.
const VECTORS: u32 = 0xe6;
const VECTOR_BYTES: usize = 2688;
/// Those of their parts that lie above the low 128 bits.
const UPPER_HALVES: u32 = 0x44;

const ALWAYS: u8 = 0;
const NEVER: u8 = 1;
const IF_IN_USE: u8 = 2;
/// When the whole vector registers are saved, which is slow. Relaxed: any value that is stored works.
static SAVES_WHOLE: AtomicU8 = AtomicU8::new(ALWAYS);

pub(crate) fn prepare() {
    let tells_use = || __cpuid_count(0xd, 1).eax & 4 != 0;
    SAVES_WHOLE.store(
        if !is_x86_feature_detected!("avx") {
            NEVER
        } else if tells_use() {
            IF_IN_USE
        } else {
            ALWAYS
        },
        Relaxed,
    );
}

/// What `divert` has saved.
#[repr(C)]
struct Saved {
    arguments: [usize; 6],
    /// The result goes here.
    rax: usize,
}

unsafe extern "C" fn serve(saved: &mut Saved, stub: *const u8, real: Function) {
    // SAFETY: the stub is laid out as this module says, for a function of that role.
    let result = unsafe { super::serve(stub.add(ROLE_AT).cast::<Role>().read(), real, saved.arguments) };
    saved.rax = result.unwrap_or(saved.rax);
}

unsafe extern "C-unwind" fn serve_new(saved: &mut Saved, _: *const u8, real: Function) {
    // SAFETY: `divert` has found the function to have this role.
    saved.rax = unsafe { super::serve_new(real, saved.arguments) };
}

/// Keeps every register but the result, since gcc's `-fipa-ra` leaves values in those that the real function spares.
/// Its unwind entry passes over the stub, so the program's call is the next frame.
#[unsafe(naked)]
pub(crate) unsafe extern "C" fn divert() {
    macro_rules! call_server {
        () => {
            "lea rdi, [rbp - 72]
            mov rsi, [rbp + 8]
            lea rdx, [rsi + {real_at}]
            lea rax, [rip + {serve}]
            lea rcx, [rip + {serve_new}]
            cmp byte ptr [rsi + {role_at}], {new}
            cmove rax, rcx
            call rax"
        };
    }
    naked_asm!(
        ".cfi_startproc",
        ".cfi_def_cfa_offset 16",
        "push rbp",
        ".cfi_def_cfa_offset 24",
        ".cfi_offset rbp, -24",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        ".irp name, r11, r10, rax, r9, r8, rcx, rdx, rsi, rdi",
        "push \\name",
        ".endr",
        "and rsp, -64",
        "cmp byte ptr [rip + {saves_whole}], {never}",
        "jb 3f",
        "je 2f",
        "mov ecx, 1",
        "xgetbv",
        "test al, {upper_halves}",
        "jnz 3f",
        "2:",
        "sub rsp, 256",
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15",
        "movaps [rsp + 16 * \\n], xmm\\n",
        ".endr",
        call_server!(),
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15",
        "movaps xmm\\n, [rsp + 16 * \\n]",
        ".endr",
        "jmp 4f",
        "3:",
        "sub rsp, {vector_bytes}",
        "xor edx, edx",
        // `xrstor` wants the header clear of what `xsave` leaves alone.
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7",
        "mov [rsp + 512 + 8 * \\n], rdx",
        ".endr",
        "mov eax, {vectors}",
        "xsave64 [rsp]",
        call_server!(),
        "xor edx, edx",
        "mov eax, {vectors}",
        "xrstor64 [rsp]",
        "4:",
        "lea rsp, [rbp - 72]",
        ".irp name, rdi, rsi, rdx, rcx, r8, r9, rax, r10, r11, rbp",
        "pop \\name",
        ".endr",
        ".cfi_def_cfa rsp, 16",
        ".cfi_restore rbp",
        "ret",
        ".cfi_endproc",
        saves_whole = sym SAVES_WHOLE,
        never = const NEVER,
        upper_halves = const UPPER_HALVES,
        vectors = const VECTORS,
        vector_bytes = const VECTOR_BYTES,
        role_at = const ROLE_AT,
        real_at = const REAL_AT,
        new = const Role::New as u8,
        serve = sym serve,
        serve_new = sym serve_new,
    )
}
