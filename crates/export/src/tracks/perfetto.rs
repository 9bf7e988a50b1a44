//! Perfetto's protobuf trace: track events in one sequence, with interned names.

use std::io::{self, Write};

use prost::Message;
use ringtrace_trace::{Catalog, MethodId, ProcessId, ThreadId, slot};
use rustc_hash::FxHashMap;

use super::numbering::Numbering;
use super::perfetto_messages::{
    self as messages, Annotation, Interned, InternedName, Packet, Track, TrackEvent,
};
use super::{At, Detail, Details, Kind, Label, Number, Series, TrackFormat};
use crate::BUFFER_BYTES;
use crate::facts;

/// How many futures of one function can be shown side by side before their tracks are no longer reused.
const MAX_FUTURE_TRACKS: usize = 1024;

pub(crate) struct Perfetto<W> {
    out: W,
    buffer: Vec<u8>,
    numbering: Numbering,
    is_interned: Vec<bool>,
    /// Track ids, which count from 1; 0 until the track is described.
    thread_tracks: Vec<u64>,
    process_tracks: Vec<u64>,
    series_tracks: FxHashMap<(ProcessId, Series), u64>,
    /// Slices of one track must nest, so each function has several: their ids, and when each is free again.
    future_tracks: FxHashMap<(ProcessId, MethodId), Vec<(u64, u64)>>,
    track_count: u64,
}

impl<W: Write> Perfetto<W> {
    pub fn new(out: W) -> Self {
        let mut perfetto = Self {
            out,
            buffer: Vec::new(),
            numbering: Numbering::default(),
            is_interned: Vec::new(),
            thread_tracks: Vec::new(),
            process_tracks: Vec::new(),
            series_tracks: FxHashMap::default(),
            future_tracks: FxHashMap::default(),
            track_count: 0,
        };
        let categories = (1..).zip(Kind::NAMES).map(|(id, name)| InternedName { id, name: name.into() });
        let interned = Box::new(Interned { categories: categories.collect(), names: Vec::new() });
        perfetto.put(Packet {
            flags: messages::STATE_CLEARED,
            interned: Some(interned),
            ..Packet::default()
        });
        perfetto
    }

    fn put(&mut self, packet: Packet) {
        messages::Trace { packet: Packet { sequence: 1, ..packet } }.encode_raw(&mut self.buffer);
    }

    fn put_event(&mut self, at: At, event: TrackEvent, interned: Option<Box<Interned>>) -> io::Result<()> {
        let flags = if event.category_id == 0 { 0 } else { messages::NEEDS_STATE };
        self.put(Packet {
            timestamp: Some(at.time_ns),
            event: Some(event),
            interned,
            flags,
            ..Packet::default()
        });
        if self.buffer.len() >= BUFFER_BYTES {
            self.out.write_all(&self.buffer)?;
            self.buffer.clear();
        }
        Ok(())
    }

    fn put_named(&mut self, at: At, kind: Kind, label: Label, mut event: TrackEvent) -> io::Result<()> {
        if event.track == 0 {
            event.track = self.thread_track(at.catalog, at.thread);
        }
        event.category_id = kind as u64 + 1;
        let mut interned = None;
        match label {
            Label::Text(text) => event.name = Some(text.into()),
            Label::Method(method) => {
                event.name_id = method.index() as u64 + 1;
                if !std::mem::replace(slot(&mut self.is_interned, method.index()), true) {
                    let name =
                        InternedName { id: event.name_id, name: at.catalog.method(method).name.clone() };
                    interned = Some(Box::new(Interned { categories: Vec::new(), names: vec![name] }));
                }
            }
        }
        self.put_event(at, event, interned)
    }

    fn describe(&mut self, track: Track) {
        self.put(Packet { track: Some(Box::new(track)), ..Packet::default() });
    }

    fn add_track(&mut self, track: Track) -> u64 {
        self.track_count += 1;
        self.describe(Track { id: self.track_count, ..track });
        self.track_count
    }

    fn process_track(&mut self, catalog: &Catalog, id: ProcessId) -> u64 {
        if *slot(&mut self.process_tracks, id.index()) == 0 && id != ProcessId::NONE {
            let process = messages::Process {
                pid: self.numbering.pid(catalog, id),
                command: catalog.process(id).command.clone(),
                name: facts::program_name(catalog, id).into(),
            };
            self.process_tracks[id.index()] =
                self.add_track(Track { process: Some(process), ..Track::default() });
        }
        self.process_tracks[id.index()]
    }

    #[inline]
    fn thread_track(&mut self, catalog: &Catalog, thread: ThreadId) -> u64 {
        if *slot(&mut self.thread_tracks, thread.index()) == 0 {
            let track = self.thread_description(catalog, thread, None);
            self.thread_tracks[thread.index()] = self.add_track(track);
        }
        self.thread_tracks[thread.index()]
    }

