//! Leads the calls of an allocator that is linked in to the code that records them.

use std::sync::OnceLock;

use ringtrace::unstable::control::note;
use ringtrace_patch::{Coverage, Function};
use ringtrace_symbols::find_functions;

use super::target::Target;
use crate::malloc::linked::{self, Clue, Role, clue_of};

/// Texts that these allocators have even when their symbols are stripped.
const MARKS: [(&str, &[u8]); 2] = [("jemalloc", b"<jemalloc>: "), ("mimalloc", b"mimalloc: ")];
const SHARED_ALLOCATORS: [&str; 3] = ["libjemalloc", "libmimalloc", "libtcmalloc"];

/// The functions of an image that are diverted.
#[derive(Clone, Default, Hash)]
pub(super) struct Diversions {
    /// Addresses in the file with their roles, in order.
    entries: Vec<(u64, u8)>,
    is_rusts: bool,
}

/// Whether the program calls private functions of a shared allocator, which pass `malloc` by.
static IMPORTS_PRIVATE: OnceLock<bool> = OnceLock::new();

impl Diversions {
    /// Says in the trace if the image has an allocator that cannot be found. The program is asked before its libraries.
    pub(super) fn of(target: &Target) -> Self {
        let (image, is_private) = (&target.image, |clue: &Clue| matches!(clue, Clue::Private(_)));
        let is_called_directly = IMPORTS_PRIVATE.get() == Some(&true)
            && SHARED_ALLOCATORS.iter().any(|it| image.name.starts_with(it));
        let found = (image.is_main || is_called_directly).then(|| find_functions(image, clue_of)).flatten();
        let Some(found) = found else { return Self::default() };
        let has = |wanted: fn(&Clue) -> bool| found.defined.iter().any(|(clue, _)| wanted(clue));
        let is_allocator_imported =
            *IMPORTS_PRIVATE.get_or_init(|| found.imported.iter().any(is_private)) && image.is_main;
        let has_family = has(|clue| *clue == Clue::Family);
        let has_own = has(|clue| *clue == Clue::Standard(Role::Allocate))
            || has_family && has(|clue| *clue == Clue::Private(Role::Allocate));
        if has_own && has(|clue| *clue == Clue::Sanitizer) {
            give_up(target, "it belongs to a sanitizer");
            return Self::default();
        }
        let is_marked = |(_, mark): &&(_, &[u8])| {
            target.constants().any(|bytes| memchr::memmem::find(bytes, mark).is_some())
        };
        if let Some((name, _)) = MARKS.iter().filter(|_| found.is_stripped && !has_own).find(is_marked) {
            give_up(target, &format!("it is {name}, and its symbols are stripped"));
        }
        let is_rusts = !has_own && !is_allocator_imported && !has(|clue| *clue == Clue::RustIsSeen);
        let chosen = |&(clue, entry): &(Clue, u64)| match clue {
            Clue::Private(_) if !has_family => None,
            Clue::Standard(role) | Clue::Private(role) | Clue::Operator(role) if has_own => {
                Some((entry, role as u8))
            }
            Clue::Rust(role) if is_rusts => Some((entry, role as u8)),
            _ => None,
        };
        let mut entries: Vec<_> = found.defined.iter().filter_map(chosen).collect();
        (!entries.is_empty()).then(linked::prepare);
        entries.sort_unstable();
        entries.dedup_by_key(|(entry, _)| *entry);
        Self { entries, is_rusts }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// The role of the function at `entry`, as its byte, if it is diverted.
    pub(super) fn role_at(&self, entry: u64) -> Option<u8> {
        self.entries.binary_search_by_key(&entry, |it| it.0).ok().map(|index| self.entries[index].1)
    }

    /// Diverts none unless all can be: blocks whose frees are missing would pass for leaks.
    pub(super) fn require_all(&mut self, target: &Target, functions: &[Function]) {
        let can_be_patched = |(entry, _): &(u64, u8)| {
            let index = functions.binary_search_by_key(entry, |function| function.entry);
            index.is_ok_and(|index| !matches!(functions[index].coverage, Coverage::Skipped(_)))
        };
        if !self.entries.iter().all(can_be_patched) {
            self.give_up(target, "one of its functions cannot be patched");
        }
    }

    pub(super) fn give_up(&mut self, target: &Target, why: &str) {
        if !std::mem::take(self).is_empty() {
            give_up(target, why);
        }
    }

    /// Says in the trace that they are in place.
    pub(super) fn announce(&self, target: &Target) {
        let name = &target.image.name;
        let caveat = match self.is_rusts {
            true => {
                "Unless it passes requests on to `malloc`, the calls that the compiler has inlined are missing; \
                     `ringtrace::TracingAllocator` sees all."
            }
            false => "Any call of it that the compiler has inlined is missing.",
        };
        if !self.is_empty() && target.image.is_main {
            note(false, format!("{name} has its own allocator, which was patched. {caveat}"));
        }
    }
}

fn give_up(target: &Target, why: &str) {
    note(true, format!("What {} takes from its own allocator is missing: {why}.", target.image.name));
}
