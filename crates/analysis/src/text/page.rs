//! Headings, tables and hints, in colour or not.

use std::io::{self, Write};

use ringtrace_trace::with_source_name;

use super::units::{count, safe};
use super::{Block, Row, TextOptions, shortened};

const INDENT: &str = "  ";
const GAP: &str = "  ";
/// However narrow the terminal, a name gets this many characters.
const LEAST_NAME_WIDTH: usize = 30;

/// How a piece of text is set off, as the parameters of an ANSI escape.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Ink(&'static str);

impl Ink {
    pub const PLAIN: Self = Self("");
    pub const DIM: Self = Self("2");
    pub const BOLD: Self = Self("1");
    pub const TITLE: Self = Self("1;36");
    pub const GOOD: Self = Self("32");
    pub const ADVICE: Self = Self("33");
    pub const BAD: Self = Self("1;31");
}

enum Line {
    Row(Vec<String>),
    Detail(String),
    Stack(Vec<String>),
}

/// Rows under column titles. The last column is for names, and takes the rest of the line.
pub struct Table {
    /// Each with whether it is aligned to the right.
    columns: Vec<(String, bool)>,
    lines: Vec<Line>,
}

impl Table {
    /// A title that starts with `>` gives a column that is aligned to the right.
    pub fn new(titles: &[&str]) -> Self {
        let column = |title: &&str| (title.trim_start_matches('>').to_string(), title.starts_with('>'));
        Self { columns: titles.iter().map(column).collect(), lines: Vec::new() }
    }

    /// Adds a row, with a cell for each column. A column whose cells are all empty is not shown.
    pub fn row(&mut self, cells: impl IntoIterator<Item = String>) {
        let mut cells: Vec<_> = cells.into_iter().map(|cell| safe(&cell).into_owned()).collect();
        cells.resize(self.columns.len(), String::new());
        self.lines.push(Line::Row(cells));
    }

    /// Adds a remark under the last column.
    pub fn detail(&mut self, text: impl AsRef<str>) {
        self.lines.push(Line::Detail(safe(text.as_ref()).into_owned()));
    }

    /// Adds a call stack under the last column, innermost frame first.
    pub fn stack(&mut self, frames: impl IntoIterator<Item: AsRef<str>>) {
        self.lines
            .push(Line::Stack(frames.into_iter().map(|frame| safe(frame.as_ref()).into_owned()).collect()));
    }

    /// The width of each column but the last; 0 for one that is not shown.
    fn widths(&self) -> Vec<usize> {
        let mut widths = vec![0; self.columns.len().saturating_sub(1)];
        for line in &self.lines {
            if let Line::Row(cells) = line {
                widths
                    .iter_mut()
                    .zip(cells)
                    .for_each(|(width, cell)| *width = cell.chars().count().max(*width));
            }
        }
        for (width, (title, _)) in widths.iter_mut().zip(&self.columns).filter(|(width, _)| **width > 0) {
            *width = title.chars().count().max(*width);
        }
        widths
    }

    fn to_block(&self, options: &TextOptions) -> Block {
        let widths = self.widths();
        let is_shown = |column: &usize| widths.get(*column) != Some(&0);
        let shown = || (0..self.columns.len()).filter(is_shown);
        let name = |text: &str| match with_source_name(text) {
            whole if options.full_names => whole.into_owned(),
            whole => shortened(&whole).into_owned(),
        };
        let mut rows = Vec::<Row>::new();
        for line in &self.lines {
            match (line, rows.last_mut()) {
                (Line::Row(cells), _) => {
                    rows.push(Row {
                        cells: shown().map(|column| name(&cells[column])).collect(),
                        details: Vec::new(),
                    });
                }
                (Line::Detail(text), Some(row)) => row.details.push(name(text)),
                (Line::Stack(frames), Some(row)) => {
                    row.details
                        .extend(frames.iter().take(options.frames).map(|frame| name(&format!("← {frame}"))));
                    let more = frames.len().saturating_sub(options.frames) as u64;
                    row.details.extend((more > 0).then(|| format!("… {} more", count(more))));
                }
                (_, None) => {}
            }
        }
        Block::Table { columns: shown().map(|column| self.columns[column].clone()).collect(), rows }
    }

