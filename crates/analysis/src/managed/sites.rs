//! Exceptions and lock contention, by type and by place.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use ringtrace::{Catalog, ClassId, MethodId, StackId, ThreadId};
use rustc_hash::FxHashMap;

use crate::calls::Calls;
use crate::{ExceptionType, Lock, ThrowSite, add};

/// A site is told from others by this many of its innermost frames.
const SITE_FRAMES: usize = 64;

/// Where something happened: the event's own stack, or else the calls that were open.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Site {
    Stack(StackId),
    CallPath(u32),
}

impl Site {
    pub fn new(stack: StackId, call_path: u32) -> Self {
        if stack == StackId::NONE { Self::CallPath(call_path) } else { Self::Stack(stack) }
    }

    fn names<'a>(self, catalog: &'a Catalog, calls: &Calls) -> Vec<&'a str> {
        let name = |id: MethodId| catalog.method(id).name.as_str();
        match self {
            Self::Stack(stack) => catalog.frames(stack).take(SITE_FRAMES).map(name).collect(),
            Self::CallPath(node) => calls.path(node).take(SITE_FRAMES).map(name).collect(),
        }
    }
}

fn owned(names: Vec<&str>) -> Vec<String> {
    names.into_iter().map(String::from).collect()
}

#[derive(Debug, Default)]
pub(super) struct Throws(FxHashMap<(ClassId, Site), u64>);

impl Throws {
    pub fn add(&mut self, class: ClassId, site: Site) {
        *self.0.entry((class, site)).or_default() += 1;
    }

    pub fn summarize(&self, catalog: &Catalog, calls: &Calls) -> Vec<ExceptionType> {
        let mut types = BTreeMap::<&str, BTreeMap<Vec<&str>, u64>>::new();
        for (&(class, site), count) in &self.0 {
            let sites = types.entry(&catalog.class(class).name).or_default();
            *sites.entry(site.names(catalog, calls)).or_default() += count;
        }
        let describe = |(name, sites): (&str, BTreeMap<_, _>)| {
            let mut sites: Vec<_> =
                sites.into_iter().map(|(stack, count)| ThrowSite { stack: owned(stack), count }).collect();
            sites.sort_by_key(|site| Reverse(site.count));
            ExceptionType { name: name.into(), count: sites.iter().map(|site| site.count).sum(), sites }
        };
        let mut types: Vec<_> = types.into_iter().map(describe).collect();
        types.sort_by_key(|exception| Reverse(exception.count));
        types
    }
}

#[derive(Debug, Default)]
pub(super) struct Monitors {
    locks: FxHashMap<(ClassId, Site), Lock>,
    waiting: FxHashMap<ThreadId, ((ClassId, Site), u64)>,
}

impl Monitors {
    const CONTENDED: u8 = 1;
    const ACQUIRED: u8 = 2;

    pub fn add(&mut self, thread: ThreadId, time: u64, action: u8, key: (ClassId, Site)) {
        if action == Self::CONTENDED {
            self.locks.entry(key).or_default().contentions += 1;
            self.waiting.insert(thread, (key, time));
            return;
        }
        let (key, since) = self.waiting.remove(&thread).unwrap_or((key, time));
        let lock = self.locks.entry(key).or_default();
        *if action == Self::ACQUIRED { &mut lock.acquired } else { &mut lock.failed } += 1;
        add(&mut lock.wait_ns, time.saturating_sub(since));
        lock.max_wait_ns = lock.max_wait_ns.max(time.saturating_sub(since));
    }

    pub fn summarize(&self, catalog: &Catalog, calls: &Calls) -> Vec<Lock> {
        let mut merged = BTreeMap::<(&str, Vec<&str>), Lock>::new();
        for (&(class, site), part) in &self.locks {
            let lock = merged.entry((&catalog.class(class).name, site.names(catalog, calls))).or_default();
            lock.contentions += part.contentions;
            lock.acquired += part.acquired;
            lock.failed += part.failed;
            add(&mut lock.wait_ns, part.wait_ns);
            lock.max_wait_ns = lock.max_wait_ns.max(part.max_wait_ns);
        }
        let describe =
            |((name, stack), lock): ((&str, _), _)| Lock { name: name.into(), stack: owned(stack), ..lock };
        let mut locks: Vec<_> = merged.into_iter().map(describe).collect();
        locks.sort_by_key(|lock| Reverse((lock.wait_ns, lock.contentions)));
        locks
    }
}
