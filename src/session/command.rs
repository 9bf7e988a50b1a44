//! The language of `ringtrace ctl`: a line of text for each command and each reply.

use std::fmt;
use std::io::{self, Write};

use ringtrace_trace::Summary;
use ringtrace_trace::options::{Filter, nearest};

const BUILT_IN: [&str; 6] = ["status", "on", "off", "filter", "flush", "snapshot"];

/// What a trace is told when samples are switched on or off.
pub const PARTLY_SAMPLED: &str = "Samples were taken for only a part of the run.";
/// What it is told when waits are switched on late.
pub const LATE_WAITS: &str = "Waits were switched on during the run. Earlier ones count as running.";
/// Why samples cannot be switched off.
pub const NEEDS_SAMPLES: &str = "`adaptive` takes its times from the samples";

/// What becomes of the connection after a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AfterCommand {
    /// More commands may follow.
    KeepOpen,
    /// The client knows the end of the reply by it.
    Close,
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
    /// Switch samples on or off.
    Samples(bool),
    /// Switch waits on or off.
    Waits(bool),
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
        ("on" | "off", "sample") => Ok(Command::Samples(name == "on")),
        ("on" | "off", "waits") => Ok(Command::Waits(name == "on")),
        ("on" | "off", _) => Err(format!("`{name}` takes `calls`, `alloc`, `sample` or `waits`")),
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

pub(super) fn split(line: &str) -> (&str, &str) {
    let line = line.trim_start_matches('\u{feff}').trim();
    line.split_once(char::is_whitespace).map_or((line, ""), |(name, rest)| (name, rest.trim_start()))
}

/// The reply to `status`.
#[derive(Clone, Copy, Debug)]
pub struct Status {
    /// The program's process id.
    pub pid: u32,
    /// The events so far.
    pub totals: Summary,
    /// Whether calls are on.
    pub calls: bool,
    /// Whether allocations are on.
    pub allocations: bool,
    /// Whether samples are.
    pub samples: bool,
    /// Whether waits are.
    pub waits: bool,
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [calls, alloc] = [self.calls, self.allocations].map(|on| if on { "on" } else { "off" });
        let (pid, events, dropped) = (self.pid, self.totals.events(), self.totals.dropped_events());
        write!(f, "pid {pid}, {events} events, {dropped} dropped, calls {calls}, alloc {alloc}")?;
        // Scripts may match the line as it is without them.
        let others = [("sample", self.samples), ("waits", self.waits)];
        others.iter().filter(|(_, on)| *on).try_for_each(|(name, _)| write!(f, ", {name} on"))
    }
}

/// Writes what came of a command, if anything did.
pub fn reply(outcome: Result<Option<String>, String>, out: &mut dyn Write) -> io::Result<AfterCommand> {
    match outcome {
        Ok(None) => Ok(AfterCommand::KeepOpen),
        Ok(Some(reply)) => out.write_all(format!("{reply}\n").as_bytes()).map(|()| AfterCommand::KeepOpen),
        // Closing also keeps a web page from reaching a command behind its HTTP headers.
        Err(why) => out.write_all(format!("error: {why}\n").as_bytes()).map(|()| AfterCommand::Close),
    }
}
