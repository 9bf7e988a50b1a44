//! What `.eh_frame` and the exception tables say: where the code is, how deep its stack, and where
//! exceptions land.

use std::ops::Range;

use gimli::{
    BaseAddresses, CallFrameInstruction as Op, CallFrameInstructionIter, CieOrFde, EhFrame, EndianSlice,
    LittleEndian, Pointer, Reader, UnwindSection, X86_64, constants,
};

use crate::Refusal;
use crate::elf::{Image, NOWHERE, narrow};

type Bytes<'a> = EndianSlice<'a, LittleEndian>;
type Entry<'a> = gimli::FrameDescriptionEntry<Bytes<'a>>;

/// The rule for the canonical frame address at one instruction: a register and an offset.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Frame(u32);

impl Frame {
    /// The stack pointer points at the return address, as it does right after a call.
    pub const EMPTY: Self = Self::new(X86_64::RSP.0, 8);
    pub const ONE_WORD: Self = Self::new(X86_64::RSP.0, 16);
    /// The rule is an expression, or there is no caller.
    const OTHER: Self = Self(u32::MAX);

    const fn new(register: u16, offset: i64) -> Self {
        if register > 16 || offset < 0 || offset >= 1 << 27 {
            return Self::OTHER;
        }
        Self((register as u32) << 27 | offset as u32)
    }

    pub fn follows_stack_pointer(self) -> bool {
        self.0 >> 27 == u32::from(X86_64::RSP.0)
    }
}

/// The frame from an address up to the next row.
#[derive(Clone, Copy)]
pub struct Row {
    pub from: u32,
    pub frame: Frame,
}

/// The code that one entry of the unwind table covers.
pub struct Span {
    pub code: Range<u32>,
    /// Never empty. The first row is for the start of `code`.
    pub rows: Range<usize>,
    pub is_signal_return: bool,
    /// Its tables could not be read in full, or another entry covers the same code.
    pub is_unclear: bool,
}

#[derive(Default)]
pub struct Unwind {
    /// Sorted, apart from each other, and each within one section of code.
    pub spans: Vec<Span>,
    pub rows: Vec<Row>,
    pub landing_pads: Vec<u32>,
}

impl Unwind {
    pub fn read(image: &Image) -> Result<Self, Refusal> {
        let section = image.sections.iter().find(|it| it.name == b".eh_frame");
        let section = section.ok_or(Refusal::NoUnwindTable)?;
        let mut table = EhFrame::new(section.bytes, LittleEndian);
        table.set_address_size(8);
        let bases = BaseAddresses::default().set_eh_frame(section.start.into());
        let (mut unwind, mut saved) = (Self::default(), Vec::new());
        let mut entries = table.entries(&bases);
        while let Some(entry) = entries.next().map_err(|_| Refusal::Damaged)? {
            let CieOrFde::Fde(entry) = entry else { continue };
            let entry = entry.parse(EhFrame::cie_from_offset).map_err(|_| Refusal::Damaged)?;
            let code = narrow(entry.initial_address())..narrow(entry.end_address());
            let home = image.section_at(code.start);
            if code.is_empty() || !home.is_some_and(|it| it.is_code && !it.is_plt() && code.end <= it.end()) {
                continue;
            }
            let first = unwind.rows.len();
            unwind.rows.push(Row { from: code.start, frame: Frame::OTHER });
            saved.clear();
            let programs = [entry.cie().instructions(&table, &bases), entry.instructions(&table, &bases)];
            let has_rows = unwind.read_rows(&entry, programs, &mut saved).is_some();
            let has_pads = match entry.lsda() {
                None | Some(Pointer::Direct(0)) => true,
                Some(Pointer::Direct(at)) => unwind.read_pads(image, narrow(at), code.start).is_ok(),
                Some(Pointer::Indirect(_)) => false,
            };
            let (rows, is_signal_return) = (first..unwind.rows.len(), entry.is_signal_trampoline());
            unwind.spans.push(Span { code, rows, is_signal_return, is_unclear: !has_rows || !has_pads });
        }
        unwind.spans.sort_unstable_by_key(|span| span.code.start);
        unwind.spans.dedup_by(|next, kept| {
            let overlaps = next.code.start < kept.code.end;
            if overlaps {
                kept.code.end = kept.code.end.max(next.code.end);
                kept.is_unclear = true;
            }
            overlaps
        });
        if unwind.spans.is_empty() { Err(Refusal::NoUnwindTable) } else { Ok(unwind) }
    }

