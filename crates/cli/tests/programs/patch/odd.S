// Functions that no compiler writes. `main` calls each 100 times, and exits with 0 if every result is right.
.intel_syntax noprefix
.text

.macro function name
    .p2align 4
    .type \name, @function
\name:
    .cfi_startproc
.endm

.macro end name
    .cfi_endproc
    .size \name, . - \name
.endm

// Each of these gives 7.

function tiny
    mov al, 7
    ret
end tiny

// The loop goes back to the entry, and is one call.
function loops_to_entry
    inc edi
    mov eax, edi
    cmp edi, 7
    jne loops_to_entry
    ret
end loops_to_entry

// This one takes its frame down first, so the jump is a call: 7 in all.
function tail_calls_itself
    push rbx
    .cfi_adjust_cfa_offset 8
    lea edi, [rdi + 1]
    mov eax, edi
    cmp edi, 7
    pop rbx
    .cfi_adjust_cfa_offset -8
    jne tail_calls_itself
    ret
end tail_calls_itself

function has_second_entry
    push 7
    .cfi_adjust_cfa_offset 8
    pop rdi
    .cfi_adjust_cfa_offset -8
.Lsecond_entry:
    mov eax, edi
    ret
end has_second_entry

function uses_second_entry
    mov edi, 7
    jmp .Lsecond_entry
end uses_second_entry

function holds_data
    movzx eax, byte ptr [rip + .Ldata + 1]
    ret
.Ldata:
    .byte 0xc3, 7, 0xc3, 0xc3, 0xc3, 0xc3, 0xc3
end holds_data

function returns_carry
    mov eax, 6
    stc
    ret
end returns_carry

function reads_carry
    call returns_carry
    adc eax, 0
    ret
end reads_carry

function takes_carry
    mov eax, 6
    adc eax, 0
    ret
end takes_carry

function passes_carry
    mov eax, 0
    stc
    jmp takes_carry
end passes_carry

// The value stays in the red zone across the jump.
function keeps_red_zone
    mov qword ptr [rsp - 16], 7
    test edi, edi
    jz keeps_red_zone.cold
    ret
end keeps_red_zone

function keeps_red_zone.cold
    mov rax, [rsp - 16]
    ret
end keeps_red_zone.cold

function split
    jmp split.part.0
end split

function split.part.0
    mov eax, 7
    ret
end split.part.0

function tail_calls_if
    test edi, edi
    jz tiny
    ret
end tail_calls_if

function pops_argument
    mov rax, [rsp + 8]
    ret 8
end pops_argument

function pushes_argument
    xor eax, eax
    push 7
    .cfi_adjust_cfa_offset 8
    call pops_argument
    .cfi_adjust_cfa_offset -8
    ret
end pushes_argument

// These have no room for a jump before their first call.
function calls_first
    call seven
    ret
end calls_first

function pushes_and_calls
    push rax
    .cfi_adjust_cfa_offset 8
    call [rip + address_of_seven]
    pop rcx
    .cfi_adjust_cfa_offset -8
    ret
end pushes_and_calls

function seven
    mov eax, 7
    ret
end seven

function jumps_into_instruction
    xor eax, eax
    jmp .Lhidden + 1
.Lhidden:
    // From its second byte on, it is `mov al, 7; ret`.
    mov eax, 0x90c307b0
    ret
end jumps_into_instruction

    .p2align 4
    .type has_no_table, @function
has_no_table:
    mov eax, 7
    ret
    .size has_no_table, . - has_no_table

.globl main
function main
    push rbx
    .cfi_adjust_cfa_offset 8
    mov ebx, 100
1:
.irp callee, tiny, loops_to_entry, tail_calls_itself, has_second_entry, uses_second_entry, holds_data, reads_carry, passes_carry, keeps_red_zone, split, tail_calls_if, pushes_argument, calls_first, pushes_and_calls, jumps_into_instruction, has_no_table
    xor edi, edi
    call \callee
    sub al, 7
    setne al
    jne 2f
.endr
    dec ebx
    jnz 1b
2:
    movzx eax, al
    pop rbx
    .cfi_adjust_cfa_offset -8
    ret
end main

.data
address_of_seven: .quad seven

.section .note.GNU-stack, "", @progbits
