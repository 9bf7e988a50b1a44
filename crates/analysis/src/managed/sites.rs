//! Exceptions and lock contention, by type and by place.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use ringtrace_trace::{Catalog, ClassId, ThreadId};
use rustc_hash::FxHashMap;

use crate::calls::Calls;
use crate::site::{Site, owned, skip_way_to_wait};
use crate::{ExceptionType, Lock, LockObject, ThrowSite, add};

/// Whether a native function only throws on behalf of its caller.
fn is_way_to_throw(name: &str) -> bool {
    const CPP: [&str; 5] = ["_Unwind_", "__cxa_", "std::rethrow_exception", "libstdc++.", "libc++"];
    const RUST: [&str; 7] = [
        "rust_panic",
        "rust_begin_unwind",
        "__rust",
        "panic_unwind::",
        "std::panic",
        "core::panic",
        "std::sys::backtrace::",
    ];
    CPP.iter().chain(&RUST).any(|prefix| name.starts_with(prefix))
        || name.starts_with("std::") && name.contains("::__throw_")
        || name.starts_with("core::") && name.ends_with("_failed")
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
            let mut stack = site.names(catalog, calls);
            stack.drain(..stack.iter().position(|name| !is_way_to_throw(name)).unwrap_or(0));
            *sites.entry(stack).or_default() += count;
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

/// What a lock is.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum LockType {
    Managed(ClassId),
    /// The function that takes it.
    Native(Arc<str>),
}

/// The type of a lock, and where it was waited for.
type Place = (LockType, Site);
/// A pid, and an address in that process.
type Object = (u32, u64);

#[derive(Debug, Default)]
pub(super) struct Monitors {
    /// How many waits ended with the lock, and how many without.
    outcomes: FxHashMap<Place, [u64; 2]>,
    objects: FxHashMap<(Place, Object), LockObject>,
    waiting: FxHashMap<ThreadId, (Place, Object, u64)>,
}

impl Monitors {
    const CONTENDED: u8 = 1;
    const ACQUIRED: u8 = 2;
    const MAX_OBJECTS: usize = 100_000;

    pub fn add(&mut self, thread: ThreadId, time: u64, action: u8, place: Place, object: Object) {
        if action == Self::CONTENDED {
            self.object(place.clone(), object).contentions += 1;
            self.waiting.insert(thread, (place, object, time));
            return;
        }
        let (place, object, since) = self.waiting.remove(&thread).unwrap_or((place, object, time));
        self.outcomes.entry(place.clone()).or_default()[usize::from(action != Self::ACQUIRED)] += 1;
        let wait_ns = time.saturating_sub(since);
        self.object(place, object).absorb(&LockObject {
            wait_ns,
            max_wait_ns: wait_ns,
            ..LockObject::default()
        });
    }

    /// Takes a wait of which only the length is known.
    pub fn add_whole(&mut self, place: Place, object: Object, wait_ns: u64) {
        let part = LockObject { contentions: 1, wait_ns, max_wait_ns: wait_ns, ..LockObject::default() };
        self.outcomes.entry(place.clone()).or_default()[0] += 1;
        self.object(place, object).absorb(&part);
    }

    fn object(&mut self, place: Place, object: Object) -> &mut LockObject {
        let has_room =
            self.objects.len() < Self::MAX_OBJECTS || self.objects.contains_key(&(place.clone(), object));
        self.objects.entry((place, if has_room { object } else { (object.0, 0) })).or_default()
    }

    pub fn summarize(&self, catalog: &Catalog, calls: &Calls) -> Vec<Lock> {
        let mut by_place = FxHashMap::<&Place, Vec<_>>::default();
        self.objects
            .iter()
            .for_each(|((place, object), part)| by_place.entry(place).or_default().push((*object, part)));
        let mut merged = BTreeMap::<(&str, Vec<&str>), (Lock, BTreeMap<Object, LockObject>)>::new();
        for (place @ (lock_type, site), parts) in by_place {
            let mut stack = site.names(catalog, calls);
            let name: &str = match lock_type {
                LockType::Managed(class) => &catalog.class(*class).name,
                LockType::Native(function) => {
                    skip_way_to_wait(&mut stack);
                    function
                }
            };
            let (lock, objects) = merged.entry((name, stack)).or_default();
            let [acquired, failed] = self.outcomes.get(place).copied().unwrap_or_default();
            lock.acquired += acquired;
            lock.failed += failed;
            for ((pid, address), part) in parts {
                objects
                    .entry((pid, address))
                    .or_insert(LockObject { pid, address, ..LockObject::default() })
                    .absorb(part);
                lock.contentions += part.contentions;
                add(&mut lock.wait_ns, part.wait_ns);
                lock.max_wait_ns = lock.max_wait_ns.max(part.max_wait_ns);
            }
        }
        let mut locks = Vec::new();
        for ((name, stack), (lock, objects)) in merged {
            let mut objects: Vec<_> = objects.into_values().collect();
            objects.sort_by_key(|object| Reverse((object.wait_ns, object.contentions)));
            locks.push(Lock { name: name.into(), stack: owned(stack), objects, ..lock });
        }
        locks.sort_by_key(|lock| Reverse((lock.wait_ns, lock.contentions)));
        locks
    }
}
