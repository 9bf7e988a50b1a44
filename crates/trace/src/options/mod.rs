//! The recording options: one vocabulary and one parser for every spelling.

mod filter;
mod split;
mod units;
mod vocabulary;

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

pub use filter::{Filter, glob_matches};
pub use split::{quote_option, split_options};
pub use units::{parse_duration, parse_size};
pub use vocabulary::{Given, Setter, Vocabulary, nearest, unknown_option};

use crate::Error;
use filter::push_new;

/// Whether programs can be patched on this platform.
pub const CAN_PATCH: bool = cfg!(all(target_os = "linux", target_arch = "x86_64"));

const DEFAULT_RING_SIZE: u64 = 8 << 20;
const RING_SIZES: std::ops::RangeInclusive<u64> = 4 << 10..=1 << 30;
/// The rate of a bare `sample`.
pub const DEFAULT_SAMPLE_HZ: u32 = 1000;
/// With `adaptive`, the times of most calls rest on the samples.
const ADAPTIVE_SAMPLE_HZ: u32 = 2000;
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
    pub adaptive: bool,
    /// Patterns on the file names of images. An empty one stands for the executable.
    pub patch: Vec<String>,
    pub waits: bool,
    pub alloc: bool,
    pub alloc_sample: Option<u64>,
    pub alloc_mmap: bool,
    pub alloc_native: bool,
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
    /// Every recording option.
    pub const VOCABULARY: Vocabulary<'static, Self> = Vocabulary::new(&[
        ("calls", |to, given| given.flag().map(|is_on| to.calls = is_on)),
        ("counts", |to, given| given.flag().map(|is_on| to.counts = is_on)),
        ("adaptive", |to, given| given.flag().map(|is_on| to.adaptive = is_on)),
        ("patch", |to, given| {
            given.value.map_or(Ok(""), |_| given.needed("libz*")).map(|glob| push_new(&mut to.patch, glob))
        }),
        ("waits", |to, given| given.flag().map(|is_on| to.waits = is_on)),
        ("alloc", |to, given| given.flag().map(|is_on| to.alloc = is_on)),
        ("alloc-sample", |to, given| {
            parse_size(given.needed("512K")?).map(|size| to.alloc_sample = Some(size))
        }),
        ("alloc-mmap", |to, given| given.flag().map(|is_on| to.alloc_mmap = is_on)),
        ("alloc-native", |to, given| given.flag().map(|is_on| to.alloc_native = is_on)),
        ("sample", |to, given| parse_rate(given.value).map(|rate| to.sample_hz = Some(rate))),
        ("heapshot", |to, given| parse_heapshot(given.value).map(|when| to.heapshot = Some(when))),
        ("args", |to, given| given.needed("*:Handle*").map(|glob| push_new(&mut to.args, glob))),
        ("locals", |to, given| given.flag().map(|is_on| to.locals = is_on)),
        ("include", |to, given| to.filter.add_include(given)),
        ("exclude", |to, given| to.filter.add_exclude(given)),
        ("min-duration", |to, given| {
            parse_duration(given.needed("20ms")?).map(|time| to.min_duration = Some(time))
        }),
        ("flight", |to, given| parse_size(given.needed("16M")?).map(|size| to.flight = Some(size))),
        ("snapshot-signal", |to, given| {
            units::parse_signal(given.needed("USR2")?).map(|signal| to.snapshot_signal = Some(signal))
        }),
        ("snapshot-over", |to, given| {
            parse_duration(given.needed("100ms")?).map(|time| to.snapshot_over = Some(time))
        }),
        ("on-full", Self::set_on_full),
        ("ring-size", Self::set_ring_size),
        ("output", |to, given| given.needed("trace.rtrace").map(|path| to.output = Some(path.into()))),
        ("port", |to, given| given.port().map(|port| to.port = Some(port))),
    ]);

    /// Parses a comma-separated list.
    pub fn parse(text: &str) -> Result<Self, Error> {
        let mut options = Self::default();
        options.apply(text)?;
        options.check()?;
        Ok(options)
    }

    /// Adds a comma-separated list. Call [`check`](Self::check) after the last.
    pub fn apply(&mut self, text: &str) -> Result<(), Error> {
        Self::VOCABULARY.apply(self, text)
    }

    /// Sets one option.
    pub fn set(&mut self, name: &str, value: Option<&str>) -> Result<(), Error> {
        Self::VOCABULARY.set(self, name, value)
    }

    /// The setter of `on-full`, for a vocabulary that shares it.
    pub fn set_on_full(&mut self, given: Given<'_>) -> Result<(), String> {
        parse_on_full(given.needed("drop")?).map(|policy| self.on_full = Some(policy))
    }

    /// The setter of `ring-size`, for a vocabulary that shares it.
    pub fn set_ring_size(&mut self, given: Given<'_>) -> Result<(), String> {
        parse_size(given.needed("4M")?).map(|size| self.ring_size = Some(size))
    }

    /// Refuses values out of range, and options that contradict each other.
    pub fn check(&self) -> Result<(), Error> {
        let needs_times = self.min_duration.is_some() || self.snapshot_over.is_some();
        let refusals = [
            (
                !self.patch.is_empty() && !CAN_PATCH,
                "option `patch` needs Linux on x86-64. Here, take samples, or mark the functions: with \
                 #[ringtrace::trace] in Rust, and -finstrument-functions in C",
            ),
            (
                self.calls && self.counts,
                "options `calls` and `counts` exclude each other: `calls` counts too",
            ),
            (
                self.adaptive && self.counts,
                "options `adaptive` and `counts` exclude each other: `adaptive` counts every call too",
            ),
            (
                self.counts && needs_times,
                "options `min-duration` and `snapshot-over` need times, which `counts` lacks",
            ),
            (self.counts && self.waits, "option `waits` needs times, which `counts` lacks; try `adaptive`"),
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
        let joined = |ours: &[String], theirs: &[String]| {
            let mut all = ours.to_vec();
            theirs.iter().for_each(|glob| push_new(&mut all, glob));
            all
        };
        *self = Self {
            calls: timed,
            counts: (self.counts || other.counts) && !timed,
            adaptive: self.adaptive || other.adaptive,
            patch: joined(&self.patch, &other.patch),
            waits: (self.waits || other.waits) && (timed || !self.counts && !other.counts),
            alloc: self.alloc || other.alloc,
            alloc_sample: other.alloc_sample.or(self.alloc_sample),
            alloc_mmap: self.alloc_mmap || other.alloc_mmap,
            alloc_native: self.alloc_native || other.alloc_native,
            sample_hz: other.sample_hz.or(self.sample_hz),
            heapshot: other.heapshot.or(self.heapshot),
            args: joined(&self.args, &other.args),
            locals: self.locals || other.locals,
            filter: Filter {
                include: joined(&self.filter.include, &other.filter.include),
                exclude: joined(&self.filter.exclude, &other.filter.exclude),
            },
            min_duration: other.min_duration.or(self.min_duration),
            flight: other.flight.or(self.flight),
            snapshot_signal: other.snapshot_signal.or(self.snapshot_signal),
            snapshot_over: other.snapshot_over.or(self.snapshot_over),
            on_full: other.on_full.or(self.on_full),
            ring_size: other.ring_size.or(self.ring_size),
            output: other.output.clone().or(self.output.take()),
            port: other.port.or(self.port),
            has_other_events: self.has_other_events || other.has_other_events,
        };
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
        self.calls || self.adaptive || !self.counts && (needs_calls || !names_an_event)
    }

    /// How many samples to take a second, if any.
    pub fn sample_rate(&self) -> Option<u32> {
        self.sample_hz.or(self.adaptive.then_some(ADAPTIVE_SAMPLE_HZ))
    }

    /// Whether `patch` asks for the image with this file name.
    pub fn patches(&self, name: &str, is_executable: bool) -> bool {
        self.patch.iter().any(|glob| if glob.is_empty() { is_executable } else { glob_matches(glob, name) })
    }

    /// Whether all or some allocations are recorded.
    pub fn records_allocations(&self) -> bool {
        self.alloc || self.alloc_sample.is_some() || self.alloc_mmap || self.alloc_native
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
        let flags = [
            ("calls", self.calls),
            ("counts", self.counts),
            ("adaptive", self.adaptive),
            ("waits", self.waits),
            ("alloc", self.alloc),
            ("alloc-mmap", self.alloc_mmap),
            ("alloc-native", self.alloc_native),
            ("locals", self.locals),
        ];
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
        let patch = |glob: &String| if glob.is_empty() { "patch".into() } else { pair("patch", glob) };
        items.extend(self.patch.iter().map(patch));
        items.extend(lists.iter().flat_map(|(name, list)| list.iter().map(|value| pair(name, value))));
        items.extend(values.iter().filter_map(|(name, value)| Some(pair(name, value.as_ref()?))));
        f.write_str(&items.join(","))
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

fn parse_rate(text: Option<&str>) -> Result<u32, String> {
    let Some(text) = text else { return Ok(DEFAULT_SAMPLE_HZ) };
    let rate = text.to_lowercase().trim().trim_end_matches("hz").trim().parse().ok();
    rate.filter(|rate| (1..=MAX_SAMPLE_HZ).contains(rate))
        .ok_or_else(|| format!("`{text}` is not a rate from 1 to {MAX_SAMPLE_HZ} a second"))
}

fn parse_heapshot(text: Option<&str>) -> Result<Heapshot, String> {
    let Some(text) = text else { return Ok(Heapshot::Collections(1)) };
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
