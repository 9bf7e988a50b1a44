//! Walks the stacks of another process.

use std::collections::HashMap;

use ringtrace::unstable::unwind::{ForeignTables, Registers, StackFrame};
use ringtrace_patch::Origin;

use crate::image::Memory;
use crate::message::Stubs;
use crate::process::Process;

const MAX_FRAMES: usize = 2048;

/// A process, and the unwind tables that have been needed so far.
pub(crate) struct Walker {
    pub(crate) process: Process,
    /// By the start of their image.
    tables: HashMap<u64, ForeignTables>,
    stubs: Vec<(Stubs, Vec<Origin>)>,
}

/// The frames of a stack, innermost first.
pub(crate) struct Walk {
    pub(crate) frames: Vec<StackFrame>,
    /// Whether it went on beyond what could be read.
    pub(crate) is_cut: bool,
}

impl Walker {
    pub(crate) fn new(process: Process) -> Self {
        Self { process, tables: HashMap::new(), stubs: Vec::new() }
    }

    /// Follows the loading and unloading of images.
    pub(crate) fn look_again(&mut self) {
        let before = self.process.images.clone();
        // A process that has ended has no more stacks to walk.
        _ = self.process.look_again();
        before
            .iter()
            .filter(|old| !self.process.images.contains(old))
            .for_each(|old| _ = self.tables.remove(&old.start));
    }

    /// Has walks see through these stubs.
    pub(crate) fn learn_stubs(&mut self, stubs: Stubs) {
        let bytes = self.process.bytes(stubs.origins[0], stubs.origins[1].min(1 << 27) * 8);
        let origin = |pair: &[[u8; 4]; 2]| Origin {
            stub: u32::from_ne_bytes(pair[0]),
            original: u32::from_ne_bytes(pair[1]),
        };
        let origins = bytes.as_chunks().0.as_chunks().0.iter().map(origin).collect();
        self.stubs.push((stubs, origins));
    }

    /// Walks a copy of the top of a stack.
    pub(crate) fn walk_copy(&mut self, start: Registers, copy: &[u64]) -> Walk {
        // What lies below the stack pointer has been popped, or is the red zone. Neither says where the caller is.
        self.walk(start, |_, address| match address.checked_sub(start.sp) {
            Some(offset) => copy.get(offset / 8).copied(),
            None => Some(start.bp as u64),
        })
    }

    /// Walks the stack of a thread that stands still.
    pub(crate) fn walk_in_place(&mut self, start: Registers) -> Walk {
        self.walk(start, |process, address| process.array(address as u64).map(u64::from_ne_bytes))
    }

    fn walk(&mut self, start: Registers, read: impl Fn(&Process, usize) -> Option<u64>) -> Walk {
        let Self { process, tables, stubs } = self;
        let (mut walk, mut next) = (Walk { frames: Vec::new(), is_cut: false }, Some(start));
        while let Some(mut registers) = next.take() {
            let in_stub = stubs.iter().find(|(stubs, _)| stubs.code.contains(&(registers.ip as u64)));
            let origin = in_stub.and_then(|(stubs, origins)| {
                let (original, is_ours) = Origin::find(origins, registers.ip - stubs.code.start as usize)?;
                Some((original.wrapping_add(stubs.bias as usize), is_ours))
            });
            let (is_probe, mut is_signal);
            ((registers.ip, is_probe), is_signal) = (origin.unwrap_or((registers.ip, false)), false);
            if let Some(image) = process.images.iter().find(|image| image.holds(registers.ip as u64)) {
                let read = |address| {
                    let word = read(process, address);
                    walk.is_cut |= word.is_none();
                    word.map(|word| word as usize)
                };
                (next, is_signal) =
                    tables.entry(image.start).or_insert_with(|| image.tables(process)).step(registers, read);
            }
            walk.frames.push(StackFrame { registers, is_probe, is_signal });
            walk.is_cut |= walk.frames.len() == MAX_FRAMES && next.take().is_some();
        }
        walk
    }
}
