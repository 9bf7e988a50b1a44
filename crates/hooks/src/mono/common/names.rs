//! Names and ids of images, classes and methods.
//!
//! Naming calls into Mono, takes locks and allocates: it is for attached threads in ordinary
//! callbacks, and never for a stopped world or a signal handler.

use std::ffi::{c_char, c_int};
use std::hash::BuildHasher;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};

use dashmap::DashMap;
use ringtrace::unstable::define::{
    forget_image, forget_method, intern_class, intern_image, intern_instance, intern_method, interned_image,
};
use ringtrace_trace::{Class, ClassId, Image, ImageId, InstanceId, Method, MethodId, MethodKind};
use rustc_hash::FxBuildHasher;

use super::events::Events;
use super::{fields, shutdown};
use crate::mono::api::*;

mono_api! {
    pub fn load;
    safe fn mono_class_get_context(class: MonoClass) -> Option<&'static GenericContext>;
    safe fn mono_get_method(image: MonoImage, token: u32, class: Option<MonoClass>) -> Option<MonoMethod>;
    safe fn mono_method_get_context(method: MonoMethod) -> Option<&'static GenericContext>;
    safe fn mono_signature_full_name(signature: MonoSignature) -> *mut c_char;
}

/// Generic arguments nested deeper than this are left to the name alone.
const MAX_NESTING: usize = 32;
/// The AOT compiler's limit on the path of a nested type.
const MAX_AOT_PATH: usize = 1023;

/// Mono's `MonoTypeEnum` for types that are made of another: pointers and both kinds of array.
const COMPOUND_TYPES: [c_int; 3] = [0x0f, 0x14, 0x1d];
/// Type variables of classes and of methods, and function pointers.
const NAMELESS_TYPES: [c_int; 3] = [0x13, 0x1e, 0x1b];

// Relaxed: only init writes it, before there are other threads.
static SPELLS_OUT: AtomicBool = AtomicBool::new(false);

/// Has classes and methods defined under their full names, which cost as much as all the rest of a
/// definition. Only an AOT profile can do without. Only during init.
pub fn spell_out() {
    SPELLS_OUT.store(true, Ordering::Relaxed);
}

#[repr(C)]
pub struct GenericContext {
    of_class: *const GenericArguments,
    of_method: *const GenericArguments,
}

/// Mono's `MonoGenericInst`.
#[repr(C)]
struct GenericArguments {
    id: u32,
    /// The count in the low 22 bits, then whether any of them holds a type variable.
    shape: u32,
    types: [MonoType; 0],
}

#[derive(Clone, Copy, Default)]
struct Arguments {
    types: &'static [MonoType],
    has_variables: bool,
}

impl GenericContext {
    fn arguments(raw: *const GenericArguments) -> Arguments {
        if raw.is_null() {
            return Arguments::default();
        }
        // SAFETY: Mono's instance is followed by that many types, and outlives what it instantiates.
        unsafe {
            let (shape, types) = ((*raw).shape, (&raw const (*raw).types).cast());
            let types = std::slice::from_raw_parts(types, (shape & ((1 << 22) - 1)) as usize);
            Arguments { types, has_variables: shape >> 22 & 1 != 0 }
        }
    }
}

fn class_arguments(class: MonoClass) -> Arguments {
    mono_class_get_context(class)
        .map(|context| GenericContext::arguments(context.of_class))
        .unwrap_or_default()
}

fn method_arguments(method: MonoMethod) -> Arguments {
    let context = mono_method_get_context(method);
    context.map(|context| GenericContext::arguments(context.of_method)).unwrap_or_default()
}

