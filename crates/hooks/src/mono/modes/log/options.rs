//! The options of Mono's log profiler.

use std::num::NonZero;
use std::time::Duration;

use ringtrace::unstable::os::warn;
use ringtrace_trace::options::{Given, Heapshot, Options, Setter, Vocabulary, split_options};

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

/// The options other than those words.
const SETTINGS: &[(&str, Setter<LogOptions>)] = &[
    (
        "nodefaults",
        |to, given| if given.flag()? && to.has_defaults { Err("must come first".into()) } else { Ok(()) },
    ),
    ("help", |to, given| given.flag().map(|is_on| to.help = is_on)),
    ("report", |to, given| given.flag().map(|is_on| to.report = is_on)),
    ("debug", |to, given| given.flag().map(|is_on| to.debug = is_on)),
    ("zip", |to, given| given.flag().map(|is_on| to.zip = is_on)),
    ("calls", |to, given| given.flag().map(|is_on| to.recording.calls = is_on)),
    ("nocalls", |_, given| given.flag().map(drop)),
    ("coverage", |_, given| given.flag().map(|_| warn(COVERAGE_HAS_MOVED))),
    ("heapshot-on-shutdown", |to, given| given.flag().map(|_| to.add_heapshot(Heapshot::AtExit))),
    ("output", |to, given| given.needed("app.mlpd").map(|file| to.output = Some(file.into()))),
    ("port", |to, given| given.port().map(|port| to.port = Some(port))),
    ("callspec", |to, given| {
        to.callspec = Some(given.value.unwrap_or_default().into());
        Ok(())
    }),
    ("calldepth", |to, given| number(given, "calls").map(|depth| to.call_depth = depth)),
    ("maxframes", |to, given| number(given, "frames").map(|frames| to.max_frames = MAX_FRAMES.min(frames))),
    ("maxsamples", |to, given| {
        to.max_samples = NonZero::new(number(given, "samples")?).map_or(to.max_samples, NonZero::get);
        Ok(())
    }),
    ("sample", |to, given| to.set_sampling(sampling::mode::PROCESS_TIME, given)),
    ("sample-real", |to, given| to.set_sampling(sampling::mode::WALL_TIME, given)),
    ("sampling-real", |to, given| to.set_sampling(sampling::mode::WALL_TIME, given)),
    ("heapshot", |to, given| heapshot(given.value).map(|when| to.add_heapshot(when))),
    // Ringtrace's own options that make sense here too.
    ("ring-size", |to, given| to.recording.set_ring_size(given)),
    ("on-full", |to, given| to.recording.set_on_full(given)),
];

const COVERAGE_HAS_MOVED: &str =
    "option `coverage` of `log` does nothing; use `--profile=ringtrace:coverage`";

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
        let refusals = EVENT_WORDS.map(|(word, ..)| format!("no{word}"));
        let words = EVENT_WORDS.iter().map(|(word, ..)| *word).chain(refusals.iter().map(String::as_str));
        let switch: Setter<Self> = |to, given| given.flag().map(|_| to.switch_events(given.name));
        let rows: Vec<_> = words.map(|word| (word, switch)).chain(SETTINGS.iter().copied()).collect();
        Vocabulary::new(&rows).apply(&mut options, text).map_err(|error| error.to_string())?;
        // A refusal wins, wherever it stands.
        options.events = options.events.without(options.refused);
        options.recording.alloc &= !options.refuses_allocations;
        options.recording.check().map_err(|error| error.to_string())?;
        Ok(options)
    }

    /// `name` is one of `EVENT_WORDS`, perhaps with `no` in front.
    fn switch_events(&mut self, name: &str) {
        let refused = name.strip_prefix("no");
        let found = EVENT_WORDS.iter().find(|(word, ..)| *word == refused.unwrap_or(name));
        let Some(&(word, events, has_allocations)) = found else { return };
        let events = events | if word == "alloc" && self.has_defaults { Events::ROOTS } else { Events::NONE };
        if refused.is_some() {
            self.refused = self.refused | events;
            self.refuses_allocations |= has_allocations;
        } else {
            self.events = self.events | events;
            self.recording.alloc |= has_allocations;
        }
    }

    fn add_heapshot(&mut self, when: Heapshot) {
        self.heapshots.push(when);
        let implies_moves = self.has_defaults && when != Heapshot::AtExit;
        let moves = if implies_moves { Events::MOVES } else { Events::NONE };
        self.events = self.events | Events::GC | Events::ROOTS | moves;
    }

    fn set_sampling(&mut self, mode: u32, given: Given<'_>) -> Result<(), String> {
        self.recording.sample_hz = Some(given.value.map_or(Ok(DEFAULT_SAMPLE_HZ), sample_rate)?);
        self.sample_mode = mode;
        Ok(())
    }
}

