//! Counters, whose values a file mostly holds as changes.

use ringtrace_trace::{Catalog, Counter, CounterId, Event};
use rustc_hash::FxHashMap;

use crate::mlpd::layout::counter;
use crate::mlpd::record::CounterDescription;

struct Running {
    id: CounterId,
    flags: u32,
    total: u64,
}

#[derive(Default)]
pub struct Counters(FxHashMap<u64, Running>);

impl Counters {
    pub fn describe(&mut self, catalog: &mut Catalog, description: CounterDescription) {
        let CounterDescription { index, flags, category, name } = description;
        self.0.entry(index).or_insert_with(|| {
            let id = catalog.add_counter(Counter::with(|counter| {
                (counter.name, counter.flags, counter.category) = (name, flags, category);
            }));
            Running { id, flags, total: 0 }
        });
    }

    /// The event for a stored value; `None` if the counter was never described.
    pub fn update(&mut self, index: u64, bits: u64, word_mask: u64) -> Option<Event<'static>> {
        let Running { id, flags, total } = self.0.get_mut(&index)?;
        // Mono stores whole values for performance counters, and also loses their variance.
        let is_whole = *flags & (counter::SECTION_BITS | counter::VARIANCE_BITS) == counter::PERFORMANCE;
        *total = if is_whole { bits } else { total.wrapping_add(bits) };
        let value = match *flags & counter::TYPE_BITS {
            counter::DOUBLE => {
                return Some(Event::CounterFloat { counter: *id, value: f64::from_bits(bits) });
            }
            counter::I32 => (*total as i32).into(),
            counter::WORD if word_mask != u64::MAX => (*total as i32).into(),
            counter::U32 => (*total as u32).into(),
            _ => total.cast_signed(),
        };
        Some(Event::Counter { counter: *id, value })
    }
}
