//! The result of a comparison, as plain data.

use serde::Serialize;

use crate::metric::Metric;
use crate::names::{Name, Text, WHOLE_PROGRAM};
use crate::summary::Subject;

/// The answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// Nothing moved past its threshold.
    Unchanged,
    /// Something got better, and nothing worse.
    Improved,
    /// Something got worse, or is over its budget.
    Regressed,
    /// The measurements cannot tell.
    Inconclusive,
}

/// In the order in which findings are listed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Regressed,
    OverBudget,
    Undecided,
    Improved,
    Appeared,
    Vanished,
    /// Different, but within its threshold or not gated.
    Changed,
    Unchanged,
}

impl Status {
    pub fn fails(self) -> bool {
        matches!(self, Self::Regressed | Self::OverBudget)
    }

    pub fn label(self) -> &'static str {
        match self {
            Self::Regressed => "regressed",
            Self::OverBudget => "over budget",
            Self::Undecided => "undecided",
            Self::Improved => "improved",
            Self::Appeared => "appeared",
            Self::Vanished => "vanished",
            Self::Changed => "changed",
            Self::Unchanged => "unchanged",
        }
    }
}

/// How near a finding is to the edit that brought it about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Cause,
    /// Another finding explains it.
    Effect,
    Total,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Program,
    Method,
    Site,
    Type,
    Exception,
}

/// A caller whose calls of a method changed.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Caller {
    pub name: Text,
    pub base: u64,
    pub new: u64,
}

/// One measure of one thing, on both sides.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Finding {
    pub name: Text,
    pub image: Text,
    pub kind: Kind,
    pub metric: Metric,
    pub base: u64,
    pub new: u64,
    pub status: Status,
    /// Whether its times, or the calls of its `callers`, are estimates. Its own counts never are.
    pub estimated: bool,
    /// The confidence interval of the change, as fractions of `base`.
    pub interval: Option<[f64; 2]>,
    pub budget: Option<u64>,
    /// What a site allocates.
    #[serde(rename = "type")]
    pub class: Text,
    /// A site's callers, innermost first.
    pub via: Vec<Text>,
    pub callers: Vec<Caller>,
    /// The costliest of the methods that only one side has, and whose time this one bears.
    pub includes: Option<Text>,
    #[serde(skip)]
    pub role: Role,
    /// Orders findings that are otherwise alike; the greatest comes first.
    #[serde(skip)]
    pub weight: f64,
}

impl Finding {
    pub fn new(subject: &Subject, metric: Metric, [base, new]: [u64; 2], status: Status) -> Self {
        let bare = |name: &str| Name::new(name, "");
        let (kind, role, Name { name, image }) = match subject {
            Subject::Program => (Kind::Program, Role::Total, bare(WHOLE_PROGRAM)),
            Subject::Method(name)
            | Subject::Edge { callee: name, .. }
            | Subject::Error(name)
            | Subject::Skipped(name) => (Kind::Method, Role::Cause, name.clone()),
            Subject::Site { function, .. } => (Kind::Site, Role::Cause, function.clone()),
            Subject::Class(name) => (Kind::Type, Role::Effect, bare(name)),
            Subject::Exception(name) => (Kind::Exception, Role::Cause, bare(name)),
        };
        let (via, class) = match subject {
            Subject::Site { callers, class, .. } => (callers.clone(), class.clone()),
            _ => Default::default(),
        };
        Self {
            name,
            image,
            kind,
            metric,
            base,
            new,
            status,
            estimated: false,
            interval: None,
            budget: None,
            class,
            via,
            callers: Vec::new(),
            includes: None,
            role,
            weight: base.abs_diff(new) as f64,
        }
    }
}

/// How much `bench` measured.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Effort {
    pub traced_pairs: usize,
    pub plain_pairs: usize,
    pub sampled_pairs: usize,
    /// What was taken off the times that are shown, for each enter and leave.
    pub event_cost_ns: f64,
    /// If self times come from samples, the share of the whole time by which one may always grow.
    #[serde(skip)]
    pub sampled_floor: Option<f64>,
}

/// A verdict and its grounds.
#[derive(Clone, Debug, Serialize)]
pub struct Comparison {
    pub(crate) verdict: Verdict,
    pub(crate) findings: Vec<Finding>,
    /// The whole program's measures, changed or not.
    pub(crate) totals: Vec<Finding>,
    pub(crate) warnings: Vec<String>,
    #[serde(flatten)]
    pub(crate) effort: Option<Effort>,
    /// Why it is inconclusive.
    #[serde(skip)]
    pub(crate) doubt: &'static str,
}

impl Comparison {
    /// Puts the findings in order. With a `doubt`, all but a regression is inconclusive.
    pub(crate) fn new(
        mut findings: Vec<Finding>,
        warnings: Vec<String>,
        doubt: Option<&'static str>,
    ) -> Self {
        let rank = |finding: &Finding| {
            // A slower method that no count explains is what `bench` is run to find.
            let is_slower_cause = finding.metric == Metric::SelfNs && finding.interval.is_some();
            (finding.status, finding.role, !is_slower_cause, finding.metric)
        };
        findings.sort_by(|a, b| rank(a).cmp(&rank(b)).then(b.weight.total_cmp(&a.weight)));
        let mut totals: Vec<_> = findings.iter().filter(|f| f.kind == Kind::Program).cloned().collect();
        totals.retain(|total| total.budget.is_none());
        totals.sort_by_key(|total| total.metric);
        findings.retain(|finding| finding.status != Status::Unchanged);
        let verdict = if findings.iter().any(|finding| finding.status.fails()) {
            Verdict::Regressed
        } else if doubt.is_some() {
            Verdict::Inconclusive
        } else if findings.iter().any(|finding| finding.status == Status::Improved) {
            Verdict::Improved
        } else {
            Verdict::Unchanged
        };
        Self { verdict, findings, totals, warnings, effort: None, doubt: doubt.unwrap_or_default() }
    }

    /// The answer.
    pub fn verdict(&self) -> Verdict {
        self.verdict
    }

    /// Whether its first finding is a time, if it has any.
    pub fn is_about_time(&self) -> bool {
        self.findings.first().is_none_or(|finding| finding.metric.is_time())
    }

    /// What the user should know besides: idle patterns, and measures that could not be gated.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }
}
