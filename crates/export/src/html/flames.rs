//! The flame graphs of the page.

use std::cmp::Reverse;

use ringtrace_analysis::{Report, text};
use serde::Serialize;

use crate::stacks::{Pruned, Stacks, Weight};
use crate::texts::Texts;

/// Of the first flame graph. Each further one has half as many, and an inverted one a third of its own.
const MAX_FRAMES: usize = 24_000;
const MAX_SUMS: usize = 12_000;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Graph {
    /// Depth, name, total and own.
    frames: Vec<(usize, usize, u64, u64)>,
    left_out: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Flame {
    id: String,
    title: String,
    unit: &'static str,
    total: u64,
    down: Graph,
    inverted: Graph,
    /// Name, total and own of each function, so that a search can count what the graphs leave out.
    sums: Vec<(usize, u64, u64)>,
    has_all_sums: bool,
    warning: Option<String>,
}

pub(super) fn flames(report: &Report, texts: &mut Texts) -> Vec<Flame> {
    let calls = if Weight::Time.is_in(report) { Weight::Time } else { Weight::Calls };
    let of_heap = [Weight::Bytes, Weight::Allocations, Weight::PeakBytes, Weight::LiveBytes];
    let mut flames = Vec::new();
    for weights in [&[calls][..], &[Weight::Samples], &[Weight::Waiting], &of_heap] {
        let stacks = Stacks::of(report, weights[0]);
        for &weight in weights.iter().filter(|weight| weight.is_in(report)) {
            let limit = if flames.is_empty() { MAX_FRAMES } else { MAX_FRAMES / 2 };
            flames.push(flame(report, &stacks, weight, limit, texts));
        }
    }
    flames
}

fn flame(report: &Report, stacks: &Stacks, weight: Weight, limit: usize, texts: &mut Texts) -> Flame {
    let mut name = |frame: usize| texts.name(stacks.frames[frame].name);
    let mut graph = |Pruned { bars, left_out, .. }: Pruned| Graph {
        frames: bars.iter().map(|bar| (bar.depth, name(bar.frame as usize), bar.total, bar.own)).collect(),
        left_out: left_out.map(|(_, widest)| {
            format!(
                "Only the {} widest frames are drawn. None of the others has over {}.",
                text::count(bars.len() as u64),
                weight.spell(widest)
            )
        }),
    };
    let pruned = Pruned::new(stacks, weight, limit);
    let (total, down, inverted) =
        (pruned.total, graph(pruned), graph(Pruned::inverted(stacks, weight, limit / 3)));
    let mut sums: Vec<_> =
        stacks.by_frame(weight).into_iter().enumerate().filter(|(_, (total, _))| *total > 0).collect();
    sums.sort_by_key(|&(_, (total, _))| Reverse(total));

    let heap = &report.allocations;
    let title = match (weight, heap.live_at_ns) {
        (Weight::LiveBytes, Some(time_ns)) => format!("Live at {}", text::moment(time_ns)),
        (Weight::LiveBytes, None) => "Live at the end".into(),
        _ => weight.title().into(),
    };
    let is_estimated =
        weight.is_estimated(report) || heap.estimated && matches!(weight.unit(), "bytes" | "allocations");
    Flame {
        id: format!("{weight:?}").to_lowercase(),
        title: title + if is_estimated { " (estimated)" } else { "" },
        unit: weight.unit(),
        total,
        down,
        inverted,
        has_all_sums: sums.len() <= MAX_SUMS,
        sums: sums
            .into_iter()
            .take(MAX_SUMS)
            .map(|(frame, (total, own))| (name(frame), total, own))
            .collect(),
        warning: stacks.warning().map(|warning| format!("In this graph, {warning}.")),
    }
}
