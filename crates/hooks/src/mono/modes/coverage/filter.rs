//! `covfilter-file`: which classes are covered.

use std::fs::File;
use std::io::{self, Read};

const MAX_FILE_SIZE: u64 = 4 << 20;

/// Pieces of text to look for in `[assembly]Class`.
#[derive(Default)]
pub(super) struct ClassFilter {
    wanted: Vec<String>,
    unwanted: Vec<String>,
}

impl ClassFilter {
    /// Adds the lines of a file.
    pub(super) fn read(&mut self, path: &str) -> Result<(), String> {
        let bytes =
            read_bytes(path).map_err(|error| format!("cannot read the filter file `{path}`: {error}"))?;
        self.add(path, &bytes)
    }

    /// Adds the lines in `bytes`, which are those of the file `path`.
    pub(super) fn add(&mut self, path: &str, bytes: &[u8]) -> Result<(), String> {
        let text = decode(bytes)
            .ok_or_else(|| format!("cannot read the filter file `{path}`: it is not UTF-8 text"))?;
        for (index, line) in text.replace("\r\n", "\n").split(['\n', '\r']).enumerate() {
            // Files that were joined have byte order marks further down, too.
            let line = line.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}' || c == '\x1a');
            match line.split_at_checked(1).map(|(sign, rest)| (sign, rest.trim_start())) {
                _ if line.is_empty() => {}
                Some(("#", _)) => {}
                Some(("+", piece)) if !piece.is_empty() => self.wanted.push(piece.into()),
                Some(("-", piece)) if !piece.is_empty() => self.unwanted.push(piece.into()),
                _ => {
                    let shown: String = line.chars().take(80).flat_map(char::escape_debug).collect();
                    return Err(format!(
                        "{path}:{}: `{shown}` is none of `+TEXT`, `-TEXT` or `# COMMENT`",
                        index + 1
                    ));
                }
            }
        }
        Ok(())
    }

    /// Whether a `+` line names this assembly, which is how one of the framework gets covered.
    pub(super) fn names(&self, assembly: &str) -> bool {
        let name = format!("[{assembly}]");
        self.wanted.iter().any(|piece| piece.starts_with(&name))
    }

    pub(super) fn allows(&self, assembly: &str, class: &str) -> bool {
        let name = format!("[{assembly}]{class}");
        let any = |pieces: &[String]| pieces.iter().any(|piece| name.contains(piece));
        (self.wanted.is_empty() || any(&self.wanted)) && !any(&self.unwanted)
    }

    /// The `+` lines that are in none of these `[assembly]Class` names.
    pub(super) fn unmatched<'a>(&'a self, names: &'a [String]) -> impl Iterator<Item = &'a String> {
        self.wanted.iter().filter(|piece| !names.iter().any(|name| name.contains(*piece)))
    }
}

fn read_bytes(path: &str) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if File::open(path)?.take(MAX_FILE_SIZE + 1).read_to_end(&mut bytes)? as u64 > MAX_FILE_SIZE {
        return Err(io::Error::other(format!("it is larger than {} MiB", MAX_FILE_SIZE >> 20)));
    }
    Ok(bytes)
}

/// UTF-8, or UTF-16 with its byte order mark, as Windows tools save it.
fn decode(bytes: &[u8]) -> Option<String> {
    let utf16 = |unit: fn([u8; 2]) -> u16| {
        String::from_utf16(&bytes.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>()).ok()
    };
    let text = match bytes[..] {
        [0xff, 0xfe, ..] => utf16(u16::from_le_bytes),
        [0xfe, 0xff, ..] => utf16(u16::from_be_bytes),
        _ => String::from_utf8(bytes.into()).ok(),
    };
    text.filter(|text| !text.contains('\0'))
}
