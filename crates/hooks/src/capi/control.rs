//! Starting, steering and stopping a recording.

use std::ffi::{CStr, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use ringtrace::unstable::control::{ambient, set_allocations, set_calls, set_filter, snapshot};
use ringtrace::unstable::hook::{allocations_on, calls_on};
use ringtrace_trace::options::{Filter, Options};
use ringtrace_trace::{Error, ErrorKind};

use super::status::{Status, optional, required, run};
use crate::native::update_sampling;

const CALLS: u32 = 1 << 0;
const ALLOCATIONS: u32 = 1 << 1;

/// Whether `ringtrace_start` awaits its `ringtrace_stop`. Relaxed: the recording has its own lock.
static IS_STARTED: AtomicBool = AtomicBool::new(false);

fn explain(error: Error) -> Status {
    let status = match error.kind() {
        ErrorKind::Option => Status::Argument,
        ErrorKind::State => Status::State,
        _ => Status::Failed,
    };
    status.because(error)
}

fn require_recording() -> Result<(), Status> {
    ambient::options().map(drop).ok_or_else(|| Status::State.because("no recording is running"))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ringtrace_start(options: *const c_char) -> Status {
    run(|| {
        // SAFETY: the header asks for a string or null.
        let options = Options::parse(&unsafe { optional(options) }.unwrap_or_default()).map_err(explain)?;
        // A forked child may have inherited the flag without the recording.
        if IS_STARTED.swap(true, Relaxed) && ambient::options().is_some() {
            return Err(Status::State.because("a recording was already started"));
        }
        let started = ambient::start(options, Vec::new());
        IS_STARTED.store(started.is_ok(), Relaxed);
        update_sampling();
        started.map_err(explain)
    })
}

#[unsafe(no_mangle)]
extern "C" fn ringtrace_stop() -> Status {
    run(|| {
        IS_STARTED.store(false, Relaxed);
        let was_recording = ambient::options().is_some();
        let finished = ambient::finish();
        update_sampling();
        match finished {
            Some(result) => result.map(drop).map_err(explain),
            None if was_recording => Ok(()),
            None => require_recording(),
        }
    })
}

#[unsafe(no_mangle)]
extern "C" fn ringtrace_set_events(mask: u32) -> Status {
    run(|| {
        if mask & !(CALLS | ALLOCATIONS) != 0 {
            return Err(Status::Argument.because(format_args!("the mask {mask:#x} names an unknown event")));
        }
        require_recording()?;
        set_calls(mask & CALLS != 0);
        set_allocations(mask & ALLOCATIONS != 0);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn ringtrace_events() -> u32 {
    (u32::from(calls_on()) * CALLS) | (u32::from(allocations_on()) * ALLOCATIONS)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ringtrace_set_filter(filter: *const c_char) -> Status {
    run(|| {
        // SAFETY: the header asks for a string.
        let text = unsafe { required(filter, "filter") }?;
        let filter = Filter::parse(&text).map_err(explain)?;
        require_recording()?;
        set_filter(filter);
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ringtrace_snapshot(path: *const c_char) -> Status {
    run(|| {
        require_recording()?;
        if ambient::options().is_some_and(|options| options.flight.is_none()) {
            return Err(Status::State.because("a snapshot needs a recording with `flight=SIZE`"));
        }
        // SAFETY: the header asks for a string or null.
        let path = (!path.is_null()).then(|| unsafe { CStr::from_ptr(path) });
        snapshot(path.map(|path| Path::new(OsStr::from_bytes(path.to_bytes())))).map(drop).map_err(explain)
    })
}
