//! Steps through the stack of another process, with a copy of its unwind tables.

use std::collections::HashMap;

use super::rule::{Rule, Words};
use super::tables::find_rule;
use crate::arch::Registers;
use crate::sys::loader::LoadedImage;

/// The rule for an entry of the linkage table depends on its address modulo this.
const ALIGNMENT: usize = 16;

/// The `.eh_frame_hdr` and `.eh_frame` of one image. They refer to code by distance, so they work anywhere.
#[derive(Debug, Default)]
pub struct ForeignTables {
    bytes: Vec<u8>,
    /// What to add to one of the process's addresses, for the same place here.
    shift: usize,
    header: usize,
    rules: HashMap<usize, Rule>,
}

struct Reader<F>(F);

impl<F: FnMut(usize) -> Option<usize>> Words for Reader<F> {
    fn read(&mut self, address: usize) -> Option<usize> {
        self.0(address)
    }
}

impl ForeignTables {
    /// `copy` is the process's memory from `start` on, and `header` is where it has `.eh_frame_hdr`.
    pub fn new(copy: &[u8], start: usize, header: usize) -> Self {
        let mut bytes = vec![0; copy.len() + ALIGNMENT];
        let padding = start.wrapping_sub(bytes.as_ptr().addr()) % ALIGNMENT;
        bytes[padding..][..copy.len()].copy_from_slice(copy);
        let shift = (bytes.as_ptr().expose_provenance() + padding).wrapping_sub(start);
        Self { bytes, shift, header, rules: HashMap::new() }
    }

    /// The caller of `frame`, if it can be found, and whether `frame` is what a signal handler returns to.
    pub fn step(
        &mut self,
        frame: Registers,
        read: impl FnMut(usize) -> Option<usize>,
    ) -> (Option<Registers>, bool) {
        let Self { bytes, shift, header, rules } = self;
        let rule = *rules.entry(frame.ip).or_insert_with(|| {
            let start = bytes.as_ptr().addr();
            let image =
                LoadedImage { range: start..start + bytes.len(), eh_frame_hdr: header.wrapping_add(*shift) };
            find_rule(&image, frame.ip.wrapping_add(*shift)).unwrap_or(Rule::END)
        });
        (rule.step(frame, &mut Reader(read)).map(|step| step.caller), rule.is_signal())
    }
}
