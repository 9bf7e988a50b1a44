//! Enter and leave: which methods raise them, and the callbacks themselves.

use std::ffi::CStr;
use std::sync::atomic::{AtomicU8, Ordering};
use std::sync::{OnceLock, PoisonError, RwLock};

use ringtrace::unstable::control::filter_allows;
use ringtrace::unstable::hook::{Key, hook_enter, hook_leave};
use ringtrace_trace::Exit;

use super::native_frames;
use crate::mono::api::*;
use crate::mono::common::runtime::PROFILER;
use crate::mono::common::{bodies, names};

/// Enter, leave, tail call and exception leave.
const EVERY_TRANSITION: u32 = 2 | 8 | 32 | 64;
const WITH_CONTEXTS: u32 = 4 | 16;

/// Which methods are instrumented. Where several inits ask, each gets its own.
#[derive(Clone, Copy)]
pub enum Scope {
    /// Those of the program that `include` and `exclude` let through.
    Filtered = 1,
    /// All but the runtime's own wrappers for parts of instructions.
    Program = 2,
    /// Those of `Program` that can be on the stack of an allocation.
    Allocating = 4,
}

/// Code that wants to look inside calls.
pub struct Observer {
    /// Whether to capture the method's arguments and result. May be asked more than once.
    pub wants: fn(MonoMethod) -> bool,
    /// Runs just after the enter is recorded, if Mono gave a context.
    pub entered: fn(MonoMethod, MonoCallContext),
    /// Runs just before a return is recorded, if Mono gave a context.
    pub leaving: fn(MonoMethod, MonoCallContext),
}

pub type Selector = Box<dyn Fn(MonoMethod) -> bool + Send + Sync>;

// Relaxed: a method that is compiled as it changes may go either way.
static SCOPE: AtomicU8 = AtomicU8::new(0);
static SELECTORS: RwLock<Vec<Selector>> = RwLock::new(Vec::new());
/// That of arguments, and that of futures.
static OBSERVERS: [OnceLock<Observer>; 2] = [const { OnceLock::new() }; _];

/// Instruments the methods in `scope` that are compiled from now on.
pub fn trace(scope: Scope) {
    let scope =
        if matches!(scope, Scope::Allocating) && bodies::load().is_err() { Scope::Program } else { scope };
    SCOPE.fetch_or(scope as u8, Ordering::Relaxed);
    install();
}

/// Whether every method of the program is instrumented.
pub fn has_all() -> bool {
    SCOPE.load(Ordering::Relaxed) & Scope::Program as u8 != 0
}

/// Leaves the methods that are compiled from now on as they are.
pub fn trace_no_more() {
    SCOPE.store(0, Ordering::Relaxed);
}

/// Instruments every method that `selector` picks, those wrappers too. Only during init.
pub fn trace_selected(selector: Selector) {
    SELECTORS.write().unwrap_or_else(PoisonError::into_inner).push(selector);
    install();
}

/// Adds an observer. Only during init.
pub fn observe(observer: Observer) {
    OBSERVERS.iter().find(|place| place.get().is_none()).map(|place| place.set(observer));
}

fn observers() -> impl Iterator<Item = &'static Observer> {
    OBSERVERS.iter().filter_map(OnceLock::get)
}

fn install() {
    PROFILER.call_instrumentation_filter(instrumentation);
    // Only the first of each looks at its caller.
    PROFILER.method_enter(|method, context| {
        native_frames::CALL_HOOKS.add_caller();
        PROFILER.method_enter(enter);
        enter(method, context);
    });
    PROFILER.method_leave(|method, context| {
        native_frames::CALL_HOOKS.add_caller();
        PROFILER.method_leave(leave);
        leave(method, context);
    });
    PROFILER.method_tail_call(|method, _| hook_leave(Key::address(method.address()), Exit::Return));
    // Precompiled methods raise this with no enter. The shadow stack has no such frame, and ignores it.
    PROFILER.method_exception_leave(|method, _| hook_leave(Key::address(method.address()), Exit::Exception));
}

/// Whether `method` is a wrapper that stands for a part of one instruction, such as an allocation,
/// a cast or a write barrier. A program does not call those, in any sense that its author knows.
pub fn is_part_of_instruction(method: MonoMethod) -> bool {
    const PREFIXES: [&str; 10] = [
        "__icall_wrapper_",
        "ProfilerAlloc",
        "SlowAlloc",
        "AllocSmall",
        "AllocVector",
        "AllocString",
        "wbarrier",
        "stelemref",
        "virt_stelemref",
        "__castclass_with_cache",
    ];
    if mono_method_get_token(method) != 0 {
        return false;
    }
    // SAFETY: every method has a name, and keeps it.
    let name = unsafe { CStr::from_ptr(mono_method_get_name(method)) }.to_bytes();
    name == b"__isinst_with_cache" || PREFIXES.iter().any(|prefix| name.starts_with(prefix.as_bytes()))
}

fn instrumentation(method: MonoMethod) -> u32 {
    let scope = SCOPE.load(Ordering::Relaxed);
    let is_selected = SELECTORS.read().is_ok_and(|selectors| selectors.iter().any(|selects| selects(method)));
    if !is_selected && (scope == 0 || is_part_of_instruction(method)) {
        return 0;
    }
    // Now, since an enter may come on a thread that must not call Mono. One that is filtered out
    // is interned too, so that a pattern is known to have matched.
    names::method_id(method);
    let has = |wanted: Scope| scope & wanted as u8 != 0;
    let is_in_scope = || {
        has(Scope::Program)
            || has(Scope::Allocating) && !bodies::is_leaf(method)
            || has(Scope::Filtered) && passes_filter(method)
    };
    if !is_selected && !is_in_scope() {
        return 0;
    }
    let is_observed = observers().filter(|observer| (observer.wants)(method)).count() > 0;
    EVERY_TRANSITION | if is_observed { WITH_CONTEXTS } else { 0 }
}

fn passes_filter(method: MonoMethod) -> bool {
    let has_filter =
        ringtrace::unstable::control::ambient::options().is_some_and(|options| !options.filter.is_empty());
    let image = mono_class_get_image(mono_method_get_class(method));
    !has_filter || filter_allows(&method_name(method), &image_name(image))
}

#[inline(always)]
fn enter(method: MonoMethod, context: Option<MonoCallContext>) {
    let on_stack = 0u8;
    hook_enter(Key::address(method.address()), &raw const on_stack as usize);
    if let Some(context) = context {
        notify(|observer| observer.entered, method, context);
    }
}

#[inline(always)]
fn leave(method: MonoMethod, context: Option<MonoCallContext>) {
    if let Some(context) = context {
        notify(|observer| observer.leaving, method, context);
    }
    hook_leave(Key::address(method.address()), Exit::Return);
}

#[cold]
fn notify(
    pick: fn(&Observer) -> fn(MonoMethod, MonoCallContext),
    method: MonoMethod,
    context: MonoCallContext,
) {
    observers().for_each(|observer| pick(observer)(method, context));
}
