//! Counters: a description before the first value, and integers as changes.

use ringtrace_trace::{Catalog, CounterId};

use super::encode::Encoder;
use crate::mlpd::layout::{counter, tag};
use crate::slot;

/// Values of different counters that are this close count as one reading of them all.
const READING_NS: u64 = 1_000_000;

#[derive(Clone, Copy)]
pub enum Value {
    Whole(i64),
    Fraction(f64),
}

#[derive(Clone, Copy, Default)]
struct State {
    kind: u32,
    last: i64,
    /// The number of the latest reading that it is in.
    reading: u64,
}

#[derive(Default)]
pub struct Counters {
    states: Vec<State>,
    pub readings: u64,
    /// The time of the event that further values can join.
    open_since: Option<u64>,
}

impl Counters {
    pub fn encode(&mut self, id: CounterId, value: Value, time: u64, to: &mut Encoder) {
        let state = *slot(&mut self.states, id.index());

        if state.reading == self.readings || self.open_since.is_none_or(|since| time - since > READING_NS) {
            self.close(to);
            (self.readings, self.open_since) = (self.readings + 1, Some(time));
            to.event(tag::COUNTER_VALUES, time);
        }
        let (whole, fraction) = match value {
            Value::Whole(whole) => (whole, whole as f64),
            Value::Fraction(fraction) => (fraction as i64, fraction),
        };
        let change = whole.wrapping_sub(state.last);
        to.unsigned(index_of(id)).unsigned(state.kind.into());
        match state.kind {
            counter::DOUBLE => to.double(fraction),
            counter::I32 => to.signed((change as i32).into()),
            counter::U32 => to.unsigned((change as u32).into()),
            counter::U64 => to.unsigned(change.cast_unsigned()),
            _ => to.signed(change),
        };
        self.states[id.index()] = State { last: whole, reading: self.readings, ..state };
    }

    /// Ends the list of values, if one is open.
    pub fn close(&mut self, to: &mut Encoder) {
        if self.open_since.take().is_some() {
            to.unsigned(0);
        }
    }

    pub fn describe(&mut self, catalog: &Catalog, id: CounterId, first: Value, time: u64, to: &mut Encoder) {
        let described = catalog.counter(id);
        let is_monos = described.flags & counter::SECTION_BITS != 0;
        let kind = match (described.flags & counter::TYPE_BITS, first) {
            (_, Value::Fraction(_)) => counter::DOUBLE,
            (kind @ (counter::I32..=counter::DOUBLE | counter::INTERVAL), _) if is_monos => kind,
            _ => counter::I64,
        };
        let section = if is_monos { described.flags & counter::SECTION_BITS } else { counter::PERFORMANCE };
        // No variance would mark a performance counter as one of Mono's, whose values are whole.
        let variance = Some(described.flags & counter::VARIANCE_BITS).filter(|&bits| bits != 0);
        to.event(tag::COUNTERS, time).unsigned(1).unsigned(section.into());
        if section == counter::PERFORMANCE {
            to.text(if described.category.is_empty() { "Program" } else { &described.category });
        }
        to.text(&described.name)
            .unsigned(kind.into())
            .unsigned((described.flags & counter::UNIT_BITS).into());
        to.unsigned(variance.unwrap_or(counter::VARIABLE).into()).unsigned(index_of(id));
        slot(&mut self.states, id.index()).kind = kind;
    }
}

/// Never 0, which ends a list of values.
fn index_of(id: CounterId) -> u64 {
    id.index() as u64 + 1
}
