//! Describes stubs to unwinders and debuggers.
//!
//! A stub appears as a frame of no size that the original instruction has called. The original's own
//! rules then unwind the rest, since the stack pointer is the same in both places.

use std::ops::Range;

use gimli::constants::*;
use object::elf;

/// What a piece of a stub stands for. The piece ends where the next begins.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Origin {
    /// The offset of the piece in the stubs.
    pub stub: u32,
    /// An address in the file, with [`Origin::OURS`] set if the piece is not the program's instruction.
    pub original: u32,
}

impl Origin {
    /// Marks a probe, or a jump that the program does not have.
    pub const OURS: u32 = 1 << 31;

    /// The address in the file that this offset in the stubs stands for, and whether the piece there is ours.
    pub fn find(origins: &[Self], offset: usize) -> Option<(usize, bool)> {
        let after = origins.partition_point(|origin| origin.stub as usize <= offset);
        let original = origins.get(after.checked_sub(1)?)?.original;
        Some(((original & !Self::OURS) as usize, original & Self::OURS != 0))
    }
}

/// A small ELF file for gdb's JIT interface. Its bytes may be anywhere in memory.
pub struct StubDescription {
    bytes: Vec<u8>,
    fde_offset: usize,
}

impl StubDescription {
    /// The file. Unwinders read it in place, and want it aligned to eight bytes.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Where in the file the one entry of its unwind table is. An empty entry follows it.
    pub fn fde_offset(&self) -> usize {
        self.fde_offset
    }
}

const HEADER_BYTES: usize = 64;
const NAMES: &[u8] = b"\0.text\0.eh_frame\0.symtab\0.strtab\0ringtrace_stub\0";
/// The DWARF numbers of two registers.
const RSP: u8 = 7;
const RIP: u8 = 16;

/// Describes the stubs at `code`, whose table of `origins` many [`Origin`]s stays at `origins_at`.
pub fn describe_stubs(code: Range<u64>, bias: u64, origins_at: u64, origins: usize) -> StubDescription {
    let code_bytes = code.end.saturating_sub(code.start);
    let mut file = vec![0; HEADER_BYTES];
    // Version 1, no augmentation and so absolute addresses, factors of 1 and -8, and CFA = rsp.
    push_entry(&mut file, &[0, 0, 0, 0, 1, 0, 1, 0x78, RIP, DW_CFA_def_cfa.0, RSP, 0]);
    let fde_offset = file.len();
    let expression = return_address(code.start, bias, origins_at, origins as u64);
    let rule = [DW_CFA_val_expression.0, RIP, expression.len() as u8];
    let to_cie = ((fde_offset + 4 - HEADER_BYTES) as u32).to_le_bytes();
    push_entry(
        &mut file,
        &[&to_cie[..], &code.start.to_le_bytes(), &code_bytes.to_le_bytes(), &rule, &expression].concat(),
    );
    file.extend([0; 8]);
    let eh_frame = HEADER_BYTES..file.len();

    file.extend([0; 24]);
    file.extend(name(b"ringtrace_stub").to_le_bytes());
    file.extend([elf::STB_GLOBAL << 4 | elf::STT_FUNC, 0, 1, 0]);
    file.extend([code.start, code_bytes].map(u64::to_le_bytes).as_flattened());
    let symbols = eh_frame.end..file.len();
    file.extend(NAMES);
    let strings = symbols.end..file.len();
    file.resize(file.len().next_multiple_of(8), 0);

    let sections_at = file.len() as u64;
    file.extend([0; 64]);
    let pair = |low: u32, high: u32| u64::from(low) | u64::from(high) << 32;
    let stored = |title: &[u8], kind, place: &Range<usize>, link, entry_bytes| {
        [pair(name(title), kind), 0, 0, place.start as u64, place.len() as u64, link, 1, entry_bytes]
    };
    let flags = (elf::SHF_ALLOC | elf::SHF_EXECINSTR).into();
    for section in [
        [pair(name(b".text"), elf::SHT_NOBITS), flags, code.start, 0, code_bytes, 0, 1, 0],
        stored(b".eh_frame", elf::SHT_PROGBITS, &eh_frame, 0, 0),
        stored(b".symtab", elf::SHT_SYMTAB, &symbols, pair(4, 1), 24),
        stored(b".strtab", elf::SHT_STRTAB, &strings, 0, 0),
    ] {
        file.extend(section.map(u64::to_le_bytes).as_flattened());
    }
    let header = [
        &b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0"[..],
        [elf::ET_EXEC, elf::EM_X86_64, 1, 0].map(u16::to_le_bytes).as_flattened(),
        [0, 0, sections_at].map(u64::to_le_bytes).as_flattened(),
        // No flags and no segments; five sections, and their names in the last.
        [0, 0, 64, 0, 0, 64, 5, 4].map(u16::to_le_bytes).as_flattened(),
    ]
    .concat();
    file[..HEADER_BYTES].copy_from_slice(&header);
    StubDescription { bytes: file, fde_offset }
}

fn name(name: &[u8]) -> u32 {
    memchr::memmem::find(NAMES, name).unwrap_or(0) as u32
}

/// Appends an entry of `.eh_frame`, with its length and padding.
fn push_entry(file: &mut Vec<u8>, content: &[u8]) {
    let length = (content.len() + 4).next_multiple_of(8) - 4;
    file.extend((length as u32).to_le_bytes());
    file.extend(content);
    file.resize(file.len() + length - content.len(), DW_CFA_nop.0);
}

/// A binary search of the origins for the frame's `rip`, which gives one past the original's address.
///
/// Unwinders look up the byte before a return address, and so find the original itself.
fn return_address(stubs_at: u64, bias: u64, origins_at: u64, origins: u64) -> Vec<u8> {
    let constant = |value: u64| [&[DW_OP_const8u.0][..], &value.to_le_bytes()].concat();
    let branch = |op: DwOp, by: isize| [&[op.0][..], &(by as i16).to_le_bytes()].concat();
    let ops = |ops: &[DwOp]| ops.iter().map(|op| op.0).collect::<Vec<u8>>();
    // The stack holds: the offset in the stubs, the first candidate, and how many candidates there are.
    let start = [
        vec![DW_OP_breg16.0, 0],
        constant(stubs_at),
        ops(&[DW_OP_minus]),
        constant(origins_at),
        constant(origins),
    ];
    let round = [
        // offset, first, count -> offset, count - half, first, half
        ops(&[DW_OP_dup, DW_OP_lit1, DW_OP_shr, DW_OP_swap, DW_OP_over, DW_OP_minus, DW_OP_rot]),
        // -> offset, count, first, the bytes in half, whether the middle one starts at or before the offset
        ops(&[DW_OP_lit3, DW_OP_shl, DW_OP_over, DW_OP_over, DW_OP_plus]),
        vec![DW_OP_deref_size.0, 4, DW_OP_pick.0, 4, DW_OP_le.0],
        // -> offset, first, count, whether to go on
        ops(&[DW_OP_mul, DW_OP_plus, DW_OP_swap, DW_OP_dup, DW_OP_lit1, DW_OP_gt]),
    ]
    .concat();
    let again = branch(DW_OP_bra, -(round.len() as isize + 3));
    let end = [
        vec![DW_OP_drop.0, DW_OP_plus_uconst.0, 4, DW_OP_deref_size.0, 4],
        constant((!Origin::OURS).into()),
        ops(&[DW_OP_and]),
        constant(bias.wrapping_add(1)),
        ops(&[DW_OP_plus]),
    ];
    [start.concat(), round, again, end.concat()].concat()
}
