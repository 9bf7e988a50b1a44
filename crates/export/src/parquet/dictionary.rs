//! Writes a column as a dictionary and the places of its values in that.
//!
//! The library's writer would hash and compare each row's text. Here a row has an id already, and a run of equal
//! rows costs no more than one.

use std::hash::Hash;

use parquet::basic::{Compression, Encoding};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::data_type::ByteArray;
use parquet::errors::Result;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::statistics::Statistics;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;
use rustc_hash::FxHashMap;

use super::group::Encoded;

const ZSTD_LEVEL: i32 = 1;
/// Packed numbers come in groups of this many, and a repeat is worth a run from here on.
const GROUP: usize = 8;
/// Longer texts are kept out of the footer.
const MAX_STATISTIC_BYTES: usize = 64;

/// A type that a dictionary can hold.
pub(super) trait Entry: Ord {
    fn put(&self, out: &mut Vec<u8>);
    fn statistics(range: Option<(&Self, &Self)>, nulls: u64) -> Statistics;
}

macro_rules! number_entries {
    ($($type:ty => $statistics:ident,)*) => {$(
        impl Entry for $type {
            fn put(&self, out: &mut Vec<u8>) {
                out.extend(self.to_le_bytes());
            }

            fn statistics(range: Option<(&Self, &Self)>, nulls: u64) -> Statistics {
                Statistics::$statistics(range.map(|it| *it.0), range.map(|it| *it.1), None, Some(nulls), false)
            }
        }
    )*};
}

number_entries! { i32 => int32, i64 => int64, }

impl Entry for String {
    fn put(&self, out: &mut Vec<u8>) {
        out.extend((self.len() as u32).to_le_bytes());
        out.extend(self.as_bytes());
    }

    fn statistics(range: Option<(&Self, &Self)>, nulls: u64) -> Statistics {
        let range = range.filter(|(least, most)| least.len().max(most.len()) <= MAX_STATISTIC_BYTES);
        let (least, most) =
            range.map(|(least, most)| (ByteArray::from(&**least), ByteArray::from(&**most))).unzip();
        Statistics::byte_array(least, most, None, Some(nulls), false)
    }
}

fn put_header(out: &mut Vec<u8>, count: usize, is_packed: bool) {
    prost::encoding::encode_varint((count << 1 | usize::from(is_packed)) as u64, out);
}

/// Parquet's mix of runs and packed bits.
fn put_numbers(out: &mut Vec<u8>, mut numbers: &[u32], bits: u32) {
    let is_run = |group: &[u32]| group.iter().fold(0, |differ, it| differ | (it ^ group[0])) == 0;
    while let Some(&first) = numbers.first() {
        let groups = numbers.chunks(GROUP).take_while(|group| !is_run(group)).count();
        if groups == 0 {
            let count = numbers.iter().take_while(|&&it| it == first).count();
            put_header(out, count, false);
            out.extend(&first.to_le_bytes()[..bits.div_ceil(8) as usize]);
            numbers = &numbers[count..];
            continue;
        }
        put_header(out, groups, true);
        let packed;
        (packed, numbers) = numbers.split_at(numbers.len().min(groups * GROUP));
        let (end, mut waiting, mut filled) = (out.len() + groups * bits as usize, 0u64, 0);
        for &number in packed {
            (waiting, filled) = (waiting | u64::from(number) << filled, filled + bits);
            if filled >= 32 {
                out.extend((waiting as u32).to_le_bytes());
                (waiting, filled) = (waiting >> 32, filled - 32);
            }
        }
        out.extend(waiting.to_le_bytes());
        out.resize(end, 0);
    }
}

/// One column of a row group, while its rows come.
pub(super) struct Dictionary<K> {
    keys: Vec<K>,
    places: FxHashMap<K, u32>,
    /// The place of each value.
    values: Vec<u32>,
    /// Whether the latest so many rows have a value, and the same for the rows before, encoded.
    presence: (bool, usize),
    levels: Vec<u8>,
    rows: usize,
}