    fn future_track(&mut self, start: At, end_ns: u64, method: MethodId) -> u64 {
        let tracks = self.future_tracks.entry((start.process, method)).or_default();
        if let Some((track, free_ns)) = tracks.iter_mut().find(|(_, free_ns)| *free_ns < start.time_ns) {
            *free_ns = end_ns;
            return *track;
        }
        let (parent, name) =
            (self.process_track(start.catalog, start.process), &start.catalog.method(method).name);
        let track = self.add_track(Track { name: Some(name.clone()), parent, ..Track::default() });
        let tracks = self.future_tracks.entry((start.process, method)).or_default();
        tracks.truncate(MAX_FUTURE_TRACKS - 1);
        tracks.push((track, end_ns));
        track
    }

    fn thread_description(&mut self, catalog: &Catalog, thread: ThreadId, name: Option<String>) -> Track {
        if thread == ThreadId::NONE {
            return Track { name: Some("Trace".into()), ..Track::default() };
        }
        let process = catalog.thread(thread).process;
        self.process_track(catalog, process);
        let (pid, tid) = (self.numbering.pid(catalog, process), self.numbering.tid(catalog, thread));
        Track { thread: Some(messages::Thread { pid, tid, name }), ..Track::default() }
    }
}

fn annotations(details: &Details) -> Vec<Annotation> {
    let annotation = |(name, detail): &(String, Detail)| match detail {
        Detail::Integer(value) => Annotation { name: name.clone(), integer: Some(*value), text: None },
        Detail::Text(text) => Annotation { name: name.clone(), integer: None, text: Some(text.clone()) },
    };
    details.iter().map(annotation).collect()
}

impl<W: Write + Send> TrackFormat for Perfetto<W> {
    const LIMIT: (&str, u64) = ("Perfetto in a browser", 10_000_000);

    fn begin(&mut self, at: At, kind: Kind, label: Label) -> io::Result<()> {
        self.put_named(at, kind, label, TrackEvent { kind: messages::SLICE_BEGIN, ..TrackEvent::default() })
    }

    fn end(&mut self, at: At, _: Label, details: &Details) -> io::Result<()> {
        let track = self.thread_track(at.catalog, at.thread);
        let annotations = annotations(details);
        let event = TrackEvent { kind: messages::SLICE_END, track, annotations, ..TrackEvent::default() };
        self.put_event(at, event, None)
    }

    fn instant(&mut self, at: At, kind: Kind, label: Label, details: &Details) -> io::Result<()> {
        let annotations = annotations(details);
        self.put_named(
            at,
            kind,
            label,
            TrackEvent { kind: messages::INSTANT, annotations, ..TrackEvent::default() },
        )
    }

    fn future(&mut self, start: At, end: At, method: MethodId, details: &Details) -> io::Result<()> {
        let (track, annotations) = (self.future_track(start, end.time_ns, method), annotations(details));
        let begin = TrackEvent { kind: messages::SLICE_BEGIN, track, annotations, ..TrackEvent::default() };
        self.put_named(start, Kind::Future, Label::Method(method), begin)?;
        self.put_event(end, TrackEvent { kind: messages::SLICE_END, track, ..TrackEvent::default() }, None)
    }

    fn flow(&mut self, at: At, id: u64, _: bool) -> io::Result<()> {
        let event = TrackEvent { kind: messages::INSTANT, flow: Some(id), ..TrackEvent::default() };
        self.put_named(at, Kind::Flow, Label::Text("flow"), event)
    }

    fn point(&mut self, at: At, series: Series, value: Number) -> io::Result<()> {
        let key = (at.process, series);
        if !self.series_tracks.contains_key(&key) {
            let parent = self.process_track(at.catalog, at.process);
            let (name, counter) = (Some(series.name(at.catalog)), Some(messages::Counter {}));
            let track = self.add_track(Track { name, parent, counter, ..Track::default() });
            self.series_tracks.insert(key, track);
        }
        let mut event =
            TrackEvent { kind: messages::COUNTER, track: self.series_tracks[&key], ..TrackEvent::default() };
        match value {
            Number::Whole(value) => event.whole_value = Some(value),
            Number::Fraction(value) => event.fractional_value = Some(value),
        }
        self.put_event(at, event, None)
    }

    fn finish(&mut self, catalog: &Catalog, _: &[String]) -> io::Result<()> {
        // Threads are named last, since they may be renamed until then.
        for (thread, _) in catalog.threads() {
            if let Some(&id @ 1..) = self.thread_tracks.get(thread.index()) {
                let name = facts::thread_name(catalog, thread).into();
                let track = self.thread_description(catalog, thread, Some(name));
                self.describe(Track { id, ..track });
            }
        }
        self.out.write_all(&self.buffer)?;
        self.out.flush()
    }
}
