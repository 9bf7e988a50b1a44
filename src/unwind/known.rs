//! The process's rules: learned at first sight, and forgotten when code is unloaded.

use std::sync::atomic::{AtomicU32, AtomicU64};

use super::cache::Cache;
use super::rule::Rule;
use super::tables::find_rule;
use crate::sys::loader::{self, Context};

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
    RULES.get(address).map(Rule)
}

#[cold]
#[inline(never)]
pub(super) fn learn(address: usize, context: Context) -> Rule {
    // Not kept: a library may be loaded here later.
    let Some(image) = loader::find_image(address, context) else { return Rule::END };
    let rule = find_rule(&image, address).unwrap_or(Rule::END);
    let rule = if image.is_permanent() { rule.permanent() } else { rule };
    RULES.insert(address, rule.0);
    rule
}

/// Forgets how to unwind code that can be unloaded, if any was. It takes the loader's lock.
pub fn notice_unloads() {
    RULES.notice(loader::unload_count(), |rule| Rule(rule).is_permanent());
}
