//! Turns the accounts of every process into one [`Heap`].

use std::cmp::Reverse;
use std::collections::BTreeMap;

use ringtrace_trace::{Catalog, ClassId, MethodId, ProcessId};

use super::ledger::{Amount, rounded};
use super::sink::{Totals, Tracked};
use super::stacks::TreeBuilder;
use super::{Group, Heap, ProcessHeap, Site, SiteStack, SizeClass, ThreadUsage, Usage};

/// A [`Usage`] before rounding, which would otherwise add up over many estimates.
#[derive(Clone, Copy, Default)]
struct Sum {
    allocated: Amount,
    live: Amount,
    peak: Amount,
    short_lived: f64,
}

impl Sum {
    fn add(&mut self, other: Self) {
        self.allocated += other.allocated;
        self.live += other.live;
        self.peak += other.peak;
        self.short_lived += other.short_lived;
    }

    fn usage(self) -> Usage {
        Usage {
            count: rounded(self.allocated.count),
            bytes: rounded(self.allocated.bytes),
            live_count: rounded(self.live.count),
            live_bytes: rounded(self.live.bytes),
            peak_count: rounded(self.peak.count),
            peak_bytes: rounded(self.peak.bytes),
            short_lived_count: rounded(self.short_lived),
        }
    }
}

#[derive(Default)]
struct SiteSum<'a> {
    sum: Sum,
    types: BTreeMap<&'a str, Sum>,
    /// The place with the largest account, and its bytes.
    heaviest: (MethodId, f64),
}

pub(super) fn summarize(
    catalog: &Catalog,
    processes: &BTreeMap<ProcessId, Tracked>,
    totals: &Totals,
) -> Heap {
    let mut heap = Heap { reliable: true, ..Heap::default() };
    let peak_of = |id: &ProcessId| rounded(processes[id].state.ledger.peak_bytes);
    let peak_process = processes.keys().copied().min_by_key(|id| Reverse(peak_of(id)));

    let mut tree = TreeBuilder::new(catalog);
    let mut sites = BTreeMap::<u32, SiteSum>::new();
    let (mut types, mut images) = (BTreeMap::<&str, Sum>::new(), BTreeMap::<&str, Sum>::new());
    let mut total = Sum::default();
    for (&id, tracked) in processes.iter().filter(|(_, tracked)| !tracked.state.ledger.accounts.is_empty()) {
        let ledger = &tracked.state.ledger;
        let mut own = Sum::default();
        for account in &ledger.accounts {
            let mut sum = Sum {
                allocated: account.allocated,
                live: ledger.live(account),
                peak: ledger.held_at_peak(account),
                short_lived: account.short_lived,
            };
            own.add(sum);
            if peak_process != Some(id) {
                sum.peak = Amount::default();
            }
            total.add(sum);
            let placed = tree.place(account.stack);
            let site = sites.entry(placed.site).or_default();
            site.sum.add(sum);
            if sum.allocated.bytes >= site.heaviest.1 {
                site.heaviest = (placed.caller, sum.allocated.bytes);
            }
            let image = &catalog.image(catalog.method(placed.caller).image).name;
            images.entry(if image.is_empty() { "[unknown]" } else { image }).or_default().add(sum);
            if account.class != ClassId::NONE {
                let name = &catalog.class(account.class).name;
                site.types.entry(name).or_default().add(sum);
                types.entry(name).or_default().add(sum);
            }
        }
        let process = catalog.process(id);
        let program = process.command.first().cloned().unwrap_or_default();
        let timeline = ledger.timeline.points();
        if peak_process == Some(id) {
            (heap.peak_at_ns, heap.timeline) = (ledger.peak_ns, timeline.clone());
        }
        heap.processes.push(ProcessHeap { pid: process.pid, program, usage: own.usage(), timeline });
        add_caveats(&mut heap, catalog, id, tracked);
    }

    let total = total.usage();
    (heap.count, heap.bytes, heap.peak_bytes) = (total.count, total.bytes, total.peak_bytes);
    (heap.live_count, heap.live_bytes) = (total.live_count, total.live_bytes);
    heap.short_lived_count = total.short_lived_count;
    (heap.types, heap.images) = (groups(types), groups(images));
    let tree = tree.finish();
    heap.sites.extend(sites.into_iter().map(|(node, site)| Site {
        stack: SiteStack { tree: tree.clone(), node },
        file: catalog.method(site.heaviest.0).file.clone(),
        line: catalog.method(site.heaviest.0).line,
        usage: site.sum.usage(),
        types: groups(site.types),
    }));
    heap.sites.sort_by_key(|site| Reverse(site.usage.bytes));
    add_totals(&mut heap, catalog, totals);
    heap
}

