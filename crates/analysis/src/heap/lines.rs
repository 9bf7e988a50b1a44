//! Sums accounts by the line of the user's code that they come from.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::data::NO_STACK;
use super::ledger::{Account, Amount, Ledger, rounded};
use super::stacks::Tree;
use super::summary::Sum;
use super::suspects::{STEPS, Series, keeps_growing};
use super::{Heap, Line, Origin, SiteStack, Suspect};

/// A line, as the number of its frame. Allocations without a stack have none.
pub(super) type Key = Option<u32>;

/// Of several stacks, the one with the most of something.
#[derive(Clone, Copy, Default)]
struct Heaviest {
    node: u32,
    weight: f64,
}

impl Heaviest {
    fn offer(&mut self, node: u32, weight: f64) {
        if weight > self.weight || self.node == 0 {
            *self = Self { node, weight };
        }
    }
}

#[derive(Default)]
struct LineSum {
    sum: Sum,
    grown: Amount,
    collections: f64,
    stack: Heaviest,
    /// Only if it is a suspect.
    growth_bytes: f64,
    growth_ns: u64,
    growing_stack: Heaviest,
}

#[derive(Default)]
pub(super) struct Lines(BTreeMap<Key, LineSum>);

impl Lines {
    /// `node` is the account's stack, from its line outwards.
    pub fn add(&mut self, key: Key, node: u32, account: &Account, sum: Sum) {
        let line = self.0.entry(key).or_default();
        line.sum.add(sum);
        line.grown += account.grown;
        line.collections += account.collections;
        line.stack.offer(node, account.allocated.bytes);
    }

    /// Finds the suspects among `accounts` of one process, each of which comes with its line and node.
    pub fn judge(
        &mut self,
        ledger: &Ledger,
        accounts: &[(&Account, Key, u32)],
        end_ns: u64,
        mean_interval: u64,
    ) {
        let Some(epochs) = ledger.epochs else { return };
        let step_ns = end_ns.saturating_sub(epochs.start_ns).div_ceil(STEPS as u64);
        let time_of = |step: usize| epochs.start_ns.saturating_add(step_ns.saturating_mul(step as u64));
        let moments = std::array::from_fn(|step| {
            epochs.moment_at(time_of(step).saturating_add(u64::from(step == STEPS)))
        });
        let mut series = BTreeMap::<Key, (Series, Heaviest)>::new();
        for &(account, key, node) in accounts {
            let Some(live): Option<Series> = ledger.live_at(account, &moments) else { continue };
            let (sums, stack) = series.entry(key).or_insert(([0.0; _], Heaviest::default()));
            sums.iter_mut().zip(live).for_each(|(sum, bytes)| *sum += bytes);
            stack.offer(node, live[STEPS * 4 / 5] - live[STEPS / 4]);
        }
        for (key, (live, stack)) in series {
            if let Some(end) = keeps_growing(&live, mean_interval) {
                let line = self.0.entry(key).or_default();
                line.growth_bytes += live[end] - live[..end].iter().copied().fold(f64::MAX, f64::min);
                line.growth_ns = line.growth_ns.max(time_of(end) - epochs.start_ns);
                line.growing_stack.offer(stack.node, stack.weight);
            }
        }
    }

    pub fn finish(self, heap: &mut Heap, tree: &Arc<Tree>) {
        let origin = |Heaviest { node, .. }| {
            let stack = SiteStack { tree: tree.clone(), node };
            let innermost =
                stack.frames().next().map(|frame| (frame.name.clone(), frame.file.clone(), frame.line));
            let (name, file, line) = innermost.unwrap_or((NO_STACK.into(), String::new(), 0));
            Origin { name, file, line, frames: stack.clone(), stack }
        };
        for line in self.0.into_values() {
            heap.lines.push(Line {
                origin: origin(line.stack),
                usage: line.sum.usage(),
                grown_count: rounded(line.grown.count),
                moved_bytes: rounded(line.grown.bytes),
                collections: line.collections,
            });
            if let growth_bytes @ 1.. = rounded(line.growth_bytes) {
                heap.suspects.push(Suspect {
                    origin: origin(line.growing_stack),
                    growth_bytes,
                    duration_ns: line.growth_ns,
                });
            }
        }
        heap.lines.sort_by_key(|line| Reverse(line.usage.bytes));
        heap.suspects.sort_by_key(|suspect| Reverse(suspect.growth_bytes));
    }
}
