//! Puts the view on the screen. Whatever comes from the trace is made safe for a terminal here.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::Line;
use ratatui::widgets::{self, Block, Borders, TableState};
use ringtrace_analysis::text::safe;

use super::tables::{Row, Table};
use super::view::View;

const CELL_WIDTH: u16 = 11;
const KEYS: &str = "↑↓ select  Tab next table  Enter callers  s sort  / filter  p pause  q quit";

pub fn draw(frame: &mut Frame<'_>, view: &View) {
    let caveat_lines = u16::from(!view.shown.caveat.is_empty());
    let heights =
        [Constraint::Length(1), Constraint::Length(caveat_lines), Constraint::Fill(1), Constraint::Length(1)];
    let [headline, caveat, body, footer] = Layout::vertical(heights).areas(frame.area());
    let state = if view.waiting.is_some() { "PAUSED  " } else { "" };
    frame.render_widget(Line::from(format!("{state}{}", safe(&view.shown.headline))).bold(), headline);
    frame.render_widget(Line::from(safe(&view.shown.caveat)), caveat);
    let footer_text = match (view.is_typing, view.filter.as_str()) {
        (true, filter) => format!("filter: {filter}_  (Enter keeps it, Esc clears it)"),
        (false, "") => KEYS.into(),
        (false, filter) => format!("filter: {filter}  {KEYS}"),
    };
    frame.render_widget(Line::from(footer_text).dim(), footer);

    let tables = &view.shown.tables;
    if let Some(row) = &view.opened {
        return callers(frame, body, row);
    } else if tables.is_empty() {
        return frame.render_widget(Line::from("Nothing has been recorded yet."), body);
    }
    let share = |index| Constraint::Fill(if index == view.focus { 2 } else { 1 });
    let areas = Layout::vertical((0..tables.len()).map(share)).split(body);
    tables
        .iter()
        .zip(&*areas)
        .enumerate()
        .for_each(|(index, (it, &area))| table(frame, area, view, it, index == view.focus));
}

fn line<'a>(figures: impl Iterator<Item = String>, name: &'a str) -> widgets::Row<'a> {
    widgets::Row::new(
        figures.map(|figure| Line::from(figure).right_aligned()).chain([Line::from(safe(name))]),
    )
}

fn widths(figures: usize) -> impl Iterator<Item = Constraint> {
    std::iter::repeat_n(Constraint::Length(CELL_WIDTH), figures).chain([Constraint::Fill(1)])
}

fn titled(title: String) -> Block<'static> {
    Block::new().borders(Borders::TOP).title(Line::from(format!(" {title} ")).bold())
}

fn table(frame: &mut Frame<'_>, area: Rect, view: &View, table: &Table, has_focus: bool) {
    let (choice, rows) = (view.choice(table), view.rows(table));
    let titles = table
        .columns
        .iter()
        .enumerate()
        .map(|(index, title)| format!("{}{title}", if index == choice.sort { "▼" } else { "" }));
    let selected = choice.selected.min(rows.len().saturating_sub(1));
    let lines = rows
        .iter()
        .take(selected + usize::from(area.height))
        .map(|row| line(row.cells.iter().map(|cell| cell.1.clone()), &row.name));
    let widget = widgets::Table::new(lines, widths(table.columns.len()))
        .header(line(titles, "").dim())
        .block(titled(table.title.into()))
        .row_highlight_style(Style::new().reversed());
    frame.render_stateful_widget(
        widget,
        area,
        &mut TableState::new().with_selected(has_focus.then_some(selected)),
    );
}

fn callers(frame: &mut Frame<'_>, area: Rect, row: &Row) {
    let lines = row.callers.iter().map(|(figure, name)| line([figure.clone()].into_iter(), name));
    let none = row.callers.is_empty().then(|| line([String::new()].into_iter(), "None is known."));
    let block = titled(format!("Callers of {}; Esc goes back", safe(&row.name)));
    frame.render_widget(widgets::Table::new(lines.chain(none), widths(1)).block(block), area);
}
