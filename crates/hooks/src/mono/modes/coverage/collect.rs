//! Chooses the methods that get counters, and reads those before Mono loses them.
//!
//! Mono is never called while the state is locked: its callbacks nest, and come under its own locks.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::c_int;
use std::sync::{LazyLock, Mutex, MutexGuard, OnceLock, PoisonError};

use ringtrace::unstable::os::warn;
use rustc_hash::FxHashMap;

use super::data::{Assembly, Method, Statement};
use super::filter::ClassFilter;
use super::metadata;
use crate::mono::api::framework::{image_file, is_framework};
use crate::mono::api::profiler::Profiler;
use crate::mono::api::*;
use crate::mono::common::bodies;

mono_api! {
    fn load;
    safe fn mono_profiler_enable_coverage() -> c_int;
    safe fn mono_assembly_get_image(assembly: MonoAssembly) -> MonoImage;
}

/// An assembly's name and module version id, which stay the same when it is loaded again.
type AssemblyKey = (String, String);

/// A loaded image whose methods may be covered.
#[derive(Clone)]
struct Covered {
    key: AssemblyKey,
    /// The domain that loaded it first, and so keeps it alive. Cleared once its methods are listed.
    unlisted_in: Option<Option<MonoDomain>>,
}

/// The latest compiled copy of a method. Mono can read the counters of no other.
struct Compiled {
    key: AssemblyKey,
    domain: Option<MonoDomain>,
}

#[derive(Default)]
struct State {
    assemblies: BTreeMap<AssemblyKey, Assembly>,
    images: FxHashMap<MonoImage, Option<Covered>>,
    compiled: FxHashMap<MonoMethod, Compiled>,
    /// `[assembly]Class` of every class that the filter was asked about.
    classes_seen: BTreeSet<String>,
    /// Methods that were compiled in a second domain while the first could still run them.
    shadowed: usize,
    unloadable: usize,
    is_finished: bool,
}

struct Settings {
    profiler: Profiler,
    filter: ClassFilter,
}

static SETTINGS: OnceLock<Settings> = OnceLock::new();

thread_local! {
    /// The image and token of the method that the JIT has just begun on.
    static COMPILING: Cell<Option<(MonoImage, u32)>> = const { Cell::new(None) };
}

fn state() -> MutexGuard<'static, State> {
    static STATE: LazyLock<Mutex<State>> = LazyLock::new(Mutex::default);
    STATE.lock().unwrap_or_else(PoisonError::into_inner)
}

fn settings() -> &'static Settings {
    SETTINGS.get().expect("callbacks are set after the settings")
}

pub(super) fn start(filter: ClassFilter) -> Result<(), String> {
    load().and(metadata::load().and(bodies::load())).and(framework::load())?;
    if mono_profiler_enable_coverage() == 0 {
        return Err("coverage cannot begin once the runtime has started".into());
    }
    let profiler = SETTINGS.get_or_init(|| Settings { profiler: Profiler::new(), filter }).profiler;
    profiler.assembly_loaded(|assembly| drop(covered_image(mono_assembly_get_image(assembly))));
    profiler.image_unloading(|image| drop(state().images.remove(&image)));
    profiler.jit_begin(|method| COMPILING.set(Some(identity(method))));
    profiler.coverage_filter(wants);
    profiler.domain_unloading(|domain| {
        if !state().is_finished {
            read_counters(|owner| owner == Some(domain));
            list_images(|owner| owner == Some(domain));
        }
    });
    profiler.runtime_shutdown_begin(list_all_images);
    Ok(())
}

/// What all instantiations of a method have in common.
fn identity(method: MonoMethod) -> (MonoImage, u32) {
    (mono_class_get_image(mono_method_get_class(method)), mono_method_get_token(method))
}

fn covered_image(image: MonoImage) -> Option<AssemblyKey> {
    match &*state() {
        State { is_finished: true, .. } => return None,
        State { images, .. } => {
            if let Some(known) = images.get(&image) {
                return Some(known.as_ref()?.key.clone());
            }
        }
    }
    let name = image_name(image);
    if mono_image_is_dynamic(image) != 0 || is_framework(image) && !settings().filter.names(&name) {
        state().images.insert(image, None);
        return None;
    }
    // SAFETY: the id lives as long as the image.
    let guid = unsafe { text(mono_image_get_guid(image)) };
    let key = (name.clone(), guid.clone());
    let assembly = Assembly { name, guid, file: image_file(image), methods: BTreeMap::new() };
    let covered = Covered { key: key.clone(), unlisted_in: Some(mono_domain_get()) };
    let mut state = state();
    state.assemblies.entry(key.clone()).or_insert(assembly);
    state.images.entry(image).or_insert(Some(covered));
    Some(key)
}