impl<K: Copy + Eq + Hash> Dictionary<K> {
    pub fn new() -> Self {
        let (keys, places, values, levels) = Default::default();
        Self { keys, places, values, presence: (true, 0), levels, rows: 0 }
    }

    /// Takes a key that stands for so many rows.
    #[inline(always)]
    pub fn push(&mut self, key: Option<K>, rows: usize) {
        if key.is_some() != self.presence.0 {
            self.end_presence();
        }
        self.presence.1 += rows;
        let Some(key) = key else { return };
        let place = match self.keys[..] {
            [only] if only == key => 0,
            _ => self.places.get(&key).copied().unwrap_or_else(|| self.add(key)),
        };
        self.values.extend(std::iter::repeat_n(place, rows));
    }

    #[cold]
    fn add(&mut self, key: K) -> u32 {
        self.places.insert(key, self.keys.len() as u32);
        self.keys.push(key);
        self.keys.len() as u32 - 1
    }

    fn end_presence(&mut self) {
        let (is_present, rows) = self.presence;
        if rows > 0 {
            put_header(&mut self.levels, rows, false);
            self.levels.push(is_present.into());
        }
        (self.presence, self.rows) = ((!is_present, 0), self.rows + rows);
    }

    /// `entry` gives the value for a key.
    pub fn encode<E: Entry>(mut self, column: ColumnDescPtr, entry: impl Fn(K) -> E) -> Result<Encoded> {
        self.end_presence();
        let (mut entries, mut data) = (Vec::new(), Vec::new());
        let values: Vec<E> = self.keys.iter().map(|&key| entry(key)).collect();
        values.iter().for_each(|value| value.put(&mut entries));
        if column.max_def_level() > 0 {
            data.extend((self.levels.len() as u32).to_le_bytes());
            data.extend(self.levels);
        }
        let bits = (values.len() as u32).next_power_of_two().ilog2().max(1);
        data.push(bits as u8);
        put_numbers(&mut data, &self.values, bits);

        let packed = |plain: &[u8]| zstd::bulk::compress(plain, ZSTD_LEVEL).map(bytes::Bytes::from);
        let (num_values, encoding) = (values.len() as u32, Encoding::PLAIN);
        let first = Page::DictionaryPage { buf: packed(&entries)?, num_values, encoding, is_sorted: false };
        let second = Page::DataPage {
            buf: packed(&data)?,
            num_values: self.rows as u32,
            encoding: Encoding::RLE_DICTIONARY,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        };
        let mut chunk = TrackedWrite::new(Vec::new());
        let mut pages = SerializedPageWriter::new(&mut chunk);
        let first = pages.write_page(CompressedPage::new(first, entries.len()))?;
        let second = pages.write_page(CompressedPage::new(second, data.len()))?;
        let chunk = bytes::Bytes::from(chunk.into_inner()?);

        let nulls = (self.rows - self.values.len()) as u64;
        let metadata = ColumnChunkMetaData::builder(column)
            .set_compression(Compression::ZSTD(Default::default()))
            .set_encodings(vec![Encoding::PLAIN, Encoding::RLE, Encoding::RLE_DICTIONARY])
            .set_num_values(self.rows as i64)
            .set_total_compressed_size(chunk.len() as i64)
            .set_total_uncompressed_size((first.uncompressed_size + second.uncompressed_size) as i64)
            .set_dictionary_page_offset(Some(0))
            .set_data_page_offset(second.offset as i64)
            .set_statistics(E::statistics(values.iter().min().zip(values.iter().max()), nulls))
            .build()?;
        let (bytes_written, rows_written) = (chunk.len() as u64, self.rows as u64);
        let (bloom_filter, column_index, offset_index) = (None, None, None);
        let closed = ColumnCloseResult {
            bytes_written,
            rows_written,
            metadata,
            bloom_filter,
            column_index,
            offset_index,
        };
        Ok((chunk, closed))
    }
}