pub fn image_id(image: MonoImage) -> ImageId {
    static PROGRAM: LazyLock<Option<PathBuf>> =
        LazyLock::new(|| Path::new(precompiled::COMMAND_LINE.program.as_ref()?).canonicalize().ok());
    intern_image(image.address() as u64, || {
        let mut entry = Image::default();
        entry.name = image_name(image);
        entry.is_dynamic = mono_image_is_dynamic(image) != 0;
        // SAFETY: both are null or strings that the image keeps.
        unsafe {
            entry.path = text(mono_image_get_filename(image));
            entry.build_id = text(mono_image_get_guid(image));
        }
        entry.is_main = PROGRAM.is_some() && *PROGRAM == Path::new(&entry.path).canonicalize().ok();
        entry
    })
}

pub fn class_id(class: MonoClass) -> ClassId {
    nested_class_id(class, 0)
}

fn nested_class_id(class: MonoClass, depth: usize) -> ClassId {
    intern_class(class.address() as u64, || describe_class(class, depth))
}

/// The key of a class as the type of objects. A class may be named while it is still being laid
/// out, and a definition never changes, so one with fields needs a key of its own.
#[inline]
pub fn object_class_key(class: MonoClass) -> u64 {
    class.address() as u64 | u64::from(Events::FIELDS.is_on())
}

/// The id of a class that has objects, or is ready to.
pub fn object_class_id(class: MonoClass) -> ClassId {
    intern_class(object_class_key(class), || {
        let mut entry = describe_class(class, 0);
        if Events::FIELDS.is_on() {
            entry.fields = fields::of_instances(class);
        }
        entry
    })
}

/// Classes that are known to be interned, by a hash of their address. Threads that allocate the
/// same class would otherwise contend for one of the interner's locks.
static SEEN_CLASSES: [AtomicUsize; 4096] = [const { AtomicUsize::new(0) }; _];

/// Interns an object's class if need be, and gives its key.
#[inline]
pub fn interned_object_class(class: MonoClass) -> u64 {
    let slot = &SEEN_CLASSES[class.address().wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 52];
    // Acquire pairs with the store below, which comes after the definition is published.
    if slot.load(Ordering::Acquire) != class.address() {
        object_class_id(class);
        slot.store(class.address(), Ordering::Release);
    }
    object_class_key(class)
}

fn type_code(class: MonoClass) -> c_int {
    mono_type_get_type(mono_class_get_type(class))
}

fn describe_class(class: MonoClass, depth: usize) -> Class {
    let mut entry = Class::default();
    entry.image = image_id(mono_class_get_image(class));
    if depth < MAX_NESTING {
        // An array goes when an argument of its element type is unloaded, so it takes those over.
        let mut element = class;
        while COMPOUND_TYPES.contains(&type_code(element)) {
            element = mono_class_get_element_class(element);
        }
        entry.instance = instance_id(class_arguments(element), depth + 1);
        entry.aot_name = aot_class_name(class).unwrap_or_default();
    }
    entry.name = if SPELLS_OUT.load(Ordering::Relaxed) { class_name(class) } else { entry.aot_name.clone() };
    entry
}

fn instance_id(arguments: Arguments, depth: usize) -> InstanceId {
    let classes = arguments.types.iter().map(|&of| nested_class_id(mono_class_from_mono_type(of), depth));
    let classes: Vec<_> = classes.collect();
    if classes.is_empty() { InstanceId::NONE } else { intern_instance(&classes) }
}

/// The outermost type's namespace, a dot, and the chain of nested names.
fn aot_class_name(class: MonoClass) -> Option<String> {
    let code = type_code(class);
    let is_dynamic = mono_image_is_dynamic(mono_class_get_image(class)) != 0;
    if is_dynamic || COMPOUND_TYPES.contains(&code) || NAMELESS_TYPES.contains(&code) {
        return None;
    }
    let chain: Vec<_> =
        std::iter::successors(Some(class), |&inner| mono_class_get_nesting_type(inner)).collect();
    // SAFETY: names are strings that the class keeps.
    let names: Vec<_> = chain.iter().rev().map(|&link| unsafe { text(mono_class_get_name(link)) }).collect();
    // SAFETY: so is the namespace.
    let namespace = unsafe { text(mono_class_get_namespace(*chain.last()?)) };
    let path = names.join("/");
    // The AOT compiler cuts at the last dot.
    (!path.contains('.') && path.len() <= MAX_AOT_PATH).then(|| format!("{namespace}.{path}"))
}

