//! The program's side of the way to `ringtrace record`.
//!
//! The pool is mapped once, as the program is loaded, and no descriptor is kept. From then on all goes
//! through shared memory, in forked children too.

use std::borrow::Cow;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use ringtrace_trace::Error;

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
    variable: OsString,
    address: Address,
    pub(super) hub: Hub,
    /// Where `/proc` has the pool, unless that is a segment.
    pool_path: Option<PathBuf>,
    program: u64,
    /// Whether this process's pid namespace is not `record`'s. Only a forked child's one thread changes
    /// it, so it is relaxed.
    is_foreign: AtomicBool,
}

static LINK: OnceLock<Option<Link>> = OnceLock::new();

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
        let join = |(pool, outer_pid)| Some((Hub::join(pool, address.secret)?, outer_pid));
        let (hub, outer_pid) =
            open_directly(&address).and_then(join).or_else(|| ask_for_pool(&address).and_then(join))?;
        let is_foreign = AtomicBool::new(outer_pid != std::process::id());
        let pool_path =
            (address.descriptor >= 0).then(|| process::path_of_file(address.pid, address.descriptor));
        Some(Link { variable, address, hub, pool_path, program: process::run_id(), is_foreign })
    };
    LINK.get_or_init(join).as_ref()
}

/// The link, if the process has joined.
pub(super) fn get() -> Option<&'static Link> {
    LINK.get()?.as_ref()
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
    let address = Some(&get()?.address).filter(|address| process::seccomp_filters() <= address.filters)?;
    let (socket, _) = greet(address, verb::PLAN, 0).ok()?;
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
        let greeted = greet(&self.address, verb, number).and_then(|(socket, _)| socket.into_guarded());
        greeted.map_err(|error| Error::io("cannot reach `ringtrace record`", error))
    }
}

/// Stops every wait for a `record` that has ended.
pub(super) fn check_on_record(arena: &Arena) {
    if let Some(hub) = arena.hub().filter(|hub| !hub.is_listening() && arena.directory().is_accepting()) {
        arena.abandon();
        if hub.is_orphaned() {
            sys::write_error(b"ringtrace: `ringtrace record` has gone; the program goes on untraced\n");
        }
    }
}

/// The variable, and its value, that a new program needs in order to find `record`. `None` unless this
/// process has found it.
pub fn variable_for_children() -> Option<(&'static str, &'static [u8])> {
    Some((VARIABLE, get()?.variable.as_encoded_bytes()))
}

/// Tells `record` that the program at `path` starts after `since_ns`, so that it can be missed if it never
/// reports. A `vfork` child may call it.
pub fn announce_launch(launch: Launch, path: &[u8], since_ns: u64, hindrance: Option<Hindrance>) {
    let Some(link) = get() else { return };
    let is_hidden =
        || link.pool_path.as_ref().is_some_and(|path| !process::is_pool_file(path, link.address.inode));
    let hindrance = hindrance.or_else(|| is_hidden().then_some(Hindrance::OutOfSight));
    link.post(News::Launching(launch, hindrance), since_ns, path);
}

/// Takes back the announcement of an `exec`.
pub fn announce_failed_exec() {
    get().inspect(|link| _ = link.post(News::ExecFailed, clock::now_ns(), &[]));
}