    /// The cells before the last, padded.
    fn lead<'a>(&self, widths: &[usize], cells: impl Iterator<Item = &'a String>) -> String {
        let mut lead = String::from(INDENT);
        for ((&width, cell), &(_, is_right)) in widths.iter().zip(cells).zip(&self.columns) {
            if width > 0 {
                let padding = " ".repeat(width - cell.chars().count());
                lead.extend(if is_right { [&padding, cell, GAP] } else { [cell, &padding, GAP] });
            }
        }
        lead
    }
}

/// Where a text report goes. Everything that it is given is made safe for a terminal.
pub struct Page<'a> {
    out: &'a mut dyn Write,
    options: &'a TextOptions,
    /// Whether a name was cut to fit the terminal.
    has_cut: bool,
    has_shortened: bool,
    has_sections: bool,
    /// If there is a list, everything goes there instead.
    pub(super) blocks: Option<Vec<Block>>,
}

impl<'a> Page<'a> {
    /// A page that writes to `out`.
    pub fn new(out: &'a mut dyn Write, options: &'a TextOptions) -> Self {
        Self { out, options, has_cut: false, has_shortened: false, has_sections: false, blocks: None }
    }

    /// How many rows a table should have at most.
    pub fn rows(&self) -> usize {
        self.options.rows
    }

    /// Whether it becomes data for a page that draws its own charts.
    pub(crate) fn is_data(&self) -> bool {
        self.blocks.is_some()
    }

