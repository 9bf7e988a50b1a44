//! The timeline of the one-file export: the longest slices of each sort.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io;

use ringtrace_analysis::{Scope, text};
use ringtrace_trace::{Batch, Catalog, Sink};

use super::kept::Kept;
use super::lanes::{Heading, Lanes, headings};
use super::slice::{Slice, Track};
use super::slicer::{Keeper, Sieve, Slicer};

const MAX_CALLS: usize = 20_000;
/// Of pauses, of futures, of marks, and of samples.
const MAX_OTHERS: usize = 5_000;
/// Of each counter.
const MAX_POINTS: usize = 200;
const MAX_LANES: usize = 200;

/// A sink that keeps what [`write_html`](crate::write_html) draws on its timeline.
#[derive(Default)]
pub struct Longest {
    slicer: Slicer,
    sorts: Sorts,
}

#[derive(Default)]
struct Sorts(BTreeMap<Track, Kept>);

/// The track that stands for all which share a limit with this one, and that limit.
fn sort_of(track: Track) -> (Track, usize) {
    match track {
        Track::Calls(_) => (Track::Calls(0), MAX_CALLS),
        Track::Pauses(_) => (Track::Pauses(0), MAX_OTHERS),
        Track::Marks(_) => (Track::Marks(0), MAX_OTHERS),
        Track::Samples(_) => (Track::Samples(0), MAX_OTHERS),
        Track::Futures(_) => (Track::Futures(0), MAX_OTHERS),
        Track::Counter(..) => (track, MAX_POINTS),
    }
}

impl Keeper for Sorts {
    fn sieve(&self) -> Sieve {
        Sieve { shortest_ns: self.0.get(&Track::Calls(0)).map_or(0, Kept::shortest_ns), before_ns: 0 }
    }

    fn offer(&mut self, slice: Slice) {
        let (sort, limit) = sort_of(slice.track);
        self.0.entry(sort).or_insert_with(|| Kept::new(limit)).offer(slice);
    }
}

impl Longest {
    /// The lanes, and a sentence if some are left out.
    pub(crate) fn finish(
        mut self,
        catalog: &Catalog,
        scope: &Scope,
    ) -> (Vec<Heading>, Lanes, Option<String>) {
        self.slicer.open_calls(catalog).for_each(|call| self.sorts.offer(call));
        let mut tracks = BTreeMap::<Track, (Vec<Slice>, Option<u64>)>::new();
        let calls_hidden_ns = self.sorts.0.get(&Track::Calls(0)).and_then(|kept| kept.hidden_ns);
        for (slices, hidden_ns) in self.sorts.0.into_values().map(|kept| kept.finish(usize::MAX)) {
            for slice in slices {
                tracks.entry(slice.track).or_insert((Vec::new(), hidden_ns)).0.push(slice);
            }
        }
        // A thread whose calls are all too short still has its lane.
        for (id, _) in catalog.threads().filter(|(id, _)| self.slicer.rows(catalog, *id) > 0) {
            tracks.entry(Track::Calls(id.0)).or_insert((Vec::new(), calls_hidden_ns.or(Some(0))));
        }
        let mut tracks: Vec<_> = tracks.into_iter().collect();
        tracks.sort_by_key(|(track, (slices, _))| {
            let is_shared = matches!(track, Track::Pauses(_) | Track::Futures(_));
            Reverse((is_shared, slices.iter().map(|slice| slice.duration_ns).max()))
        });
        let left_out = (tracks.len() > MAX_LANES).then(|| {
            format!(
                "Of {} lanes, the {MAX_LANES} with the longest calls are shown.",
                text::count(tracks.len() as u64)
            )
        });
        tracks.truncate(MAX_LANES);
        let mut lanes = Lanes::default();
        tracks
            .iter()
            .for_each(|(track, (slices, hidden_ns))| lanes.add(catalog, scope, *track, slices, *hidden_ns));
        let rows = |track: Track| track.thread().map_or(0, |id| self.slicer.rows(catalog, id));
        (headings(catalog, tracks.iter().map(|(track, _)| (*track, rows(*track)))), lanes, left_out)
    }
}

impl Sink for Longest {
    fn events(&mut self, catalog: &Catalog, batch: &Batch) -> io::Result<()> {
        self.slicer.cut(catalog, batch, &mut self.sorts);
        Ok(())
    }
}
