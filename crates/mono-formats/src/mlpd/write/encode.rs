//! Events as bytes, and buffers that wait for their turn in the file.

use std::collections::VecDeque;
use std::io::{self, Write};

use super::tally::Tally;
use crate::mlpd::decode::Decoder;
use crate::mlpd::layout::{Head, VERSION, tag};
use crate::mlpd::record::Lists;

/// A buffer ends after the event that passes this, which keeps it near Mono's 64 KiB.
const FULL: usize = 56 << 10;
/// Far above any real name, and far below the longest buffer that our reader takes.
const MAX_TEXT: usize = 1 << 20;

/// The buffer being filled.
#[derive(Default)]
pub struct Encoder {
    bytes: Vec<u8>,
    head: Head,
    time: u64,
    method: u64,
    has_object_base: bool,
    call_room: Box<CallRoom>,
    pub tally: Tally,
}

struct CallRoom([u8; 4096]);

impl Default for CallRoom {
    fn default() -> Self {
        Self([0; _])
    }
}

/// A run of enters and leaves. It lives apart from the encoder so that its state stays in registers.
pub struct Calls<'a> {
    room: &'a mut [u8],
    used: usize,
    /// The enters, and above them the leaves: one register for both.
    counts: u64,
    time: u64,
    method: u64,
}

impl Calls<'_> {
    /// Gives false if the event is a long one, or the run is full. The bytes are put together
    /// without a branch on the lengths of the numbers, which are as good as random.
    #[inline(always)]
    pub fn add(&mut self, tag: u8, time: u64, method: u64) -> bool {
        let (step, jump) = (time.wrapping_sub(self.time), method.wrapping_sub(self.method));
        let Some(room) = self.room.get_mut(self.used..self.used + 8) else { return false };
        if step >= 1 << 14 || jump.wrapping_add(1 << 20) >= 1 << 21 {
            return false;
        }
        let long_step = u64::from(step >= 1 << 7);
        let step_bytes = step & 0x7f | long_step << 7 | step >> 7 << 8;
        let second = u64::from(jump.wrapping_add(1 << 6) >= 1 << 7);
        let third = u64::from(jump.wrapping_add(1 << 13) >= 1 << 14);
        let jump_bytes =
            jump & 0x7f | second << 7 | (jump >> 7 & 0x7f) << 8 | third << 15 | (jump >> 14 & 0x7f) << 16;
        let word = u64::from(tag) | step_bytes << 8 | jump_bytes << (16 + 8 * long_step);
        room.copy_from_slice(&word.to_le_bytes());
        self.used += (3 + long_step + second + third) as usize;
        self.counts += if tag == tag::ENTER { 1 } else { 1 << 32 };
        (self.time, self.method) = (time, method);
        true
    }
}

impl Encoder {
    /// Begins an empty buffer.
    pub fn begin(&mut self, thread: u64, time: u64) {
        self.bytes.clear();
        self.head = Head { time, thread, ..Head::default() };
        (self.time, self.method, self.has_object_base) = (time, 0, false);
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.bytes.len() >= FULL
    }

    /// Moves the events to `queue`, and goes on with an empty buffer.
    pub fn seal(&mut self, queue: &mut Queue) {
        if !self.bytes.is_empty() {
            queue.bytes += self.bytes.len() + size_of::<Sealed>();
            let bytes = self.bytes.as_slice().into();
            queue.buffers.push_back(Sealed { head: self.head, bytes, written: 0, last_time: self.time });
        }
        self.begin(self.head.thread, self.time);
    }

    /// Writes the events at once, and goes on with an empty buffer.
    pub fn write_to(&mut self, out: &mut impl Write) -> io::Result<()> {
        write_buffer(out, self.head, &self.bytes)?;
        self.begin(self.head.thread, self.time);
        Ok(())
    }

