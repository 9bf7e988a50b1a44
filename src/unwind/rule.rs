//! How to get from a frame to its caller, in one word.

use crate::arch::{Registers, SIGNAL_IP_SP_BP};

/// What a function may use below its stack pointer.
pub(super) const RED_ZONE: usize = 128;

/// A stack that can be read without a fault.
pub(super) trait Words {
    fn read(&mut self, address: usize) -> Option<usize>;
}

/// How the caller's stack pointer is found. The return address is in the word below that.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// There is no caller, or no way to find it.
    End = 0,
    /// It is `size` above the stack pointer.
    FromSp = 1,
    /// It is `size` above the frame pointer.
    FromBp = 2,
    /// It is saved `size` below the frame pointer, as in a frame that GCC has realigned.
    Realigned = 3,
    /// It is in a signal frame.
    Signal = 4,
    /// The function's own first stack pointer is saved `size` above the red zone, as in OpenSSL's assembly.
    SavedNearSp = 5,
    /// The same, `size` below the frame pointer.
    SavedBelowBp = 6,
}

/// From the lowest bit: the kind (3), whether the code stays loaded (1), where the caller's frame
/// pointer is saved (8), and a size in words. With a frame under 8 MiB that fits in 32 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Rule(pub u64);

/// A caller, and the addresses that its registers were read from; 0 for one that was not read.
#[derive(Clone, Copy, Default)]
pub(super) struct Step {
    /// Its `ip` is inside the call, unless a signal interrupted it.
    pub caller: Registers,
    pub ip_slot: usize,
    /// The word in `ip_slot`.
    pub saved_ip: usize,
    pub sp_slot: usize,
    /// The word in `sp_slot`.
    pub saved_sp: usize,
    pub bp_slot: usize,
}

impl Rule {
    pub const END: Self = Self(Kind::End as u64);
    const PERMANENT: u64 = 1 << 3;

    /// `bp_depth` is how far below the caller's stack pointer its frame pointer is saved, or 0.
    pub fn new(kind: Kind, size: i64, bp_depth: i64) -> Option<Self> {
        let words = |bytes: i64| u32::try_from(bytes / 8).ok().filter(|_| bytes % 8 == 0);
        let bp_words = u8::try_from(words(bp_depth)?).ok()?;
        Some(Self(kind as u64 | u64::from(bp_words) << 4 | u64::from(words(size)?) << 12))
    }

    pub fn permanent(self) -> Self {
        Self(self.0 | Self::PERMANENT)
    }

    /// Whether its code can never be unloaded.
    #[inline]
    pub fn is_permanent(self) -> bool {
        self.0 & Self::PERMANENT != 0
    }

    #[inline]
    fn kind(self) -> Kind {
        match self.0 & 7 {
            1 => Kind::FromSp,
            2 => Kind::FromBp,
            3 => Kind::Realigned,
            4 => Kind::Signal,
            5 => Kind::SavedNearSp,
            6 => Kind::SavedBelowBp,
            _ => Kind::End,
        }
    }

    #[inline]
    pub fn is_signal(self) -> bool {
        self.kind() == Kind::Signal
    }

    #[inline]
    pub fn uses_bp(self) -> bool {
        matches!(self.kind(), Kind::FromBp | Kind::Realigned | Kind::SavedBelowBp)
    }

    #[inline(always)]
    pub fn step(self, frame: Registers, memory: &mut impl Words) -> Option<Step> {
        let size = (self.0 >> 12) as usize * 8;
        let bp_depth = usize::from((self.0 >> 4) as u8) * 8;
        let saved_below = |sp: usize| if bp_depth == 0 { 0 } else { sp.wrapping_sub(bp_depth) };
        let (sp, sp_slot, bp_slot) = match self.kind() {
            Kind::End => return None,
            Kind::Signal => return step_over_signal(frame.sp, memory),
            kind @ (Kind::FromSp | Kind::FromBp) => {
                let sp = if kind == Kind::FromSp { frame.sp } else { frame.bp }.wrapping_add(size);
                (sp, 0, saved_below(sp))
            }
            Kind::Realigned => {
                let slot = frame.bp.wrapping_sub(size);
                (memory.read(slot)?, slot, frame.bp)
            }
            kind @ (Kind::SavedNearSp | Kind::SavedBelowBp) => {
                let slot = if kind == Kind::SavedNearSp {
                    frame.sp.wrapping_sub(RED_ZONE).wrapping_add(size)
                } else {
                    frame.bp.wrapping_sub(size)
                };
                let sp = memory.read(slot)?.wrapping_add(8);
                (sp, slot, saved_below(sp))
            }
        };
        if sp <= frame.sp {
            return None;
        }
        let ip_slot = sp.wrapping_sub(8);
        let saved_ip = memory.read(ip_slot)?;
        let bp = if bp_slot == 0 { frame.bp } else { memory.read(bp_slot)? };
        let caller = Registers { ip: saved_ip.checked_sub(1)?, sp, bp };
        let saved_sp =
            if matches!(self.kind(), Kind::SavedNearSp | Kind::SavedBelowBp) { sp - 8 } else { sp };
        Some(Step { caller, ip_slot, saved_ip, sp_slot, saved_sp, bp_slot })
    }
}

#[cold]
fn step_over_signal(context: usize, memory: &mut impl Words) -> Option<Step> {
    let [ip_slot, sp_slot, bp_slot] = SIGNAL_IP_SP_BP.map(|at| context.wrapping_add(at));
    let caller =
        Registers { ip: memory.read(ip_slot)?, sp: memory.read(sp_slot)?, bp: memory.read(bp_slot)? };
    (caller.ip != 0).then_some(Step {
        caller,
        ip_slot,
        saved_ip: caller.ip,
        sp_slot,
        saved_sp: caller.sp,
        bp_slot,
    })
}