    /// Follows only the frame address, which is several times as fast as working out whole rows.
    fn read_rows(
        &mut self,
        entry: &Entry,
        programs: [CallFrameInstructionIter<Bytes>; 2],
        saved: &mut Vec<(u16, i64, bool)>,
    ) -> Option<()> {
        const EXPRESSION: u16 = u16::MAX;
        let (code_factor, data_factor) =
            (entry.cie().code_alignment_factor(), entry.cie().data_alignment_factor());
        let (mut register, mut offset, mut has_caller) = (EXPRESSION, 0, true);
        let mut address = entry.initial_address();
        for mut program in programs {
            while let Some(op) = program.next().ok()? {
                match op {
                    Op::AdvanceLoc { delta } => {
                        address = address.checked_add(code_factor.checked_mul(delta.into())?)?;
                        continue;
                    }
                    Op::SetLoc { .. } => return None,
                    Op::DefCfa { register: new, offset: by } => (register, offset) = (new.0, by as i64),
                    Op::DefCfaSf { register: new, factored_offset } => {
                        (register, offset) = (new.0, factored_offset.checked_mul(data_factor)?);
                    }
                    Op::DefCfaRegister { register: new } => register = new.0,
                    Op::DefCfaOffset { offset: by } => offset = by as i64,
                    Op::DefCfaOffsetSf { factored_offset: by } => offset = by.checked_mul(data_factor)?,
                    Op::DefCfaExpression { .. } => register = EXPRESSION,
                    Op::Undefined { register: X86_64::RA } => has_caller = false,
                    Op::RememberState => saved.push((register, offset, has_caller)),
                    Op::RestoreState => (register, offset, has_caller) = saved.pop()?,
                    _ => continue,
                }
                let frame = if has_caller { Frame::new(register, offset) } else { Frame::OTHER };
                match self.rows.last_mut() {
                    Some(last) if last.from == narrow(address) => last.frame = frame,
                    _ => self.rows.push(Row { from: narrow(address), frame }),
                }
            }
        }
        Some(())
    }

    /// Reads the call sites of a language-specific data area, in the layout that gcc and LLVM share.
    fn read_pads(&mut self, image: &Image, at: u32, function: u32) -> gimli::Result<()> {
        let whole = Bytes::new(image.bytes_from(at), LittleEndian);
        let mut table = whole;
        let base = match constants::DwEhPe(table.read_u8()?) {
            constants::DW_EH_PE_omit => function.into(),
            encoding => match encoding.application() {
                constants::DW_EH_PE_absptr => read_number(&mut table, encoding)?,
                constants::DW_EH_PE_pcrel => {
                    read_number(&mut table, encoding)?.wrapping_add(u64::from(at) + 1)
                }
                _ => return Err(gimli::Error::UnsupportedPointerEncoding),
            },
        };
        if table.read_u8()? != constants::DW_EH_PE_omit.0 {
            table.read_uleb128()?;
        }
        let encoding = constants::DwEhPe(table.read_u8()?);
        let length = table.read_uleb128()?;
        let mut sites = table.split(length as usize)?;
        while !sites.is_empty() {
            let (_start, _length) = (read_number(&mut sites, encoding)?, read_number(&mut sites, encoding)?);
            let pad = read_number(&mut sites, encoding)?;
            let address = if pad == 0 { NOWHERE } else { narrow(base.wrapping_add(pad)) };
            if address != NOWHERE && self.landing_pads.last() != Some(&address) {
                self.landing_pads.push(address);
            }
            if self.landing_pads.len() > image.code.len() {
                return Err(gimli::Error::BadLength);
            }
            sites.read_uleb128()?;
        }
        Ok(())
    }

    /// The index of the span that holds an address.
    pub fn span_at(&self, address: u32) -> Option<usize> {
        let index = self.spans.partition_point(|span| span.code.start <= address).checked_sub(1)?;
        (address < self.spans[index].code.end).then_some(index)
    }

    pub fn frame_at(&self, span: usize, address: u32) -> Frame {
        let rows = &self.rows[self.spans[span].rows.clone()];
        rows[rows.partition_point(|row| row.from <= address).saturating_sub(1)].frame
    }
}

fn read_number(bytes: &mut Bytes, encoding: constants::DwEhPe) -> gimli::Result<u64> {
    match encoding.format() {
        constants::DW_EH_PE_uleb128 => bytes.read_uleb128(),
        constants::DW_EH_PE_udata2 => bytes.read_u16().map(u64::from),
        constants::DW_EH_PE_udata4 => bytes.read_u32().map(u64::from),
        constants::DW_EH_PE_sdata4 => bytes.read_i32().map(|number| number as u64),
        constants::DW_EH_PE_absptr | constants::DW_EH_PE_udata8 | constants::DW_EH_PE_sdata8 => {
            bytes.read_u64()
        }
        _ => Err(gimli::Error::UnsupportedPointerEncoding),
    }
}
