//! Encodes the columns of a row group, on every core.

use std::hash::Hash;
use std::sync::{Mutex, PoisonError};
use std::thread;

use parquet::column::writer::{ColumnCloseResult, get_column_writer, get_typed_column_writer};
use parquet::data_type::DataType;
use parquet::errors::Result;
use parquet::file::properties::WriterPropertiesPtr;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

use super::Row;
use super::dictionary::{Dictionary, Entry};

/// The values handed to a column's encoder at once.
const RUN_ROWS: usize = 1024;

pub(super) type Encoded = (bytes::Bytes, ColumnCloseResult);
type Job<'a> = Box<dyn FnOnce(ColumnDescPtr) -> Result<Encoded> + Send + 'a>;

/// Is told how each column follows from a row, in the order of the schema.
pub(super) struct Group<'a> {
    /// The rows, in runs of one thread and kind.
    runs: &'a [&'a [Row]],
    properties: WriterPropertiesPtr,
    jobs: Vec<Job<'a>>,
}

impl<'a> Group<'a> {
    pub fn new(runs: &'a [&'a [Row]], properties: WriterPropertiesPtr) -> Self {
        Self { runs, properties, jobs: Vec::new() }
    }

    /// A column that is the same throughout a run. Its value follows from a key.
    pub fn by_run<K: Copy + Eq + Hash, E: Entry>(
        &mut self,
        key: impl Fn(&Row) -> Option<K> + Send + 'a,
        entry: impl Fn(K) -> E + Send + 'a,
    ) {
        let runs = self.runs;
        self.jobs.push(Box::new(move |column| {
            let mut dictionary = Dictionary::new();
            runs.iter().for_each(|rows| dictionary.push(key(&rows[0]), rows.len()));
            dictionary.encode(column, entry)
        }));
    }

    /// A column that is null throughout the runs that it does not apply to.
    pub fn by_row<K: Copy + Eq + Hash, E: Entry>(
        &mut self,
        applies: impl Fn(&Row) -> bool + Send + 'a,
        key: impl Fn(&Row) -> Option<K> + Send + 'a,
        entry: impl Fn(K) -> E + Send + 'a,
    ) {
        let runs = self.runs;
        self.jobs.push(Box::new(move |column| {
            let mut dictionary = Dictionary::new();
            for rows in runs {
                if applies(&rows[0]) {
                    rows.iter().for_each(|row| dictionary.push(key(row), 1));
                } else {
                    dictionary.push(None, rows.len());
                }
            }
            dictionary.encode(column, entry)
        }));
    }

    /// The same, as the library encodes it.
    pub fn plain<T: DataType>(
        &mut self,
        applies: impl Fn(&Row) -> bool + Send + 'a,
        mut value: impl FnMut(&Row) -> Option<T::T> + Send + 'a,
    ) {
        let (runs, properties) = (self.runs, self.properties.clone());
        self.jobs.push(Box::new(move |column| {
            let mut chunk = TrackedWrite::new(Vec::new());
            let pages = Box::new(SerializedPageWriter::new(&mut chunk));
            let mut writer = get_typed_column_writer::<T>(get_column_writer(column, properties, pages));
            let (mut values, mut is_present) = (Vec::new(), Vec::new());
            let mut pieces = runs.iter().flat_map(|rows| rows.chunks(RUN_ROWS)).peekable();
            while let Some(rows) = pieces.next() {
                let (valued, nulls) = rows.split_at(if applies(&rows[0]) { rows.len() } else { 0 });
                is_present.extend(
                    valued.iter().map(|row| i16::from(value(row).map(|it| values.push(it)).is_some())),
                );
                is_present.resize(is_present.len() + nulls.len(), 0);
                if is_present.len() >= RUN_ROWS || pieces.peek().is_none() {
                    writer.write_batch(&values, Some(&is_present), None)?;
                    values.clear();
                    is_present.clear();
                }
            }
            let closed = writer.close()?;
            Ok((chunk.into_inner()?.into(), closed))
        }));
    }

    pub fn encode(self, columns: &[ColumnDescPtr]) -> Result<Vec<Encoded>> {
        let mut encoded: Vec<_> = columns.iter().map(|_| None).collect();
        let queue = Mutex::new(self.jobs.into_iter().zip(columns).zip(&mut encoded));
        let next = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
        let work =
            || std::iter::from_fn(next).for_each(|((job, column), place)| *place = Some(job(column.clone())));
        thread::scope(|scope| {
            // A thread that cannot start leaves its share to the others.
            (1..ringtrace_trace::cores()).for_each(|_| _ = thread::Builder::new().spawn_scoped(scope, work));
            work();
        });
        drop(queue);
        encoded.into_iter().map(|column| column.expect("every column of the schema has a job")).collect()
    }
}
