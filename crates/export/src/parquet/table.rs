//! The columns of the Parquet file. docs/parquet.md describes them; they may only be added to.

use std::hash::Hash;
use std::io::{self, Write};
use std::sync::Arc;

use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::data_type::{BoolType, ByteArray, ByteArrayType, DataType, DoubleType, Int32Type, Int64Type};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use parquet::schema::parser::parse_message_type;
use ringtrace_analysis::heap::sample_weight;
use ringtrace_trace::{Catalog, ClassId, MethodId, ProcessId, StackId, ThreadId};
use rustc_hash::FxHashMap;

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
const GROUP_ROWS: usize = 1 << 20;
/// The values handed to a column's encoder at once.
const RUN_ROWS: usize = 1024;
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
        let timed_call = |row: &Row| call(row).filter(|_| process(row).is_timed);
        let run = self.labels.run.clone().unwrap_or_else(|| {
            let first = catalog.process(first_process);
            format!("{}-{}-{}", first.host, first.pid, first.start_unix_ns)
        });

        let mut group = Group { writer: self.file.next_row_group()?, rows: &self.rows };
        group.text(|row| Some(kind(row)), str::to_owned)?;
        group.text(|_| Some(()), |()| run.clone())?;
        let release = self.labels.release.as_ref();
        group.text(|_| release.map(|_| ()), |()| release.cloned().unwrap_or_default())?;
        group.text(|row| Some(process_id(row)), |id| catalog.process(id).host.clone())?;
        group.text(|row| Some(process_id(row)), |id| facts::program_name(catalog, id).into())?;
        group.integer(|row| Some(process(row).pid.into()))?;
        group.integer(|row| thread(row).map(|id| catalog.thread(id).os_id))?;
        group.text(thread, |id| catalog.thread(id).name.clone())?;
        group.integer(|row| {
            let process = process(row);
            let has_time =
                !matches!(row.what, What::Problem { .. }) && (process.is_timed || call(row).is_none());
            has_time
                .then(|| process.start_unix_ns.saturating_add(row.time_ns).saturating_sub(process.start_ns))
        })?;
        group.text(|row| known(row.method), method_name)?;
        group.text(
            |row| Some(catalog.method(known(row.method)?).image),
            |id| catalog.image(id).name.clone(),
        )?;
        group.text(|row| known(call(row)?.caller), method_name)?;
        group.column::<Int32Type>(|row| call(row).map(|call| call.depth as i32))?;
        group.integer(|row| match row.what {
            What::Future { duration_ns, .. } | What::Wait { duration_ns, .. } => Some(duration_ns),
            _ => timed_call(row).map(|call| call.duration_ns),
        })?;
        group.integer(|row| timed_call(row).map(|call| call.self_ns))?;
        group.text(ending, str::to_owned)?;
        group.column::<BoolType>(|row| call(row).map(|call| call.is_resumed))?;
        group.column::<Int64Type>(|row| {
            if let What::Future { value, .. } = row.what { value } else { call(row)?.value }
        })?;
        group.integer(|row| Some(allocation(row)?.0))?;
        group.column::<DoubleType>(|row| {
            Some(sample_weight(allocation(row)?.0, process(row).alloc_sample_bytes))
        })?;
        let class = |row: &Row| Some(allocation(row)?.1).filter(|&class| class != ClassId::NONE);
        group.text(class, |id| catalog.class(id).name.clone())?;
        group.text(stack, |id| stack_text(catalog, id))?;
        let problem = |row: &Row| if let What::Problem { index } = row.what { Some(index) } else { None };
        group.text(problem, |index| self.problems[index].clone())?;
        group.integer(|row| if let What::Counted { calls } = row.what { Some(calls) } else { None })?;
        let wait =
            |row: &Row| if let What::Wait { kind, name, .. } = row.what { Some((kind, name)) } else { None };
        group.text(|row| Some(wait(row)?.0), |kind| kind.name().into())?;
        let names: FxHashMap<_, _> = self.wait_names.iter().map(|(name, &number)| (number, name)).collect();
        group.text(|row| Some(wait(row)?.1), |number| names[&number].clone())?;
        group.writer.close().map(drop)
    }
}

struct Group<'a, W: Write + Send> {
    writer: SerializedRowGroupWriter<'a, W>,
    rows: &'a [Row],
}

impl<W: Write + Send> Group<'_, W> {
    fn column<T: DataType>(&mut self, mut value: impl FnMut(&Row) -> Option<T::T>) -> Result<()> {
        let mut column = self.writer.next_column()?.expect("the schema has every column that is written");
        let (mut values, mut is_present) = (Vec::new(), Vec::new());
        for rows in self.rows.chunks(RUN_ROWS) {
            values.clear();
            is_present.clear();
            for row in rows {
                let value = value(row);
                is_present.push(i16::from(value.is_some()));
                values.extend(value);
            }
            column.typed::<T>().write_batch(&values, Some(&is_present), None)?;
        }
        column.close()
    }

    fn integer(&mut self, value: impl Fn(&Row) -> Option<u64>) -> Result<()> {
        self.column::<Int64Type>(|row| value(row).map(|value| value.try_into().unwrap_or(i64::MAX)))
    }

    /// A column whose text follows from a key, and is made once for rows with the same one.
    fn text<K: Copy + Eq + Hash>(
        &mut self,
        key: impl Fn(&Row) -> Option<K>,
        text: impl Fn(K) -> String,
    ) -> Result<()> {
        let mut cache = FxHashMap::<K, ByteArray>::default();
        let mut cached_bytes = 0;
        self.column::<ByteArrayType>(|row| {
            let key = key(row)?;
            if cached_bytes > MAX_CACHED_BYTES {
                cache.clear();
                cached_bytes = 0;
            }
            let value = cache.entry(key).or_insert_with(|| {
                let text = text(key);
                cached_bytes += text.capacity() + size_of::<ByteArray>();
                text.into_bytes().into()
            });
            Some(value.clone())
        })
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

fn ending(row: &Row) -> Option<&'static str> {
    match row.what {
        What::Call(call) => Some(facts::exit_name(call.exit)),
        What::Future { cancelled, .. } => Some(if cancelled { "cancelled" } else { "return" }),
        _ => None,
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
