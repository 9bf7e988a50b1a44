//! The payload of an events chunk: a head, then planes of codes, time steps, long codes, long steps
//! and records.

use std::collections::HashMap;

use super::limits;
use super::planes::{Effort, Unpacker, put_plane};
use crate::model::wire::{put_varint, take_varint};
use crate::model::{Outline, code};
use crate::{Batch, Event, ThreadId};

/// In the code plane: the code is among the long ones.
const LONG_CODE: u16 = u16::MAX;
/// In the step plane: the step is among the long ones.
const LONG_STEP: u8 = u8::MAX;
/// This many fields of a record are stored as changes from the last record of its kind. The rest,
/// which are lists and text, are changes from the field two before.
const LEADING_FIELDS: usize = 6;

/// What an events chunk says of itself.
#[derive(Clone, Debug, Default)]
pub(super) struct Head {
    pub(super) thread: u32,
    /// How many events the thread had before these.
    pub(super) position: u64,
    pub(super) count: u64,
    /// The time of the thread's event before these, or else of the first of these.
    pub(super) previous_time: u64,
    pub(super) first_time: u64,
    pub(super) last_time: u64,
    /// Calls open before and after these events.
    pub(super) depth: u64,
    pub(super) depth_after: u64,
    /// The methods of the innermost of those open before, outermost first.
    pub(super) open: Vec<u32>,
}

impl Head {
    fn put(&self, out: &mut Vec<u8>) {
        let (wait, span) = (self.first_time - self.previous_time, self.last_time - self.first_time);
        let numbers = [self.thread.into(), self.position, self.count, self.previous_time, wait, span];
        let stack = [self.depth, self.depth_after, self.open.len() as u64];
        numbers.into_iter().chain(stack).for_each(|number| put_varint(out, number));
        self.open.iter().for_each(|&method| put_varint(out, method.into()));
    }

    pub(super) fn take(bytes: &mut &[u8]) -> Option<Self> {
        let mut next = |limit: u64| take_varint(bytes).filter(|&number| number <= limit);
        let time_limit = i64::MAX as u64;
        let (thread, position, count) =
            (next(u32::MAX.into())? as u32, next(u64::MAX / 2)?, next(limits::EVENTS)?);
        let previous_time = next(time_limit)?;
        let first_time = previous_time + next(time_limit - previous_time)?;
        let last_time = first_time + next(time_limit - first_time)?;
        let (depth, depth_after) = (next(u32::MAX.into())?, next(u32::MAX.into())?);
        let named = next(depth.min(limits::NAMED_CALLS as u64))?;
        let open =
            (0..named).map(|_| next(u32::MAX.into()).map(|method| method as u32)).collect::<Option<_>>()?;
        Some(Self { thread, position, count, previous_time, first_time, last_time, depth, depth_after, open })
    }
}

#[derive(Debug, Default)]
struct Planes {
    codes: Vec<u8>,
    steps: Vec<u8>,
    long_codes: Vec<u8>,
    long_steps: Vec<u8>,
    records: Vec<u8>,
}

impl Planes {
    fn all(&mut self) -> [&mut Vec<u8>; 5] {
        [&mut self.codes, &mut self.steps, &mut self.long_codes, &mut self.long_steps, &mut self.records]
    }
}

/// The leading fields of the last record of each kind.
struct Predictor(Box<[[u64; LEADING_FIELDS]; 256]>);

impl Default for Predictor {
    fn default() -> Self {
        Self(Box::new([[0; LEADING_FIELDS]; 256]))
    }
}

#[derive(Debug, Default)]
struct Progress {
    position: u64,
    last_time: Option<u64>,
    open: Vec<u32>,
}

/// Turns batches into payloads.
#[derive(Default)]
pub struct Encoder {
    threads: HashMap<ThreadId, Progress>,
    planes: Planes,
    payload: Vec<u8>,
}

impl Encoder {
    /// The payload for `batch`, which follows the batches that its thread has had.
    pub fn encode(&mut self, batch: &Batch) -> &[u8] {
        let progress = self.threads.entry(batch.thread).or_default();
        let (first_time, last_time) =
            batch.time_range().unwrap_or((progress.last_time.unwrap_or(0), progress.last_time.unwrap_or(0)));
        let mut head = Head {
            thread: batch.thread.0,
            position: progress.position,
            count: batch.len() as u64,
            previous_time: progress.last_time.unwrap_or(first_time).min(first_time),
            first_time,
            last_time,
            depth: progress.open.len() as u64,
            depth_after: 0,
            open: progress.open[progress.open.len().saturating_sub(limits::NAMED_CALLS)..].to_vec(),
        };
        follow_stack(&mut progress.open, batch);
        head.depth_after = progress.open.len() as u64;
        progress.position += head.count;
        progress.last_time = Some(last_time);

        self.planes.all().into_iter().for_each(Vec::clear);
        split_codes(&batch.codes, &mut self.planes);
        split_times(&batch.times, &mut self.planes);
        put_records(&batch.words, &mut self.planes.records);
        let matching = if batch.is_urgent { Effort::Repeats } else { Effort::Full };
        // Without times the steps are one long run, which is slow to count for entropy coding.
        let steps = if first_time == last_time { Effort::Repeats } else { Effort::Entropy };
        let efforts = [matching, steps, matching, Effort::Entropy, matching];
        self.payload.clear();
        head.put(&mut self.payload);
        for (plane, effort) in self.planes.all().into_iter().zip(efforts) {
            put_plane(&mut self.payload, plane, effort);
        }
        &self.payload
    }

