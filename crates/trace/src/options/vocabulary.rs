//! The one loop over a list of options. Whoever takes options gives it a table.

use super::split::split_options;
use crate::Error;

/// Stores an option in a `T`, or says what is wrong with its value.
pub type Setter<T> = fn(&mut T, Given<'_>) -> Result<(), String>;

/// One option as it was typed.
#[derive(Clone, Copy, Debug)]
pub struct Given<'a> {
    /// What stands before the `=`.
    pub name: &'a str,
    /// What stands after it, or `None` if there is no `=`.
    pub value: Option<&'a str>,
}

impl<'a> Given<'a> {
    /// True, for an option that takes no value.
    pub fn flag(self) -> Result<bool, String> {
        self.value.map_or(Ok(true), |value| Err(format!("takes no value, but has `{value}`")))
    }

    /// The value of an option that needs one, such as `example`.
    pub fn needed(self, example: &str) -> Result<&'a str, String> {
        let value = self.value.filter(|value| !value.is_empty());
        value.ok_or_else(|| format!("needs a value, as in `{}={example}`", self.name))
    }

    /// The value as a TCP port.
    pub fn port(self) -> Result<u16, String> {
        let text = self.needed("7777")?;
        text.trim().parse().map_err(|_| format!("`{text}` is not a port from 0 to 65535"))
    }
}

/// The options that fill in a `T`.
pub struct Vocabulary<'a, T> {
    rows: &'a [(&'a str, Setter<T>)],
    refusal: fn(&str, &[&str]) -> Error,
}

impl<'a, T> Vocabulary<'a, T> {
    /// Takes each option's name and setter. Any other name is answered with the nearest of these.
    pub const fn new(rows: &'a [(&'a str, Setter<T>)]) -> Self {
        Self { rows, refusal: unknown_option }
    }

    /// Answers any other name with what `refusal` makes of it and the valid names.
    pub(super) const fn refusing_with(self, refusal: fn(&str, &[&str]) -> Error) -> Self {
        Self { refusal, ..self }
    }

    /// Every option's name.
    pub fn names(&self) -> Vec<&'a str> {
        self.rows.iter().map(|(name, _)| *name).collect()
    }

    /// Sets the options of a comma-separated list, in order, up to the first that is wrong.
    pub fn apply(&self, target: &mut T, text: &str) -> Result<(), Error> {
        split_options(text)?.iter().try_for_each(|(name, value)| self.set(target, name, value.as_deref()))
    }

    /// Sets one option.
    pub fn set(&self, target: &mut T, name: &str, value: Option<&str>) -> Result<(), Error> {
        let row = self.rows.iter().find(|(known, _)| *known == name);
        let (_, set) = row.ok_or_else(|| (self.refusal)(name, &self.names()))?;
        set(target, Given { name, value }).map_err(|why| Error::option(format!("option `{name}`: {why}")))
    }
}

/// The error for an option that is none of `valid`, naming the nearest that is.
pub fn unknown_option(name: &str, valid: &[&str]) -> Error {
    let name: String = name.chars().take(80).collect();
    Error::option(format!("unknown option `{name}`; the nearest is `{}`", nearest(&name, valid)))
}

/// The entry of `valid` that is most like `word`.
pub fn nearest<'a>(word: &str, valid: &[&'a str]) -> &'a str {
    let word: String = word.trim_start_matches('-').to_lowercase().chars().take(80).collect();
    let likeness =
        |name: &str| strsim::jaro_winkler(&word, name) + strsim::normalized_damerau_levenshtein(&word, name);
    valid.iter().copied().max_by(|a, b| likeness(a).total_cmp(&likeness(b))).unwrap_or("")
}
