//! Turns the accounts of every process into one [`Heap`].

use std::cmp::Reverse;
use std::collections::BTreeMap;

use ringtrace_trace::{Catalog, ClassId, MethodId, ProcessId};

use super::ledger::{Amount, rounded};
use super::lines::Lines;
use super::process::is_native;
use super::sink::{Totals, Tracked, nanoseconds};
use super::stacks::TreeBuilder;
use super::{
    Group, Heap, HeapOptions, Point, ProcessHeap, Site, SiteStack, SizeClass, ThreadUsage, Usage, mappings,
};
use crate::text::bytes;

/// A [`Usage`] before rounding, which would otherwise add up over many estimates.
#[derive(Clone, Copy, Default)]
pub(super) struct Sum {
    allocated: Amount,
    live: Amount,
    peak: Amount,
    short_lived: f64,
}

impl Sum {
    pub fn add(&mut self, other: Self) {
        self.allocated += other.allocated;
        self.live += other.live;
        self.peak += other.peak;
        self.short_lived += other.short_lived;
    }

    pub fn usage(self) -> Usage {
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

impl<'a> SiteSum<'a> {
    fn add(&mut self, sum: Sum, class: Option<&'a str>, place: MethodId) {
        self.sum.add(sum);
        class.inspect(|name| self.types.entry(name).or_default().add(sum));
        if sum.allocated.bytes >= self.heaviest.1 {
            self.heaviest = (place, sum.allocated.bytes);
        }
    }
}

pub(super) fn summarize(
    catalog: &Catalog,
    processes: &BTreeMap<ProcessId, Tracked>,
    totals: &Totals,
    options: &HeapOptions,
) -> Heap {
    let mut heap = Heap { reliable: true, ..Heap::default() };
    let peak_of = |id: &ProcessId| rounded(processes[id].state.ledger.peak_bytes);
    let peak_process = processes.keys().copied().min_by_key(|id| Reverse(peak_of(id)));

    let mut tree = TreeBuilder::new(catalog, &options.selection.filter.exclude);
    let (mut sites, mut shown) = (BTreeMap::<u32, SiteSum>::new(), BTreeMap::<u32, SiteSum>::new());
    let (mut lines, mut widest_gap) = (Lines::default(), 0);
    let (mut types, mut images) = (BTreeMap::<&str, Sum>::new(), BTreeMap::<&str, Sum>::new());
    let mut total = Sum::default();
    for (&id, tracked) in processes.iter().filter(|(_, tracked)| !tracked.state.ledger.accounts.is_empty()) {
        let ledger = &tracked.state.ledger;
        let (process, state) = (catalog.process(id), &tracked.state);
        let has_both_heaps =
            state.is_managed && process.options.split(',').any(|option| option == "alloc-native");
        let (mut own, mut judged) = (Sum::default(), Vec::new());
        for account in &ledger.accounts {
            let mut sum = Sum {
                allocated: account.allocated,
                live: ledger.live(account),
                peak: ledger.held_at_peak(account),
                short_lived: account.short_lived,
            };
            // Before a window, much comes and goes that is nothing to it.
            if sum.allocated.count + sum.peak.count + sum.live.count < 0.5 && sum.short_lived == 0.0 {
                continue;
            }
            own.add(sum);
            if peak_process != Some(id) {
                sum.peak = Amount::default();
            }
            total.add(sum);
            let placed = tree.place(account.stack);
            let (folded, is_native) = (placed.folded(), !state.is_managed || is_native(catalog, account));
            lines.add(tree.innermost(folded), folded, account, sum);
            // Until the old objects have been swept, garbage looks like growth.
            if is_native || state.collector.sweeps > 1 {
                judged.push((account, tree.innermost(folded), folded));
            }
            let image = &catalog.image(catalog.method(placed.caller).image).name;
            images.entry(if image.is_empty() { "[unknown]" } else { image }).or_default().add(sum);
            let class = match account.class {
                ClassId::NONE => (has_both_heaps && is_native).then_some("[malloc]"),
                class => mappings::class_name(class).or(Some(&catalog.class(class).name)),
            };
            class.inspect(|name| types.entry(name).or_default().add(sum));
            sites.entry(placed.site).or_default().add(sum, class, placed.caller);
            let node = if options.library_frames { placed.lined } else { folded };
            heap.is_folded |= node != placed.lined;
            shown.entry(node).or_default().add(sum, class, MethodId::NONE);
        }
        let since_start = |time_ns: u64| time_ns.saturating_sub(tracked.origin_ns);
        let (from_ns, to_ns) = (
            nanoseconds(options.selection.from).unwrap_or(0),
            nanoseconds(options.selection.to).unwrap_or(u64::MAX),
        );
        // A program may fall quiet for a while before it ends. If that is over a fifth of its life, it has stopped growing.
        let (end_ns, start_ns) =
            (since_start(process.end_ns).min(to_ns), ledger.epochs.map_or(0, |epochs| epochs.start_ns));
        let end_ns = if end_ns.saturating_sub(state.latest_ns) <= end_ns.saturating_sub(start_ns) / 5 {
            state.latest_ns
        } else {
            end_ns
        };
        if !tracked.has_drops {
            lines.judge(ledger, &judged, end_ns, state.blocks.mean_interval);
        }
        let resident =
            process.resident.iter().map(|it| Point { time_ns: since_start(it.time_ns), bytes: it.bytes });
        let resident: Vec<_> = resident.filter(|point| (from_ns..=to_ns).contains(&point.time_ns)).collect();
        heap.lacks_native |= state.is_managed && !has_both_heaps;
        let program = process.command.first().cloned().unwrap_or_default();
        let timeline = ledger.timeline.points();
        if peak_process == Some(id) {
            (heap.peak_at_ns, heap.timeline) = (ledger.peak_ns, timeline.clone());
            heap.resident.clone_from(&resident);
        }
        let summed = ProcessHeap { pid: process.pid, program, usage: own.usage(), timeline, resident };
        // A selector may leave out any part of the heap.
        let is_whole = options.selection.threads.is_empty()
            && options.selection.filter.include.is_empty()
            && options.selection.value.is_none();
        if let Some((gap, note)) = gap_of(&summed, state.is_managed && !has_both_heaps)
            .filter(|(gap, _)| is_whole && *gap > widest_gap)
        {
            (widest_gap, heap.gap_note) = (gap, Some(note));
        }
        heap.processes.push(summed);
        add_caveats(&mut heap, catalog, id, tracked);
    }

    let total = total.usage();
    (heap.count, heap.bytes, heap.peak_bytes) = (total.count, total.bytes, total.peak_bytes);
    (heap.live_count, heap.live_bytes) = (total.live_count, total.live_bytes);
    heap.short_lived_count = total.short_lived_count;
    (heap.types, heap.images) = (groups(types), groups(images));
    let tree = tree.finish();
    let describe = |(node, site): (u32, SiteSum)| {
        let stack = SiteStack { tree: tree.clone(), node };
        let exact = Some(site.heaviest.0)
            .filter(|&id| id != MethodId::NONE)
            .or(stack.frames().next().map(|frame| frame.method));
        let place = catalog.method(exact.unwrap_or_default());
        Site {
            stack,
            file: place.file.clone(),
            line: place.line,
            usage: site.sum.usage(),
            types: groups(site.types),
        }
    };
    [heap.sites, heap.shown] = [sites, shown].map(|sums| {
        let mut sites: Vec<_> = sums.into_iter().map(describe).collect();
        sites.sort_by_key(|site| Reverse(site.usage.bytes));
        sites
    });
    lines.finish(&mut heap, &tree);
    add_totals(&mut heap, catalog, totals);
    heap
}

/// By how much a process's resident memory went beyond its heap, with a sentence on that, if the gap is large.
fn gap_of(process: &ProcessHeap, lacks_native: bool) -> Option<(u64, String)> {
    // Allocators round up and keep freed memory, and a garbage collector needs room for garbage.
    let (factor, slack) = if lacks_native { (4, 96 << 20) } else { (2, 32 << 20) };
    let (resident, peak) =
        (process.resident.iter().map(|point| point.bytes).max()?, process.usage.peak_bytes);
    let causes = match lacks_native {
        true => "garbage, the runtime's own, or from `malloc`, which `--alloc-native` records",
        false => {
            "from `mmap` or `brk`, which `--alloc-mmap` records; or stacks, static data, freed memory that the allocator keeps, \
                  or blocks from before the recording"
        }
    };
    let (name, [most, held]) =
        (process.program.rsplit('/').next().unwrap_or_default(), [resident, peak].map(bytes));
    let note = || {
        format!(
            "{name} had {most} resident, but its recorded heap held at most {held}. The rest may be {causes}."
        )
    };
    (resident > peak.saturating_mul(factor).saturating_add(slack)).then(|| (resident - peak, note()))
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
