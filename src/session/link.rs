//! The program's side of the way to `ringtrace record`.
//!
//! The pool is mapped once, as the program is loaded, and no descriptor is kept. From then on all goes
//! through shared memory, in forked children too.

use std::borrow::Cow;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use arc_swap::ArcSwap;
use ringtrace_trace::{Ending, Error};

use crate::current::switches;
use crate::shared::address::{Address, VARIABLE, verb};
use crate::shared::arena::Arena;
use crate::shared::hub::{Hub, LAYOUT};
use crate::shared::notice::{Hindrance, Launch, News, Notice, Sender};
use crate::sys::pool::Pool;
use crate::sys::socket::{Local, receive_file, send_file};
use crate::sys::{self, GuardedFile, KeepErrno, clock, process};

const TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Debug)]
pub(super) struct Link {
    address: ArcSwap<Address>,
    pub(super) hub: Hub,
    /// `None` if `record` has attached, which leaves the process's children alone.
    heritage: Option<Heritage>,
    program: u64,
    /// Whether this process's pid namespace is not `record`'s. Only a forked child's one thread changes
    /// it, so it is relaxed.
    is_foreign: AtomicBool,
}

/// What leads a new program to `record`.
#[derive(Debug)]
struct Heritage {
    variable: OsString,
    /// Where `/proc` has the pool, unless that is a segment, and its inode.
    pool: Option<(PathBuf, u64)>,
}

static INHERITED: OnceLock<Option<Link>> = OnceLock::new();
/// It serves each `record` that attaches, one after the other.
static ATTACHED: OnceLock<Link> = OnceLock::new();
/// Relaxed: it changes under the recording's lock, and a hook that reads it late finds a hub that has ended.
static IS_ATTACHED: AtomicBool = AtomicBool::new(false);

/// Whether the environment says that the process runs under `record`.
pub(super) fn is_asked_for() -> bool {
    process::trusted_variable(VARIABLE).is_some()
}

/// Joins `record` at the first call. A failure is not printed: `record` names what it has not heard from.
pub(super) fn join() -> Option<&'static Link> {
    let join = || {
        let variable = process::trusted_variable(VARIABLE)?;
        let Some(address) = variable.to_str().and_then(Address::parse) else {
            sys::warn("this program needs a newer `ringtrace record`, and goes on untraced");
            return None;
        };
        let (hub, is_foreign) = reach(&address)?;
        let pool = (address.descriptor >= 0)
            .then(|| (process::path_of_file(address.pid, address.descriptor), address.inode));
        Some(Link::new(address, hub, is_foreign, Some(Heritage { variable, pool })))
    };
    INHERITED.get_or_init(join).as_ref()
}

/// Joins a `record` that has attached. For the holder of the recording's lock.
pub(super) fn attach(address: Address) -> Option<&'static Link> {
    let (hub, is_foreign) = reach(&address)?;
    if let Some(link) = ATTACHED.get() {
        link.hub.become_other(hub).ok()?;
        link.address.store(Arc::new(address));
        link.is_foreign.store(is_foreign, Relaxed);
    } else {
        ATTACHED.set(Link::new(address, hub, is_foreign, None)).ok()?;
    }
    IS_ATTACHED.store(true, Relaxed);
    ATTACHED.get()
}

/// Lets go of that `record`'s memory.
pub(super) fn detach() {
    if IS_ATTACHED.swap(false, Relaxed) {
        // If it fails, the pool stays mapped until the next one comes.
        ATTACHED.get().inspect(|link| drop(link.hub.leave()));
    }
}

/// Whether the process records for a `record` that has attached to it.
pub fn is_attached() -> bool {
    IS_ATTACHED.load(Relaxed)
}

/// The link, if the process has joined.
pub(super) fn get() -> Option<&'static Link> {
    if is_attached() { ATTACHED.get() } else { INHERITED.get()?.as_ref() }
}

/// The hub, and whether this process is in another pid namespace.
fn reach(address: &Address) -> Option<(Hub, bool)> {
    let join = |(pool, outer_pid)| Some((Hub::join(pool, address.secret)?, outer_pid != std::process::id()));
    open_directly(address).and_then(join).or_else(|| ask_for_pool(address).and_then(join))
}

/// The pool, and this process's id as `record` knows it.
fn open_directly(address: &Address) -> Option<(Pool, u32)> {
    let pool = match address.descriptor {
        ..0 => Pool::attach(address.inode as i32),
        descriptor => Pool::open(&process::open_file_of(address.pid, descriptor, address.inode)?),
    };
    Some((pool.ok()?, process::pid_in_proc().unwrap_or_else(std::process::id)))
}

fn ask_for_pool(address: &Address) -> Option<(Pool, u32)> {
    // A sandbox may kill for a socket.
    (process::seccomp_filters() <= address.filters).then_some(())?;
    let (socket, answer) = greet(address, verb::POOL, 0).ok()?;
    Some((Pool::open(&receive_file(socket.stream()).ok()?).ok()?, answer.trim().parse().ok()?))
}

