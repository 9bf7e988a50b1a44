//! The source lines of a method.

use std::fs;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

/// A trace may name any file, and this is no way to read the others.
const ENDINGS: [&str; 20] = [
    "c", "h", "cc", "cpp", "cxx", "c++", "hh", "hpp", "hxx", "inl", "ipp", "tcc", "inc", "s", "rs", "cs",
    "fs", "vb", "zig", "m",
];
const MAX_BYTES: u64 = 32 << 20;
const LINES_BEFORE: usize = 3;
const LINES: usize = 200;
const MAX_CHARS: usize = 300;

/// The lines from just before `line` on. A relative path starts from the current folder.
pub fn listing(file: &str, line: u32) -> Result<Value> {
    ensure!(!file.is_empty() && line > 0, "The trace does not say where its source is.");
    let path = fs::canonicalize(file).with_context(|| format!("{file} is not at hand"))?;
    let is_source =
        path.extension().is_some_and(|ending| ENDINGS.iter().any(|it| ending.eq_ignore_ascii_case(it)));
    let about = fs::metadata(&path)?;
    ensure!(is_source && about.is_file(), "{file} is not shown, since it is no source file.");
    ensure!(about.len() <= MAX_BYTES, "{file} is not shown, since it has over {} MiB.", MAX_BYTES >> 20);
    let bytes = fs::read(&path).with_context(|| format!("{file} cannot be read"))?;
    let (text, skipped) = (String::from_utf8_lossy(&bytes), (line as usize - 1).saturating_sub(LINES_BEFORE));
    let lines =
        text.lines().skip(skipped).take(LINES).map(|it| it.chars().take(MAX_CHARS).collect::<String>());
    Ok(json!({"first": skipped + 1, "lines": lines.collect::<Value>()}))
}
