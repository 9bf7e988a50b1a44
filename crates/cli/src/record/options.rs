//! The recording options as flags. Their values go to the runtime's one parser.

use ringtrace::unstable::control::ambient;
use ringtrace_trace::options::Options;

/// Stands for a flag with no value. No argument can hold it.
const BARE: &str = "\0";

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Recording")]
pub struct RecordingArgs {
    /// Timed enters and leaves; the default when no event is named
    #[arg(long)]
    calls: bool,
    /// Enters and leaves without times: exact counts and stacks at the least cost
    #[arg(long)]
    counts: bool,
    /// Count every call, time the long and the rare ones, and take the other times from samples
    #[arg(long)]
    adaptive: bool,
    /// Trace the executable's functions with no rebuild, or those of the images whose file name matches
    #[arg(long, value_name = "GLOB", num_args = 0..=1, require_equals = true, default_missing_value = BARE)]
    patch: Vec<String>,
    /// When each thread was off the processor, and why
    #[arg(long)]
    waits: bool,
    /// Every allocation and free, with its stack
    #[arg(long)]
    alloc: bool,
    /// One allocation for each SIZE bytes, on average
    #[arg(long, value_name = "SIZE")]
    alloc_sample: Option<String>,
    /// Allocations, and the pages that the program takes with mmap and brk
    #[arg(long)]
    alloc_mmap: bool,
    /// Allocations, and in Mono those of malloc beside the managed ones
    #[arg(long)]
    alloc_native: bool,
    /// Stack samples, 1000 a second unless told. Put `--` before the program
    #[arg(long, value_name = "HZ", num_args = 0..=1)]
    sample: Option<Option<String>>,
    /// Mono heap snapshots: at each major collection, or `3gc`, `500ms`, `ondemand`, `exit`
    #[arg(long, value_name = "WHEN", num_args = 0..=1)]
    heapshot: Option<Option<String>>,
    /// Keep `this`, the arguments and the result of matching Mono methods
    #[arg(long, value_name = "GLOB")]
    args: Vec<String>,
    /// With --args, keep local variables too
    #[arg(long)]
    locals: bool,
    /// Record only methods or images that match
    #[arg(long, value_name = "GLOB")]
    include: Vec<String>,
    /// Leave out methods or images that match
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<String>,
    /// Keep only calls that took this long, with their callers
    #[arg(long, value_name = "TIME")]
    min_duration: Option<String>,
    /// Keep only the latest SIZE of trace, and write it on demand or at the end
    #[arg(long, value_name = "SIZE")]
    flight: Option<String>,
    /// With --flight, write a snapshot when the program gets this signal
    #[arg(long, value_name = "SIGNAL")]
    snapshot_signal: Option<String>,
    /// With --flight, write a snapshot when a call or a future takes longer than this, or is stuck
    #[arg(long, value_name = "TIME")]
    snapshot_over: Option<String>,
    /// When a ring is full: `block` waits and loses nothing, `drop` counts and never waits [default: block]
    #[arg(long, value_name = "POLICY")]
    on_full: Option<String>,
    /// Of each thread's ring [default: 8M]
    #[arg(long, value_name = "SIZE")]
    ring_size: Option<String>,
    /// Take commands from `ringtrace ctl` on this port of 127.0.0.1
    #[arg(long, value_name = "N")]
    port: Option<String>,
    /// Options as one list, spelled as for RINGTRACE
    #[arg(long, value_name = "LIST")]
    options: Option<String>,
}

pub const FLIGHT_FLAGS: &[&str] = &["flight", "snapshot_signal", "snapshot_over"];
pub const MONO_FLAGS: &[&str] = &["alloc_native", "heapshot", "args", "locals"];

/// Leaves flags out of the help of a command that has no use for them.
pub fn hiding(groups: &'static [&'static [&'static str]]) -> impl Fn(clap::Arg) -> clap::Arg {
    move |arg| if groups.concat().contains(&arg.get_id().as_str()) { arg.hide(true) } else { arg }
}

impl RecordingArgs {
    /// The flags, on top of what `RINGTRACE` holds.
    pub fn to_options(&self) -> anyhow::Result<Options> {
        // Inside another recording, the variable is that one's.
        let inherited = if ambient::is_under_record() { None } else { ambient::options_from_environment()? };
        let has_variable = inherited.is_some();
        let mut options = inherited.unwrap_or_default();
        options.apply(self.options.as_deref().unwrap_or_default())?;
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
        for (name, _) in flags.into_iter().filter(|(_, is_set)| *is_set) {
            options.set(name, None)?;
        }
        for (name, value) in [("sample", &self.sample), ("heapshot", &self.heapshot)] {
            value.iter().try_for_each(|value| options.set(name, value.as_deref()))?;
        }
        for glob in &self.patch {
            options.set("patch", Some(glob.as_str()).filter(|&glob| glob != BARE))?;
        }
        let valued = [
            ("alloc-sample", self.alloc_sample.as_slice()),
            ("args", &self.args),
            ("include", &self.include),
            ("exclude", &self.exclude),
            ("min-duration", self.min_duration.as_slice()),
            ("flight", self.flight.as_slice()),
            ("snapshot-signal", self.snapshot_signal.as_slice()),
            ("snapshot-over", self.snapshot_over.as_slice()),
            ("on-full", self.on_full.as_slice()),
            ("ring-size", self.ring_size.as_slice()),
            ("port", self.port.as_slice()),
        ];
        for (name, values) in valued {
            values.iter().try_for_each(|value| options.set(name, Some(value)))?;
        }
        let with_variable =
            if has_variable { format!(" (with those in {})", ambient::VARIABLE) } else { String::new() };
        options.check().map_err(|error| anyhow::anyhow!("{error}{with_variable}"))?;
        Ok(options)
    }
}
