//! Profiles from and to files.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use ringtrace_mono_formats::aot::{MAX_FILE_SIZE, Profile, is_aotprofile};

use super::show::summary;
use crate::{output, terminal};

/// Reads to the end, but not far into something that is no profile or is too large for one.
pub fn read_bytes(mut input: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    input.by_ref().take(16).read_to_end(&mut bytes)?;
    if is_aotprofile(&bytes) {
        input.take(MAX_FILE_SIZE as u64).read_to_end(&mut bytes)?;
    }
    Ok(bytes)
}

pub fn read(path: &Path) -> anyhow::Result<Profile> {
    let bytes = if path == "-" { read_bytes(io::stdin()) } else { File::open(path).and_then(read_bytes) };
    let profile = bytes.map_err(anyhow::Error::from).and_then(|bytes| Ok(Profile::parse(&bytes)?));
    profile.with_context(|| format!("cannot read {}", path.display()))
}

#[derive(clap::Args)]
pub struct Output {
    /// The profile to write, which may be one of the inputs; `-` is standard output
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
}

impl Output {
    pub fn write(&self, profile: &Profile) -> anyhow::Result<()> {
        let is_stdout = self.output == Path::new("-");
        ensure!(
            !(is_stdout && io::stdout().is_terminal()),
            "a profile is binary: give -o a file, or redirect standard output"
        );
        output::write(&self.output, &profile.to_bytes())?;
        if !is_stdout {
            terminal::note(format_args!("wrote {}: {}", self.output.display(), summary(profile)));
        }
        Ok(())
    }
}
