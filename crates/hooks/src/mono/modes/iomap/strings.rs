//! Remembers where the latest strings were made.
//!
//! A string is still empty when its allocation is reported. So each is kept by a weak handle, and
//! its text is compared only when a path turns out wrong.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::ffi::c_int;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use super::location;
use crate::mono::api::profiler::Profiler;
use crate::mono::api::*;
use crate::mono::common::shutdown;

mono_api! {
    fn load;
    safe fn mono_profiler_enable_allocations() -> c_int;
    safe fn mono_object_get_domain(object: MonoObject) -> MonoDomain;
    safe fn mono_get_string_class() -> Option<MonoClass>;
    safe fn mono_gchandle_new_weakref(object: MonoObject, through_resurrection: c_int) -> u32;
    safe fn mono_gchandle_get_target(handle: u32) -> Option<MonoObject>;
    safe fn mono_gchandle_free(handle: u32);
    safe fn mono_string_length(string: MonoObject) -> u32;
    safe fn mono_string_chars(string: MonoObject) -> *const u16;
}

/// How many strings are remembered, and as many literals.
const MAX_STRINGS: usize = 32_768;
/// No path is longer.
const MAX_LENGTH: u32 = 4096;

#[derive(Clone)]
struct Made {
    handle: u32,
    domain: MonoDomain,
    location: Arc<[Arc<str>]>,
}

/// Oldest first. Literals are apart, since they are made once and used for long.
static STRINGS: Mutex<VecDeque<Made>> = Mutex::new(VecDeque::new());
static LITERALS: Mutex<VecDeque<Made>> = Mutex::new(VecDeque::new());
static IS_ON: OnceLock<()> = OnceLock::new();

thread_local! {
    /// The methods that are being compiled, which is when their literals are made. `None` stands for
    /// managed code that the compiler runs meanwhile, such as a static constructor.
    static COMPILING: RefCell<Vec<Option<MonoMethod>>> = const { RefCell::new(Vec::new()) };
}

fn lock(list: &'static Mutex<VecDeque<Made>>) -> MutexGuard<'static, VecDeque<Made>> {
    list.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) fn start(profiler: Profiler) -> Result<(), String> {
    load().map_err(|why| format!("option `strings`: {why}"))?;
    if mono_profiler_enable_allocations() == 0 {
        return Err("option `strings`: allocations cannot be watched once the runtime has started".into());
    }
    IS_ON.get_or_init(|| ());
    profiler.jit_begin(|method| begin(Some(method)));
    profiler.jit_done(|method, _| end_compiling(method));
    profiler.jit_failed(end_compiling);
    profiler.method_begin_invoke(|_| begin(None));
    profiler.method_end_invoke(|_| end(|entry| entry.is_none()));
    profiler.gc_allocation(remember);
    Profiler::new().domain_unloading(forget);
    Ok(())
}

fn begin(entry: Option<MonoMethod>) {
    let _ = COMPILING.try_with(|open| {
        let mut open = open.borrow_mut();
        if entry.is_some() || !open.is_empty() {
            open.push(entry);
        }
    });
}

fn end(is_ending: impl Fn(&Option<MonoMethod>) -> bool) {
    let _ = COMPILING.try_with(|open| {
        let mut open = open.borrow_mut();
        if let Some(depth) = open.iter().rposition(is_ending) {
            open.truncate(depth);
        }
    });
}

/// Shared generic code ends under another address than it began with, but with the same token.
fn end_compiling(method: MonoMethod) {
    let innermost =
        compiling().filter(|&begun| mono_method_get_token(begun) == mono_method_get_token(method));
    end(|entry| *entry == innermost.or(Some(method)));
}

fn compiling() -> Option<MonoMethod> {
    COMPILING.try_with(|open| *open.borrow().last()?).ok()?
}

fn remember(object: MonoObject) {
    if Some(mono_object_get_class(object)) != mono_get_string_class() {
        return;
    }
    let stack = location::walk();
    // The class library's own full copy of a path would hide the program's string.
    if stack.frames.iter().any(|frame| frame.is_named(c"InsecureGetFullPath")) {
        return;
    }
    let (list, location) = match compiling() {
        Some(method) => (&LITERALS, vec![format!("a literal in {}", method_name(method)).into()]),
        None => (&STRINGS, stack.location()),
    };
    let made = Made {
        handle: mono_gchandle_new_weakref(object, 0),
        domain: mono_object_get_domain(object),
        location: location.into(),
    };
    let mut list = lock(list);
    let oldest = if list.len() == MAX_STRINGS { list.pop_front() } else { None };
    list.push_back(made);
    drop(list);
    if let Some(oldest) = oldest {
        mono_gchandle_free(oldest.handle);
    }
}

/// The GC is about to release the handles into `domain` itself, and the program will get
/// their numbers.
fn forget(domain: MonoDomain) {
    if shutdown::has_ended() {
        return;
    }
    for list in [&STRINGS, &LITERALS] {
        let mut list = lock(list);
        let (doomed, kept): (VecDeque<_>, _) = list.drain(..).partition(|made| made.domain == domain);
        *list = kept;
        drop(list);
        doomed.iter().for_each(|made| mono_gchandle_free(made.handle));
    }
}

/// The text of a string that is short enough to be a path.
pub(super) fn string_text(string: MonoObject) -> Option<String> {
    let length = Some(mono_string_length(string)).filter(|length| (1..=MAX_LENGTH).contains(length))?;
    // SAFETY: a string has that many characters, and does not move while its address is on the stack.
    String::from_utf16(unsafe { std::slice::from_raw_parts(mono_string_chars(string), length as usize) }).ok()
}

/// Where the latest string was made that spells `path`; `None` if strings are not watched.
pub(super) fn origin(path: &Path) -> Option<Vec<Arc<str>>> {
    IS_ON.get()?;
    let (folder, name) = (std::env::current_dir().unwrap_or_default(), path.file_name()?.to_str()?);
    let spells_path = |made: &&Made| {
        // Another thread may have freed the handle since, and a third have got it for any object.
        let string = mono_gchandle_get_target(made.handle)
            .filter(|&object| Some(mono_object_get_class(object)) == mono_get_string_class());
        string.and_then(string_text).is_some_and(|text| text.contains(name) && joined(&folder, &text) == path)
    };
    let found = [&STRINGS, &LITERALS].into_iter().find_map(|list| {
        let remembered = lock(list).clone();
        Some(remembered.iter().rev().find(spells_path)?.location.to_vec())
    });
    Some(found.unwrap_or_else(|| vec!["(not among the strings remembered)".into()]))
}

/// `text` as the class library makes it absolute.
fn joined(folder: &Path, text: &str) -> PathBuf {
    let mut path = folder.to_owned();
    for part in Path::new(text).components() {
        match part {
            Component::ParentDir => _ = path.pop(),
            part => path.push(part),
        }
    }
    path
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_made_absolute_by_its_spelling() {
        let absolute = |text| joined(Path::new("/game/bin"), text);
        assert_eq!(["../Data/./a", "/etc/a"].map(absolute), ["/game/Data/a", "/etc/a"].map(PathBuf::from));
    }
}
