//! The heap of one process, as its events change it in time order.

use std::ops::Range;

use ringtrace_trace::{Catalog, ClassId, GcPhase, MethodKind, ThreadId};
use rustc_hash::{FxHashMap, FxHashSet};

use super::blocks::{Block, Blocks, Freed};
use super::collector::Collector;
use super::ledger::{Account, Amount, Ledger};
use super::mappings::Mappings;
use super::snapshot::{Graph, Roots, Series};

/// A heap event that waits for its turn.
pub(super) enum Change {
    Alloc { address: u64, size: u64, account: u32 },
    Free { address: u64 },
    FreeUndone { address: u64 },
    Resizing { size: u64 },
    Mapped { address: u64, size: u64, account: u32, moved: bool },
    Unmapped { address: u64, size: u64 },
    Managed(Box<ManagedChange>),
}

pub(super) enum ManagedChange {
    Phase { phase: GcPhase, generation: u8 },
    Nursery(Range<u64>),
    Moves(Vec<u64>),
    Roots(Vec<u64>),
    Live(Vec<u64>),
    Freed(Vec<u64>),
    RootsAdded { slots: Range<u64>, source: u8, label: String },
    RootsRemoved { start: u64 },
    RootNamed { slot: u64, name: String },
    Snapshot(Graph),
}

impl Change {
    /// Roughly the bytes that it holds outside itself.
    #[inline]
    pub fn extra_bytes(&self) -> usize {
        use ManagedChange::{Freed, Live, Moves, Roots};
        let Self::Managed(change) = self else { return 0 };
        match &**change {
            Moves(words) | Roots(words) | Live(words) | Freed(words) => size_of_val(&words[..]),
            ManagedChange::Snapshot(graph) => graph.memory(),
            _ => size_of::<ManagedChange>(),
        }
    }
}

/// Times here count from the start of the trace.
#[derive(Default)]
pub(super) struct ProcessState {
    pub pid: u32,
    pub is_managed: bool,
    pub live_at_ns: Option<u64>,
    pub ledger: Ledger,
    pub blocks: Blocks,
    pub collector: Collector,
    pub snapshots: Series,
    roots: Roots,
    mappings: Mappings,
    /// The threads whose latest `Unmapped` gave up pages that count.
    have_unmapped: FxHashSet<ThreadId>,
    /// The latest free of all, and that of each other thread.
    latest_free: (ThreadId, Freed),
    latest_frees: FxHashMap<ThreadId, Freed>,
    /// The reallocations under way, with their new sizes.
    resizing: FxHashMap<ThreadId, (Freed, u64)>,
    /// When the window opens, until it has. The changes before that only build up what is live.
    pub window_ns: Option<u64>,
    pub latest_ns: u64,
}

impl ProcessState {
    /// Whether the change makes no sense until another thread's has been applied.
    pub fn is_premature(&self, change: &Change) -> bool {
        match *change {
            Change::Alloc { address, .. } => self.blocks.is_live(address),
            Change::Free { address } => !self.blocks.is_live(address),
            _ => false,
        }
    }

    #[inline]
    pub fn apply(&mut self, catalog: &Catalog, thread: ThreadId, time_ns: u64, change: Change) {
        if self.window_ns.is_some_and(|window_ns| time_ns >= window_ns) {
            self.open_window();
        }
        self.ledger.advance(time_ns);
        if self.live_at_ns.is_some_and(|live_at_ns| time_ns > live_at_ns) {
            self.live_at_ns = None;
            self.ledger.fix_live();
        }
        let ledger = &mut self.ledger;
        match change {
            Change::Alloc { address, size, account }
                if self.is_managed && !is_native(catalog, &ledger.accounts[account as usize]) =>
            {
                // The program can run again before the collector says so.
                self.collector.settle(ledger, self.latest_ns);
                self.collector.allocate(ledger, address, size, account);
            }
            Change::Alloc { address, size, account } => {
                if !self.resizing.is_empty()
                    && let Some((old, wanted)) = self.resizing.remove(&thread)
                    && let Some(block) = old.block.filter(|block| size == wanted && size > block.size)
                {
                    let bytes = if address == old.address { 0.0 } else { block.size as f64 };
                    ledger.accounts[account as usize].grown += Amount { count: 1.0, bytes };
                }
                self.blocks.allocate(ledger, address, Block { size, born_ns: time_ns, account }, time_ns);
            }
            Change::Free { address } => {
                if !(self.is_managed && self.collector.free(ledger, address)) {
                    let (other, earlier) = std::mem::replace(
                        &mut self.latest_free,
                        (thread, self.blocks.free(ledger, address, time_ns)),
                    );
                    if other != thread {
                        self.latest_frees.insert(other, earlier);
                    }
                }
            }
            Change::FreeUndone { address } => {
                self.resizing.remove(&thread);
                if let Some(freed) =
                    self.latest_free_of(thread).filter(|it| it.address == address).map(std::mem::take)
                {
                    self.blocks.undo(&mut self.ledger, freed, time_ns);
                }
            }
            Change::Resizing { size } => {
                let freed = self.latest_free_of(thread).copied();
                self.resizing.extend(freed.map(|freed| (thread, (freed, size))));
            }
            Change::Mapped { address, size, account, moved } => {
                if !moved || self.have_unmapped.remove(&thread) {
                    if moved && self.window_ns.is_none() {
                        ledger.accounts[account as usize].allocated += Amount::of_block(size, 0);
                    }
                    self.mappings.add(ledger, address..address.saturating_add(size), account);
                    ledger.observe(time_ns);
                }
            }
            Change::Unmapped { address, size } => {
                self.have_unmapped.remove(&thread);
                if self.mappings.remove(ledger, address..address.saturating_add(size)) {
                    self.have_unmapped.insert(thread);
                    ledger.observe(time_ns);
                }
            }
            Change::Managed(change) => self.apply_managed(catalog, time_ns, *change),
        }
        self.latest_ns = time_ns;
    }

