//! What becomes of a thread's stack while its events are being dropped.

use crate::sys::MappedVec;

/// The calls that began and ended in a gap. All zeros is no gap.
#[derive(Debug, Default)]
pub(super) struct Gap {
    pub(super) is_open: bool,
    /// Calls whose enter was recorded, and whose leave was not.
    pub(super) closed: u64,
    /// The enter words of calls that began in the gap and have not ended.
    pub(super) opened: MappedVec<u64>,
    /// Calls above those, for which there was no memory.
    pub(super) unnamed: u64,
}

impl Gap {
    pub(super) fn open_call(&mut self, enter: u64) {
        if self.unnamed > 0 || !self.opened.push(enter) {
            self.unnamed += 1;
        }
    }

    pub(super) fn close_call(&mut self) {
        if self.unnamed > 0 {
            self.unnamed -= 1;
        } else if self.opened.pop().is_none() {
            self.closed += 1;
        }
    }

    pub(super) fn clear(&mut self) {
        self.opened.clear();
        (self.is_open, self.closed, self.unnamed) = (false, 0, 0);
    }

    /// Forgets the outermost `count` open calls, which the drain has now been told of.
    pub(super) fn forget_outermost(&mut self, count: usize) {
        let named = count.min(self.opened.len());
        let rest = self.opened.len() - named;
        self.opened.copy_within(named.., 0);
        self.opened.truncate(rest);
        self.unnamed -= (count - named) as u64;
        self.is_open = rest > 0 || self.unnamed > 0;
    }
}
