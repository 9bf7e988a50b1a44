//! The runtime's own counters, and the performance counters of the program.

use std::ffi::{c_char, c_int};
use std::sync::{LazyLock, Mutex};

use ringtrace::unstable::define::define_counter;
use ringtrace::unstable::hook::guard;
use ringtrace_trace::{Counter, CounterId, Event};
use rustc_hash::FxHashMap;

use crate::mono::api::*;
use crate::mono::common::events::Events;
use crate::mono::common::feature::Feature;

handles!(MonoCounter);

type Lister = extern "C" fn(MonoCounter, &mut Vec<MonoCounter>) -> c_int;
type PerformanceLister =
    unsafe extern "C" fn(*const c_char, *const c_char, u8, i64, &mut Vec<Reading>) -> c_int;

mono_api! {
    fn load;
    safe fn mono_counter_get_name(counter: MonoCounter) -> *const c_char;
    safe fn mono_counter_get_section(counter: MonoCounter) -> u32;
    safe fn mono_counter_get_type(counter: MonoCounter) -> u32;
    safe fn mono_counter_get_unit(counter: MonoCounter) -> u32;
    safe fn mono_counter_get_variance(counter: MonoCounter) -> u32;
    safe fn mono_counters_foreach(visit: Lister, counters: &mut Vec<MonoCounter>);
    unsafe fn mono_counters_sample(counter: MonoCounter, value: *mut u64, size: c_int) -> c_int;
}

mono_api! {
    fn load_performance;
    safe fn mono_perfcounter_foreach(visit: PerformanceLister, readings: &mut Vec<Reading>);
}

pub static OF_RUNTIME: Feature = Feature::new("Counters", &[load]);
/// Mono in .NET 7 and later has none.
pub static OF_PROGRAM: Feature = Feature::new("Performance counters", &[load_performance]);

const INT: u32 = 0;
const LONG: u32 = 3;
const DOUBLE: u32 = 5;
const STRING: u32 = 6;
/// The section of performance counters, whose values go up and down.
const PERFORMANCE_FLAGS: u32 = LONG | 1 << 15 | 1 << 30;

#[derive(PartialEq, Eq, Hash)]
struct Identity {
    category: String,
    name: String,
    flags: u32,
}

pub struct Reading {
    identity: Identity,
    bits: u64,
}

/// A counter's id, and its latest value.
type Known = (CounterId, Option<u64>);

static KNOWN: LazyLock<Mutex<FxHashMap<Identity, Known>>> = LazyLock::new(Mutex::default);

/// Records every counter that has changed.
pub fn sample() {
    if !Events::COUNTERS.is_on() {
        return;
    }
    let readings = read_all();
    let (Ok(mut known), Some(guard)) = (KNOWN.try_lock(), guard()) else { return };
    for Reading { identity, bits } in readings {
        let is_fraction = identity.flags & 0xf == DOUBLE;
        let (counter, latest) = known.entry(identity).or_insert_with_key(|identity| (define(identity), None));
        if latest.replace(bits) != Some(bits) {
            guard.emit(&if is_fraction {
                Event::CounterFloat { counter: *counter, value: f64::from_bits(bits) }
            } else {
                Event::Counter { counter: *counter, value: bits.cast_signed() }
            });
        }
    }
}

fn define(identity: &Identity) -> CounterId {
    let mut counter = Counter::default();
    (counter.name, counter.category) = (identity.name.clone(), identity.category.clone());
    counter.flags = identity.flags;
    define_counter(counter)
}

fn read_all() -> Vec<Reading> {
    extern "C" fn list(counter: MonoCounter, counters: &mut Vec<MonoCounter>) -> c_int {
        counters.push(counter);
        1
    }
    unsafe extern "C" fn list_performance(
        category: *const c_char,
        name: *const c_char,
        _: u8,
        value: i64,
        readings: &mut Vec<Reading>,
    ) -> c_int {
        // SAFETY: Mono passes strings.
        let (category, name) = unsafe { (text(category), text(name)) };
        let identity = Identity { category, name, flags: PERFORMANCE_FLAGS };
        readings.push(Reading { identity, bits: value.cast_unsigned() });
        1
    }

    // Some counters take the GC's lock, so none is read while Mono holds that of the list.
    let mut counters = Vec::new();
    mono_counters_foreach(list, &mut counters);
    let mut readings = counters.into_iter().filter_map(read).collect();
    if OF_PROGRAM.require() {
        mono_perfcounter_foreach(list_performance, &mut readings);
    }
    readings
}

fn read(counter: MonoCounter) -> Option<Reading> {
    let kind = mono_counter_get_type(counter);
    let mut bits = 0;
    // SAFETY: the buffer has the size that is given.
    if kind == STRING || unsafe { mono_counters_sample(counter, &raw mut bits, 8) } <= 0 {
        return None;
    }
    if kind == INT {
        bits = i64::from(bits as i32).cast_unsigned();
    }
    let flags = kind
        | mono_counter_get_section(counter)
        | mono_counter_get_unit(counter)
        | mono_counter_get_variance(counter);
    // SAFETY: the counter keeps its name.
    let name = unsafe { text(mono_counter_get_name(counter)) };
    Some(Reading { identity: Identity { category: String::new(), name, flags }, bits })
}
