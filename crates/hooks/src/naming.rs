//! Names native code for a drain that runs inside the program.
//!
//! That opens files at times that the program cannot know. A daemon that closes all its descriptors and
//! opens others would take ours away, and we would then close one of its own. So each image is read by
//! a short-lived thread that has a table of descriptors to itself.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, PoisonError};

use ringtrace::unstable::hook::spawn_untraced;
use ringtrace::{Image, MethodKind};
use ringtrace_symbols::Symbolizer;
use ringtrace_trace::{Resolver, Symbol};

#[derive(Default)]
struct Naming {
    symbolizer: Arc<Mutex<Symbolizer>>,
    /// The paths and build ids of the images that have been read.
    known: HashSet<(String, String)>,
}

pub(crate) fn new_resolver() -> Box<dyn Resolver> {
    Box::<Naming>::default()
}

impl Resolver for Naming {
    fn resolve(&mut self, image: &Image, offset: u64, kind: MethodKind) -> Vec<Symbol> {
        let resolve = move |symbolizer: &Mutex<Symbolizer>, image: &Image| {
            symbolizer.lock().unwrap_or_else(PoisonError::into_inner).resolve(image, offset, kind)
        };
        // ThreadSanitizer knows of only one table, and would report races on its descriptors.
        if self.known.insert((image.path.clone(), image.build_id.clone()))
            && !crate::own_heap::has_thread_sanitizer()
        {
            let (symbolizer, image) = (self.symbolizer.clone(), image.clone());
            let read = move || {
                leave_the_programs_descriptors();
                resolve(&symbolizer, &image)
            };
            if let Ok(thread) = spawn_untraced("ringtrace-names", read) {
                return thread.join().unwrap_or_default();
            }
        }
        resolve(&self.symbolizer, image)
    }
}

/// Gives this thread a table with only the standard streams. Before Linux 5.9 it fails, and does nothing.
fn leave_the_programs_descriptors() {
    // SAFETY: the table is copied before anything is closed, and this thread uses none of its descriptors.
    unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_UNSHARE) };
}
