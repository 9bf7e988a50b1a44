//! The ways in which Mono's own profilers let an output be spelled.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{FromRawFd, OwnedFd};
use std::process::{Child, Command, Stdio};

use ringtrace::unstable::os::{GuardedFile, claim_output, warn};

/// The spelling of descriptor 1.
pub const STANDARD_OUTPUT: &str = "#1";

/// A file, a descriptor, or the input of a command. Dropping it waits for the command.
pub struct Output {
    // The order matters: the command ends only once its input is closed.
    file: GuardedFile,
    _command: Option<Consumer>,
    is_claimed: bool,
    /// The file that it turned out to be, or else the spelling.
    pub name: String,
}

impl Output {
    /// Opens `FILE`, `+FILE` (which gets `.PID` added), `|COMMAND` or `#DESCRIPTOR`.
    pub fn open(spelling: &str) -> Result<Self, String> {
        let opened = if let Some(command) = spelling.strip_prefix('|') {
            Self::pipe(command)
        } else if let Some(number) = spelling.strip_prefix('#') {
            duplicate(number).map(|file| Self::of(file, spelling.into()))
        } else {
            Self::claim(&file_name(spelling))
        };
        opened.map_err(|error| format!("cannot write to `{spelling}`: {error}"))
    }

    /// Ends the output while the process goes on. A file stays locked, so that no later child empties it.
    pub fn close(self) {
        if self.is_claimed {
            std::mem::forget(self.file);
        }
    }

    fn of(file: File, name: String) -> Self {
        Self { file: GuardedFile::from_file(file), _command: None, is_claimed: false, name }
    }

    /// A child process that inherits `MONO_ENV_OPTIONS` is given its parent's outputs, and must leave them alone.
    fn claim(name: &str) -> io::Result<Self> {
        let (path, file) = claim_output(name.as_ref())?;
        Ok(Self { is_claimed: file.metadata()?.is_file(), ..Self::of(file, path.display().to_string()) })
    }

    fn pipe(command: &str) -> io::Result<Self> {
        if command.trim().is_empty() {
            return Err(io::Error::other("no command follows the `|`"));
        }
        let (reader, writer) = io::pipe()?;
        let child = Command::new("/bin/sh").args(["-c", command]).stdin(Stdio::from(reader)).spawn()?;
        let output = Self::of(OwnedFd::from(writer).into(), format!("|{command}"));
        Ok(Self { _command: Some(Consumer { child, command: command.into() }), ..output })
    }
}

/// The file that `FILE` or `+FILE` stands for.
pub fn file_name(spelling: &str) -> String {
    match spelling.strip_prefix('+') {
        Some(stem) => format!("{stem}.{}", std::process::id()),
        None => spelling.into(),
    }
}

fn duplicate(number: &str) -> io::Result<File> {
    let descriptor = number.parse().map_err(|_| io::Error::other("no descriptor number follows the `#`"))?;
    // SAFETY: asking about a descriptor is harmless, whether or not it is open.
    let flags = unsafe { libc::fcntl(descriptor, libc::F_GETFL) };
    if flags >= 0 && flags & libc::O_ACCMODE == libc::O_RDONLY {
        return Err(io::Error::other("the descriptor is open for reading only"));
    }
    // SAFETY: as above.
    match unsafe { libc::fcntl(descriptor, libc::F_DUPFD_CLOEXEC, 3) } {
        -1 => Err(io::Error::last_os_error()),
        // SAFETY: the copy is new, so nothing else owns it.
        copy => Ok(unsafe { File::from_raw_fd(copy) }),
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

struct Consumer {
    child: Child,
    command: String,
}

impl Drop for Consumer {
    fn drop(&mut self) {
        // An error only means that the program reaped the child first.
        if let Ok(status) = self.child.wait()
            && !status.success()
        {
            warn(format_args!("the output command `{}` failed ({status})", self.command));
        }
    }
}

/// Prints a mode's help, and ends the process before the program starts.
pub fn exit_after_help(help: &str) -> ! {
    let _ = writeln!(io::stdout(), "{}", help.trim_end());
    std::process::exit(0)
}
