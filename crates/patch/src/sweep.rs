//! Decodes all the code of an image once, and notes where each instruction leads.

use std::ops::Range;

use iced_x86::{Instruction, Mnemonic, OpKind, Register, RflagsBits};

use crate::Reason;
use crate::bits::Bits;
use crate::elf::{Image, narrow};
use crate::shape::{Kind, Shape, decoder};
use crate::unwind::Unwind;

const STATUS_FLAGS: u32 =
    RflagsBits::OF | RflagsBits::SF | RflagsBits::ZF | RflagsBits::AF | RflagsBits::CF | RflagsBits::PF;

/// What is known of one span of the unwind table.
#[derive(Clone, Default)]
pub struct Facts {
    /// Its instructions in `Survey::shapes`.
    pub shapes: Range<usize>,
    /// Why it must not be touched.
    pub doubt: Option<Reason>,
    /// It reads flags or the red zone that were set before its start, so no probe may run there.
    pub needs_earlier_state: bool,
    /// A caller reads the flags that it returns with.
    pub returns_flags: bool,
    pub uses_red_zone: bool,
    pub switches_stacks: bool,
    /// A bit for each register that it has copied the stack pointer to.
    stack_copies: u16,
    /// Control can run off its end.
    pub runs_on: bool,
    /// Code or a relocation takes an address inside it.
    pub has_labels: bool,
    /// Code takes an address inside it, and so may compute others from that.
    pub has_base_label: bool,
    /// How many jump tables it refers to.
    pub tables: u32,
}

/// A direct jump out of a span.
pub struct Edge {
    pub span: usize,
    pub source: u32,
    pub target: u32,
    pub is_conditional: bool,
}

/// An address that code uses, and that may be that of a jump table.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Table {
    pub start: u32,
    /// Whether the entries would be pointers, or else distances from `start`.
    pub is_absolute: bool,
    pub span: Option<u32>,
}

/// Everything that is known of how control moves in an image.
pub struct Survey<'a> {
    pub image: &'a Image<'a>,
    pub unwind: &'a Unwind,
    pub shapes: Vec<Shape>,
    pub facts: Vec<Facts>,
    pub edges: Vec<Edge>,
    pub tables: Vec<Table>,
    /// The addresses inside spans that the program surely takes.
    pub labels: Vec<u32>,
    /// The first byte of each instruction.
    pub starts: Bits,
    /// Where control may arrive by a way that cannot be redirected.
    pub pinned: Bits,
    pub called: Bits,
    /// What pointers point at.
    pub pointed: Bits,
    /// What the entries of jump tables lead to.
    pub cases: Bits,
}

impl<'a> Survey<'a> {
    pub fn sweep(image: &'a Image<'a>, unwind: &'a Unwind) -> Self {
        let bits = || Bits::new(&image.code);
        let mut survey = Self {
            image,
            unwind,
            shapes: Vec::with_capacity(image.code.len() / 4),
            facts: vec![Facts::default(); unwind.spans.len()],
            edges: Vec::new(),
            tables: Vec::new(),
            labels: Vec::new(),
            starts: bits(),
            pinned: bits(),
            called: bits(),
            pointed: bits(),
            cases: bits(),
        };
        let mut spans = unwind.spans.iter().enumerate().peekable();
        let mut local_targets = Vec::new();
        for section in image.sections.iter().filter(|section| section.is_code && !section.is_plt()) {
            let mut done = section.start;
            while let Some((index, span)) = spans.next_if(|(_, span)| span.code.start < section.end()) {
                survey.sweep_gap(done..span.code.start);
                survey.sweep_span(index, &mut local_targets);
                done = span.code.end;
            }
            survey.sweep_gap(done..section.end());
        }
        survey
    }

    pub fn doubt(&mut self, span: usize, reason: Reason) {
        self.facts[span].doubt.get_or_insert(reason);
    }

