//! Coverage as text: totals for each assembly and class, and the methods that never ran.

use std::io::{self, Write};

use ringtrace_analysis::text::{percent, safe};

use super::data::{Assembly, Totals};

pub(super) fn write(out: &mut dyn Write, assemblies: &[Assembly]) -> io::Result<()> {
    writeln!(out, "Coverage")?;
    row(out, ["covered", "statements", "methods", "full", "partial"].map(String::from), "name")?;
    for assembly in assemblies {
        row(out, cells(&Totals::of(assembly.methods.values())), &format!("[{}]", assembly.name))?;
        for (class, methods) in assembly.classes() {
            row(out, cells(&Totals::of(methods)), &format!("  {class}"))?;
        }
    }
    let methods = || assemblies.iter().flat_map(|assembly| assembly.methods.values());
    row(out, cells(&Totals::of(methods())), "total")?;

    let mut unrun = methods().filter(|method| !method.statements.is_empty() && !method.has_run()).peekable();
    if unrun.peek().is_some() {
        writeln!(out, "\nMethods that never ran")?;
    }
    for method in unrun {
        let place = method.placed_statements().next().map(|first| format!("  {}:{}", first.file, first.line));
        writeln!(
            out,
            "  {}",
            safe(&format!("{}:{}{}", method.class, method.name, place.unwrap_or_default()))
        )?;
    }
    Ok(())
}

fn cells(totals: &Totals) -> [String; 5] {
    let (run, all) = (totals.statements_run as u64, totals.statements as u64);
    [
        if all == 0 { "-".into() } else { percent(run, all) },
        format!("{run}/{all}"),
        totals.methods.to_string(),
        totals.full.to_string(),
        totals.partial.to_string(),
    ]
}

fn row(
    out: &mut dyn Write,
    [share, statements, methods, full, partial]: [String; 5],
    name: &str,
) -> io::Result<()> {
    writeln!(out, "{share:>9} {statements:>15} {methods:>8} {full:>7} {partial:>7}  {}", safe(name))
}
