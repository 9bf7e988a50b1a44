//! Commas, quotes and backslashes in option lists.

use crate::Error;

/// The longest option list, in bytes.
const MAX_LENGTH: usize = 128 << 10;

/// Text that forgets its unquoted spaces at either end.
#[derive(Default)]
struct Piece {
    text: String,
    kept: usize,
}

impl Piece {
    fn push(&mut self, c: char, is_literal: bool) {
        if is_literal || !c.is_whitespace() {
            self.text.push(c);
            self.kept = self.text.len();
        } else if self.kept > 0 {
            self.text.push(c);
        }
    }

    fn take(&mut self) -> String {
        let Self { mut text, kept } = std::mem::take(self);
        text.truncate(kept);
        text
    }
}

/// Splits `a,b=1,c="x,y"` into names and values. Empty items are passed over.
pub fn split_options(text: &str) -> Result<Vec<(String, Option<String>)>, Error> {
    if text.len() > MAX_LENGTH {
        return Err(Error::option(format!("the options are longer than {MAX_LENGTH} bytes")));
    }
    let mut items = Vec::new();
    let (mut name, mut piece, mut quote) = (None, Piece::default(), None);
    let mut end_item = |name: Option<String>, last: String| match name {
        Some(name) => items.push((name, Some(last))),
        None if last.is_empty() => {}
        None => items.push((last, None)),
    };
    let mut chars = text.trim_start_matches('\u{feff}').chars();
    while let Some(c) = chars.next() {
        match (c, quote) {
            ('\\', _) => match chars.next() {
                Some(escaped) => piece.push(escaped, true),
                None => return Err(Error::option(format!("the options `{text}` end in a lone backslash"))),
            },
            (_, Some(open)) if c == open => quote = None,
            (_, Some(_)) => piece.push(c, true),
            ('"' | '\'', None) => quote = Some(c),
            ('=', None) if name.is_none() => name = Some(piece.take()),
            (',', None) => end_item(name.take(), piece.take()),
            _ => piece.push(c, false),
        }
    }
    if let Some(open) = quote {
        return Err(Error::option(format!("the options `{text}` lack a closing {open}")));
    }
    end_item(name, piece.take());
    Ok(items)
}

/// Spells `value` so that [`split_options`] gives it back.
pub fn quote_option(value: &str) -> String {
    if !value.contains(|c: char| c.is_whitespace() || ",\"'\\".contains(c)) {
        return value.into();
    }
    format!("\"{}\"", value.replace('\\', "\\\\").replace('"', "\\\""))
}
