//! Compares two summaries.

mod chance;
mod counts;
mod rows;
#[cfg(test)]
mod tests;
mod times;

use std::collections::BTreeSet;

use chance::{Bar, levelled, moved_by_inlining};
pub(crate) use chance::{RUNS_FOR_STEADY, RUNS_FOR_VARYING};
use counts::{count_findings, over_budget};
use ringtrace_analysis::text::counted;
pub(crate) use rows::Rows;

use crate::Error;
use crate::comparison::{Comparison, Finding, Kind, Status};
use crate::config::Config;
use crate::metric::Metric;
use crate::names::{Name, UNNAMED};
use crate::renames::Renames;
use crate::summary::{Failures, Subject, Summary};

/// The judgement of two summaries' counts.
pub(crate) struct Counts {
    /// What may be chance is `Undecided`, and what may be inlining is `Changed`, `Appeared` or `Vanished`.
    pub findings: Vec<Finding>,
    /// Both sides as they are.
    pub rows: Rows,
    pub moved: BTreeSet<Name>,
    /// Whether the calls of any of those grew past their threshold.
    pub has_moved_up: bool,
    pub warning: Option<String>,
}

impl Counts {
    pub fn new(base: &Summary, new: &Summary, renames: &Renames, config: &Config) -> Self {
        let (base, recorded) = (&base.renamed(renames), &new.recorded);
        let may_inline = recorded.is_patched() && config.may_inline;
        let moved = if may_inline { moved_by_inlining([base, new]) } else { BTreeSet::new() };
        let rows_of = |base| Rows::new(base, new, &Renames::default(), config);
        let [proven, suspected] = [Bar::Proof, Bar::Doubt].map(|bar| levelled(base, new, bar, &moved));
        let (rows, mut findings) = (rows_of(base), count_findings(&rows_of(&proven), recorded, config));
        let mut has_moved_up = false;
        if suspected != proven {
            let key = |it: &Finding| {
                (it.name.clone(), it.image.clone(), it.metric, it.class.clone(), it.via.clone())
            };
            let listed: BTreeSet<_> = findings.iter().map(key).collect();
            for finding in count_findings(&rows_of(&suspected), recorded, config) {
                let is_moved =
                    finding.kind == Kind::Method && moved.contains(&Name::new(&finding.name, &finding.image));
                let status = match (finding.status, finding.base, finding.new) {
                    _ if listed.contains(&key(&finding)) => continue,
                    (Status::Regressed, ..) if !is_moved => Status::Undecided,
                    (_, 0, _) => Status::Appeared,
                    (_, _, 0) => Status::Vanished,
                    _ => Status::Changed,
                };
                has_moved_up |= is_moved && finding.status == Status::Regressed;
                findings.push(Finding { status, ..finding });
            }
        }
        let has_live = base.has_live && new.has_live;
        findings.retain(|finding| finding.metric != Metric::LiveBytes || has_live);
        findings
            .iter_mut()
            .filter(|it| it.kind == Kind::Program)
            .for_each(|it| it.base = rows.total(it.metric)[0]);
        let is_gated = |metric| recorded.is_exact(metric) && (metric != Metric::LiveBytes || new.has_live);
        findings.extend(over_budget(&rows, config, is_gated));

        let varying: BTreeSet<_> =
            base.deviations.keys().chain(new.deviations.keys()).filter(|it| !config.ignores(it)).collect();
        let name = |subject: &Subject| Finding::new(subject, Metric::Calls, [0; 2], Status::Changed).name;
        let warning = varying.last().map(|example| {
            let (counts, name) = (counted(varying.len() as u64, "count"), name(example));
            format!("runs of one build differ in {counts}, such as that of `{name}`; a change within that spread is not seen")
        });
        Self { findings, rows, moved, has_moved_up, warning }
    }

    pub fn has(&self, holds: impl Fn(Status) -> bool) -> bool {
        self.findings.iter().any(|finding| holds(finding.status))
    }
}

/// Gates on the exact measures, and on time too if `gates_time`.
pub fn diff(base: &Summary, new: &Summary, config: &Config, gates_time: bool) -> Result<Comparison, Error> {
    base.check_alike(new)?;
    let recorded = &new.recorded;
    let has_times = base.has_times && new.has_times;
    if gates_time && !has_times {
        let why = if recorded.has(Metric::SelfNs) {
            "the summary has none; save it with --time"
        } else {
            "these traces have none; record them with --calls or --sample"
        };
        return Err(Error(format!("--time needs times, and {why}")));
    }
    let counts = Counts::new(base, new, &base.renames_to(new), config);
    let may_be_chance = counts.has(|status| status == Status::Undecided);
    let Counts { mut findings, rows, has_moved_up, warning, .. } = counts;
    if has_times {
        findings.extend(times::time_findings(&rows, config, gates_time));
    }
    findings.extend(over_budget(&rows, config, |metric| metric.is_time() && gates_time));

    let mut warnings = warnings(base, new, config);
    warnings.extend(rows.unpatched_warning().into_iter().chain(warning));
    if !gates_time && config.has_budget(Metric::SelfNs) {
        warnings.push("time budgets are checked only by `bench` and `diff --time`".into());
    }
    let has_measure = recorded.is_exact(Metric::Calls) || recorded.is_exact(Metric::Allocations);
    if !has_measure {
        warnings.push("these traces count neither calls nor allocations exactly".into());
    }
    let doubt = match () {
        _ if !has_measure => Some("there is no exact measure to gate on"),
        _ if Failures::may_hide_crash([base.failures, new.failures])
            && findings.iter().any(|it| it.status == Status::Improved) =>
        {
            Some("less work was done, but a process may have crashed")
        }
        _ if may_be_chance => {
            Some("some counts grew by what may be chance; more runs in the baseline, or `bench`, can tell")
        }
        _ if has_moved_up => {
            Some("the calls that were added may only have been inlined before; `bench` can tell")
        }
        _ => None,
    };
    Ok(Comparison::new(findings, warnings, doubt))
}

/// What weakens a comparison of these two, whoever makes it.
pub(crate) fn warnings(base: &Summary, new: &Summary, config: &Config) -> Vec<String> {
    let mut warnings = config.idle_patterns([base, new]);
    if Failures::may_hide_crash([base.failures, new.failures]) {
        warnings.push("a process of the new run ended without `exit`, and the system did not say how".into());
    }
    let recorded = &new.recorded;
    for metric in Metric::ALL {
        let is_exact = recorded.is_exact(metric) && (metric != Metric::LiveBytes || new.has_live);
        if !metric.is_time() && !is_exact && config.has_budget(metric) {
            let label = metric.label();
            warnings.push(format!("the budget for {label} is not checked: they were not recorded exactly"));
        }
    }
    if recorded.has(Metric::Allocations) && !recorded.is_exact(Metric::Allocations) {
        warnings.push("sampled allocations are estimates, and are not gated; record with --alloc".into());
    }
    let lacks_symbol =
        |name: &Name| &*name.name == UNNAMED && !name.is_standard_library() && !name.image.contains("vdso");
    if [base, new].iter().any(|side| side.names().iter().any(lacks_symbol)) {
        warnings.push(format!("code without symbols is compared as one method for each image, `{UNNAMED}`"));
    }
    warnings
}
