//! How to get from a frame to its caller, in one word.

use crate::arch::{self, HAS_LINK, Registers, SIGNAL_IP_SP_BP, SIGNAL_LINK};

/// What a function may use below its stack pointer.
pub(super) const RED_ZONE: usize = 128;

/// A stack that can be read without a fault.
pub(super) trait Words {
    fn read(&mut self, address: usize) -> Option<usize>;
}

/// How the caller's stack pointer is found. On x86-64 the return address is in the word below that.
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
    /// It is `size` above the stack pointer, and the return address is still in the link register.
    Leaf = 7,
}

/// From the lowest bit: the kind (3), whether the code stays loaded (1), where the caller's registers are saved
/// ([`SAVED_BITS`]), and a size in words. With a frame under 8 MiB, or 512 KiB on Arm, that fits in 32 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Rule(pub u64);

/// On x86-64 they hold the depth of the frame pointer, in words. On Arm, where a frame may have the return address at
/// either end, they hold its distance from that end (8), which end (1), and how far below it the frame pointer is (3).
const SAVED_BITS: u32 = if HAS_LINK { 12 } else { 8 };
const FROM_BOTTOM: usize = 1 << 8;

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
    pub const SIGNAL: Self = Self(Kind::Signal as u64);
    const PERMANENT: u64 = 1 << 3;

    /// The depths say how far below the caller's stack pointer the return address and its frame pointer are saved, or are 0.
    pub fn new(kind: Kind, size: i64, ip_depth: i64, bp_depth: i64) -> Option<Self> {
        let words = |bytes: i64| u32::try_from(bytes / 8).ok().filter(|_| bytes % 8 == 0).map(u64::from);
        let few_words = |bytes: i64| words(bytes).filter(|&words| words < 256);
        let saved = if HAS_LINK {
            let gap = if bp_depth == 0 {
                0
            } else {
                words(bp_depth.checked_sub(ip_depth)?).filter(|&gap| gap < 8)?
            };
            let from_bottom = || {
                Some(few_words(size.checked_sub(ip_depth).filter(|_| ip_depth > 0)?)? | FROM_BOTTOM as u64)
            };
            few_words(ip_depth).or_else(from_bottom)? | gap << 9
        } else {
            few_words(bp_depth).filter(|_| ip_depth == 8)?
        };
        Some(Self(kind as u64 | saved << 4 | words(size)? << (4 + SAVED_BITS)))
    }

    /// The size and the two depths.
    #[inline(always)]
    fn distances(self) -> [usize; 3] {
        let (size, saved) = ((self.0 >> (4 + SAVED_BITS)) as usize * 8, (self.0 >> 4) as usize);
        let (distance, gap) = (usize::from(saved as u8) * 8, (saved >> 9) % 8 * 8);
        if !HAS_LINK {
            return [size, 8, distance];
        }
        let ip_depth = if saved & FROM_BOTTOM == 0 { distance } else { size - distance };
        [size, ip_depth, if gap == 0 { 0 } else { ip_depth + gap }]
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
            7 if HAS_LINK => Kind::Leaf,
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
        let [size, ip_depth, bp_depth] = self.distances();
        let saved_below = |sp: usize| if bp_depth == 0 { 0 } else { sp.wrapping_sub(bp_depth) };
        let (sp, sp_slot, bp_slot) = match self.kind() {
            Kind::End => return None,
            Kind::Signal => return step_over_signal(frame.sp, memory),
            Kind::Leaf => {
                let sp = frame.sp.wrapping_add(size);
                let (ip, bp_slot) = (arch::unsigned(frame.link()).checked_sub(1)?, saved_below(sp));
                let bp = if bp_slot == 0 { frame.bp } else { memory.read(bp_slot)? };
                return Some(Step { caller: Registers::new(ip, sp, bp), bp_slot, ..Step::default() });
            }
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
        let ip_slot = sp.wrapping_sub(ip_depth);
        let saved_ip = memory.read(ip_slot)?;
        let bp = if bp_slot == 0 { frame.bp } else { memory.read(bp_slot)? };
        let caller = Registers::new(arch::unsigned(saved_ip).checked_sub(1)?, sp, bp);
        let saved_sp =
            if matches!(self.kind(), Kind::SavedNearSp | Kind::SavedBelowBp) { sp - 8 } else { sp };
        Some(Step { caller, ip_slot, saved_ip, sp_slot, saved_sp, bp_slot })
    }
}

#[cold]
fn step_over_signal(context: usize, memory: &mut impl Words) -> Option<Step> {
    let [ip_slot, sp_slot, bp_slot] = SIGNAL_IP_SP_BP.map(|at| context.wrapping_add(at));
    let link = SIGNAL_LINK.map_or(Some(0), |at| memory.read(context.wrapping_add(at)))?;
    let caller =
        Registers::new(memory.read(ip_slot)?, memory.read(sp_slot)?, memory.read(bp_slot)?).with_link(link);
    (caller.ip != 0).then_some(Step {
        caller,
        ip_slot,
        saved_ip: caller.ip,
        sp_slot,
        saved_sp: caller.sp,
        bp_slot,
    })
}
