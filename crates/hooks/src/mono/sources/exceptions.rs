//! What interrupts a method: throws, the clauses that they run, and contended locks.

use ringtrace_trace::{Event, ManagedEvent, StackId};

use super::heap::{self, class_of};
use super::stacks;
use crate::mono::api::*;
use crate::mono::common::events::{self, Events};
use crate::mono::common::feature::Feature;
use crate::mono::common::names;
use crate::mono::common::runtime::PROFILER;

pub static THROWS_AND_LOCKS: Feature = Feature::new("Throws and contended locks", &[heap::load_class_of]);

const CONTENDED: u8 = 1;
const ACQUIRED: u8 = 2;
const GIVEN_UP: u8 = 3;

pub fn install(events: Events) {
    if events.has_any(Events::THROWS) {
        PROFILER.exception_throw(throw);
    }
    if events.has_any(Events::CLAUSES) {
        PROFILER.exception_clause(clause);
    }
    if events.has_any(Events::MONITORS) {
        PROFILER.monitor_contention(|object| monitor(object, CONTENDED));
        PROFILER.monitor_acquired(|object| monitor(object, ACQUIRED));
        PROFILER.monitor_failed(|object| monitor(object, GIVEN_UP));
    }
}

fn throw(exception: MonoObject) {
    if Events::THROWS.is_on() {
        let class = names::object_class_id(class_of(exception));
        let event = ManagedEvent::Throw { class, stack: StackId::NONE, object: exception.address() as u64 };
        stacks::emit(&Event::Managed(event), 0);
    }
}

fn clause(method: MonoMethod, index: u32, kind: u32, exception: Option<MonoObject>) {
    if Events::CLAUSES.is_on() {
        let object = exception.map_or(0, |exception| exception.address() as u64);
        events::emit(ManagedEvent::Clause {
            method: names::method_id(method),
            kind: kind as u8,
            index,
            object,
        });
    }
}

fn monitor(object: MonoObject, action: u8) {
    if !Events::MONITORS.is_on() {
        return;
    }
    let class = names::object_class_id(class_of(object));
    let event =
        ManagedEvent::Monitor { class, stack: StackId::NONE, action, object: object.address() as u64 };
    if action == CONTENDED {
        stacks::emit(&Event::Managed(event), 0);
    } else {
        events::emit(event);
    }
}
