//! The first half of reading, which can have a thread to itself: checking, decompressing and
//! expanding chunks. It knows nothing of the catalog.

use std::collections::VecDeque;
use std::io::Read;
use std::ops::Range;

use super::chunks::{FRAME_SIZE, Frame, Kind};
use super::events::{Decoder, Head};
use super::excerpt::Gap;
use super::limits;
use super::planes::Unpacker;
use super::scanner::{Found, Scanner};
use super::siblings::{Sibling, Siblings};
use super::window::{Packed, Window};
use crate::model::Definition;
use crate::model::wire::{Wire, take_varint};
use crate::{Batch, Error, ErrorKind};

/// The memory that a waiting chunk takes beyond its payload.
const WAITING_OVERHEAD: usize = 96;

/// What the input says, in order.
pub(super) enum Item {
    /// Data is lost or missing.
    Problem(String),
    /// This comes before the stream's own items, and as far ahead of them as the reader looks.
    Sibling(Sibling),
    Definitions {
        stream: u32,
        definitions: Vec<(u32, Definition)>,
    },
    Events {
        stream: u32,
        bytes: Range<u64>,
        head: Head,
        highest_code: u32,
        batch: Batch,
    },
    Watermark {
        stream: u32,
        bytes: Range<u64>,
        process: u32,
        time_ns: u64,
    },
    StreamEnd(u32),
    /// There is nothing more for now.
    Lull,
    /// A file has ended, whether or not it said so. Stream numbers start anew.
    FileEnd {
        is_marked: bool,
    },
}

/// Where items go.
pub(super) trait Consumer {
    fn take(&mut self, item: Item) -> Result<(), Error>;
    /// Takes the item that [`decode`] makes of a chunk.
    fn take_packed(&mut self, packed: Packed) -> Result<(), Error>;
}

/// Expands a chunk into `batch`, whose memory is used again.
pub(super) fn decode(decoder: &mut Decoder, packed: Packed, mut batch: Batch) -> Item {
    let Packed { stream, bytes, head, planes } = packed;
    match decoder.decode(&head, &planes, &mut batch) {
        Some(highest_code) => Item::Events { stream, bytes, head, highest_code, batch },
        None => unsound(bytes.start),
    }
}

fn unsound(offset: u64) -> Item {
    Item::Problem(format!(
        "The chunk at offset {offset} contradicts itself or passes a limit of the format, and was passed over."
    ))
}

#[derive(Default)]
pub(super) struct Unpack {
    pub(super) window: Option<Window>,
    /// How many bytes of chunks may wait in `ahead`.
    pub(super) look_ahead: usize,
    pub(super) follows: bool,
    pub(super) gaps: Vec<Gap>,
    /// Chunks that only `siblings` has seen so far, each with its offset.
    ahead: VecDeque<(Frame, u64, Vec<u8>)>,
    ahead_bytes: usize,
    siblings: Siblings,
    unpacker: Unpacker,
    /// The number of the next chunk; `None` between files.
    expected: Option<u32>,
    is_after_damage: bool,
    names_cost: u64,
    has_met_unknown: bool,
}

impl Unpack {
    pub(super) fn run(mut self, input: impl Read, consumer: &mut impl Consumer) -> Result<(), Error> {
        let mut scanner = Scanner::new(input);
        (scanner.follows, scanner.gaps) = (self.follows, std::mem::take(&mut self.gaps).into());
        let mut is_cut = false;
        while let Some(found) = scanner.next()? {
            match found {
                Found::Lull => consumer.take(Item::Lull)?,
                Found::Gap(chunks) => self.expected = self.expected.map(|it| it.wrapping_add(chunks)),
                Found::Header => {
                    self.end_file(consumer, Some("is cut short where the next one begins"))?;
                    self.expected = Some(0);
                }
                Found::Chunk { frame, offset, payload } => self.chunk(consumer, frame, offset, payload)?,
                Found::Damage(bytes) => {
                    self.is_after_damage = true;
                    let (start, size) = (bytes.start, bytes.end - bytes.start);
                    self.problem(
                        consumer,
                        format!("The trace is damaged: {size} bytes at offset {start} were passed over."),
                    )?;
                }
                Found::Stub(bytes) => {
                    is_cut = true;
                    let (start, size) = (bytes.start, bytes.end - bytes.start);
                    let text = format!(
                        "The trace is cut short or damaged: its last {size} bytes, from offset {start}, are no whole chunk, and its end is missing."
                    );
                    self.problem(consumer, text)?;
                }
            }
        }
        if is_cut && self.expected.is_some() {
            return self.close_streams(consumer, false);
        }
        let why = format!(
            "is cut short at offset {}: its end is missing, as when the program is killed or still running",
            scanner.offset()
        );
        self.end_file(consumer, Some(&why))
    }

    fn problem(&mut self, consumer: &mut impl Consumer, text: String) -> Result<(), Error> {
        self.catch_up(consumer, 0)?;
        consumer.take(Item::Problem(text))
    }

    /// Unpacks the chunks that wait, until at most `bytes` of them are left.
    fn catch_up(&mut self, consumer: &mut impl Consumer, bytes: usize) -> Result<(), Error> {
        while self.ahead_bytes > bytes
            && let Some((frame, offset, payload)) = self.ahead.pop_front()
        {
            self.ahead_bytes -= WAITING_OVERHEAD + payload.len();
            self.unpack(consumer, frame, offset, &payload)?;
        }
        Ok(())
    }

    /// Ends the current file, if there is one. `why` says why it has no end marker.
    fn end_file(&mut self, consumer: &mut impl Consumer, why: Option<&str>) -> Result<(), Error> {
        if self.expected.take().is_none() {
            return Ok(());
        }
        if let Some(why) = why {
            self.problem(consumer, format!("The trace {why}."))?;
        }
        self.close_streams(consumer, why.is_none())
    }

