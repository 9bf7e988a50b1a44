//! The page's table of names, and what it says was left out.

use ringtrace_analysis::text;
use rustc_hash::FxHashMap;

/// Some C++ and Rust names run to many kilobytes.
const MAX_CHARS: usize = 500;

#[derive(Default)]
pub(super) struct Texts {
    pub names: Vec<String>,
    numbers: FxHashMap<String, usize>,
    pub folded: Vec<String>,
    has_cut: bool,
}

impl Texts {
    /// The index of a name in `names`.
    pub fn name(&mut self, name: &str) -> usize {
        if let Some(&number) = self.numbers.get(name) {
            return number;
        }
        self.numbers.insert(name.into(), self.names.len());
        let short = self.shortened(&ringtrace_trace::with_source_name(name));
        self.names.push(short);
        self.names.len() - 1
    }

    pub fn shortened(&mut self, text: &str) -> String {
        let Some((end, _)) = text.char_indices().nth(MAX_CHARS) else { return text.into() };
        if !std::mem::replace(&mut self.has_cut, true) {
            self.folded.push(format!("Names and values are cut after {MAX_CHARS} characters."));
        }
        format!("{}…", &text[..end])
    }

    /// Keeps the first `limit` items, and says so if there were more.
    pub fn keep<T>(&mut self, items: impl IntoIterator<Item = T>, limit: usize, what: &str) -> Vec<T> {
        let mut items = items.into_iter();
        let kept = items.by_ref().take(limit).collect();
        let more = items.count();
        if more > 0 {
            let (limit, all) = (text::count(limit as u64), text::count((limit + more) as u64));
            self.folded.push(format!("Of {all} {what}, {limit} are shown."));
        }
        kept
    }
}
