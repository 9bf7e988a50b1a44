//! The options of Mono's log profiler.

use std::time::Duration;

use ringtrace::unstable::os::warn;
use ringtrace_trace::options::{Heapshot, Options, split_options, unknown_option};

use crate::mono::common::events::Events;
use crate::mono::sources::sampling;

/// The default for `maxframes`, and its limit.
pub(super) const MAX_FRAMES: u32 = 32;
const DEFAULT_CALL_DEPTH: u32 = 100;
const DEFAULT_SAMPLE_HZ: u32 = 100;
const MAX_SAMPLE_HZ: u32 = 100_000;

pub(super) const EXCEPTIONS: Events = Events::union(&[Events::THROWS, Events::CLAUSES]);
const LEGACY: Events = Events::union(&[
    EXCEPTIONS,
    Events::MONITORS,
    Events::GC,
    Events::MOVES,
    Events::ROOTS,
    Events::HANDLES,
    Events::FINALIZERS,
    Events::COUNTERS,
]);

/// The words that turn events on, or off with `no` in front, and whether each covers allocations.
const EVENT_WORDS: [(&str, Events, bool); 13] = [
    ("exception", EXCEPTIONS, false),
    ("monitor", Events::MONITORS, false),
    ("gc", Events::GC, false),
    ("gcalloc", Events::NONE, true),
    ("gcmove", Events::MOVES, false),
    ("gcroot", Events::ROOTS, false),
    ("gchandle", Events::HANDLES, false),
    ("finalization", Events::FINALIZERS, false),
    ("counter", Events::COUNTERS, false),
    ("counters", Events::COUNTERS, false),
    ("jit", Events::CODE_BUFFERS, false),
    ("alloc", Events::union(&[Events::GC, Events::MOVES]), true),
    ("legacy", LEGACY, false),
];

const FLAGS: [&str; 9] =
    ["nodefaults", "help", "report", "debug", "zip", "calls", "nocalls", "coverage", "heapshot-on-shutdown"];
const SETTINGS: [&str; 10] = [
    "output",
    "port",
    "callspec",
    "calldepth",
    "maxframes",
    "maxsamples",
    "sample",
    "sample-real",
    "sampling-real",
    "heapshot",
];
/// Ringtrace's own options that make sense here too.
const SHARED: [&str; 2] = ["ring-size", "on-full"];

#[derive(Default)]
pub(super) struct LogOptions {
    pub(super) events: Events,
    /// Calls, allocations, the rate of samples and the rings.
    pub(super) recording: Options,
    pub(super) callspec: Option<String>,
    pub(super) call_depth: u32,
    pub(super) max_frames: u32,
    pub(super) max_samples: usize,
    pub(super) sample_mode: u32,
    pub(super) heapshots: Vec<Heapshot>,
    pub(super) output: Option<String>,
    pub(super) port: Option<u16>,
    pub(super) zip: bool,
    pub(super) report: bool,
    pub(super) debug: bool,
    pub(super) help: bool,
    /// Without `nodefaults`, options imply more events, as they did before Mono 5.6.
    has_defaults: bool,
    refused: Events,
    refuses_allocations: bool,
}

