//! What can be told from a program's files, without running it.

mod linkage;
mod obstacle;
mod search;

use std::collections::HashSet;
use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use linkage::Linkage;

use crate::elf::open_regular;

/// The kernel reads this much of a script to find its interpreter.
const SCRIPT_LINE_BYTES: u64 = 256;
/// The kernel follows no more scripts than this.
const MAX_INTERPRETERS: usize = 5;
const MAX_LIBRARIES: usize = 2048;

/// What a program would mean for a recording.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Program {
    /// Why the shared library cannot get into it, and what to do about that, as one or two sentences.
    pub obstacle: Option<String>,
    /// Whether it could make call events. It is also true when that cannot be told.
    ///
    /// Only the program and the libraries that it needs are looked at, and not what it may load later.
    pub could_make_calls: bool,
    /// Whether the program itself could start others. It is also true when that cannot be told.
    pub could_start_programs: bool,
    /// Whether the kernel starts it without a loader.
    pub is_static: bool,
}

/// Examines a program, or the interpreter of a script. A bare name is looked up in `PATH`.
pub fn examine(program: &Path) -> Program {
    let Some((path, is_script)) = executable(program) else {
        return Program {
            obstacle: None,
            could_make_calls: true,
            could_start_programs: true,
            is_static: false,
        };
    };
    let linkage = Linkage::read(&path);
    let why = obstacle::privileges(&path).or_else(|| obstacle::linkage(linkage.as_deref()?));
    let subject = match is_script {
        true => format!("`{}` is run by `{}`, which", program.display(), path.display()),
        false => format!("`{}`", program.display()),
    };
    Program {
        obstacle: why.map(|why| format!("{subject} {why}")),
        could_make_calls: makes_no_calls(&path).is_none(),
        could_start_programs: linkage.as_ref().is_none_or(|linkage| linkage.could_start_programs),
        is_static: linkage.is_some_and(|linkage| linkage.is_static),
    }
}

/// What keeps `program` from being traced, and what to do about it.
pub fn obstacle(program: &Path) -> Option<String> {
    examine(program).obstacle
}

/// The file that running `program` would run.
fn locate(program: &Path) -> Option<PathBuf> {
    if program.as_os_str().as_bytes().contains(&b'/') {
        return Some(program.into());
    }
    std::env::split_paths(&std::env::var_os("PATH")?)
        .map(|folder| folder.join(program))
        .find(|path| path.metadata().is_ok_and(|status| status.is_file() && status.mode() & 0o111 != 0))
}

/// The file at the end of the `#!` lines, and whether there were any.
fn executable(program: &Path) -> Option<(PathBuf, bool)> {
    let mut path = locate(program)?;
    for depth in 0..=MAX_INTERPRETERS {
        let mut start = Vec::new();
        // A setuid program is often one that can be run but not read.
        _ = open_regular(&path).map(|file| file.take(SCRIPT_LINE_BYTES).read_to_end(&mut start));
        match start.strip_prefix(b"#!") {
            Some(line) => path = locate(interpreter(line)?)?,
            None => return Some((path, depth > 0)),
        }
    }
    None
}

/// The program that a `#!` line names. For `env`, that is the one that `env` would run.
fn interpreter(text: &[u8]) -> Option<&Path> {
    let line = text.split(|&byte| byte == b'\n').next()?;
    let mut words = line.split(|byte| b" \t".contains(byte)).filter(|word| !word.is_empty());
    let mut word = words.next()?;
    if word.ends_with(b"/env") {
        // Any other option of `env` may take a value, which would be mistaken for the program.
        word = words.find(|word| *word != b"-S" && !word.contains(&b'=')).filter(|word| word[0] != b'-')?;
    }
    Some(Path::new(OsStr::from_bytes(word)))
}

/// Gives `Some` only if the program and all that it needs were read, and none of them can make calls.
fn makes_no_calls(program: &Path) -> Option<()> {
    let program = program.canonicalize().ok()?;
    let mut search = search::Search::new(&program, Linkage::read(&program)?);
    let (mut waiting, mut seen) = (std::collections::VecDeque::from([program]), HashSet::new());
    // The loader also goes breadth first, and looks for each name once.
    while let Some(path) = waiting.pop_front() {
        let image = Linkage::read(&path).filter(|image| !image.could_make_calls)?;
        for name in &image.needed {
            if seen.insert(name.clone()) {
                waiting.push_back(search.find(name, &path, &image).filter(|_| seen.len() < MAX_LIBRARIES)?);
            }
        }
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scripts_first_line_names_its_interpreter() {
        for (line, expected) in [
            ("/bin/sh\necho", Some("/bin/sh")),
            (" \t/bin/sh -e\n", Some("/bin/sh")),
            ("/usr/bin/env python3\n", Some("python3")),
            ("/usr/bin/env -S A=1 mono --debug\n", Some("mono")),
            ("/usr/bin/env -S -u NAME mono\n", None),
            ("/usr/bin/env\nmono", None),
            ("\n/bin/sh", None),
        ] {
            assert_eq!(interpreter(line.as_bytes()), expected.map(Path::new), "{line}");
        }
    }
}