    /// Code without an unwind table is never patched, but it may lead into code that is.
    fn sweep_gap(&mut self, gap: Range<u32>) {
        for instruction in decoder(self.image.bytes(gap.clone()), gap.start) {
            self.starts.add(instruction.ip32());
            if instruction.op0_kind() == OpKind::NearBranch64 {
                let target = narrow(instruction.near_branch64());
                self.pinned.add(target);
                if instruction.is_call_near() {
                    self.called.add(target);
                }
            } else if instruction.mnemonic() != Mnemonic::Nop {
                self.note_operands(None, &instruction);
            }
        }
    }

    fn sweep_span(&mut self, span: usize, local_targets: &mut Vec<u32>) {
        let code = self.unwind.spans[span].code.clone();
        let bytes = self.image.bytes(code.clone());
        self.check_start(span, bytes);
        let (first, mut decoder) = (self.shapes.len(), decoder(bytes, code.start));
        let mut instruction = Instruction::default();
        let (mut last, mut callee, mut flag_readers) = (Kind::Plain, 0, Vec::new());
        local_targets.clear();
        while decoder.can_decode() {
            let offset = decoder.position();
            decoder.decode_out(&mut instruction);
            let (address, kind) = (instruction.ip32(), Kind::of(&instruction));
            self.starts.add(address);
            if last == Kind::Call && instruction.rflags_read() & STATUS_FLAGS != 0 {
                flag_readers.push((address, callee));
            }
            let mut displacement_at = 0;
            if instruction.op0_kind() == OpKind::NearBranch64 {
                let target = narrow(instruction.near_branch64());
                callee = target;
                if code.contains(&target) && kind != Kind::Call && kind != Kind::Fixed {
                    local_targets.push(target);
                } else {
                    self.note_transfer(span, kind, address, target);
                }
            } else if kind == Kind::Invalid || bytes[offset..].starts_with(&[0, 0]) {
                self.doubt(span, Reason::HoldsData);
            } else {
                if instruction.memory_base() == Register::RIP {
                    displacement_at = decoder.get_constant_offsets(&instruction).displacement_offset();
                }
                if displacement_at != 0 || self.image.is_fixed {
                    self.note_operands(Some(span), &instruction);
                }
                self.note_stack_use(span, &instruction);
            }
            self.shapes.push(Shape::new(kind, instruction.len(), displacement_at));
            last = kind;
        }
        self.facts[span].shapes = first..self.shapes.len();
        let last = self.shapes[first..].iter().rfind(|shape| shape.kind != Kind::Nop);
        self.facts[span].runs_on = !last.is_some_and(|shape| shape.kind.can_come_last());
        if !flag_readers.is_empty() {
            local_targets.sort_unstable();
        }
        // After a call that never returns comes other code, whose flags are set before a jump to it.
        for (_, callee) in flag_readers.iter().filter(|(at, _)| local_targets.binary_search(at).is_err()) {
            if let Some(callee) = self.unwind.span_at(*callee) {
                self.facts[callee].returns_flags = true;
            }
        }
    }

    /// Notes a call, a jump to another span, or a jump that is never moved.
    fn note_transfer(&mut self, span: usize, kind: Kind, source: u32, target: u32) {
        let code = &self.unwind.spans[span].code;
        let is_inside = code.start < target && target < code.end;
        match kind {
            Kind::Call => {
                self.called.add(target);
                self.pinned.add(target);
                // A retpoline, or a way to read the instruction pointer.
                if is_inside {
                    self.doubt(span, Reason::OddConvention);
                }
            }
            Kind::Fixed => {
                self.pinned.add(target);
                if target == code.start {
                    self.doubt(span, Reason::NoRoomAtEntry);
                }
                self.edges.push(Edge { span, source, target, is_conditional: true });
                if !is_inside {
                    self.doubt(span, Reason::RunsOn);
                }
            }
            _ => self.edges.push(Edge { span, source, target, is_conditional: kind.is_conditional() }),
        }
    }

