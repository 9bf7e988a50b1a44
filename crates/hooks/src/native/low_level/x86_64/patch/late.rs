//! Patches a process that is running, and restores it.
//!
//! The stubs are made while the program runs on. The doors come and go while `record` holds every other thread, any of
//! which may hold a lock. So those two steps allocate nothing and wait for nothing.

use std::fmt::Write;
use std::sync::{Mutex, MutexGuard, Once, TryLockError};

use ringtrace::unstable::attach::{Answer, Place, fact};
use ringtrace::unstable::define::is_in_defined_image;
use ringtrace::unstable::hook::Unseen;
use ringtrace::unstable::probe::follow_filter;
use ringtrace_patch::{Assembly, Edit};
use ringtrace_trace::options::Options;

use super::target::{Segment, Target};
use super::{install, stubs};
use crate::native::low_level::pages::Writable;
use crate::native::low_level::pins::Pins;
use crate::native::low_level::x86_64::memory::write_code;
use crate::native::shielded;

/// The doors of one image.
struct Doors {
    code: Vec<Segment>,
    assembly: Assembly,
    are_in: bool,
}

static DOORS: Mutex<Vec<Doors>> = Mutex::new(Vec::new());

/// Only one errand runs at a time, so just a forked child can find it taken.
fn doors() -> Option<MutexGuard<'static, Vec<Doors>>> {
    match DOORS.try_lock() {
        Err(TryLockError::Poisoned(doors)) => Some(doors.into_inner()),
        doors => doors.ok(),
    }
}

/// Whether the doors of an earlier recording are still there.
pub(in crate::native) fn are_in() -> bool {
    doors().is_some_and(|doors| doors.iter().any(|it| it.are_in))
}

/// Makes the stubs that the options ask for, and tells of them in `facts`.
pub(in crate::native) fn prepare(options: &Options, facts: &mut String) {
    let Some(mut all) = doors().filter(|_| !options.patch.is_empty() || install::wants_allocator(options))
    else {
        return;
    };
    static ONCE: Once = Once::new();
    // SAFETY: the handler is never unloaded.
    ONCE.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(restore_child)) });
    all.retain(|doors| doors.are_in);
    let pins = Pins::of_all();
    for target in Target::all().iter().filter(|it| pins.have(|address| it.holds(address))) {
        let keep = |assembly| Doors { code: target.code().cloned().collect(), assembly, are_in: false };
        all.extend(install::prepare(target, options, keep));
    }
    if !options.patch.is_empty() {
        follow_filter(|_| stubs::follow_switches(), |_| stubs::follow_switches());
    }
    for stubs in stubs::all() {
        let (code, origins) = (&stubs.code, stubs.origins);
        let numbers = [code.start, code.end, stubs.bias, origins.as_ptr().addr(), origins.len()];
        _ = writeln!(facts, "{} {}", fact::STUBS, numbers.map(|number| number.to_string()).join(" "));
    }
    if !all.is_empty() {
        _ = writeln!(facts, "{}", fact::DOORS);
    }
}

/// Writes every door, or none if a thread is in the way.
pub(in crate::native) fn put_in(places: &mut [Place]) -> Answer {
    let Some(mut all) = doors() else { return Answer::NotNow };
    if !all.iter().all(|doors| doors.assembly.lead_in(places)) {
        return Answer::NotNow;
    }
    // Since they were prepared, a debugger may have set a breakpoint, or an image have gone.
    let is_unchanged = |doors: &Doors| doors.with_code(|edit| holds(edit.address, edit.old));
    if !all.iter().all(is_unchanged) {
        return Answer::Refused;
    }
    for doors in all.iter_mut() {
        doors.are_in = true;
        doors.with_code(|edit| {
            // SAFETY: the place is writable, and no other thread runs.
            unsafe { write_code(edit.address as usize, edit.new) };
            true
        });
    }
    Answer::Done
}

/// Restores every byte that is still as it was written.
pub(in crate::native) fn take_out(places: &mut [Place]) -> Answer {
    let Some(mut all) = doors() else { return Answer::NotNow };
    let mut answer = Answer::Done;
    for doors in all.iter_mut().filter(|doors| doors.are_in) {
        doors.are_in = doors.is_loaded()
            && !doors.with_code(|edit| {
                if holds(edit.address, edit.new) {
                    // SAFETY: the place is writable, and no other thread runs.
                    unsafe { write_code(edit.address as usize, edit.old) };
                }
                true
            });
        if doors.are_in {
            answer = Answer::Refused;
        } else {
            doors.assembly.lead_out(places);
        }
    }
    answer
}

/// Frees the edits that have been taken back. The stubs stay, since a thread may be in one.
pub(in crate::native) fn forget() {
    doors().into_iter().for_each(|mut all| all.retain(|doors| doors.are_in));
}

/// Nobody would restore a child.
extern "C" fn restore_child() {
    let _unseen = Unseen::new();
    shielded(|| take_out(&mut []));
}

/// For an address in code that is writable, and so readable. It calls nothing, since that may be half written.
fn holds(address: u64, bytes: &[u8]) -> bool {
    // SAFETY: `with_code` gives only such addresses.
    (address..).zip(bytes).all(|(address, &byte)| unsafe { (address as *const u8).read_volatile() } == byte)
}

impl Doors {
    fn is_loaded(&self) -> bool {
        self.code.iter().all(|segment| is_in_defined_image(segment.addresses.start))
    }

    /// Visits each change while its place is writable. False if that cannot be, or if `visit` says so.
    fn with_code(&self, mut visit: impl FnMut(Edit<'_>) -> bool) -> bool {
        let visit_segment = |segment: &Segment| {
            let is_inside = |edit: &Edit<'_>| segment.addresses.contains(&(edit.address as usize));
            // SAFETY: the loader gave the segment these rights.
            let writable = unsafe { Writable::new(segment.addresses.clone(), segment.access) };
            writable.is_ok() && self.assembly.changes().filter(is_inside).all(&mut visit)
        };
        self.is_loaded() && self.code.iter().all(visit_segment)
    }
}
