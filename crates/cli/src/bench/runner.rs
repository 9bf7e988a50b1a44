//! Runs the two commands, plain or under `ringtrace record`.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use ringtrace_compare::Profile;
use tempfile::TempDir;

use super::child::{self, Ended};
use crate::diff::load;
use crate::input;
use crate::record::RECORDING_FAILED;

const FLAGS: [&str; 2] = ["--base", "--new"];
/// A program that calls `Session::from_env` records even when it is not under `record`.
const RECORD_NOTHING: &str = "counts,exclude=*,output=/dev/null";
/// How much of a failed command's standard error is shown.
const SHOWN_ERROR_BYTES: u64 = 2000;

pub struct Runner<'a> {
    texts: [&'a str; 2],
    words: [Vec<String>; 2],
    options: String,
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

impl<'a> Runner<'a> {
    pub fn new(texts: [&'a str; 2], options: String, timeout: Duration) -> anyhow::Result<Self> {
        let parse = |side: usize| {
            words(texts[side]).with_context(|| format!("cannot run the {} command", FLAGS[side]))
        };
        child::forward_signals();
        Ok(Self {
            texts,
            words: [parse(0)?, parse(1)?],
            options,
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
        let words = &self.words[side];
        self.run(side, Command::new(&words[0]).args(&words[1..]).env("RINGTRACE", RECORD_NOTHING))
    }

    pub fn record(&self, side: usize) -> anyhow::Result<()> {
        let mut command = Command::new(&self.own_program);
        command.env_remove("RINGTRACE").args(["record", "--quiet", "-o"]).arg(self.trace_path(side));
        command.arg(format!("--options={}", self.options)).arg("--").args(&self.words[side]);
        self.run(side, &mut command).map(drop)
    }

    /// Reads and removes the traces that were last recorded.
    pub fn read_both(&self) -> anyhow::Result<[Profile; 2]> {
        let read = |side: usize| {
            let path = self.trace_path(side);
            let (profile, _) = load::trace(&path, &input::Options::default())
                .with_context(|| format!("cannot use the run of {}", self.describe(side)))?;
            fs::remove_file(path)?;
            anyhow::Ok(profile)
        };
        Ok([read(0)?, read(1)?])
    }

    fn describe(&self, side: usize) -> String {
        format!("the {} command `{}`", FLAGS[side], self.texts[side])
    }

    fn run(&self, side: usize, command: &mut Command) -> anyhow::Result<Duration> {
        let is_recorded = command.get_program() == self.own_program;
        let errors = tempfile::tempfile_in(self.folder.path())?;
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(errors.try_clone()?);
        let ended = child::run(command, self.timeout)
            .with_context(|| format!("cannot run {}", self.describe(side)))?;
        let how = match ended {
            Ended::Exited(status, time) if status.success() => return Ok(time),
            Ended::Exited(status, _) if is_recorded && status.code() == Some(RECORDING_FAILED.into()) => {
                "could not be recorded".into()
            }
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
        Err(anyhow!("{}", format!("{} {how}\n{}", self.describe(side), tail(errors)?).trim_end()))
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
