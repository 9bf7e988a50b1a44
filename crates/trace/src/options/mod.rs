//! The recording options: one vocabulary and one parser for every spelling.

mod filter;
mod split;
mod units;

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

pub use filter::{Filter, glob_matches};
pub use split::{quote_option, split_options};
pub use units::{parse_duration, parse_size};

use crate::Error;

/// Every option's name.
pub const OPTION_NAMES: &[&str] = &[
    "calls",
    "counts",
    "alloc",
    "alloc-sample",
    "sample",
    "heapshot",
    "args",
    "locals",
    "include",
    "exclude",
    "min-duration",
    "flight",
    "snapshot-signal",
    "snapshot-over",
    "on-full",
    "ring-size",
    "output",
    "port",
];

const DEFAULT_RING_SIZE: u64 = 8 << 20;
const RING_SIZES: std::ops::RangeInclusive<u64> = 4 << 10..=1 << 30;
const DEFAULT_SAMPLE_HZ: u32 = 1000;
const MAX_SAMPLE_HZ: u32 = 100_000;
const MIN_FLIGHT_SIZE: u64 = 4 << 10;

/// What a thread does when its ring is full.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum OnFull {
    /// Waits for room, so that nothing is lost.
    #[default]
    Block,
    /// Drops events and counts them, so that it never waits.
    Drop,
}

/// When a managed runtime takes heap snapshots.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Heapshot {
    /// At every so many major collections.
    Collections(u32),
    /// At the first major collection after this long.
    Every(Duration),
    /// When the command server is asked.
    OnDemand,
    /// As the runtime shuts down.
    AtExit,
}

/// Parsed recording options. `docs/recording.md` says what each means.
#[derive(Clone, Debug, Default, PartialEq)]
#[allow(missing_docs)]
pub struct Options {
    pub calls: bool,
    pub counts: bool,
    pub alloc: bool,
    pub alloc_sample: Option<u64>,
    pub sample_hz: Option<u32>,
    pub heapshot: Option<Heapshot>,
    pub args: Vec<String>,
    pub locals: bool,
    pub filter: Filter,
    pub min_duration: Option<Duration>,
    pub flight: Option<u64>,
    pub snapshot_signal: Option<i32>,
    pub snapshot_over: Option<Duration>,
    pub on_full: Option<OnFull>,
    pub ring_size: Option<u64>,
    pub output: Option<PathBuf>,
    pub port: Option<u16>,
    /// Set by a front end that records events of its own, so that `calls` is not the default.
    pub has_other_events: bool,
}

impl Options {
    /// Parses a comma-separated list.
    pub fn parse(text: &str) -> Result<Self, Error> {
        let mut options = Self::default();
        options.apply(text)?;
        options.check()?;
        Ok(options)
    }

    /// Adds a comma-separated list. Call [`check`](Self::check) after the last.
    pub fn apply(&mut self, text: &str) -> Result<(), Error> {
        split_options(text)?.iter().try_for_each(|(name, value)| self.set(name, value.as_deref()))
    }

    /// Sets one option.
    pub fn set(&mut self, name: &str, value: Option<&str>) -> Result<(), Error> {
        if !OPTION_NAMES.contains(&name) {
            return Err(unknown_option(name, OPTION_NAMES));
        }
        self.set_known(name, value).map_err(|why| Error::option(format!("option `{name}`: {why}")))
    }

