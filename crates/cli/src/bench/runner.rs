//! Runs the two commands, plain or under `ringtrace record`.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, ensure};
use ringtrace_analysis::Report;
use ringtrace_compare::Profile;
use ringtrace_trace::options::Options;
use tempfile::TempDir;

use super::child::{self, Ended};
use crate::diff::load;
use crate::input;
use crate::record::RECORDING_FAILED;

/// A program that calls `Session::from_env` records even when it is not under `record`.
const RECORD_NOTHING: &str = "counts,exclude=*,output=/dev/null";
/// How much of what a command prints is kept.
const SHOWN_ERROR_BYTES: u64 = 2000;

/// What one side runs.
#[derive(Clone, Debug, Default)]
pub struct Job {
    /// For messages.
    pub title: String,
    pub words: Vec<String>,
    pub folder: Option<PathBuf>,
    /// On top of our own.
    pub environment: BTreeMap<String, String>,
    /// Whether its standard output is kept with its errors, or discarded.
    pub keeps_output: bool,
}

impl Job {
    /// From a line that was given for `flag`.
    pub fn of_line(flag: &str, text: &str) -> anyhow::Result<Self> {
        let words = words(text).with_context(|| format!("cannot run the {flag} command"))?;
        Ok(Self { title: format!("the {flag} command `{text}`"), words, ..Self::default() })
    }

    /// Its command, after the words of a `launcher`.
    pub fn command(&self, launcher: &[&std::ffi::OsStr]) -> Command {
        let mut words = launcher.iter().copied().chain(self.words.iter().map(AsRef::as_ref));
        let mut command = Command::new(words.next().unwrap_or_default());
        command.args(words).envs(&self.environment).stdin(Stdio::null());
        self.folder.iter().for_each(|folder| _ = command.current_dir(folder).env("PWD", folder));
        command
    }
}

/// A run that did not succeed.
#[derive(Debug)]
pub struct Failure {
    pub side: usize,
    /// Whether the program succeeded, and its recording did not.
    pub is_of_recording: bool,
    text: String,
}

impl std::fmt::Display for Failure {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(self.text.trim_end())
    }
}

impl std::error::Error for Failure {}

pub struct Runner {
    jobs: [Job; 2],
    timeout: Duration,
    own_program: PathBuf,
    folder: TempDir,
}

/// The program and arguments of a command line. A shell is used only if the line needs one.
fn words(text: &str) -> anyhow::Result<Vec<String>> {
    let words = shlex::split(text).context("it has a quote that is not closed")?;
    ensure!(!words.is_empty(), "it is empty");
    let needs_shell = text.contains(|c| "|&;<>()$`*?[~\n".contains(c)) || words[0].contains('=');
    Ok(if needs_shell { vec!["sh".into(), "-c".into(), text.into()] } else { words })
}

impl Runner {
    pub fn new(jobs: [Job; 2], timeout: Duration) -> anyhow::Result<Self> {
        Ok(Self {
            jobs,
            timeout,
            own_program: std::env::current_exe().context("cannot find the ringtrace program")?,
            folder: tempfile::tempdir().context("cannot make a folder for the traces")?,
        })
    }

    /// The two paths are equally long, so that both sides get an environment of one size.
    fn trace_path(&self, side: usize) -> PathBuf {
        self.folder.path().join(format!("{side}.rtrace"))
    }

    /// The wall time of a run without the tracer.
    pub fn time(&self, side: usize) -> anyhow::Result<Duration> {
        Ok(self.run(side, self.jobs[side].command(&[]).env("RINGTRACE", RECORD_NOTHING))?.0)
    }

    /// Records a run with some `more` arguments. Gives the end of what it printed.
    pub fn record(&self, side: usize, options: &Options, more: &[String]) -> anyhow::Result<String> {
        let (trace, options) = (self.trace_path(side), format!("--options={options}"));
        let record = [
            &*self.own_program,
            "record".as_ref(),
            "--quiet".as_ref(),
            "-o".as_ref(),
            &trace,
            options.as_ref(),
            "--".as_ref(),
        ];
        let mut command = self.jobs[side].command(&record.map(|word| word.as_os_str()));
        Ok(self.run(side, command.args(more).env_remove("RINGTRACE"))?.1)
    }

    /// Reads and removes the trace that was last recorded.
    pub fn read(&self, side: usize) -> anyhow::Result<(Profile, Report)> {
        let read = || {
            let (report, catalog) = load::report(&self.trace_path(side), &input::Options::default(), false)?;
            fs::remove_file(self.trace_path(side))?;
            anyhow::Ok((Profile::new(&report, &catalog, false)?, report))
        };
        read().with_context(|| format!("cannot use the run of {}", self.jobs[side].title))
    }

    fn run(&self, side: usize, command: &mut Command) -> anyhow::Result<(Duration, String)> {
        let (job, is_recorded) = (&self.jobs[side], command.get_program() == self.own_program);
        let printed = tempfile::tempfile_in(self.folder.path())?;
        let output = if job.keeps_output { printed.try_clone()?.into() } else { Stdio::null() };
        command.stdout(output).stderr(printed.try_clone()?);
        let ended = child::run(command, self.timeout).with_context(|| format!("cannot run {}", job.title))?;
        let is_of_recording = matches!(ended, Ended::Exited(status, _) if is_recorded && status.code() == Some(RECORDING_FAILED.into()));
        let how = match ended {
            Ended::Exited(status, time) if status.success() => return Ok((time, tail(printed)?)),
            _ if is_of_recording => "could not be recorded".into(),
            Ended::Exited(status, _) => format!("failed ({status})"),
            Ended::TimedOut => {
                format!("was stopped after {:?}; raise --timeout if it needs longer", self.timeout)
            }
            Ended::Interrupted(signal) => {
                // Dying of the signal skips destructors.
                let _ = fs::remove_dir_all(self.folder.path());
                child::die_of(signal)
            }
        };
        Err(Failure { side, is_of_recording, text: format!("{} {how}\n{}", job.title, tail(printed)?) }
            .into())
    }
}

fn tail(mut file: File) -> std::io::Result<String> {
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(SHOWN_ERROR_BYTES)))?;
    let mut bytes = Vec::new();
    file.take(SHOWN_ERROR_BYTES).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

#[cfg(test)]
mod tests {
    use super::words;

    #[test]
    fn a_shell_is_used_only_where_needed() {
        assert_eq!(words("./app 'a b' --n=3").unwrap(), ["./app", "a b", "--n=3"]);
        for text in ["./app < input", "N=3 ./app", "cd x && ./app", "./app *.txt"] {
            assert_eq!(words(text).unwrap(), ["sh", "-c", text]);
        }
        assert!(words(" ").is_err() && words("./app 'a").is_err());
    }
}
