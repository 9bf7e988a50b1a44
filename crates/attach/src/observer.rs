//! Takes the samples and waits of a process from outside, with no code in it.

use std::collections::HashMap;
use std::io;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use ringtrace::unstable::attach::{Sampler, Sighting, StandIn, thread_name};
use ringtrace::unstable::collect::{Hub, Switches, WaitSource};
use ringtrace::unstable::hook::Key;
use ringtrace::unstable::unwind::{Frames, Owners, Registers};
use ringtrace_trace::options::Options;
use ringtrace_trace::{ImageId, MethodId};

use crate::image::Loaded;
use crate::message::Stubs;
use crate::process::{Process, live_threads};
use crate::walker::{Walk, Walker};

/// How often the kernel's buffers are emptied. The smallest holds 16 samples.
const INTERVAL: Duration = Duration::from_millis(4);
/// The images are listed no more often than this, however much code a JIT maps.
const LISTING_INTERVAL: Duration = Duration::from_millis(50);
/// A thread stays known for this long after its exit, so that its last waits are not lost.
const LINGER: Duration = Duration::from_millis(100);

/// Perf events on a process, which have not started yet.
pub struct Observer {
    process: Process,
    sampler: Sampler,
    switches: Option<Switches>,
    options: Options,
}

/// An observer at work. It ends with the process, or when this is dropped.
pub struct Observing {
    /// Where its arena is in the pool.
    pub place: u64,
    stop: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Drop for Observing {
    fn drop(&mut self) {
        if let Some((sender, thread)) = self.stop.take() {
            drop(sender);
            _ = thread.join();
        }
    }
}

impl Observer {
    /// For samples at `rate`, for waits, or for both. It fails where the kernel allows no perf events on the process.
    pub fn open(process: Process, rate: Option<u32>, waits: bool) -> io::Result<Self> {
        let sampler = Sampler::open(process.pid, rate)?;
        let switches = waits.then(|| Switches::of_process(process.pid)).transpose()?;
        let options = Options { sample_hz: rate, waits, ..Options::default() };
        Ok(Self { process, sampler, switches, options })
    }

    /// Starts recording into the pool of `hub`, and gives the source of waits for the drain. With `stubs`, a runtime inside
    /// the process records too.
    pub fn start(self, hub: &'static Hub, stubs: Option<Vec<Stubs>>) -> io::Result<(Observing, WaitSource)> {
        let Self { process, sampler, switches, options } = self;
        let pid = process.pid;
        let stand_in = StandIn::new(hub, process.describe(stubs.is_some()), &options)?;
        if options.sample_hz.is_some() && !sampler.sees_kernel {
            stand_in.note(false, "Time in the kernel has no samples. That takes root, or `kernel.perf_event_paranoid` below 2.");
        }
        if options.waits {
            stand_in.note(false, "Waits were seen from outside. Those under about 20 ms mostly lack their cause and stack, and count as `other`.");
        }
        let mut walker = Walker::new(process);
        stubs.into_iter().flatten().for_each(|stubs| walker.learn_stubs(stubs));
        let (walker, place) = (Arc::new(Mutex::new(walker)), stand_in.place());
        let ((images, names, exited, owners, is_stale), listed_at) = (Default::default(), Instant::now());
        let mut work = Work {
            hub,
            pid,
            sampler,
            stand_in,
            walker: walker.clone(),
            images,
            names,
            exited,
            listed_at,
            is_stale,
            owners,
        };
        work.list_images();
        work.sampler.start();
        live_threads(pid).into_iter().for_each(|thread| work.add_thread(thread, thread));
        let waits = switches.map_or(WaitSource::None, |switches| {
            let feed = switches.feed(pid).with_stacks(Box::new(move |[sp, ip]| {
                // The frame pointer is not known until some frame has saved it.
                let walk = lock(&walker).walk_in_place(Registers::new(ip as usize, sp as usize, 0));
                keys(walk, &Owners::default())
            }));
            switches.start(pid);
            WaitSource::Switches(feed)
        });
        let (sender, stop) = mpsc::channel();
        let thread = std::thread::Builder::new().spawn(move || {
            let is_there = |work: &Work| lock(&work.walker).process.is_same_program();
            while stop.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) && is_there(&work) {
                work.step();
            }
            work.step();
        })?;
        Ok((Observing { place, stop: Some((sender, thread)) }, waits))
    }
}

