//! The flags that narrow a trace.

use std::time::Duration;

use anyhow::{Result, ensure};
use ringtrace_analysis::Selection;
use ringtrace_trace::options::{Filter, parse_duration};

#[derive(clap::Args, Clone, Debug, Default, PartialEq)]
#[command(next_help_heading = "Selectors")]
pub struct Selectors {
    /// Leave out what is before this time since the trace began, such as 1.5s
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    from: Option<Duration>,
    /// Leave out what is after this time
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    to: Option<Duration>,
    /// Keep processes with this id, or with a word of the command line that matches (repeatable)
    #[arg(long, value_name = "PID|GLOB")]
    pub(super) process: Vec<String>,
    /// Keep threads with this id in the report, this system id (tid=N), or a name that matches (repeatable)
    #[arg(long, value_name = "ID|GLOB")]
    thread: Vec<String>,
    /// Keep only methods whose name or image matches (repeatable)
    #[arg(long, value_name = "GLOB")]
    include: Vec<String>,
    /// Leave out methods whose name or image matches; their time goes to their callers (repeatable)
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<String>,
    /// Keep only calls that took this long
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    min_duration: Option<Duration>,
    /// Keep only the outermost N calls of each stack
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    depth: Option<u32>,
    /// Keep only the calls and futures that carry this value, text or argument, with what ran under them
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    value: Option<String>,
}

impl Selectors {
    pub fn selection(&self) -> Result<Selection> {
        let from = self.from.unwrap_or_default();
        ensure!(self.to.is_none_or(|to| from < to), "--to must be later than --from, which is {from:?}");
        Ok(Selection {
            from: self.from,
            to: self.to,
            processes: self.process.clone(),
            threads: self.thread.clone(),
            filter: Filter { include: self.include.clone(), exclude: self.exclude.clone() },
            min_duration: self.min_duration,
            depth: self.depth.map(|depth| depth as usize),
            value: self.value.clone(),
        })
    }
}
