//! Samples of another process, which the kernel takes with no code inside it. Each has a copy of the top of its stack.

use std::collections::HashMap;
use std::io;

use super::perf::{Attributes, Buffer, Events, flag};
use crate::arch::{PERF_REGISTERS, Registers};

const BUFFER_BYTES: usize = 4 << 20;
/// The most of a stack that is copied, and the most that is copied in a second of one thread's time.
const STACK_BYTES: u32 = 32 << 10;
const STACK_BYTES_A_SECOND: u32 = 64 << 20;

const RECORD_MAPPING: u32 = 1;
const RECORD_EXIT: u32 = 4;
const RECORD_START: u32 = 7;
const RECORD_SAMPLE: u32 = 9;
const ABI_64: u64 = 2;

/// What the kernel tells of the process.
#[derive(Debug)]
#[allow(missing_docs)]
pub enum Sighting {
    /// `stack` is the words from the stack pointer up.
    Sample {
        time_ns: u64,
        thread: u32,
        registers: Registers,
        stack: Vec<u64>,
    },
    Started {
        thread: u32,
        parent: u32,
    },
    Exited {
        thread: u32,
    },
    /// It has mapped some code.
    Mapped,
}

/// The perf events that watch one process.
pub struct Sampler {
    pid: u32,
    events: Events,
    buffers: Vec<Buffer>,
    record_bytes: usize,
    /// Which event's samples count, for a thread and a buffer. A thread may have two.
    sources: HashMap<(u32, usize), u64>,
    /// Whether time in the kernel is sampled too, which takes a privilege.
    pub sees_kernel: bool,
}

impl Sampler {
    /// Nothing is taken until [`start`](Self::start). Without a rate it only follows threads and mappings.
    pub fn open(pid: u32, rate: Option<u32>) -> io::Result<Self> {
        const THREAD_TIME_ID_REGISTERS_STACK: u64 = 1 << 1 | 1 << 2 | 1 << 6 | 1 << 12 | 1 << 13;
        let stack_bytes = rate.map_or(0, |rate| (STACK_BYTES_A_SECOND / rate).min(STACK_BYTES) & !7);
        let open = |flags: u64| {
            let period_ns = rate.map_or(0, |rate| 1_000_000_000 / u64::from(rate));
            let mut attributes =
                Attributes::new(period_ns, flag::MAPPINGS | flag::THREADS | flag::CHOSEN_CLOCK | flags);
            (attributes.sample_type, attributes.stack_bytes) = (THREAD_TIME_ID_REGISTERS_STACK, stack_bytes);
            attributes.registers = PERF_REGISTERS.iter().map(|register| 1 << register).sum();
            let (events, buffers) =
                Events::of_process(pid, attributes, if rate.is_some() { BUFFER_BYTES } else { 64 << 10 })?;
            let (record_bytes, sources) = (stack_bytes as usize + 128, HashMap::new());
            Ok(Self { pid, events, buffers, record_bytes, sources, sees_kernel: flags == 0 })
        };
        open(0).or_else(|_: io::Error| open(flag::USER_MODE_ONLY))
    }

    /// Begins to watch.
    pub fn start(&self) {
        self.events.enable();
    }

    /// Takes what is new, and gives how many records were lost.
    pub fn read(&mut self, out: &mut Vec<Sighting>) -> u64 {
        let mut all_lost = 0;
        for (index, buffer) in self.buffers.iter_mut().enumerate() {
            let (lost, free) = buffer.read(|record| {
                let halves = |index| (record.word(index) as u32, (record.word(index) >> 32) as u32);
                let ((pid, thread), (first, second)) = (halves(1), halves(2));
                out.extend(match record.kind() {
                    _ if pid != self.pid => None,
                    RECORD_MAPPING => Some(Sighting::Mapped),
                    RECORD_START => Some(Sighting::Started { thread: first, parent: second }),
                    RECORD_EXIT => Some(Sighting::Exited { thread: first }),
                    RECORD_SAMPLE if record.word(4) == ABI_64 => {
                        let source = *self.sources.entry((thread, index)).or_insert(record.word(3));
                        (source == record.word(3)).then(|| {
                            let copy = 5 + PERF_REGISTERS.len();
                            let [bp, link, sp, ip] =
                                [5, 6, copy - 2, copy - 1].map(|index| record.word(index) as usize);
                            // The room for the copy, the copy, and how much of it is filled.
                            let filled = record.word(copy).min(record.word(record.words() - 1)) as usize / 8;
                            let stack = (0..filled).map(|index| record.word(copy + 1 + index)).collect();
                            let registers = Registers::new(ip, sp, bp).with_link(link);
                            Sighting::Sample { time_ns: record.word(2), thread, registers, stack }
                        })
                    }
                    _ => None,
                });
                true
            });
            // The kernel tells of a loss only with its next record, which may never come.
            all_lost += lost + u64::from(free < self.record_bytes);
        }
        all_lost
    }

    /// For a thread that has exited, whose id another may get.
    pub fn forget(&mut self, thread: u32) {
        (0..self.buffers.len()).for_each(|index| _ = self.sources.remove(&(thread, index)));
    }
}
