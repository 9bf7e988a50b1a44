//! Builds test programs and runs children, each under a hard timeout.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{Read, Seek};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use serde_json::Value;
use wait_timeout::ChildExt;

pub const RINGTRACE: &str = env!("CARGO_BIN_EXE_ringtrace");
const TIMEOUT: Duration = Duration::from_secs(180);

/// A file under `tests/programs`.
pub fn program(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/programs").join(name)
}

/// What `ringtrace lib-dir` prints.
pub fn lib_dir() -> &'static Path {
    static FOLDER: LazyLock<PathBuf> =
        LazyLock::new(|| Scratch::new().ringtrace(["lib-dir"]).ok().stdout.trim().into());
    &FOLDER
}

/// How a child ended, and what it printed.
#[derive(Debug)]
pub struct Outcome {
    /// The exit status, or 128 plus the signal.
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    #[track_caller]
    pub fn ok(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, status, "stdout:\n{:.4000}\nstderr:\n{:.4000}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "no `{text}` in:\n{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("{error} in:\n{:.2000}", self.stdout))
    }
}

/// A child in a process group of its own, which is killed when this is dropped.
pub struct Running {
    child: Child,
    what: String,
    streams: [File; 2],
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let streams = [(); 2].map(|()| tempfile::tempfile().unwrap());
        let what = format!("{command:?}");
        command
            .process_group(0)
            .stdout(streams[0].try_clone().unwrap())
            .stderr(streams[1].try_clone().unwrap());
        let child = command.spawn().unwrap_or_else(|error| panic!("cannot run {what}: {error}"));
        Self { child, what, streams }
    }

    pub fn pid(&self) -> i32 {
        self.child.id() as i32
    }

    /// Its standard input, if that was made a pipe.
    pub fn input(&mut self) -> &mut Option<ChildStdin> {
        &mut self.child.stdin
    }

    pub fn signal(&self, signal: i32) {
        // SAFETY: it is our own child, which has not been reaped.
        unsafe { libc::kill(self.pid(), signal) };
    }

    /// What it has written to standard output (1) or standard error (2) so far.
    pub fn printed(&self, descriptor: usize) -> String {
        use std::os::fd::AsRawFd;
        let bytes = fs::read(format!("/proc/self/fd/{}", self.streams[descriptor - 1].as_raw_fd())).unwrap();
        String::from_utf8_lossy(&bytes).into_owned()
    }

    pub fn ends_within(&mut self, timeout: Duration) -> bool {
        self.child.wait_timeout(timeout).unwrap().is_some()
    }

    #[track_caller]
    pub fn wait(self) -> Outcome {
        self.wait_up_to(TIMEOUT)
    }

    #[track_caller]
    pub fn wait_up_to(mut self, timeout: Duration) -> Outcome {
        let status = self.child.wait_timeout(timeout).unwrap();
        let [stdout, stderr] = self.streams.each_mut().map(|file| {
            let mut bytes = Vec::new();
            file.rewind().and_then(|()| file.read_to_end(&mut bytes)).unwrap();
            String::from_utf8_lossy(&bytes).into_owned()
        });
        let status = status.unwrap_or_else(|| panic!("{} hung; stderr:\n{stderr:.4000}", self.what));
        Outcome { status: status.code().unwrap_or_else(|| 128 + status.signal().unwrap()), stdout, stderr }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            // SAFETY: the group is that of our own child, which has not been reaped.
            unsafe { libc::kill(-self.pid(), libc::SIGKILL) };
            let _ = self.child.wait();
        }
    }
}

#[track_caller]
pub fn run(command: &mut Command) -> Outcome {
    Running::start(command).wait()
}

/// Polls until `ready` gives something.
#[track_caller]
pub fn wait_for<T>(what: &str, mut ready: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = ready() {
            return value;
        }
        assert!(start.elapsed() < TIMEOUT, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// A temporary folder that children run in.
pub struct Scratch(tempfile::TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.0.path()).stdin(Stdio::null());
        command.env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR")).env_remove("RINGTRACE");
        // A crashing Mono otherwise starts gdb and writes dumps.
        command.env("MONO_DEBUG", "no-gdb-backtrace").env("MONO_CRASH_NOFILE", "1");
        command
    }

    #[track_caller]
    pub fn ringtrace(&self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Outcome {
        run(self.command(RINGTRACE).args(args))
    }

    /// `mono`, able to find our module.
    pub fn mono(&self) -> Command {
        let mut command = self.command("mono");
        command.env("LD_LIBRARY_PATH", lib_dir());
        command
    }

    /// Compiles `tests/programs/SOURCE` with `mcs`, and gives the path of the program.
    #[track_caller]
    pub fn csharp(&self, source: &str, flags: &[&str]) -> String {
        let exe = format!("{}.exe", self.stem(source));
        run(self.command("mcs").arg(program(source)).arg(format!("-out:{exe}")).args(flags)).ok();
        exe
    }

    /// Compiles `tests/programs/SOURCE` with a C or C++ compiler, and gives the path of the program.
    #[track_caller]
    pub fn native(&self, compiler: &str, source: &str, flags: &[&str]) -> String {
        let exe = self.stem(source);
        run(self.command(compiler).arg(program(source)).args(["-o", &exe]).args(flags)).ok();
        exe
    }

    fn stem(&self, source: &str) -> String {
        self.path(Path::new(source).file_stem().unwrap().to_str().unwrap()).to_str().unwrap().into()
    }

    /// `report --json` of a file in this folder.
    #[track_caller]
    pub fn report(&self, file: &str) -> Value {
        self.ringtrace(["report", "--json", file]).ok().json()
    }
}

/// The entry of a report's `methods` with this name.
#[track_caller]
pub fn method<'a>(report: &'a Value, name: &str) -> &'a Value {
    let methods = report["methods"].as_array().unwrap();
    methods.iter().find(|method| method["name"] == name).unwrap_or_else(|| {
        let names: Vec<_> = methods.iter().take(60).map(|method| &method["name"]).collect();
        panic!("no method `{name}` among {names:?}")
    })
}

/// How often a report says that `name` was called.
#[track_caller]
pub fn calls(report: &Value, name: &str) -> u64 {
    method(report, name)["calls"].as_u64().unwrap()
}

/// Who called `name` and how often, by name.
#[track_caller]
pub fn callers<'a>(report: &'a Value, name: &str) -> Vec<(&'a str, u64)> {
    let callers = method(report, name)["callers"].as_array().unwrap().iter();
    let mut callers: Vec<_> =
        callers.map(|caller| (caller["name"].as_str().unwrap(), caller["calls"].as_u64().unwrap())).collect();
    callers.sort();
    callers
}

/// The number of the line of `tests/programs/SOURCE` that ends in this comment.
#[track_caller]
pub fn line_of(source: &str, comment: &str) -> u64 {
    let text = std::fs::read_to_string(program(source)).unwrap();
    text.lines().position(|line| line.ends_with(&format!("// {comment}"))).unwrap() as u64 + 1
}
