//! The visitor: a process of its own that gets ringtrace into a running process, and out again.
//!
//! It outlives `record`, so that the process is restored however that ends. It holds the process only for each errand,
//! and a debugger can come and go in between.

mod borrowed;
mod errands;
mod loading;
mod ptrace;
mod safe_point;
mod sleeper;
mod world;

use std::fs::{File, TryLockError};
use std::io::{BufRead, Write};
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use ringtrace::unstable::attach::{Errand, fact};
use ringtrace_trace::options::Options;

use self::errands::{Errands, Runtime};
use crate::image::Loaded;
use crate::message::{Begun, Job, Message, Stubs};
use crate::process::Process;

/// How long another visitor is given to leave.
const TURN_PATIENCE: Duration = Duration::from_secs(3);

/// Does what `record` asks on `input`, and leaves the process once that is closed. Every signal must be blocked.
pub fn visit(input: impl BufRead, mut output: impl Write) {
    let mut lines = input.lines().map_while(Result::ok);
    let Some(job) = lines.next().and_then(|line| serde_json::from_str::<Job>(&line).ok()) else { return };
    // Otherwise the first threads that it lets go take its processor while the rest still wait. Few users may do this.
    // SAFETY: it changes nothing but our own priority.
    unsafe { libc::setpriority(libc::PRIO_PROCESS, 0, -20) };
    let mut send = |message: Message| message.send(&mut output);
    let mut visitor = match Visitor::arrive(job, &mut send) {
        Ok(visitor) => visitor,
        Err(error) => return send(Message::Refused(format!("{error:#}"))),
    };
    send(Message::Ready);
    let Some(address) = lines.next() else { return };
    let refusal = visitor.begin(&address, &mut send).map(|begun| send(Message::Begun(begun))).err();
    if refusal.is_none() {
        lines.for_each(drop);
    }
    visitor.leave(&mut send);
    send(
        refusal.map_or(Message::Left(visitor.errands.pause), |error| Message::Refused(format!("{error:#}"))),
    );
}

struct Visitor {
    job: Job,
    options: Options,
    errands: Errands,
    /// The images that the library knew as it began, once it has been asked to.
    images: Option<Vec<Loaded>>,
    has_doors: bool,
}

impl Visitor {
    /// Loads the library if need be, and asks each runtime whether it can record.
    fn arrive(mut job: Job, send: &mut impl FnMut(Message)) -> anyhow::Result<Self> {
        let options = Options::parse(&job.options)?;
        let may_sample = !job.can_observe && options.sample_rate().is_some();
        let mut errands = Errands::new(Process::open(job.pid)?, may_sample)?;
        errands.process().memory().map_or(Ok(()), await_turn)?;
        if let Some(library) = &job.library {
            if errands.images().iter().all(|image| image.library_entry.is_none()) {
                errands.load_library(library)?;
            }
            if errands.run(Runtime::Library, Errand::Check, &job.options)?.contains(fact::DOORS) {
                errands.await_calm()?;
                errands.move_doors(Errand::Unpatch)?;
            }
        }
        if job.wakes_crate
            && let Err(error) = errands.run(Runtime::Crate, Errand::Check, "")
        {
            job.library.as_ref().ok_or_else(|| anyhow::anyhow!("{error:#}"))?;
            job.wakes_crate = false;
            send(Message::Problem(format!("The program's spans are not recorded: {error:#}.")));
        }
        Ok(Self { job, options, errands, images: None, has_doors: false })
    }

    fn begin(&mut self, address: &str, send: &mut impl FnMut(Message)) -> anyhow::Result<Begun> {
        let mut begun = Begun::default();
        if self.job.library.is_some() {
            self.images = Some(self.errands.images().to_vec());
            let errand = if self.job.can_observe { Errand::Begin } else { Errand::BeginAndSample };
            for line in self.errands.run(Runtime::Library, errand, address)?.lines() {
                let numbers: Vec<u64> = line.split(' ').filter_map(|word| word.parse().ok()).collect();
                match (line.split(' ').next(), &numbers[..]) {
                    (Some(fact::SAMPLES), _) => begun.takes_samples = true,
                    (Some(fact::DOORS), _) => self.has_doors = true,
                    (Some(fact::STUBS), &[start, end, bias, origins, count]) => {
                        begun.stubs.push(Stubs { code: start..end, bias, origins: [origins, count] })
                    }
                    _ => {}
                }
            }
            begun.stubs.iter().for_each(|stubs| self.errands.learn_stubs(stubs.clone()));
            if std::mem::take(&mut self.has_doors) {
                self.errands.await_calm()?;
                self.has_doors = true;
                self.errands.move_doors(Errand::Patch).context("it could not be patched")?;
            }
        }
        if self.job.wakes_crate
            && let Err(error) = self.errands.run(Runtime::Crate, Errand::Begin, address)
        {
            send(Message::Problem(format!("The program's spans are not recorded: {error:#}.")));
        }
        Ok(begun)
    }

    fn leave(&mut self, send: &mut impl FnMut(Message)) {
        let (errands, mut failures) = (&mut self.errands, Vec::new());
        errands.is_leaving = true;
        if self.has_doors {
            if let Err(why) = errands.await_calm() {
                send(Message::Problem(format!(
                    "Process {} was stopped to restore it, although {why}.",
                    self.job.pid
                )));
            }
            failures
                .extend(errands.move_doors(Errand::Unpatch).err().map(|error| ("is still patched", error)));
        }
        let runtimes = [(Runtime::Crate, self.job.wakes_crate), (Runtime::Library, self.images.is_some())];
        for (runtime, _) in runtimes.into_iter().filter(|(_, has_begun)| *has_begun) {
            failures.extend(
                errands
                    .run(runtime, Errand::End, "")
                    .err()
                    .map(|error| ("was left to stop by itself", error)),
            );
        }
        if !errands.process().is_same_program() {
            return;
        }
        for (state, error) in failures {
            send(Message::Problem(format!(
                "Process {} {state}: {error:#}. The next `record --pid` tidies up.",
                self.job.pid
            )));
        }
        let Some(known) = &self.images else { return };
        let is_wanted =
            |image: &Loaded| self.options.records_allocations() || self.options.patches(&image.name, false);
        if let Some(late) = errands.images().iter().find(|image| !known.contains(image) && is_wanted(image)) {
            let why = "it was loaded during the recording. Attach again to have it";
            send(Message::Problem(format!("What {} did by itself is missing: {why}.", late.name)));
        }
    }
}

/// Visitors of one process take turns by a lock on its memory, which nobody can take who may not trace it.
fn await_turn(memory: &File) -> anyhow::Result<()> {
    let start = Instant::now();
    while let Err(TryLockError::WouldBlock) = memory.try_lock() {
        if start.elapsed() > TURN_PATIENCE {
            bail!("another `ringtrace record` is attached to it");
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    Ok(())
}