fn lock(walker: &Mutex<Walker>) -> MutexGuard<'_, Walker> {
    walker.lock().unwrap_or_else(PoisonError::into_inner)
}

struct Work {
    hub: &'static Hub,
    pid: u32,
    sampler: Sampler,
    stand_in: StandIn,
    walker: Arc<Mutex<Walker>>,
    images: Vec<(Loaded, ImageId)>,
    owners: Owners,
    /// What each thread was called as it started, which the next that it starts inherits.
    names: HashMap<u32, String>,
    exited: Vec<(u32, Instant)>,
    listed_at: Instant,
    /// Whether code has been mapped since the images were listed.
    is_stale: bool,
}

impl Work {
    fn step(&mut self) {
        let (mut sightings, mut samples) = (Vec::new(), Vec::new());
        let lost = self.sampler.read(&mut sightings);
        for sighting in sightings {
            match sighting {
                Sighting::Mapped => self.is_stale = true,
                Sighting::Started { thread, parent } => self.add_thread(thread, parent),
                Sighting::Exited { thread } => self.exited.push((thread, Instant::now())),
                Sighting::Sample { time_ns, thread, registers, stack } => {
                    samples.push((time_ns, thread, registers, stack))
                }
            }
        }
        if self.is_stale && self.listed_at.elapsed() >= LISTING_INTERVAL {
            self.list_images();
        }
        if self.hub.wants_samples() {
            self.stand_in.count_lost(lost);
            samples.sort_by_key(|sample| sample.0);
            for (time_ns, thread, registers, stack) in samples {
                let frames = keys(lock(&self.walker).walk_copy(registers, &stack), &self.owners);
                let address = frames.last().and_then(|key| key.as_address()).unwrap_or(registers.ip);
                self.stand_in.add_sample(thread, time_ns, &frames, address as u64);
            }
        }
        for (thread, _) in self.exited.extract_if(.., |(_, time)| time.elapsed() > LINGER) {
            self.names.remove(&thread);
            self.sampler.forget(thread);
            self.stand_in.end_thread(thread);
        }
    }

    fn add_thread(&mut self, thread: u32, parent: u32) {
        let name =
            thread_name(self.pid, thread).or_else(|| self.names.get(&parent).cloned()).unwrap_or_default();
        self.stand_in.add_thread(thread, &name);
        self.names.insert(thread, name);
    }

    fn list_images(&mut self) {
        let mut walker = lock(&self.walker);
        walker.look_again();
        let process = &walker.process;
        // A process that is ending lists nothing, and its last samples still need their names.
        if process.main().is_some() {
            let gone = self.images.extract_if(.., |(old, _)| !process.images.contains(old));
            gone.for_each(|(_, id)| self.stand_in.forget_image(id));
        }
        for image in &process.images {
            if !self.images.iter().any(|(old, _)| old == image) {
                self.images.push((image.clone(), self.stand_in.add_image(image.describe(self.pid))));
            }
        }
        let range =
            |image: Option<&Loaded>| image.map_or(0..0, |image| image.start as usize..image.end as usize);
        self.owners = Owners { library: range(process.library()), c_library: range(process.c_library()) };
        (self.listed_at, self.is_stale) = (Instant::now(), false);
    }
}

/// Innermost first.
struct Keys(Vec<Key>);

impl Frames for Keys {
    fn push(&mut self, frame: Registers) -> bool {
        self.0.push(Key::address(frame.ip));
        true
    }

    fn clear(&mut self) {
        self.0.clear();
    }
}

/// The program's frames, outermost first.
fn keys(walk: Walk, owners: &Owners) -> Vec<Key> {
    let mut keys = Keys(Vec::new());
    let is_tracers = owners.divide(walk.frames.into_iter(), false, &mut keys);
    // In a stack that was cut, the outermost frame stays unnamed and stands for the rest.
    keys.0.extend(walk.is_cut.then_some(Key::method(MethodId::NONE)));
    keys.0.reverse();
    keys.0.extend(is_tracers.then_some(StandIn::TRACER));
    keys.0
}
