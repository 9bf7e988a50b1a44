//! The process's rules: learned at first sight, and forgotten when code is unloaded.

use std::sync::atomic::{AtomicU32, AtomicU64};

use super::cache::Cache;
use super::rule::{Kind, Rule};
use super::tables::find_rule;
use crate::arch::{CODE_ALIGNMENT, HAS_LINK};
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
    let rule =
        rule.or_else(|| HAS_LINK.then(|| rule_without_tables(address, image.as_ref()))?).unwrap_or(Rule::END);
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

/// On Arm there are no tables for the code that signal handlers return to, the linkage table, or the vdso.
fn rule_without_tables(address: usize, image: Option<&LoadedImage>) -> Option<Rule> {
    /// `mov x8, #139` and `svc #0`.
    const SIGNAL_RETURN: [u32; 2] = [0xd280_1168, 0xd400_0001];
    /// `br x17`, the fourth instruction of an entry.
    const LINKAGE_JUMP: u32 = 0xd61f_0220;
    let instructions = |start: usize| {
        let read = move |at: usize| {
            // SAFETY: the kernel has just read there, beside code that is on a stack.
            (at.is_multiple_of(4) && sys::is_readable(at & !7)).then(|| unsafe { *(at as *const u32) })
        };
        (0..).map_while(move |index: usize| read(start.wrapping_add(4 * index)))
    };
    if instructions(address.wrapping_add(1)).take(2).eq(SIGNAL_RETURN) {
        return Some(Rule::SIGNAL);
    }
    let is_leaf = image?.is_the_kernels() || instructions(address).take(4).any(|it| it == LINKAGE_JUMP);
    Rule::new(Kind::Leaf, 0, 0, 0).filter(|_| is_leaf)
}

/// Forgets how to unwind code that can be unloaded, if any was. It takes the loader's lock.
pub fn notice_unloads() {
    RULES.notice(loader::unload_count(), |rule| Rule(rule).is_permanent());
}