    /// Lets go of a thread that has ended.
    pub fn forget_thread(&mut self, thread: ThreadId) {
        self.threads.remove(&thread);
    }

    /// The threads that have calls open.
    pub fn busy_threads(&self) -> Vec<ThreadId> {
        let busy = self.threads.iter().filter(|(_, progress)| !progress.open.is_empty());
        let mut threads: Vec<ThreadId> = busy.map(|(&thread, _)| thread).collect();
        threads.sort_unstable();
        threads
    }
}

/// Applies a batch to a stack of methods, looking back from its end for the calls that stay open.
pub fn follow_stack(open: &mut Vec<u32>, batch: &Batch) {
    let Outline { closed, opened, .. } = batch.outline();
    open.truncate(open.len().saturating_sub(closed as usize));
    let (base, staying) = (open.len(), opened as usize);
    let mut ended = 0;
    for &code in batch.codes.iter().rev() {
        if open.len() == base + staying {
            break;
        } else if code >= code::CALL && ended == 0 {
            open.push(code::method(code));
        } else {
            ended += i32::from(code < code::RECORD) - i32::from(code >= code::CALL);
        }
    }
    open[base..].reverse();
}

fn split_codes(codes: &[u32], planes: &mut Planes) {
    planes.codes.resize(codes.len() * 2, 0);
    let mut bits = 0;
    for (short, &code) in planes.codes.as_chunks_mut().0.iter_mut().zip(codes) {
        *short = (code as u16).to_le_bytes();
        bits |= code + 1;
    }
    if bits > LONG_CODE.into() {
        for (short, &code) in planes
            .codes
            .as_chunks_mut()
            .0
            .iter_mut()
            .zip(codes)
            .filter(|(_, code)| **code >= LONG_CODE.into())
        {
            *short = LONG_CODE.to_le_bytes();
            put_varint(&mut planes.long_codes, code.into());
        }
    }
}

fn split_times(times: &[u64], planes: &mut Planes) {
    planes.steps.resize(times.len(), 0);
    if times.first() == times.last() {
        return;
    }
    // Long steps are rare, so a block is first done without a branch, which the compiler vectorizes.
    const BLOCK: usize = 32;
    let blocks = planes.steps[1..].chunks_mut(BLOCK).zip(times[1..].chunks(BLOCK).zip(times.chunks(BLOCK)));
    for (shorts, (later, earlier)) in blocks {
        let steps = || later.iter().zip(earlier).map(|(later, earlier)| later - earlier);
        let mut bits = 0;
        for (short, step) in shorts.iter_mut().zip(steps()) {
            *short = step as u8;
            bits |= step + 1;
        }
        if bits > LONG_STEP.into() {
            for (short, step) in shorts.iter_mut().zip(steps()).filter(|(_, step)| *step >= LONG_STEP.into())
            {
                *short = LONG_STEP;
                put_varint(&mut planes.long_steps, step);
            }
        }
    }
}

fn put_records(mut words: &[u64], out: &mut Vec<u8>) {
    if words.is_empty() {
        return;
    }
    let mut predictor = Predictor::default();
    while let Some((kind, fields)) = Batch::next_record(&mut words) {
        let last = &mut predictor.0[usize::from(kind)];
        match (kind, fields) {
            (Event::ALLOC, &[a, b, c, d]) => put_short_record(kind, [a, b, c, d], last, out),
            (Event::FREE, &[address]) => put_short_record(kind, [address], last, out),
            _ => {
                out.push(kind);
                put_varint(out, fields.len() as u64);
                for (index, &field) in fields.iter().enumerate() {
                    let guess = last
                        .get_mut(index)
                        .map_or_else(|| fields[index - 2], |last| std::mem::replace(last, field));
                    put_varint(out, zigzag(field, guess));
                }
            }
        }
    }
}

#[inline(always)]
fn zigzag(field: u64, guess: u64) -> u64 {
    let change = field.wrapping_sub(guess).cast_signed();
    (change << 1 ^ change >> 63).cast_unsigned()
}

/// The same bytes for the commonest records, written in one piece.
#[inline(always)]
fn put_short_record<const N: usize>(
    kind: u8,
    fields: [u64; N],
    last: &mut [u64; LEADING_FIELDS],
    out: &mut Vec<u8>,
) {
    let (start, mut end) = (out.len(), 2);
    out.extend_from_slice(&[0; 64]);
    let Some(bytes) = out[start..].first_chunk_mut::<64>() else { return };
    (bytes[0], bytes[1]) = (kind, N as u8);
    for (field, last) in fields.into_iter().zip(last) {
        let mut rest = zigzag(field, std::mem::replace(last, field));
        while rest >= 0x80 {
            bytes[end % 64] = rest as u8 | 0x80;
            (rest, end) = (rest >> 7, end + 1);
        }
        bytes[end % 64] = rest as u8;
        end += 1;
    }
    out.truncate(start + end);
}

