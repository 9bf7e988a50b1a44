//! Finds the code addresses that no jump names: those in tables, relocations, symbols and data.

use crate::elf::{NOWHERE, Section, narrow};
use crate::sweep::{Survey, Table};
use crate::{Reason, Refusal};

/// How far a table is followed past the next address that code refers to.
const MAX_OVERRUN: usize = 64;

/// An entry of a jump table that leads out of the span that uses the table.
pub struct FarCase {
    pub span: usize,
    pub target: u32,
}

impl Survey<'_> {
    /// Notes an address that the program surely takes.
    pub fn note_label(&mut self, address: u32, is_in_code: bool) {
        if !self.image.code.contains(&address) {
            return;
        }
        self.pinned.add(address);
        self.pointed.add(address);
        if let Some(span) = self.span_around(address) {
            self.labels.push(address);
            self.facts[span].has_labels = true;
            self.facts[span].has_base_label |= is_in_code;
        }
    }

    /// The kernel restarts a restartable sequence only if it runs at its own addresses.
    fn note_sequence(&mut self, address: u32) {
        self.note_label(address, false);
        if let Some(span) = self.unwind.span_at(address) {
            self.doubt(span, Reason::AddressesTaken);
        }
    }

    /// Notes a number that may be an address, or may only look like one.
    #[inline]
    pub fn note_number(&mut self, user: Option<usize>, number: u32) {
        if self.image.code.contains(&number) {
            self.pinned.add(number);
            self.pointed.add(number);
            if let Some(span) = user {
                let code = &self.unwind.spans[span].code;
                self.facts[span].has_base_label |= code.start < number && number < code.end;
            }
        }
    }

    /// Notes bytes that an instruction reads or writes.
    pub fn note_read(&mut self, address: u32, length: u32) {
        if self.image.code.contains(&address) {
            (address..address + length.clamp(1, 64)).for_each(|byte| self.pinned.add(byte));
            if let Some(span) = self.unwind.span_at(address) {
                self.doubt(span, Reason::HoldsData);
            }
        }
    }

    /// The span that holds an address after its first byte.
    fn span_around(&self, address: u32) -> Option<usize> {
        self.unwind.span_at(address).filter(|span| self.unwind.spans[*span].code.start != address)
    }

    fn entries<'a>(&'a self, table: &Table) -> impl Iterator<Item = u32> + use<'a> {
        let (start, width) = (table.start, if table.is_absolute { 8 } else { 4 });
        self.image.bytes_from(start).chunks_exact(width).map(move |entry| match *entry {
            [a, b, c, d] => start.wrapping_add(u32::from_le_bytes([a, b, c, d])),
            _ => entry.try_into().map_or(NOWHERE, |word| narrow(u64::from_le_bytes(word))),
        })
    }

    pub fn leads_to_code(&self, table: &Table) -> bool {
        self.entries(table).next().is_some_and(|target| self.image.code.contains(&target))
    }

    /// Notes what the loader's tables and the program's data point at.
    pub fn find_pointers(&mut self) -> Result<(), Refusal> {
        let image = self.image;
        self.unwind.landing_pads.iter().for_each(|pad| self.pinned.add(*pad));
        for symbol in &image.symbols {
            self.pinned.add(symbol.address);
            if symbol.is_object {
                self.note_read(symbol.address, 1);
            }
        }
        let is_rseq = |section: &Section| section.name.starts_with(b"__rseq");
        let sequences: Vec<_> =
            image.sections.iter().filter(|it| is_rseq(it)).map(|it| it.start..it.end()).collect();
        image.for_each_relocation(|relocation| {
            self.note_label(relocation.target, false);
            if sequences.iter().any(|section| section.contains(&relocation.place)) {
                self.note_sequence(relocation.target);
            }
            if image.code.contains(&relocation.place)
                && let Some(span) = self.unwind.span_at(relocation.place)
            {
                self.doubt(span, Reason::Relocated);
            }
        })?;
        for section in image.sections.iter().filter(|section| section.is_data && image.is_fixed) {
            let aligned = section.bytes.get(section.start.wrapping_neg() as usize % 8..).unwrap_or_default();
            let is_rseq = is_rseq(section);
            for word in aligned.as_chunks().0 {
                let number = narrow(u64::from_le_bytes(*word));
                if is_rseq { self.note_sequence(number) } else { self.note_number(None, number) }
            }
        }
        // What is not an instruction is data.
        for label in std::mem::take(&mut self.labels) {
            if !self.starts.has(label) {
                self.note_read(label, 1);
            }
        }
        Ok(())
    }

    /// Follows every jump table. Nothing says how long one is, so this errs toward too long.
    ///
    /// Afterwards `tables` holds only those that lead into the code that uses them.
    pub fn follow_tables(&mut self) -> Vec<FarCase> {
        let mut tables = std::mem::take(&mut self.tables);
        tables.sort_unstable();
        tables.dedup();
        let starts: Vec<u32> = tables.iter().map(|table| table.start).collect();
        let (mut far_cases, mut targets) = (Vec::new(), Vec::new());
        // A file can name one long table from any number of places.
        let mut budget = self.image.code.len() * 4 + (1 << 16);
        tables.retain(|table| {
            let next = starts.get(starts.partition_point(|start| *start <= table.start));
            let width = if table.is_absolute { 8 } else { 4 };
            let own = (next.unwrap_or(&NOWHERE) - table.start) as usize / width;
            targets.clear();
            let is_target = |(index, target): &(usize, u32)| match *index < own {
                true => self.image.code.contains(target) || *target == self.image.code.end,
                false => self.starts.has(*target) && *index < own + MAX_OVERRUN,
            };
            targets.extend(self.entries(table).enumerate().take_while(is_target).map(|it| it.1).take(budget));
            budget -= targets.len();
            targets.iter().for_each(|target| self.pinned.add(*target));
            let Some(span) = table.span.map(|span| span as usize) else { return false };
            if budget == 0 {
                self.doubt(span, Reason::UnclearJump);
            }
            targets.truncate(own);
            let code = &self.unwind.spans[span].code;
            let is_inside = |target: &u32| code.start < *target && *target < code.end;
            // Otherwise it is a table of functions, or other data.
            if !targets.iter().any(|target| self.starts.has(*target) && is_inside(target))
                && (table.is_absolute || !targets.first().is_some_and(|target| self.starts.has(*target)))
            {
                return false;
            }
            // An array of functions may follow a table of pointers, and its entries are no cases.
            for &target in targets.iter().filter(|target| !table.is_absolute || !self.called.has(**target)) {
                // LLVM sends the cases that cannot happen to the end of the function.
                if target != code.end && (code.contains(&target) || !table.is_absolute) {
                    self.cases.add(target);
                }
                if !code.contains(&target) && target != code.end {
                    far_cases.push(FarCase { span, target });
                }
            }
            self.note_read(table.start, 1);
            self.facts[span].tables += 1;
            true
        });
        self.tables = tables;
        far_cases
    }

    /// Whether a table of pointers to the cases of a switch starts here.
    pub fn is_switch_table(&self, start: u32) -> bool {
        self.tables.binary_search_by_key(&start, |table| table.start).is_ok()
    }
}
