//! The call tree as text: its heaviest paths, or all of them.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io;

use super::page::Ink;
use super::{Page, count, counted, duration, marked, percent, unless_zero};
use crate::tree::sum_upwards;
use crate::{MethodStats, Report, Tree};

/// Deeper branches start again at the left, under a label with their depth.
const MOST_LEVELS: usize = 16;

/// Marks the `limit` heaviest nodes that hang together from the root.
fn heaviest(tree: &Tree, weights: &[u64], limit: usize) -> Vec<bool> {
    let mut is_shown = vec![limit >= weights.len(); weights.len()];
    let mut candidates = BinaryHeap::from([(u64::MAX, Reverse(0))]);
    for _ in 0..=if limit < weights.len() { limit } else { 0 } {
        let Some((_, Reverse(node))) = candidates.pop() else { break };
        is_shown[node as usize] = true;
        candidates.extend(tree.children(node).iter().map(|&child| (weights[child as usize], Reverse(child))));
    }
    is_shown
}

/// A node that is still to be written.
struct Branch {
    node: u32,
    depth: usize,
    is_last: bool,
}

pub(super) fn calls(page: &mut Page, report: &Report) -> io::Result<()> {
    let tree = &report.tree;
    if tree.is_empty() {
        return Ok(());
    }
    let nodes = tree.nodes();
    let weights = match report.has_times {
        true => nodes.iter().map(|node| node.total).collect(),
        false => sum_upwards(nodes, |node| node.calls),
    };
    let limit = page.rows().saturating_mul(2);
    let is_shown = heaviest(tree, &weights, limit);
    let paths = nodes.len() - 1;
    page.heading("Call tree", format!("{}, all threads together", counted(paths as u64, "path")))?;

    let most_calls =
        nodes.iter().zip(&is_shown).filter(|(_, is_shown)| **is_shown).map(|(node, _)| node.calls);
    let width = count(most_calls.max().unwrap_or(0)).len();
    // Room for the mark of an estimate.
    let mark = usize::from(report.has_estimates());
    let (width, time_width) = ((width + mark).max("calls".len()), 7 + mark);
    let lead = |[total, share, own, calls, hidden]: [&str; 5]| {
        let hidden = if paths > limit { format!("{hidden:>6}  ") } else { String::new() };
        match report.has_times {
            true => {
                format!("  {total:>time_width$}  {share:>6}  {own:>time_width$}  {calls:>width$}  {hidden}")
            }
            false => format!("  {share:>6}  {calls:>width$}  {hidden}"),
        }
    };
    page.inked(&[(Ink::DIM, &lead(["total", "share", "self", "calls", "hidden"])), (Ink::DIM, "method")])?;

    // Below a path that samples found, the calls of timed methods are divided by samples too.
    let mut is_guessed = vec![false; nodes.len()];
    for (index, node) in nodes.iter().enumerate().skip(1) {
        is_guessed[index] =
            is_guessed[node.parent as usize] || report.methods[node.method as usize].has_estimated_callers;
    }

    let branches = |parent: u32, depth: usize| {
        let mut shown: Vec<u32> =
            tree.children(parent).iter().copied().filter(|&it| is_shown[it as usize]).collect();
        shown.sort_by_key(|&node| Reverse(weights[node as usize]));
        shown.into_iter().rev().enumerate().map(move |(index, node)| Branch {
            node,
            depth,
            is_last: index == 0,
        })
    };
    let mut to_write: Vec<Branch> = branches(0, 0).collect();
    // For each depth on the way to the current node, whether that ancestor is the last of its siblings.
    let mut is_last_at = Vec::new();
    let mut is_deep = false;
    while let Some(Branch { node: index, depth, is_last }) = to_write.pop() {
        is_last_at.truncate(depth);
        is_last_at.push(is_last);
        is_deep |= depth > MOST_LEVELS;
        let waiting = to_write.len();
        to_write.extend(branches(index, depth + 1));
        let hidden = tree.children(index).len() - (to_write.len() - waiting);

        let node = nodes[index as usize];
        let share = percent(weights[index as usize], weights[0]);
        let hidden = unless_zero(hidden as u64, |hidden| format!("+{hidden}"));
        let MethodStats { name, estimated, calls, .. } = &report.methods[node.method as usize];
        let [total, own] = [node.total, node.own].map(|time| marked(*estimated, duration(time)));
        // A path that has all of its method's calls has the exact number.
        let calls = match report.methods[node.method as usize].is_only_sampled() {
            true => "-".into(),
            false => marked(is_guessed[index as usize] && node.calls != *calls, count(node.calls)),
        };
        let numbers = lead([&total, &share, &own, &calls, &hidden]);
        page.fitted(&[(Ink::PLAIN, &numbers), (Ink::DIM, &guides(&is_last_at))], Ink::PLAIN, name)?;
    }
    if is_deep {
        page.hint("[N] stands for N levels of indentation.")?;
    }
    if paths > limit {
        let advice = page.flag_advice("--top N or --all shows more");
        let (shown, paths) = (count(limit as u64), count(paths as u64));
        page.hint(format!(
            "… the heaviest {shown} of {paths} paths shown; +N counts hidden callees{advice}"
        ))?;
    }
    Ok(())
}

/// The lines that lead to a node.
fn guides(is_last_at: &[bool]) -> String {
    let depth = is_last_at.len() - 1;
    let skipped = depth.saturating_sub(1) / MOST_LEVELS * MOST_LEVELS;
    let mut guides = if skipped > 0 { format!("[{skipped}] ") } else { String::new() };
    for (level, &is_last) in is_last_at.iter().enumerate().skip(skipped + 1) {
        guides += match (level == depth, is_last) {
            (true, true) => "└ ",
            (true, false) => "├ ",
            (false, true) => "  ",
            (false, false) => "│ ",
        };
    }
    guides
}
