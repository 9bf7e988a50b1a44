//! `record --port`: commands for the whole tree.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use ringtrace::unstable::collect::{
    Commands, LATE_WAITS, NEEDS_SAMPLES, NO_FLIGHT, Order, PARTLY_SAMPLED, Status, reply,
};
use ringtrace::unstable::control::{AfterCommand, Command, parse_command};
use ringtrace_trace::Summary;
use ringtrace_trace::options::{DEFAULT_SAMPLE_HZ, Filter};

use super::door::is_open;
use super::observers;
use super::tree::{Subject, Switch, Tree, lock};

const REPLY_TIMEOUT: Duration = Duration::from_secs(50);
/// How long a process that has answered is given to come back for the next command.
const RETURN_TIMEOUT: Duration = Duration::from_secs(1);

/// Answers one line.
pub fn run(tree: &Tree, line: &str, out: &mut dyn Write) -> io::Result<AfterCommand> {
    let refusal = match parse_command(line, &[]) {
        Ok(command) => return reply(obey(tree, command), out),
        Err(refusal) => refusal,
    };
    let replies: Vec<_> = pass_on(tree, line).into_iter().map(|(_, reply)| reply).collect();
    let (refusals, answers): (Vec<_>, Vec<_>) =
        replies.iter().partition(|reply| reply.starts_with(b"error: "));
    match (answers.first(), refusals.first()) {
        (Some(answer), _) => out.write_all(answer).map(|()| AfterCommand::KeepOpen),
        // The process's own refusal lists its own commands too.
        (None, Some(refusal)) => out.write_all(refusal).map(|()| AfterCommand::Close),
        (None, None) => reply(Err(refusal), out),
    }
}

/// Gives a line to each process that has commands of its own, and returns their ids and replies.
fn pass_on(tree: &Tree, line: &str) -> Vec<(u32, Vec<u8>)> {
    let ask = |mut socket: UnixStream| {
        let mut reply = Vec::new();
        socket.set_read_timeout(Some(REPLY_TIMEOUT))?;
        socket.write_all(line.as_bytes())?;
        socket.shutdown(Shutdown::Write)?;
        socket.read_to_end(&mut reply).map(|_| reply)
    };
    let attendants = std::mem::take(&mut *lock(&tree.attendants));
    let replies: Vec<_> = attendants
        .into_iter()
        .filter(|(_, socket)| is_open(socket))
        .filter_map(|(pid, socket)| Some((pid, ask(socket).ok()?)))
        .collect();
    let since = Instant::now();
    while lock(&tree.attendants).len() < replies.len() && since.elapsed() < RETURN_TIMEOUT {
        std::thread::sleep(Duration::from_millis(1));
    }
    replies
}

fn latest<T: Default>(order: &Order<T>) -> Option<&T> {
    order.since(&Order::default())
}

/// The first release's runtime obeys no commands from the hub, so its drain leaves out what they do.
pub fn filter_for_first_release(tree: &Tree) -> Option<Filter> {
    let commands = lock(&tree.commands);
    match (latest(&commands.calls), latest(&commands.filter)) {
        (Some(false), _) => Some(Filter { exclude: vec!["*".into()], ..Filter::default() }),
        (Some(true), None) => Some(tree.options.filter.clone()),
        (_, filter) => filter.cloned(),
    }
}

/// Writes all that has been recorded, and gives the totals of the tree.
fn catch_up(tree: &Tree) -> Summary {
    // Those that end meanwhile are left out, rather than counted twice.
    let mut totals = lock(&tree.collected).summary;
    tree.all()
        .iter()
        .filter_map(|traced| traced.with_drain(|drain| drain.catch_up()))
        .for_each(|it| totals.add(it));
    totals
}

fn obey(tree: &Tree, command: Command) -> Result<Option<String>, String> {
    tree.hear_all();
    let totals = catch_up(tree);
    let publish = |change: &dyn Fn(&mut Commands)| {
        let mut commands = lock(&tree.commands);
        change(&mut commands);
        tree.hub
            .publish_commands(&commands.to_string())
            .map_err(|error| format!("cannot pass it on: {error}"))
    };
    match command {
        Command::Blank => return Ok(None),
        Command::Status => {
            let commands = lock(&tree.commands);
            let calls = latest(&commands.calls).copied().unwrap_or(tree.options.records_calls());
            let allocations =
                latest(&commands.allocations).copied().unwrap_or(tree.options.records_allocations());
            let (samples, waits) = (lock(&tree.samples).is_on, lock(&tree.waits).is_on);
            return Ok(Some(
                Status { pid: tree.program_pid, totals, calls, allocations, samples, waits }.to_string(),
            ));
        }
        Command::Snapshot => {
            let path = tree.flight.as_ref().ok_or(NO_FLIGHT)?.snapshot(tree.parts(), None);
            return path.map(|path| Some(path.display().to_string())).map_err(|error| error.to_string());
        }
        Command::Flush if lock(&tree.collected).has_failed_output => {
            return Err("the output has failed".into());
        }
        Command::Flush => {}
        Command::Calls(true) | Command::Allocations(true)
            if matches!(tree.subject, Subject::Running { has_runtime: false }) =>
        {
            return Err(
                "nothing of ringtrace is inside the process; attach with `--patch` or `--alloc`".into()
            );
        }
        Command::Samples(on) => switch_samples(tree, on)?,
        Command::Waits(on) => switch_waits(tree, on)?,
        Command::Calls(on) => publish(&|commands| commands.calls.give(on))?,
        Command::Allocations(on) => publish(&|commands| commands.allocations.give(on))?,
        Command::Filter(filter) => publish(&|commands| commands.filter.give(filter.clone()))?,
    }
    Ok(Some("ok".into()))
}

fn switch_samples(tree: &Tree, on: bool) -> Result<(), String> {
    if tree.options.adaptive && !on {
        return Err(NEEDS_SAMPLES.into());
    }
    let mut samples = lock(&tree.samples);
    if on && !samples.has_source {
        // Only its own sampler can name Mono's frames.
        let served = pass_on(tree, "on sample").into_iter().filter(|(_, reply)| reply == b"ok\n");
        let served: Vec<u32> = served.map(|(pid, _)| pid).collect();
        observers::start_for_all(tree, Some(DEFAULT_SAMPLE_HZ), false, &served)?;
        samples.has_source = true;
    }
    if std::mem::replace(&mut samples.is_on, on) != on {
        lock(&tree.collected).remark_once(PARTLY_SAMPLED);
    }
    tree.hub.set_samples(on);
    Ok(())
}

fn switch_waits(tree: &Tree, on: bool) -> Result<(), String> {
    if tree.options.counts && on {
        return Err("waits need times, which `counts` lacks".into());
    }
    let has_source = lock(&tree.waits).has_source;
    // First, since a drain passes over the switches that come while they are off.
    *lock(&tree.waits) = Switch { is_on: on, has_source: has_source || on };
    if on && !has_source {
        observers::start_for_all(tree, None, true, &[])
            .inspect_err(|_| *lock(&tree.waits) = Switch::default())?;
        lock(&tree.collected).remark_once(LATE_WAITS);
    }
    tree.all().iter().for_each(|traced| _ = traced.with_drain(|drain| drain.pause_waits(!on)));
    Ok(())
}
