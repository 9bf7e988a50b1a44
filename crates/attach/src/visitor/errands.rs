//! Runs errands in a runtime inside the process. Each holds a thread for as short a time as it can.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, bail, ensure};
use ringtrace::unstable::attach::{Answer, Errand, Place, TEXT_BYTES, Visit};
use ringtrace::unstable::collect::{seccomp_filters as own_filters, status_field};

use super::borrowed::{Borrowed, WAY_OUT};
use super::loading;
use super::ptrace::Thread;
use super::safe_point::Search;
use super::sleeper::{DELICATE, is_delicate};
use super::world::World;
use crate::image::{Loaded, Memory};
use crate::message::Stubs;
use crate::process::{Process, live_threads, seccomp_filters};
use crate::refusal::why_denied;
use crate::sandbox::harmful_call;
use crate::walker::Walker;

/// How long a safe point is looked for.
const PATIENCE: Duration = Duration::from_secs(10);
/// How long an errand that could run anywhere still waits for one.
const SHORT_PATIENCE: Duration = Duration::from_millis(100);
/// How long the first attempt waits for all threads to stop. Each further one waits twice as long.
const FIRST_STOP_PATIENCE: Duration = Duration::from_millis(20);

/// One of the two runtimes that a process may have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Runtime {
    Library,
    Crate,
}

pub(super) struct Errands {
    walker: Walker,
    way_out: u64,
    /// Whether the library may have to take samples, which needs more system calls.
    may_sample: bool,
    /// The longest that any thread has been held.
    pub(super) pause: Duration,
    /// Whether the process is being restored, which cannot be refused.
    pub(super) is_leaving: bool,
}

impl Errands {
    pub(super) fn new(process: Process, may_sample: bool) -> anyhow::Result<Self> {
        process.memory().map_err(|error| anyhow!(why_denied(process.pid, error)))?;
        let features = status_field(process.pid, "x86_Thread_features")?.unwrap_or_default();
        ensure!(
            !features.contains("shstk"),
            "it has a shadow stack, which forbids a call from outside. Start it under `ringtrace record`"
        );
        let code = process.c_library().or(process.main()).map_or(&[][..], |image| &image.code);
        let find = |code: &std::ops::Range<u64>| {
            Some(
                code.start
                    + memchr::memmem::find(&process.bytes(code.start, code.end - code.start), WAY_OUT)?
                        as u64,
            )
        };
        let way_out =
            code.iter().find_map(find).context("its C library returns from signals in an unknown way")?;
        Ok(Self {
            walker: Walker::new(process),
            way_out,
            may_sample,
            pause: Duration::ZERO,
            is_leaving: false,
        })
    }

    pub(super) fn process(&self) -> &Process {
        &self.walker.process
    }

    /// The images as they are now.
    pub(super) fn images(&mut self) -> &[Loaded] {
        self.walker.look_again();
        &self.walker.process.images
    }

    /// Has the search for a safe point see through these stubs.
    pub(super) fn learn_stubs(&mut self, stubs: Stubs) {
        self.walker.learn_stubs(stubs);
    }

    /// Until when a system call that a stop would cut short is waited for.
    fn careful_until(&self) -> Instant {
        Instant::now() + if self.is_leaving { PATIENCE / 4 } else { 2 * PATIENCE }
    }

    /// Waits a while until all threads can be stopped with no effect on their system calls.
    pub(super) fn await_calm(&self) -> anyhow::Result<()> {
        let start = Instant::now();
        while live_threads(self.process().pid).into_iter().any(is_delicate) {
            ensure!(start.elapsed() < PATIENCE / 4, DELICATE);
            std::thread::sleep(Duration::from_millis(1));
        }
        Ok(())
    }

    /// Gives a thread to `work` until that has a result. Unless it `needs_safe_point`, any thread may be given.
    fn with_thread<T: Send>(
        &mut self,
        needs_safe_point: bool,
        mut work: impl FnMut(&mut Thread, &Self, &mut World) -> anyhow::Result<Option<T>> + Send,
    ) -> anyhow::Result<T> {
        let attempts = || {
            self.walker.look_again();
            let (mut search, start) = (Search::new(self.process(), self.careful_until()), Instant::now());
            let anywhere_from = start + if needs_safe_point { 2 * PATIENCE } else { SHORT_PATIENCE };
            loop {
                // Dropped last, since it may wait for a thread that is late.
                let mut world = World::default();
                let (mut thread, since) = search.find(&mut self.walker, start + PATIENCE, anywhere_from)?;
                let result = self.check_sandbox(&thread).and_then(|()| work(&mut thread, self, &mut world));
                search.pass_over(thread.id);
                drop(thread);
                world.release();
                self.pause = self.pause.max(since.elapsed());
                if let Some(result) = result? {
                    return Ok(result);
                }
                ensure!(
                    start.elapsed() < PATIENCE,
                    "its threads stayed busy in the tracer, or in the way of its doors. Try again"
                );
                std::thread::sleep(Duration::from_millis(1));
            }
        };
        // When a thread ends, the kernel lets go of all that it traces, even of one that has not stopped yet.
        std::thread::scope(|scope| scope.spawn(attempts).join())
            .unwrap_or_else(|_| Err(anyhow!("the visitor panicked")))
    }

