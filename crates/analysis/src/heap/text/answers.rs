//! The lines that leak, that grow blocks step by step, and that bring on collections.

use std::cmp::Reverse;
use std::io;

use super::{Text, add_callers};
use crate::text::{Page, Table, bytes, count, duration, percent};

/// A few reallocations are just how a vector grows.
const LEAST_GROWN: u64 = 10;

impl Text<'_> {
    pub(super) fn suspects(&self, page: &mut Page<'_>) -> io::Result<()> {
        let suspects = &self.heap.suspects;
        if suspects.is_empty() {
            return Ok(());
        }
        page.heading("Suspects", format!("lines whose live bytes keep growing{}", self.doubt()))?;
        let mut table = Table::new(&[">growth", ">in", "line"]);
        for suspect in suspects.iter().take(page.rows()) {
            table.row([
                self.bytes(suspect.growth_bytes),
                duration(suspect.duration_ns),
                suspect.origin.label(),
            ]);
            add_callers(&mut table, &suspect.origin.stack, usize::MAX);
        }
        page.table(&table)?;
        page.left_out(suspects.len(), "suspects")
    }

    pub(super) fn grown(&self, page: &mut Page<'_>) -> io::Result<()> {
        let mut lines: Vec<_> =
            self.heap.lines.iter().filter(|line| line.grown_count >= LEAST_GROWN).collect();
        if lines.is_empty() {
            return Ok(());
        }
        lines.sort_by_key(|line| Reverse((line.grown_count, line.moved_bytes)));
        page.heading("Blocks that grow by realloc", "reserving their room would spare these")?;
        let mut table = Table::new(&[">times", ">moved", "line"]);
        for line in lines.iter().take(page.rows()) {
            table.row([count(line.grown_count), bytes(line.moved_bytes), line.origin.label()]);
        }
        page.table(&table)?;
        page.left_out(lines.len(), "lines")
    }

    pub(super) fn collections(&self, page: &mut Page<'_>) -> io::Result<()> {
        let tenths = |collections: f64| (collections * 10.0 + 0.5) as u64;
        let mut lines: Vec<_> = self.heap.lines.iter().filter(|line| tenths(line.collections) > 0).collect();
        if lines.is_empty() {
            return Ok(());
        }
        lines.sort_by(|a, b| b.collections.total_cmp(&a.collections));
        let total = tenths(self.heap.lines.iter().map(|line| line.collections).sum());
        page.heading(
            "What brings on the collections",
            "each is shared among the bytes that were allocated before it",
        )?;
        let mut table = Table::new(&[">collections", ">share", "line"]);
        for line in lines.iter().take(page.rows()) {
            table.row([
                format!("~{:.1}", line.collections),
                percent(tenths(line.collections), total),
                line.origin.label(),
            ]);
        }
        page.table(&table)?;
        page.left_out(lines.len(), "lines")
    }
}
