//! The results of many tests or benchmarks.

use std::io::{self, Write};

use ringtrace_analysis::text::safe;
use serde_json::json;

use super::markdown::{code, write_findings};
use super::{wording, write_table};
use crate::comparison::{Comparison, Verdict};

/// Of the cases that regress, so many are shown with their findings.
const DETAILED: usize = 5;
/// A comment on a pull request has limited room.
const MARKDOWN_ROWS: usize = 50;

/// What became of one test or benchmark.
#[derive(Debug)]
pub enum Outcome {
    /// It ran on both sides.
    Compared(Comparison),
    /// There is nothing to compare it with, for this reason.
    Skipped(&'static str),
    /// It cannot be compared, for this reason.
    Failed(String),
}

impl Outcome {
    /// A word, the name that it is about if any, and the rest of the sentence.
    fn headline(&self) -> (&'static str, &str, String) {
        match self {
            Self::Compared(it) if it.verdict == Verdict::Unchanged => ("unchanged", "", String::new()),
            Self::Compared(comparison) => wording::headline(comparison),
            Self::Skipped(why) => ("skipped", "", (*why).into()),
            Self::Failed(_) => ("failed", "", String::new()),
        }
    }

    /// Writes one line about it.
    pub fn write_line(&self, out: &mut dyn Write, name: &str) -> io::Result<()> {
        let (word, cause, rest) = self.headline();
        let colon = if rest.is_empty() { "" } else { ": " };
        writeln!(out, "{word:<13}{}{colon}{}{rest}", safe(name), safe(cause))
    }
}

/// Outcomes, each with its name.
#[derive(Debug, Default)]
pub struct Suite(pub Vec<(String, Outcome)>);

const WORDS: [&str; 6] = ["failed", "regressed", "inconclusive", "improved", "unchanged", "skipped"];

impl Suite {
    /// Those that ran on both sides.
    pub fn comparisons(&self) -> impl Iterator<Item = (&str, &Comparison)> {
        self.0
            .iter()
            .filter_map(|(name, it)| if let Outcome::Compared(it) = it { Some((&**name, it)) } else { None })
    }

    /// Those that hold for every comparison, as of a pattern that matches nothing anywhere.
    pub fn common_warnings(&self) -> impl Iterator<Item = &String> {
        let first = self.comparisons().take(1).flat_map(|(_, comparison)| &comparison.warnings);
        first
            .filter(|warning| self.comparisons().all(|(_, comparison)| comparison.warnings.contains(warning)))
    }

    fn with(&self, word: &'static str) -> impl Iterator<Item = &(String, Outcome)> {
        self.0.iter().filter(move |(_, outcome)| outcome.headline().0 == word)
    }

    /// The worst of the verdicts, or `None` if anything failed.
    pub fn verdict(&self) -> Option<Verdict> {
        let order = [Verdict::Regressed, Verdict::Inconclusive, Verdict::Improved, Verdict::Unchanged];
        let worst =
            order.into_iter().find(|&verdict| self.comparisons().any(|(_, it)| it.verdict == verdict));
        self.with("failed").next().is_none().then(|| worst.unwrap_or(Verdict::Inconclusive))
    }

    /// Its verdict, and how many there are of each.
    fn tally(&self) -> (&'static str, String) {
        let counts = WORDS.map(|word| (self.with(word).count(), word));
        let counts: Vec<_> = counts.into_iter().filter(|(count, _)| *count > 0).collect();
        let worst = counts.first().map(|(_, word)| *word).filter(|word| *word != "skipped");
        let counts: Vec<_> = counts.iter().map(|(count, word)| format!("{count} {word}")).collect();
        (worst.unwrap_or("inconclusive"), counts.join(", "))
    }

    fn regressed(&self) -> impl Iterator<Item = (&str, &Comparison)> {
        self.comparisons().filter(|(_, it)| it.verdict == Verdict::Regressed).take(DETAILED)
    }

    /// Writes the findings of what regressed, and last the verdict. The line of each outcome comes before.
    pub fn write_table(&self, out: &mut dyn Write, color: bool) -> io::Result<()> {
        for (name, comparison) in self.regressed() {
            writeln!(out, "\n{}", safe(name))?;
            write_table(out, comparison, color)?;
        }
        let (verdict, counts) = self.tally();
        writeln!(out, "\n{verdict}: {counts}")
    }

    /// Writes every outcome, uncut.
    pub fn write_json(&self, out: &mut dyn Write) -> io::Result<()> {
        let result = |(name, outcome): &(String, Outcome)| {
            let mut result = match outcome {
                Outcome::Compared(comparison) => json!(comparison),
                Outcome::Skipped(why) => json!({"verdict": "skipped", "reason": why}),
                Outcome::Failed(why) => json!({"verdict": "failed", "reason": why}),
            };
            result["name"] = json!(name);
            result
        };
        let results: Vec<_> = self.0.iter().map(result).collect();
        serde_json::to_writer_pretty(
            &mut *out,
            &json!({"schema": 1, "verdict": self.tally().0, "results": results}),
        )?;
        writeln!(out)
    }

    /// Writes the verdict, the outcomes that are of interest, and the findings of what regressed.
    pub fn write_markdown(&self, out: &mut dyn Write) -> io::Result<()> {
        let (verdict, counts) = self.tally();
        writeln!(out, "### ringtrace: {verdict}\n\n{counts}\n")?;
        let mut notable = WORDS[..4].iter().flat_map(|word| self.with(word));
        for (name, outcome) in notable.by_ref().take(MARKDOWN_ROWS) {
            let (word, cause, rest) = outcome.headline();
            writeln!(
                out,
                "- {word}: {}{}{}{rest}",
                code(name),
                if rest.is_empty() { "" } else { ": " },
                code(cause)
            )?;
        }
        if let more @ 1.. = notable.count() {
            writeln!(out, "- and {more} more")?;
        }
        for (name, comparison) in self.regressed() {
            writeln!(out, "\n#### {}\n", code(name))?;
            write_findings(out, comparison)?;
        }
        Ok(())
    }
}