    /// Notes the addresses that an instruction takes or reads.
    #[inline]
    fn note_operands(&mut self, span: Option<usize>, instruction: &Instruction) {
        let displacement = narrow(instruction.memory_displacement64());
        let table = |is_absolute| Table { start: displacement, is_absolute, span: span.map(|it| it as u32) };
        if instruction.memory_base() == Register::RIP {
            if instruction.mnemonic() != Mnemonic::Lea {
                self.note_read(displacement, instruction.memory_size().size() as u32);
                return;
            }
            self.note_label(displacement, true);
            if self.leads_to_code(&table(false)) {
                self.tables.push(table(false));
            }
        } else if self.image.is_fixed {
            if instruction.memory_index_scale() == 8 && self.leads_to_code(&table(true)) {
                self.tables.push(table(true));
            }
            self.note_number(span, displacement);
            let immediate = match (instruction.op0_kind(), instruction.op1_kind()) {
                (_, OpKind::Immediate64) => instruction.immediate64(),
                (_, OpKind::Immediate32 | OpKind::Immediate32to64) | (OpKind::Immediate32to64, _) => {
                    instruction.immediate32().into()
                }
                _ => return,
            };
            self.note_number(span, narrow(immediate));
        }
    }

    #[inline]
    fn note_stack_use(&mut self, span: usize, instruction: &Instruction) {
        if is_in_red_zone(instruction) {
            self.facts[span].uses_red_zone = true;
        }
        if instruction.op0_register() != Register::RSP && instruction.op1_register() != Register::RSP {
            return;
        }
        let is_first = instruction.op0_register() == Register::RSP;
        let bit = |register: Register| if register.is_gpr64() { 1 << register.number() } else { 0 };
        let copies = &mut self.facts[span].stack_copies;
        let loads_stack_pointer = match instruction.mnemonic() {
            Mnemonic::Mov if !is_first => {
                *copies |= bit(instruction.op0_register());
                false
            }
            // It only restores what it had, as after an array of variable length.
            Mnemonic::Mov if *copies & bit(instruction.op1_register()) != 0 => false,
            Mnemonic::Mov | Mnemonic::Pop => is_first,
            Mnemonic::Lea => is_first && instruction.memory_base() != Register::RSP,
            Mnemonic::Xchg => true,
            _ => false,
        };
        if loads_stack_pointer && self.unwind.frame_at(span, instruction.ip32()).follows_stack_pointer() {
            self.facts[span].switches_stacks = true;
        }
    }

    /// Looks at the first instructions for signs that this is no ordinary function.
    fn check_start(&mut self, span: usize, bytes: &[u8]) {
        /// `mov $15, %rax; syscall`, which unwinders and debuggers know by its bytes.
        const SIGRETURN: &[u8] = &[0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05];
        /// Where split-stack code keeps the limit of the thread's stack.
        const STACK_LIMIT: u64 = 0x70;
        let entry = &self.unwind.spans[span];
        if entry.is_signal_return || bytes.starts_with(SIGRETURN) {
            self.doubt(span, Reason::SignalReturn);
        } else if entry.is_unclear {
            self.doubt(span, Reason::UnclearFrame);
        }
        let (mut unset_flags, mut has_stored) = (STATUS_FLAGS, false);
        for instruction in decoder(bytes, entry.code.start).into_iter().take(12) {
            let kind = Kind::of(&instruction);
            if kind.stays() {
                break;
            }
            let is_on_stack = instruction.memory_base() == Register::RSP;
            has_stored |= instruction.is_stack_instruction() || instruction.op0_register() == Register::RSP;
            has_stored |= is_on_stack && instruction.op0_kind() == OpKind::Memory;
            let loads =
                is_in_red_zone(&instruction) && !has_stored && instruction.mnemonic() != Mnemonic::Lea;
            // `sbb %eax, %eax` counts too: it is how a carry becomes a mask.
            self.facts[span].needs_earlier_state |= loads || instruction.rflags_read() & unset_flags != 0;
            unset_flags &= !instruction.rflags_modified();
            if instruction.segment_prefix() == Register::FS
                && instruction.mnemonic() == Mnemonic::Cmp
                && instruction.memory_displacement64() == STACK_LIMIT
            {
                self.doubt(span, Reason::SwitchesStacks);
            }
            if !kind.falls_through() || unset_flags == 0 && has_stored {
                break;
            }
        }
    }
}

pub fn is_in_red_zone(instruction: &Instruction) -> bool {
    instruction.memory_base() == Register::RSP && (instruction.memory_displacement64() as i64) < 0
}
