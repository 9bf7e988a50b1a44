//! A bounded choice among any number of slices.

use super::slice::{Kind, Slice};

/// Keeps the longest, or of instants every so many.
#[derive(Clone, Debug)]
pub(super) struct Kept {
    slices: Vec<Slice>,
    limit: usize,
    /// If any are left out, none of them is longer than this.
    pub hidden_ns: Option<u64>,
    instants: u64,
    /// One instant in `1 << shift` is kept.
    shift: u32,
    /// Of a counter: the lowest point, the highest and the last, which are never left out.
    outline: Option<[Slice; 3]>,
}

impl Kept {
    pub fn new(limit: usize) -> Self {
        Self { slices: Vec::new(), limit, hidden_ns: None, instants: 0, shift: 0, outline: None }
    }

    /// A shorter slice would not be kept.
    pub fn shortest_ns(&self) -> u64 {
        self.hidden_ns.map_or(0, |hidden| hidden.saturating_add(1))
    }

    pub fn offer(&mut self, slice: Slice) {
        if slice.kind == Kind::Point {
            let [lowest, highest, last] = self.outline.get_or_insert([slice; 3]);
            *lowest = if slice.level() < lowest.level() { slice } else { *lowest };
            *highest = if slice.level() > highest.level() { slice } else { *highest };
            *last = slice;
        }
        if slice.track.has_instants() {
            self.instants += 1;
            if !(self.instants - 1).is_multiple_of(1 << self.shift) {
                return;
            }
        } else if slice.duration_ns < self.shortest_ns() {
            return;
        }
        self.slices.push(slice);
        if self.slices.len() >= 2 * self.limit {
            self.cut_to(self.limit);
        }
    }

    fn cut_to(&mut self, limit: usize) {
        while self.slices.len() > limit && self.instants > 0 {
            self.slices = self.slices.iter().copied().step_by(2).collect();
            (self.shift, self.hidden_ns) = (self.shift + 1, Some(0));
        }
        if self.slices.len() > limit {
            let longest_cut = self.slices.select_nth_unstable_by_key(limit, Slice::rank).1.duration_ns;
            self.hidden_ns = self.hidden_ns.max(Some(longest_cut));
            self.slices.truncate(limit);
        }
    }

    /// At most about `limit` slices, which is 1 or more, and `hidden_ns`.
    pub fn finish(mut self, limit: usize) -> (Vec<Slice>, Option<u64>) {
        self.cut_to(limit.min(self.limit));
        for point in self.outline.into_iter().flatten() {
            if !self.slices.contains(&point) {
                self.slices.push(point);
            }
        }
        (self.slices, self.hidden_ns)
    }
}
