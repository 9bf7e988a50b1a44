//! The columns of the Parquet file. docs/parquet.md describes them; they may only be added to.

use std::io::{self, Write};
use std::mem::discriminant;
use std::sync::Arc;

use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::data_type::{BoolType, ByteArray, ByteArrayType, DoubleType, Int64Type};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use ringtrace_analysis::heap::sample_weight;
use ringtrace_trace::{Catalog, ClassId, Exit, MethodId, ProcessId, StackId, ThreadId};
use rustc_hash::FxHashMap;

use super::group::Group;
use super::{Call, Row, What};
use crate::{Labels, facts};

const SCHEMA_VERSION: &str = "1";
const SCHEMA: &str = "message ringtrace {
    required binary kind (STRING);
    required binary run (STRING);
    optional binary release (STRING);
    required binary host (STRING);
    required binary process (STRING);
    required int64 pid;
    optional int64 thread_os_id;
    optional binary thread_name (STRING);
    optional int64 time_unix_ns;
    optional binary method (STRING);
    optional binary image (STRING);
    optional binary caller (STRING);
    optional int32 depth;
    optional int64 duration_ns;
    optional int64 self_ns;
    optional binary ending (STRING);
    optional boolean resumed;
    optional int64 value;
    optional int64 bytes;
    optional double weight;
    optional binary type_name (STRING);
    optional binary stack (STRING);
    optional binary message (STRING);
    optional int64 counted_calls;
    optional binary wait_kind (STRING);
    optional binary wait_name (STRING);
}";

/// The rows held in memory. Each group also costs some memory until the file's footer is written.
const GROUP_ROWS: usize = 1 << 19;
/// The most text that a column keeps for reuse.
const MAX_CACHED_BYTES: usize = 8 << 20;
/// The innermost frames that `stack` holds.
const MAX_FRAMES: usize = 64;

pub(super) struct Table<W: Write + Send> {
    file: SerializedFileWriter<W>,
    labels: Labels,
    rows: Vec<Row>,
    problems: Vec<String>,
    /// Those of `rows`, each with its number.
    wait_names: FxHashMap<String, usize>,
}

impl<W: Write + Send> Table<W> {
    pub fn new(out: W, labels: Labels) -> io::Result<Self> {
        let properties = WriterProperties::builder()
            .set_compression(Compression::ZSTD(ZstdLevel::default()))
            // Page indexes would stay in memory until the end.
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(true)
            .set_column_dictionary_enabled("time_unix_ns".into(), false)
            .set_column_encoding("time_unix_ns".into(), Encoding::DELTA_BINARY_PACKED);
        let schema = parse_message_type(SCHEMA).map_err(to_io)?;
        let file =
            SerializedFileWriter::new(out, Arc::new(schema), Arc::new(properties.build())).map_err(to_io)?;
        Ok(Self { file, labels, rows: Vec::new(), problems: Vec::new(), wait_names: FxHashMap::default() })
    }

    /// The number that the next row has for this name.
    pub fn wait_name(&mut self, name: &str) -> usize {
        let next = self.wait_names.len();
        self.wait_names
            .get(name)
            .copied()
            .unwrap_or_else(|| *self.wait_names.entry(name.into()).or_insert(next))
    }

    #[inline]
    pub fn push(&mut self, catalog: &Catalog, row: Row) -> io::Result<()> {
        self.rows.push(row);
        if self.rows.len() == GROUP_ROWS {
            self.write_group(catalog).map_err(to_io)?;
            self.rows.clear();
            self.wait_names.clear();
        }
        Ok(())
    }

    pub fn finish(&mut self, catalog: &Catalog, problems: Vec<String>) -> io::Result<()> {
        self.problems = problems;
        for index in 0..self.problems.len() {
            let what = What::Problem { index };
            self.push(catalog, Row { thread: ThreadId::NONE, time_ns: 0, method: MethodId::NONE, what })?;
        }
        if !self.rows.is_empty() {
            self.write_group(catalog).map_err(to_io)?;
        }
        let complete = self.problems.is_empty().to_string();
        self.file
            .append_key_value_metadata(KeyValue::new("ringtrace.schema".into(), SCHEMA_VERSION.to_owned()));
        self.file.append_key_value_metadata(KeyValue::new("ringtrace.complete".into(), complete));
        self.file.finish().map_err(to_io)?;
        self.file.inner_mut().flush()
    }

