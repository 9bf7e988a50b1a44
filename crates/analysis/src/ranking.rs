//! The few longest of many things.

use std::cmp::Reverse;
use std::collections::BTreeMap;

/// The longest `limit` things that it was given.
#[derive(Debug)]
pub(crate) struct Ranking<T> {
    /// By duration, and a number that tells things apart.
    kept: BTreeMap<(u64, u64), T>,
    pub limit: usize,
    /// A thing must take longer than this to get in.
    pub threshold: u64,
}

impl<T> Ranking<T> {
    pub fn new(limit: usize) -> Self {
        Self { kept: BTreeMap::new(), limit, threshold: if limit == 0 { u64::MAX } else { 0 } }
    }

    /// Whether a thing of this duration would stay. While there is room, even one without a time does.
    pub fn wants(&self, duration: u64) -> bool {
        self.kept.len() < self.limit || duration > self.threshold
    }

    pub fn insert(&mut self, duration: u64, serial: u64, thing: T) {
        self.kept.insert((duration, serial), thing);
        if self.kept.len() > self.limit {
            self.kept.pop_first();
        }
        if self.kept.len() == self.limit {
            self.threshold = self.kept.keys().next().map_or(u64::MAX, |&(duration, _)| duration);
        }
    }

    /// The things of both rankings, each once, the longest first.
    pub fn joined<'a>(&'a self, other: &'a Self) -> Vec<&'a T> {
        let all: BTreeMap<_, _> =
            self.kept.iter().chain(&other.kept).map(|(key, it)| (Reverse(key), it)).collect();
        all.into_values().collect()
    }
}