fn number<T: std::str::FromStr>(given: Given<'_>, of_what: &str) -> Result<T, String> {
    let text = given.needed("10")?;
    text.parse().map_err(|_| format!("`{text}` is not a number of {of_what}"))
}

fn heapshot(text: Option<&str>) -> Result<Heapshot, String> {
    let Some(text) = text else { return Ok(Heapshot::Collections(1)) };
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

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> LogOptions {
        LogOptions::parse(text).unwrap()
    }

    #[test]
    fn any_list_that_does_not_begin_with_nodefaults_implies_more_events() {
        let implied = EXCEPTIONS | Events::COUNTERS | Events::ROOTS_ALWAYS;
        let (alloc, heapshot) = (Events::GC | Events::MOVES, Events::GC | Events::ROOTS);
        for (text, expected) in [
            ("", Events::NONE),
            ("nodefaults,alloc", alloc),
            ("alloc", implied | alloc | Events::ROOTS),
            ("nodefaults,heapshot", heapshot),
            ("heapshot", implied | heapshot | Events::MOVES),
            ("heapshot-on-shutdown", implied | heapshot),
        ] {
            assert_eq!(parse(text).events, expected, "{text}");
        }
    }

    #[test]
    fn a_refusal_wins_wherever_it_stands() {
        for text in ["nodefaults,nogcmove,nogcalloc,alloc", "nodefaults,alloc,nogcmove,nogcalloc"] {
            assert_eq!((parse(text).events, parse(text).recording.alloc), (Events::GC, false), "{text}");
        }
    }

    #[test]
    fn samples_have_two_clocks_and_old_spellings() {
        use sampling::mode::{PROCESS_TIME, WALL_TIME};
        for (text, mode, rate) in [
            ("sample", PROCESS_TIME, 100),
            ("sample=cycles", PROCESS_TIME, 100),
            ("sample=cycles/250", PROCESS_TIME, 250),
            ("sample-real=7", WALL_TIME, 7),
            ("sampling-real", WALL_TIME, 100),
        ] {
            assert_eq!(
                (parse(text).sample_mode, parse(text).recording.sample_hz),
                (mode, Some(rate)),
                "{text}"
            );
        }
    }

    #[test]
    fn limits_and_schedules_are_read() {
        let options = parse(
            "maxframes=99,calldepth=7,maxsamples=5,maxsamples=0,heapshot=3gc,heapshot=20ms,ring-size=4K",
        );
        assert_eq!((options.max_frames, options.call_depth, options.max_samples), (32, 7, 5));
        assert_eq!(options.heapshots, [Heapshot::Collections(3), Heapshot::Every(Duration::from_millis(20))]);
        assert_eq!(options.recording.ring_size, Some(4096));
    }

    #[test]
    fn mistakes_name_their_option() {
        for (text, complaint) in [
            ("nogcmov", "the nearest is `nogcmove`"),
            ("gc=1", "option `gc`: takes no value"),
            ("zip,nodefaults", "option `nodefaults`: must come first"),
            ("sample=0", "option `sample`: `0` is not a rate"),
            ("maxframes", "option `maxframes`: needs a value"),
            ("ring-size=1", "from 4K to 1G"),
        ] {
            let error = LogOptions::parse(text).err().unwrap();
            assert!(error.contains(complaint), "{text}: {error}");
        }
    }
}
