//! Keeps the definitions of native images in step with the loader.
//!
//! The first list is made when a recording is armed or started, which is never inside a hook.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};

use ringtrace_trace::{Image, ImageId};

use super::kept::with_definer;
use crate::recorder::{forget_addresses, on_own_stack, untraced};
use crate::sys::images::{self, Loaded};
use crate::sys::ranges::Ranges;

/// The images that are defined. Its lock covers the writing of the two statics below.
static KNOWN: Mutex<Vec<(Loaded, ImageId)>> = Mutex::new(Vec::new());
static RANGES: Ranges<4096> =
    Ranges { entries: [const { AtomicU64::new(0) }; _], count: AtomicUsize::new(0) };
/// The loader's generation that the table reflects; 0 before the first list.
static SYNCED: AtomicU64 = AtomicU64::new(0);

fn synced() -> u64 {
    // Pairs with the store in `define_images`: that generation's definitions are in the table.
    SYNCED.load(Ordering::Acquire)
}

/// Defines the native images that were loaded since the last call, and forgets those that are gone.
pub fn sync_images() {
    if synced() != 0 && images::generation() > synced() {
        on_own_stack(|| define_images(untraced(images::loaded)));
    }
}

/// The same, for a caller that has seen the loader change something, and so knows that it works.
pub fn sync_changed_images() {
    images::avoid_loader(false);
    sync_images();
}

/// In a forked child: the parent's images serve until one is seen to come or go.
pub(crate) fn inherit_images() {
    images::avoid_loader(synced() != 0);
}

/// Whether `address` is in a native image that is defined. Safe in a signal handler.
pub fn is_in_defined_image(address: usize) -> bool {
    RANGES.contains(address as u64)
}

/// The path of the first defined image that `is_wanted`. It does not wait for the loader, whose lock
/// another thread may hold for ever.
pub fn find_defined_image(is_wanted: impl Fn(&str) -> bool) -> Option<String> {
    let known = KNOWN.try_lock().ok()?;
    known.iter().map(|(image, _)| image.path()).find(|path| is_wanted(path)).map(String::from)
}

/// The defined native image that holds `address`, with its id.
pub fn defined_image_at(address: usize) -> Option<(ImageId, Image)> {
    let known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    let (image, id) = known.iter().find(|(image, _)| image.range().contains(&(address as u64)))?;
    Some((*id, image.describe()))
}

/// The list is made before any lock of ours is taken: a thread that holds the loader's may be on its
/// way here.
pub(crate) fn define_images((generation, loaded): (u64, Vec<Loaded>)) {
    with_definer(|definer| {
        let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
        if generation <= synced() {
            return;
        }
        for (image, gone) in known.extract_if(.., |(old, _)| !loaded.contains(old)) {
            forget_addresses(image.range());
            definer.forget(Vec::new(), Vec::new(), gone);
        }
        for image in loaded {
            if !known.iter().any(|(old, _)| *old == image) {
                let id = ImageId(definer.define(0, image.describe().into()));
                known.push((image, id));
            }
        }
        RANGES.replace(known.iter().map(|(image, _)| image.range()));
        // Pairs with the load in `synced`.
        SYNCED.store(generation, Ordering::Release);
    });
}

/// The addresses of the defined image that holds `address`. Safe in a signal handler.
pub(crate) fn defined_range_of(address: usize) -> Option<std::ops::Range<usize>> {
    RANGES.find(address as u64).map(|range| range.start as usize..range.end as usize)
}
