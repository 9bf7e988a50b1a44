//! The command server: lines of text over TCP, on loopback, and only when asked for.
//!
//! With `record --port` it is `record` that listens. A process with commands of its own, as Mono has, then
//! keeps a connection to `record`, which passes on what it does not know itself.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::sync::{Arc, Mutex, MutexGuard, Once, OnceLock, PoisonError};
use std::time::Duration;

use ringtrace_trace::Error;

use super::command::{AfterCommand, Command, NEEDS_SAMPLES, Status, parse_command, reply, split};
use super::state::{Change, State, with_state};
use super::{control, drain_thread, link};
use crate::current::{self, switches};
use crate::recorder::{spawn_untraced, untraced};
use crate::shared::address::verb;
use crate::sys::socket::Listener;
use crate::sys::tasks::exit_if_only_ours_are_left;
use crate::sys::{self, GuardedFile};

const THREAD_NAME: &str = "ringtrace-ctl";
const MAX_LINE: u64 = 16 << 10;
const MAX_CLIENTS: usize = 16;

/// Takes a line, and writes its reply.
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
    if let Some(link) = link::get().filter(|link| link.hub.port().is_some()) {
        static ONCE: Once = Once::new();
        let take_commands = || {
            // Each connection carries one command, and its end is the end of the reply.
            while let Ok(record) = link.connect(verb::COMMANDS, 0) {
                let _ = serve(record, &run);
            }
        };
        ONCE.call_once(|| drop(spawn_untraced(THREAD_NAME, take_commands)));
    }
}

/// Serves commands on `port` of 127.0.0.1, or on a free one for 0, and gives the port.
pub fn listen(port: u16) -> Result<u16, Error> {
    with_state(|state| listen_with(state, port))
}

pub(super) fn listen_with(state: &mut State, asked: u16) -> Result<u16, Error> {
    if state.link.is_some_and(|link| link.hub.port() == Some(asked)) {
        return Ok(asked);
    }
    let listeners = &mut server().listeners;
    if let Some(&(_, port, _)) = listeners.iter().find(|(first, port, _)| asked == *first || asked == *port) {
        return Ok(port);
    }
    let (listener, port) = serve_port(asked, run)?;
    state.descriptors.push(listener.for_child());
    listeners.push((asked, port, listener));
    Ok(port)
}

/// Listens, and has `handler` answer each line. Gives the port, and prints it if 0 was asked for.
pub fn serve_port(
    asked: u16,
    handler: impl Fn(&str, &mut dyn Write) -> io::Result<AfterCommand> + Send + Sync + 'static,
) -> Result<(Arc<Listener>, u16), Error> {
    let refuse = |error| Error::io(format_args!("cannot listen on 127.0.0.1:{asked}"), error);
    let (listener, port) = Listener::bind(asked).map_err(refuse)?;
    let (listener, handler): (_, Handler) = (Arc::new(listener), Arc::new(handler));
    let accepting = listener.clone();
    spawn_untraced(THREAD_NAME, move || accept_all(&accepting, &handler)).map_err(refuse)?;
    if asked == 0 {
        sys::warn(format_args!("listening on 127.0.0.1:{port}"));
    }
    Ok((listener, port))
}

pub(super) fn stop_listening() {
    server().listeners.drain(..).for_each(|(_, _, listener)| listener.shut_down());
}

fn accept_all(listener: &Listener, handler: &Handler) {
    while let Some(client) = listener.accept() {
        match client {
            // Each client holds a copy of the handler. One that cannot be served sees its connection close.
            Ok(client) if Arc::strong_count(handler) <= MAX_CLIENTS => {
                let handler = handler.clone();
                let _ = spawn_untraced(THREAD_NAME, move || serve(client, &*handler));
            }
            Ok(_) => {}
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => exit_if_only_ours_are_left(),
            Err(_) => std::thread::sleep(Duration::from_millis(50)),
        }
    }
}

fn serve(
    client: GuardedFile,
    handler: &dyn Fn(&str, &mut dyn Write) -> io::Result<AfterCommand>,
) -> io::Result<()> {
    let mut client = BufReader::new(client);
    loop {
        let mut line = Vec::new();
        let length = client.by_ref().take(MAX_LINE).read_until(b'\n', &mut line)? as u64;
        if length == MAX_LINE {
            return writeln!(client.get_mut(), "error: a command may have at most {MAX_LINE} bytes");
        }
        if length == 0 || handler(&String::from_utf8_lossy(&line), client.get_mut())? == AfterCommand::Close {
            return Ok(());
        }
    }
}

fn run(line: &str, out: &mut dyn Write) -> io::Result<AfterCommand> {
    let commands = server().commands.clone();
    let (name, rest) = split(line);
    if let Some((_, handler)) = commands.iter().find(|(known, _)| *known == name) {
        return handler(rest, out);
    }
    let others: Vec<&str> = commands.iter().map(|(name, _)| *name).collect();
    reply(parse_command(line, &others).and_then(obey), out)
}

/// Starts a recording in which nothing is switched on.
static WAKE: OnceLock<fn() -> Result<(), String>> = OnceLock::new();

/// Makes the process dormant: the first command that switches something on has `wake` start its recording.
pub fn wake_by_command(wake: fn() -> Result<(), String>) {
    WAKE.get_or_init(|| wake);
}

fn obey(command: Command) -> Result<Option<String>, String> {
    use Command::{Allocations, Calls, Samples, Waits};
    if let Some(wake) = WAKE.get().filter(|_| !switches::is_recording()) {
        match command {
            Calls(true) | Allocations(true) | Samples(true) | Waits(true) => wake()?,
            Command::Status => return Ok(Some(format!("pid {}, dormant", std::process::id()))),
            _ => {}
        }
    }
    let options = control::options().unwrap_or_default();
    let arena = current::arena_for_events().ok_or("no recording is running")?;
    match command {
        Command::Blank => return Ok(None),
        Command::Status => {
            let (pid, totals) = (std::process::id(), drain_thread::totals(arena));
            let (calls, allocations) = (switches::calls_on(), switches::allocations_on());
            let (samples, waits) = (control::sample_rate().is_some(), options.waits);
            return Ok(Some(Status { pid, totals, calls, allocations, samples, waits }.to_string()));
        }
        Command::Snapshot => {
            return control::snapshot(None)
                .map(|path| Some(path.display().to_string()))
                .map_err(|error| error.to_string());
        }
        Command::Calls(on) => control::set_calls(on),
        Command::Allocations(true) if !control::can_see_heap() => return Err(control::NO_ALLOCATOR.into()),
        Command::Allocations(on) => control::set_allocations(on),
        Samples(true) if !cfg!(ringtrace_library) => return Err("samples need `ringtrace record`".into()),
        Samples(false) if options.adaptive => return Err(NEEDS_SAMPLES.into()),
        Samples(on) => control::change(Change::Samples(on)),
        Waits(true) if options.counts => return Err("waits need times, which `counts` lacks".into()),
        Waits(_) if arena.is_shared() => return Err("send it to the port of `ringtrace record`".into()),
        Waits(on) => {
            control::change(Change::Waits(on));
            // The drain opens its source then.
            control::flush();
        }
        Command::Filter(filter) => control::set_filter(filter),
        Command::Flush => control::checked_flush().map_err(|error| error.to_string())?,
    }
    Ok(Some("ok".into()))
}
