//! Counters: a description before the first value, and integers as changes.

use ringtrace::{Catalog, CounterId};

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
    /// `None` until it is described.
    kind: Option<u32>,
    last: i64,
    /// The number of the latest reading that it is in.
    reading: u64,
}

#[derive(Default)]
pub struct Counters {
    states: Vec<State>,
    readings: u64,
    /// The time of the event that further values can join.
    open_since: Option<u64>,
}

impl Counters {
    pub fn encode(&mut self, catalog: &Catalog, id: CounterId, value: Value, time: u64, to: &mut Encoder) {
        // 0 ends a list of values.
        let index = id.index() as u64 + 1;
        let state = *slot(&mut self.states, id.index());
        let kind = state.kind.unwrap_or_else(|| {
            self.close(to);
            describe(catalog, id, index, value, time, to)
        });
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
        to.unsigned(index).unsigned(kind.into());
        match kind {
            counter::DOUBLE => to.double(fraction),
            counter::I32 => to.signed((change as i32).into()),
            counter::U32 => to.unsigned((change as u32).into()),
            counter::U64 => to.unsigned(change.cast_unsigned()),
            _ => to.signed(change),
        };
        self.states[id.index()] = State { kind: Some(kind), last: whole, reading: self.readings };
    }

    /// Ends the list of values, if one is open.
    pub fn close(&mut self, to: &mut Encoder) {
        if self.open_since.take().is_some() {
            to.unsigned(0);
        }
    }
}

/// Gives the counter's type.
fn describe(catalog: &Catalog, id: CounterId, index: u64, first: Value, time: u64, to: &mut Encoder) -> u32 {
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
    to.text(&described.name).unsigned(kind.into()).unsigned((described.flags & counter::UNIT_BITS).into());
    to.unsigned(variance.unwrap_or(counter::VARIABLE).into()).unsigned(index);
    kind
}
