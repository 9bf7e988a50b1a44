//! What `diff`, `bench` and `cargo ringtrace` share: the settings file, the outputs and the exit status.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, ensure};
use ringtrace_compare::{Comparison, Config, Profile, Suite, Verdict};

use super::load::is_utf16;
use crate::{BAD_INPUT, input, output, terminal};

const CONFIG_FILE: &str = "ringtrace.toml";
const REGRESSED: u8 = 1;

#[derive(clap::Args)]
#[group(id = "gate")]
pub struct Args {
    /// Thresholds, budgets and ignore patterns [default: ringtrace.toml, here or above in the repository]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Print JSON in place of the table
    #[arg(long)]
    json: bool,
    /// Write Markdown for a pull request; `-` prints it in place of the table
    #[arg(long, value_name = "FILE")]
    markdown: Option<PathBuf>,
    /// Write a differential flame graph, as SVG
    #[arg(long, value_name = "FILE")]
    flamegraph: Option<PathBuf>,
    /// Write the new side's totals as JSON for Bencher
    #[arg(long, value_name = "FILE")]
    bencher: Option<PathBuf>,
}

impl Args {
    fn files(&self) -> impl Iterator<Item = &PathBuf> {
        self.markdown.iter().chain(&self.flamegraph).chain(&self.bencher)
    }

    fn printed_outputs(&self) -> usize {
        self.files().filter(|path| *path == Path::new("-")).count() + usize::from(self.json)
    }

    /// Whether standard output is for people.
    pub fn prints_table(&self) -> bool {
        self.printed_outputs() == 0
    }

    pub fn asks_for_output(&self) -> bool {
        self.json || self.files().next().is_some()
    }

    /// Refuses, before any time is spent, outputs that cannot be written or would replace an input.
    pub fn check_outputs(&self, inputs: &[&Path]) -> anyhow::Result<()> {
        ensure!(self.printed_outputs() <= 1, "only one output can go to standard output");
        for path in self.files().filter(|path| *path != Path::new("-")) {
            let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
            ensure!(
                folder.is_none_or(Path::is_dir),
                "cannot write {}: its folder does not exist",
                path.display()
            );
            let is_same = |input: &&Path| {
                fs::canonicalize(input).is_ok_and(|real| fs::canonicalize(path).is_ok_and(|own| own == real))
            };
            ensure!(!inputs.iter().any(is_same), "{} is an input, and would be overwritten", path.display());
        }
        Ok(())
    }

    pub fn config(&self) -> anyhow::Result<Config> {
        let Some(path) = self.config.clone().or_else(find_config) else { return Ok(Config::default()) };
        read_config(&path).with_context(|| format!("cannot use {}", path.display()))
    }

    /// Writes what was asked for, and gives the exit status.
    pub fn conclude(&self, comparison: &Comparison, sides: &[Profile; 2]) -> anyhow::Result<ExitCode> {
        comparison.warnings().iter().for_each(terminal::warning);
        if self.json {
            write_file(Path::new("-"), |out| ringtrace_compare::write_json(out, comparison))?;
        } else if self.prints_table() {
            let color = input::wants_color();
            write_file(Path::new("-"), |out| ringtrace_compare::write_table(out, comparison, color))?;
        }
        if let Some(path) = &self.markdown {
            write_file(path, |out| ringtrace_compare::write_markdown(out, comparison))?;
        }
        if let Some(path) = &self.flamegraph {
            write_file(path, |out| ringtrace_compare::write_flame_graph(out, comparison, sides.each_ref()))?;
        }
        if let Some(path) = &self.bencher {
            write_file(path, |out| ringtrace_compare::write_bencher(out, [("program", comparison)]))?;
        }
        Ok(exit_status(Some(comparison.verdict())))
    }

    /// The same for a suite. The flame graph is of the case that is `drawn`.
    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    pub fn conclude_suite(
        &self,
        suite: &Suite,
        drawn: Option<(&Comparison, &[Profile; 2])>,
    ) -> anyhow::Result<ExitCode> {
        if self.json {
            write_file(Path::new("-"), |out| suite.write_json(out))?;
        } else if self.prints_table() {
            write_file(Path::new("-"), |out| suite.write_table(out, input::wants_color()))?;
        }
        if let Some(path) = &self.markdown {
            write_file(path, |out| suite.write_markdown(out))?;
        }
        if let Some((path, (comparison, sides))) = self.flamegraph.as_ref().zip(drawn) {
            write_file(path, |out| ringtrace_compare::write_flame_graph(out, comparison, sides.each_ref()))?;
        }
        if let Some(path) = &self.bencher {
            write_file(path, |out| ringtrace_compare::write_bencher(out, suite.comparisons()))?;
        }
        Ok(exit_status(suite.verdict()))
    }
}

fn exit_status(verdict: Option<Verdict>) -> ExitCode {
    verdict.map_or(BAD_INPUT, |verdict| if verdict == Verdict::Regressed { REGRESSED } else { 0 }).into()
}

/// The nearest settings file, looking upward only inside a repository.
fn find_config() -> Option<PathBuf> {
    let here = std::env::current_dir().ok()?;
    let levels = here.ancestors().position(|folder| folder.join(".git").exists()).unwrap_or(0);
    here.ancestors().take(levels + 1).map(|folder| folder.join(CONFIG_FILE)).find(|path| path.exists())
}

fn read_config(path: &Path) -> anyhow::Result<Config> {
    let (mut bytes, limit) = (Vec::new(), Config::MAX_FILE_SIZE);
    File::open(path)?.take(limit + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= limit, "a settings file can be at most {} MiB", limit >> 20);
    ensure!(!is_utf16(&bytes), "it is UTF-16 text; save it as UTF-8");
    Ok(Config::parse(str::from_utf8(&bytes).context("it is not UTF-8 text")?)?)
}

/// Writes a file, or standard output for `-`. It never replaces a trace.
pub fn write_file(path: &Path, render: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> anyhow::Result<()> {
    let mut bytes = Vec::new();
    render(&mut bytes)?;
    let mut start = [0; 16];
    let has_start = path != Path::new("-")
        && path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok();
    ensure!(
        !(has_start && ringtrace_trace::is_rtrace(&start)),
        "{} is a trace, and would be overwritten",
        path.display()
    );
    // A reader that leaves early, as `head` does, must not change the verdict.
    output::write(path, &bytes)
        .or_else(|error| if terminal::is_closed_pipe(&error) { Ok(()) } else { Err(error) })
}
