//! The sections of the text report as data, for a page to lay out.

use serde::Serialize;

use super::{Page, TextOptions, write_section};
use crate::{Report, Section};

/// A piece of a section.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Block {
    Heading {
        title: String,
        summary: String,
    },
    Sentence {
        text: String,
        is_hint: bool,
    },
    /// A line that is laid out with spaces.
    Fixed {
        text: String,
    },
    /// Each column has its title, and whether it is aligned to the right.
    Table {
        columns: Vec<(String, bool)>,
        rows: Vec<Row>,
    },
}

/// A row of a table.
#[derive(Clone, Debug, Serialize)]
pub struct Row {
    /// One for each column.
    pub cells: Vec<String>,
    /// The lines under the last.
    pub details: Vec<String>,
}

/// What the text report would say in a section.
pub fn blocks_of(report: &Report, section: Section, options: &TextOptions) -> Vec<Block> {
    let mut nowhere = std::io::sink();
    let mut page = Page::new(&mut nowhere, options);
    page.blocks = Some(Vec::new());
    write_section(&mut page, report, section).expect("nothing is written");
    page.blocks.unwrap_or_default()
}