impl LogOptions {
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let items = split_options(text).map_err(|error| error.to_string())?;
        let mut options = Self {
            call_depth: DEFAULT_CALL_DEPTH,
            max_frames: MAX_FRAMES,
            max_samples: sampling::DEFAULT_BACKLOG,
            has_defaults: items.first().is_some_and(|(name, _)| name != "nodefaults"),
            ..Self::default()
        };
        options.recording.has_other_events = true;
        if options.has_defaults {
            options.events = EXCEPTIONS | Events::COUNTERS | Events::ROOTS_ALWAYS;
        }
        for (name, value) in &items {
            options.set(name, value.as_deref())?;
        }
        // A refusal wins, wherever it stands.
        options.events = options.events.without(options.refused);
        options.recording.alloc &= !options.refuses_allocations;
        options.recording.check().map_err(|error| error.to_string())?;
        Ok(options)
    }

    fn set(&mut self, name: &str, value: Option<&str>) -> Result<(), String> {
        let refused = name.strip_prefix("no");
        let word = EVENT_WORDS.iter().find(|(word, ..)| *word == refused.unwrap_or(name));
        if SHARED.contains(&name) {
            self.recording.set(name, value).map_err(|error| error.to_string())
        } else if SETTINGS.contains(&name) {
            self.set_value(name, value).map_err(|why| format!("option `{name}`: {why}"))
        } else if word.is_none() && !FLAGS.contains(&name) {
            let words = EVENT_WORDS.map(|(word, ..)| word);
            let refusals = words.map(|word| format!("no{word}"));
            let refusals = refusals.each_ref().map(String::as_str);
            Err(unknown_option(name, &[&words[..], &refusals, &FLAGS, &SETTINGS, &SHARED].concat())
                .to_string())
        } else if let Some(value) = value {
            Err(format!("option `{name}`: takes no value, but has `{value}`"))
        } else if let Some(&(word, events, has_allocations)) = word {
            let events =
                events | if word == "alloc" && self.has_defaults { Events::ROOTS } else { Events::NONE };
            if refused.is_some() {
                self.refused = self.refused | events;
                self.refuses_allocations |= has_allocations;
            } else {
                self.events = self.events | events;
                self.recording.alloc |= has_allocations;
            }
            Ok(())
        } else {
            self.set_flag(name)
        }
    }

    fn set_flag(&mut self, name: &str) -> Result<(), String> {
        match name {
            "nodefaults" if self.has_defaults => return Err("option `nodefaults` must come first".into()),
            "help" => self.help = true,
            "report" => self.report = true,
            "debug" => self.debug = true,
            "zip" => self.zip = true,
            "calls" => self.recording.calls = true,
            "coverage" => warn("option `coverage` of `log` does nothing; use `--profile=ringtrace:coverage`"),
            "heapshot-on-shutdown" => {
                self.heapshots.push(Heapshot::AtExit);
                self.events = self.events | Events::GC | Events::ROOTS;
            }
            _ => {}
        }
        Ok(())
    }

    fn set_value(&mut self, name: &str, value: Option<&str>) -> Result<(), String> {
        let needed = || value.filter(|value| !value.is_empty()).ok_or("needs a value");
        match name {
            "output" => self.output = Some(needed()?.into()),
            "port" => self.port = Some(number(needed()?, "a port from 0 to 65535")?),
            "callspec" => self.callspec = Some(value.unwrap_or_default().into()),
            "calldepth" => self.call_depth = number(needed()?, "a number of calls")?,
            "maxframes" => self.max_frames = number::<u32>(needed()?, "a number of frames")?.min(MAX_FRAMES),
            "maxsamples" => match number(needed()?, "a number of samples")? {
                0 => {}
                count => self.max_samples = count,
            },
            "heapshot" => {
                self.heapshots.push(value.map_or(Ok(Heapshot::Collections(1)), heapshot)?);
                let moves = if self.has_defaults { Events::MOVES } else { Events::NONE };
                self.events = self.events | Events::GC | Events::ROOTS | moves;
            }
            _ => {
                self.recording.sample_hz = Some(value.map_or(Ok(DEFAULT_SAMPLE_HZ), sample_rate)?);
                let is_real = name != "sample";
                self.sample_mode =
                    if is_real { sampling::mode::WALL_TIME } else { sampling::mode::PROCESS_TIME };
            }
        }
        Ok(())
    }
}

fn number<T: std::str::FromStr>(text: &str, what: &str) -> Result<T, String> {
    text.parse().map_err(|_| format!("`{text}` is not {what}"))
}

fn heapshot(text: &str) -> Result<Heapshot, String> {
    let count = |unit| text.strip_suffix(unit)?.trim().parse::<u32>().ok();
    match (count("ms"), count("gc")) {
        _ if text == "ondemand" => Ok(Heapshot::OnDemand),
        (Some(time), _) => Ok(Heapshot::Every(Duration::from_millis(time.into()))),
        (_, Some(collections @ 1..)) => Ok(Heapshot::Collections(collections)),
        _ => Err(format!("`{text}` is none of `ondemand`, a count such as `3gc` or a time such as `500ms`")),
    }
}

/// `HZ`, or the old forms `TYPE/HZ` and `TYPE`, whose type no longer means anything.
fn sample_rate(text: &str) -> Result<u32, String> {
    const OLD_TYPES: [&str; 7] = ["mono", "cycles", "instr", "cacheref", "cachemiss", "branch", "branchmiss"];
    if OLD_TYPES.contains(&text) {
        return Ok(DEFAULT_SAMPLE_HZ);
    }
    let rate = text.rsplit('/').next().and_then(|rate| rate.parse().ok());
    rate.filter(|rate| (1..=MAX_SAMPLE_HZ).contains(rate))
        .ok_or_else(|| format!("`{text}` is not a rate from 1 to {MAX_SAMPLE_HZ} a second"))
}

pub(super) const HELP: &str = "\
Usage: mono --profile=ringtrace:log[,OPTION...] PROGRAM

Events, each also with `no` in front:
  exception monitor gc gcalloc gcmove gcroot gchandle finalization counter jit
  alloc                  gc, gcalloc and gcmove
  legacy                 all but gcalloc and jit

  nodefaults             as the first option: exceptions and counters only if named
  calls                  every enter and leave
  callspec=SPEC          only of these methods, spelled as for mono --trace
  calldepth=N            only down to this depth (100)
  maxframes=N            the innermost N frames of each stack (32, also the limit)
  sample[=HZ]            stack samples by process time (100 a second)
  sample-real[=HZ]       stack samples by wall time
  maxsamples=N           how many samples may wait to be named
  heapshot[=WHEN]        heap snapshots: at each major collection, Ngc, Nms or ondemand
  heapshot-on-shutdown   one as the runtime shuts down

  output=FILE            output.mlpd by default; a FILE ending in .rtrace gets that format
                         +FILE adds the process id, |COMMAND is a pipe, #N a descriptor
                         %p stands for the process id and %t for the time
  zip                    compress the output with gzip
  report                 run mprof-report on it
  port=N                 take commands on 127.0.0.1
  ring-size=SIZE         of each thread's ring (8M)
  on-full=block|drop     what a thread does when its ring is full
  debug                  say what is recorded, and where
";
