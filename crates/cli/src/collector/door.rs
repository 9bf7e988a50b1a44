//! The abstract socket, for what cannot go through shared memory.
//!
//! Any user of the machine can connect to it. So one thread serves it without ever waiting for a client,
//! and other users' connections that have not shown the secret are few and short-lived.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::sync::Arc;
use std::time::{Duration, Instant};

use ringtrace::unstable::collect::{Address, Backing, LAYOUT, open_file_of, send_file, verb};
use ringtrace_attach::Process;
use ringtrace_trace::Error;

use super::plans;
use super::request::{ArenaId, Request};
use super::tree::{Tree, lock};

const FIRST_RELEASE_LAYOUT: u32 = 1;
const MAX_GREETING: usize = 1024;
const PATIENCE: Duration = Duration::from_secs(30);
/// How many connections of other users may wait at once. The oldest makes room for the next.
const MAX_STRANGERS: usize = 8;

/// Binds it where `process` can reach it. Each network namespace has its own abstract names.
pub fn bind(name: &str, process: Option<&Process>) -> io::Result<UnixListener> {
    let bind = || UnixListener::bind_addr(&SocketAddr::from_abstract_name(name)?);
    let bind_inside = |process: &Process| {
        let namespace = File::open(process.path_of("ns/net"))?;
        // SAFETY: it changes only this short-lived thread. If it may not, the process has `/proc` to try.
        unsafe { libc::setns(namespace.as_raw_fd(), libc::CLONE_NEWNET) };
        bind()
    };
    let listener = match process.filter(|process| !process.shares_namespace("net")) {
        Some(process) => {
            std::thread::scope(|scope| scope.spawn(|| bind_inside(process)).join()).unwrap_or_else(|_| bind())
        }
        None => bind(),
    }?;
    listener.set_nonblocking(true).map(|()| listener)
}

/// A connection whose greeting is not whole yet.
struct Visitor {
    socket: UnixStream,
    pid: u32,
    is_stranger: bool,
    since: Instant,
    greeting: Vec<u8>,
}

impl Visitor {
    fn new(socket: UnixStream) -> io::Result<Self> {
        let (mut peer, mut size) =
            (libc::ucred { pid: 0, uid: 0, gid: 0 }, size_of::<libc::ucred>() as libc::socklen_t);
        // SAFETY: `peer` is a valid place for `size` bytes, and `geteuid` has no preconditions.
        let (status, user) = unsafe {
            let option = (&raw mut peer).cast();
            (
                libc::getsockopt(socket.as_raw_fd(), libc::SOL_SOCKET, libc::SO_PEERCRED, option, &mut size),
                libc::geteuid(),
            )
        };
        if status != 0 {
            return Err(io::Error::last_os_error());
        }
        socket.set_nonblocking(true)?;
        Ok(Self {
            socket,
            pid: peer.pid as u32,
            is_stranger: peer.uid != user,
            since: Instant::now(),
            greeting: Vec::new(),
        })
    }

    /// Reads what has come, and says whether more is worth waiting for.
    fn is_unfinished(&mut self) -> bool {
        let room = (MAX_GREETING - self.greeting.len()) as u64;
        let must_wait = (&self.socket)
            .take(room)
            .read_to_end(&mut self.greeting)
            .is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock);
        must_wait && !self.greeting.ends_with(b"\n") && self.since.elapsed() < PATIENCE
    }
}

pub struct Door {
    pub tree: Arc<Tree>,
    pub backing: Arc<Backing>,
    pub address: Address,
}

impl Door {
    pub fn serve(self, listener: &UnixListener) {
        let mut visitors: Vec<Visitor> = Vec::new();
        loop {
            let descriptors =
                visitors.iter().map(|visitor| visitor.socket.as_raw_fd()).chain([listener.as_raw_fd()]);
            let mut polls: Vec<_> =
                descriptors.map(|fd| libc::pollfd { fd, events: libc::POLLIN, revents: 0 }).collect();
            // SAFETY: the pointer and count are those of `polls`.
            unsafe {
                libc::poll(polls.as_mut_ptr(), polls.len() as _, if visitors.is_empty() { -1 } else { 1000 })
            };
            match listener.accept() {
                Ok((socket, _)) => visitors.extend(Visitor::new(socket).ok()),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                // Descriptors have run out, and the client waits in the kernel's queue.
                Err(_) => std::thread::sleep(Duration::from_millis(10)),
            }
            // A client that goes away meanwhile needs no answer.
            visitors
                .extract_if(.., |visitor| !visitor.is_unfinished())
                .for_each(|visitor| drop(self.answer(visitor)));
            if visitors.iter().filter(|visitor| visitor.is_stranger).count() > MAX_STRANGERS {
                visitors.extract_if(.., |visitor| visitor.is_stranger).next();
            }
        }
    }

    fn answer(&self, Visitor { mut socket, pid, greeting, .. }: Visitor) -> io::Result<()> {
        let greeting = String::from_utf8_lossy(&greeting);
        let [asked, layout, proof, number] = greeting.split_whitespace().collect::<Vec<_>>()[..] else {
            return Ok(());
        };
        let (Ok(layout), Ok(number), true) =
            (layout.parse(), number.parse::<u64>(), proof == self.address.proof())
        else {
            return Ok(());
        };
        socket.set_nonblocking(false)?;
        let request = match (asked, layout, &*self.backing) {
            (verb::POOL, LAYOUT, Backing::File(file)) => {
                writeln!(socket, "{} {pid}", verb::ACCEPTED)?;
                // An opening of its own, since the lock on that shows whether it is still there.
                let own = open_file_of(self.address.pid, self.address.descriptor, self.address.inode);
                return send_file(&socket, own.as_ref().unwrap_or(file));
            }
            (verb::POOL, LAYOUT, Backing::Segment(_)) => {
                return writeln!(socket, "the pool has no descriptor");
            }
            (verb::COMMANDS, LAYOUT, _) => {
                writeln!(socket, "{}", verb::ACCEPTED)?;
                let mut attendants = lock(&self.tree.attendants);
                attendants.retain(|(_, socket)| is_open(socket));
                attendants.push((pid, socket));
                return Ok(());
            }
            // If it fails, the process makes its own plan.
            (verb::PLAN, LAYOUT, _) => {
                return std::thread::Builder::new().spawn(|| plans::serve(socket)).map(drop);
            }
            (verb::FOLLOW, LAYOUT, _) => Request::Follow { arena: ArenaId::Place(number), socket },
            (verb::FOLLOW, FIRST_RELEASE_LAYOUT, _) => {
                Request::Follow { arena: ArenaId::Segment(number as i32), socket }
            }
            (verb::RECORD, FIRST_RELEASE_LAYOUT, _) => {
                Request::RecordFirstRelease { pid, segment: number as i32, socket }
            }
            _ => {
                let why = "it was built with a version of ringtrace that this `record` cannot read";
                lock(&self.tree.collected)
                    .errors
                    .push(Error::state(format!("process {pid} was not recorded: {why}")));
                return writeln!(socket, "{why}");
            }
        };
        self.tree.ask(request);
        Ok(())
    }
}

/// Whether the other end, which has nothing to say, is still there.
pub fn is_open(socket: &UnixStream) -> bool {
    let mut poll = libc::pollfd { fd: socket.as_raw_fd(), events: libc::POLLIN, revents: 0 };
    // SAFETY: `poll` is one valid entry.
    unsafe { libc::poll(&mut poll, 1, 0) <= 0 }
}
