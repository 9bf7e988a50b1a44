//! Managed objects, each with its exact class, size and stack.

use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, Ordering};

use ringtrace::unstable::hook::allocations_on;
use ringtrace_trace::{ClassId, Event, StackId};

use super::heap::{self, ALIGNMENT, class_of};
use super::stacks;
use crate::malloc::is_sampled;
use crate::mono::api::*;
use crate::mono::common::feature::Feature;
use crate::mono::common::names;
use crate::mono::common::runtime::PROFILER;

mono_api! {
    fn load;
    safe fn mono_array_element_size(class: MonoClass) -> c_int;
    safe fn mono_array_length(array: MonoObject) -> usize;
    safe fn mono_class_get_rank(class: MonoClass) -> c_int;
    safe fn mono_profiler_enable_allocations() -> c_int;
    safe fn mono_object_get_size_internal(object: MonoObject) -> u32;
}

static ALLOCATIONS: Feature = Feature::new("Allocations", &[load, heap::load_class_of]);

// Relaxed: only init writes it, before there are other threads.
static HAS_NURSERY: AtomicBool = AtomicBool::new(false);

/// Has Mono make allocators that can report. Only during init.
pub fn allow() {
    HAS_NURSERY.store(heap::is_generational(), Ordering::Relaxed);
    if ALLOCATIONS.is_possible() {
        mono_profiler_enable_allocations();
    }
}

pub fn install() {
    if ALLOCATIONS.require() {
        PROFILER.gc_allocation(record);
    }
}

#[inline]
fn record(object: MonoObject) {
    if !allocations_on() {
        return;
    }
    let size = whole_size(object).next_multiple_of(ALIGNMENT);
    if !is_sampled(size) {
        return;
    }
    heap::find_nursery(object);
    let event =
        Event::Alloc { address: object.address() as u64, size, class: ClassId::NONE, stack: StackId::NONE };
    stacks::emit(&event, names::interned_object_class(class_of(object)));
}

/// Mono gives only the low 32 bits of a size. No object in SGen's nursery has more.
#[inline]
fn whole_size(object: MonoObject) -> u64 {
    let low = mono_object_get_size_internal(object);
    // Relaxed: see `HAS_NURSERY`.
    if HAS_NURSERY.load(Ordering::Relaxed) && heap::mono_gc_get_generation(object.address()) == 0 {
        return low.into();
    }
    let class = class_of(object);
    if mono_class_get_rank(class) == 0 {
        return low.into();
    }
    let elements = mono_array_length(object) as u64 * mono_array_element_size(class) as u64;
    elements + u64::from(low.wrapping_sub(elements as u32))
}