/// How many images have been unloaded.
static UNLOADS: AtomicU64 = AtomicU64::new(0);

/// Wrappers and shared generic code can go with an image that their definition does not mention,
/// and another method may then get the address. For each: the hash of its name, and the count of
/// unloads at which that was last found to be right.
static UNTETHERED: LazyLock<DashMap<usize, (u64, u64), FxBuildHasher>> = LazyLock::new(DashMap::default);

/// Interns the method, so that its address can stand for it in events.
pub fn method_id(method: MonoMethod) -> MethodId {
    let key = method.address();
    // Relaxed: Mono's allocator orders an unload before any reuse of its memory.
    let unloads = UNLOADS.load(Ordering::Relaxed);
    if unloads > 0
        && let Some((hash, checked)) = UNTETHERED.get(&key).map(|entry| *entry)
        && checked != unloads
    {
        if hash == FxBuildHasher.hash_one(method_name(method)) {
            UNTETHERED.insert(key, (hash, unloads));
        } else {
            forget_method(key as u64);
            UNTETHERED.remove(&key);
        }
    }
    intern_method(key as u64, || describe_method(method, unloads))
}

fn describe_method(method: MonoMethod, unloads: u64) -> Method {
    let mut entry = Method::default();
    let class = mono_method_get_class(method);
    let (image, token) = (mono_class_get_image(class), mono_method_get_token(method));
    entry.image = image_id(image);

    let is_shared = class_arguments(class).has_variables || method_arguments(method).has_variables;
    entry.name = if SPELLS_OUT.load(Ordering::Relaxed) || token == 0 || is_shared {
        method_name(method)
    } else {
        // SAFETY: the method keeps its name.
        unsafe { text(mono_method_get_name(method)) }
    };
    let is_wrapper = entry.name.starts_with("(wrapper ");
    entry.kind = if is_wrapper { MethodKind::Wrapper } else { MethodKind::Managed };
    if is_wrapper || is_shared {
        UNTETHERED.insert(method.address(), (FxBuildHasher.hash_one(&entry.name), unloads));
    }
    let is_in_metadata = !is_wrapper && token != 0 && mono_image_is_dynamic(image) == 0;
    // One body serves every instantiation over reference types; only its definition has a name.
    let definition = (is_shared && is_in_metadata).then(|| mono_get_method(image, token, None));
    let subject = definition.flatten().unwrap_or(method);
    entry.class = class_id(mono_method_get_class(subject));
    entry.instance = instance_id(method_arguments(subject), 0);
    (entry.file, entry.line) =
        is_in_metadata.then(|| super::lines::start_of(subject)).flatten().unwrap_or_default();

    // Asking for a signature that cannot be loaded would print a warning.
    if is_in_metadata
        && !entry.name.contains("<unable to load signature>")
        && let Some(signature) = mono_method_signature(subject)
    {
        entry.parameter_count = mono_signature_get_param_count(signature);
        // SAFETY: the method keeps its name, and Mono hands the signature's text over.
        unsafe {
            entry.aot_name = text(mono_method_get_name(subject));
            entry.aot_signature = take_text(mono_signature_full_name(signature));
        }
    }
    entry
}

/// Drops the addresses that an unloaded image leaves free for reuse.
pub fn forget(image: MonoImage) {
    if let Some(id) = interned_image(image.address() as u64).filter(|_| !shutdown::has_ended()) {
        // Relaxed: see `method_id`.
        UNLOADS.fetch_add(1, Ordering::Relaxed);
        SEEN_CLASSES.iter().for_each(|slot| slot.store(0, Ordering::Relaxed));
        forget_image(id);
    }
}
