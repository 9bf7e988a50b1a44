//! What some lanes look like at one zoom: the longest slice that begins in each column.

use std::io;

use ringtrace_analysis::Scope;
use ringtrace_trace::Catalog;

use super::index::{Index, Part, ReadExcerpt, Reading, origin_ns};
use super::kept::Kept;
use super::lanes::Lanes;
use super::slice::{Kind, Slice, Track};
use super::slicer::{Keeper, Sieve};

/// The most events that are read for one picture, which takes some tens of milliseconds. A lane that would need
/// more is drawn from the index alone.
const MAX_EVENTS: u64 = 4 << 20;
/// Slices that are narrower than a column still show that something is there, so a few are taken of each part.
const NARROW_SLICES: usize = 16;
const MAX_FUTURES: usize = 2000;

/// What is on the screen. Times count from the start of the trace.
#[derive(Clone, Debug)]
pub struct Viewport {
    /// The left edge.
    pub from_ns: u64,
    /// The right edge.
    pub to_ns: u64,
    /// Into how many columns the time is divided.
    pub columns: u64,
    /// The lanes, each with how many rows it shows.
    pub tracks: Vec<(Track, u32)>,
}

struct Lane {
    track: Track,
    shown_rows: u32,
    /// Each slice with the end of its column. A row is mostly in order of time, so only its last is compared.
    rows: Vec<Vec<(u64, Slice)>>,
    futures: Kept,
    /// The last point before the left edge.
    point_before: Option<Slice>,
    hidden_ns: Option<u64>,
}

struct Picture {
    from_ns: u64,
    to_ns: u64,
    column_ns: u64,
    lanes: Vec<Lane>,
}

/// Leaves in `kept` the one of two slices in a column that is to be seen, and says how long the other is.
#[inline]
fn choose(row: usize, kept: &mut Slice, other: Slice) -> Option<u64> {
    let is_better = match (other.kind, row) {
        _ if other == *kept => return None,
        // A counter's rows hold its lowest, highest and last point.
        (Kind::Point, 0) => other.level() < kept.level(),
        (Kind::Point, 1) => other.level() > kept.level(),
        (Kind::Point, _) => other.start_ns >= kept.start_ns,
        _ => other.duration_ns > kept.duration_ns,
    };
    Some(if is_better { std::mem::replace(kept, other) } else { other }.duration_ns)
}

impl Keeper for Picture {
    fn sieve(&self) -> Sieve {
        Sieve::default()
    }

    #[inline]
    fn offer(&mut self, slice: Slice) {
        let Some(lane) = self.lanes.iter_mut().find(|lane| lane.track == slice.track) else { return };
        if slice.end_ns() < self.from_ns && slice.kind == Kind::Point {
            lane.point_before = lane.point_before.filter(|it| it.start_ns > slice.start_ns).or(Some(slice));
        }
        if slice.end_ns() < self.from_ns || slice.start_ns > self.to_ns || slice.row >= lane.shown_rows {
            return;
        }
        if let Track::Futures(_) = slice.track {
            return lane.futures.offer(slice);
        }
        for row in if slice.kind == Kind::Point { 0..=2 } else { slice.row as usize..=slice.row as usize } {
            let cells = ringtrace_trace::slot(&mut lane.rows, row);
            match cells.last_mut() {
                Some((end_ns, kept))
                    if end_ns.wrapping_sub(slice.start_ns).wrapping_sub(1) < self.column_ns =>
                {
                    lane.hidden_ns = lane.hidden_ns.max(choose(row, kept, slice));
                }
                // Columns are fixed in time, so that a pan does not change which slices are seen.
                _ => {
                    cells.push(((slice.start_ns / self.column_ns + 1).saturating_mul(self.column_ns), slice))
                }
            }
        }
    }
}

impl Lane {
    fn finish(mut self) -> (Vec<Slice>, Option<u64>) {
        let (mut slices, hidden_ns) = self.futures.finish(MAX_FUTURES);
        for (row, mut cells) in self.rows.into_iter().enumerate() {
            cells.sort_by_key(|(end_ns, _)| *end_ns);
            for column in cells.chunk_by(|a, b| a.0 == b.0) {
                let mut kept = column[0].1;
                self.hidden_ns =
                    column.iter().map(|(_, it)| choose(row, &mut kept, *it)).fold(self.hidden_ns, Ord::max);
                slices.push(kept);
            }
        }
        slices.extend(self.point_before);
        slices.sort_by_key(|slice| (slice.rank(), slice.label, slice.value));
        slices.dedup();
        (slices, self.hidden_ns.max(hidden_ns))
    }
}

impl Index {
    /// Draws from the index, and reads what that leaves out where it is little enough.
    pub fn picture(
        &self,
        catalog: &Catalog,
        viewport: &Viewport,
        read: ReadExcerpt<'_>,
    ) -> io::Result<Lanes> {
        let [from_ns, to_ns] =
            [viewport.from_ns, viewport.to_ns].map(|it| it.saturating_add(origin_ns(catalog)));
        let column_ns = (to_ns.saturating_sub(from_ns) / viewport.columns.max(1)).max(1);
        let lane = |&(track, shown_rows): &(Track, u32)| Lane {
            track,
            shown_rows,
            rows: Vec::new(),
            futures: Kept::new(MAX_FUTURES),
            point_before: None,
            hidden_ns: None,
        };
        let mut picture =
            Picture { from_ns, to_ns, column_ns, lanes: viewport.tracks.iter().map(lane).collect() };

        let mut lanes: Vec<_> = (0..picture.lanes.len()).map(|place| (place, Vec::<&Part>::new())).collect();
        for part in self.parts.iter().filter(|part| part.earliest_ns <= to_ns) {
            let is_seen = part.last_ns >= from_ns || matches!(part.track, Track::Counter(..));
            let place = viewport.tracks.iter().position(|(track, _)| is_seen && *track == part.track);
            place.into_iter().for_each(|place| lanes[place].1.push(part));
        }
        let with = |mut reading: Reading, parts: &[&Part]| {
            parts.iter().filter(|part| part.may_hide(from_ns, to_ns)).for_each(|part| reading.add(part));
            reading
        };
        lanes.sort_by_cached_key(|(_, parts)| with(Reading::default(), parts).events());
        let mut reading = Reading::default();
        for (place, parts) in lanes {
            let wider = Some(with(reading.clone(), &parts)).filter(|wider| wider.events() <= MAX_EVENTS);
            for part in parts {
                let mut hidden_ns =
                    part.hidden_ns.filter(|_| wider.is_none() && part.may_hide(from_ns, to_ns));
                let mut narrow = 0;
                for slice in part.slices() {
                    narrow += usize::from(slice.duration_ns < column_ns && !slice.track.has_instants());
                    if narrow > NARROW_SLICES && hidden_ns.is_some() {
                        hidden_ns = hidden_ns.max(Some(slice.duration_ns));
                        break;
                    }
                    picture.offer(slice);
                }
                picture.lanes[place].hidden_ns = picture.lanes[place].hidden_ns.max(hidden_ns);
            }
            reading = wider.unwrap_or(reading);
        }
        reading.read(read, &mut picture)?;

        let mut drawn = Lanes::default();
        for lane in picture.lanes {
            let (track, (slices, hidden_ns)) = (lane.track, lane.finish());
            drawn.add(catalog, &Scope::default(), track, &slices, hidden_ns);
        }
        Ok(drawn)
    }
}
