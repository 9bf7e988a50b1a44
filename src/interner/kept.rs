//! The process's own copy of its definitions.
//!
//! Ids are handed out before a recording starts, and a forked child inherits them. So each definition is
//! kept in private memory too, and a new arena starts with a copy. A child thus never reads its parent's
//! arena, which `record` may have given to another process by then.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{LazyLock, PoisonError, RwLock, RwLockWriteGuard};

use ringtrace_trace::{Definition, ImageId, Patching};

use crate::current::{self, ids};
use crate::recorder::{self, untraced};
use crate::shared::arena::Arena;
use crate::shared::entry::Entry;
use crate::shared::hub::Hub;
use crate::shared::word::Key;
use crate::sys::KeepErrno;

/// Only its table is used.
static KEPT: LazyLock<Option<Arena>> = LazyLock::new(|| Arena::create(None).ok());

/// Held to read by whoever defines or looks up. Held to write across a fork, so that the child finds no map
/// locked, and while an arena gets its copy. Never taken twice on a thread.
static GATE: RwLock<()> = RwLock::new(());

/// Proof that the gate is held.
pub(super) struct Definer(());

pub(super) fn with_definer<T>(work: impl FnOnce(&Definer) -> T) -> T {
    untraced(|| {
        let _errno = KeepErrno::new();
        let _gate = GATE.read().unwrap_or_else(PoisonError::into_inner);
        work(&Definer(()))
    })
}

/// Keeps every thread out of the interner.
pub(crate) fn keep_out() -> RwLockWriteGuard<'static, ()> {
    GATE.write().unwrap_or_else(PoisonError::into_inner)
}

/// Makes `arena` the process's, with all that has been defined so far.
pub(crate) fn hand_over(arena: &'static Arena) {
    let _gate = keep_out();
    fill(arena);
}

/// Moves the process's arena into the pool of `hub`, or else into private memory.
pub(crate) fn move_arena(arena: &'static Arena, hub: Option<&'static Hub>) -> std::io::Result<()> {
    let _gate = keep_out();
    arena.move_to(hub).map(|()| fill(arena))
}

fn fill(arena: &'static Arena) {
    let lost = KEPT.as_ref().map_or(1, |kept| {
        let table = kept.table();
        let entries =
            table.between(0, table.newest()).into_iter().filter_map(|position| table.read(position));
        entries.for_each(|entry| arena.push(&entry));
        kept.header().lost_entries.load(Relaxed)
    });
    // A count that the drain reads at the end.
    arena.header().lost_entries.fetch_add(lost, Relaxed);
    current::set_arena(Some(arena));
}

/// Says which managed runtime this is.
pub(crate) fn name_runtime(name: &str) {
    with_definer(|definer| definer.push(&Entry::Runtime(name.into())));
}

/// Says whose calls a cell counts. It takes no lock and allocates nothing, so there must be an arena already.
pub(crate) fn define_cell(cell: u32, key: Key) -> bool {
    let entry = Entry::encode_cell(cell, key);
    let arenas = current::arena().zip(KEPT.as_ref());
    let push = |arena: &Arena| arena.unless_moving(|| arena.table().push(&entry)) == Some(true);
    arenas.is_some_and(|(arena, kept)| push(kept) && push(arena))
}

/// Says what was made of an image. The drain names the skipped functions. Unless it `is_lasting`, no later
/// recording hears of it.
pub fn define_patching(patching: Patching, is_lasting: bool) {
    if is_lasting {
        with_definer(|definer| definer.define(0, patching.into()));
    } else {
        untraced(|| current::push_entry(&Entry::Define { id: 0, key: 0, definition: patching.into() }));
    }
}

impl Definer {
    fn push(&self, entry: &Entry) {
        let bytes = entry.encode();
        KEPT.iter().chain(current::arena()).for_each(|arena| arena.push(&bytes));
    }

    /// Gives `definition` a new id. Hooks may use `key` in its place, unless that is 0.
    pub(super) fn define(&self, key: u64, definition: Definition) -> u32 {
        let id = ids::next_id(definition.table());
        self.push(&Entry::Define { id, key, definition });
        id
    }

    /// Tells the drain that keys lose their meaning here, for every thread.
    pub(super) fn forget(&self, methods: Vec<u64>, classes: Vec<u64>, image: ImageId) {
        recorder::forget_keys(&methods);
        let mut entry = Entry::Forget { heads: Vec::new(), methods, classes, image: image.0 };
        KEPT.iter().for_each(|kept| kept.push(&entry.encode()));
        if let (Some(arena), Entry::Forget { heads, .. }) = (current::arena(), &mut entry) {
            for (index, slot) in arena.directory().used() {
                heads.resize(index, 0);
                heads.push(slot.indices.head());
            }
            arena.push(&entry.encode());
        }
    }
}
