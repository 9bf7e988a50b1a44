//! Where something happened.

use ringtrace_trace::{Catalog, MethodId, StackId};

use crate::calls::Calls;

/// A site is told from others by this many of its innermost frames.
const SITE_FRAMES: usize = 64;

/// The event's own stack, or else the calls that were open.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Site {
    Stack(StackId),
    CallPath(u32),
}

impl Site {
    pub fn new(stack: StackId, call_path: u32) -> Self {
        if stack == StackId::NONE { Self::CallPath(call_path) } else { Self::Stack(stack) }
    }

    /// Innermost first.
    pub fn names<'a>(self, catalog: &'a Catalog, calls: &Calls) -> Vec<&'a str> {
        self.innermost_names(catalog, calls, SITE_FRAMES)
    }

    pub fn innermost_names<'a>(self, catalog: &'a Catalog, calls: &Calls, most: usize) -> Vec<&'a str> {
        let name = |id: MethodId| catalog.method(id).name.as_str();
        match self {
            Self::Stack(stack) => catalog.frames(stack).take(most).map(name).collect(),
            Self::CallPath(node) => calls.path(node).take(most).map(name).collect(),
        }
    }
}

pub(crate) fn owned(names: Vec<&str>) -> Vec<String> {
    names.into_iter().map(String::from).collect()
}

/// Whether a frame is part of how a language's library starts, blocks or wakes a thread.
fn is_way_to_wait(name: &str) -> bool {
    const PREFIXES: [&str; 18] = [
        "std::",
        "core::",
        "alloc::",
        "__gthread",
        "__gnu_cxx::",
        "pthread_",
        "parking_lot",
        "lock_api::",
        "mio::",
        "&",
        "libstdc++.",
        "libc++",
        "libc.so",
        "syscall",
        "start_thread",
        "clone3",
        "(wrapper ",
        "System.Threading.",
    ];
    // A C++ template's name begins with its result.
    let name = name.trim_start_matches('<').trim_start_matches("void ").trim_start_matches("bool ");
    PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

/// Takes off the innermost frames that only say how a thread waited. Gives false if all are such, and stay.
pub(crate) fn skip_way_to_wait(names: &mut Vec<&str>) -> bool {
    let own = names.iter().position(|name| !is_way_to_wait(name));
    names.drain(..own.unwrap_or(0));
    own.is_some()
}
