//! Reads one side of a comparison.

use std::collections::{BTreeSet, HashSet};
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, bail, ensure};
use ringtrace_analysis::{Config, Report, Scope, notes_of};
use ringtrace_compare::{Profile, Summary};
use ringtrace_trace::{Catalog, Ending, Process};
use tempfile::NamedTempFile;

use crate::{input, terminal};

/// Enough to get past the white space that a summary may start with.
const SNIFFED_BYTES: u64 = 256;

/// A file that has been looked at, and read if it is a summary.
pub struct Opened<'a> {
    path: &'a Path,
    content: Content,
}

enum Content {
    Summary(Box<Summary>),
    Trace,
    /// A pipe cannot give its first bytes again.
    CopiedTrace(NamedTempFile),
}

impl<'a> Opened<'a> {
    pub fn new(path: &'a Path, input: &input::Options) -> anyhow::Result<Self> {
        let content = look_at(path, input).with_context(|| format!("cannot use {}", path.display()))?;
        Ok(Self { path, content })
    }

    pub fn keeps_harness(&self) -> bool {
        matches!(&self.content, Content::Summary(summary) if summary.keeps_harness())
    }

    pub fn read(self, input: &input::Options, keeps_harness: bool) -> anyhow::Result<Profile> {
        let profile = match self.content {
            Content::Summary(summary) => Ok((*summary).into()),
            Content::Trace => successful_trace(self.path, input, keeps_harness),
            Content::CopiedTrace(copy) => successful_trace(copy.path(), input, keeps_harness),
        };
        profile.with_context(|| format!("cannot use {}", self.path.display()))
    }
}

fn look_at(path: &Path, input: &input::Options) -> anyhow::Result<Content> {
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
        return Ok(Content::Summary(Summary::parse(&bytes)?.into()));
    }
    ensure!(!is_utf16(&bytes), "it is UTF-16 text; save it as UTF-8");
    if !is_stdin && path.is_file() {
        return Ok(Content::Trace);
    }
    let mut copy = NamedTempFile::new()?;
    io::copy(&mut bytes.chain(source), &mut copy)?;
    Ok(Content::CopiedTrace(copy))
}

pub fn is_utf16(bytes: &[u8]) -> bool {
    matches!(bytes, [0xff, 0xfe, ..] | [0xfe, 0xff, ..])
}

/// Reads a trace. Unless it `keeps_harness`, that is without Cargo and the compiler.
pub fn report(path: &Path, input: &input::Options, keeps_harness: bool) -> anyhow::Result<(Report, Catalog)> {
    let read = |input: &input::Options| input.report(&[path.to_owned()], Config::default());
    let (report, trace) = read(input)?;
    let programs = run_by_cargo(&trace.catalog).filter(|programs| !keeps_harness && !programs.is_empty());
    let (report, trace) =
        programs.map_or(Ok((report, trace)), |programs| read(&input.or_processes(programs)))?;
    Ok((report, trace.catalog))
}

/// If the trace is of a command such as `cargo test`, the programs in it that are no part of the build.
fn run_by_cargo(catalog: &Catalog) -> Option<Vec<String>> {
    let is_one_of = |process: &Process, names: &[&str]| {
        let name = process.command.first().and_then(|program| Path::new(program).file_name());
        name.is_some_and(|name| names.iter().any(|it| name == *it))
    };
    catalog.processes().find(|(_, first)| is_one_of(first, &["cargo"]))?;
    let (mut building, mut programs) = (HashSet::new(), BTreeSet::new());
    let mut processes: Vec<_> = catalog.processes().map(|(_, process)| process).collect();
    processes.sort_by_key(|process| process.start_ns);
    for process in processes {
        if is_one_of(process, &["rustc", "build-script-build"]) || building.contains(&process.parent_pid) {
            building.insert(process.pid);
        } else if !is_one_of(process, &["cargo", "cargo-nextest", "rustup", "rustdoc"]) {
            programs.extend(process.command.first().cloned());
        }
    }
    Some(programs.into_iter().collect())
}

/// A run that failed early does less work, and would pass as an improvement.
fn successful_trace(path: &Path, input: &input::Options, keeps_harness: bool) -> anyhow::Result<Profile> {
    let (report, catalog) = report(path, input, keeps_harness)?;
    let profile = Profile::new(&report, &catalog, keeps_harness)?;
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
