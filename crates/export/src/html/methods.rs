//! The methods of the page, with their callers and the lines that stand out.

use std::cmp::Reverse;

use ringtrace_analysis::{Report, text};
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::texts::Texts;

/// For each method that is kept, so many pairs of a caller and a callee are.
const CALLERS_PER_METHOD: usize = 4;
const MAX_LINES: usize = 2000;

/// Lists, since the keys of objects would be most of the page.
#[derive(Serialize)]
struct Method(
    /// The catalog's id; name, image and file; line.
    [usize; 5],
    /// Calls and timed calls; total, self, median, 99th percentile and worst.
    [u64; 7],
    /// Whether it is estimated, and whether some of its callers or callees are left out.
    [bool; 2],
    /// Callers.
    Vec<(usize, u64, u64)>,
    /// The least duration of each band, and its calls.
    Vec<(u64, u64)>,
);

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Methods {
    methods: Vec<Method>,
    methods_left_out: Option<String>,
    /// File, line, samples and allocated bytes.
    lines: Vec<(usize, u32, u64, u64)>,
}

pub(super) fn methods(report: &Report, limit: usize, texts: &mut Texts) -> Methods {
    let all = &report.methods;
    let mut kept: Vec<_> = (0..all.len()).collect();
    kept.sort_by_key(|&index| Reverse((all[index].total_ns, all[index].calls)));
    kept.truncate(limit);
    let places: FxHashMap<_, _> = kept.iter().enumerate().map(|(place, &index)| (index, place)).collect();
    let row = |&index: &usize| {
        let it = &all[index];
        let [name, image, file] = [&it.name, &it.image, &it.file].map(|text| texts.name(text));
        Method(
            [it.id.index(), name, image, file, it.line as usize],
            [it.calls, it.timed_calls, it.total_ns, it.self_ns, it.median_ns, it.p99_ns, it.max_ns],
            [it.estimated, false],
            Vec::new(),
            it.spread.iter().map(|band| (band.from_ns, band.calls)).collect(),
        )
    };
    let mut methods: Vec<_> = kept.iter().map(row).collect();

    let edges =
        all.iter().enumerate().flat_map(|(callee, it)| it.callers.iter().map(move |caller| (callee, caller)));
    let mut edges: Vec<_> = edges.collect();
    edges.sort_by_key(|(_, caller)| Reverse((caller.total_ns, caller.calls)));
    for (rank, (callee, it)) in edges.into_iter().enumerate() {
        match [callee, it.method].map(|index| places.get(&index).copied()) {
            [Some(callee), Some(caller)] if rank < limit * CALLERS_PER_METHOD => {
                methods[callee].3.push((caller, it.calls, it.total_ns));
            }
            ends => ends.into_iter().flatten().for_each(|place| methods[place].2[1] = true),
        }
    }

    let sampled = report.samples.lines.iter().map(|it| (&it.file, it.line, it.own, 0));
    let allocating =
        report.allocations.lines.iter().map(|it| (&it.origin.file, it.origin.line, 0, it.usage.bytes));
    let lines = sampled.take(MAX_LINES).chain(allocating.take(MAX_LINES));
    Methods {
        methods,
        methods_left_out: (all.len() > limit).then(|| {
            let [all, limit] = [all.len(), limit].map(|count| text::count(count as u64));
            format!("Of {all} methods, the {limit} with the largest totals are here.")
        }),
        lines: lines.map(|(file, line, samples, bytes)| (texts.name(file), line, samples, bytes)).collect(),
    }
}
