/* An error raised by longjmp from three frames down, 100 times, and then ordinary work.
 * With -DLIBRARY it is a setjmp and longjmp that scramble as glibc does, but keep the secret in a
 * variable as glibc 2.44 does, and not in the thread's header. */
#ifdef LIBRARY
__asm__(".intel_syntax noprefix\n"
        ".macro save value, slot; mov rax, \\value; xor rax, [rip + secret]; rol rax, 17; mov [rdi + \\slot], rax; .endm\n"
        ".macro load to, slot; mov rax, [rdi + \\slot]; ror rax, 17; xor rax, [rip + secret]; mov \\to, rax; .endm\n"
        ".section .rodata; secret: .quad 0x7a5c3e1f09b8d746; .text\n"
        ".globl _setjmp; .type _setjmp, @function; _setjmp:\n"
        "  save rbx, 0; save rbp, 8; save r12, 16; save r13, 24; save r14, 32; save r15, 40\n"
        "  lea rdx, [rsp + 8]; save rdx, 48; save [rsp], 56; xor eax, eax; ret\n"
        ".globl longjmp; .type longjmp, @function; longjmp:\n"
        "  load rbx, 0; load rbp, 8; load r12, 16; load r13, 24; load r14, 32; load r15, 40\n"
        "  load rsp, 48; load rdx, 56; mov eax, esi; jmp rdx\n"
        ".att_syntax\n");
#else
#include <setjmp.h>

static jmp_buf handler;
void raise_error(void) { longjmp(handler, 1); }
void inner(void) { raise_error(); }
void after(void) {}
void protect(void) {
    if (!setjmp(handler)) inner();
    after();
}
void serve(void) {
    for (int i = 0; i < 100; i++) protect();
}
int main(void) {
    serve();
    after();
}
#endif
