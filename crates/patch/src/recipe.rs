//! The steps that make one function's stub and edits, and their form in a plan.

/// Where a jump goes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Target {
    /// An address in the file.
    Original(u32),
    /// The place of the function's nth `Step::Label`.
    Label(u32),
    /// The enter probe of the nth function, or its entry if it is not patched.
    Function(u32),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step<'a> {
    /// The original instructions that the next steps use up, each by its `length`.
    Source {
        address: u32,
        bytes: &'a [u8],
    },
    Label,
    Enter,
    Leave,
    /// An instruction as it is, but for a rip-relative displacement if `displacement_at` is not zero.
    Copy {
        length: u8,
        displacement_at: u8,
    },
    /// The probe that stands for a `ret`.
    Return {
        length: u8,
    },
    /// With a length of zero it is a jump of ours.
    Jump {
        length: u8,
        to: Target,
    },
    Branch {
        length: u8,
        condition: u8,
        to: Target,
    },
    /// Writes a jump of five bytes.
    Door {
        address: u32,
        old: [u8; 5],
        to: Target,
    },
    /// Writes a jump of two bytes.
    Hop {
        address: u32,
        old: [u8; 2],
        by: u8,
    },
    /// Changes the displacement at `address`, which is the end of a jump.
    Retarget {
        address: u32,
        old: [u8; 4],
        to: Target,
    },
    /// Changes the displacement at `address`, which is the end of a call, if the callee is patched.
    Call {
        address: u32,
        callee: u32,
    },
    /// Writes a byte that only lengthens the call after it.
    Prefix {
        address: u32,
        old: u8,
    },
    /// Writes a call of five bytes, and the stub's way from there to the end of the enter probe. `call` is the
    /// address of the program's own call.
    CallDoor {
        address: u32,
        old: [u8; 5],
        call: u32,
    },
    /// Pushes the return address of that call.
    PushReturn,
    /// A jump of ours to the address that `slot` holds.
    JumpThrough {
        slot: u32,
    },
}

/// The first byte of a step. Lower ones are the length of an instruction that is copied as it is.
mod tag {
    pub const SOURCE: u8 = 16;
    pub const LABEL: u8 = 17;
    pub const ENTER: u8 = 18;
    pub const LEAVE: u8 = 19;
    pub const COPY: u8 = 20;
    pub const RETURN: u8 = 21;
    pub const JUMP: u8 = 22;
    pub const BRANCH: u8 = 23;
    pub const DOOR: u8 = 24;
    pub const HOP: u8 = 25;
    pub const RETARGET: u8 = 26;
    pub const CALL: u8 = 27;
    pub const PREFIX: u8 = 28;
    pub const CALL_DOOR: u8 = 29;
    pub const PUSH_RETURN: u8 = 30;
    pub const JUMP_THROUGH: u8 = 31;
}

impl Target {
    fn to_bytes(self) -> [u8; 5] {
        let (kind, number) = match self {
            Self::Original(address) => (0, address),
            Self::Label(label) => (1, label),
            Self::Function(function) => (2, function),
        };
        let [a, b, c, d] = number.to_le_bytes();
        [kind, a, b, c, d]
    }
}

