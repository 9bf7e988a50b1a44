//! The sums of one process, for each stack and type.

use std::ops::{AddAssign, SubAssign};

use ringtrace_trace::{ClassId, StackId};
use rustc_hash::FxHashMap;

use super::Point;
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
        let count = sample_weight(size, mean_interval);
        Self { count, bytes: count * size as f64 }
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
    /// `live` as it was when [`Ledger::fix_live`] was called.
    reported_live: Amount,
    live: Amount,
    /// `live` as it was at peak number `peak_seen`. It is saved at the first change after a peak,
    /// so that a new peak costs nothing for each account.
    at_peak: Amount,
    peak_seen: u64,
}

#[derive(Default)]
pub(super) struct Ledger {
    pub accounts: Vec<Account>,
    index: FxHashMap<(StackId, ClassId), u32>,
    live_bytes: f64,
    peaks: u64,
    pub peak_bytes: f64,
    pub peak_ns: u64,
    pub timeline: Timeline,
    is_live_fixed: bool,
}

impl Ledger {
    #[inline]
    pub fn account(&mut self, stack: StackId, class: ClassId) -> u32 {
        *self.index.entry((stack, class)).or_insert_with(|| {
            self.accounts.push(Account { stack, class, ..Account::default() });
            self.accounts.len() as u32 - 1
        })
    }

    #[inline]
    fn live_mut(&mut self, account: u32) -> &mut Amount {
        let account = &mut self.accounts[account as usize];
        if account.peak_seen != self.peaks {
            (account.at_peak, account.peak_seen) = (account.live, self.peaks);
        }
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

    /// Takes the live figures as the heap's true size at this time.
    #[inline]
    pub fn observe(&mut self, time_ns: u64) {
        if self.live_bytes > self.peak_bytes {
            (self.peak_bytes, self.peak_ns) = (self.live_bytes, time_ns);
            self.peaks += 1;
        }
        self.timeline.record(Point { time_ns, bytes: rounded(self.live_bytes) });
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
