//! The short text that a span or a future can carry.

use std::fmt::{self, Write};

use ringtrace_trace::{ArgumentRole, Event};

/// The most bytes of a text that are kept.
const MAX_TEXT: usize = 80;
/// Its name among a call's arguments.
const NAME: &str = "text";
const PREFIX: usize = NAME.len() + 1;

/// A text without an allocation, laid out as the arguments of a future are.
#[derive(Clone, Copy, Debug)]
pub(super) struct ShortText {
    bytes: [u8; PREFIX + MAX_TEXT + 1],
    end: u8,
}

impl ShortText {
    /// As much of `text` as fits, up to its first NUL.
    pub(super) fn new(text: impl fmt::Display) -> Self {
        let mut short = Self { bytes: [0; _], end: PREFIX as u8 };
        short.bytes[..NAME.len()].copy_from_slice(NAME.as_bytes());
        // An error only ends the writing.
        let _ = write!(short, "{text}");
        short
    }

    pub(super) fn event(&self) -> Event<'_> {
        let value = str::from_utf8(&self.bytes[PREFIX..self.end.into()]).unwrap_or_default();
        Event::Argument { role: ArgumentRole::Parameter, name: NAME, value }
    }

    pub(super) fn as_arguments(&self) -> &str {
        str::from_utf8(&self.bytes[..=self.end.into()]).unwrap_or_default()
    }
}

impl Write for ShortText {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let room = &mut self.bytes[self.end.into()..PREFIX + MAX_TEXT];
        let fitting = &text[..text.floor_char_boundary(room.len())];
        let length = fitting.find('\0').unwrap_or(fitting.len());
        room[..length].copy_from_slice(&text.as_bytes()[..length]);
        self.end += length as u8;
        if length == text.len() { Ok(()) } else { Err(fmt::Error) }
    }
}
