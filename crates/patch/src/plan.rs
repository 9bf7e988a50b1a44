//! A plan, and its form in a cache.
//!
//! The bytes are a header, a record for each function, the recipes, and a CRC-32 of all that.

use crate::assemble::{Assembler, Assembly, STUB_ALIGNMENT};
use crate::recipe::{Reader, Size};
use crate::{Coverage, Function, Probes, Reason};

/// The last byte changes whenever the same file would get a different plan.
const MAGIC: [u8; 8] = *b"rtplan\0\x03";
const HEADER_BYTES: usize = MAGIC.len() + 4;
const RECORD_BYTES: usize = 24;

/// How to patch each function of a file. It depends on neither the filters nor the probes.
pub struct Plan {
    bytes: Vec<u8>,
    functions: Vec<Function>,
    /// For each function: where its recipe ends, which is where the next starts, and its stub's size.
    recipes: Vec<(u32, Size)>,
}

impl Plan {
    /// The form to keep in a cache.
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Takes what `as_bytes` gave. Damaged bytes, and those of another version, give `None`.
    pub fn from_bytes(bytes: Vec<u8>) -> Option<Self> {
        let (content, checksum) = bytes.split_last_chunk()?;
        let mut reader = Reader(content);
        if reader.array()? != MAGIC || crc32fast::hash(content) != u32::from_le_bytes(*checksum) {
            return None;
        }
        let count = reader.number()? as usize;
        let records = reader.0.get(..count.checked_mul(RECORD_BYTES)?)?.chunks_exact(RECORD_BYTES);
        let (mut functions, mut recipes) = (Vec::with_capacity(count), Vec::with_capacity(count));
        let mut start = HEADER_BYTES + count * RECORD_BYTES;
        for record in records {
            let (function, end, size) = read_record(Reader(record))?;
            // No step adds more to a stub than sixteen times its own length.
            let most = content.get(start..end as usize)?.len() * 16;
            let is_in_order = functions.last().is_none_or(|last: &Function| last.entry < function.entry);
            if !is_in_order || [size.bytes, size.returns, size.leaves].iter().any(|it| *it as usize > most) {
                return None;
            }
            start = end as usize;
            functions.push(function);
            recipes.push((end, size));
        }
        Some(Self { bytes, functions, recipes })
    }

    /// Sorted by entry.
    pub fn functions(&self) -> &[Function] {
        &self.functions
    }

    /// The most that `assemble` will write.
    pub fn max_stub_bytes(&self, wanted: &[bool], probes: &impl Probes) -> usize {
        let [enter, leave_and_return, leave] = probes.max_bytes();
        let bytes = |size: Size| {
            let exits = size.returns as usize * leave_and_return + size.leaves as usize * leave;
            STUB_ALIGNMENT - 1 + enter + size.bytes as usize + exits
        };
        self.patched(wanted).map(|function| bytes(self.recipes[function].1)).sum()
    }

    /// Writes the stubs of the functions that are `wanted`, which has one flag for each.
    ///
    /// `bias` is what the loader adds to the file's addresses, and `code` will be mapped at `stubs_at`.
    /// Gives `None` if `code` is too short or out of a jump's reach, or if the plan makes no sense.
    pub fn assemble(
        &self,
        bias: u64,
        stubs_at: u64,
        wanted: &[bool],
        probes: &impl Probes,
        code: &mut [u8],
    ) -> Option<Assembly> {
        let mut assembler = Assembler::new(&self.functions, bias, stubs_at, code);
        for function in self.patched(wanted) {
            let first = HEADER_BYTES + self.functions.len() * RECORD_BYTES;
            let start = function.checked_sub(1).map_or(first, |before| self.recipes[before].0 as usize);
            assembler.add(function, &self.bytes[start..self.recipes[function].0 as usize], probes)?;
        }
        assembler.finish()
    }

    fn patched(&self, wanted: &[bool]) -> impl Iterator<Item = usize> {
        let flags = self.functions.iter().zip(wanted).enumerate();
        flags
            .filter(|(_, (it, wanted))| **wanted && !matches!(it.coverage, Coverage::Skipped(_)))
            .map(|it| it.0)
    }
}

fn read_record(mut record: Reader) -> Option<(Function, u32, Size)> {
    let entry = record.number()?.into();
    let [coverage, reason, has_hooks, raises_exceptions] = record.array()?;
    let reason = *Reason::ALL.get(usize::from(reason))?;
    let coverage = [Coverage::Timed, Coverage::CountedOnly(reason), Coverage::Skipped(reason)]
        .get(usize::from(coverage))
        .copied()?;
    let function =
        Function { entry, coverage, has_hooks: has_hooks != 0, raises_exceptions: raises_exceptions != 0 };
    let end = record.number()?;
    Some((
        function,
        end,
        Size { bytes: record.number()?, returns: record.number()?, leaves: record.number()? },
    ))
}

/// Writes a plan, one function after another.
pub struct Builder {
    bytes: Vec<u8>,
    added: usize,
}

impl Builder {
    pub fn new(functions: usize) -> Self {
        let mut bytes = [&MAGIC[..], &(functions as u32).to_le_bytes()].concat();
        bytes.resize(HEADER_BYTES + functions * RECORD_BYTES, 0);
        Self { bytes, added: 0 }
    }

    /// Where to append the recipe of a function, before it is added.
    pub fn recipes(&mut self) -> &mut Vec<u8> {
        &mut self.bytes
    }

    pub fn add(&mut self, function: Function, size: Size) {
        let (coverage, reason) = match function.coverage {
            Coverage::Timed => (0, 0),
            Coverage::CountedOnly(reason) => (1, reason as u8),
            Coverage::Skipped(reason) => (2, reason as u8),
        };
        let flags = u32::from_le_bytes([
            coverage,
            reason,
            function.has_hooks.into(),
            function.raises_exceptions.into(),
        ]);
        let record =
            [function.entry as u32, flags, self.bytes.len() as u32, size.bytes, size.returns, size.leaves];
        let start = HEADER_BYTES + self.added * RECORD_BYTES;
        self.bytes[start..start + RECORD_BYTES].copy_from_slice(record.map(u32::to_le_bytes).as_flattened());
        self.added += 1;
    }

    /// `None` if the plan is too long for its offsets.
    pub fn finish(mut self) -> Option<Plan> {
        u32::try_from(self.bytes.len()).ok()?;
        self.bytes.extend(crc32fast::hash(&self.bytes).to_le_bytes());
        self.bytes.shrink_to_fit();
        Plan::from_bytes(self.bytes)
    }
}
