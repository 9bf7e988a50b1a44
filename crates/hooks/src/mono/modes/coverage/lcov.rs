//! LCOV trace files, for `genhtml` and most coverage services.

use std::collections::BTreeMap;
use std::io::{self, Write};

use super::data::Assembly;

#[derive(Default)]
struct SourceFile {
    /// The first line and the calls of each function, by name.
    functions: BTreeMap<String, (u32, u64)>,
    lines: BTreeMap<u32, u64>,
}

pub(super) fn write(out: &mut dyn Write, assemblies: &[Assembly]) -> io::Result<()> {
    let mut files = BTreeMap::<&str, SourceFile>::new();
    for assembly in assemblies {
        // A line counts as often as its busiest statement; a file in two assemblies, for both.
        let mut lines = BTreeMap::<_, u64>::new();
        for method in assembly.methods.values() {
            for statement in method.placed_statements() {
                let count = lines.entry((&*statement.file, statement.line)).or_default();
                *count = statement.count.max(*count);
            }
            if let Some(first) = method.placed_statements().next() {
                // A comma would end the name.
                let name = one_line(&format!("{}:{}", method.class, method.name)).replace(',', ";");
                let functions = &mut files.entry(&first.file).or_default().functions;
                functions.entry(name).or_insert((first.line, 0)).1 += first.count;
            }
        }
        for ((file, line), count) in lines {
            *files.entry(file).or_default().lines.entry(line).or_default() += count;
        }
    }

    for (path, SourceFile { functions, lines }) in files {
        writeln!(out, "TN:\nSF:{}", one_line(path))?;
        functions.iter().try_for_each(|(name, (line, _))| writeln!(out, "FN:{line},{name}"))?;
        functions.iter().try_for_each(|(name, (_, calls))| writeln!(out, "FNDA:{calls},{name}"))?;
        let called = functions.values().filter(|(_, calls)| *calls > 0).count();
        writeln!(out, "FNF:{}\nFNH:{called}", functions.len())?;
        lines.iter().try_for_each(|(line, count)| writeln!(out, "DA:{line},{count}"))?;
        let run = lines.values().filter(|count| **count > 0).count();
        writeln!(out, "LF:{}\nLH:{run}\nend_of_record", lines.len())?;
    }
    Ok(())
}

fn one_line(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}
