//! Shares out the time that was measured in each owner: first to the counted methods, the tracer and the
//! compiler as samples say, and the rest to the timed calls.

use super::draft::Draft;
use super::owners::Owners;
use super::visits::Visits;
use super::{Evidence, Role, split};
use crate::tree::Unindexed;
use crate::{add, sum};

/// A method with fewer real samples says little about how busy the machine was.
const WITNESS_SAMPLES: f64 = 20.0;
/// A method whose wall time is more than this many times its processor time is taken to have slept.
const MAX_STRETCH: f64 = 5.0;
/// Two methods were held up alike if their stretches differ by no more than this factor.
const ALIKE: f64 = 1.25;

/// The time of all owners of one method. A single owner often has too few samples to go by.
#[derive(Clone, Copy, Debug, Default)]
struct Account {
    held_ns: f64,
    /// What samples found in the method itself, and what they found to be others'.
    own_ns: f64,
    others_ns: f64,
    /// Whether its own samples may as well be those of an unseen span, or the other way round.
    is_blurred: bool,
}

impl Account {
    fn sampled_ns(&self) -> f64 {
        self.others_ns + if self.is_blurred { 0.0 } else { self.own_ns }
    }
}

/// Fills in the draft's times and timed calls. Gives the place there of each measured node.
pub(super) fn share_out(
    measured: &Unindexed,
    owners: &Owners,
    roles: &[Role],
    visits: &Visits,
    evidence: &Evidence,
    draft: &mut Draft,
) -> Vec<u32> {
    // The last account is for what is outside any owner.
    let account_of = |owner: u32| owners.method(owner).map_or(roles.len(), |method| method as usize);
    let mut accounts = vec![Account::default(); roles.len() + 1];
    for (index, owner) in (0..).zip(&owners.all) {
        let account = &mut accounts[account_of(index)];
        account.held_ns += owner.held_ns as f64;
        account.is_blurred |=
            owners.has_unseen_below(index) || roles.get(account_of(index)) != Some(&Role::Timed);
    }
    // Compilations that were timed are no part of the measured time, so their samples must not count.
    let sampled_jit_ns: f64 = visits.all.iter().map(|visit| visit.sampled.jit).sum();
    let untimed_jit = (1.0 - sum(measured.compiling_ns.values().copied()) as f64 / sampled_jit_ns).max(0.0);
    for visit in &visits.all {
        let account = &mut accounts[account_of(visit.owner)];
        *if visit.is_counted { &mut account.others_ns } else { &mut account.own_ns } += visit.sampled.program;
        account.others_ns += visit.sampled.tracer + visit.sampled.jit * untimed_jit;
    }

    let stretch = stretch(&accounts, evidence.resolution_ns as f64);
    let mut given_ns = vec![0; owners.all.len()];
    for visit in &visits.all {
        let account = &accounts[account_of(visit.owner)];
        let scale =
            if visit.owner == 0 { stretch } else { stretch.min(account.held_ns / account.sampled_ns()) };
        let sampled = visit.sampled.times(scale);
        let program_ns = if visit.is_counted { sampled.program as u64 } else { 0 };
        let (tracer_ns, jit_ns) = (sampled.tracer as u64, (sampled.jit * untimed_jit) as u64);
        add(&mut draft.entry(visit.node).own_ns, program_ns);
        add(&mut draft.entry(visit.node).compiling_ns, jit_ns);
        add(&mut draft.overhead.tracer_ns, tracer_ns);
        add(&mut given_ns[visit.owner as usize], sum([program_ns, tracer_ns, jit_ns]));

        // The variance of a number of samples is at most that number. What one gains, the owner loses.
        let variance = |time_ns: u64| time_ns as f64 * evidence.resolution_ns as f64 * scale;
        if visit.is_counted {
            draft.doubt(visit.node, variance(program_ns));
        }
        if let Some(method) = owners.method(visit.owner) {
            let doubt = &mut draft.doubts[method as usize];
            doubt.is_estimated |= visit.is_counted;
            doubt.variance += variance(sum([program_ns, tracer_ns, jit_ns]));
        }
    }

    // Where one owner of a method gave more than it held, the others make up for it.
    let mut owners_of = vec![Vec::new(); roles.len()];
    (1..owners.all.len()).for_each(|owner| owners_of[account_of(owner as u32)].push(owner));
    let mut rest_ns = vec![0; owners.all.len()];
    rest_ns[0] = owners.all[0].held_ns;
    for group in owners_of {
        let held_ns = sum(group.iter().map(|&owner| owners.all[owner].held_ns));
        let left_ns = held_ns.saturating_sub(sum(group.iter().map(|&owner| given_ns[owner])));
        let weights = group.iter().map(|&it| owners.all[it].held_ns.saturating_sub(given_ns[it]) as f64);
        group.iter().zip(split(left_ns, weights)).for_each(|(&owner, part)| rest_ns[owner] = part);
    }
    let places = place(measured, owners, roles, visits, draft);
    keep_rest(measured, owners, roles, visits, &places, rest_ns, draft);
    places
}

