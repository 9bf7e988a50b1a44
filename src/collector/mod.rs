//! The side of `ringtrace record`: drains the rings of every process that announces itself, into one
//! file. The rings are shared memory that outlives a killed process, so nothing is left to salvage.

mod process;

use std::collections::HashMap;
use std::fs::File;
use std::io::Write;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use ringtrace_trace::format::{Stream, TraceFile};
use ringtrace_trace::options::Options;
use ringtrace_trace::{Catalog, Error, Process, ProcessId, Resolver, Summary};

use crate::drain::unmatched_error;
use crate::session::{ambient, link};
use crate::shared::arena::{Arena, LAYOUT};
use crate::sys::clock::Timebase;
use crate::sys::process::{Watched, peer_pid, random};

/// What `record` got.
#[derive(Debug, Default)]
pub struct Collected {
    /// Of all processes.
    pub summary: Summary,
    /// Those that announced themselves, in the order of their ends.
    pub processes: Vec<Process>,
    /// Data that is lost or missing, though the recording worked.
    pub problems: Vec<String>,
    /// Why the recording failed. A failure of the output has been printed already.
    pub errors: Vec<Error>,
    /// Whether the output failed.
    pub has_failed_output: bool,
    /// The patterns that no process has matched yet; `None` before the first.
    unmatched: Option<Vec<String>>,
}

/// A process that is being drained.
struct Traced {
    arena: Arc<Arena>,
    followers: Sender<UnixStream>,
}

/// What the threads of a collector share.
struct Shared {
    options: Options,
    secret: String,
    file: TraceFile,
    path: PathBuf,
    new_resolver: fn() -> Box<dyn Resolver>,
    /// One for all processes, so that their times agree.
    timebase: OnceLock<Timebase>,
    /// Only ends a loop, so it is relaxed.
    is_over: AtomicBool,
    /// By the id of their memory.
    traced: Mutex<HashMap<i32, Traced>>,
    /// The memory of processes that have ended. A forked child holds it until it ends too, and may
    /// not have announced itself yet.
    inherited: Mutex<Vec<Arc<Arena>>>,
    collected: Mutex<Collected>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A socket that traced processes can announce themselves on.
pub struct Collector {
    listener: UnixListener,
    name: String,
    secret: String,
    options: Options,
}

impl Collector {
    /// Opens the socket. Processes that connect wait until `start`.
    pub fn bind(options: Options) -> Result<Self, Error> {
        crate::sys::clock::choose();
        let (name, secret) =
            (format!("ringtrace-{:016x}", random()), format!("{:016x}{:016x}", random(), random()));
        let listener =
            SocketAddr::from_abstract_name(&name).and_then(|address| UnixListener::bind_addr(&address));
        Ok(Self {
            listener: listener.map_err(|error| Error::io("cannot open a local socket", error))?,
            name,
            secret,
            options,
        })
    }

