//! The words that the table and the Markdown share. Names are kept apart, for each to quote.

use ringtrace_analysis::text::count;

use crate::comparison::{Comparison, Finding, Kind, Status, Verdict};
use crate::metric::Metric;

/// How many findings of one status are listed: of those that fail, and of the others.
const FAILING_ROWS: usize = 20;
const OTHER_ROWS: usize = 8;
const CALLER_ROWS: usize = 3;
/// Not `~`, two of which strike text through in Markdown.
const ESTIMATE: &str = "≈";

/// The most telling findings and then the totals, with a line on those left out.
pub fn shortlist(comparison: &Comparison) -> (Vec<&Finding>, Option<String>) {
    let is_listed_as_total = |finding: &Finding| finding.kind == Kind::Program && finding.budget.is_none();
    let findings: Vec<_> =
        comparison.findings.iter().filter(|finding| !is_listed_as_total(finding)).collect();
    let groups = findings
        .chunk_by(|a, b| (a.status, a.metric == Metric::TotalNs) == (b.status, b.metric == Metric::TotalNs));
    let limit = |group: &[&Finding]| if group[0].status.fails() { FAILING_ROWS } else { OTHER_ROWS };
    let mut shown: Vec<_> = groups.flat_map(|group| group.iter().copied().take(limit(group))).collect();
    let left_out = findings.len() - shown.len();
    shown.extend(&comparison.totals);
    (shown, (left_out > 0).then(|| format!("{} more findings are in --json.", count(left_out as u64))))
}

fn percent(fraction: f64) -> String {
    match fraction * 100.0 {
        _ if fraction >= 1e9 => "any".into(),
        _ if fraction >= 99.0 => format!("{} times", count((fraction + 1.0).round() as u64)),
        percent if percent.abs() >= 100.0 => format!("{percent:+.0}%"),
        percent if percent.abs() < 0.0005 && percent != 0.0 => "<0.001%".into(),
        percent if percent.abs() < 0.1 && percent != 0.0 => format!("{percent:+.3}%"),
        percent => format!("{percent:+.1}%"),
    }
}

fn change(finding: &Finding) -> String {
    let ratio = finding.new as f64 / finding.base as f64;
    let size = match (finding.base, finding.new) {
        (base, new) if base == new => "0%".into(),
        (0, _) => "new".into(),
        (_, 0) => "gone".into(),
        _ => percent(ratio - 1.0),
    };
    match (finding.budget, finding.interval) {
        (Some(budget), _) => format!("budget {}", finding.metric.format(budget)),
        (_, Some([low, high])) => format!("{size} ({} to {})", percent(low), percent(high)),
        _ => size,
    }
}

/// The status, the measure, both values and the change.
pub fn cells(finding: &Finding) -> [String; 5] {
    let Finding { status, metric, base, new, .. } = *finding;
    let mark = if finding.estimated && metric.is_time() { ESTIMATE } else { "" };
    let [base, new] = [base, new].map(|value| format!("{mark}{}", metric.format(value)));
    [status.label().into(), metric.label().into(), base, new, change(finding)]
}

/// Lines that go under a finding: words, then a name.
pub fn details(finding: &Finding) -> Vec<(String, &str)> {
    let mut lines = Vec::new();
    if !finding.class.is_empty() {
        lines.push(("of type".into(), &*finding.class));
    }
    lines.extend(finding.via.iter().map(|caller| ("via".into(), &**caller)));
    lines.extend(finding.includes.iter().map(|name| ("with the time of the new".into(), &**name)));
    for caller in finding.callers.iter().take(CALLER_ROWS) {
        let sign = if caller.new > caller.base { '+' } else { '-' };
        let about = if finding.estimated { "about " } else { "" };
        lines.push((format!("{about}{sign}{} from", count(caller.base.abs_diff(caller.new))), &*caller.name));
    }
    lines
}

/// The verdict, the name that it is about if any, and the rest of the sentence.
pub fn headline(comparison: &Comparison) -> (&'static str, &str, String) {
    let about = |verdict, wanted: fn(Status) -> bool| {
        let finding = comparison.findings.iter().find(|finding| wanted(finding.status));
        finding.map_or((verdict, "", String::new()), |finding| {
            let [_, measure, base, new, change] = cells(finding);
            (verdict, &*finding.name, format!(", {measure} {base} to {new}, {change}"))
        })
    };
    match comparison.verdict {
        Verdict::Regressed => about("regressed", Status::fails),
        Verdict::Improved => about("improved", |status| status == Status::Improved),
        Verdict::Unchanged => ("unchanged", "", "nothing that is gated moved past its threshold".into()),
        Verdict::Inconclusive => ("inconclusive", "", comparison.doubt.into()),
    }
}

/// What the times rest on.
pub fn effort(comparison: &Comparison) -> Option<String> {
    let is_ungated_time = |finding: &Finding| finding.metric.is_time() && finding.status == Status::Changed;
    match comparison.effort {
        Some(effort) => {
            let kinds = [
                (effort.traced_pairs, "traced"),
                (effort.sampled_pairs, "sampled"),
                (effort.plain_pairs, "plain"),
            ];
            let kinds =
                kinds.iter().filter(|(pairs, _)| *pairs > 0).map(|(pairs, kind)| format!("{pairs} {kind}"));
            let times = match effort.sampled_floor {
                Some(floor) => format!(
                    " Self times are estimated from samples, and each may grow by {}% of the whole.",
                    floor * 100.0
                ),
                None if effort.event_cost_ns > 0.0 => {
                    format!(" Self times are shown less {:.0} ns for each event.", effort.event_cost_ns)
                }
                None => String::new(),
            };
            Some(format!("Pairs of runs: {}.{times}", kinds.collect::<Vec<_>>().join(", ")))
        }
        None => comparison.findings.iter().any(is_ungated_time).then(|| {
            "Times from one pair of runs are mostly noise; `ringtrace bench` can judge them.".into()
        }),
    }
}
