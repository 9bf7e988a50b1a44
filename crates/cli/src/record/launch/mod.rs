//! Starts the program with the library in place, and outlives it.

mod inherited;
mod program;
pub(super) mod signals;
mod witness;

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::process::Command;

pub use program::{adopt_orphans, spawn};

use crate::library;

const MONO_OPTION: &str = "--profile=ringtrace";

/// The program, set up to load the library and to find `record`.
pub fn command(words: &[OsString], variables: &[(&str, String)]) -> anyhow::Result<Command> {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).envs(variables.iter().cloned());
    // First, so that it stands in front of an allocator that is preloaded too.
    command.env(
        "LD_PRELOAD",
        in_front(library::folder_for_record()?.join(library::LIBRARY).as_os_str(), ":", "LD_PRELOAD"),
    );
    // Mono splits this at spaces, so the options go by `RINGTRACE`.
    command.env("MONO_ENV_OPTIONS", in_front(MONO_OPTION.as_ref(), " ", "MONO_ENV_OPTIONS"));
    Ok(command)
}

fn in_front(ours: &OsStr, separator: &str, variable: &str) -> OsString {
    let theirs = env::var_os(variable).filter(|theirs| !theirs.is_empty());
    theirs.map_or_else(|| ours.into(), |theirs| [ours, theirs.as_os_str()].join(separator.as_ref()))
}

/// The file that running `program` would run.
pub fn locate(program: &OsStr) -> Option<PathBuf> {
    if program.as_encoded_bytes().contains(&b'/') {
        return Some(program.into());
    }
    env::split_paths(&env::var_os("PATH")?).map(|folder| folder.join(program)).find(|path| path.is_file())
}
