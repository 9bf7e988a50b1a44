//! pprof's gzipped protobuf, with time and heap figures side by side.

use std::io::{self, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;
use ringtrace_analysis::{Report, text};
use ringtrace_trace::Catalog;
use rustc_hash::FxHashMap;

use super::{Stacks, Weight};
use crate::BUFFER_BYTES;
use crate::facts::{self, NARROW_IT};

/// pprof takes some tens of bytes for each frame of each stack.
const MANY_FRAMES: u64 = 50_000_000;

/// Protobuf merges messages that follow one another, so a profile can be written in pieces.
#[derive(Message)]
struct Profile {
    #[prost(message, repeated, tag = "1")]
    sample_types: Vec<ValueType>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<Sample>,
    #[prost(message, repeated, tag = "3")]
    mappings: Vec<Mapping>,
    #[prost(message, repeated, tag = "4")]
    locations: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    functions: Vec<Function>,
    #[prost(string, repeated, tag = "6")]
    strings: Vec<String>,
    #[prost(uint64, tag = "9")]
    time_ns: u64,
    #[prost(uint64, tag = "10")]
    duration_ns: u64,
    #[prost(uint64, repeated, tag = "13")]
    comments: Vec<u64>,
    #[prost(uint64, tag = "14")]
    default_sample_type: u64,
}

#[derive(Message)]
struct ValueType {
    #[prost(uint64, tag = "1")]
    name: u64,
    #[prost(uint64, tag = "2")]
    unit: u64,
}

#[derive(Message)]
struct Sample {
    #[prost(uint64, repeated, tag = "1")]
    locations: Vec<u64>,
    #[prost(uint64, repeated, tag = "2")]
    values: Vec<u64>,
}

#[derive(Message)]
struct Mapping {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "5")]
    file: u64,
    /// Keeps pprof from looking for the program's symbols.
    #[prost(bool, tag = "7")]
    has_functions: bool,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    mapping: u64,
    #[prost(message, required, tag = "4")]
    line: Line,
}

#[derive(Message)]
struct Line {
    #[prost(uint64, tag = "1")]
    function: u64,
    #[prost(uint32, tag = "2")]
    line: u32,
}

#[derive(Message)]
struct Function {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    name: u64,
    #[prost(uint64, tag = "4")]
    file: u64,
}

/// One of pprof's sample types. The heap's bear the names that its `-inuse_space` and the like expect.
struct Column {
    name: &'static str,
    unit: &'static str,
    /// `None` for the number of live blocks.
    weight: Option<Weight>,
    /// The weight that stands for its tree.
    tree: Weight,
}

const COLUMNS: [Column; 8] = [
    Column { name: "time", unit: "nanoseconds", weight: Some(Weight::Time), tree: Weight::Calls },
    Column { name: "calls", unit: "count", weight: Some(Weight::Calls), tree: Weight::Calls },
    Column { name: "samples", unit: "count", weight: Some(Weight::Samples), tree: Weight::Samples },
    Column { name: "alloc_objects", unit: "count", weight: Some(Weight::Allocations), tree: Weight::Bytes },
    Column { name: "alloc_space", unit: "bytes", weight: Some(Weight::Bytes), tree: Weight::Bytes },
    Column { name: "inuse_objects", unit: "count", weight: None, tree: Weight::Bytes },
    Column { name: "inuse_space", unit: "bytes", weight: Some(Weight::LiveBytes), tree: Weight::Bytes },
    Column { name: "waiting", unit: "nanoseconds", weight: Some(Weight::Waiting), tree: Weight::Waiting },
];

impl Column {
    fn is_in(&self, report: &Report) -> bool {
        let needed = self.weight.filter(|_| self.tree != Weight::Bytes).unwrap_or(Weight::Allocations);
        needed.is_in(report)
    }

    fn own(&self, stacks: &Stacks) -> Vec<u64> {
        self.weight.map_or_else(|| stacks.own_usage(|usage| usage.live_count), |weight| stacks.own(weight))
    }
}

