//! The process's rules: learned at first sight, and forgotten when code is unloaded.

use std::sync::atomic::{AtomicU32, AtomicU64};

use super::cache::Cache;
use super::rule::Rule;
use super::tables::find_rule;
use crate::arch::{CODE_ALIGNMENT, SIGNAL_RETURN};
use crate::interner::defined_range_of;
use crate::sys;
use crate::sys::loader::{self, Context, LoadedImage};

pub(super) static RULES: Cache<{ 1 << 12 }> = Cache {
    places: [const { AtomicU32::new(0) }; _],
    groups: [const { [const { [const { AtomicU64::new(0) }; _] }; _] }; _],
    used_groups: AtomicU32::new(0),
    evictions: AtomicU64::new(0),
    epoch: AtomicU64::new(0),
    unloads: AtomicU64::new(0),
};

#[inline]
pub(super) fn cached(address: usize) -> Option<Rule> {
    RULES.get(address / CODE_ALIGNMENT).map(Rule)
}

#[cold]
#[inline(never)]
pub(super) fn learn(address: usize, context: Context) -> Rule {
    let image = loader::find_image(address, context).or_else(|| image_by_its_header(address, context));
    let rule = image.as_ref().and_then(|image| find_rule(image, address));
    let rule = rule
        .unwrap_or_else(|| if is_signal_return(address.wrapping_add(1)) { Rule::SIGNAL } else { Rule::END });
    // Not kept: a library may be loaded here later.
    let Some(image) = image else { return rule };
    let rule = if image.is_permanent() { rule.permanent() } else { rule };
    RULES.insert(address / CODE_ALIGNMENT, rule.0);
    rule
}

/// Before glibc 2.35, a signal handler cannot ask the loader.
fn image_by_its_header(address: usize, context: Context) -> Option<LoadedImage> {
    (context == Context::Signal && !loader::answers_handlers()).then_some(())?;
    // SAFETY: the image's code is on a stack, so it is loaded.
    unsafe { LoadedImage::read(defined_range_of(address)?) }
}

fn is_signal_return(address: usize) -> bool {
    SIGNAL_RETURN.is_some_and(|code| {
        // SAFETY: the kernel has just read these eight bytes, and a stack leads there.
        address.is_multiple_of(4)
            && sys::is_readable(address)
            && code == unsafe { *(address as *const [u32; 2]) }
    })
}

/// Forgets how to unwind code that can be unloaded, if any was. It takes the loader's lock.
pub fn notice_unloads() {
    RULES.notice(loader::unload_count(), |rule| Rule(rule).is_permanent());
}
