//! What is known of one future as it ends.

use super::{Event, MethodId};

/// How many of the functions that a future awaited are told apart.
const MOST_AWAITED: usize = 4;

/// The functions that a future has awaited longest, each with the sum of its times.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Awaited {
    methods: [MethodId; MOST_AWAITED],
    times_ns: [u64; MOST_AWAITED],
}

impl Awaited {
    /// Nothing yet.
    pub const NONE: Self = Self { methods: [MethodId::NONE; _], times_ns: [0; _] };

    /// Once there is no room, a new function takes the place of one with less time.
    pub fn add(&mut self, method: MethodId, time_ns: u64) {
        if let Some(place) = self.methods.iter().position(|&known| known == method) {
            self.times_ns[place] = self.times_ns[place].saturating_add(time_ns);
        } else if let Some(place) = (0..MOST_AWAITED).min_by_key(|&place| self.times_ns[place])
            && self.times_ns[place] < time_ns
        {
            (self.methods[place], self.times_ns[place]) = (method, time_ns);
        }
    }

    /// In no order.
    pub fn iter(&self) -> impl Iterator<Item = (MethodId, u64)> + use<> {
        self.methods.into_iter().zip(self.times_ns).filter(|&(_, time_ns)| time_ns > 0)
    }
}

/// The fields of an [`Event::Future`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct EndedFuture<'a> {
    /// Its function.
    pub method: MethodId,
    /// That of the future in which it ran or began, if any.
    pub parent: MethodId,
    /// Since its first poll.
    pub latency_ns: u64,
    /// The time inside its polls.
    pub busy_ns: u64,
    /// The number that it carries.
    pub value: Option<i64>,
    /// Whether it was dropped before it completed.
    pub cancelled: bool,
    /// How many of its enters and resumes were no polls.
    pub other_entries: u32,
    /// Where the rest of its time went.
    pub awaited: Awaited,
    /// Names and values in turn, each followed by a NUL.
    pub arguments: &'a str,
}

impl<'a> EndedFuture<'a> {
    /// `None` for any other kind of event.
    pub fn of(event: &Event<'a>) -> Option<Self> {
        let Event::Future {
            method,
            parent,
            first_awaited,
            second_awaited,
            third_awaited,
            fourth_awaited,
            latency_ns,
            busy_ns,
            has_value,
            value,
            cancelled,
            other_entries,
            awaited_ns,
            arguments,
        } = *event
        else {
            return None;
        };
        let awaited = Awaited {
            methods: [first_awaited, second_awaited, third_awaited, fourth_awaited],
            times_ns: std::array::from_fn(|place| awaited_ns.get(place).copied().unwrap_or(0)),
        };
        let value = has_value.then_some(value);
        Some(Self {
            method,
            parent,
            latency_ns,
            busy_ns,
            value,
            cancelled,
            other_entries,
            awaited,
            arguments,
        })
    }

    /// What to record, in order.
    pub fn events(&self) -> [Event<'_>; 2] {
        let Self { method, parent, latency_ns, busy_ns, value, cancelled, other_entries, arguments, .. } =
            *self;
        let [first_awaited, second_awaited, third_awaited, fourth_awaited] = self.awaited.methods;
        let used = self.awaited.times_ns.iter().rposition(|&time_ns| time_ns > 0).map_or(0, |last| last + 1);
        let future = Event::Future {
            method,
            parent,
            first_awaited,
            second_awaited,
            third_awaited,
            fourth_awaited,
            latency_ns,
            busy_ns,
            has_value: value.is_some(),
            value: value.unwrap_or(0),
            cancelled,
            other_entries,
            awaited_ns: &self.awaited.times_ns[..used],
            arguments,
        };
        [future, Event::Latency { method, duration_ns: latency_ns, cancelled }]
    }

    /// The name and the value of each argument.
    pub fn named_arguments(&self) -> impl Iterator<Item = (&'a str, &'a str)> + use<'a> {
        let mut parts = self.arguments.split_terminator('\0');
        std::iter::from_fn(move || parts.next().zip(parts.next()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_awaited_functions_stay() {
        let mut awaited = Awaited::NONE;
        for (method, time_ns) in [(1, 5), (2, 1), (3, 7), (4, 6), (1, 5), (5, 9), (6, 2)] {
            awaited.add(MethodId(method), time_ns);
        }
        let mut kept: Vec<_> = awaited.iter().map(|(method, time_ns)| (method.0, time_ns)).collect();
        kept.sort();
        assert_eq!(kept, [(1, 10), (3, 7), (4, 6), (5, 9)]);
    }
}