/// Writes every figure that the trace has; `weight` is the one that pprof shows first. Gives warnings.
pub fn write_pprof(
    out: impl Write,
    report: &Report,
    catalog: &Catalog,
    weight: Option<Weight>,
) -> io::Result<Vec<String>> {
    let weight = Weight::choose(weight, report)?;
    let columns: Vec<_> = COLUMNS.iter().filter(|column| column.is_in(report)).collect();
    let mut writer = Writer {
        out: GzEncoder::new(out, Compression::fast()),
        buffer: Vec::new(),
        tables: Profile::default(),
        strings: FxHashMap::default(),
        frames_written: 0,
    };
    writer.string("");
    let program = writer.string(facts::title(catalog));
    writer.tables.mappings.push(Mapping { id: 1, file: program, has_functions: true });
    writer.tables.time_ns = catalog.processes().next().map_or(0, |(_, first)| first.start_unix_ns);
    writer.tables.duration_ns = report.duration_ns;
    for problem in &report.problems {
        let comment = writer.string(&format!("Incomplete trace: {problem}"));
        writer.tables.comments.push(comment);
    }
    if report.has_estimates() {
        let comment =
            writer.string("Some times and callers are estimated. Each function's calls add up exactly.");
        writer.tables.comments.push(comment);
    }
    for column in &columns {
        let (name, unit) = (writer.string(column.name), writer.string(column.unit));
        writer.tables.sample_types.push(ValueType { name, unit });
        if column.weight == Some(weight) {
            writer.tables.default_sample_type = name;
        }
    }

    let mut warnings = Vec::new();
    for tree in [Weight::Calls, Weight::Samples, Weight::Bytes, Weight::Waiting] {
        let stacks = Stacks::of_frames(report, tree, true);
        let own = |column: &&Column| if column.tree == tree { column.own(&stacks) } else { Vec::new() };
        writer.samples(&stacks, &columns.iter().map(own).collect::<Vec<_>>())?;
        warnings.extend(stacks.warning());
    }
    warnings.dedup();
    if writer.frames_written > MANY_FRAMES {
        let frames = text::count(writer.frames_written);
        warnings
            .push(format!("this export has {frames} frames, for which pprof needs gigabytes; {NARROW_IT}"));
    }
    writer.tables.encode_raw(&mut writer.buffer);
    writer.out.write_all(&writer.buffer)?;
    writer.out.finish()?.flush()?;
    Ok(warnings)
}

struct Writer<W: Write> {
    out: GzEncoder<W>,
    buffer: Vec<u8>,
    /// All but the samples, which are written as they come.
    tables: Profile,
    strings: FxHashMap<String, u64>,
    frames_written: u64,
}

impl<W: Write> Writer<W> {
    fn string(&mut self, text: &str) -> u64 {
        *self.strings.entry(text.into()).or_insert_with(|| {
            self.tables.strings.push(text.into());
            self.tables.strings.len() as u64 - 1
        })
    }

    /// `columns` holds each node's value for each sample type, or nothing for a type of another tree.
    fn samples(&mut self, stacks: &Stacks, columns: &[Vec<u64>]) -> io::Result<()> {
        let first_id = self.tables.functions.len() as u64 + 1;
        for (id, frame) in (first_id..).zip(&stacks.frames) {
            let file = if frame.file.is_empty() { frame.image } else { frame.file };
            let (name, file) = (self.string(frame.name), self.string(file));
            self.tables.functions.push(Function { id, name, file });
            self.tables.locations.push(Location {
                id,
                mapping: 1,
                line: Line { function: id, line: frame.line },
            });
        }
        let mut piece = Profile { samples: vec![Sample::default()], ..Profile::default() };
        for node in 1..stacks.paths.nodes().len() {
            let Sample { locations, values } = &mut piece.samples[0];
            values.clear();
            values.extend(
                columns.iter().map(|own| own.get(node).map_or(0, |&value| value.min(i64::MAX as u64))),
            );
            if values.iter().all(|&value| value == 0) {
                continue;
            }
            locations.clear();
            locations.extend(stacks.paths.path(node as u32).map(|&frame| first_id + u64::from(frame)));
            self.frames_written += locations.len() as u64;
            piece.encode_raw(&mut self.buffer);
            if self.buffer.len() >= BUFFER_BYTES {
                self.out.write_all(&self.buffer)?;
                self.buffer.clear();
            }
        }
        Ok(())
    }
}