    pub(super) fn options(&self) -> &'a TextOptions {
        self.options
    }

    pub(super) fn has_cut(&self) -> bool {
        self.has_cut
    }

    pub(super) fn has_shortened(&self) -> bool {
        self.has_shortened
    }

    /// How many frames of a stack are shown at most.
    pub fn frames(&self) -> usize {
        self.options.frames
    }

    pub(super) fn has_sections(&self) -> bool {
        self.has_sections
    }

    /// Adds a block, if that is what this page is for.
    fn keeps(&mut self, block: impl FnOnce() -> Block) -> bool {
        self.blocks.as_mut().map(|blocks| blocks.push(block())).is_some()
    }

    /// Writes one line of pieces.
    pub(super) fn inked(&mut self, pieces: &[(Ink, &str)]) -> io::Result<()> {
        if self.keeps(|| Block::Fixed { text: pieces.iter().map(|(_, text)| safe(text)).collect() }) {
            return Ok(());
        }
        for (ink, text) in pieces.iter().filter(|(_, text)| !text.is_empty()) {
            if self.options.color && *ink != Ink::PLAIN {
                write!(self.out, "\x1b[{}m{}\x1b[0m", ink.0, safe(text))?;
            } else {
                self.out.write_all(safe(text).as_bytes())?;
            }
        }
        writeln!(self.out)
    }

    /// Starts a section.
    pub fn heading(&mut self, title: &str, summary: impl AsRef<str>) -> io::Result<()> {
        let gap = if summary.as_ref().is_empty() { "" } else { GAP };
        self.has_sections = true;
        if self.keeps(|| Block::Heading { title: title.into(), summary: summary.as_ref().into() }) {
            return Ok(());
        }
        writeln!(self.out)?;
        self.inked(&[(Ink::TITLE, title), (Ink::PLAIN, gap), (Ink::PLAIN, summary.as_ref())])
    }

    /// Writes a sentence.
    pub fn line(&mut self, text: impl AsRef<str>) -> io::Result<()> {
        self.paragraph((Ink::PLAIN, INDENT), Ink::PLAIN, text.as_ref())
    }

    /// Writes a sentence that matters less.
    pub fn hint(&mut self, text: impl AsRef<str>) -> io::Result<()> {
        self.paragraph((Ink::PLAIN, INDENT), Ink::DIM, text.as_ref())
    }

    /// Writes `text` after a label, broken between words to fit the terminal.
    pub(super) fn paragraph(&mut self, label: (Ink, &str), ink: Ink, text: &str) -> io::Result<()> {
        if self.keeps(|| Block::Sentence { text: safe(text).into(), is_hint: ink == Ink::DIM }) {
            return Ok(());
        }
        let margin = " ".repeat(label.1.chars().count());
        let room = self
            .options
            .width
            .map_or(usize::MAX, |width| width.saturating_sub(margin.len()).max(LEAST_NAME_WIDTH));
        let (mut label, mut rest) = (label, text);
        while let Some((limit, _)) = rest.char_indices().nth(room) {
            let Some(end) = rest[..limit].rfind(' ').or_else(|| rest.find(' ')) else { break };
            self.inked(&[label, (ink, &rest[..end])])?;
            (label, rest) = ((Ink::PLAIN, margin.as_str()), &rest[end + 1..]);
        }
        self.inked(&[label, (ink, rest)])
    }

    /// `advice` about the command line in brackets, if the reader has one.
    pub(crate) fn flag_advice(&self, advice: &str) -> String {
        if self.options.mentions_flags { format!(" ({advice})") } else { String::new() }
    }

    /// Says how many of `total` rows did not fit under [`rows`](Self::rows), if any.
    pub fn left_out(&mut self, total: usize, what: &str) -> io::Result<()> {
        if total <= self.rows() {
            return Ok(());
        }
        let advice = self.flag_advice("--top N or --all shows more");
        self.hint(format!("… {} of {} {what} shown{advice}", count(self.rows() as u64), count(total as u64)))
    }

    /// Writes a line that ends in a name, which loses its end if the terminal is too narrow.
    pub(super) fn fitted(&mut self, lead: &[(Ink, &str)], ink: Ink, name: &str) -> io::Result<()> {
        let whole = with_source_name(name);
        let name = if self.options.full_names { whole.clone() } else { shortened(&whole) };
        self.has_shortened |= name != whole;
        let name = safe(&name);
        let used: usize = lead.iter().map(|(_, text)| text.chars().count()).sum();
        let room =
            self.options.width.map_or(usize::MAX, |width| width.saturating_sub(used).max(LEAST_NAME_WIDTH));
        let mut ends = name.char_indices().map(|(index, _)| index).skip(room - 1);
        let (shown, mark) = match (ends.next(), ends.next()) {
            (Some(end), Some(_)) => (&name[..end], "…"),
            _ => (&*name, ""),
        };
        self.has_cut |= !mark.is_empty();
        self.inked(&[lead, &[(ink, shown), (Ink::DIM, mark)]].concat())
    }

    /// Writes a table, unless it has no rows.
    pub fn table(&mut self, table: &Table) -> io::Result<()> {
        let Some((last_title, _)) = table.columns.last().filter(|_| !table.lines.is_empty()) else {
            return Ok(());
        };
        let options = self.options;
        if self.keeps(|| table.to_block(options)) {
            return Ok(());
        }
        let widths = table.widths();
        let last_width = match table.columns.last() {
            Some((title, true)) => table.lines.iter().fold(title.chars().count(), |width, line| match line {
                Line::Row(cells) => cells.last().map_or(0, |cell| cell.chars().count()).max(width),
                _ => width,
            }),
            _ => 0,
        };
        let aligned = |cell: &str| " ".repeat(last_width.saturating_sub(cell.chars().count())) + cell;
        let titles = table.lead(&widths, table.columns.iter().map(|(title, _)| title));
        self.inked(&[(Ink::DIM, &titles), (Ink::DIM, &aligned(last_title))])?;
        let margin = " ".repeat(titles.chars().count() + INDENT.len());
        let margin = [(Ink::PLAIN, margin.as_str())];
        for line in &table.lines {
            match line {
                Line::Row(cells) => {
                    let (lead, last) = (table.lead(&widths, cells.iter()), aligned(&cells[widths.len()]));
                    let lead = if last.is_empty() { lead.trim_end() } else { &lead };
                    self.fitted(&[(Ink::PLAIN, lead)], Ink::PLAIN, &last)?;
                }
                Line::Detail(text) => self.fitted(&margin, Ink::DIM, text)?,
                Line::Stack(frames) => {
                    for frame in frames.iter().take(self.options.frames) {
                        self.fitted(&margin, Ink::DIM, &format!("← {frame}"))?;
                    }
                    if frames.len() > self.options.frames {
                        let more = count((frames.len() - self.options.frames) as u64);
                        let advice = self.flag_advice("--frames N");
                        self.inked(&[margin[0], (Ink::DIM, &format!("… {more} more{advice}"))])?;
                    }
                }
            }
        }
        Ok(())
    }
}