    /// The variables that lead a process here.
    pub fn environment(&self) -> [(&'static str, String); 2] {
        let options = Options { output: None, ..self.options.clone() };
        [(ambient::VARIABLE, options.to_string()), (link::VARIABLE, format!("{}:{}", self.name, self.secret))]
    }

    /// Begins to collect into `file`, which is at `path`.
    pub fn start(
        self,
        file: File,
        path: PathBuf,
        new_resolver: fn() -> Box<dyn Resolver>,
    ) -> Result<Collecting, Error> {
        let Self { listener, secret, options, .. } = self;
        let (file, address) = (TraceFile::new(file, path.display(), 0), listener.local_addr()?);
        let (timebase, is_over, traced, inherited, collected) = Default::default();
        let shared = Arc::new(Shared {
            options,
            secret,
            file,
            path,
            new_resolver,
            timebase,
            is_over,
            traced,
            inherited,
            collected,
        });
        let accepting = shared.clone();
        let thread = std::thread::Builder::new().spawn(move || accept_all(&listener, &accepting))?;
        Ok(Collecting { shared, address, thread })
    }
}

fn accept_all(listener: &UnixListener, shared: &Arc<Shared>) {
    for socket in listener.incoming().take_while(|_| !shared.is_over.load(Ordering::Relaxed)) {
        let shared = shared.clone();
        // A thread each, so that a process that is stopped in mid-sentence holds up no other.
        if socket
            .and_then(|socket| std::thread::Builder::new().spawn(move || greet(socket, &shared)))
            .is_err()
        {
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}

fn greet(mut socket: UnixStream, shared: &Shared) {
    let Ok(line) =
        socket.set_read_timeout(Some(link::TIMEOUT)).and_then(|()| crate::sys::socket::read_line(&socket))
    else {
        return;
    };
    let [verb, layout, secret, memory] = line.split(' ').collect::<Vec<_>>()[..] else { return };
    let (Some(pid), Ok(memory), true) = (peer_pid(&socket), memory.parse(), secret == shared.secret) else {
        return;
    };
    let outcome = if layout != LAYOUT.to_string() {
        Err("it was built with a version of ringtrace that this `record` cannot read".into())
    } else if verb == link::FOLLOW {
        if let Some(traced) = lock(&shared.traced).get(&memory) {
            // If the drain has just ended, the socket closes and the program says so.
            let _ = traced.followers.send(socket);
            traced.arena.wake_drain();
        }
        return;
    } else {
        Arena::attach(memory).map_err(|error| format!("its shared memory cannot be attached: {error}"))
    };
    match outcome {
        Ok(arena) => {
            let (arena, (sender, followers)) = (Arc::new(arena), mpsc::channel());
            let mut traced = lock(&shared.traced);
            if !shared.is_over.load(Ordering::Relaxed) {
                traced.insert(memory, Traced { arena: arena.clone(), followers: sender });
                drop(traced);
                process::drain(shared, &arena, pid, socket, &followers);
                if !shared.is_over.load(Ordering::Relaxed) {
                    lock(&shared.inherited).push(arena);
                }
                shared.has_heirs();
                lock(&shared.traced).remove(&memory);
            }
        }
        // Killed while it waited for the answer, it has taken its memory along, and recorded nothing.
        Err(_) if !Watched::new(pid).has_memory() => {}
        Err(why) => {
            let _ = writeln!(socket, "{why}");
            lock(&shared.collected)
                .errors
                .push(Error::state(format!("process {pid} was not recorded: {why}")));
        }
    }
}

/// A collector at work.
pub struct Collecting {
    shared: Arc<Shared>,
    address: SocketAddr,
    thread: JoinHandle<()>,
}

impl Collecting {
    /// Gives processes that still run `grace` to end, and finishes the file.
    pub fn finish(self, grace: Duration) -> Collected {
        let (shared, start) = (&self.shared, Instant::now());
        let mut is_cut_off = false;
        loop {
            let traced = lock(&shared.traced);
            let (has_heirs, is_late) = (shared.has_heirs(), start.elapsed() >= grace);
            if (is_late || traced.is_empty() && !has_heirs) && !shared.is_over.swap(true, Ordering::Relaxed) {
                // A process that is being drained says so itself.
                is_cut_off = has_heirs && traced.is_empty();
            }
            if traced.is_empty() && shared.is_over.load(Ordering::Relaxed) {
                break;
            }
            traced.values().for_each(|traced| traced.arena.wake_drain());
            drop(traced);
            std::thread::sleep(Duration::from_micros(300));
        }
        // One more connection makes the accepting thread look up.
        if UnixStream::connect_addr(&self.address).is_ok() {
            let _ = self.thread.join();
        }
        let mut collected = lock(&shared.collected);
        // What the file would not say by itself.
        let mut catalog = Catalog::default();
        if is_cut_off {
            let text =
                "A forked child was still running when the program ended; what it did after that is missing.";
            catalog.add_problem(ProcessId::NONE, text);
            collected.problems.push(text.into());
        }
        for error in &collected.errors {
            catalog.add_problem(ProcessId::NONE, format!("The recording failed: {error}."));
        }
        if collected.processes.is_empty() {
            catalog.add_problem(ProcessId::NONE, "No process was recorded.");
        }
        drop(collected);
        let said = if catalog.has_problems() {
            Stream::new(shared.file.clone()).end(&catalog, false)
        } else {
            Ok(())
        };
        if let Err(error) = said.and_then(|()| shared.file.end()) {
            shared.fail_output(&error);
        }
        let mut collected = std::mem::take(&mut *lock(&shared.collected));
        let has_calls = collected.processes.iter().any(|process| process.has_calls);
        collected
            .errors
            .extend(unmatched_error(collected.unmatched.as_deref().unwrap_or_default(), has_calls));
        collected
    }
}

impl Shared {
    /// Whether a child of a process that has ended still runs. Lets go of the memory of the rest.
    fn has_heirs(&self) -> bool {
        let mut inherited = lock(&self.inherited);
        inherited.retain(|arena| arena.mapping().users() > 1);
        !inherited.is_empty()
    }

    /// Says once that the output has failed, however many processes find it so.
    fn fail_output(&self, error: &dyn std::fmt::Display) {
        if !std::mem::replace(&mut lock(&self.collected).has_failed_output, true) {
            crate::sys::warn(format_args!("error: {error}; the rest of the run is not recorded"));
        }
    }
}