    /// Writes the columns in the order of [`SCHEMA`].
    fn write_group(&mut self, catalog: &Catalog) -> Result<()> {
        let first_process = catalog.processes().next().map_or(ProcessId::NONE, |(id, _)| id);
        let thread = |row: &Row| (row.thread != ThreadId::NONE).then_some(row.thread);
        let process_id = |row: &Row| thread(row).map_or(first_process, |id| catalog.thread(id).process);
        let process = |row: &Row| catalog.process(process_id(row));
        let known = |method: MethodId| (method != MethodId::NONE).then_some(method);
        let method_name = |method| catalog.method(method).name.clone();
        let run = self.labels.run.clone().unwrap_or_else(|| {
            let first = catalog.process(first_process);
            format!("{}-{}-{}", first.host, first.pid, first.start_unix_ns)
        });

        // Most columns depend only on a row's thread or kind, which stay the same for long.
        let is_alike =
            |a: &Row, b: &Row| a.thread == b.thread && discriminant(&a.what) == discriminant(&b.what);
        let runs: Vec<_> = self.rows.chunk_by(is_alike).collect();
        let (is_call, all) = (|row: &Row| call(row).is_some(), |_: &Row| true);
        let is_timed_call = |row: &Row| is_call(row) && process(row).is_timed;
        let is_allocation = |row: &Row| allocation(row).is_some();
        let is_span = |row: &Row| matches!(row.what, What::Future { .. } | What::Wait { .. });
        let is_wait = |row: &Row| matches!(row.what, What::Wait { .. });
        let is_problem = |row: &Row| matches!(row.what, What::Problem { .. });
        let signed = |value: u64| i64::try_from(value).unwrap_or(i64::MAX);

        let names: FxHashMap<_, _> = self.wait_names.iter().map(|(name, &number)| (number, name)).collect();
        let mut group = Group::new(&runs, self.file.properties().clone());
        group.by_run(|row| Some(kind(row)), str::to_owned);
        group.by_run(|_| Some(()), |()| run.clone());
        group.by_run(|_| self.labels.release.as_ref(), String::clone);
        group.by_run(|row| Some(process_id(row)), |id| catalog.process(id).host.clone());
        group.by_run(|row| Some(process_id(row)), |id| facts::program_name(catalog, id).to_owned());
        group.by_run(|row| Some(process(row).pid), i64::from);
        group.by_run(thread, |id| signed(catalog.thread(id).os_id));
        group.by_run(thread, |id| catalog.thread(id).name.clone());
        group.plain::<Int64Type>(
            |row| !is_problem(row) && (process(row).is_timed || !is_call(row)),
            |row| {
                let process = process(row);
                Some(signed(
                    process.start_unix_ns.saturating_add(row.time_ns).saturating_sub(process.start_ns),
                ))
            },
        );
        group.by_row(all, |row| known(row.method), method_name);
        let image = |row: &Row| Some(catalog.method(known(row.method)?).image);
        group.by_row(all, image, |id| catalog.image(id).name.clone());
        group.by_row(is_call, |row| known(call(row)?.caller), method_name);
        group.by_row(is_call, |row| Some(call(row)?.depth), |depth| depth as i32);
        group.by_row(|row| is_span(row) || is_timed_call(row), duration_ns, signed);
        group.by_row(is_timed_call, |row| Some(call(row)?.self_ns), signed);
        group.by_row(|row| ending(row).is_some(), ending, |ending| ending.name().to_owned());
        group.plain::<BoolType>(is_call, |row| Some(call(row)?.is_resumed));
        let value =
            |row: &Row| if let What::Future { value, .. } = row.what { value } else { call(row)?.value };
        group.by_row(all, value, |value: i64| value);
        group.by_row(is_allocation, |row| Some(allocation(row)?.0), signed);
        let weight = |row: &Row| Some(sample_weight(allocation(row)?.0, process(row).alloc_sample_bytes));
        group.plain::<DoubleType>(is_allocation, weight);
        let class = |row: &Row| Some(allocation(row)?.1).filter(|&class| class != ClassId::NONE);
        group.by_row(is_allocation, class, |id| catalog.class(id).name.clone());
        group.plain::<ByteArrayType>(|row| call(row).is_none(), stack_texts(catalog));
        let problem = |row: &Row| if let What::Problem { index } = row.what { Some(index) } else { None };
        group.by_row(is_problem, problem, |index| self.problems[index].clone());
        let counted = |row: &Row| if let What::Counted { calls } = row.what { Some(calls) } else { None };
        group.by_row(move |row| counted(row).is_some(), counted, signed);
        let wait =
            |row: &Row| if let What::Wait { kind, name, .. } = row.what { Some((kind, name)) } else { None };
        group.by_row(is_wait, move |row| Some(wait(row)?.0), |kind| kind.name().to_owned());
        group.by_row(is_wait, move |row| Some(wait(row)?.1), |number| String::clone(names[&number]));
        let encoded = group.encode(self.file.schema_descr().columns())?;

        let mut writer = self.file.next_row_group()?;
        encoded.into_iter().try_for_each(|(chunk, closed)| writer.append_column(&chunk, closed))?;
        writer.close().map(drop)
    }
}