    /// Lets `fill` add enters and leaves.
    #[inline(always)]
    pub fn calls<T>(&mut self, fill: impl FnOnce(&mut Calls<'_>) -> T) -> T {
        let mut calls =
            Calls { room: &mut self.call_room.0, used: 0, counts: 0, time: self.time, method: self.method };
        let result = fill(&mut calls);
        self.tally.add(tag::ENTER, calls.counts & u64::from(u32::MAX));
        self.tally.add(tag::LEAVE, calls.counts >> 32);
        (self.time, self.method) = (calls.time, calls.method);
        self.bytes.extend_from_slice(&calls.room[..calls.used]);
        result
    }

    pub fn event(&mut self, tag: u8, time: u64) -> &mut Self {
        self.tally.add(tag, 1);
        let step = time.wrapping_sub(std::mem::replace(&mut self.time, time));
        self.byte(tag).unsigned(step)
    }

    /// Begins a load, unload or name event.
    pub fn metadata(&mut self, tag: u8, time: u64, subject: u8) -> &mut Self {
        self.tally.add_metadata(tag, subject);
        self.event(tag, time).byte(subject)
    }

    #[inline]
    pub fn byte(&mut self, byte: u8) -> &mut Self {
        self.bytes.push(byte);
        self
    }

    #[inline]
    pub fn unsigned(&mut self, mut value: u64) -> &mut Self {
        while value >= 0x80 {
            self.bytes.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.byte(value as u8)
    }

    #[inline]
    pub fn signed(&mut self, mut value: i64) -> &mut Self {
        while !(-0x40..0x40).contains(&value) {
            self.bytes.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.byte(value as u8 & 0x7f)
    }

    pub fn double(&mut self, value: f64) -> &mut Self {
        self.bytes.extend(value.to_le_bytes());
        self
    }

    /// The pointer base is always 0, which suits small made-up ids.
    #[inline]
    pub fn pointer(&mut self, pointer: u64) -> &mut Self {
        self.signed(pointer.cast_signed())
    }

    #[inline]
    pub fn object(&mut self, address: u64) -> &mut Self {
        if !std::mem::replace(&mut self.has_object_base, true) {
            self.head.object = address >> 3 & Head::MAX_FIELD;
        }
        self.signed((address >> 3).wrapping_sub(self.head.object).cast_signed())
    }

    #[inline]
    pub fn method(&mut self, method: u64) -> &mut Self {
        let jump = method.wrapping_sub(std::mem::replace(&mut self.method, method));
        self.signed(jump.cast_signed())
    }

    pub fn methods(&mut self, methods: impl ExactSizeIterator<Item = u64>) -> &mut Self {
        self.unsigned(methods.len() as u64);
        methods.fold(self, Self::method)
    }

    pub fn text(&mut self, text: &str) -> &mut Self {
        let kept = &text[..text.floor_char_boundary(MAX_TEXT)];
        self.bytes.extend(kept.bytes().map(|byte| if byte == 0 { b'?' } else { byte }));
        self.byte(0)
    }
}

fn write_buffer(out: &mut impl Write, head: Head, bytes: &[u8]) -> io::Result<()> {
    if bytes.is_empty() {
        return Ok(());
    }
    out.write_all(&head.to_bytes(bytes.len()))?;
    out.write_all(bytes)
}

struct Sealed {
    /// Holds for the bytes after `written`.
    head: Head,
    bytes: Box<[u8]>,
    written: usize,
    last_time: u64,
}

impl Sealed {
    /// Writes the events up to `limit` as a buffer of their own.
    fn write_front(&mut self, limit: u64, out: &mut impl Write) -> io::Result<()> {
        let rest = &self.bytes[self.written..];
        let (mut decoder, mut lists) = (Decoder::new(rest, self.head, VERSION, u64::MAX), Lists::default());
        let (mut length, mut next_head) = (0, self.head);
        while decoder.record(&mut lists).is_ok() && decoder.head.time <= limit {
            (length, next_head) = (rest.len() - decoder.remaining(), decoder.head);
        }
        write_buffer(out, self.head, &rest[..length])?;
        (self.written, self.head) = (self.written + length, next_head);
        Ok(())
    }
}

/// The buffers of one thread that are not in the file yet.
#[derive(Default)]
pub struct Queue {
    buffers: VecDeque<Sealed>,
    /// The memory that they take.
    pub bytes: usize,
}

impl Queue {
    /// Writes the events up to the time `limit`.
    pub fn write_until(&mut self, limit: u64, out: &mut impl Write) -> io::Result<()> {
        while let Some(buffer) = self.buffers.pop_front_if(|buffer| buffer.last_time <= limit) {
            self.bytes -= buffer.bytes.len() + size_of::<Sealed>();
            write_buffer(out, buffer.head, &buffer.bytes[buffer.written..])?;
        }
        match self.buffers.front_mut() {
            Some(buffer) if buffer.head.time <= limit => buffer.write_front(limit, out)?,
            Some(_) => {}
            // A program may have had a million threads.
            None => self.buffers.shrink_to_fit(),
        }
        Ok(())
    }
}