/// How much wall time passed for each nanosecond of samples, in code that did not sleep.
///
/// Samples follow processor time. A busy machine holds up all methods alike, and a timed call would be
/// charged for that, while only some methods sleep. So what most methods have in common is put down to it.
fn stretch(accounts: &[Account], resolution_ns: f64) -> f64 {
    let witnesses =
        accounts.iter().filter(|it| !it.is_blurred && it.sampled_ns() >= WITNESS_SAMPLES * resolution_ns);
    let mut ratios: Vec<f64> = witnesses.map(|account| account.held_ns / account.sampled_ns()).collect();
    ratios.retain(|&ratio| ratio <= MAX_STRETCH);
    ratios.sort_by(f64::total_cmp);
    match ratios[ratios.len().saturating_sub(1) / 3..] {
        [usual, next, ..] if next <= usual * ALIKE => usual.max(1.0),
        _ => 1.0,
    }
}

/// Finds each measured node its place, and puts there what stays as it was measured.
fn place(
    measured: &Unindexed,
    owners: &Owners,
    roles: &[Role],
    visits: &Visits,
    draft: &mut Draft,
) -> Vec<u32> {
    let mut likeliest = vec![None; owners.all.len()];
    for (index, owner) in (0..).zip(&owners.all) {
        let found = visits.places(index);
        likeliest[index as usize] = found.clone().max_by(|a, b| a.1.total_cmp(&b.1)).map(|(node, _)| node);
        // A place that a sample found was called at least once.
        let least = u64::from(owner.calls >= found.clone().count() as u64);
        let parts = split(owner.calls - least * found.clone().count() as u64, found.clone().map(|it| it.1));
        found.zip(parts).for_each(|((node, _), calls)| draft.entry(node).timed_calls = least + calls);
    }
    let mut places = vec![0];
    for (node, &owner) in measured.nodes.iter().zip(&owners.of_node).skip(1) {
        let found = likeliest[owner as usize].filter(|_| !roles[node.method as usize].is_counted());
        let place = found.unwrap_or_else(|| draft.child(places[node.parent as usize], node.method));
        if found.is_none() {
            add(&mut draft.entry(place).timed_calls, node.calls);
        }
        places.push(place);
    }
    for (&node, &paused_ns) in &measured.paused_ns {
        add(&mut draft.entry(places[node as usize]).paused_ns, paused_ns);
    }
    for (&node, &compiling_ns) in &measured.compiling_ns {
        add(&mut draft.entry(places[node as usize]).compiling_ns, compiling_ns);
    }
    places
}

/// Gives what samples left of each owner's time to the timed calls that it was measured in.
fn keep_rest(
    measured: &Unindexed,
    owners: &Owners,
    roles: &[Role],
    visits: &Visits,
    places: &[u32],
    rest_ns: Vec<u64>,
    draft: &mut Draft,
) {
    let explained_ns = draft.tree.totals(draft.entries.iter().map(|entry| entry.sampled_ns as u64).collect());
    let mut nodes: Vec<usize> = (1..measured.nodes.len()).collect();
    nodes.sort_by_key(|&node| owners.of_node[node]);
    for nodes in nodes.chunk_by(|&a, &b| owners.of_node[a] == owners.of_node[b]) {
        let owner = owners.of_node[nodes[0]];
        let own_ns = |&node: &usize| measured.nodes[node].own;
        let (counted, timed): (Vec<usize>, Vec<usize>) =
            nodes.iter().partition(|&&node| roles[measured.nodes[node].method as usize].is_counted());

        // A counted method keeps what its timed calls took beyond all its samples, as when one slept.
        let claim = |node: &usize| own_ns(node).saturating_sub(explained_ns[places[*node] as usize]);
        let rest_ns = rest_ns[owner as usize];
        let claimed_ns = sum(counted.iter().map(claim)).min(rest_ns);
        let kept_ns = (rest_ns - claimed_ns).min(owners.all[owner as usize].own_ns);
        let spare_ns = if owner == 0 { 0 } else { rest_ns - claimed_ns - kept_ns };

        let mut give = |time_ns: u64, takers: Vec<(u32, f64)>| {
            for (&(node, _), part) in takers.iter().zip(split(time_ns, takers.iter().map(|taker| taker.1))) {
                add(&mut draft.entry(node).own_ns, part);
            }
        };
        let weighed = |nodes: &[usize], weight: &dyn Fn(&usize) -> u64| {
            nodes.iter().map(|node| (places[*node], weight(node) as f64)).collect::<Vec<_>>()
        };
        give(claimed_ns, weighed(&counted, &claim));
        give(spare_ns, weighed(&counted, &own_ns));
        let found: Vec<_> = visits.places(owner).collect();
        give(kept_ns, if found.is_empty() { weighed(&timed, &own_ns) } else { found });
    }
}

/// Without samples, all that is known of the tracer's time is its clock. Of a call's two readings, about
/// one falls inside the call and one in its caller.
pub(super) fn deduct_clock(measured: &Unindexed, places: &[u32], clock_cost_ps: u64, draft: &mut Draft) {
    for (node, &place) in measured.nodes.iter().zip(places).skip(1) {
        for place in [place, places[node.parent as usize]] {
            let own_ns = &mut draft.entry(place).own_ns;
            let cost_ns = (node.calls.saturating_mul(clock_cost_ps) / 1000).min(*own_ns);
            *own_ns -= cost_ns;
            add(&mut draft.overhead.tracer_ns, cost_ns);
        }
    }
}
