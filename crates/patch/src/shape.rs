//! The little that is kept of each instruction, so that an image is decoded only once.

use iced_x86::{Code, Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, Register};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kind {
    /// Runs the same anywhere, and goes on to the next instruction.
    #[default]
    Plain,
    Nop,
    /// `int3`, which is padding if nothing leads to it.
    Breakpoint,
    /// `ud2` or `hlt`. A signal handler may look at its address, or resume after it.
    Trap,
    /// Must stay where it is: a system call, `loop`, `jrcxz` or a transaction.
    Fixed,
    /// With a 32-bit displacement.
    Call,
    IndirectCall,
    ShortJump,
    NearJump,
    ShortBranch,
    NearBranch,
    IndirectJump,
    Return,
    /// `ret imm16`.
    ReturnAndPop,
    /// No compiler writes this, so it is likely data.
    Invalid,
}

impl Kind {
    #[inline]
    pub fn of(instruction: &Instruction) -> Self {
        match instruction.flow_control() {
            FlowControl::Next => match instruction.mnemonic() {
                Mnemonic::Nop => Self::Nop,
                Mnemonic::Hlt => Self::Trap,
                Mnemonic::In | Mnemonic::Out | Mnemonic::Insb | Mnemonic::Insd => Self::Fixed,
                _ if instruction.memory_base() == Register::EIP => Self::Fixed,
                _ => Self::Plain,
            },
            FlowControl::ConditionalBranch if instruction.is_jcc_short() => Self::ShortBranch,
            FlowControl::ConditionalBranch if instruction.is_jcc_near() => Self::NearBranch,
            _ => match instruction.code() {
                Code::Call_rel32_64 => Self::Call,
                Code::Call_rm64 => Self::IndirectCall,
                Code::Jmp_rel8_64 => Self::ShortJump,
                Code::Jmp_rel32_64 => Self::NearJump,
                Code::Jmp_rm64 if instruction.memory_base() != Register::EIP => Self::IndirectJump,
                Code::Retnq => Self::Return,
                Code::Retnq_imm16 => Self::ReturnAndPop,
                Code::Int3 => Self::Breakpoint,
                Code::INVALID => Self::Invalid,
                _ => match instruction.flow_control() {
                    FlowControl::Exception => Self::Trap,
                    FlowControl::Return | FlowControl::IndirectBranch => Self::Invalid,
                    _ => Self::Fixed,
                },
            },
        }
    }

    /// Whether the next instruction can run after this one.
    #[inline]
    pub fn falls_through(self) -> bool {
        !matches!(self, Self::ShortJump | Self::NearJump | Self::IndirectJump) && !self.is_return()
    }

    /// Whether it is an end for code, given that a call which comes last does not return.
    pub fn can_come_last(self) -> bool {
        !self.falls_through()
            || matches!(self, Self::Call | Self::IndirectCall | Self::Trap | Self::Breakpoint)
    }

    /// Whether something depends on its address. Control also arrives after it from elsewhere.
    #[inline]
    pub fn stays(self) -> bool {
        use Kind::*;
        matches!(self, Breakpoint | Trap | Fixed | Call | IndirectCall | Invalid)
    }

    pub fn is_return(self) -> bool {
        matches!(self, Self::Return | Self::ReturnAndPop)
    }

    pub fn is_padding(self) -> bool {
        matches!(self, Self::Nop | Self::Breakpoint)
    }

    pub fn is_conditional(self) -> bool {
        matches!(self, Self::ShortBranch | Self::NearBranch)
    }

    /// Whether it is a jump whose displacement can reach a stub.
    pub fn is_near(self) -> bool {
        matches!(self, Self::NearJump | Self::NearBranch)
    }

    pub fn is_short(self) -> bool {
        matches!(self, Self::ShortJump | Self::ShortBranch)
    }
}

#[derive(Clone, Copy, Default)]
pub struct Shape {
    pub kind: Kind,
    /// The length in the low half, and the offset of a rip-relative displacement in the high one.
    sizes: u8,
}

impl Shape {
    pub fn new(kind: Kind, length: usize, displacement_at: usize) -> Self {
        Self { kind, sizes: (length | displacement_at << 4) as u8 }
    }

    pub fn length(self) -> u8 {
        self.sizes & 15
    }

    /// Zero if it has no rip-relative operand.
    pub fn displacement_at(self) -> u8 {
        self.sizes >> 4
    }
}

pub fn decoder(bytes: &[u8], address: u32) -> Decoder<'_> {
    Decoder::with_ip(64, bytes, address.into(), DecoderOptions::NONE)
}
