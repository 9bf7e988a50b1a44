//! GC handles: how many, where, and the most at a time.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use ringtrace_trace::{Catalog, ProcessId};
use rustc_hash::FxHashMap;

use crate::calls::Calls;
use crate::site::{Site, owned};
use crate::{HandleSite, Handles, slot};

/// How many changes of a process may wait for a watermark. Past it they count in the order so far.
const MAX_WAITING: usize = 1 << 20;

#[derive(Debug, Default)]
struct Census {
    /// The time, whether the handle was freed, and its kind. Threads come in no set order.
    waiting: Vec<(u64, bool, u8)>,
    /// By kind: how many are live, and the most that were.
    live: BTreeMap<u8, (u64, u64)>,
}

impl Census {
    fn settle(&mut self, until: u64) {
        self.waiting.sort_by_key(|&(time, ..)| time);
        let due = self.waiting.partition_point(|&(time, ..)| time <= until);
        for (_, is_freed, kind) in self.waiting.drain(..due) {
            let (live, most) = self.live.entry(kind).or_default();
            // A handle may be older than the trace or the window.
            *live = if is_freed { live.saturating_sub(1) } else { *live + 1 };
            *most = (*live).max(*most);
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct HandleUse {
    /// By kind and place: how many were made, and how many freed.
    sites: FxHashMap<(u8, Site), [u64; 2]>,
    processes: Vec<Census>,
}

impl HandleUse {
    pub fn add(&mut self, process: ProcessId, time: u64, kind: u8, site: Site, is_freed: bool) {
        self.sites.entry((kind, site)).or_default()[usize::from(is_freed)] += 1;
        let census = slot(&mut self.processes, process.index());
        census.waiting.push((time, is_freed, kind));
        if census.waiting.len() >= MAX_WAITING {
            census.settle(u64::MAX);
        }
    }

    pub fn watermark(&mut self, process: ProcessId, time: u64) {
        slot(&mut self.processes, process.index()).settle(time);
    }

    pub fn summarize(&mut self, catalog: &Catalog, calls: &Calls) -> Vec<Handles> {
        self.processes.iter_mut().for_each(|census| census.settle(u64::MAX));
        let mut kinds = BTreeMap::<u8, BTreeMap<Vec<&str>, [u64; 2]>>::new();
        for (&(kind, site), [created, freed]) in &self.sites {
            let sums = kinds.entry(kind).or_default().entry(site.names(catalog, calls)).or_default();
            *sums = [sums[0] + created, sums[1] + freed];
        }
        let describe = |(kind, sites): (u8, BTreeMap<_, [u64; 2]>)| {
            let site =
                |(stack, [created, freed]): (_, [u64; 2])| HandleSite { stack: owned(stack), created, freed };
            let mut sites: Vec<_> = sites.into_iter().map(site).collect();
            sites.sort_by_key(|site| Reverse((site.created, site.freed)));
            let names = ["weak", "weak, tracking resurrection", "normal", "pinned"];
            let peaks = self.processes.iter().filter_map(|census| Some(census.live.get(&kind)?.1));
            Handles {
                kind: names.get(usize::from(kind)).copied().unwrap_or("other"),
                created: sites.iter().map(|site| site.created).sum(),
                freed: sites.iter().map(|site| site.freed).sum(),
                max_live: peaks.max().unwrap_or(0),
                sites,
            }
        };
        kinds.into_iter().map(describe).collect()
    }
}
