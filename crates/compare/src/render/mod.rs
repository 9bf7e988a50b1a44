//! A comparison as a table, JSON, Markdown, a flame graph or Bencher's JSON.

mod bencher;
mod flame;
mod markdown;
mod suite;
mod wording;

use std::io::{self, Write};

pub use bencher::write_bencher;
pub use flame::write_flame_graph;
pub use markdown::write_markdown;
use ringtrace_analysis::TextOptions;
use ringtrace_analysis::text::{Page, Table, safe};
use serde::Serialize;
pub use suite::{Outcome, Suite};

use crate::comparison::{Comparison, Finding};

/// Writes every finding, uncut.
pub fn write_json(out: &mut dyn Write, comparison: &Comparison) -> io::Result<()> {
    #[derive(Serialize)]
    struct Versioned<'a> {
        schema: u32,
        #[serde(flatten)]
        comparison: &'a Comparison,
    }
    serde_json::to_writer_pretty(&mut *out, &Versioned { schema: 1, comparison })?;
    writeln!(out)
}

/// Writes the most telling findings, the totals, and last the verdict.
pub fn write_table(out: &mut dyn Write, comparison: &Comparison, color: bool) -> io::Result<()> {
    let (shown, left_out) = wording::shortlist(comparison);
    let options = TextOptions { color, ..TextOptions::default() };
    let mut page = Page::new(out, &options);
    let table = |findings: &[&Finding]| {
        let mut table = Table::new(&["status", "measure", ">base", ">new", "change", "name"]);
        for finding in findings {
            let [status, measure, base, new, change] = wording::cells(finding);
            table.row([status, measure, base, new, change, finding.name.to_string()]);
            for (words, name) in wording::details(finding) {
                table.detail(format!("{words} {name}").trim_end());
            }
        }
        table
    };
    page.table(&table(&shown))?;
    for line in left_out.into_iter().chain(wording::effort(comparison)) {
        page.hint(&line)?;
    }
    let (verdict, name, rest) = wording::headline(comparison);
    writeln!(out, "\n{verdict}: {}{rest}", safe(name))
}
