//! The collector: the part of `record` that drains every process of the tree into one trace, and accounts for
//! those that it could not.
//!
//! | Thread | Job |
//! |---|---|
//! | watcher | takes notices, sees processes end, and hands those with events to the workers |
//! | workers | run the drains; only they write, so a stalled output holds up nothing else |
//! | door | answers the few processes that need the socket |
//! | planners | one for each image that a process wants to patch |
//! | commands | serves `--port` |
//! | observers | one for each process that is sampled from outside |

mod commands;
mod door;
mod naming;
mod observers;
mod plans;
mod processes;
mod request;
mod roll_call;
mod titles;
mod traced;
mod tree;
mod watch;
mod watcher;
mod workers;

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::sync::mpsc;
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
pub use plans::plan_ahead;
use request::Request;
use ringtrace::unstable::collect::{
    Address, Backing, Hub, Switches, VARIABLE, choose_clock, seccomp_filters, serve_port,
};
use ringtrace::unstable::control::ambient;
use ringtrace_attach::{Observer, Process, Stubs};
use ringtrace_trace::Ending;
use ringtrace_trace::options::Options;
pub use tree::{Collected, Subject};
use tree::{Tree, lock};
use watcher::Watcher;

use crate::terminal;

/// The memory and the socket that traced processes find `record` by.
pub struct Collector {
    options: Options,
    hub: CloseOnDrop,
    backing: Arc<Backing>,
    address: Address,
    listener: UnixListener,
    /// With `waits`.
    switches: Option<io::Result<Switches>>,
    /// For the thread that serves commands, which starts first.
    tree: Arc<OnceLock<Arc<Tree>>>,
}

/// Makes sure that no process waits for a collector that never starts.
struct CloseOnDrop(&'static Hub);

impl Drop for CloseOnDrop {
    fn drop(&mut self) {
        self.0.close();
    }
}

impl Collector {
    /// Call it on the main thread, which must also start the program. Processes can record at once, and are drained after `start`.
    pub fn bind(options: Options) -> anyhow::Result<Self> {
        let switches = options.waits.then(Switches::of_children);
        Self::bind_with(options, switches, None)
    }

    /// The same for a process that is running. `switches` are for a runtime inside it.
    pub fn bind_to(
        process: &Process,
        options: Options,
        switches: Option<io::Result<Switches>>,
    ) -> anyhow::Result<Self> {
        Self::bind_with(options, switches, Some(process))
    }

    fn bind_with(
        options: Options,
        switches: Option<io::Result<Switches>>,
        process: Option<&Process>,
    ) -> anyhow::Result<Self> {
        choose_clock();
        // The standard library seeds these from the system.
        let random = || RandomState::new().hash_one(());
        let (socket, secret) =
            (format!("ringtrace-{:016x}", random()), u128::from(random()) << 64 | u128::from(random()));
        let listener = door::bind(&socket, process).context("cannot open a local socket")?;

        let tree = Arc::new(OnceLock::<Arc<Tree>>::new());
        let serve = |port| {
            let tree = tree.clone();
            serve_port(port, move |line, out| commands::run(tree.wait(), line, out))
                .inspect_err(|error| terminal::warning(error))
                .ok()
        };
        let port = options.port.and_then(serve).map(|(_, port)| port);

        let options = Options { output: None, port: None, ..options };
        let (hub, backing) =
            Hub::create(secret, port, &options.to_string()).context("cannot make shared memory")?;
        let descriptor = if let Backing::File(file) = &backing { file.as_raw_fd() } else { -1 };
        // The visitor lets no runtime into a process whose filters it has not judged.
        let filters = process.map_or_else(seccomp_filters, Process::seccomp_filters);
        let (pid, inode) = (std::process::id(), backing.inode()?);
        let address = Address { socket, secret, pid, filters, descriptor, inode };
        Ok(Self {
            options,
            hub: CloseOnDrop(hub),
            backing: Arc::new(backing),
            address,
            listener,
            switches,
            tree,
        })
    }

    /// The variables that lead a process here.
    pub fn environment(&self) -> [(&'static str, String); 2] {
        [(ambient::VARIABLE, self.options.to_string()), (VARIABLE, self.address.to_string())]
    }

    /// What leads a process here that is running.
    pub fn address(&self) -> String {
        self.address.to_string()
    }

    /// Begins to collect into `file`, which is at `path`, for the process `pid`.
    pub fn start(self, file: File, path: &Path, subject: Subject, pid: u32) -> anyhow::Result<Collecting> {
        let Self { options, hub, backing, address, listener, switches, tree } = self;
        let (requests, received) = mpsc::channel();
        let tree = tree
            .get_or_init(|| {
                Arc::new(Tree::new(options, (hub.0, address.inode), file, path, subject, pid, requests))
            })
            .clone();
        let watcher = Watcher::new(tree.clone(), backing.clone(), received, switches);
        let door = door::Door { tree: tree.clone(), backing, address };
        let started = std::thread::Builder::new()
            .spawn(move || door.serve(&listener))
            .and_then(|_| std::thread::Builder::new().spawn(move || watcher.run()));
        Ok(Collecting { watcher: started?, tree, _hub: hub })
    }
}

/// A collector at work.
pub struct Collecting {
    tree: Arc<Tree>,
    watcher: JoinHandle<()>,
    _hub: CloseOnDrop,
}

impl Collecting {
    /// Says how a child of `record`'s own has ended, before it is reaped.
    pub fn note_end(&self, pid: u32, ending: Ending) {
        self.tree.ask(Request::Reaped { pid, ending });
    }

    /// Starts taking the samples or waits of the process from outside.
    pub fn observe(&self, observer: Observer, stubs: Option<Vec<Stubs>>) -> io::Result<()> {
        observers::start(&self.tree, self.tree.program_pid, observer, stubs)
    }

    /// Stops that.
    pub fn stop_observing(&self) {
        lock(&self.tree.observers).clear();
    }

    /// Says that the process has gone on to another program.
    pub fn note_replacement(&self) {
        self.tree.ask(Request::Replaced);
    }

    /// Puts a sentence into the trace.
    pub fn remark(&self, is_problem: bool, text: String) {
        lock(&self.tree.collected).remark(is_problem, text);
    }

    pub fn has_failed_output(&self) -> bool {
        lock(&self.tree.collected).has_failed_output
    }

    /// Gives processes that still run `grace` to end, and finishes the file.
    pub fn finish(self, grace: Duration) -> anyhow::Result<Collected> {
        self.tree.ask(Request::End { deadline: Instant::now() + grace });
        self.watcher.join().map_err(|_| anyhow!("the collector panicked"))?;
        self.tree.finish();
        Ok(std::mem::take(&mut *lock(&self.tree.collected)))
    }
}
