//! Builds the workloads, and runs one case.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use crate::Result;
use crate::cases::{Case, Check};

/// How far a count may be from the stated one where it differs from run to run.
const TOLERANCE: f64 = 0.05;

#[derive(Clone, Copy, Debug, Default)]
pub struct Run {
    pub seconds: f64,
    /// Of the largest process.
    pub peak_kib: u64,
    pub bytes: u64,
    pub events: Option<u64>,
    /// `None` where the number of events is not known beforehand, or cannot be read back.
    pub lost: Option<u64>,
}

pub struct Bench {
    folder: tempfile::TempDir,
    path: String,
    libraries: String,
}

impl Bench {
    pub fn new(workloads: &Path, stock: &Path) -> Result<Self> {
        let programs = std::env::current_exe()?.with_file_name("");
        let path = format!("{}:{}", programs.display(), std::env::var("PATH")?);
        let mut bench = Self { folder: tempfile::tempdir()?, path, libraries: String::new() };
        bench.libraries = bench.shell("ringtrace lib-dir")?;
        bench.shell(&format!(
            "w='{}'
            cc -O2 -fno-optimize-sibling-calls -finstrument-functions \"$w/fib.c\" -o fib
            cc -O2 -g -fno-optimize-sibling-calls \"$w/churn.c\" -o churn
            cc -O2 -pthread \"$w/scale.c\" -I\"$LD_LIBRARY_PATH\" -L\"$LD_LIBRARY_PATH\" -lringtrace -o scale
            mcs \"$w/Fib.cs\" -out:Fib.exe
            mcs \"$w/Churn.cs\" -out:Churn.exe
            echo 'class P {{ static void Main() {{}} }}' > Empty.cs
            mcs Empty.cs
            cp \"$w/many-ls.sh\" \"$w/redis.sh\" .
            sh \"$w/compile-input.sh\" > Input.cs
            (cd '{}' && cp -a lua work.lua sqlite jaq work.jq redis \"$OLDPWD\")
            cp \"$(cc -print-prog-name=cc1)\" .",
            workloads.display(),
            stock.display()
        ))?;
        Ok(bench)
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(self.folder.path())
            .env("PATH", &self.path)
            .env("LD_LIBRARY_PATH", &self.libraries);
        command.env("MONO_DEBUG", "no-gdb-backtrace").env("MONO_CRASH_NOFILE", "1").stdin(Stdio::null());
        command
    }

    pub fn shell(&self, script: &str) -> Result<String> {
        let output = self.command("sh").args(["-ec", script]).stderr(Stdio::inherit()).output()?;
        if !output.status.success() {
            return Err(format!("`{script}` failed").into());
        }
        Ok(String::from_utf8(output.stdout)?.trim().into())
    }

    pub fn run(&self, case: &Case) -> Result<Run> {
        // Emptying an old file, or writing one out, must not be charged to this run.
        let old = match &case.check {
            Check::Exactly { file, .. } | Check::About { file, .. } => file,
            Check::None | Check::After(_) | Check::Spans => "spans.out",
        };
        if let Check::After(preparation) = case.check {
            self.shell(preparation)?;
        }
        self.shell(&format!("rm -rf {old}; sync -f ."))?;
        let (printed, said) = (self.folder.path().join("printed"), self.folder.path().join("said"));
        let words = case.command.split(' ');
        // Mono can hang when it crashes.
        let mut command = self.command("timeout");
        command.args(["-s", "KILL", "120"]);
        command.args(words).stdout(File::create(&printed)?).stderr(File::create(&said)?);

        let start = Instant::now();
        let pid = command.spawn()?.id() as i32;
        // SAFETY: the struct is plain integers.
        let (mut status, mut usage): (i32, libc::rusage) = (0, unsafe { std::mem::zeroed() });
        // SAFETY: both are valid places for the results.
        let waited = unsafe { libc::wait4(pid, &mut status, 0, &mut usage) };
        let run = Run {
            seconds: start.elapsed().as_secs_f64(),
            peak_kib: usage.ru_maxrss as u64,
            ..Run::default()
        };
        // Mono's own `aot` profiler aborts at every exit, once its file is whole.
        if waited != pid || status != 0 && !case.command.contains("--profile=aot") {
            return Err(format!("status {status:#x}: {}", fs::read_to_string(said)?).into());
        }

        match &case.check {
            Check::None | Check::After(_) => Ok(run),
            Check::Spans => {
                let text = fs::read_to_string(printed)?;
                let [ns, events, bytes, peak_kib] = text.split_whitespace().collect::<Vec<_>>()[..] else {
                    return Err(text.into());
                };
                let events: Option<u64> = events.parse().ok();
                let lost = events
                    .map(|events| (2 * case.units).checked_sub(events).ok_or("too many events"))
                    .transpose()?;
                Ok(Run {
                    seconds: ns.parse::<f64>()? / 1e9,
                    peak_kib: peak_kib.parse()?,
                    bytes: bytes.parse()?,
                    events,
                    lost,
                })
            }
            Check::Exactly { file, events, count } | Check::About { file, events, count } => {
                let (found, is_exact): (u64, _) =
                    (self.shell(count)?.parse()?, matches!(case.check, Check::Exactly { .. }));
                if (found as f64 / case.units as f64 - 1.0).abs() > TOLERANCE {
                    return Err(format!("recorded {found} where {} were expected", case.units).into());
                }
                let bytes = self.shell(&format!("du -sb {file} | cut -f1"))?.parse()?;
                // `report --strict` has failed by now if ringtrace dropped anything.
                let lost = if is_exact {
                    Some(case.units.saturating_sub(found) * events)
                } else {
                    count.contains("--strict").then_some(0)
                };
                Ok(Run { bytes, events: Some(found * events), lost, ..run })
            }
        }
    }
}