fn groups(sums: BTreeMap<&str, Sum>) -> Vec<Group> {
    let mut groups: Vec<_> =
        sums.into_iter().map(|(name, sum)| Group { name: name.into(), usage: sum.usage() }).collect();
    groups.sort_by_key(|group| Reverse(group.usage.bytes));
    groups
}

fn add_totals(heap: &mut Heap, catalog: &Catalog, totals: &Totals) {
    heap.threads.extend(totals.threads.iter().map(|(&id, amount)| {
        let thread = catalog.thread(id);
        ThreadUsage {
            id: id.index(),
            os_id: thread.os_id,
            name: thread.name.clone(),
            pid: catalog.process(thread.process).pid,
            count: rounded(amount.count),
            bytes: rounded(amount.bytes),
        }
    }));
    heap.threads.sort_by_key(|thread| Reverse(thread.bytes));
    let sizes = (0..).zip(&totals.sizes).filter(|(_, amount)| amount.count > 0.0);
    heap.sizes.extend(sizes.map(|(bits, amount)| SizeClass {
        max_bytes: 1u64.checked_shl(bits).unwrap_or(u64::MAX),
        count: rounded(amount.count),
        bytes: rounded(amount.bytes),
    }));
}

fn add_caveats(heap: &mut Heap, catalog: &Catalog, id: ProcessId, tracked: &Tracked) {
    let (blocks, collector) = (&tracked.state.blocks, &tracked.state.collector);
    heap.estimated |= blocks.mean_interval != 0;
    heap.as_of_collections |= tracked.state.is_managed;
    heap.unmatched_frees += blocks.unmatched_frees;
    heap.missed_frees += blocks.missed_frees;

    let concerns = |process| process == id || process == ProcessId::NONE;
    let has_problem = catalog.notes().iter().any(|note| note.is_problem && concerns(note.process));
    let is_flight = catalog.process(id).options.split(',').any(|option| option.starts_with("flight="));
    let is_managed = tracked.state.is_managed;
    let was_collected = collector.collections > 0;
    let lost_objects = tracked.state.ledger.accounts.iter().any(|account| account.short_lived > 0.0);
    let reasons = [
        (tracked.has_drops, "events were dropped"),
        (is_flight, "a flight recording lacks the blocks that are older than itself"),
        (has_problem && !tracked.has_drops, "the trace is incomplete"),
        // The tracer itself frees a few small blocks of the program's, such as a sink's.
        (blocks.missed_bytes > tracked.state.ledger.peak_bytes / 100.0, "blocks were freed unseen"),
        (tracked.pending.is_misordered, "the events of different threads could not all be put in order"),
        (
            is_managed && !collector.knows_survivors && (was_collected || lost_objects),
            "the trace does not say which objects survived collections",
        ),
    ];
    let mut say = |text: String| {
        if !heap.caveats.contains(&text) {
            heap.caveats.push(text);
        }
    };
    for (_, reason) in reasons.iter().filter(|(applies, _)| *applies) {
        say(format!("Live and peak figures are unreliable: {reason}."));
        heap.reliable = false;
    }
    if collector.knows_survivors && collector.lacks_census {
        say("Live figures may include old objects that the latest major collection freed.".into());
    }
}
