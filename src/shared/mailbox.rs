//! A mailbox: any process posts short messages, and `record` takes them in order.
//!
//! Each message has a cell of its own, so a poster that is stopped or killed half way holds up no other.

use crate::sync::{AtomicU64, Ordering};

const FREE: u64 = 0;
const CLAIMED: u64 = 1;
/// The state of a cell that is ready is this, plus its message's number.
const READY: u64 = 2;

/// The words of a cell are relaxed: its state orders them.
#[derive(Debug)]
#[repr(C)]
pub(crate) struct Mailbox<const CELLS: usize, const WORDS: usize> {
    pub(crate) posted: AtomicU64,
    pub(crate) states: [AtomicU64; CELLS],
    pub(crate) cells: [[AtomicU64; WORDS]; CELLS],
}

impl<const CELLS: usize, const WORDS: usize> Mailbox<CELLS, WORDS> {
    /// Has `fill` write a message, and gives its cell's index, which says how full the mailbox is.
    /// `None` if it is full.
    pub(crate) fn post(&self, fill: impl FnOnce(&[AtomicU64; WORDS])) -> Option<usize> {
        self.post_within(CELLS, fill)
    }

    /// The same, in one of the first `cells` cells.
    pub(crate) fn post_within(&self, cells: usize, fill: impl FnOnce(&[AtomicU64; WORDS])) -> Option<usize> {
        let index = self.states.iter().take(cells).position(Self::claim)?;
        fill(&self.cells[index]);
        self.publish(index, self.next_number());
        Some(index)
    }

    pub(crate) fn claim(state: &AtomicU64) -> bool {
        // The exchange pairs with the store in `free`: the last message has been read.
        state.load(Ordering::Relaxed) == FREE
            && state.compare_exchange(FREE, CLAIMED, Ordering::Acquire, Ordering::Relaxed).is_ok()
    }

    pub(crate) fn next_number(&self) -> u64 {
        // Pairs with the load in `take`: the messages that led to this one are seen with it.
        self.posted.fetch_add(1, Ordering::Release)
    }

    pub(crate) fn publish(&self, index: usize, number: u64) {
        // Pairs with the load in `ready_number`: the words are written.
        self.states[index].store(READY + number, Ordering::Release);
    }

    pub(crate) fn ready_number(&self, index: usize) -> Option<u64> {
        // Pairs with the store in `publish`.
        self.states[index].load(Ordering::Acquire).checked_sub(READY)
    }

    pub(crate) fn free(&self, index: usize) {
        // Pairs with the exchange in `claim`.
        self.states[index].store(FREE, Ordering::Release);
    }

    /// Gives each waiting message to `read`, oldest first. There is one taker.
    pub(crate) fn take(&self, mut read: impl FnMut(&[AtomicU64; WORDS])) {
        // A message that is posted during the search could be seen without the one before it.
        // Pairs with the addition in `next_number`.
        let posted = self.posted.load(Ordering::Acquire);
        let numbered = (0..CELLS).filter_map(|index| Some((self.ready_number(index)?, index)));
        let mut ready: Vec<(u64, usize)> = numbered.filter(|&(number, _)| number < posted).collect();
        ready.sort_unstable();
        for (_, index) in ready {
            read(&self.cells[index]);
            self.free(index);
        }
    }
}
