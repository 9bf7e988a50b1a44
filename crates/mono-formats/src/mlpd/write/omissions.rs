//! What the format could not hold.

use std::collections::{BTreeMap, BTreeSet};

use super::DEFAULT_MAX_FRAMES;
use crate::counted;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Omission {
    Dropped,
    OtherProcess,
    Counted,
    Resume,
    Free,
    Annotation,
    Unknown,
    DeepStack,
    StrayObject,
    MissingObject,
    OpenSnapshot,
    Unordered,
}

#[derive(Default)]
pub struct Omissions {
    counts: BTreeMap<Omission, u64>,
    pub other_pids: BTreeSet<u32>,
    pub has_sampled_allocations: bool,
    pub has_untimed_calls: bool,
}

impl Omissions {
    const MAX_PIDS: usize = 10;

    pub fn add(&mut self, omission: Omission, count: u64) {
        if count > 0 {
            let total = self.counts.entry(omission).or_default();
            *total = total.saturating_add(count);
        }
    }

    pub fn count(&self, omission: Omission) -> u64 {
        self.counts.get(&omission).copied().unwrap_or(0)
    }

    pub fn sentences(&self) -> Vec<String> {
        let mut all: Vec<_> = self.counts.iter().map(|(&what, &count)| self.sentence(what, count)).collect();
        if self.has_sampled_allocations {
            all.push(
                "Allocations were sampled, and MLPD holds the samples, not estimates of the totals.".into(),
            );
        }
        if self.has_untimed_calls {
            all.push(
                "Calls were recorded with `counts`, so their times in the MLPD file mean nothing.".into(),
            );
        }
        all
    }

    fn sentence(&self, omission: Omission, count: u64) -> String {
        let some = |noun| counted(count, noun);
        match omission {
            Omission::Dropped => format!("The MLPD file lacks {} that the recording dropped.", some("event")),
            Omission::OtherProcess => {
                let mut pids: Vec<_> =
                    self.other_pids.iter().take(Self::MAX_PIDS).map(u32::to_string).collect();
                pids.extend((self.other_pids.len() > Self::MAX_PIDS).then(|| "...".into()));
                format!(
                    "MLPD holds one process: left out {} of others (pid {}).",
                    some("event"),
                    pids.join(", ")
                )
            }
            Omission::Counted => format!(
                "MLPD cannot hold calls that were only counted: left out {}, whose time shows as their callers'.",
                some("call")
            ),
            Omission::Resume => {
                format!(
                    "MLPD cannot resume a call: wrote {} as new calls, which raises the counts.",
                    some("resumption")
                )
            }
            Omission::Free => format!("MLPD has no event for freeing memory: left out {}.", some("free")),
            Omission::Annotation => {
                format!(
                    "MLPD has no marks, values, arguments, latencies or waits: left out {}.",
                    some("such event")
                )
            }
            Omission::Unknown => format!("Left out {} of kinds that MLPD lacks.", some("event")),
            Omission::DeepStack => {
                format!("Cut {} to the innermost {DEFAULT_MAX_FRAMES} frames.", some("stack"))
            }
            Omission::StrayObject => {
                format!("Left out {} whose snapshot or first part was not recorded.", some("heap object"))
            }
            Omission::MissingObject => format!(
                "Heap snapshots refer to {} that they lack; each stands as 8 bytes of the class `[not recorded]`.",
                some("object")
            ),
            Omission::OpenSnapshot => format!("Closed {} whose end was not recorded.", some("heap snapshot")),
            Omission::Unordered => format!(
                "Left out {} of collections, since the trace does not order its threads there.",
                some("sync point")
            ),
        }
    }
}
