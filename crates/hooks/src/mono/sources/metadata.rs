//! Images, assemblies, domains, contexts, classes and vtables, as they come and go.

use std::ffi::{c_char, c_int};
use std::sync::{Mutex, MutexGuard, PoisonError};

use ringtrace_trace::ManagedEvent;

use crate::mono::api::*;
use crate::mono::common::events::{self, Events};
use crate::mono::common::feature::Feature;
use crate::mono::common::runtime::{self, PROFILER};
use crate::mono::common::{fields, names, shutdown};

handles!(MonoAssemblyName);

mono_api! {
    fn load_assemblies;
    safe fn mono_assembly_get_image_internal(assembly: MonoAssembly) -> MonoImage;
    safe fn mono_assembly_get_name_internal(assembly: MonoAssembly) -> MonoAssemblyName;
    safe fn mono_stringify_assembly_name(name: MonoAssemblyName) -> *mut c_char;
}

mono_api! {
    fn load_contexts;
    safe fn mono_context_get_domain_id(context: MonoAppContext) -> c_int;
    safe fn mono_context_get_id(context: MonoAppContext) -> c_int;
}

mono_api! {
    fn load_vtables;
    safe fn mono_vtable_domain_internal(vtable: MonoVTable) -> MonoDomain;
}

mono_api! {
    fn load_aot_id;
    safe fn mono_runtime_get_aotid() -> *mut c_char;
}

static ASSEMBLIES: Feature = Feature::new("Loads of assemblies", &[load_assemblies]);
static CONTEXTS: Feature = Feature::new("Remoting contexts", &[load_contexts]);
pub static VTABLES: Feature = Feature::new("Loads of vtables", &[load_vtables]);
pub static AOT_ID: Feature = Feature::new("AOT ids", &[load_aot_id]);

pub fn install(events: Events) {
    if events.has_any(Events::METADATA) {
        PROFILER.image_loaded(|loaded| image(loaded, false));
        PROFILER.image_unloading(|unloading| image(unloading, true));
        if ASSEMBLIES.require() {
            PROFILER.assembly_loaded(|loaded| assembly(loaded, false));
            PROFILER.assembly_unloading(|unloading| assembly(unloading, true));
        }
        if CONTEXTS.require() {
            PROFILER.context_loaded(|loaded| context(loaded, false));
            PROFILER.context_unloaded(|unloaded| context(unloaded, true));
        }
        PROFILER.domain_loaded(|domain| {
            events::emit(ManagedEvent::Domain { is_unload: false, domain: id(domain) })
        });
        PROFILER.domain_name(|domain, name| {
            // SAFETY: Mono passes null or a string.
            let name = unsafe { text(name) };
            events::emit(ManagedEvent::DomainNamed { domain: id(domain), name: events::clipped(&name) });
        });
    }
    if events.has_any(Events::CLASSES) {
        PROFILER.class_loading(|_| loads().under_way += 1);
        PROFILER.class_failed(|_| class_done(None));
        PROFILER.class_loaded(|class| class_done(Some(class)));
    }
    if events.has_any(Events::CLASSES | Events::FIELDS) {
        PROFILER.vtable_loaded(vtable_loaded);
    }
}

fn id(domain: MonoDomain) -> u64 {
    mono_domain_get_id(domain) as u64
}

pub fn domain_unloading(domain: MonoDomain) {
    Events::METADATA.emit(ManagedEvent::Domain { is_unload: true, domain: id(domain) });
}

fn image(image: MonoImage, is_unload: bool) {
    if shutdown::has_ended() {
        return;
    }
    if is_unload {
        // The waiting classes may be its own. One that another thread is still building goes unannounced.
        announce_classes();
        loads().waiting.clear();
    }
    events::emit(ManagedEvent::Image { image: names::image_id(image), is_unload });
}

fn assembly(assembly: MonoAssembly, is_unload: bool) {
    if shutdown::has_ended() {
        return;
    }
    // SAFETY: Mono hands the string over.
    let name = unsafe { take_text(mono_stringify_assembly_name(mono_assembly_get_name_internal(assembly))) };
    let image = names::image_id(mono_assembly_get_image_internal(assembly));
    let (assembly, name) = (assembly.address() as u64, events::clipped(&name));
    events::emit(ManagedEvent::Assembly { image, is_unload, assembly, name });
}

fn context(context: MonoAppContext, is_unload: bool) {
    let domain = mono_context_get_domain_id(context) as u64;
    events::emit(ManagedEvent::Context { is_unload, context: mono_context_get_id(context) as u64, domain });
}

/// Classes are loaded inside one another: `Base<A>` is done while `A : Base<A>` does not yet know
/// where it is nested. So they are named only when no load is under way.
struct ClassLoads {
    under_way: usize,
    waiting: Vec<MonoClass>,
}

fn loads() -> MutexGuard<'static, ClassLoads> {
    static LOADS: Mutex<ClassLoads> = Mutex::new(ClassLoads { under_way: 0, waiting: Vec::new() });
    LOADS.lock().unwrap_or_else(PoisonError::into_inner)
}

fn class_done(class: Option<MonoClass>) {
    let mut loads = loads();
    loads.under_way = loads.under_way.saturating_sub(1);
    loads.waiting.extend(class);
    drop(loads);
    announce_classes();
}

/// Records the classes that wait to be named, if they can be.
pub fn announce_classes() {
    let mut loads = loads();
    // Until the runtime is ready, a name may mention a primitive type that has no class yet.
    if loads.under_way == 0 && runtime::is_ready() {
        let waiting = std::mem::take(&mut loads.waiting);
        drop(loads);
        for class in waiting {
            events::emit(ManagedEvent::ClassLoaded { class: names::class_id(class) });
        }
    }
}

fn vtable_loaded(vtable: MonoVTable) {
    // A heap snapshot cannot name classes while the world is stopped, so it relies on this.
    let class = names::object_class_id(mono_vtable_class(vtable));
    if Events::CLASSES.is_on() && VTABLES.require() {
        let domain = id(mono_vtable_domain_internal(vtable));
        events::emit(ManagedEvent::VtableLoaded { class, domain, address: vtable.address() as u64 });
    }
    if Events::FIELDS.is_on() {
        fields::name_statics(vtable);
    }
}

pub fn on_end() {
    if Events::CLASSES.is_on() && AOT_ID.require() {
        // SAFETY: Mono hands the string over.
        let id = unsafe { take_text(mono_runtime_get_aotid()) };
        if !id.is_empty() {
            events::emit(ManagedEvent::AotId { id: events::clipped(&id) });
        }
    }
}