impl Step<'_> {
    #[inline]
    pub fn write(self, out: &mut Vec<u8>) {
        let mut put = |parts: &[&[u8]]| parts.iter().for_each(|part| out.extend_from_slice(part));
        match self {
            Self::Source { address, bytes } => {
                put(&[&[tag::SOURCE], &address.to_le_bytes(), &(bytes.len() as u32).to_le_bytes(), bytes]);
            }
            Self::Label => put(&[&[tag::LABEL]]),
            Self::Enter => put(&[&[tag::ENTER]]),
            Self::Leave => put(&[&[tag::LEAVE]]),
            Self::Copy { length, displacement_at: 0 } => put(&[&[length]]),
            Self::Copy { length, displacement_at } => put(&[&[tag::COPY, length, displacement_at]]),
            Self::Return { length } => put(&[&[tag::RETURN, length]]),
            Self::Jump { length, to } => put(&[&[tag::JUMP, length], &to.to_bytes()]),
            Self::Branch { length, condition, to } => {
                put(&[&[tag::BRANCH, length, condition], &to.to_bytes()])
            }
            Self::Door { address, old, to } => {
                put(&[&[tag::DOOR], &address.to_le_bytes(), &old, &to.to_bytes()])
            }
            Self::Hop { address, old, by } => put(&[&[tag::HOP], &address.to_le_bytes(), &old, &[by]]),
            Self::Retarget { address, old, to } => {
                put(&[&[tag::RETARGET], &address.to_le_bytes(), &old, &to.to_bytes()]);
            }
            Self::Call { address, callee } => {
                put(&[&[tag::CALL], &address.to_le_bytes(), &callee.to_le_bytes()])
            }
            Self::Prefix { address, old } => put(&[&[tag::PREFIX], &address.to_le_bytes(), &[old]]),
            Self::CallDoor { address, old, call } => {
                put(&[&[tag::CALL_DOOR], &address.to_le_bytes(), &old, &call.to_le_bytes()])
            }
            Self::PushReturn => put(&[&[tag::PUSH_RETURN]]),
            Self::JumpThrough { slot } => put(&[&[tag::JUMP_THROUGH], &slot.to_le_bytes()]),
        }
    }
}

/// Reads from the front of some bytes. Each method gives `None` if they are too few or make no sense.
pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    #[inline]
    pub fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (first, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*first)
    }

    #[inline]
    pub fn byte(&mut self) -> Option<u8> {
        self.array().map(|[byte]| byte)
    }

    #[inline]
    pub fn number(&mut self) -> Option<u32> {
        self.array().map(u32::from_le_bytes)
    }

    #[inline]
    fn target(&mut self) -> Option<Target> {
        match (self.byte()?, self.number()?) {
            (0, address) => Some(Target::Original(address)),
            (1, label) => Some(Target::Label(label)),
            (2, function) => Some(Target::Function(function)),
            _ => None,
        }
    }

    #[inline]
    pub fn step(&mut self) -> Option<Step<'a>> {
        Some(match self.byte()? {
            length @ 1..tag::SOURCE => Step::Copy { length, displacement_at: 0 },
            tag::SOURCE => {
                let (address, length) = (self.number()?, self.number()?);
                Step::Source { address, bytes: self.0.split_off(..length as usize)? }
            }
            tag::LABEL => Step::Label,
            tag::ENTER => Step::Enter,
            tag::LEAVE => Step::Leave,
            tag::COPY => Step::Copy { length: self.byte()?, displacement_at: self.byte()? },
            tag::RETURN => Step::Return { length: self.byte()? },
            tag::JUMP => Step::Jump { length: self.byte()?, to: self.target()? },
            tag::BRANCH => Step::Branch { length: self.byte()?, condition: self.byte()?, to: self.target()? },
            tag::DOOR => Step::Door { address: self.number()?, old: self.array()?, to: self.target()? },
            tag::HOP => Step::Hop { address: self.number()?, old: self.array()?, by: self.byte()? },
            tag::RETARGET => {
                Step::Retarget { address: self.number()?, old: self.array()?, to: self.target()? }
            }
            tag::CALL => Step::Call { address: self.number()?, callee: self.number()? },
            tag::PREFIX => Step::Prefix { address: self.number()?, old: self.byte()? },
            tag::CALL_DOOR => {
                Step::CallDoor { address: self.number()?, old: self.array()?, call: self.number()? }
            }
            tag::PUSH_RETURN => Step::PushReturn,
            tag::JUMP_THROUGH => Step::JumpThrough { slot: self.number()? },
            _ => return None,
        })
    }
}

/// What a stub's size depends on.
#[derive(Clone, Copy, Default)]
pub struct Size {
    /// The bytes outside of probes.
    pub bytes: u32,
    pub returns: u32,
    pub leaves: u32,
}

impl Size {
    #[inline]
    pub fn add(&mut self, step: &Step) {
        match step {
            Step::Copy { length, .. } => self.bytes += u32::from(*length),
            Step::Jump { .. } => self.bytes += 5,
            Step::Branch { .. } | Step::PushReturn | Step::JumpThrough { .. } => self.bytes += 6,
            Step::CallDoor { .. } => self.bytes += 18,
            Step::Return { .. } => self.returns += 1,
            Step::Leave => self.leaves += 1,
            _ => {}
        }
    }
}
