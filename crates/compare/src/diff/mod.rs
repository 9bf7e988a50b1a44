//! Compares one run of each side.

mod counts;
mod rows;
#[cfg(test)]
mod tests;
mod times;

pub(crate) use counts::{count_findings, over_budget};
pub(crate) use rows::Rows;

use crate::Error;
use crate::comparison::Comparison;
use crate::config::Config;
use crate::metric::Metric;
use crate::names::{Name, UNNAMED};
use crate::summary::Summary;

/// Gates on the exact measures, and on time too if `gates_time`.
pub fn diff(base: &Summary, new: &Summary, config: &Config, gates_time: bool) -> Result<Comparison, Error> {
    base.recorded.check_same(&new.recorded)?;
    let recorded = &new.recorded;
    let has_times = base.has_times && new.has_times;
    if gates_time && !has_times {
        let why = if recorded.has(Metric::SelfNs) {
            "the summary has none; save it with --time"
        } else {
            "these traces have none; record them with --calls"
        };
        return Err(Error(format!("--time needs times, and {why}")));
    }
    let rows = Rows::new(base, new, &base.renames_to(new), config);
    let mut findings = count_findings(&rows, recorded, config);
    if has_times {
        findings.extend(times::time_findings(&rows, config, gates_time));
    }
    let is_gated = |metric: Metric| recorded.is_exact(metric) || metric.is_time() && gates_time;
    findings.extend(over_budget(&rows, config, is_gated));

    let mut warnings = warnings(base, new, config);
    warnings.extend(rows.unpatched_warning());
    if !gates_time && config.has_budget(Metric::SelfNs) {
        warnings.push("time budgets are checked only by `bench` and `diff --time`".into());
    }
    let is_decided = is_gated(Metric::Calls) || is_gated(Metric::Allocations);
    if !is_decided {
        warnings.push("these traces count neither calls nor allocations exactly".into());
    }
    Ok(Comparison::new(findings, warnings, is_decided))
}

/// What weakens a comparison of these two, whoever makes it.
pub(crate) fn warnings(base: &Summary, new: &Summary, config: &Config) -> Vec<String> {
    let mut warnings = config.idle_patterns([base, new]);
    let recorded = &new.recorded;
    for metric in Metric::ALL {
        if !metric.is_time() && !recorded.is_exact(metric) && config.has_budget(metric) {
            let label = metric.label();
            warnings.push(format!("the budget for {label} is not checked: they were not recorded exactly"));
        }
    }
    if recorded.has(Metric::Allocations) && !recorded.is_exact(Metric::Allocations) {
        warnings.push("sampled allocations are estimates, and are not gated; record with --alloc".into());
    }
    let lacks_symbol = |name: &Name| &*name.name == UNNAMED && !name.is_standard_library();
    if [base, new].iter().any(|side| side.names().iter().any(lacks_symbol)) {
        warnings.push(format!("code without symbols is compared as one method for each image, `{UNNAMED}`"));
    }
    warnings
}
