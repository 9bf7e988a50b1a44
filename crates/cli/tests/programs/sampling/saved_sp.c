/* Spins in a function that keeps its first stack pointer in its frame, as OpenSSL's assembly does. */
void spin(long turns);
asm(".text\n.type spin, @function\nspin: .cfi_startproc\n"
    "mov %rsp, %rax\n.cfi_def_cfa_register %rax\n"
    "sub $128, %rsp\nand $-64, %rsp\nmov %rax, 24(%rsp)\n"
    ".cfi_escape 0x0f, 5, 0x77, 24, 0x06, 0x23, 8\n"
    "1: dec %rdi\njnz 1b\n"
    "mov 24(%rsp), %rsp\n.cfi_def_cfa %rsp, 8\nret\n.cfi_endproc\n.size spin, . - spin");

int main(void) { spin(300000000); }