/// Turns payloads back into batches, whose ids are still those of the file.
#[derive(Default)]
pub(super) struct Decoder {
    planes: Planes,
    unpacker: Unpacker,
}

impl Decoder {
    /// `planes` is what follows `head`. Gives the highest code, if the two agree in every respect.
    pub(super) fn decode(&mut self, head: &Head, mut planes: &[u8], batch: &mut Batch) -> Option<u32> {
        self.planes.all().into_iter().try_for_each(|plane| self.unpacker.take(&mut planes, plane))?;
        let Planes { codes, steps, long_codes, long_steps, records } = &self.planes;
        (steps.len() as u64 == head.count && codes.len() == steps.len() * 2).then_some(())?;
        // The old times are overwritten, which saves filling their place with zeros.
        let old_times = std::mem::take(&mut batch.times);
        batch.reset(ThreadId(head.thread));
        batch.times = old_times;

        batch.codes.extend(codes.as_chunks().0.iter().map(|&short| u32::from(u16::from_le_bytes(short))));
        if !long_codes.is_empty() {
            let mut long_codes = &long_codes[..];
            for code in batch.codes.iter_mut().filter(|code| **code == LONG_CODE.into()) {
                *code = take_varint(&mut long_codes).filter(|&code| code < 1 << 31)? as u32;
            }
        }
        let (mut highest, mut record_count, mut reserved) = (0, 0u32, 0u32);
        for &code in &batch.codes {
            highest = code.cast_signed().max(highest);
            record_count += u32::from(code == code::RECORD);
            reserved += u32::from(code > code::RECORD && code < code::CALL);
        }
        let outline = batch.outline();
        batch.outline = Some(outline);
        let depth_after = head.depth.checked_sub(outline.closed)? + outline.opened;
        (reserved == 0 && depth_after == head.depth_after).then_some(())?;

        (join_times(head.first_time, steps, long_steps, &mut batch.times)? == head.last_time).then_some(())?;

        take_records(records, record_count, &mut batch.words)?;
        Some(highest.cast_unsigned())
    }
}

/// Gives the last time, unless a long step is missing or absurd.
fn join_times(mut time: u64, steps: &[u8], mut long_steps: &[u8], times: &mut Vec<u64>) -> Option<u64> {
    times.resize(steps.len(), 0);
    for (place, &short) in times.iter_mut().zip(steps) {
        if short == LONG_STEP {
            time = time.checked_add(take_varint(&mut long_steps)?).filter(|&time| time < 1 << 63)?;
        } else {
            time += u64::from(short);
        }
        *place = time;
    }
    Some(time)
}

#[inline(always)]
fn take_change(bytes: &mut &[u8]) -> Option<u64> {
    let zigzag = match **bytes {
        [only @ ..0x80, ref rest @ ..] => {
            *bytes = rest;
            only.into()
        }
        _ => take_varint(bytes)?,
    };
    Some(zigzag >> 1 ^ (zigzag & 1).wrapping_neg())
}

/// Takes a record of `N` words with its header, as `take_records` would.
#[inline(always)]
fn take_short_record<const N: usize>(
    bytes: &mut &[u8],
    predictor: &mut Predictor,
    words: &mut Vec<u64>,
) -> Option<()> {
    let kind = bytes.split_off(..2)?[0];
    let mut record = [Batch::header(kind, N - 1); N];
    for (field, last) in record[1..].iter_mut().zip(&mut predictor.0[usize::from(kind)]) {
        *last = last.wrapping_add(take_change(bytes)?);
        *field = *last;
    }
    words.extend_from_slice(&record);
    Some(())
}

fn take_records(mut bytes: &[u8], count: u32, words: &mut Vec<u64>) -> Option<()> {
    if count == 0 {
        return Some(());
    }
    let mut predictor = Predictor::default();
    for _ in 0..count {
        let has_room = words.len() + 5 <= limits::WORDS;
        match *bytes {
            [Event::ALLOC, 4, ..] if has_room => {
                take_short_record::<5>(&mut bytes, &mut predictor, words)?;
                continue;
            }
            [Event::FREE, 1, ..] if has_room => {
                take_short_record::<2>(&mut bytes, &mut predictor, words)?;
                continue;
            }
            _ => {}
        }
        let kind = *bytes.split_off_first()?;
        let room = limits::WORDS.checked_sub(words.len() + 1)?;
        let length = take_varint(&mut bytes).filter(|&length| length <= room as u64)? as usize;
        words.push(Batch::header(kind, length));
        let last = &mut predictor.0[usize::from(kind)];
        for index in 0..length {
            let change = take_change(&mut bytes)?;
            let field = match last.get_mut(index) {
                Some(last) => {
                    *last = last.wrapping_add(change);
                    *last
                }
                None => words[words.len() - 2].wrapping_add(change),
            };
            words.push(field);
        }
    }
    Some(())
}
