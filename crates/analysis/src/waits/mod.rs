//! The times that threads spent off the processor, by place and inside single calls.

mod wakers;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use ringtrace_trace::{Catalog, WaitKind};
use rustc_hash::{FxHashMap, FxHashSet};

use self::wakers::Answer;
pub(crate) use self::wakers::{Wake, Wakers};
use crate::calls::Calls;
use crate::site::{Site, owned, skip_way_to_wait};
use crate::{CallWait, WaitSite, Waker, add};

/// Real traces have a few dozen names. Any past this many are shown as having none.
const MAX_NAMES: usize = 256;
/// A flame graph needs the outer frames too.
const MAX_FRAMES: usize = 1000;

#[derive(Clone, Debug)]
pub(crate) struct Wait {
    pub kind: WaitKind,
    pub name: Arc<str>,
    pub site: Site,
    pub duration_ns: u64,
    pub waker: Option<Answer>,
}

impl Wait {
    fn stack<'a>(&self, catalog: &'a Catalog, calls: &Calls) -> Vec<&'a str> {
        let mut names = self.site.innermost_names(catalog, calls, MAX_FRAMES);
        skip_way_to_wait(&mut names);
        names
    }

    fn woken_by(&self, catalog: &Catalog, calls: &Calls) -> Option<Waker> {
        Some(self.waker.as_ref()?.get()?.describe(catalog, calls))
    }
}

/// Waits of one kind and name.
#[derive(Clone, Debug)]
pub(crate) struct WaitSum {
    count: u64,
    pub total_ns: u64,
    longest: Wait,
}

impl WaitSum {
    pub fn of(wait: Wait) -> Self {
        Self { count: 1, total_ns: wait.duration_ns, longest: wait }
    }

    fn absorb(&mut self, other: &Self) {
        self.count += other.count;
        add(&mut self.total_ns, other.total_ns);
        if other.longest.duration_ns > self.longest.duration_ns {
            self.longest = other.longest.clone();
        }
    }

    /// Adds it to the one of its kind and name among `sums`.
    pub fn add_to(&self, sums: &mut Vec<Self>) {
        let Wait { kind, name, .. } = &self.longest;
        match sums.iter_mut().find(|sum| sum.longest.kind == *kind && Arc::ptr_eq(&sum.longest.name, name)) {
            Some(sum) => sum.absorb(self),
            None => sums.push(self.clone()),
        }
    }

    pub fn describe(&self, catalog: &Catalog, calls: &Calls) -> CallWait {
        let Self { count, total_ns, ref longest } = *self;
        let (stack, woken_by) = (owned(longest.stack(catalog, calls)), longest.woken_by(catalog, calls));
        CallWait { kind: longest.kind, name: longest.name.to_string(), count, total_ns, stack, woken_by }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Waits {
    names: FxHashSet<Arc<str>>,
    by_site: FxHashMap<Site, Vec<WaitSum>>,
    pub wakers: Wakers,
}

impl Waits {
    /// The one copy of a name.
    pub fn name(&mut self, name: &str) -> Arc<str> {
        let name = if self.names.len() < MAX_NAMES || self.names.contains(name) { name } else { "" };
        self.names.get(name).cloned().unwrap_or_else(|| {
            let name = Arc::<str>::from(name);
            self.names.insert(name.clone());
            name
        })
    }

    pub fn add(&mut self, wait: &Wait) {
        WaitSum::of(wait.clone()).add_to(self.by_site.entry(wait.site).or_default());
    }

    pub fn summarize(&self, catalog: &Catalog, calls: &Calls) -> Vec<WaitSite> {
        let mut merged = BTreeMap::<_, WaitSum>::new();
        for sum in self.by_site.values().flatten() {
            let key = (sum.longest.kind, &*sum.longest.name, sum.longest.stack(catalog, calls));
            merged.entry(key).and_modify(|known| known.absorb(sum)).or_insert_with(|| sum.clone());
        }
        let describe = |((kind, name, stack), sum): ((_, &str, _), WaitSum)| WaitSite {
            kind,
            name: name.into(),
            count: sum.count,
            total_ns: sum.total_ns,
            max_ns: sum.longest.duration_ns,
            stack: owned(stack),
            woken_by: sum.longest.woken_by(catalog, calls),
        };
        let mut sites: Vec<_> = merged.into_iter().map(describe).collect();
        sites.sort_by_key(|site| Reverse(site.total_ns));
        sites
    }
}
