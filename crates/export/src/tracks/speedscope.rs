//! speedscope's JSON: one evented profile for each thread.

use std::io::{self, BufWriter, Write};

use ringtrace_trace::{Catalog, MethodId, ThreadId, slot};
use rustc_hash::FxHashMap;
use serde::Serialize;
use serde_json::json;

use super::spool::Spool;
use super::{At, Details, Kind, Label, TrackFormat};
use crate::BUFFER_BYTES;
use crate::facts;

/// speedscope knows its own files by this address. Nothing fetches it.
const SCHEMA: &str = "https://www.speedscope.app/file-format-schema.json";

#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
struct Frame {
    name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    file: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u32>,
}

pub(crate) struct Speedscope<W: Write> {
    out: BufWriter<W>,
    /// The format wants each thread's events together, and they arrive mixed.
    spool: Spool,
    /// For each thread, the times of its first and latest event.
    ranges: Vec<Option<(u64, u64)>>,
    frames: Vec<Frame>,
    frame_numbers: FxHashMap<Frame, u32>,
    method_frames: Vec<Option<u32>>,
}

impl<W: Write> Speedscope<W> {
    pub fn new(out: W) -> io::Result<Self> {
        Ok(Self {
            out: BufWriter::with_capacity(BUFFER_BYTES, out),
            spool: Spool::new()?,
            ranges: Vec::new(),
            frames: Vec::new(),
            frame_numbers: FxHashMap::default(),
            method_frames: Vec::new(),
        })
    }

    fn frame(&mut self, frame: Frame) -> u32 {
        *self.frame_numbers.entry(frame).or_insert_with_key(|frame| {
            self.frames.push(frame.clone());
            self.frames.len() as u32 - 1
        })
    }

    fn method_frame(&mut self, catalog: &Catalog, id: MethodId) -> u32 {
        if let Some(frame) = *slot(&mut self.method_frames, id.index()) {
            return frame;
        }
        let method = catalog.method(id);
        let file = if method.file.is_empty() { &catalog.image(method.image).name } else { &method.file };
        let line = (method.line != 0).then_some(method.line);
        let frame = self.frame(Frame { name: method.name.clone(), file: file.clone(), line });
        *self.method_frames[id.index()].insert(frame)
    }

    fn put(&mut self, at: At, opening: &[u8], label: Label) -> io::Result<()> {
        let frame = match label {
            Label::Method(method) => self.method_frame(at.catalog, method),
            Label::Text(text) => self.frame(Frame { name: text.into(), file: String::new(), line: None }),
        };
        let range = slot(&mut self.ranges, at.thread.index());
        let out = self.spool.stream(at.thread.index())?;
        if range.is_some() {
            out.extend_from_slice(b",\n");
        }
        range.get_or_insert((at.time_ns, 0)).1 = at.time_ns;
        out.extend_from_slice(opening);
        out.extend_from_slice(itoa::Buffer::new().format(frame).as_bytes());
        out.extend_from_slice(br#","at":"#);
        out.extend_from_slice(itoa::Buffer::new().format(at.time_ns).as_bytes());
        out.push(b'}');
        Ok(())
    }
}

impl<W: Write + Send> TrackFormat for Speedscope<W> {
    const LIMIT: (&str, u64) = ("speedscope", 3_000_000);
    const MAX_DEPTH: usize = usize::MAX;

    fn begin(&mut self, at: At, _: Kind, label: Label) -> io::Result<()> {
        self.put(at, br#"{"type":"O","frame":"#, label)
    }

    fn end(&mut self, at: At, label: Label, _: &Details) -> io::Result<()> {
        self.put(at, br#"{"type":"C","frame":"#, label)
    }

    /// The format needs all in order of time, which a pause may not come in.
    fn pause(&mut self, _: At, _: At, _: &Details) -> io::Result<()> {
        Ok(())
    }

    fn finish(&mut self, catalog: &Catalog, problems: &[String]) -> io::Result<()> {
        // With several profiles, speedscope shows their names and not the file's.
        let incomplete = if problems.is_empty() { "" } else { " (incomplete trace)" };
        let is_adaptive = catalog.processes().any(|(_, process)| process.is_adaptive);
        let warning = format!("{incomplete}{}", if is_adaptive { " (timed calls only)" } else { "" });
        let name = json!(format!("{}{warning}", facts::title(catalog)));
        let exporter = concat!("ringtrace@", env!("CARGO_PKG_VERSION"));
        write!(
            self.out,
            r#"{{"$schema":"{SCHEMA}","exporter":"{exporter}","name":{name},"shared":{{"frames":"#
        )?;
        serde_json::to_writer(&mut self.out, &self.frames)?;
        self.out.write_all(br#"},"profiles":["#)?;
        let mut separator = "";
        for (index, range) in self.ranges.iter().enumerate() {
            let Some((start, end)) = *range else { continue };
            let id = ThreadId::from_index(index);
            let thread = catalog.thread(id);
            let (program, name) =
                (facts::program_name(catalog, thread.process), facts::thread_name(catalog, id));
            let name = json!(format!("{program}: {name} {}{warning}", thread.os_id));
            writeln!(self.out, "{separator}")?;
            write!(self.out, r#"{{"type":"evented","name":{name},"unit":"nanoseconds","#)?;
            writeln!(self.out, r#""startValue":{start},"endValue":{end},"events":["#)?;
            self.spool.copy(index, &mut self.out)?;
            self.out.write_all(b"]}")?;
            separator = ",";
        }
        self.out.write_all(b"]}\n")?;
        self.out.flush()
    }
}
