//! Calls and allocations: the functions that must be quick.

use ringtrace::unstable::heap::{record_free, remember_if_sampling};
use ringtrace::unstable::hook::{Extras, Key, StackSource, allocations_on, guard, hook_enter, hook_leave};
use ringtrace_trace::{ClassId, Event, Exit, MethodId, StackId};

use super::handles::{Handle, Kind};
use super::status::Status;
use crate::malloc::is_sampled;
use crate::native::shielded;

#[inline(always)]
fn with_key(method: Handle, record: impl FnOnce(Key)) -> Status {
    method
        .id(Kind::Method)
        .map(|id| record(Key::method(MethodId::from_index(id))))
        .err()
        .unwrap_or(Status::Ok)
}

#[unsafe(no_mangle)]
extern "C" fn ringtrace_enter(method: Handle) -> Status {
    // An interpreter's frames need not follow the machine's stack, so they have no stack pointer.
    with_key(method, |key| hook_enter(key, 0))
}

#[unsafe(no_mangle)]
extern "C" fn ringtrace_leave(method: Handle) -> Status {
    with_key(method, |key| hook_leave(key, Exit::Return))
}

#[unsafe(no_mangle)]
extern "C" fn ringtrace_alloc(address: usize, size: usize, class: Handle) -> Status {
    let class = match class.optional_id(Kind::Class) {
        Ok(_) if address == 0 => return Status::Argument.because("`address` is null"),
        Ok(id) => ClassId::from_index(id),
        Err(status) => return status,
    };
    if allocations_on() && is_sampled(size as u64) {
        shielded(|| {
            let guard = guard()?;
            remember_if_sampling(address);
            let event =
                Event::Alloc { address: address as u64, size: size as u64, class, stack: StackId::NONE };
            guard.emit_with(&event, Extras { stack: StackSource::Shadow, fenced: true, ..Extras::NONE });
            Some(())
        });
    }
    Status::Ok
}

#[unsafe(no_mangle)]
extern "C" fn ringtrace_free(address: usize) -> Status {
    if allocations_on() && address != 0 {
        record_free(address);
    }
    Status::Ok
}