/// Gives a row's stack as text. Those may be too many for a dictionary.
fn stack_texts(catalog: &Catalog) -> impl FnMut(&Row) -> Option<ByteArray> {
    let (mut cache, mut cached_bytes) = (FxHashMap::<StackId, ByteArray>::default(), 0);
    move |row| {
        let stack = stack(row)?;
        if cached_bytes > MAX_CACHED_BYTES {
            cache.clear();
            cached_bytes = 0;
        }
        let value = cache.entry(stack).or_insert_with(|| {
            let text = stack_text(catalog, stack);
            cached_bytes += text.capacity() + size_of::<ByteArray>();
            text.into_bytes().into()
        });
        Some(value.clone())
    }
}

fn kind(row: &Row) -> &'static str {
    match row.what {
        What::Call(_) => "call",
        What::Counted { .. } => "counted",
        What::Future { .. } => "future",
        What::Allocation { .. } => "allocation",
        What::Sample { .. } => "sample",
        What::Wait { .. } => "wait",
        What::Problem { .. } => "problem",
    }
}

fn call(row: &Row) -> Option<Call> {
    if let What::Call(call) = row.what { Some(call) } else { None }
}

fn allocation(row: &Row) -> Option<(u64, ClassId)> {
    if let What::Allocation { bytes, class, .. } = row.what { Some((bytes, class)) } else { None }
}

fn duration_ns(row: &Row) -> Option<u64> {
    match row.what {
        What::Future { duration_ns, .. } | What::Wait { duration_ns, .. } => Some(duration_ns),
        _ => Some(call(row)?.duration_ns),
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Ending {
    Exit(Option<Exit>),
    Cancelled,
}

impl Ending {
    fn name(self) -> &'static str {
        if let Self::Exit(exit) = self { facts::exit_name(exit) } else { "cancelled" }
    }
}

fn ending(row: &Row) -> Option<Ending> {
    match row.what {
        What::Future { cancelled: true, .. } => Some(Ending::Cancelled),
        What::Future { .. } => Some(Ending::Exit(Some(Exit::Return))),
        _ => Some(Ending::Exit(call(row)?.exit)),
    }
}

fn stack(row: &Row) -> Option<StackId> {
    match row.what {
        What::Allocation { stack, .. } | What::Sample { stack } | What::Wait { stack, .. }
            if stack != StackId::NONE =>
        {
            Some(stack)
        }
        _ => None,
    }
}

fn stack_text(catalog: &Catalog, stack: StackId) -> String {
    let frames = catalog.frames(stack).take(MAX_FRAMES + 1);
    let mut names: Vec<_> = frames.map(|method| catalog.method(method).name.as_str()).collect();
    if let Some(beyond) = names.get_mut(MAX_FRAMES) {
        *beyond = "[more frames]";
    }
    names.join("\n")
}

/// Keeps a failed write's own kind, by which a closed pipe is known.
fn to_io(error: ParquetError) -> io::Error {
    match error {
        ParquetError::External(cause) => cause.downcast().map_or_else(io::Error::other, |cause| *cause),
        other => io::Error::other(other),
    }
}