    fn set_known(&mut self, name: &str, value: Option<&str>) -> Result<(), String> {
        let flag = || value.map_or(Ok(true), |value| Err(format!("takes no value, but has `{value}`")));
        let needed = |example: &str| {
            value
                .filter(|value| !value.is_empty())
                .ok_or_else(|| format!("needs a value, as in `{name}={example}`"))
        };
        match name {
            "calls" => self.calls = flag()?,
            "counts" => self.counts = flag()?,
            "alloc" => self.alloc = flag()?,
            "locals" => self.locals = flag()?,
            "alloc-sample" => self.alloc_sample = Some(parse_size(needed("512K")?)?),
            "sample" => self.sample_hz = Some(value.map_or(Ok(DEFAULT_SAMPLE_HZ), parse_rate)?),
            "heapshot" => self.heapshot = Some(value.map_or(Ok(Heapshot::Collections(1)), parse_heapshot)?),
            "args" => push_new(&mut self.args, needed("*:Handle*")?),
            "include" => push_new(&mut self.filter.include, needed("my_crate::*")?),
            "exclude" => push_new(&mut self.filter.exclude, needed("mscorlib")?),
            "min-duration" => self.min_duration = Some(parse_duration(needed("20ms")?)?),
            "flight" => self.flight = Some(parse_size(needed("16M")?)?),
            "snapshot-signal" => self.snapshot_signal = Some(units::parse_signal(needed("USR2")?)?),
            "snapshot-over" => self.snapshot_over = Some(parse_duration(needed("100ms")?)?),
            "on-full" => self.on_full = Some(parse_on_full(needed("drop")?)?),
            "ring-size" => self.ring_size = Some(parse_size(needed("4M")?)?),
            "output" => self.output = Some(needed("trace.rtrace")?.into()),
            _ => {
                let text = needed("7777")?;
                let port =
                    text.trim().parse().map_err(|_| format!("`{text}` is not a port from 0 to 65535"))?;
                self.port = Some(port);
            }
        }
        Ok(())
    }

    /// Refuses values out of range, and options that contradict each other.
    pub fn check(&self) -> Result<(), Error> {
        let needs_times = self.min_duration.is_some() || self.snapshot_over.is_some();
        let refusals = [
            (
                self.calls && self.counts,
                "options `calls` and `counts` exclude each other: `calls` counts too",
            ),
            (
                self.counts && needs_times,
                "options `min-duration` and `snapshot-over` need times, which `counts` lacks",
            ),
            (
                self.alloc_sample == Some(0),
                "option `alloc-sample`: the size must be above 0; `alloc` records everything",
            ),
            (
                self.ring_size.is_some_and(|size| !RING_SIZES.contains(&size)),
                "option `ring-size`: must be from 4K to 1G",
            ),
            (self.flight.is_some_and(|size| size < MIN_FLIGHT_SIZE), "option `flight`: must be at least 4K"),
            (
                self.flight.is_none() && (self.snapshot_signal.is_some() || self.snapshot_over.is_some()),
                "options `snapshot-signal` and `snapshot-over` need `flight=SIZE`",
            ),
            (
                self.output.as_deref() == Some("-".as_ref()),
                "option `output`: standard output is the program's; name a file or a pipe, or `./-`",
            ),
            (
                self.locals && self.args.is_empty(),
                "option `locals` needs `args=GLOB` to say of which methods",
            ),
        ];
        refusals.iter().find(|(applies, _)| *applies).map_or(Ok(()), |(_, why)| Err(Error::option(*why)))
    }

    /// Adds what `other` asks for. Where only one value can hold, `other`'s does.
    pub fn merge(&mut self, other: &Self) {
        let timed = self.times_calls() || other.times_calls();
        self.counts = (self.counts || other.counts) && !timed;
        self.calls = timed;
        self.has_other_events |= other.has_other_events;
        let mut rest = other.clone();
        (rest.calls, rest.counts) = (false, false);
        self.apply(&rest.to_string()).expect("printed options parse");
        self.output = other.output.clone().or(self.output.take());
    }

    /// Whether enters and leaves are recorded, with or without times.
    pub fn records_calls(&self) -> bool {
        self.counts || self.times_calls()
    }

    /// Whether enters and leaves are recorded with times.
    pub fn times_calls(&self) -> bool {
        let names_an_event = self.records_allocations()
            || self.sample_hz.is_some()
            || self.heapshot.is_some()
            || self.has_other_events;
        let needs_calls =
            !self.args.is_empty() || self.min_duration.is_some() || self.snapshot_over.is_some();
        self.calls || !self.counts && (needs_calls || !names_an_event)
    }

    /// Whether all or some allocations are recorded.
    pub fn records_allocations(&self) -> bool {
        self.alloc || self.alloc_sample.is_some()
    }

    /// The size of each ring in bytes: a power of two.
    pub fn ring_bytes(&self) -> u64 {
        self.ring_size.unwrap_or(DEFAULT_RING_SIZE).next_power_of_two()
    }
}

