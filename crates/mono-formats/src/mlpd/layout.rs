//! The numbers of the format. A file is a header, then buffers; a buffer is a [`Head`], then events.
//! An event is a tag, a time step and fields, most of them LEB128.

pub const FILE_MAGIC: [u8; 4] = [0x01, 0x5a, 0x50, 0x4d];
pub const BUFFER_MAGIC: [u8; 4] = [0x01, 0x4c, 0x50, 0x4d];
pub const OLDEST_VERSION: u8 = 13;
pub const VERSION: u8 = 17;

/// The format has no trailer. Our files begin and end with an empty buffer that has one of these as
/// its method base, so that a missing end shows. The last holds the lost events in its pointer base.
pub const BEGIN_MARK: u64 = u64::from_le_bytes(*b"rtbegin\0");
pub const END_MARK: u64 = u64::from_le_bytes(*b"rtend\0\0\0");

/// The values that a buffer's events are relative to.
#[derive(Clone, Copy, Debug, Default)]
pub struct Head {
    /// Moves with every event.
    pub time: u64,
    pub pointer: u64,
    /// In units of 8 bytes.
    pub object: u64,
    pub thread: u64,
    /// Moves with every method that is named.
    pub method: u64,
}

impl Head {
    pub const SIZE: usize = 48;
    /// `mprof-report` misreads the top byte of each field.
    pub const MAX_FIELD: u64 = (1 << 56) - 1;

    pub fn to_bytes(self, length: usize) -> [u8; Self::SIZE] {
        let mut bytes = [0; Self::SIZE];
        bytes[..4].copy_from_slice(&BUFFER_MAGIC);
        bytes[4..8].copy_from_slice(&(length as u32).to_le_bytes());
        let fields = [self.time, self.pointer, self.object, self.thread, self.method];
        bytes[8..].copy_from_slice(fields.map(u64::to_le_bytes).as_flattened());
        bytes
    }

    /// The head and the length of its events; `None` if the magic number is wrong.
    pub fn from_bytes(bytes: &[u8; Self::SIZE]) -> Option<(Self, usize)> {
        let (words, _) = bytes.as_chunks::<8>();
        let [length, time, pointer, object, thread, method] =
            std::array::from_fn(|index| u64::from_le_bytes(words[index]));
        let head = Self { time, pointer, object, thread, method };
        bytes.starts_with(&BUFFER_MAGIC).then_some((head, (length >> 32) as usize))
    }
}

pub mod tag {
    pub const ALLOC: u8 = 0x00;
    pub const ALLOC_STACK: u8 = 0x10;
    pub const GC_PHASE: u8 = 0x11;
    pub const GC_RESIZE: u8 = 0x21;
    pub const GC_MOVES: u8 = 0x31;
    pub const HANDLE_CREATED: u8 = 0x41;
    pub const HANDLE_FREED: u8 = 0x51;
    pub const HANDLE_CREATED_STACK: u8 = 0x61;
    pub const HANDLE_FREED_STACK: u8 = 0x71;
    pub const FINALIZERS_BEGIN: u8 = 0x81;
    pub const FINALIZERS_END: u8 = 0x91;
    pub const FINALIZER_BEGIN: u8 = 0xa1;
    pub const FINALIZER_END: u8 = 0xb1;
    pub const NAME: u8 = 0x02;
    pub const LOAD: u8 = 0x22;
    pub const UNLOAD: u8 = 0x42;
    pub const LEAVE: u8 = 0x13;
    pub const ENTER: u8 = 0x23;
    pub const EXCEPTION_LEAVE: u8 = 0x33;
    pub const METHOD: u8 = 0x43;
    pub const THROW: u8 = 0x04;
    pub const CLAUSE: u8 = 0x14;
    pub const THROW_STACK: u8 = 0x84;
    pub const MONITOR: u8 = 0x05;
    pub const MONITOR_STACK: u8 = 0x85;
    pub const HEAP_BEGIN: u8 = 0x06;
    pub const HEAP_END: u8 = 0x16;
    pub const HEAP_OBJECT: u8 = 0x26;
    pub const ROOTS: u8 = 0x36;
    pub const ROOTS_ADDED: u8 = 0x46;
    pub const ROOTS_REMOVED: u8 = 0x56;
    pub const SAMPLE: u8 = 0x07;
    pub const SYMBOL: u8 = 0x17;
    pub const BINARY: u8 = 0x27;
    pub const COUNTERS: u8 = 0x37;
    pub const COUNTER_VALUES: u8 = 0x47;
    pub const CODE_BUFFER: u8 = 0x18;
    pub const COVERAGE_ASSEMBLY: u8 = 0x09;
    pub const COVERAGE_METHOD: u8 = 0x19;
    pub const COVERAGE_STATEMENT: u8 = 0x29;
    pub const COVERAGE_CLASS: u8 = 0x39;
    pub const SYNC: u8 = 0x0a;
    pub const AOT_ID: u8 = 0x1a;
}

/// What a load, unload or name event is about.
pub mod subject {
    pub const CLASS: u8 = 1;
    pub const IMAGE: u8 = 2;
    pub const ASSEMBLY: u8 = 3;
    pub const DOMAIN: u8 = 4;
    pub const THREAD: u8 = 5;
    pub const CONTEXT: u8 = 6;
    pub const VTABLE: u8 = 7;
}

/// The parts of a counter's flags.
pub mod counter {
    pub const TYPE_BITS: u32 = 0xff;
    pub const SECTION_BITS: u32 = 0x00ff_ff00;
    pub const UNIT_BITS: u32 = 0x0f00_0000;
    pub const VARIANCE_BITS: u32 = 0xf000_0000;
    /// The one section whose counters have a category.
    pub const PERFORMANCE: u32 = 0x8000;
    pub const PROFILER: u32 = 1 << 16;
    pub const MONOTONIC: u32 = 1 << 28;
    pub const VARIABLE: u32 = 1 << 30;

    pub const I32: u32 = 0;
    pub const U32: u32 = 1;
    pub const WORD: u32 = 2;
    pub const I64: u32 = 3;
    pub const U64: u32 = 4;
    pub const DOUBLE: u32 = 5;
    pub const STRING: u32 = 6;
    pub const INTERVAL: u32 = 7;
}

/// The one kind of code buffer that has a name.
pub const NAMED_CODE_BUFFER: u8 = 5;
