//! Collections, and the times in which they stopped the world.

use std::collections::BTreeMap;

use ringtrace_trace::{Catalog, GcPhase, ManagedEvent, ProcessId, ThreadId};
use rustc_hash::FxHashMap;

use crate::{Gc, Generation, Handles, Pause, Scope, add, slot, sum};

#[derive(Clone, Copy, Debug)]
struct Stop {
    end: u64,
    generation: u8,
}

#[derive(Debug, Default)]
struct ProcessPauses {
    /// By start. They never overlap.
    stops: BTreeMap<u64, Stop>,
    /// The threads that are stopping the world: since when, and the oldest generation so far.
    open: FxHashMap<ThreadId, (u64, u8)>,
    reports_stops: bool,
}

/// When each process had its world stopped.
#[derive(Debug, Default)]
pub(crate) struct Pauses {
    processes: Vec<ProcessPauses>,
}

impl Pauses {
    /// How long the world was stopped between two times.
    pub fn overlap(&self, process: ProcessId, start: u64, end: u64) -> u64 {
        let Some(pauses) = self.processes.get(process.index()) else { return 0 };
        let touching = pauses.stops.range(..end).rev().take_while(|(_, stop)| stop.end > start);
        sum(touching.map(|(&from, stop)| stop.end.min(end).saturating_sub(from.max(start))))
    }

    /// When a pause began whose end has not been seen.
    pub fn open_since(&self, process: ProcessId) -> Option<u64> {
        self.processes.get(process.index())?.open.values().map(|&(start, _)| start).min()
    }
}

impl ProcessPauses {
    /// A thread may announce a stop while it still waits for another's to end. That part is cut off.
    fn add(&mut self, mut start: u64, stop: Stop) {
        if let Some((_, earlier)) =
            self.stops.range(..stop.end).next_back().filter(|(_, it)| it.end <= stop.end)
        {
            start = start.max(earlier.end);
        }
        if let Some((&later_start, &later)) =
            self.stops.range(..stop.end).next_back().filter(|(_, it)| it.end > stop.end)
        {
            self.stops.remove(&later_start);
            self.stops.insert(stop.end, later);
        }
        self.stops.insert(start.min(stop.end), stop);
    }
}

#[derive(Debug, Default)]
pub(super) struct Collector {
    pub pauses: Pauses,
    totals: Gc,
    /// When each collection under way began. A concurrent one may end on another thread, but
    /// threads come in no set order, so only those that stay on one are timed.
    collecting: FxHashMap<(ThreadId, u8), u64>,
    finalizing: FxHashMap<ThreadId, u64>,
    generations: BTreeMap<u8, Generation>,
}

impl Collector {
    pub fn add(&mut self, process: ProcessId, thread: ThreadId, time: u64, event: &ManagedEvent<'_>) {
        match *event {
            ManagedEvent::GcPhase { phase, generation } => {
                self.phase(process, thread, time, phase, generation)
            }
            ManagedEvent::GcResize { bytes } => {
                self.totals.resizes += 1;
                self.totals.max_heap_bytes = self.totals.max_heap_bytes.max(bytes);
            }
            ManagedEvent::GcMoves { pairs } => self.totals.moved_objects += pairs.len() as u64 / 2,
            ManagedEvent::GcRoots { pairs } => self.totals.roots += pairs.len() as u64 / 2,
            ManagedEvent::Finalize { object: 0, .. } => {}
            ManagedEvent::Finalize { is_end: false, .. } => {
                self.totals.finalized_objects += 1;
                self.finalizing.insert(thread, time);
            }
            ManagedEvent::Finalize { is_end: true, .. } => {
                let start = self.finalizing.remove(&thread).unwrap_or(time);
                add(&mut self.totals.finalizers_ns, time.saturating_sub(start));
            }
            _ => {}
        }
    }

    fn phase(&mut self, process: ProcessId, thread: ThreadId, time: u64, phase: u8, generation: u8) {
        let pauses = slot(&mut self.pauses.processes, process.index());
        match GcPhase::from_number(phase) {
            Some(GcPhase::StoppingWorld) => {
                pauses.reports_stops = true;
                pauses.open.insert(thread, (time, generation));
            }
            Some(GcPhase::WorldRestarted) => {
                if let Some((start, generation)) = pauses.open.remove(&thread) {
                    pauses.add(start, Stop { end: time, generation });
                }
            }
            Some(GcPhase::Start) => {
                self.generations.entry(generation).or_default().collections += 1;
                self.collecting.insert((thread, generation), time);
                if let Some((_, oldest)) = pauses.open.get_mut(&thread) {
                    *oldest = generation.max(*oldest);
                }
            }
            Some(GcPhase::End) => {
                let Some(start) = self.collecting.remove(&(thread, generation)) else { return };
                let totals = self.generations.entry(generation).or_default();
                add(&mut totals.total_ns, time.saturating_sub(start));
                totals.max_ns = totals.max_ns.max(time.saturating_sub(start));
                if !pauses.reports_stops {
                    pauses.add(start, Stop { end: time, generation });
                }
            }
            _ => {}
        }
    }

    pub fn summarize(&self, catalog: &Catalog, scope: &Scope, handles: Vec<Handles>) -> Gc {
        let mut pauses = Vec::new();
        for (index, of_process) in self.pauses.processes.iter().enumerate() {
            let process = ProcessId::from_index(index);
            pauses.extend(of_process.stops.iter().map(|(&start, stop)| Pause {
                pid: catalog.process(process).pid,
                start_ns: scope.since_start(catalog, process, start),
                duration_ns: stop.end - start,
                generation: stop.generation,
            }));
        }
        pauses.sort_by_key(|pause| pause.start_ns);
        Gc {
            stopped_ns: sum(pauses.iter().map(|pause| pause.duration_ns)),
            pauses,
            generations: self
                .generations
                .iter()
                .map(|(&generation, it)| Generation { generation, ..*it })
                .collect(),
            handles,
            ..self.totals
        }
    }
}
