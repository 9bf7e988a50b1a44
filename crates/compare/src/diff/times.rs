//! Times from a single pair of runs.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::rows::{Rows, of};
use crate::comparison::{Finding, Role, Status};
use crate::config::Config;
use crate::metric::Metric;
use crate::names::Name;
use crate::summary::Subject;

/// The methods whose self time moved past its threshold, then their callers, then the program.
pub fn time_findings(rows: &Rows, config: &Config, is_gated: bool) -> Vec<Finding> {
    let duration = rows.total(Metric::TotalNs);
    let floor = config.time_floor(false) * duration[0].min(rows.total(Metric::SelfNs)[0]) as f64;
    let margin = |method: &Name| {
        let [base, new] = rows.margins_ns(method);
        base.hypot(new)
    };
    let status = |method: Option<&Name>, [base, new]: [u64; 2]| {
        let allowed = (base.min(new) as f64 * config.threshold(method, Metric::SelfNs)).max(floor);
        match base.abs_diff(new) as f64 > allowed + method.map_or(0.0, margin) {
            false => Status::Unchanged,
            true if !is_gated => Status::Changed,
            true if new > base => Status::Regressed,
            true => Status::Improved,
        }
    };
    let program_status = status(None, duration);
    let mut findings = vec![Finding::new(&Subject::Program, Metric::TotalNs, duration, program_status)];
    let mut slower = Vec::new();
    for (name, pair) in &rows.functions {
        let values @ [base, new] = of(pair, Metric::SelfNs);
        let status = match status(Some(name), values) {
            Status::Unchanged => continue,
            // A renamed method's time only moved.
            status if (base == 0 || new == 0) && status != program_status => Status::Changed,
            status => status,
        };
        let mut finding = Finding::new(&Subject::Method(name.clone()), Metric::SelfNs, values, status);
        finding.estimated = rows.is_estimated(name);
        if finding.estimated && base > 0 {
            let change = new as f64 - base as f64;
            finding.interval =
                Some([-margin(name), margin(name)].map(|by| ((change + by) / base as f64).max(-1.0)));
        }
        if new > base {
            slower.push((new - base, name));
        } else if !is_gated {
            // Slower methods come first.
            finding.weight = -1.0 / finding.weight;
        }
        findings.push(finding);
    }
    if let Some(&(growth, slowest)) = slower.iter().max() {
        findings.extend(slowed_callers(rows, slowest, growth));
    }
    findings
}

/// The callers of `cause`, nearest first, whose total time shows at least half of its `growth`.
fn slowed_callers(rows: &Rows, cause: &Name, growth: u64) -> Vec<Finding> {
    let slowed = rows.functions.iter().map(|(name, pair)| (name, of(pair, Metric::TotalNs)));
    let slowed = slowed.filter(|(_, [base, new])| new.saturating_sub(*base) > growth / 2);
    let slowed: BTreeMap<_, _> = slowed.map(|(name, values)| (&name.name, (name, values))).collect();
    let (mut seen, mut queue) = (BTreeSet::from([cause]), VecDeque::from([cause]));
    let mut findings = Vec::new();
    while let Some(callee) = queue.pop_front() {
        for caller in rows.callers(callee) {
            if let Some(&(name, values)) = slowed.get(&caller.name)
                && seen.insert(name)
            {
                let finding =
                    Finding::new(&Subject::Method(name.clone()), Metric::TotalNs, values, Status::Changed);
                let (weight, estimated) = (-(findings.len() as f64), rows.is_estimated(name));
                findings.push(Finding { role: Role::Effect, weight, estimated, ..finding });
                queue.push_back(name);
            }
        }
    }
    findings
}
