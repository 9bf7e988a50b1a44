//! Markdown for a pull request.

use std::io::{self, Write};

use ringtrace_analysis::text::safe;

use super::wording;
use crate::comparison::Comparison;

/// Longer names are cut, so that a comment stays within what code hosts accept.
const MAX_NAME_CHARS: usize = 200;

/// Writes the verdict, the most telling findings and the warnings.
pub fn write_markdown(out: &mut dyn Write, comparison: &Comparison) -> io::Result<()> {
    let (verdict, name, rest) = wording::headline(comparison);
    writeln!(out, "### ringtrace: {verdict}\n\n{}{rest}\n", code(name))?;
    write_findings(out, comparison)
}

pub fn write_findings(out: &mut dyn Write, comparison: &Comparison) -> io::Result<()> {
    writeln!(out, "| Status | Measure | Base | New | Change | Name |\n|---|---|--:|--:|---|---|")?;
    let (shown, left_out) = wording::shortlist(comparison);
    for finding in shown {
        let mut cells = wording::cells(finding);
        if finding.status.fails() {
            cells[0] = format!("**{}**", cells[0]);
        }
        let mut name = code(&finding.name);
        for (words, other) in wording::details(finding) {
            name += &format!("<br>{words} {}", code(other));
        }
        // A table is split at its bars before code spans are seen.
        writeln!(out, "| {} | {} |", cells.join(" | "), name.replace('|', "\\|"))?;
    }
    for line in left_out.into_iter().chain(wording::effort(comparison)) {
        writeln!(out, "\n{line}")?;
    }
    comparison.warnings.iter().try_for_each(|warning| writeln!(out, "\nWarning: {}", code(warning)))
}

/// A code span, inside which nothing is markup, a link or a mention.
pub fn code(text: &str) -> String {
    if text.is_empty() {
        return String::new();
    }
    let mut text = safe(text).into_owned();
    if let Some((end, _)) = text.char_indices().nth(MAX_NAME_CHARS) {
        text.replace_range(end.., "...");
    }
    // Parsers disagree on whether a bar after a backslash that is itself escaped ends a cell.
    let text = text.replace("\\|", "\\ |");
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run + 1);
    let padding = if longest_run > 0 { " " } else { "" };
    format!("{fence}{padding}{text}{padding}{fence}")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::comparison::{Finding, Status};
    use crate::metric::Metric;
    use crate::names::Name;
    use crate::summary::Subject;

    #[test]
    fn a_name_stays_inside_its_cell_and_its_span() {
        let name = Subject::Method(Name::new("List`1|``<img>\n# x", ""));
        let finding = Finding::new(&name, Metric::Calls, [100, 105], Status::Regressed);
        let mut out = Vec::new();
        write_markdown(&mut out, &Comparison::new(vec![finding], Vec::new(), None)).unwrap();
        let row = r"| **regressed** | calls | 100 | 105 | +5.0% | ``` List`1\|``<img>\n# x ``` |";
        let text = String::from_utf8(out).unwrap();
        assert!(text.lines().any(|line| line == row), "{text}");
    }
}