    /// Any thread may come to make the runtime's system calls, so the filters of each count.
    fn check_sandbox(&self, stopped: &Thread) -> anyhow::Result<()> {
        const WAY_ROUND: &str =
            "Start it under `ringtrace record`; `--sample` and `--waits` need nothing inside it";
        let (process, filters) = (self.process(), seccomp_filters(stopped.id));
        let is_alike = live_threads(process.pid).into_iter().all(|thread| seccomp_filters(thread) <= filters);
        ensure!(
            is_alike,
            "some of its threads are in a seccomp sandbox of their own, which might kill it. {WAY_ROUND}"
        );
        for index in 0..filters as usize {
            match stopped.read_filter(index) {
                Ok(filter) => harmful_call(&filter, self.may_sample).map_or(Ok(()), |call| {
                    Err(anyhow!("its seccomp sandbox would kill it for `{call}`. {WAY_ROUND}"))
                })?,
                // They are those of the container that we are in too, and we live with them.
                Err(_) if filters <= own_filters() && process.shares_namespace("pid") => break,
                Err(_) => bail!(
                    "it is in a seccomp sandbox that might kill it, and whose rules only root may read. {WAY_ROUND}"
                ),
            }
        }
        Ok(())
    }

    fn borrow<'a>(&'a self, thread: &'a mut Thread) -> anyhow::Result<Borrowed<'a>> {
        Borrowed::new(thread, self.process().memory().map_err(|error| anyhow!("{error}"))?, self.way_out)
    }

    pub(super) fn load_library(&mut self, path: &Path) -> anyhow::Result<()> {
        self.with_thread(true, |thread, this, _| {
            loading::load(&mut this.borrow(thread)?, this.process(), path).map(Some)
        })
    }

    /// Gives the text of the answer.
    pub(super) fn run(&mut self, runtime: Runtime, errand: Errand, text: &str) -> anyhow::Result<String> {
        self.with_thread(runtime == Runtime::Library, |thread, this, _| {
            this.ask(&mut this.borrow(thread)?, runtime, errand, text, &mut [])
        })
    }

    /// Has the library write its doors or take them out, while every thread stands still.
    pub(super) fn move_doors(&mut self, errand: Errand) -> anyhow::Result<()> {
        let mut patience = FIRST_STOP_PATIENCE / 2;
        self.with_thread(false, |thread, this, world| {
            let process = this.process();
            let mut thread = this.borrow(thread)?;
            patience = (patience * 2).min(PATIENCE / 4);
            let has_stopped = world.stop(process.pid, thread.thread.id, patience);
            if !has_stopped.map_err(|error| anyhow!(why_denied(process.pid, &error)))? {
                return Ok(None);
            }
            let mut places = world.places(process, thread.thread);
            let answer = this.ask(&mut thread, Runtime::Library, errand, "", &mut places)?;
            if answer.is_some() {
                world.move_threads(process, thread.thread, &places);
                thread.write_frame()?;
            }
            world.release();
            Ok(answer.map(drop))
        })
    }

    /// `None` if it must be asked again.
    fn ask(
        &self,
        thread: &mut Borrowed<'_>,
        runtime: Runtime,
        errand: Errand,
        text: &str,
        places: &mut [Place],
    ) -> anyhow::Result<Option<String>> {
        const VISIT_BYTES: u64 = 64;
        let process = self.process();
        let entry = |image: &Loaded| {
            if runtime == Runtime::Library { image.library_entry } else { image.crate_entry }
        };
        // The program's own copy of the crate, rather than a plugin's.
        let entry = process.main().and_then(entry).or_else(|| process.images.iter().find_map(entry));
        let (text_at, places_at) =
            (thread.data() + VISIT_BYTES, thread.data() + VISIT_BYTES + TEXT_BYTES as u64);
        let as_bytes = |words: &[u64]| words.iter().flat_map(|word| word.to_ne_bytes()).collect::<Vec<u8>>();
        ensure!(text.len() < TEXT_BYTES, "the options are too long");
        thread.write(
            thread.data(),
            &as_bytes(&[Visit::CURRENT, errand as u64, 0, text_at, places_at, places.len() as u64]),
        )?;
        thread.write(text_at, text.as_bytes())?;
        thread.write(places_at, &as_bytes(places.as_flattened()))?;
        thread.call(entry.context("ringtrace is not in it")?, [thread.data(), 0])?;

        let answered = process.bytes(places_at, size_of_val(places) as u64);
        places
            .as_flattened_mut()
            .iter_mut()
            .zip(answered.as_chunks().0)
            .for_each(|(word, &new)| *word = u64::from_ne_bytes(new));
        let answer =
            process.array(thread.data() + std::mem::offset_of!(Visit, answer) as u64).map(u64::from_ne_bytes);
        let text = process.text(text_at, TEXT_BYTES as u64);
        match answer.and_then(Answer::from_number) {
            Some(Answer::Done) => Ok(Some(text)),
            Some(Answer::NotNow) => Ok(None),
            Some(Answer::Refused) if text.is_empty() => {
                bail!("its code has changed meanwhile, or cannot be written to")
            }
            Some(Answer::Refused) => bail!("{text}"),
            None => {
                bail!("it holds another version of ringtrace. Attach with that one, or restart the program")
            }
        }
    }
}
