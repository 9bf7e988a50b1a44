//! Reads a rule from an image's `.eh_frame`, without allocating.

use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, EndianSlice, NativeEndian, Reader, Register, RegisterRule,
    UnwindContext, UnwindContextStorage, UnwindExpression, UnwindSection, UnwindTableRow, X86_64, constants,
};

use super::loader::LoadedImage;
use super::rule::{Kind, Rule};

type Bytes = EndianSlice<'static, NativeEndian>;

/// Room for what compilers emit, and small enough for a signal stack.
struct OnStack;

impl UnwindContextStorage<usize> for OnStack {
    type Rules = [(Register, RegisterRule<usize>); 20];
    type Stack = [UnwindTableRow<usize, Self>; 4];
}

/// The rule for the instruction at `address`, which lies in `image`.
pub(super) fn find_rule(image: &LoadedImage, address: usize) -> Option<Rule> {
    let rest_of_image = |start: usize| {
        let length = image.range.contains(&start).then(|| image.range.end - start)?;
        // SAFETY: the image's code is on a stack, so it is loaded, and its tables never change.
        Some(unsafe { std::slice::from_raw_parts(start as *const u8, length) })
    };
    let bases = BaseAddresses::default().set_eh_frame_hdr(image.eh_frame_hdr as u64);
    let header = EhFrameHdr::new(rest_of_image(image.eh_frame_hdr)?, NativeEndian).parse(&bases, 8).ok()?;
    let start = header.eh_frame_ptr().direct().ok()?;
    let (section, bases) =
        (EhFrame::new(rest_of_image(start as usize)?, NativeEndian), bases.set_eh_frame(start));
    let entry =
        header.table()?.fde_for_address(&section, &bases, address as u64, EhFrame::cie_from_offset).ok()?;
    if entry.is_signal_trampoline() {
        return Rule::new(Kind::Signal, 0, 0);
    }
    let mut context = UnwindContext::<usize, OnStack>::new_in();
    let row = entry.unwind_info_for_address(&section, &bases, &mut context, address as u64).ok()?;
    if row.register(X86_64::RA) != RegisterRule::Offset(-8) {
        return None;
    }
    let bp_depth = match row.register(X86_64::RBP) {
        RegisterRule::Offset(offset) => offset.checked_neg()?,
        _ => 0,
    };
    match *row.cfa() {
        CfaRule::RegisterAndOffset { register: X86_64::RSP, offset } => {
            Rule::new(Kind::FromSp, offset, bp_depth)
        }
        CfaRule::RegisterAndOffset { register: X86_64::RBP, offset } => {
            Rule::new(Kind::FromBp, offset, bp_depth)
        }
        CfaRule::RegisterAndOffset { .. } => None,
        CfaRule::Expression(expression) => expression_rule(&section, expression, address),
    }
}

/// Knows the two expressions that toolchains emit.
fn expression_rule(
    section: &EhFrame<Bytes>,
    expression: UnwindExpression<usize>,
    address: usize,
) -> Option<Rule> {
    use constants::{DW_OP_breg6, DW_OP_breg7, DW_OP_breg16, DW_OP_deref, DW_OP_lit0, DW_OP_lit15};
    let mut bytes = expression.get(section).ok()?.0;
    let (base, offset) = (bytes.read_u8().ok()?, bytes.read_sleb128().ok()?);
    match *bytes.slice() {
        [last] if base == DW_OP_breg6.0 && last == DW_OP_deref.0 => {
            Rule::new(Kind::Realigned, offset.checked_neg()?, 0)
        }
        // A 16-byte stub of the procedure linkage table, which pushes one word part of the way in.
        [ip, 0, mask, _and, pushed_at, _ge, _three, _shift, _plus]
            if [base, ip, mask] == [DW_OP_breg7.0, DW_OP_breg16.0, DW_OP_lit15.0] =>
        {
            let has_pushed = address % 16 >= usize::from(pushed_at.wrapping_sub(DW_OP_lit0.0));
            Rule::new(Kind::FromSp, offset.checked_add(8 * i64::from(has_pushed))?, 0)
        }
        _ => None,
    }
}
