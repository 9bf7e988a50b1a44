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

#[cfg(test)]
mod tests {
    use super::*;

    fn filter(bytes: &[u8]) -> Result<ClassFilter, String> {
        let mut filter = ClassFilter::default();
        filter.add("rules", bytes).map(|()| filter)
    }

    #[test]
    fn a_class_needs_one_plus_line_and_no_minus_line() {
        let filter = filter(b"# ours\r\n+[App]\r+ Lib.\n\n-Test\n+Nowhere").unwrap();
        let classes = [("App", "Main"), ("Other", "Lib.Box"), ("App", "MainTest"), ("Other", "Main")];
        assert_eq!(
            classes.map(|(assembly, class)| filter.allows(assembly, class)),
            [true, true, false, false]
        );
        assert_eq!(["App", "Ap"].map(|assembly| filter.names(assembly)), [true, false]);
        assert_eq!(filter.unmatched(&["[App]Lib.Box".into()]).collect::<Vec<_>>(), ["Nowhere"]);
    }

    #[test]
    fn utf16_is_read_in_either_order() {
        for unit in [u16::to_le_bytes, u16::to_be_bytes] {
            let bytes: Vec<_> = "\u{feff}-Größe".encode_utf16().flat_map(unit).collect();
            assert_eq!(filter(&bytes).unwrap().unwanted, ["Größe"]);
        }
    }

    #[test]
    fn a_bad_line_is_named_by_its_number() {
        assert!(filter(b"+A\r\nB").err().unwrap().starts_with("rules:2: `B` is none of"));
        assert!(filter(b"+\0A\0").err().unwrap().contains("not UTF-8 text"));
    }
}
