//! Which methods are recorded or shown.

use super::vocabulary::{Given, Vocabulary};
use crate::Error;

/// Patterns on method and image names.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Filter {
    /// If there are any, a method must match one.
    pub include: Vec<String>,
    /// A method must match none.
    pub exclude: Vec<String>,
}

impl Filter {
    /// Parses an option list that may hold only `include` and `exclude`.
    pub fn parse(text: &str) -> Result<Self, Error> {
        const VOCABULARY: Vocabulary<'_, Filter> =
            Vocabulary::new(&[("include", Filter::add_include), ("exclude", Filter::add_exclude)])
                .refusing_with(|name, _| {
                    Error::option(format!(
                        "a filter takes only `include=GLOB` and `exclude=GLOB`, not `{name:.80}`"
                    ))
                });
        let mut filter = Self::default();
        VOCABULARY.apply(&mut filter, text).map(|()| filter)
    }

    pub(super) fn add_include(&mut self, given: Given<'_>) -> Result<(), String> {
        given.needed("my_crate::*").map(|glob| push_new(&mut self.include, glob))
    }

    pub(super) fn add_exclude(&mut self, given: Given<'_>) -> Result<(), String> {
        given.needed("mscorlib").map(|glob| push_new(&mut self.exclude, glob))
    }

    /// Whether it lets everything through.
    pub fn is_empty(&self) -> bool {
        self.include.is_empty() && self.exclude.is_empty()
    }

    /// Whether the method `name` of `image` passes.
    pub fn allows(&self, name: &str, image: &str) -> bool {
        let any = |patterns: &[String]| patterns.iter().any(|pattern| Self::matches(pattern, name, image));
        (self.include.is_empty() || any(&self.include)) && !any(&self.exclude)
    }

    /// Whether `pattern` matches the image, the method's whole name, or its name without the
    /// parameter list. A pattern with a brace may match the name that a C# method has in its source.
    pub fn matches(pattern: &str, name: &str, image: &str) -> bool {
        let matches = |name: &str| {
            glob_matches(pattern, name)
                || without_parameters(name).is_some_and(|bare| glob_matches(pattern, bare))
        };
        matches(name)
            || pattern.contains('{') && matches(&crate::with_source_name(name))
            || !image.is_empty() && glob_matches(pattern, image)
    }
}

pub(super) fn push_new(list: &mut Vec<String>, value: &str) {
    if !list.iter().any(|old| old == value) {
        list.push(value.into());
    }
}

/// `ns::f` for `ns::f(int) const`, and `T:M` for `T:M (int)`.
fn without_parameters(name: &str) -> Option<&str> {
    let mut depth = 0;
    for (index, c) in name[..=name.rfind(')')?].char_indices().rev() {
        depth += i32::from(c == ')') - i32::from(c == '(');
        if depth == 0 {
            return Some(name[..index].trim_end());
        }
    }
    None
}

/// Whether `pattern` matches all of `text`: `*` is any run of characters and `?` any one.
/// Brackets and braces stand for themselves, since method names are full of them.
pub fn glob_matches(pattern: &str, text: &str) -> bool {
    let (mut pattern, mut text) = (pattern.chars(), text.chars());
    // Only the latest star is ever retried, which keeps the work quadratic at worst.
    let mut after_star = None;
    loop {
        match pattern.next() {
            Some('*') => after_star = Some((pattern.clone(), text.clone())),
            wanted => match (wanted, text.next()) {
                (None, None) => return true,
                (Some(wanted), Some(found)) if wanted == found || wanted == '?' => {}
                _ => {
                    let Some((retry_pattern, retry_text)) = &mut after_star else { return false };
                    if retry_text.next().is_none() {
                        return false;
                    }
                    (pattern, text) = (retry_pattern.clone(), retry_text.clone());
                }
            },
        }
    }
}
