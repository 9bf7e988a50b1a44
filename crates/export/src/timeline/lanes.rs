//! Tracks and their slices as the page gets them. `web/data.js` describes the shapes.

use ringtrace_analysis::{Scope, text};
use ringtrace_trace::{Catalog, ClassId, CounterId, MethodId, WaitKind};
use serde::Serialize;
use serde_json::Value;

use super::MAX_ROWS;
use super::slice::{Kind, Slice, Track};
use crate::facts;
use crate::texts::Texts;

/// What stands to the left of a lane.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Heading {
    id: String,
    /// The number that `--thread` takes, or 0.
    thread: u32,
    name: String,
    label: String,
    rows: u32,
    is_too_deep: bool,
}

/// The headings of tracks that need so many rows, in the order in which they are shown.
pub(super) fn headings(catalog: &Catalog, tracks: impl IntoIterator<Item = (Track, u32)>) -> Vec<Heading> {
    let mut tracks: Vec<_> = tracks.into_iter().collect();
    tracks.sort_by_key(|&(track, _)| {
        let group = match track {
            Track::Pauses(_) => 0,
            Track::Futures(_) => 1,
            Track::Counter(..) => 3,
            _ => 2,
        };
        (group == 3, track.process(catalog), group, track.thread(), track)
    });
    let heading = |(track, rows): (Track, u32)| {
        let (process, thread) = (track.process(catalog), track.thread().unwrap_or_default());
        let thread_name = format!("{} #{}", facts::thread_name(catalog, thread), thread.0);
        let (name, detail) = match track {
            Track::Pauses(_) => ("GC pauses".into(), String::new()),
            Track::Futures(_) => ("Futures".into(), String::new()),
            Track::Counter(_, id) => (catalog.counter(CounterId(id)).name.clone(), "counter".into()),
            Track::Calls(_) => (thread_name, format!("tid {}", catalog.thread(thread).os_id)),
            Track::Marks(_) => (thread_name, "marks".into()),
            Track::Samples(_) => (thread_name, "samples".into()),
        };
        let program = if catalog.processes().len() > 1 { facts::program_name(catalog, process) } else { "" };
        let label = [program, &detail].into_iter().filter(|it| !it.is_empty()).collect::<Vec<_>>().join(", ");
        let [name, label] = [name, label].map(|text| Texts::shortened(&text));
        let (rows, is_too_deep) = (rows.min(MAX_ROWS as u32), rows as usize > MAX_ROWS);
        Heading { id: track.to_string(), thread: thread.0, name, label, rows, is_too_deep }
    };
    tracks.into_iter().map(heading).collect()
}

#[derive(Debug, Serialize)]
struct Lane {
    id: String,
    /// Row, name, start, duration, kind and value.
    slices: Vec<(u32, usize, u64, u64, u8, Value)>,
    hidden: Option<u64>,
}

/// The slices of some tracks.
#[derive(Debug, Default, Serialize)]
pub struct Lanes {
    lanes: Vec<Lane>,
    names: Texts,
}

impl Lanes {
    /// No slice that is left out is longer than `hidden_ns`.
    pub(super) fn add(
        &mut self,
        catalog: &Catalog,
        scope: &Scope,
        track: Track,
        slices: &[Slice],
        hidden_ns: Option<u64>,
    ) {
        let origin_ns = scope.origin_ns(catalog, track.process(catalog));
        let describe = |slice: &Slice| {
            let name = match slice.kind {
                Kind::Wait => self.names.name(&text::wait_label(WaitKind::from_word(slice.label.into()), "")),
                Kind::Pause => self.names.name(&format!("GC pause, generation {}", slice.label)),
                Kind::Throw => self.names.name(&catalog.class(ClassId(slice.label)).name),
                Kind::Dropped => self.names.name("Events dropped"),
                Kind::Point => self.names.name(""),
                _ => self.names.name(&catalog.method(MethodId(slice.label)).name),
            };
            let value = match slice.kind {
                Kind::Point => slice.level().into(),
                // As text, since JavaScript would round a large one.
                _ => slice.value.map(|value| value.to_string()).into(),
            };
            let start_ns = slice.start_ns.saturating_sub(origin_ns);
            (
                slice.row,
                name,
                start_ns,
                slice.end_ns().saturating_sub(origin_ns) - start_ns,
                slice.kind as u8,
                value,
            )
        };
        let mut slices: Vec<_> = slices.iter().map(describe).collect();
        slices.sort_by_key(|&(row, _, start_ns, ..)| (start_ns, row));
        self.lanes.push(Lane { id: track.to_string(), slices, hidden: hidden_ns });
    }
}
