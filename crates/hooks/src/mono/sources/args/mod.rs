//! `args=GLOB`: the receiver, arguments, result and locals of chosen methods.

mod frame;
mod held_frees;
mod plan;
mod render;
mod shape;

use std::cell::RefCell;
use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, OnceLock};

use arc_swap::ArcSwap;
use dashmap::DashMap;
use ringtrace::unstable::control::filter_allows;
use ringtrace::unstable::hook::{calls_on, guard};
use ringtrace_trace::options::{Filter, Options};
use ringtrace_trace::{ArgumentRole, Event};

use self::plan::{Plan, Variable};
use super::calls::{self, Observer};
use crate::mono::api::profiler::Profiler;
use crate::mono::api::*;
use crate::mono::common::feature::{Feature, report_missing};
use crate::mono::common::shutdown;

mono_api! {
    fn load;
    safe fn mono_profiler_enable_call_context_introspection() -> c_int;
}

static ARGUMENTS: Feature =
    Feature::new("Arguments", &[load, frame::load, plan::load, render::load, shape::load, framework::load]);

/// From this version on the JIT gives no context.
const NO_JIT_CONTEXT_SINCE: (u32, u32) = (6, 12);

const NO_CONTEXT: &str = "No arguments are recorded: the JIT of this Mono gives no call context. \
                          Run it with `mono --interp`, or use Mono 6.8.";
const NO_LOCALS: &str = "No locals are recorded: they are right only under `mono --interp=-cprop`.";
const NO_SAFE_LOCALS: &str = "No locals are recorded: this build of Mono has no safe way to read them.";

struct Pattern {
    glob: String,
    has_matched: AtomicBool,
}

static PATTERNS: LazyLock<ArcSwap<Vec<Pattern>>> = LazyLock::new(ArcSwap::default);
static WANTS_LOCALS: AtomicBool = AtomicBool::new(false);
/// Whether a context came, or the user was told why none will.
static IS_CONTEXT_SETTLED: AtomicBool = AtomicBool::new(false);

static PLANS: LazyLock<DashMap<MonoMethod, Option<Arc<Plan>>>> = LazyLock::new(DashMap::new);

/// The most bytes of arguments that a future keeps.
const MAX_KEPT: usize = 1000;

thread_local! {
    /// The latest method to begin, unless it has ended, and its arguments as a future has them.
    static LATEST: RefCell<(Option<MonoMethod>, String)> = const { RefCell::new((None, String::new())) };
}

// Every flag here is `Relaxed`: each stands alone, and publishes no other data.

pub fn init(options: &Options) -> Result<(), String> {
    if !ARGUMENTS.require() {
        return Ok(());
    }
    let pattern = |glob: &String| Pattern { glob: glob.clone(), has_matched: false.into() };
    PATTERNS.store(Arc::new(options.args.iter().map(pattern).collect()));
    WANTS_LOCALS.store(options.locals, Ordering::Relaxed);
    if options.locals && keeps_locals() {
        held_frees::install();
    }
    static STARTED: OnceLock<Result<(), String>> = OnceLock::new();
    STARTED.get_or_init(start).clone()
}

pub(super) fn load_contexts() -> Result<(), String> {
    load().and(framework::load())
}

/// False once the runtime has started.
pub(super) fn enable_contexts() -> bool {
    mono_profiler_enable_call_context_introspection() != 0
}

fn start() -> Result<(), String> {
    if !enable_contexts() {
        return Err("option `args`: arguments cannot be recorded once the runtime has started".into());
    }
    calls::observe(Observer { wants, entered, leaving });
    let profiler = Profiler::new();
    // The addresses of its methods, and of instantiations over its types, may be used again.
    profiler.image_unloaded(|_| PLANS.clear());
    profiler.runtime_initialized(|| {
        if lacks_context() {
            IS_CONTEXT_SETTLED.store(true, Ordering::Relaxed);
            report_missing(NO_CONTEXT);
        } else if WANTS_LOCALS.load(Ordering::Relaxed) && !held_frees::is_installed() {
            report_missing(if keeps_locals() { NO_SAFE_LOCALS } else { NO_LOCALS });
        }
    });
    shutdown::before_finish(|_| report_unmatched());
    Ok(())
}

