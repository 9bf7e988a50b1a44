//! The lines of a replay as a tree, in which repeats are folded.

use std::hash::{BuildHasher, Hash, Hasher};

use ringtrace_trace::MethodId;
use rustc_hash::{FxBuildHasher, FxHasher};

use crate::{add, sum};

/// The longest run of different lines whose repeats are folded.
pub(super) const MAX_PERIOD: usize = 8;
/// A line that took this long, and this many times its like, is no repeat of them.
const STANDS_OUT_NS: u64 = 1_000_000;
const STANDS_OUT_FACTOR: u64 = 10;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Label {
    /// With what it carries, and how it began and ended.
    Call(MethodId, String),
    Timed(String),
    Instant(String),
    /// Of this type, if any.
    Allocation(String),
    /// Stands around lines that repeat together.
    Cycle,
}

#[derive(Debug)]
pub(super) struct Line {
    pub label: Label,
    pub start_ns: u64,
    /// Nanoseconds, or bytes, summed over all that was folded into it.
    pub amount: u64,
    /// How often it came in a row.
    pub repeats: u64,
    pub children: Vec<Line>,
    /// How many lines it takes, about.
    pub size: usize,
    /// Equal for lines that look the same.
    shape: u64,
    /// The time of the first that it stands for.
    first_ns: u64,
}

impl Line {
    pub fn new(label: Label, start_ns: u64, amount: u64, children: Vec<Self>) -> Self {
        let mut shape = FxHasher::default();
        shape.write_u64(FxBuildHasher.hash_one(&label));
        children.iter().for_each(|child| (child.shape, child.repeats).hash(&mut shape));
        let size = 1 + children.iter().map(|child| child.size).sum::<usize>();
        let first_ns = if matches!(label, Label::Allocation(_)) { 0 } else { amount };
        Self { label, start_ns, amount, repeats: 1, children, size, shape: shape.finish(), first_ns }
    }

    fn is_like(&self, other: &Self) -> bool {
        let (short, long) = (self.first_ns.min(other.first_ns), self.first_ns.max(other.first_ns));
        self.shape == other.shape && (long < STANDS_OUT_NS || long / STANDS_OUT_FACTOR < short)
    }

    fn absorb(&mut self, other: &Self) {
        add(&mut self.amount, other.amount);
        self.children.iter_mut().zip(&other.children).for_each(|(child, other)| child.absorb(other));
    }
}

fn are_like(first: &[Line], second: &[Line]) -> bool {
    first.len() == second.len()
        && first.iter().zip(second).all(|(a, b)| a.repeats == b.repeats && a.is_like(b))
}

fn time_of(lines: &[Line]) -> u64 {
    sum(lines.iter().filter(|line| !matches!(line.label, Label::Allocation(_))).map(|line| line.amount))
}

/// Adds a line after its siblings.
pub(super) fn push(lines: &mut Vec<Line>, line: Line) {
    if let Some(last) = lines.last_mut().filter(|last| last.is_like(&line)) {
        last.absorb(&line);
        last.repeats += 1;
    } else {
        lines.push(line);
    }
    for period in 2..=MAX_PERIOD.min(lines.len() - 1) {
        let start = lines.len() - period;
        let (earlier, latest) = lines.split_at(start);
        if !(earlier[start - 1].label == Label::Cycle && are_like(&earlier[start - 1].children, latest)) {
            let Some(first) = start.checked_sub(period).filter(|&first| are_like(&earlier[first..], latest))
            else {
                continue;
            };
            let round: Vec<_> = lines.drain(first..start).collect();
            lines.insert(first, Line::new(Label::Cycle, round[0].start_ns, time_of(&round), round));
        }
        let start = lines.len() - period;
        let (earlier, latest) = lines.split_at_mut(start);
        let cycle = &mut earlier[start - 1];
        cycle.children.iter_mut().zip(&*latest).for_each(|(child, line)| child.absorb(line));
        add(&mut cycle.amount, time_of(latest));
        cycle.repeats += 1;
        return lines.truncate(start);
    }
}
