//! What `ringtrace ctl` has asked of all the processes under `record`.

use std::fmt;

use ringtrace_trace::options::{Filter, Options};

/// The latest command of one kind, and how many there have been. A process obeys when the count moves,
/// and otherwise keeps what it has set for itself.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Order<T> {
    count: u64,
    latest: T,
}

impl<T> Order<T> {
    /// Adds a command.
    pub fn give(&mut self, value: T) {
        (self.count, self.latest) = (self.count + 1, value);
    }

    /// The latest command, if it came after those of `obeyed`.
    pub fn since(&self, obeyed: &Self) -> Option<&T> {
        (self.count != obeyed.count).then_some(&self.latest)
    }
}

/// The commands so far. As text, each is a line with its count and value.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Commands {
    /// Whether calls are on.
    pub calls: Order<bool>,
    /// Whether allocations are on.
    pub allocations: Order<bool>,
    /// The patterns.
    pub filter: Order<Filter>,
}

impl Commands {
    /// `None` for anything but what `Display` prints.
    pub fn parse(text: &str) -> Option<Self> {
        fn order<T>(line: &str, parse: impl FnOnce(&str) -> Option<T>) -> Option<Order<T>> {
            let (count, value) = line.split_once(' ')?;
            Some(Order { count: count.parse().ok()?, latest: parse(value)? })
        }
        let mut lines = text.splitn(3, '\n');
        Some(Self {
            calls: order(lines.next()?, |on| on.parse().ok())?,
            allocations: order(lines.next()?, |on| on.parse().ok())?,
            filter: order(lines.next()?, |list| Some(Options::parse(list).ok()?.filter))?,
        })
    }
}

impl fmt::Display for Commands {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for switch in [&self.calls, &self.allocations] {
            writeln!(f, "{} {}", switch.count, switch.latest)?;
        }
        write!(
            f,
            "{} {}",
            self.filter.count,
            Options { filter: self.filter.latest.clone(), ..Options::default() }
        )
    }
}
