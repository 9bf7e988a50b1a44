//! The command server: lines of text over TCP, on loopback, and only when asked for.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use ringtrace_trace::Error;
use ringtrace_trace::options::{Filter, nearest};

use super::state::{State, with_state};
use super::{control, drain_thread};
use crate::current::{self, switches};
use crate::recorder::{spawn_untraced, untraced};
use crate::sys::socket::Listener;
use crate::sys::{self, GuardedFile};

const MAX_LINE: u64 = 16 << 10;
const MAX_CLIENTS: usize = 16;
const BUILT_IN: [&str; 6] = ["status", "on", "off", "filter", "flush", "snapshot"];

/// What becomes of the connection after a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AfterCommand {
    /// More commands may follow.
    KeepOpen,
    /// The client knows the end of the reply by it.
    Close,
}

type Handler = Arc<dyn Fn(&str, &mut dyn Write) -> io::Result<AfterCommand> + Send + Sync>;

struct Server {
    commands: Vec<(&'static str, Handler)>,
    /// Each with the port that was asked for, and the one that it has.
    listeners: Vec<(u16, u16, Arc<Listener>)>,
}

fn server() -> MutexGuard<'static, Server> {
    static SERVER: Mutex<Server> = Mutex::new(Server { commands: Vec::new(), listeners: Vec::new() });
    SERVER.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Adds a command. Its handler gets the rest of the line, on a thread of the server's.
pub fn add_command(
    name: &'static str,
    handler: impl Fn(&str, &mut dyn Write) -> io::Result<AfterCommand> + Send + Sync + 'static,
) {
    untraced(|| server().commands.insert(0, (name, Arc::new(handler))));
}

/// Serves commands on `port` of 127.0.0.1, or on a free one for 0, and gives the port.
pub fn listen(port: u16) -> Result<u16, Error> {
    with_state(|state| listen_with(state, port))
}

pub(super) fn listen_with(state: &mut State, asked: u16) -> Result<u16, Error> {
    let listeners = &mut server().listeners;
    if let Some(&(_, port, _)) = listeners.iter().find(|(first, port, _)| asked == *first || asked == *port) {
        return Ok(port);
    }
    let refuse = |error| Error::io(format_args!("cannot listen on 127.0.0.1:{asked}"), error);
    let (listener, port) = Listener::bind(asked).map_err(refuse)?;
    let socket = Arc::new(listener);
    let accepting = socket.clone();
    spawn_untraced("ringtrace-ctl", move || accept_all(&accepting)).map_err(refuse)?;
    if asked == 0 {
        sys::warn(format_args!("listening on 127.0.0.1:{port}"));
    }
    state.descriptors.push(socket.for_child());
    listeners.push((asked, port, socket));
    Ok(port)
}

pub(super) fn stop_listening() {
    server().listeners.drain(..).for_each(|(_, _, socket)| socket.shut_down());
}

fn accept_all(listener: &Listener) {
    let clients = Arc::new(());
    while let Some(client) = listener.accept() {
        let Ok(client) = client else {
            std::thread::sleep(Duration::from_millis(50));
            continue;
        };
        let seat = clients.clone();
        // A client that cannot be served sees its connection close.
        if Arc::strong_count(&clients) <= MAX_CLIENTS + 1 {
            let _ = spawn_untraced("ringtrace-ctl", move || (serve(client), drop(seat)));
        }
    }
}

fn serve(client: GuardedFile) -> io::Result<()> {
    let mut client = BufReader::new(client);
    loop {
        let mut line = Vec::new();
        let length = client.by_ref().take(MAX_LINE).read_until(b'\n', &mut line)? as u64;
        if length == MAX_LINE {
            return writeln!(client.get_mut(), "error: a command may have at most {MAX_LINE} bytes");
        }
        if length == 0 || run(&line, client.get_mut())? == AfterCommand::Close {
            return Ok(());
        }
    }
}

/// A built-in command.
#[derive(Debug, PartialEq)]
pub enum Command {
    /// Nothing but white space.
    Blank,
    /// Report the totals and settings.
    Status,
    /// Switch calls on or off.
    Calls(bool),
    /// Switch allocations on or off.
    Allocations(bool),
    /// Replace the filter.
    Filter(Filter),
    /// Write out what is recorded.
    Flush,
    /// Write the flight recorder's snapshot.
    Snapshot,
}

/// Parses a built-in command; `others` are the names of the rest, for the error.
pub fn parse_command(line: &str, others: &[&str]) -> Result<Command, String> {
    let (name, rest) = split(line);
    match (name, rest) {
        ("", _) => Ok(Command::Blank),
        ("status", "") => Ok(Command::Status),
        ("flush", "") => Ok(Command::Flush),
        // A path would let any local user write a file as this program.
        ("snapshot", "") => Ok(Command::Snapshot),
        ("on" | "off", "calls") => Ok(Command::Calls(name == "on")),
        ("on" | "off", "alloc") => Ok(Command::Allocations(name == "on")),
        ("on" | "off", _) => Err(format!("`{name}` takes `calls` or `alloc`")),
        ("filter", _) => Filter::parse(rest).map(Command::Filter).map_err(|error| error.to_string()),
        _ if BUILT_IN.contains(&name) => Err(format!("`{name}` takes no argument")),
        _ => {
            let shown: String = name.chars().take(40).flat_map(char::escape_debug).collect();
            let known = [&BUILT_IN, others].concat();
            let (nearest, all) = (nearest(name, &known), known.join(", "));
            Err(format!(
                "unknown command `{shown}`; the nearest is `{nearest}`, and this program takes {all}"
            ))
        }
    }
}

fn split(line: &str) -> (&str, &str) {
    let line = line.trim_start_matches('\u{feff}').trim();
    line.split_once(char::is_whitespace).map_or((line, ""), |(name, rest)| (name, rest.trim_start()))
}

fn run(line: &[u8], out: &mut dyn Write) -> io::Result<AfterCommand> {
    let line = String::from_utf8_lossy(line);
    let commands = server().commands.clone();
    let (name, rest) = split(&line);
    if let Some((_, handler)) = commands.iter().find(|(known, _)| *known == name) {
        return handler(rest, out);
    }
    let others: Vec<&str> = commands.iter().map(|(name, _)| *name).collect();
    match parse_command(&line, &others).and_then(obey) {
        Ok(None) => Ok(AfterCommand::KeepOpen),
        Ok(Some(reply)) => out.write_all(format!("{reply}\n").as_bytes()).map(|()| AfterCommand::KeepOpen),
        // Closing also keeps a web page from reaching a command behind its HTTP headers.
        Err(why) => out.write_all(format!("error: {why}\n").as_bytes()).map(|()| AfterCommand::Close),
    }
}

fn obey(command: Command) -> Result<Option<String>, String> {
    let arena = current::arena_for_events().ok_or("no recording is running")?;
    match command {
        Command::Blank => return Ok(None),
        Command::Status => {
            let (totals, word) = (drain_thread::totals(arena), |on| if on { "on" } else { "off" });
            let (calls, alloc) = (word(switches::calls_on()), word(switches::allocations_on()));
            let (pid, events, dropped) = (std::process::id(), totals.events, totals.dropped_events);
            return Ok(Some(format!(
                "pid {pid}, {events} events, {dropped} dropped, calls {calls}, alloc {alloc}"
            )));
        }
        Command::Snapshot => {
            return control::snapshot(None)
                .map(|path| Some(path.display().to_string()))
                .map_err(|error| error.to_string());
        }
        Command::Calls(on) => control::set_calls(on),
        Command::Allocations(on) => control::set_allocations(on),
        Command::Filter(filter) => control::set_filter(filter),
        Command::Flush => control::checked_flush().map_err(|error| error.to_string())?,
    }
    Ok(Some("ok".into()))
}