/// Prints a list that parses back to the same options.
impl fmt::Display for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let nanoseconds = |time: Duration| format!("{}ns", time.as_nanos());
        let flags =
            [("calls", self.calls), ("counts", self.counts), ("alloc", self.alloc), ("locals", self.locals)];
        let lists =
            [("args", &self.args), ("include", &self.filter.include), ("exclude", &self.filter.exclude)];
        let values = [
            ("alloc-sample", self.alloc_sample.map(|size| size.to_string())),
            ("sample", self.sample_hz.map(|rate| rate.to_string())),
            (
                "heapshot",
                self.heapshot.map(|when| match when {
                    Heapshot::Collections(count) => format!("{count}gc"),
                    Heapshot::Every(time) => nanoseconds(time),
                    Heapshot::OnDemand => "ondemand".into(),
                    Heapshot::AtExit => "exit".into(),
                }),
            ),
            ("min-duration", self.min_duration.map(nanoseconds)),
            ("flight", self.flight.map(|size| size.to_string())),
            ("snapshot-signal", self.snapshot_signal.map(|signal| signal.to_string())),
            ("snapshot-over", self.snapshot_over.map(nanoseconds)),
            (
                "on-full",
                self.on_full.map(|policy| if policy == OnFull::Drop { "drop" } else { "block" }.into()),
            ),
            ("ring-size", self.ring_size.map(|size| size.to_string())),
            ("output", self.output.as_ref().map(|path| path.to_string_lossy().into_owned())),
            ("port", self.port.map(|port| port.to_string())),
        ];
        let pair = |name: &str, value: &str| format!("{name}={}", quote_option(value));
        let mut items: Vec<String> = flags.iter().filter(|flag| flag.1).map(|flag| flag.0.into()).collect();
        items.extend(lists.iter().flat_map(|(name, list)| list.iter().map(|value| pair(name, value))));
        items.extend(values.iter().filter_map(|(name, value)| Some(pair(name, value.as_ref()?))));
        f.write_str(&items.join(","))
    }
}

/// The error for an option that is none of `valid`, naming the nearest that is.
pub fn unknown_option(name: &str, valid: &[&str]) -> Error {
    let name: String = name.chars().take(80).collect();
    Error::option(format!("unknown option `{name}`; the nearest is `{}`", nearest(&name, valid)))
}

/// The entry of `valid` that is most like `word`.
pub fn nearest<'a>(word: &str, valid: &[&'a str]) -> &'a str {
    let word: String = word.trim_start_matches('-').to_lowercase().chars().take(80).collect();
    let likeness =
        |name: &str| strsim::jaro_winkler(&word, name) + strsim::normalized_damerau_levenshtein(&word, name);
    valid.iter().copied().max_by(|a, b| likeness(a).total_cmp(&likeness(b))).unwrap_or("")
}

fn push_new(list: &mut Vec<String>, value: &str) {
    if !list.iter().any(|old| old == value) {
        list.push(value.into());
    }
}

fn parse_on_full(text: &str) -> Result<OnFull, String> {
    match text {
        "block" => Ok(OnFull::Block),
        "drop" => Ok(OnFull::Drop),
        _ => Err(format!(
            "`{text}` is neither `block`, which waits and loses nothing, nor `drop`, which never waits; \
             the nearest is `{}`",
            nearest(text, &["block", "drop"])
        )),
    }
}

fn parse_rate(text: &str) -> Result<u32, String> {
    let rate = text.to_lowercase().trim().trim_end_matches("hz").trim().parse().ok();
    rate.filter(|rate| (1..=MAX_SAMPLE_HZ).contains(rate))
        .ok_or_else(|| format!("`{text}` is not a rate from 1 to {MAX_SAMPLE_HZ} a second"))
}

fn parse_heapshot(text: &str) -> Result<Heapshot, String> {
    let when = match text {
        "ondemand" => Some(Heapshot::OnDemand),
        "exit" => Some(Heapshot::AtExit),
        _ => match text.strip_suffix("gc") {
            Some(count) => count.trim().parse().ok().filter(|&count| count > 0).map(Heapshot::Collections),
            None => parse_duration(text).ok().filter(|time| !time.is_zero()).map(Heapshot::Every),
        },
    };
    when.ok_or_else(|| {
        format!("`{text}` is none of `ondemand`, `exit`, a count such as `3gc` or a time such as `500ms`")
    })
}
