//! Picks the heap events out of a trace.

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use ringtrace_trace::{Batch, Catalog, Event, GcPhase, ManagedEvent, ProcessId, Sink, ThreadId};
use rustc_hash::FxHashMap;

use super::ledger::{Amount, Ledger};
use super::order::Pending;
use super::process::{Change, ManagedChange, ProcessState};
use super::snapshot::Graph;
use super::{Heap, mappings};
use crate::Selection;

/// The most memory for events that wait for a watermark. A recording has one for each round of its
/// drain, so this is only reached when some sixty rings were full at once.
const MAX_PENDING_BYTES: usize = if cfg!(test) { 1 << 20 } else { 512 << 20 };

/// What to look at.
#[derive(Clone, Debug, Default)]
pub struct HeapOptions {
    /// Whether the stacks that are shown keep the frames of libraries.
    pub library_frames: bool,
    /// What a selector lets through. The frames that it excludes count as their callers.
    pub selection: Selection,
    /// Gives the live figures for this long after the first process's start, instead of the end.
    pub live_at: Option<Duration>,
    /// The two snapshots to compare, numbered from 1. Otherwise the first and the last.
    pub compare_snapshots: Option<(usize, usize)>,
}

#[derive(Default)]
pub(super) struct Tracked {
    pub pending: Pending,
    pub state: ProcessState,
    pub has_drops: bool,
    /// The time that counts as 0.
    pub origin_ns: u64,
    /// Snapshots whose objects are still arriving, by the thread that sends them.
    open_snapshots: FxHashMap<ThreadId, Graph>,
}

/// The sums that do not depend on the order of events.
pub(super) struct Totals {
    pub threads: BTreeMap<ThreadId, Amount>,
    /// By the base-2 logarithm of the size, rounded up.
    pub sizes: [Amount; 65],
}

/// Works out a [`Heap`]. It needs every event and watermark, since any thread may free a block.
pub struct HeapSink {
    options: HeapOptions,
    processes: BTreeMap<ProcessId, Tracked>,
    pending_bytes: usize,
    totals: Totals,
    heap: Heap,
}

impl Default for HeapSink {
    fn default() -> Self {
        Self::new(HeapOptions::default())
    }
}

pub(super) fn nanoseconds(time: Option<Duration>) -> Option<u64> {
    time.map(|time| time.as_nanos().try_into().unwrap_or(u64::MAX))
}

impl HeapSink {
    /// A sink that has seen nothing yet.
    pub fn new(options: HeapOptions) -> Self {
        Self {
            options,
            processes: BTreeMap::new(),
            pending_bytes: 0,
            totals: Totals { threads: BTreeMap::new(), sizes: [Amount::default(); 65] },
            heap: Heap { reliable: true, ..Heap::default() },
        }
    }

    pub(crate) fn options(&self) -> &HeapOptions {
        &self.options
    }

    /// The result, which [`Sink::finish`] works out.
    pub fn into_heap(self) -> Heap {
        self.heap
    }

    /// The heap as of the latest watermarks, without its snapshots.
    pub(crate) fn so_far(&self, catalog: &Catalog) -> Heap {
        super::summary::summarize(catalog, &self.processes, &self.totals, &self.options)
    }

    fn bound_pending(&mut self, catalog: &Catalog) {
        while self.pending_bytes > MAX_PENDING_BYTES {
            let fullest = self.processes.values_mut().max_by_key(|tracked| tracked.pending.bytes);
            let Some(Tracked { pending, state, .. }) = fullest else { return };
            self.pending_bytes -= pending.bytes;
            let until_ns = pending.give_up_waiting();
            pending.release(until_ns, state, catalog);
            self.pending_bytes += pending.bytes;
        }
    }

