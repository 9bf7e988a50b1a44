//! `top --pid`.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitCode, Stdio};

use anyhow::Context;
use ringtrace_trace::options::Options;

use super::feed::Feed;

/// A `record --pid` that writes its trace to us.
pub struct Recorder {
    child: Child,
    /// What it has to say, which must wait until the screen is given back.
    messages: File,
}

impl Recorder {
    pub fn start(pid: u32, options: &Options) -> anyhow::Result<(Self, Feed)> {
        let (messages, mut command) = (tempfile::tempfile()?, Command::new("/proc/self/exe"));
        command.arg0("ringtrace").args([
            "record",
            "--quiet",
            "--output=/dev/stdout",
            &format!("--pid={pid}"),
        ]);
        command.arg(format!("--options={}", Options { output: None, flight: None, ..options.clone() }));
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(messages.try_clone()?);
        // SAFETY: it makes one system call. An idle process would give `record` no write by which to miss us.
        unsafe { command.pre_exec(|| Ok(_ = libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGTERM))) };
        let mut child = command.spawn().context("cannot start `ringtrace record`")?;
        let trace = File::from(OwnedFd::from(child.stdout.take().context("`record` has no pipe")?));
        Ok((Self { child, messages }, Feed::new(trace, format!("process {pid}"))))
    }

    /// Has it leave the process, and passes on what it said. Gives its status, if it failed.
    pub fn stop(mut self) -> anyhow::Result<Option<ExitCode>> {
        // SAFETY: the child has not been reaped.
        unsafe { libc::kill(self.child.id() as i32, libc::SIGTERM) };
        let status = self.child.wait()?;
        self.messages.rewind()?;
        io::copy(&mut self.messages, &mut io::stderr()).and_then(|_| io::stderr().flush())?;
        Ok(status.code().filter(|&code| code != 0).map(|code| ExitCode::from(code as u8)))
    }
}
