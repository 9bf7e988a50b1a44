//! Profiles from and to files.

use std::fs::{self, File, Permissions};
use std::io::{self, IsTerminal, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use ringtrace_mono_formats::aot::{MAX_FILE_SIZE, Profile, is_aotprofile};

use super::show::summary;
use crate::terminal;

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
        let bytes = profile.to_bytes();
        if self.output == Path::new("-") {
            let mut stdout = io::stdout();
            ensure!(
                !stdout.is_terminal(),
                "a profile is binary: give -o a file, or redirect standard output"
            );
            return Ok(stdout.write_all(&bytes).and_then(|()| stdout.flush())?);
        }
        let name = self.output.display();
        replace(&self.output, &bytes).with_context(|| format!("cannot write {name}"))?;
        terminal::note(format_args!("wrote {name}: {}", summary(profile)));
        Ok(())
    }
}

/// Replaces a regular file whole or not at all, since it may be an input. Anything else is
/// written in place.
fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let target = fs::canonicalize(path).ok().filter(|target| target.is_file());
    let Some((target, folder)) = target.as_deref().and_then(|target| Some((target, target.parent()?))) else {
        return fs::write(path, bytes);
    };
    let mode = File::options().write(true).open(target)?.metadata()?.permissions().mode();
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(bytes)?;
    file.as_file().set_permissions(Permissions::from_mode(mode))?;
    file.persist(target)?;
    Ok(())
}
