//! The Bencher Metric Format, for keeping the new side's totals over time.

use std::io::{self, Write};

use serde_json::{Map, json};

use crate::comparison::Comparison;
use crate::metric::Metric;

/// Each comparison comes with the name that Bencher is to know it by.
pub fn write_bencher<'a>(
    out: &mut dyn Write,
    comparisons: impl IntoIterator<Item = (&'a str, &'a Comparison)>,
) -> io::Result<()> {
    let measures = |comparison: &Comparison| {
        let totals = comparison.totals.iter().filter(|total| total.metric != Metric::SelfNs);
        let measures = totals.map(|total| {
            // Bencher has this measure built in, in nanoseconds.
            let name = if total.metric.is_time() {
                "latency".into()
            } else {
                total.metric.label().replace(' ', "-")
            };
            (name, json!({"value": total.new}))
        });
        measures.collect::<Map<_, _>>().into()
    };
    let all: Map<_, _> = comparisons.into_iter().map(|(name, it)| (name.into(), measures(it))).collect();
    serde_json::to_writer_pretty(&mut *out, &all)?;
    writeln!(out)
}
