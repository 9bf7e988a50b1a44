//! What native code needs when `record` attaches and leaves.

use ringtrace::unstable::attach::{Answer, Place};
use ringtrace_trace::options::Options;

use super::patch::late;
use super::stand_ins;
use crate::host::is_mono;
use crate::native::low_level::{mappings, waits};

/// Why the options cannot be served, as a phrase.
pub(crate) fn check(options: &Options) -> Result<(), String> {
    if options.records_allocations() && !is_mono() && !stand_ins::sees_allocations() {
        return Err(
            "its calls of `malloc` cannot be led to the library. Start it under `ringtrace record`".into()
        );
    }
    Ok(())
}

/// Before anything is switched on, so that no block is seen whose free would not be.
pub(crate) fn lead_calls_here(options: &Options, takes_samples: bool) {
    stand_ins::put_in(options, takes_samples && !is_mono());
    if options.waits {
        waits::switch_on();
    }
    options.alloc_mmap.then(mappings::switch_on);
}

pub(crate) fn lead_calls_back() {
    waits::switch_off();
    mappings::switch_off();
    stand_ins::take_out();
    late::forget();
}

pub(crate) fn has_doors() -> bool {
    late::are_in()
}

pub(crate) fn prepare_doors(options: &Options, facts: &mut String) {
    late::prepare(options, facts);
}

pub(crate) fn move_doors(are_wanted: bool, places: &mut [Place]) -> Answer {
    if are_wanted { late::put_in(places) } else { late::take_out(places) }
}