/// Mono asks this as it compiles a method, and also before it inlines one.
fn wants(method: MonoMethod) -> bool {
    let (image, token) = identity(method);
    let Some(key) = covered_image(image).filter(|_| metadata::has_body(image, token)) else { return false };
    if !is_known(&key, token) && !metadata::definition(image, token).is_some_and(|open| admit(&key, open)) {
        return false;
    }
    if COMPILING.get() == Some((image, token)) {
        COMPILING.set(None);
        let domain = mono_domain_get();
        let replaced = state().compiled.insert(method, Compiled { key, domain });
        // Fresh counters are about to take the place of these.
        if let Some(replaced) = replaced {
            state().shadowed += usize::from(replaced.domain != domain);
            add_counts(method, &replaced.key);
        }
    }
    true
}

fn is_known(key: &AssemblyKey, token: u32) -> bool {
    state().assemblies.get(key).is_some_and(|assembly| assembly.methods.contains_key(&token))
}

/// Adds a method to the report, if the filter lets it in.
fn admit(key: &AssemblyKey, definition: MonoMethod) -> bool {
    let class = metadata::class_of(definition);
    state().classes_seen.insert(format!("[{}]{class}", key.0));
    if !settings().filter.allows(&key.0, &class) {
        return false;
    }
    let (token, method) = (mono_method_get_token(definition), metadata::describe(definition, class));
    state().assemblies.entry(key.clone()).or_default().methods.entry(token).or_insert(method);
    true
}

fn update(key: &AssemblyKey, token: u32, change: impl FnOnce(&mut Method)) {
    state().assemblies.get_mut(key).and_then(|assembly| assembly.methods.get_mut(&token)).map(change);
}

fn add_counts(method: MonoMethod, key: &AssemblyKey) {
    let statements = metadata::statements(settings().profiler, method);
    update(key, mono_method_get_token(method), |method| method.add_counts(statements));
}

/// Reads the counters of the code in the domains that `is_going` picks.
fn read_counters(is_going: impl Fn(Option<MonoDomain>) -> bool) {
    let compiled: Vec<_> = state().compiled.extract_if(|_, compiled| is_going(compiled.domain)).collect();
    for (method, compiled) in compiled {
        add_counts(method, &compiled.key);
    }
}

/// Listing loads classes, which can run managed code. So it must come before the runtime shuts down.
pub(super) fn list_all_images() {
    list_images(|_| true);
}

fn list_images(is_going: impl Fn(Option<MonoDomain>) -> bool) {
    let mut unlisted = Vec::new();
    for (&image, covered) in &mut state().images {
        if let Some(covered) = covered
            && covered.unlisted_in.take_if(|domain| is_going(*domain)).is_some()
        {
            unlisted.push((image, covered.key.clone()));
        }
    }
    for (image, key) in unlisted {
        list_other_methods(image, &key);
    }
}

/// Adds the methods that have not been compiled, with the statements that their symbols list.
fn list_other_methods(image: MonoImage, key: &AssemblyKey) {
    for token in bodies::method_tokens(image) {
        let Some(definition) = metadata::definition(image, token) else {
            state().unloadable += 1;
            continue;
        };
        let mut was_compiled = false;
        update(key, token, |method| was_compiled = method.was_compiled);
        if !was_compiled && admit(key, definition) && metadata::has_body(image, token) {
            let statements = metadata::statements(settings().profiler, definition).into_iter();
            let unrun = statements.map(|(offset, statement)| (offset, Statement { count: 0, ..statement }));
            update(key, token, |method| {
                if !method.was_compiled {
                    method.statements = unrun.collect();
                }
            });
        }
    }
}

/// Reads what is left, says what is missing, and gives every assembly with a covered method.
pub(super) fn finish() -> Vec<Assembly> {
    state().is_finished = true;
    read_counters(|_| true);
    let state = std::mem::replace(&mut *state(), State { is_finished: true, ..State::default() });
    let assemblies: Vec<_> =
        state.assemblies.into_values().filter(|assembly| !assembly.methods.is_empty()).collect();

    for piece in settings().filter.unmatched(&Vec::from_iter(state.classes_seen)) {
        warn(format_args!(
            "coverage: the filter line `+{piece}` matches no `[assembly]Class` that was loaded"
        ));
    }
    if !assemblies.iter().flat_map(|assembly| assembly.methods.values()).any(Method::has_run) {
        warn(if precompiled::is_interpreting() {
            "coverage: no statement was counted; Mono's interpreter has no counters, so run without `--interp`"
        } else {
            "coverage: no covered method ran; an assembly of Mono's own needs a filter line `+[NAME]`"
        });
    }
    for Assembly { name, methods, .. } in &assemblies {
        let has_statements = methods.values().any(|method| !method.statements.is_empty());
        if has_statements && methods.values().all(|method| method.placed_statements().next().is_none()) {
            warn(format_args!(
                "coverage: `{name}` has no symbols, so it has no lines; compile it with `-debug`"
            ));
        }
    }
    if state.shadowed > 0 {
        warn(format_args!(
            "coverage: {} methods were compiled in several domains at once; \
             Mono counts only the latest copy, so their counts may be too low",
            state.shadowed
        ));
    }
    if state.unloadable > 0 {
        warn(format_args!(
            "coverage: methods are left out, since their classes do not load: {}",
            state.unloadable
        ));
    }
    assemblies
}