/// Has `record` plan how to patch `file`: gives the plan, or why there is none. `None` if it cannot be asked.
pub fn ask_for_plan(file: &File) -> Option<Result<Vec<u8>, String>> {
    let address = Some(get()?.address.load_full()).filter(|it| process::seccomp_filters() <= it.filters)?;
    let (socket, _) = greet(&address, verb::PLAN, 0).ok()?;
    let answer = send_file(socket.stream(), file).and_then(|()| socket.read_line()).ok()?;
    let Some(length) = answer.strip_prefix(verb::ACCEPTED) else { return Some(Err(answer)) };
    let (length, mut plan) = (length.trim().parse().ok()?, Vec::new());
    plan.try_reserve_exact(length).ok()?;
    socket.stream().take(length as u64).read_to_end(&mut plan).ok().map(|_| Ok(plan))
}

/// Gives the socket, and the rest of a good answer.
fn greet(address: &Address, verb: &str, number: u64) -> io::Result<(Local, String)> {
    sys::signals::with_signals_blocked(|| {
        let socket = Local::connect(&address.socket)?;
        let answer = socket.ask(&format!("{verb} {LAYOUT} {} {number}\n", address.proof()), TIMEOUT)?;
        let rest = answer.strip_prefix(verb::ACCEPTED).map(String::from);
        Ok((socket, rest.ok_or_else(|| io::Error::other(answer))?))
    })
}

impl Link {
    fn new(address: Address, hub: Hub, is_foreign: bool, heritage: Option<Heritage>) -> Self {
        let address = ArcSwap::from_pointee(address);
        Self { address, hub, heritage, program: process::run_id(), is_foreign: is_foreign.into() }
    }

    /// Tells `record`. It allocates nothing and takes no lock, so a `vfork` child may do it.
    pub(super) fn post(&self, news: News, time_ns: u64, text: &[u8]) -> bool {
        let (_errno, parent_pid) = (KeepErrno::new(), process::parent_pid());
        let is_foreign = self.is_foreign.load(Relaxed) || parent_pid == 0;
        let (sender, text) = (Sender { pid: std::process::id(), is_foreign }, Cow::Borrowed(text));
        let notice = Notice { sender, parent_pid, program: self.program, time_ns, news, text };
        self.hub.post(&notice, !switches::drops_when_full())
    }

    /// In a forked child that is in another pid namespace than its parent.
    pub(super) fn become_foreign(&self) {
        self.is_foreign.store(true, Relaxed);
    }

    /// Has `record` drain the arena. Events can be recorded at once, since they wait in the rings.
    pub(super) fn announce(&self, arena: &Arena, is_fork: bool) {
        arena.accept();
        // Until a drain attends to it, a call for one goes to the hub.
        arena.prepare_to_sleep();
        arena.park();
        if self.post(News::Recording { place: arena.place(), is_fork }, clock::now_ns(), &[]) {
            self.hub.wake();
        } else {
            arena.abandon();
        }
    }

    /// A socket for one of the verbs that keep it.
    pub(super) fn connect(&self, verb: &str, number: u64) -> Result<GuardedFile, Error> {
        let greeted =
            greet(&self.address.load_full(), verb, number).and_then(|(socket, _)| socket.into_guarded());
        greeted.map_err(|error| Error::io("cannot reach `ringtrace record`", error))
    }
}

/// Stops every wait for a `record` that has ended.
pub(super) fn check_on_record(arena: &Arena) {
    if let Some(hub) = arena.hub().filter(|hub| !hub.is_listening() && arena.directory().is_accepting()) {
        arena.abandon();
        if hub.is_orphaned() && !is_attached() {
            sys::write_error(b"ringtrace: `ringtrace record` has gone; the program goes on untraced\n");
        }
    }
}

/// The variable, and its value, that a new program needs in order to find `record`. `None` unless this
/// process has found it.
pub fn variable_for_children() -> Option<(&'static str, &'static [u8])> {
    Some((VARIABLE, get()?.heritage.as_ref()?.variable.as_encoded_bytes()))
}

/// Tells `record` that the program at `path` starts after `since_ns`, so that it can be missed if it never
/// reports. A `vfork` child may call it.
pub fn announce_launch(launch: Launch, path: &[u8], since_ns: u64, hindrance: Option<Hindrance>) {
    let Some(link @ Link { heritage: Some(Heritage { pool, .. }), .. }) = get() else { return };
    let is_hidden = || pool.as_ref().is_some_and(|(path, inode)| !process::is_pool_file(path, *inode));
    let hindrance = hindrance.or_else(|| is_hidden().then_some(Hindrance::OutOfSight));
    link.post(News::Launching(launch, hindrance), since_ns, path);
}

/// Takes back the announcement of an `exec`.
pub fn announce_failed_exec() {
    get().filter(|_| !is_attached()).inspect(|link| _ = link.post(News::ExecFailed, clock::now_ns(), &[]));
}

/// Tells `record` how a child has ended. It makes no system call, since a sandbox might kill for one, and never waits.
pub fn announce_end(child: u32, ending: Ending) {
    // In another namespace, the id means some other process.
    if let Some(link) = get().filter(|link| !is_attached() && !link.is_foreign.load(Relaxed)) {
        let (sender, news) = (Sender { pid: child, is_foreign: false }, News::Ended(ending));
        link.hub.offer(&Notice {
            sender,
            parent_pid: 0,
            program: 0,
            time_ns: 0,
            news,
            text: Cow::Borrowed(&[]),
        });
    }
}
