//! What the keys have chosen.

use std::collections::HashMap;

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::tables::{Row, Table, Tables};

const PAGE: usize = 10;

#[derive(Clone, Copy, Default)]
pub struct Choice {
    /// The column that it is sorted by.
    pub sort: usize,
    pub selected: usize,
}

#[derive(Default)]
pub struct View {
    pub shown: Tables,
    /// While it is paused: what will be shown afterwards.
    pub waiting: Option<Tables>,
    /// The index of the table that has the keys.
    pub focus: usize,
    choices: HashMap<&'static str, Choice>,
    pub filter: String,
    pub is_typing: bool,
    /// The row whose callers are open.
    pub opened: Option<Row>,
}

impl View {
    pub fn new(shown: Tables) -> Self {
        Self { shown, ..Self::default() }
    }

    pub fn update(&mut self, tables: Tables) {
        *self.waiting.as_mut().unwrap_or(&mut self.shown) = tables;
        let rows = self.shown.tables.get(self.focus).map_or(&[][..], |table| &table.rows);
        if let Some(opened) = &mut self.opened {
            rows.iter().rfind(|row| row.name == opened.name).inspect(|row| opened.clone_from(row));
        }
    }

    pub fn choice(&self, table: &Table) -> Choice {
        self.choices.get(table.title).copied().unwrap_or_default()
    }

    /// Those that pass the filter, the largest first.
    pub fn rows<'a>(&self, table: &'a Table) -> Vec<&'a Row> {
        let (filter, sort) = (self.filter.to_lowercase(), self.choice(table).sort);
        let mut rows: Vec<_> =
            table.rows.iter().filter(|row| row.name.to_lowercase().contains(&filter)).collect();
        rows.sort_by_key(|row| (std::cmp::Reverse(row.cells[sort].0), &row.name));
        rows
    }

    /// Gives whether to go on.
    pub fn press(&mut self, key: KeyEvent) -> bool {
        match key.code {
            KeyCode::Char('c') if key.modifiers.contains(KeyModifiers::CONTROL) => return false,
            KeyCode::Char(letter) if self.is_typing => self.filter.push(letter),
            KeyCode::Backspace if self.is_typing => _ = self.filter.pop(),
            KeyCode::Enter if self.is_typing => self.is_typing = false,
            KeyCode::Esc | KeyCode::Enter | KeyCode::Left if self.opened.is_some() => self.opened = None,
            KeyCode::Esc => (self.filter, self.is_typing) = Default::default(),
            KeyCode::Char('q') => return false,
            KeyCode::Char('/') => (self.filter, self.is_typing) = (String::new(), true),
            KeyCode::Char('p' | ' ') => match self.waiting.take() {
                Some(tables) => self.update(tables),
                None => self.waiting = Some(self.shown.clone()),
            },
            code if self.opened.is_none() => self.press_in_table(code),
            _ => {}
        }
        true
    }

    fn press_in_table(&mut self, code: KeyCode) {
        let (tables, mut focus, mut opened) = (&self.shown.tables, self.focus, None);
        let Some(table) = tables.get(focus) else { return };
        let (rows, mut choice) = (self.rows(table), self.choice(table));
        let last = rows.len().saturating_sub(1);
        choice.selected = choice.selected.min(last);
        match code {
            KeyCode::Tab => focus = (focus + 1) % tables.len(),
            KeyCode::BackTab => focus = (focus + tables.len() - 1) % tables.len(),
            KeyCode::Char('s') => {
                choice = Choice { sort: (choice.sort + 1) % table.columns.len(), selected: 0 }
            }
            KeyCode::Down | KeyCode::Char('j') => choice.selected = last.min(choice.selected + 1),
            KeyCode::Up | KeyCode::Char('k') => choice.selected = choice.selected.saturating_sub(1),
            KeyCode::PageDown => choice.selected = last.min(choice.selected + PAGE),
            KeyCode::PageUp => choice.selected = choice.selected.saturating_sub(PAGE),
            KeyCode::Home => choice.selected = 0,
            KeyCode::Enter | KeyCode::Right => opened = rows.get(choice.selected).map(|&row| row.clone()),
            _ => {}
        }
        self.choices.insert(table.title, choice);
        (self.focus, self.opened) = (focus, opened);
    }
}
