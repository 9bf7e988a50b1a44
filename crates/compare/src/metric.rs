//! The things that are measured.

use std::ops::{Index, IndexMut};

use ringtrace_analysis::text;
use serde::Serialize;

/// In the order in which one tends to cause the next: an exception allocates, and an allocation calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Metric {
    Exceptions,
    Allocations,
    AllocatedBytes,
    Calls,
    LiveBytes,
    PeakBytes,
    SelfNs,
    TotalNs,
}

impl Metric {
    pub const ALL: [Self; 8] = [
        Self::Exceptions,
        Self::Allocations,
        Self::AllocatedBytes,
        Self::Calls,
        Self::LiveBytes,
        Self::PeakBytes,
        Self::SelfNs,
        Self::TotalNs,
    ];

    /// All but the times.
    pub fn counts() -> impl Iterator<Item = Self> {
        Self::ALL.into_iter().filter(|metric| !metric.is_time())
    }

    pub fn is_time(self) -> bool {
        matches!(self, Self::SelfNs | Self::TotalNs)
    }

    pub fn is_bytes(self) -> bool {
        matches!(self, Self::AllocatedBytes | Self::LiveBytes | Self::PeakBytes)
    }

    pub fn label(self) -> &'static str {
        match self {
            Self::Exceptions => "exceptions",
            Self::Allocations => "allocations",
            Self::AllocatedBytes => "allocated bytes",
            Self::Calls => "calls",
            Self::LiveBytes => "live bytes",
            Self::PeakBytes => "peak bytes",
            Self::SelfNs => "self time",
            Self::TotalNs => "total time",
        }
    }

    pub fn format(self, value: u64) -> String {
        if self.is_time() {
            text::duration(value)
        } else if self.is_bytes() {
            text::bytes(value)
        } else {
            text::count(value)
        }
    }
}

/// A value for each metric.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PerMetric<T>([T; Metric::ALL.len()]);

pub type Values = PerMetric<u64>;

impl Values {
    pub fn of(values: &[(Metric, u64)]) -> Self {
        let mut all = Self::default();
        for &(metric, value) in values {
            all[metric] = value;
        }
        all
    }

    pub fn add(&mut self, other: &Self) {
        *self = Self(std::array::from_fn(|index| self.0[index].saturating_add(other.0[index])));
    }
}

impl<T> Index<Metric> for PerMetric<T> {
    type Output = T;

    fn index(&self, metric: Metric) -> &T {
        &self.0[metric as usize]
    }
}

impl<T> IndexMut<Metric> for PerMetric<T> {
    fn index_mut(&mut self, metric: Metric) -> &mut T {
        &mut self.0[metric as usize]
    }
}
