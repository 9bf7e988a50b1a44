//! `record`'s side of the visitor, and the start of that process.

use std::io::{self, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdout, Command, ExitCode, Stdio};
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use ringtrace_attach::{Begun, Job, Message};

use crate::record::launch::signals;

/// `ringtrace visit`.
pub fn run_visitor() -> anyhow::Result<ExitCode> {
    signals::change_mask(libc::SIG_BLOCK, &signals::all());
    signals::set_ignored(libc::SIGCHLD, false);
    ringtrace_attach::visit(io::stdin().lock(), io::stdout());
    Ok(ExitCode::SUCCESS)
}

/// Dropping it has it leave the process, and waits for that.
pub struct Visitor {
    child: Child,
    messages: BufReader<ChildStdout>,
    /// What it has said is missing.
    problems: Vec<String>,
}

impl Visitor {
    /// Returns once the process is ready to record.
    pub fn send(job: &Job) -> anyhow::Result<Self> {
        let mut command = Command::new("/proc/self/exe");
        command
            .arg0("ringtrace")
            .arg("visit")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null());
        // A group of its own keeps it from what kills ours.
        let mut child = command.process_group(0).spawn().context("cannot start the visitor")?;
        let messages = BufReader::new(child.stdout.take().context("the visitor has no pipe")?);
        let mut this = Self { child, messages, problems: Vec::new() };
        this.ask(&serde_json::to_string(job)?).map(|_| this)
    }

    /// Has the process record for the `record` at `address`.
    pub fn begin(&mut self, address: &str) -> anyhow::Result<Begun> {
        if let Message::Begun(begun) = self.ask(address)? {
            Ok(begun)
        } else {
            bail!("the visitor did not begin")
        }
    }

    /// Restores the process. Gives the problems, and the longest that any thread was held.
    pub fn leave(mut self) -> (Vec<String>, Option<Duration>) {
        drop(self.child.stdin.take());
        let left = self.next();
        if left.is_err() {
            self.problems.push("The visitor was killed, so the process may still be patched. The next `record --pid` tidies up.".into());
        }
        (
            std::mem::take(&mut self.problems),
            if let Ok(Message::Left(pause)) = left { Some(pause) } else { None },
        )
    }

    fn ask(&mut self, line: &str) -> anyhow::Result<Message> {
        // If it has ended, its last message says why.
        _ = self.child.stdin.as_mut().map(|pipe| writeln!(pipe, "{line}"));
        self.next()
    }

    fn next(&mut self) -> anyhow::Result<Message> {
        loop {
            match Message::receive(&mut self.messages).context("the visitor has ended")? {
                Message::Problem(text) => self.problems.push(text),
                Message::Refused(why) => return Err(anyhow!(why)),
                message => return Ok(message),
            }
        }
    }
}

impl Drop for Visitor {
    fn drop(&mut self) {
        // It closes the pipe first.
        _ = self.child.wait();
    }
}
