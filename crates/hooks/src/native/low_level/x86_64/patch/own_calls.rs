//! Keeps this library's own calls of patched functions away from their probes.
//!
//! They go through its table of addresses, which is pointed past the probes. What it forwards for the
//! program, such as `malloc`, goes through other pointers and is still seen.

use std::io;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ringtrace::unstable::os::find_map_images;

use crate::native::low_level::pages::Writable;
use crate::native::low_level::x86_64::memory::PAGE;

/// Replaces each address in the table for which `past_probe` has another.
pub(super) fn redirect(past_probe: impl Fn(usize) -> Option<usize>) -> io::Result<()> {
    let here = super::start as *const ();
    let table = find_map_images(|image| {
        image.segments(libc::PT_GNU_RELRO).next().filter(|_| image.holds(here as usize)).map(|it| it.0)
    });
    let table = table.ok_or_else(|| io::Error::other("the tracer's table of addresses was not found"))?;
    // SAFETY: the segment is this library's and is mapped. The loader wrote it, and only this changes it.
    let slot = |address: usize| unsafe { &*(address as *const AtomicUsize) };
    let slots = (table.start.next_multiple_of(8)..table.end - 7).step_by(8).map(slot);
    // Relaxed: either address leads to the same function.
    let changes: Vec<_> = slots.filter_map(|slot| Some((slot, past_probe(slot.load(Relaxed))?))).collect();
    if !changes.is_empty() {
        // SAFETY: the loader made these pages read-only, which leaves out a last one that is only partly in.
        let _writable = unsafe { Writable::new(table.start..table.end / PAGE * PAGE, libc::PROT_READ) }?;
        changes.into_iter().for_each(|(slot, address)| slot.store(address, Relaxed));
    }
    Ok(())
}
