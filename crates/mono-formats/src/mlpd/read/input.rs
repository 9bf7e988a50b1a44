//! The header and the buffers of a file.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::rc::Rc;

use crate::mlpd::decode::Decoder;
use crate::mlpd::layout::{FILE_MAGIC, Head, OLDEST_VERSION, VERSION};

/// Mono's buffers stay under 64 KiB, unless one event is larger.
const MAX_BUFFER: usize = 16 << 20;
const MAX_HEADER_TEXT: usize = 1 << 20;
/// What a waiting buffer is taken to cost beyond its events.
const BUFFER_OVERHEAD: usize = 128;

#[derive(Clone, Debug, Default)]
pub struct Header {
    pub version: u8,
    /// The bits that an address has.
    pub mask: u64,
    pub start_unix_ms: u64,
    /// Only format 3 has it.
    pub start_ns: Option<u64>,
    pub pid: u32,
    pub description: String,
    pub platform: String,
}

pub struct Buffer {
    pub head: Head,
    pub bytes: Vec<u8>,
    /// Of its events, in the unpacked file.
    pub offset: u64,
    /// Whether the file ends before its stated length.
    pub is_cut: bool,
}

impl Buffer {
    pub fn decoder(&self, header: &Header) -> Decoder<'_> {
        Decoder::new(&self.bytes, self.head, header.version, header.mask)
    }

    fn cost(&self) -> usize {
        self.bytes.len() + BUFFER_OVERHEAD
    }
}

pub struct Input<'a> {
    source: Box<dyn Read + 'a>,
    offset: u64,
    /// Buffers that were read in search of a definition, and wait for their turn.
    ahead: VecDeque<Rc<Buffer>>,
    ahead_bytes: usize,
    is_over: bool,
    /// Why reading stopped, if not at the end of a buffer.
    pub damage: Option<String>,
}

impl<'a> Input<'a> {
    pub fn new(source: Box<dyn Read + 'a>) -> Self {
        Self { source, offset: 0, ahead: VecDeque::new(), ahead_bytes: 0, is_over: false, damage: None }
    }

    pub fn header(&mut self) -> Result<Header, String> {
        if self.field()? != FILE_MAGIC {
            return Err("this is no MLPD file: it does not begin with the bytes 01 5a 50 4d".into());
        }
        let [major, _, version, pointer_size] = self.field()?;
        if !(OLDEST_VERSION..=VERSION).contains(&version) {
            return Err(format!(
                "the MLPD data version at offset 6 is {version}; only {OLDEST_VERSION} to {VERSION} can be read"
            ));
        }
        let mask = match pointer_size {
            4 => u32::MAX.into(),
            8 => u64::MAX,
            other => return Err(format!("the pointer size at offset 7 is {other}, not 4 or 8")),
        };
        let start_unix_ms = u64::from_le_bytes(self.field()?);
        let start_ns = if major >= 3 { Some(u64::from_le_bytes(self.field()?)) } else { None };
        let _clock_cost_and_flags = self.field::<8>()?;
        let pid = u32::from_le_bytes(self.field()?);
        let _port = self.field::<2>()?;
        let (description, cpu, system) = (self.text()?, self.text()?, self.text()?);
        let platform = format!("{cpu} {system}");
        Ok(Header { version, mask, start_unix_ms, start_ns, pid, description, platform })
    }

    /// The next buffer, and whether [`read_ahead`](Self::read_ahead) gave it before.
    pub fn next(&mut self) -> Option<(Rc<Buffer>, bool)> {
        let Some(buffer) = self.ahead.pop_front() else { return Some((self.read_buffer()?, false)) };
        self.ahead_bytes -= buffer.cost();
        Some((buffer, true))
    }

    /// One more buffer, unless `reach` bytes are waiting already.
    pub fn read_ahead(&mut self, reach: usize) -> Option<Rc<Buffer>> {
        if self.ahead_bytes >= reach {
            return None;
        }
        let buffer = self.read_buffer()?;
        self.ahead_bytes += buffer.cost();
        self.ahead.push_back(Rc::clone(&buffer));
        Some(buffer)
    }

    fn read_buffer(&mut self) -> Option<Rc<Buffer>> {
        if self.is_over {
            return None;
        }
        let start = self.offset;
        let bytes = self.take(Head::SIZE);
        let Ok(bytes) = bytes.as_slice().try_into() else {
            if !bytes.is_empty() {
                self.stop(format!("the file is cut short in the buffer head at offset {start}"));
            }
            return None;
        };
        let Some((head, length)) = Head::from_bytes(bytes) else {
            self.stop(format!("no buffer begins at offset {start}, where one should"));
            return None;
        };
        if length > MAX_BUFFER {
            self.stop(format!(
                "the buffer at offset {start} claims a length of {length} bytes; the limit is {MAX_BUFFER}"
            ));
            return None;
        }
        let offset = self.offset;
        let bytes = self.take(length);
        let (found, is_cut) = (bytes.len(), bytes.len() < length);
        if is_cut {
            self.stop(format!(
                "the file is cut short: the buffer at offset {start} has {found} of its {length} bytes"
            ));
        }
        Some(Rc::new(Buffer { head, bytes, offset, is_cut }))
    }

    fn stop(&mut self, why: String) {
        self.is_over = true;
        self.damage.get_or_insert(why);
    }

    /// Up to `length` bytes; fewer end the input.
    fn take(&mut self, length: usize) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(length.min(128 << 10));
        let result = self.source.by_ref().take(length as u64).read_to_end(&mut bytes);
        self.offset += bytes.len() as u64;
        self.is_over |= bytes.len() < length;
        match result {
            Ok(_) => {}
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                self.stop(format!("the gzip stream is cut short at unpacked offset {}", self.offset));
            }
            Err(error) => self.stop(format!("reading fails at offset {}: {error}", self.offset)),
        }
        bytes
    }

    fn header_bytes(&mut self, length: usize) -> Result<Vec<u8>, String> {
        let bytes = self.take(length);
        if bytes.len() == length {
            return Ok(bytes);
        }
        let cut = || format!("the file is cut short in its MLPD header, at offset {}", self.offset);
        Err(self.damage.take().unwrap_or_else(cut))
    }

    fn field<const N: usize>(&mut self) -> Result<[u8; N], String> {
        let bytes = self.header_bytes(N)?;
        Ok(std::array::from_fn(|index| bytes[index]))
    }

    fn text(&mut self) -> Result<String, String> {
        let start = self.offset;
        let length = u32::from_le_bytes(self.field()?) as usize;
        if length > MAX_HEADER_TEXT {
            return Err(format!(
                "the header text at offset {start} claims a length of {length} bytes; the limit is {MAX_HEADER_TEXT}"
            ));
        }
        Ok(String::from_utf8_lossy(&self.header_bytes(length)?).trim_end_matches('\0').into())
    }
}
