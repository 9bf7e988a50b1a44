//! The rules found so far, shared by all threads and their signal handlers.
//!
//! An entry is one word that holds both an address and its rule. It publishes nothing else, so
//! every access is relaxed, and a lost race only costs another look at the tables.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::loader::{self, Context};
use super::rule::Rule;
use super::tables::find_rule;

/// With a 32-bit tag, this covers the 47 bits of a user address.
const INDEX_BITS: u32 = 15;

static ENTRIES: [[AtomicU64; 2]; 1 << INDEX_BITS] =
    [const { [const { AtomicU64::new(0) }; 2] }; 1 << INDEX_BITS];

/// Counts the times that rules were forgotten. A program orders an unload before any use of what
/// it loads next, so this needs no ordering of its own.
static EPOCH: AtomicU64 = AtomicU64::new(0);

#[inline]
fn place(address: usize) -> (&'static [AtomicU64; 2], u64) {
    let tag = address >> INDEX_BITS;
    (&ENTRIES[(address ^ tag) % ENTRIES.len()], tag as u64)
}

#[inline]
pub(super) fn cached(address: usize) -> Option<Rule> {
    let (ways, tag) = place(address);
    let entry = ways.iter().map(|way| way.load(Relaxed)).find(|entry| entry >> 32 == tag)?;
    Some(Rule(entry & u64::from(u32::MAX)))
}

#[cold]
#[inline(never)]
pub(super) fn learn(address: usize, context: Context) -> Rule {
    // Not kept: a library may be loaded here later.
    let Some(image) = loader::find_image(address, context) else { return Rule::END };
    let rule = find_rule(&image, address).unwrap_or(Rule::END);
    let rule = if image.is_permanent() { rule.permanent() } else { rule };
    let ([first, second], tag) = place(address);
    if (tag | rule.0) >> 32 == 0 {
        second.store(first.load(Relaxed), Relaxed);
        first.store(tag << 32 | rule.0, Relaxed);
    }
    rule
}

#[inline]
pub(super) fn epoch() -> u64 {
    EPOCH.load(Relaxed)
}

/// Forgets what is known about code that can be unloaded. Call it after `dlclose`.
pub fn forget_unwind_rules() {
    for entry in ENTRIES.as_flattened() {
        let word = entry.load(Relaxed);
        if word != 0 && !Rule(word).is_permanent() {
            entry.store(0, Relaxed);
        }
    }
    EPOCH.fetch_add(1, Relaxed);
}

/// Forgets rules if anything was unloaded since the last call, and says whether. It takes the
/// loader's lock.
pub(super) fn notice_unloads() -> bool {
    static SEEN: AtomicU64 = AtomicU64::new(0);
    let unloads = loader::unload_count();
    let is_news = SEEN.load(Relaxed) != unloads;
    if is_news {
        forget_unwind_rules();
        SEEN.store(unloads, Relaxed);
    }
    is_news
}
