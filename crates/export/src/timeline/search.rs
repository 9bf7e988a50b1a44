//! Finds the calls of a method by their duration.

use std::collections::BTreeMap;
use std::io;
use std::ops::RangeInclusive;

use ringtrace_analysis::Scope;
use ringtrace_trace::{Catalog, MethodId};

use super::index::{Index, ReadExcerpt, Reading, origin_ns};
use super::lanes::Lanes;
use super::slice::{Slice, Track};
use super::slicer::{Keeper, Sieve};

/// About how many events are read at a time.
const STEP_EVENTS: u64 = 8 << 20;

/// Which calls are wanted. Times count from the start of the trace.
#[derive(Clone, Debug)]
pub struct CallSearch {
    /// It stands for all with its name and image.
    pub method: MethodId,
    /// `None` for all.
    pub thread: Option<u32>,
    /// When they began.
    pub start_ns: RangeInclusive<u64>,
    /// How long they took.
    pub duration_ns: RangeInclusive<u64>,
    /// The earliest so many are found.
    pub limit: usize,
}

struct Matches {
    /// With times on the clock of the events.
    search: CallSearch,
    /// By id.
    is_method: Vec<bool>,
    found: BTreeMap<(u64, Track, u32), Slice>,
}

impl Keeper for Matches {
    fn sieve(&self) -> Sieve {
        Sieve { shortest_ns: *self.search.duration_ns.start(), before_ns: 0 }
    }

    #[inline]
    fn offer(&mut self, slice: Slice) {
        if self.is_method.get(slice.label as usize) == Some(&true)
            && slice.kind.is_call()
            && self.search.duration_ns.contains(&slice.duration_ns)
            && self.search.start_ns.contains(&slice.start_ns)
        {
            self.found.insert((slice.start_ns, slice.track, slice.row), slice);
            if self.found.len() > self.search.limit
                && let Some(((latest_ns, ..), _)) = self.found.pop_last()
            {
                self.search.start_ns = *self.search.start_ns.start()..=latest_ns;
            }
        }
    }
}

impl Index {
    /// The calls, on their threads' lanes. It reads only where the index leaves out calls that are long enough.
    pub fn find_calls(
        &self,
        catalog: &Catalog,
        search: &CallSearch,
        read: ReadExcerpt<'_>,
    ) -> io::Result<Lanes> {
        let identity = |id| (&catalog.method(id).name, &catalog.image(catalog.method(id).image).name);
        let is_method = (0..=catalog.methods().len())
            .map(|id| identity(MethodId::from_index(id)) == identity(search.method));
        let [from_ns, to_ns] =
            [search.start_ns.start(), search.start_ns.end()].map(|it| it.saturating_add(origin_ns(catalog)));
        let on_clock = CallSearch { start_ns: from_ns..=to_ns, ..search.clone() };
        let mut matches =
            Matches { search: on_clock, is_method: is_method.collect(), found: BTreeMap::new() };

        let shortest_ns = *search.duration_ns.start();
        let is_wanted =
            |track| matches!(track, Track::Calls(id) if search.thread.is_none_or(|wanted| wanted == id));
        let mut parts: Vec<_> = self.parts.iter().filter(|part| is_wanted(part.track)).collect();
        let long_enough =
            parts.iter().flat_map(|part| part.slices().take_while(|it| it.duration_ns >= shortest_ns));
        long_enough.for_each(|slice| matches.offer(slice));
        parts.retain(|part| part.hidden_ns >= Some(shortest_ns) && part.may_hide(from_ns, to_ns));
        parts.sort_by_key(|part| part.first_ns);
        let mut parts = parts.into_iter().peekable();
        while let Some(first) = parts.next_if(|part| part.first_ns <= *matches.search.start_ns.end()) {
            let mut reading = Reading::default();
            reading.add(first);
            while let Some(part) = parts.next_if(|_| reading.events() < STEP_EVENTS) {
                reading.add(part);
            }
            reading.read(read, &mut matches)?;
        }

        let mut calls: Vec<_> = matches.found.into_values().collect();
        calls.sort_by_key(|call| call.track);
        let mut lanes = Lanes::default();
        for calls in calls.chunk_by(|a, b| a.track == b.track) {
            lanes.add(catalog, &Scope::default(), calls[0].track, calls, None);
        }
        Ok(lanes)
    }
}
