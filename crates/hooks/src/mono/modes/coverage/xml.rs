//! The XML of Mono's own coverage profiler.

use std::fmt;
use std::io::{self, Write};

use super::data::{Assembly, Totals};

pub(super) fn write(out: &mut dyn Write, assemblies: &[Assembly]) -> io::Result<()> {
    let totals = |Totals { methods, full, partial, .. }| {
        format!(r#"method-count="{methods}" full="{full}" partial="{partial}""#)
    };
    writeln!(out, "<?xml version=\"1.0\"?>\n<coverage version=\"0.3\">")?;
    for assembly in assemblies {
        writeln!(
            out,
            "\t<assembly name=\"{}\" guid=\"{}\" filename=\"{}\" {}/>",
            Escaped(&assembly.name),
            Escaped(&assembly.guid),
            Escaped(&assembly.file),
            totals(Totals::of(assembly.methods.values())),
        )?;
        for (class, methods) in assembly.classes() {
            writeln!(out, "\t<class name=\"{}\" {}/>", Escaped(class), totals(Totals::of(methods)))?;
        }
    }
    for assembly in assemblies {
        for (token, method) in &assembly.methods {
            writeln!(
                out,
                "\t<method assembly=\"{}\" class=\"{}\" name=\"{}\" filename=\"{}\" token=\"{token}\">",
                Escaped(&assembly.name),
                Escaped(&method.metadata_class),
                Escaped(&method.name),
                Escaped(method.placed_statements().next().map_or("", |first| &first.file)),
            )?;
            for (offset, statement) in &method.statements {
                writeln!(
                    out,
                    "\t\t<statement offset=\"{offset}\" counter=\"{}\" line=\"{}\" column=\"{}\"/>",
                    statement.count, statement.line, statement.column,
                )?;
            }
            writeln!(out, "\t</method>")?;
        }
    }
    writeln!(out, "</coverage>")
}

/// The value of an attribute. Characters that XML 1.0 has no way to spell are replaced.
struct Escaped<'a>(&'a str);

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|c| match c {
            '&' => f.write_str("&amp;"),
            '<' => f.write_str("&lt;"),
            '>' => f.write_str("&gt;"),
            '"' => f.write_str("&quot;"),
            '\t' | '\n' | '\r' => write!(f, "&#{};", u32::from(c)),
            '\0'..' ' | '\u{fffe}' | '\u{ffff}' => f.write_str("\u{fffd}"),
            _ => fmt::Write::write_char(f, c),
        })
    }
}