    fn latest_free_of(&mut self, thread: ThreadId) -> Option<&mut Freed> {
        if self.latest_free.0 == thread {
            Some(&mut self.latest_free.1)
        } else {
            self.latest_frees.get_mut(&thread)
        }
    }

    #[cold]
    fn open_window(&mut self) {
        let Some(window_ns) = self.window_ns.take() else { return };
        self.collector.settle(&mut self.ledger, self.latest_ns);
        self.ledger.start_over(window_ns);
        (self.blocks.unmatched_frees, self.blocks.missed_frees, self.blocks.missed_bytes) =
            Default::default();
        self.latest_ns = window_ns;
    }

    fn apply_managed(&mut self, catalog: &Catalog, time_ns: u64, change: ManagedChange) {
        let (ledger, collector) = (&mut self.ledger, &mut self.collector);
        match change {
            ManagedChange::Phase { phase: GcPhase::Start, generation } => {
                collector.begin(ledger, generation > 0)
            }
            ManagedChange::Phase { phase: GcPhase::WorldStopped, .. } => {
                collector.settle(ledger, self.latest_ns);
                self.roots.forget_found();
            }
            ManagedChange::Phase { phase: GcPhase::WorldRestarted, .. } => collector.settle(ledger, time_ns),
            ManagedChange::Phase { .. } => {}
            ManagedChange::Nursery(range) => collector.nursery = Some(range),
            ManagedChange::Moves(pairs) => collector.moved(ledger, &pairs),
            ManagedChange::Roots(pairs) => {
                collector.rooted(&pairs);
                self.roots.found(&pairs);
            }
            ManagedChange::Live(objects) if objects.is_empty() => collector.end_census(ledger),
            ManagedChange::Live(objects) => collector.count_as_alive(&objects),
            ManagedChange::Freed(objects) => {
                (collector.knows_survivors, collector.sweeps) = (true, collector.sweeps + 1);
                for address in objects {
                    collector.free(ledger, address);
                }
            }
            ManagedChange::RootsAdded { slots, source, label } => self.roots.add_range(slots, source, label),
            ManagedChange::RootsRemoved { start } => self.roots.remove_range(start),
            ManagedChange::RootNamed { slot, name } => self.roots.name(slot, name),
            ManagedChange::Snapshot(graph) => {
                if graph.is_whole {
                    collector.count_as_alive(graph.addresses());
                    collector.end_census(ledger);
                }
                if self.window_ns.is_none() {
                    self.snapshots.add(catalog, &graph, &self.roots, self.pid, time_ns);
                }
                self.roots.forget_found();
            }
        }
    }

    pub fn finish(&mut self) {
        self.open_window();
        self.collector.settle(&mut self.ledger, self.latest_ns);
        if self.collector.collections == 0 && !self.collector.is_empty() {
            self.collector.keep_all(&mut self.ledger, self.latest_ns);
        }
        self.ledger.fix_live();
    }
}

/// Whether an account is of plain blocks that native code asked for, as a Rust library does in a managed
/// process. The garbage collector has no say in their lives.
pub(super) fn is_native(catalog: &Catalog, account: &Account) -> bool {
    account.class == ClassId::NONE
        && catalog.method(catalog.stack(account.stack).method).kind == MethodKind::Place
}