    fn close_streams(&mut self, consumer: &mut impl Consumer, is_marked: bool) -> Result<(), Error> {
        self.catch_up(consumer, 0)?;
        self.release_held(consumer, None)?;
        self.siblings = Siblings::default();
        consumer.take(Item::FileEnd { is_marked })
    }

    fn release_held(&mut self, consumer: &mut impl Consumer, stream: Option<u32>) -> Result<(), Error> {
        let held = self.window.as_mut().map(|window| window.release(stream)).unwrap_or_default();
        held.into_iter().try_for_each(|packed| consumer.take_packed(packed))
    }

    fn chunk(
        &mut self,
        consumer: &mut impl Consumer,
        frame: Frame,
        offset: u64,
        payload: &[u8],
    ) -> Result<(), Error> {
        let is_explained = std::mem::take(&mut self.is_after_damage);
        // After damage, a lower number is the start of another file whose header was hit.
        if is_explained && self.expected.is_some_and(|expected| frame.number < expected) {
            self.end_file(consumer, Some("is cut short where the next one begins"))?;
        }
        if self.expected != Some(frame.number) && !is_explained {
            self.problem(
                consumer,
                format!("Chunks of the trace are missing or out of order at offset {offset}."),
            )?;
        }
        self.expected = Some(frame.number.wrapping_add(1));

        match Kind::from_number(frame.kind) {
            Some(Kind::Definitions) => {
                if let Some(sibling) =
                    self.siblings.see_definitions(frame.stream, payload, &mut self.unpacker)
                {
                    consumer.take(Item::Sibling(sibling))?;
                    self.release_held(consumer, Some(sibling.first))?;
                }
            }
            Some(Kind::Watermark) => {
                watermark(payload)
                    .inspect(|&(_, time_ns)| self.siblings.see_watermark(frame.stream, time_ns));
            }
            Some(Kind::StreamEnd) => self.siblings.see_end(frame.stream),
            Some(Kind::FileEnd) => return self.end_file(consumer, None),
            Some(Kind::Events) | None => {}
        }
        self.ahead.push_back((frame, offset, payload.into()));
        self.ahead_bytes += WAITING_OVERHEAD + payload.len();
        self.catch_up(consumer, self.look_ahead)
    }

    fn unpack(
        &mut self,
        consumer: &mut impl Consumer,
        frame: Frame,
        offset: u64,
        mut payload: &[u8],
    ) -> Result<(), Error> {
        let (stream, bytes) = (frame.stream, offset..offset + (FRAME_SIZE + payload.len()) as u64);
        let has_siblings = self.siblings.common_start(stream).is_some();
        let item = match Kind::from_number(frame.kind) {
            Some(Kind::Definitions) => self
                .definitions(stream, payload, offset + payload.len() as u64)?
                .map(|definitions| Item::Definitions { stream, definitions }),
            Some(Kind::Events) => {
                let Some(head) = Head::take(&mut payload) else { return consumer.take(unsound(offset)) };
                let packed = Packed { stream, bytes, head, planes: payload.into() };
                let admitted = match &mut self.window {
                    Some(window) => window.admit(packed, has_siblings),
                    None => Some(packed),
                };
                return admitted.map_or(Ok(()), |packed| consumer.take_packed(packed));
            }
            Some(Kind::Watermark) => watermark(payload).map(|(process, time_ns)| Item::Watermark {
                stream,
                bytes,
                process,
                time_ns,
            }),
            Some(Kind::StreamEnd) => {
                self.release_held(consumer, Some(stream))?;
                Some(Item::StreamEnd(stream))
            }
            Some(Kind::FileEnd) => return Ok(()),
            None if std::mem::replace(&mut self.has_met_unknown, true) => return Ok(()),
            None => Some(Item::Problem(format!(
                "The trace has chunks of kind {}, which this version of ringtrace passes over.",
                frame.kind
            ))),
        };
        consumer.take(item.unwrap_or_else(|| unsound(offset)))
    }

    fn definitions(
        &mut self,
        stream: u32,
        mut payload: &[u8],
        end: u64,
    ) -> Result<Option<Vec<(u32, Definition)>>, Error> {
        let (mut plane, mut definitions) = (Vec::new(), Vec::new());
        if self.unpacker.take(&mut payload, &mut plane).is_none() {
            return Ok(None);
        }
        let mut bytes = &plane[..];
        while !bytes.is_empty() {
            let before = bytes.len();
            let Some(mut entry) = Definition::decode(&mut bytes) else { return Ok(None) };
            let table =
                entry.as_ref().map_or(crate::model::Table::Stack, |(_, definition)| definition.table());
            self.names_cost += limits::cost(table, before - bytes.len());
            if self.names_cost > limits::NAMES + limits::NAMES_PER_BYTE * end {
                let why = format!(
                    "the definitions before offset {end} unpack to over {} times their size, which no recorder writes",
                    limits::NAMES_PER_BYTE
                );
                return Err(Error::new(ErrorKind::Format, why));
            }
            if let Some((_, Definition::Process(process))) = &mut entry {
                if let Some(start) = self.siblings.common_start(stream) {
                    (process.start_ns, process.start_unix_ns) = start;
                }
                if let Some(window) = &mut self.window {
                    window.origin.get_or_insert(process.start_ns);
                    window
                        .with_heaps
                        .iter_mut()
                        .for_each(|streams| streams.extend(process.has_allocations.then_some(stream)));
                }
            }
            definitions.extend(entry);
        }
        Ok(Some(definitions))
    }
}

/// The process and the time.
fn watermark(mut payload: &[u8]) -> Option<(u32, u64)> {
    u32::take(&mut payload).zip(take_varint(&mut payload))
}
