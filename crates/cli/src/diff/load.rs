//! Reads one side of a comparison.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, bail, ensure};
use ringtrace_analysis::{Config, Scope, notes_of};
use ringtrace_compare::{Profile, Summary};
use ringtrace_trace::{Catalog, Ending};

use crate::{input, terminal};

/// Enough to get past the white space that a summary may start with.
const SNIFFED_BYTES: u64 = 256;

pub fn trace_or_summary(path: &Path, input: &input::Options) -> anyhow::Result<Profile> {
    either(path, input).with_context(|| format!("cannot use {}", path.display()))
}

fn either(path: &Path, input: &input::Options) -> anyhow::Result<Profile> {
    let is_stdin = path == Path::new("-");
    let mut source: Box<dyn Read> =
        if is_stdin { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut bytes = Vec::new();
    source.by_ref().take(SNIFFED_BYTES).read_to_end(&mut bytes)?;
    if Summary::is_summary(&bytes) {
        ensure!(!input.selects(), "selectors need a trace, and this is a saved summary");
        let limit = Summary::MAX_FILE_SIZE;
        source.take(limit).read_to_end(&mut bytes)?;
        ensure!(bytes.len() as u64 <= limit, "a summary can be at most {} MiB", limit >> 20);
        return Ok(Summary::parse(&bytes)?.into());
    }
    ensure!(!is_utf16(&bytes), "it is UTF-16 text; save it as UTF-8");
    if !is_stdin && path.is_file() {
        return successful_trace(path, input);
    }
    // A pipe cannot give its first bytes again.
    let mut copy = tempfile::NamedTempFile::new()?;
    io::copy(&mut bytes.chain(source), &mut copy)?;
    successful_trace(copy.path(), input)
}

pub fn is_utf16(bytes: &[u8]) -> bool {
    matches!(bytes, [0xff, 0xfe, ..] | [0xfe, 0xff, ..])
}

/// Reads a trace that must be whole.
pub fn trace(path: &Path, input: &input::Options) -> anyhow::Result<(Profile, Catalog)> {
    let (report, trace) = input.report(&[path.to_owned()], Config::default())?;
    Ok((Profile::new(&report, &trace.catalog)?, trace.catalog))
}

/// A run that failed early does less work, and would pass as an improvement.
fn successful_trace(path: &Path, input: &input::Options) -> anyhow::Result<Profile> {
    let (profile, catalog) = trace(path, input)?;
    notes_of(&catalog, &Scope::default(), false).iter().for_each(terminal::note);
    let pids: HashSet<_> = catalog.processes().map(|(_, process)| process.pid).collect();
    let roots = catalog.processes().map(|(_, process)| process).filter(|p| !pids.contains(&p.parent_pid));
    let roots: Vec<_> = roots.collect();
    // Of several programs that a script ran, some may be meant to fail.
    if roots.iter().all(|root| root.pid == roots[0].pid) {
        for root in roots {
            match root.ending {
                Ending::Exited(status @ 1..) => bail!("the recorded program failed with status {status}"),
                Ending::Killed(signal) => bail!("the recorded program was killed by signal {signal}"),
                _ => {}
            }
        }
    }
    Ok(profile)
}
