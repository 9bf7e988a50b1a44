//! The methods whose times are compared: those that both sides have.

use std::collections::{BTreeMap, BTreeSet};

use super::measure::Sample;
use super::timing::Run;
use crate::config::Config;
use crate::metric::Metric;
use crate::names::{Name, Text};
use crate::profile::Profile;
use crate::renames::Renames;
use crate::summary::Subject;

/// A method with fewer events says little about what one costs.
const EVENTS_TO_BOUND_COST: u64 = 1000;

/// Who bears the time of a place in the call tree.
#[derive(Clone, Copy, PartialEq)]
enum Owner {
    Method(usize),
    /// No method above it is on both sides.
    Nobody,
    Ignored,
}

pub struct Roster {
    pub names: Vec<Name>,
    owners: BTreeMap<Name, Owner>,
    pub renames: Renames,
}

impl Roster {
    /// From pairs of runs. The time of a method that inlining has `moved` is its caller's. So is a standard library's,
    /// if times come from samples: those see into any library, and it is the caller that has changed.
    pub fn new(pairs: &[&[Profile; 2]], moved: &BTreeSet<Name>, config: &Config) -> Self {
        let [base_names, new_names]: [BTreeSet<_>; 2] =
            [0, 1].map(|side| pairs.iter().flat_map(|pair| pair[side].summary.names()).collect());
        let renames = Renames::between(&base_names, &new_names);
        let base_names = base_names.iter().map(|name| renames.name(name)).collect();
        let timed = &pairs[pairs.len() - 1][1].summary;
        let is_estimated = timed.recorded.is_sampled() || timed.recorded.is_adaptive();
        let (mut names, mut owners) = (Vec::new(), BTreeMap::new());
        for name in new_names.union(&base_names).filter(|_| timed.has_times) {
            let is_callers = moved.contains(name) || is_estimated && name.is_standard_library();
            if config.ignores(&Subject::Method(name.clone())) {
                owners.insert(name.clone(), Owner::Ignored);
            } else if base_names.contains(name) && new_names.contains(name) && !is_callers {
                owners.insert(name.clone(), Owner::Method(names.len()));
                names.push(name.clone());
            }
        }
        Self { names, owners, renames }
    }

    fn owner(&self, name: &Name, is_base: bool) -> Option<Owner> {
        self.owners.get(&if is_base { self.renames.name(name) } else { name.clone() }).copied()
    }

    /// For each node, its owner and whether that is its own method. A method that only one side
    /// has counts as a part of its caller, so that renaming, inlining and splitting move no time.
    fn owners_of(&self, profile: &Profile, is_base: bool) -> Vec<(Owner, bool)> {
        let own: Vec<_> = profile.methods.iter().map(|name| self.owner(name, is_base)).collect();
        let mut owners = Vec::<(Owner, bool)>::with_capacity(profile.nodes.len());
        for node in &profile.nodes {
            let inherited = node.parent.map_or(Owner::Nobody, |parent| owners[parent as usize].0);
            owners.push(own[node.method as usize].map_or((inherited, false), |owner| (owner, true)));
        }
        owners
    }

    pub fn run(&self, profile: &Profile, is_base: bool, event_cost_ns: f64) -> Run {
        let duration_ns = profile.summary.get(&Subject::Program)[Metric::TotalNs] as f64;
        let mut run =
            Run { methods: vec![Sample::default(); self.names.len()], duration_ns, ..Run::default() };
        if !profile.summary.has_times {
            return run;
        }
        let owners = self.owners_of(profile, is_base);
        for ((node, (owner, _)), events) in profile.nodes.iter().zip(owners).zip(events_within(profile)) {
            let sample =
                Sample { ns: node.self_ns as f64, tracer_ns: events as f64 * event_cost_ns, error_ns: 0.0 };
            if let Owner::Method(index) = owner {
                run.methods[index].add(sample);
            }
            if owner != Owner::Ignored {
                run.all.add(sample);
            }
        }
        for (subject, values) in &profile.summary.values {
            if let Subject::Error(name) = subject
                && let Some(Owner::Method(index)) = self.owner(name, is_base)
            {
                run.methods[index]
                    .add(Sample { error_ns: values[Metric::SelfNs] as f64, ..Sample::default() });
            }
        }
        run
    }

    /// For each method that bears the time of new ones, the costliest of them and its time.
    pub fn newcomers(&self, new: &Profile) -> BTreeMap<usize, (Text, u64)> {
        let mut times = BTreeMap::<_, u64>::new();
        for (node, owner) in new.nodes.iter().zip(self.owners_of(new, false)) {
            if let (Owner::Method(index), false) = owner
                && !new.methods[node.method as usize].is_standard_library()
            {
                let time = times.entry((index, node.method)).or_default();
                *time = time.saturating_add(node.self_ns);
            }
        }
        let mut times: Vec<_> = times.into_iter().collect();
        times.sort_by_key(|&(_, ns)| ns);
        let name = |method: u32| new.methods[method as usize].name.clone();
        times.into_iter().map(|((index, method), ns)| (index, (name(method), ns))).collect()
    }
}

/// How many events' cost each node's self time holds: one for each call of it or from it.
fn events_within(profile: &Profile) -> Vec<u64> {
    let mut events: Vec<_> = profile.nodes.iter().map(|node| node.calls).collect();
    for node in &profile.nodes {
        if let Some(parent) = node.parent {
            events[parent as usize] = events[parent as usize].saturating_add(node.calls);
        }
    }
    events
}

/// The most that an event can have cost in this run: no stretch between two took less on average.
pub fn event_cost_bound_ns(profile: &Profile) -> f64 {
    let busy = profile.nodes.iter().zip(events_within(profile));
    let busy = busy.filter(|&(_, events)| events >= EVENTS_TO_BOUND_COST);
    busy.map(|(node, events)| node.self_ns as f64 / events as f64).fold(f64::INFINITY, f64::min)
}
