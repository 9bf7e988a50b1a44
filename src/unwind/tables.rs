//! Reads a rule from an image's `.eh_frame`, without allocating.

use std::ops::Range;

use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, EndianSlice, FrameDescriptionEntry, NativeEndian, Reader,
    Register, RegisterRule, UnwindContext, UnwindContextStorage, UnwindExpression, UnwindSection,
    UnwindTableRow, Vendor, constants,
};

use super::rule::{Kind, RED_ZONE, Rule};
use crate::arch::{DWARF_IP_SP_BP, HAS_LINK};
use crate::sys::loader::{self, Context, LoadedImage};

type Bytes = EndianSlice<'static, NativeEndian>;

/// Room for what compilers emit, and small enough for a signal stack.
struct OnStack;

impl UnwindContextStorage<usize> for OnStack {
    type Rules = [(Register, RegisterRule<usize>); if HAS_LINK { 32 } else { 20 }];
    type Stack = [UnwindTableRow<usize, Self>; 4];
}

const IP: Register = Register(DWARF_IP_SP_BP[0]);
const SP: Register = Register(DWARF_IP_SP_BP[1]);
const BP: Register = Register(DWARF_IP_SP_BP[2]);
/// How every linker begins `.eh_frame_hdr`: version 1, and all numbers in four bytes. The address of
/// `.eh_frame` and a count follow, and then eight bytes for each function.
const USUAL_HEADER: [u8; 4] = [1, 0x1b, 0x03, 0x3b];

/// The code of the function that holds `address` and is on this thread's stack, without its cold parts.
pub fn function_range(address: usize) -> Option<Range<usize>> {
    let (.., entry) = find_entry(&loader::find_image(address, Context::Ordinary)?, address)?;
    Some(entry.initial_address() as usize..entry.end_address() as usize)
}

/// The entry for the instruction at `address`, which lies in `image`.
fn find_entry(
    image: &LoadedImage,
    address: usize,
) -> Option<(EhFrame<Bytes>, BaseAddresses, FrameDescriptionEntry<Bytes>)> {
    let tables = |start: usize, length: usize| {
        let is_inside = image.range.contains(&start) && length <= image.range.end - start;
        // SAFETY: the image's code is on a stack, so it is loaded. Each range below is one that the tables
        // themselves state, inside `.eh_frame_hdr` or `.eh_frame`, which are mapped whole and never change.
        // For another process's tables, the image is a buffer that holds a copy.
        is_inside.then(|| unsafe { std::slice::from_raw_parts(start as *const u8, length) })
    };
    let number_at = |at: usize| Some(u32::from_ne_bytes(*tables(at, 4)?.first_chunk()?) as usize);
    tables(image.eh_frame_hdr, 4).filter(|&start| start == USUAL_HEADER)?;
    let header = tables(image.eh_frame_hdr, 12 + 8 * number_at(image.eh_frame_hdr + 8)?)?;
    let bases = BaseAddresses::default().set_eh_frame_hdr(image.eh_frame_hdr as u64);
    let header = EhFrameHdr::new(header, NativeEndian).parse(&bases, 8).ok()?;
    let start = header.eh_frame_ptr().direct().ok()? as usize;
    let found = header.table()?.lookup(address as u64, &bases).ok()?.direct().ok()? as usize;
    // An entry starts with its length, and refers only to entries before it.
    let offset = found.checked_sub(start)?;
    let mut section = EhFrame::new(tables(start, offset.checked_add(4 + number_at(found)?)?)?, NativeEndian);
    section.set_vendor(if cfg!(target_arch = "aarch64") { Vendor::AArch64 } else { Vendor::Default });
    let bases = bases.set_eh_frame(start as u64);
    let entry = section.fde_from_offset(&bases, offset.into(), EhFrame::cie_from_offset).ok()?;
    entry.contains(address as u64).then_some((section, bases, entry))
}

/// The rule for the instruction at `address`, which lies in `image`.
pub(super) fn find_rule(image: &LoadedImage, address: usize) -> Option<Rule> {
    let (section, bases, entry) = find_entry(image, address)?;
    if entry.is_signal_trampoline() {
        return Some(Rule::SIGNAL);
    }
    let mut context = UnwindContext::<usize, OnStack>::new_in();
    let row = entry.unwind_info_for_address(&section, &bases, &mut context, address as u64).ok()?;
    let depth_of = |register| match row.register(register) {
        RegisterRule::Offset(offset) => offset.checked_neg(),
        _ => Some(0),
    };
    let (ip_depth, bp_depth) = (depth_of(IP)?, depth_of(BP)?);
    match *row.cfa() {
        // glibc's lazy binder on Arm leaves out the two words that the linkage table has pushed.
        CfaRule::RegisterAndOffset { register: SP, offset } if HAS_LINK && ip_depth == -8 => {
            Rule::new(Kind::FromSp, offset.checked_add(16)?, 8, 0)
        }
        CfaRule::RegisterAndOffset { register: SP, offset } => {
            Rule::new(if ip_depth == 0 { Kind::Leaf } else { Kind::FromSp }, offset, ip_depth, bp_depth)
        }
        _ if ip_depth == 0 => None,
        CfaRule::RegisterAndOffset { register: BP, offset } => {
            Rule::new(Kind::FromBp, offset, ip_depth, bp_depth)
        }
        CfaRule::Expression(expression) if cfg!(target_arch = "x86_64") && ip_depth == 8 => {
            expression_rule(&section, expression, address, bp_depth)
        }
        _ => None,
    }
}

/// Knows the expressions that toolchains and OpenSSL emit for x86-64.
fn expression_rule(
    section: &EhFrame<Bytes>,
    expression: UnwindExpression<usize>,
    address: usize,
    bp_depth: i64,
) -> Option<Rule> {
    use constants::{
        DW_OP_breg6, DW_OP_breg7, DW_OP_breg16, DW_OP_deref, DW_OP_lit0, DW_OP_lit15, DW_OP_plus_uconst,
    };
    let mut bytes = expression.get(section).ok()?.0;
    let (base, offset) = (bytes.read_u8().ok()?, bytes.read_sleb128().ok()?);
    match *bytes.slice() {
        [last] if base == DW_OP_breg6.0 && last == DW_OP_deref.0 => {
            Rule::new(Kind::Realigned, offset.checked_neg()?, 8, 0)
        }
        [deref, plus, 8] if [deref, plus] == [DW_OP_deref.0, DW_OP_plus_uconst.0] => match base {
            _ if base == DW_OP_breg7.0 => {
                Rule::new(Kind::SavedNearSp, offset.checked_add(RED_ZONE as i64)?, 8, bp_depth)
            }
            _ if base == DW_OP_breg6.0 => Rule::new(Kind::SavedBelowBp, offset.checked_neg()?, 8, bp_depth),
            _ => None,
        },
        // A 16-byte stub of the procedure linkage table, which pushes one word part of the way in.
        [ip, 0, mask, _and, pushed_at, _ge, _three, _shift, _plus]
            if [base, ip, mask] == [DW_OP_breg7.0, DW_OP_breg16.0, DW_OP_lit15.0] =>
        {
            let has_pushed = address % 16 >= usize::from(pushed_at.wrapping_sub(DW_OP_lit0.0));
            Rule::new(Kind::FromSp, offset.checked_add(8 * i64::from(has_pushed))?, 8, 0)
        }
        _ => None,
    }
}
