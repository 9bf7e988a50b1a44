//! The sums of one process, for each stack and type.

use std::ops::{AddAssign, SubAssign};

use ringtrace_trace::{ClassId, StackId};
use rustc_hash::FxHashMap;

use super::history::{Epochs, History};
use super::timeline::Timeline;

/// Blocks and bytes. Estimates are fractions; whole numbers are exact up to 2^53.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Amount {
    pub count: f64,
    pub bytes: f64,
}

/// How many blocks a recorded one stands for: the inverse of its chance of being sampled.
#[inline]
pub fn sample_weight(size: u64, mean_interval: u64) -> f64 {
    match mean_interval {
        0 => 1.0,
        // `f64::exp_m1` would have every traced program load the system's maths library.
        mean => -1.0 / libm::expm1(-(size.max(1) as f64) / mean as f64),
    }
}

impl Amount {
    #[inline]
    pub fn of_block(size: u64, mean_interval: u64) -> Self {
        // A signed number converts in one instruction, and no block has the top bit.
        let (count, bytes) =
            (sample_weight(size, mean_interval), size.min(i64::MAX as u64).cast_signed() as f64);
        Self { count, bytes: count * bytes }
    }
}

impl AddAssign for Amount {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.count += other.count;
        self.bytes += other.bytes;
    }
}

impl SubAssign for Amount {
    #[inline]
    fn sub_assign(&mut self, other: Self) {
        self.count -= other.count;
        self.bytes -= other.bytes;
    }
}

#[inline]
pub(super) fn rounded(value: f64) -> u64 {
    // `round` is a library call on x86-64, and adding a half is inexact for large numbers.
    let whole = value as u64;
    whole.saturating_add(u64::from(value - whole as f64 >= 0.5))
}

/// One stack and type.
#[derive(Clone, Debug, Default)]
pub(super) struct Account {
    pub stack: StackId,
    pub class: ClassId,
    pub allocated: Amount,
    pub short_lived: f64,
    /// Reallocations that made a block larger, and the bytes of those that had to move.
    pub grown: Amount,
    /// Its share of the collections that allocations brought on.
    pub collections: f64,
    history: History,
    /// `live` as it was when [`Ledger::fix_live`] was called.
    reported_live: Amount,
    live: Amount,
    /// `live` as it was at peak number `peak_seen`. It is saved at the first change after a peak,
    /// so that a new peak costs nothing for each account.
    at_peak: Amount,
    peak_seen: u64,
}

const RECENT: usize = 32;

#[derive(Default)]
pub(super) struct Ledger {
    pub accounts: Vec<Account>,
    index: FxHashMap<(StackId, ClassId), u32>,
    /// Guesses in front of `index`.
    recent: [u32; RECENT],
    live_bytes: f64,
    peaks: u64,
    pub peak_bytes: f64,
    pub peak_ns: u64,
    pub timeline: Timeline,
    is_live_fixed: bool,
    /// From the first event on.
    pub epochs: Option<Epochs>,
    epoch: u8,
    next_epoch_ns: u64,
}

impl Ledger {
    #[inline]
    pub fn account(&mut self, stack: StackId, class: ClassId) -> u32 {
        let slot = &mut self.recent[(stack.index() ^ class.index()) % RECENT];
        if self.accounts.get(*slot as usize).is_none_or(|it| (it.stack, it.class) != (stack, class)) {
            *slot = *self.index.entry((stack, class)).or_insert_with(|| {
                self.accounts.push(Account { stack, class, ..Account::default() });
                self.accounts.len() as u32 - 1
            });
        }
        *slot
    }

    #[inline]
    fn live_mut(&mut self, account: u32) -> &mut Amount {
        let account = &mut self.accounts[account as usize];
        if account.peak_seen != self.peaks {
            (account.at_peak, account.peak_seen) = (account.live, self.peaks);
        }
        account.history.save(self.epoch, account.live.bytes);
        &mut account.live
    }

    #[inline]
    pub fn add_live(&mut self, account: u32, amount: Amount) {
        *self.live_mut(account) += amount;
        self.live_bytes += amount.bytes;
    }

    #[inline]
    pub fn remove_live(&mut self, account: u32, amount: Amount) {
        *self.live_mut(account) -= amount;
        self.live_bytes -= amount.bytes;
    }

    /// Before the changes at this time.
    #[inline]
    pub fn advance(&mut self, time_ns: u64) {
        if time_ns >= self.next_epoch_ns {
            self.begin_epoch(time_ns);
        }
    }

    #[cold]
    fn begin_epoch(&mut self, time_ns: u64) {
        let epochs = self.epochs.get_or_insert(Epochs::starting_at(time_ns));
        if let bits @ 1.. = epochs.advance(time_ns) {
            self.accounts.iter_mut().for_each(|account| account.history.coarsen(bits));
        }
        (self.epoch, self.next_epoch_ns) = (epochs.current, epochs.next_ns());
    }

    /// Forgets all but what is live, since a window opens at this time.
    pub fn start_over(&mut self, time_ns: u64) {
        for account in &mut self.accounts {
            (account.short_lived, account.grown, account.collections) = Default::default();
            account.history = History::default();
        }
        (self.epochs, self.timeline, self.peak_bytes, self.peak_ns) =
            (None, Timeline::default(), 0.0, time_ns);
        self.peaks += 1;
        self.begin_epoch(time_ns);
        self.observe(time_ns);
    }

    /// The bytes that an account held at each of these moments, unless it never held any at a moment.
    pub fn live_at<const N: usize>(&self, account: &Account, moments: &[u64; N]) -> Option<[f64; N]> {
        let is_empty = account.live.bytes < 1.0 && account.history.was_always_empty();
        (!is_empty)
            .then(|| moments.map(|moment| account.history.at(moment, account.live.bytes) as u64 as f64))
    }

    /// Takes the live figures as the heap's true size at this time.
    #[inline]
    pub fn observe(&mut self, time_ns: u64) {
        if self.live_bytes > self.peak_bytes {
            (self.peak_bytes, self.peak_ns) = (self.live_bytes, time_ns);
            self.peaks += 1;
        }
        self.timeline.record(time_ns, self.live_bytes);
    }

    /// Keeps the present live figures for the report. Only the first call counts.
    #[inline]
    pub fn fix_live(&mut self) {
        if !std::mem::replace(&mut self.is_live_fixed, true) {
            self.accounts.iter_mut().for_each(|account| account.reported_live = account.live);
        }
    }

    /// What is live at the chosen time, or else now.
    pub fn live(&self, account: &Account) -> Amount {
        if self.is_live_fixed { account.reported_live } else { account.live }
    }

    pub fn held_at_peak(&self, account: &Account) -> Amount {
        if account.peak_seen == self.peaks { account.at_peak } else { account.live }
    }
}
