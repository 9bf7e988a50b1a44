//! Takes the events of one buffer apart, in any version that we read.

use ringtrace_trace::Exit;

use super::layout::{Head, NAMED_CODE_BUFFER, counter, subject, tag};
use super::record::{CounterDescription, Fault, Lists, Record};

type Result<T> = std::result::Result<T, Fault>;

pub struct Decoder<'a> {
    rest: &'a [u8],
    pub head: Head,
    version: u8,
    /// The bits that an address has.
    mask: u64,
}

impl<'a> Decoder<'a> {
    pub fn new(bytes: &'a [u8], head: Head, version: u8, mask: u64) -> Self {
        Self { rest: bytes, head, version, mask }
    }

    /// The bytes that are left.
    #[inline]
    pub fn remaining(&self) -> usize {
        self.rest.len()
    }

    /// Takes an event, and moves `head.time` to its time.
    #[inline(always)]
    pub fn record(&mut self, lists: &mut Lists) -> Result<Record<'a>> {
        let tag = self.byte()?;
        self.head.time = self.head.time.wrapping_add(self.unsigned()?);
        Ok(match tag {
            tag::ENTER => Record::Enter { method: self.method()? },
            tag::LEAVE => Record::Leave { method: self.method()?, exit: Exit::Return },
            _ => return self.rarer(tag, lists),
        })
    }

    fn rarer(&mut self, tag: u8, lists: &mut Lists) -> Result<Record<'a>> {
        lists.frames.clear();
        lists.pairs.clear();
        let mut has_stack = matches!(
            tag,
            tag::ALLOC_STACK | tag::HANDLE_CREATED_STACK | tag::HANDLE_FREED_STACK | tag::THROW_STACK
        );
        let record = match tag {
            tag::EXCEPTION_LEAVE => Record::Leave { method: self.method()?, exit: Exit::Exception },
            tag::METHOD => Record::Method {
                method: self.method()?,
                address: self.pointer()?,
                size: self.unsigned()?,
                name: self.text()?,
            },
            tag::ALLOC | tag::ALLOC_STACK => {
                Record::Alloc { vtable: self.pointer()?, object: self.object()?, size: self.unsigned()? }
            }
            tag::GC_PHASE => Record::GcPhase { phase: self.byte()?, generation: self.byte()? },
            tag::GC_RESIZE => Record::GcResize { bytes: self.unsigned()? },
            tag::GC_MOVES => {
                for _ in 0..self.count()? {
                    lists.pairs.push(self.object()?);
                }
                Record::GcMoves
            }
            tag::HANDLE_CREATED | tag::HANDLE_CREATED_STACK => Record::HandleCreated {
                kind: self.unsigned()? as u8,
                handle: self.unsigned()? as u32,
                object: self.object()?,
            },
            tag::HANDLE_FREED | tag::HANDLE_FREED_STACK => {
                Record::HandleFreed { kind: self.unsigned()? as u8, handle: self.unsigned()? as u32 }
            }
            tag::FINALIZERS_BEGIN | tag::FINALIZERS_END => {
                Record::Finalize { is_end: tag == tag::FINALIZERS_END, object: 0 }
            }
            tag::FINALIZER_BEGIN | tag::FINALIZER_END => {
                Record::Finalize { is_end: tag == tag::FINALIZER_END, object: self.object()? }
            }
            tag::NAME | tag::LOAD | tag::UNLOAD => self.metadata(tag)?,
            tag::THROW | tag::THROW_STACK => Record::Throw { object: self.object()? },
            tag::CLAUSE => Record::Clause {
                kind: self.byte()?,
                index: self.unsigned()? as u32,
                method: self.method()?,
                object: if self.version > 13 { self.object()? } else { 0 },
            },
            _ if tag & if self.version > 13 { 0x7f } else { 0x4f } == tag::MONITOR => {
                has_stack = tag & tag::MONITOR_STACK == tag::MONITOR_STACK;
                let action = if self.version > 13 { self.byte()? } else { tag >> 4 & 3 };
                Record::Monitor { action, object: self.object()? }
            }
            tag::HEAP_BEGIN => Record::HeapBegin,
            tag::HEAP_END => Record::HeapEnd,
            tag::HEAP_OBJECT => self.heap_object(&mut lists.pairs)?,
            tag::ROOTS => self.roots(&mut lists.pairs)?,
            tag::ROOTS_ADDED => Record::RootsAdded {
                start: self.pointer()?,
                size: self.unsigned()?,
                source: self.byte()?,
                key: self.pointer()?,
                label: self.text()?,
            },
            tag::ROOTS_REMOVED => Record::RootsRemoved { start: self.pointer()? },
            tag::SAMPLE => self.sample(&mut lists.frames)?,
            tag::SYMBOL => {
                Record::Symbol { address: self.pointer()?, size: self.unsigned()?, name: self.text()? }
            }
            tag::COUNTERS => self.counters(&mut lists.counters)?,
            tag::COUNTER_VALUES => self.counter_values(&mut lists.pairs)?,
            tag::CODE_BUFFER => {
                let kind = self.byte()?.saturating_sub(u8::from(self.version == 13));
                Record::CodeBuffer {
                    kind,
                    address: self.pointer()?,
                    size: self.unsigned()?,
                    name: if kind == NAMED_CODE_BUFFER { self.text()? } else { b"" },
                }
            }
            tag::SYNC => self.byte().map(|_| Record::Sync)?,
            tag::AOT_ID => Record::AotId { id: self.text()? },
            tag::BINARY if self.version < 16 => self.skip(0, 3).and_then(|_| self.skip(1, 0))?,
            tag::COVERAGE_ASSEMBLY if self.version < 16 => self.skip(3, 3)?,
            tag::COVERAGE_METHOD if self.version < 16 => self.skip(5, 3)?,
            tag::COVERAGE_STATEMENT if self.version < 16 => self.skip(0, 5)?,
            tag::COVERAGE_CLASS if self.version < 16 => self.skip(2, 3)?,
            _ => return Err(Fault::Tag(tag)),
        };
        if has_stack {
            self.frames(&mut lists.frames)?;
        }
        Ok(record)
    }

    fn metadata(&mut self, tag: u8) -> Result<Record<'a>> {
        let (kind, id, is_unload) = (self.byte()?, self.pointer()?, tag == tag::UNLOAD);
        Ok(match kind {
            subject::CLASS if is_unload => self.skip(0, 1).and_then(|_| self.skip(1, 0))?,
            subject::CLASS => Record::Class { class: id, image: self.pointer()?, name: self.text()? },
            subject::IMAGE => Record::Image {
                image: id,
                is_unload,
                path: self.text()?,
                mvid: if self.version > 15 && !is_unload { self.text()? } else { b"" },
            },
            subject::ASSEMBLY => Record::Assembly {
                assembly: id,
                image: if self.version > 13 { self.pointer()? } else { 0 },
                is_unload,
                name: self.text()?,
            },
            subject::DOMAIN if tag == tag::NAME => Record::DomainNamed { domain: id, name: self.text()? },
            subject::DOMAIN => Record::Domain { domain: id, is_unload },
            subject::THREAD if tag == tag::NAME => Record::ThreadNamed { thread: id, name: self.text()? },
            subject::THREAD => Record::Thread { thread: id, is_end: is_unload },
            subject::CONTEXT => Record::Context { context: id, domain: self.pointer()?, is_unload },
            subject::VTABLE => Record::Vtable { vtable: id, domain: self.pointer()?, class: self.pointer()? },
            _ => return Err(Fault::Subject(kind)),
        })
    }

    fn heap_object(&mut self, pairs: &mut Vec<u64>) -> Result<Record<'a>> {
        let record = Record::HeapObject {
            object: self.object()?,
            vtable: self.pointer()?,
            size: self.unsigned()?,
            generation: if self.version > 15 { self.byte()? } else { 0 },
        };
        let mut offset = 0u64;
        for _ in 0..self.count()? {
            offset = offset.wrapping_add(self.unsigned()?);
            pairs.extend([offset, self.object()?]);
        }
        Ok(record)
    }

    fn roots(&mut self, pairs: &mut Vec<u64>) -> Result<Record<'a>> {
        let count = self.count()?;
        if self.version > 14 {
            for _ in 0..count {
                pairs.extend([self.pointer()?, self.object()?]);
            }
            return Ok(Record::Roots);
        }
        // These have a collection number, flags and an extra word, and no slot addresses.
        self.unsigned()?;
        for _ in 0..count {
            pairs.extend([0, self.object()?]);
            self.byte_before(14)?;
            self.unsigned()?;
        }
        Ok(Record::Roots)
    }

    fn sample(&mut self, frames: &mut Vec<u64>) -> Result<Record<'a>> {
        if self.version == 13 {
            self.byte()?;
        }
        let thread = self.pointer()?;
        let mut first_address = None;
        for _ in 0..self.count()? {
            first_address.get_or_insert(self.pointer()?);
        }
        self.frames(frames)?;
        frames.reverse();
        Ok(Record::Sample { thread, address: first_address.unwrap_or(0) })
    }

    fn counters(&mut self, counters: &mut Vec<CounterDescription>) -> Result<Record<'a>> {
        counters.clear();
        for _ in 0..self.count()? {
            let section = self.unsigned()? as u32;
            let category = if section == counter::PERFORMANCE { self.text()? } else { b"" };
            let name = self.text()?;
            let flags = section & counter::SECTION_BITS
                | self.byte_before(15)? & counter::TYPE_BITS
                | self.byte_before(15)? & counter::UNIT_BITS
                | self.byte_before(15)? & counter::VARIANCE_BITS;
            let [category, name] = [category, name].map(|text| String::from_utf8_lossy(text).into_owned());
            counters.push(CounterDescription { index: self.unsigned()?, flags, category, name });
        }
        Ok(Record::Counters)
    }

    fn counter_values(&mut self, pairs: &mut Vec<u64>) -> Result<Record<'a>> {
        loop {
            let index = self.unsigned()?;
            if index == 0 {
                return Ok(Record::CounterValues);
            }
            let bits = match self.byte_before(15)? {
                counter::I32 | counter::WORD | counter::I64 | counter::INTERVAL => self.signed()?,
                counter::U32 | counter::U64 => self.unsigned()?,
                counter::DOUBLE => {
                    let (bytes, rest) = self.rest.split_first_chunk().ok_or(Fault::Overrun)?;
                    self.rest = rest;
                    u64::from_le_bytes(*bytes)
                }
                counter::STRING => {
                    if self.byte()? != 0 {
                        self.text()?;
                    }
                    continue;
                }
                other => return Err(Fault::CounterType(other)),
            };
            pairs.extend([index, bits]);
        }
    }

    fn skip(&mut self, texts: usize, numbers: usize) -> Result<Record<'a>> {
        (0..texts).try_for_each(|_| self.text().map(drop))?;
        (0..numbers).try_for_each(|_| self.unsigned().map(drop))?;
        Ok(Record::Skipped)
    }

    fn frames(&mut self, frames: &mut Vec<u64>) -> Result<()> {
        for _ in 0..self.count()? {
            frames.push(self.method()?);
        }
        Ok(())
    }

    /// A field that was one byte before `version`, and has been LEB128 since.
    fn byte_before(&mut self, version: u8) -> Result<u32> {
        if self.version < version { self.byte().map(u32::from) } else { Ok(self.unsigned()? as u32) }
    }

    #[inline(always)]
    fn byte(&mut self) -> Result<u8> {
        self.rest.split_off_first().copied().ok_or(Fault::Overrun)
    }

    /// A LEB128 number, and how many bits it was written with.
    #[inline(always)]
    fn number(&mut self) -> Result<(u64, u32)> {
        let (mut value, mut bits) = (0, 0);
        while bits < u64::BITS {
            let byte = self.byte()?;
            value |= u64::from(byte & 0x7f) << bits;
            bits += 7;
            if byte < 0x80 {
                return Ok((value, bits));
            }
        }
        Err(Fault::LongNumber)
    }

    #[inline(always)]
    fn unsigned(&mut self) -> Result<u64> {
        Ok(self.number()?.0)
    }

    /// In two's complement, ready for wrapping arithmetic.
    #[inline(always)]
    fn signed(&mut self) -> Result<u64> {
        let (value, bits) = self.number()?;
        let spare = u64::BITS.saturating_sub(bits);
        Ok(((value << spare).cast_signed() >> spare).cast_unsigned())
    }

    fn count(&mut self) -> Result<u64> {
        let count = self.unsigned()?;
        if count > self.rest.len() as u64 { Err(Fault::LongList) } else { Ok(count) }
    }

    fn text(&mut self) -> Result<&'a [u8]> {
        let text = std::ffi::CStr::from_bytes_until_nul(self.rest).map_err(|_| Fault::Overrun)?.to_bytes();
        self.rest = &self.rest[text.len() + 1..];
        Ok(text)
    }

    fn pointer(&mut self) -> Result<u64> {
        Ok(self.head.pointer.wrapping_add(self.signed()?) & self.mask)
    }

    fn object(&mut self) -> Result<u64> {
        Ok(self.head.object.wrapping_add(self.signed()?) << 3 & self.mask)
    }

    #[inline(always)]
    fn method(&mut self) -> Result<u64> {
        self.head.method = self.head.method.wrapping_add(self.signed()?);
        Ok(self.head.method & self.mask)
    }
}