    /// `window_ns` is when the window opens, for a batch from before that.
    fn take(&mut self, catalog: &Catalog, batch: &Batch, window_ns: Option<u64>) {
        if !batch.has_records() {
            return;
        }
        let thread = batch.thread();
        let process_id = crate::process_of(catalog, thread, &Event::Free { address: 0 });
        let process = catalog.process(process_id);
        let tracked = self.processes.entry(process_id).or_insert_with(|| {
            // A process of a later file may have started earlier, or on another clock.
            let first_ns = catalog.processes().next().map_or(0, |(_, first)| first.start_ns);
            let mut tracked = Tracked { origin_ns: first_ns.min(process.start_ns), ..Tracked::default() };
            tracked.state.pid = process.pid;
            tracked.state.live_at_ns = nanoseconds(self.options.live_at);
            tracked.state.snapshots.chosen = self.options.compare_snapshots;
            tracked
        });
        let state = &mut tracked.state;
        state.is_managed |= process.runtime.get(..4).is_some_and(|name| name.eq_ignore_ascii_case("mono"));
        if state.ledger.accounts.is_empty() {
            state.blocks.mean_interval = process.alloc_sample_bytes;
            state.collector.mean_interval = process.alloc_sample_bytes;
        }

        if let Some(window_ns) = window_ns
            .map(|time_ns| time_ns.saturating_sub(tracked.origin_ns))
            .filter(|&it| it > state.latest_ns)
        {
            state.window_ns = Some(window_ns);
        }

        let (mut allocated, mut changes, mut extra_bytes) =
            (Amount::default(), Vec::<(u64, Change)>::new(), 0);
        // A record takes at least two words.
        changes.reserve_exact(batch.len().min(batch.words.len() / 2));
        let mut count = |ledger: &mut Ledger, account: u32, size: u64, amount: Amount| {
            if window_ns.is_none() {
                ledger.accounts[account as usize].allocated += amount;
                self.totals.sizes[(64 - size.saturating_sub(1).leading_zeros()) as usize] += amount;
                allocated += amount;
            }
        };
        for (time_ns, event) in batch {
            let time_ns = time_ns.saturating_sub(tracked.origin_ns);
            let change = match event {
                Event::Alloc { address, size, class, stack } => {
                    let amount = Amount::of_block(size, state.blocks.mean_interval);
                    let account = state.ledger.account(stack, class);
                    count(&mut state.ledger, account, size, amount);
                    Change::Alloc { address, size, account }
                }
                Event::Mapped { stack, address, size, by_break, moved } => {
                    let account = state.ledger.account(stack, mappings::class(by_break));
                    if !moved {
                        count(&mut state.ledger, account, size, Amount::of_block(size, 0));
                    }
                    Change::Mapped { address, size, account, moved }
                }
                Event::Unmapped { address, size } => Change::Unmapped { address, size },
                Event::Resizing { size } => Change::Resizing { size },
                Event::Free { address } => Change::Free { address },
                Event::FreeUndone { address } => {
                    changes.pop_if(|last| matches!(last.1, Change::Resizing { .. }));
                    // Cancelled here, the block is never missing from another thread's peak.
                    let is_undone = |last: &mut (u64, Change)| matches!(last.1, Change::Free { address: freed } if freed == address);
                    if changes.pop_if(is_undone).is_some() {
                        continue;
                    }
                    Change::FreeUndone { address }
                }
                Event::Dropped { .. } => {
                    tracked.has_drops = true;
                    if let Some(graph) = tracked.open_snapshots.get_mut(&thread) {
                        graph.is_whole = false;
                    }
                    continue;
                }
                // C++ and Rust throw too.
                Event::Managed(ManagedEvent::Throw { .. }) => continue,
                Event::Managed(event) => {
                    state.is_managed = true;
                    match managed_change(&mut tracked.open_snapshots, thread, event) {
                        Some(change) => Change::Managed(Box::new(change)),
                        None => continue,
                    }
                }
                _ => continue,
            };
            extra_bytes += change.extra_bytes();
            changes.push((time_ns, change));
        }
        if allocated.count > 0.0 {
            *self.totals.threads.entry(thread).or_default() += allocated;
        }
        self.pending_bytes -= tracked.pending.bytes;
        tracked.pending.append(thread, changes, extra_bytes);
        self.pending_bytes += tracked.pending.bytes;
        self.bound_pending(catalog);
    }
}

impl Sink for HeapSink {
    fn events(&mut self, catalog: &Catalog, batch: &Batch) -> io::Result<()> {
        self.take(catalog, batch, None);
        Ok(())
    }

    fn wants_earlier_events(&self) -> bool {
        true
    }

    fn earlier_events(&mut self, catalog: &Catalog, batch: &Batch, from_ns: u64) -> io::Result<()> {
        self.take(catalog, batch, Some(from_ns));
        Ok(())
    }

    fn watermark(&mut self, catalog: &Catalog, process: ProcessId, time_ns: u64) -> io::Result<()> {
        if let Some(Tracked { pending, state, origin_ns, .. }) = self.processes.get_mut(&process)
            && let Some(until_ns) = time_ns.saturating_sub(*origin_ns).checked_sub(1)
        {
            self.pending_bytes -= pending.bytes;
            pending.release(until_ns, state, catalog);
            self.pending_bytes += pending.bytes;
        }
        Ok(())
    }

    fn finish(&mut self, catalog: &Catalog) -> io::Result<()> {
        let mut processes = std::mem::take(&mut self.processes);
        for Tracked { pending, state, .. } in processes.values_mut() {
            pending.release(u64::MAX, state, catalog);
            state.finish();
        }
        self.pending_bytes = 0;
        self.heap = super::summary::summarize(catalog, &processes, &self.totals, &self.options);
        let series = processes.into_values().map(|tracked| tracked.state.snapshots);
        super::snapshot::gather(&mut self.heap, series, self.options.compare_snapshots);
        self.heap.live_at_ns = nanoseconds(self.options.live_at);
        Ok(())
    }
}

fn managed_change(
    open_snapshots: &mut FxHashMap<ThreadId, Graph>,
    thread: ThreadId,
    event: ManagedEvent<'_>,
) -> Option<ManagedChange> {
    Some(match event {
        ManagedEvent::GcPhase { phase, generation } => {
            ManagedChange::Phase { phase: GcPhase::from_number(phase)?, generation }
        }
        ManagedEvent::GcNursery { start, size } => ManagedChange::Nursery(start..start.saturating_add(size)),
        ManagedEvent::GcMoves { pairs } => ManagedChange::Moves(pairs.to_vec()),
        ManagedEvent::GcRoots { pairs } => ManagedChange::Roots(pairs.to_vec()),
        ManagedEvent::GcLive { objects } => ManagedChange::Live(objects.to_vec()),
        ManagedEvent::GcFreed { objects } => ManagedChange::Freed(objects.to_vec()),
        ManagedEvent::RootsAdded { start, size, source, label, .. } => ManagedChange::RootsAdded {
            slots: start..start.saturating_add(size),
            source,
            label: label.into(),
        },
        ManagedEvent::RootsRemoved { start } => ManagedChange::RootsRemoved { start },
        ManagedEvent::RootNamed { slot, name } => ManagedChange::RootNamed { slot, name: name.into() },
        ManagedEvent::HeapBegin {} => {
            open_snapshots.insert(thread, Graph::new());
            return None;
        }
        ManagedEvent::HeapObject { class, address, size, references, .. } => {
            open_snapshots.get_mut(&thread)?.add(class, address, size, references);
            return None;
        }
        ManagedEvent::HeapEnd {} => ManagedChange::Snapshot(open_snapshots.remove(&thread)?),
        _ => return None,
    })
}