pub(super) fn lacks_context() -> bool {
    // SAFETY: Mono allocates the text for the caller.
    let version = unsafe { take_text(mono_get_runtime_build_info()) };
    let mut numbers = version.split('.').map(|number| number.parse().unwrap_or(0));
    (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0)) >= NO_JIT_CONTEXT_SINCE
        && !precompiled::is_interpreting()
}

/// The JIT, and the interpreter's constant propagation, leave out stores to locals.
fn keeps_locals() -> bool {
    let settings =
        precompiled::COMMAND_LINE.options.iter().rev().find_map(|word| word.strip_prefix("--interp="));
    precompiled::is_interpreting()
        && settings.is_some_and(|list| list.split(',').any(|item| item == "-cprop"))
}

fn report_unmatched() {
    let patterns = PATTERNS.load();
    let (matched, unmatched): (Vec<_>, Vec<_>) =
        patterns.iter().partition(|pattern| pattern.has_matched.load(Ordering::Relaxed));
    for Pattern { glob, .. } in unmatched {
        report_missing(&format!(
            "`args={glob}` matches no method that was compiled and recorded. \
             Names look like `Namespace.Type:Method (int)`; precompiled code needs `mono -O=-aot`."
        ));
    }
    if !matched.is_empty() && !IS_CONTEXT_SETTLED.load(Ordering::Relaxed) {
        report_missing(
            "No arguments are recorded: Mono gave no call context for the matching methods. Try `mono --interp`.",
        );
    }
}

fn wants(method: MonoMethod) -> bool {
    // Wrappers have no token, and their arguments are the runtime's business.
    if mono_method_get_token(method) == 0 {
        return false;
    }
    let (name, image) =
        (method_name(method), image_name(mono_class_get_image(mono_method_get_class(method))));
    let patterns = PATTERNS.load();
    let matching = patterns.iter().filter(|pattern| Filter::matches(&pattern.glob, &name, &image));
    let recorded = matching.filter(|_| filter_allows(&name, &image));
    recorded.inspect(|pattern| pattern.has_matched.store(true, Ordering::Relaxed)).count() > 0
}

fn plan(method: MonoMethod) -> Option<Arc<Plan>> {
    if let Some(known) = PLANS.get(&method) {
        return known.clone();
    }
    IS_CONTEXT_SETTLED.store(true, Ordering::Relaxed);
    // Another profiler may have asked for the context of a method that is none of ours.
    let plan = wants(method).then(|| Plan::new(method, held_frees::is_installed())).flatten().map(Arc::new);
    PLANS.insert(method, plan.clone());
    plan
}

fn entered(method: MonoMethod, context: MonoCallContext) {
    if let Some(plan) = plan(method) {
        let mut kept = String::new();
        record(&plan.at_entry, context, |name, value| {
            if kept.len() + name.len() + value.len() < MAX_KEPT {
                kept.extend([name, "\0", value, "\0"]);
            }
        });
        _ = LATEST.try_with(|latest| latest.replace((Some(method), kept)));
    }
}

fn leaving(method: MonoMethod, context: MonoCallContext) {
    if let Some(plan) = plan(method) {
        record(&plan.at_exit, context, |_, _| {});
        _ = LATEST.try_with(RefCell::take);
    }
}

/// The arguments of the async method that has just begun, if `step` is of its state machine.
pub(super) fn take_arguments(step: MonoMethod) -> String {
    // SAFETY: the names live as long as the methods.
    let is_its_step = |method| unsafe {
        let machine = text(mono_class_get_name(mono_method_get_class(step)));
        machine.starts_with(&format!("<{}>", text(mono_method_get_name(method))))
    };
    let is_wanted = LATEST.try_with(|latest| latest.borrow().0).ok().flatten().is_some_and(is_its_step);
    if is_wanted { LATEST.take().1 } else { String::new() }
}

fn record(
    variables: &[(ArgumentRole, Variable)],
    context: MonoCallContext,
    mut keep: impl FnMut(&str, &str),
) {
    if !calls_on() {
        return;
    }
    let mut value = String::new();
    for (role, variable) in variables {
        value.clear();
        render::variable(&mut value, variable, context);
        keep(&variable.name, &value);
        if let Some(guard) = guard() {
            guard.emit(&Event::Argument { role: *role, name: &variable.name, value: &value });
        }
    }
}
