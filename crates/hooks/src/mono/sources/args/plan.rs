//! Which variables of a method are recorded as it begins, and which as it ends.

use std::ffi::{c_char, c_int, c_void};
use std::ptr::{null, null_mut};

use ringtrace_trace::ArgumentRole;

use super::frame::Source;
use super::shape::Shape;
use crate::mono::api::*;

handles!(MonoMethodHeader);

/// `MonoDebugLocalVar`.
#[repr(C)]
struct LocalName {
    name: *const c_char,
    index: u32,
    block: *const c_void,
}

/// The start of `MonoDebugLocalsInfo`.
#[repr(C)]
pub(super) struct LocalNames {
    count: u32,
    names: *const LocalName,
}

mono_api! {
    pub(super) fn load;
    safe fn mono_signature_is_instance(signature: MonoSignature) -> c_int;
    safe fn mono_signature_param_is_out(signature: MonoSignature, index: u32) -> c_int;
    safe fn mono_signature_get_return_type(signature: MonoSignature) -> MonoType;
    unsafe fn mono_signature_get_params(signature: MonoSignature, cursor: *mut *mut c_void) -> Option<MonoType>;
    unsafe fn mono_method_get_param_names(method: MonoMethod, names: *mut *const c_char);
    safe fn mono_method_get_header(method: MonoMethod) -> Option<MonoMethodHeader>;
    unsafe fn mono_method_header_get_locals(
        header: MonoMethodHeader,
        count: *mut u32,
        are_zeroed: *mut c_int,
    ) -> *const MonoType;
    unsafe fn mono_metadata_free_mh(header: MonoMethodHeader);
    safe fn mono_debug_lookup_locals(method: MonoMethod) -> *mut LocalNames;
    unsafe fn mono_debug_free_locals(names: *mut LocalNames);
}

/// The most characters that are kept of a variable's name.
const MAX_NAME: usize = 200;

pub(super) struct Variable {
    pub(super) name: String,
    pub(super) source: Source,
    pub(super) shape: Shape,
}

#[derive(Default)]
pub(super) struct Plan {
    pub(super) at_entry: Vec<(ArgumentRole, Variable)>,
    pub(super) at_exit: Vec<(ArgumentRole, Variable)>,
}

fn variable(name: &str, source: Source, shape: Shape) -> Variable {
    Variable { name: name.chars().take(MAX_NAME).collect(), source, shape }
}

impl Plan {
    pub(super) fn new(method: MonoMethod, with_locals: bool) -> Option<Self> {
        let (signature, mut plan) = (mono_method_signature(method)?, Self::default());
        if mono_signature_is_instance(signature) != 0 {
            let shape = Shape::of_receiver(mono_method_get_class(method));
            // SAFETY: the name lives as long as the method.
            let is_constructor = unsafe { text(mono_method_get_name(method)) } == ".ctor";
            // A struct holds nothing yet as its constructor begins.
            let is_filled_later = is_constructor && matches!(shape, Shape::Reference(_));
            let list = if is_filled_later { &mut plan.at_exit } else { &mut plan.at_entry };
            list.push((ArgumentRole::This, variable("this", Source::This, shape)));
        }

        let mut names = vec![null(); mono_signature_get_param_count(signature) as usize];
        // SAFETY: there is room for a name for each parameter.
        unsafe { mono_method_get_param_names(method, names.as_mut_ptr()) };
        let mut cursor = null_mut();
        for (index, name) in (0..).zip(names) {
            // SAFETY: only Mono changes the cursor, and the names live as long as the method.
            let (of, name) = unsafe { (mono_signature_get_params(signature, &raw mut cursor)?, text(name)) };
            let source = Source::Argument(index);
            let shape = Shape::of(of)?;
            let is_reference = matches!(shape, Shape::Reference(_));
            // What an `out` parameter points to may be anything at first.
            if !is_reference || mono_signature_param_is_out(signature, index) == 0 {
                plan.at_entry.push((ArgumentRole::Parameter, variable(&name, source, shape)));
            }
            if is_reference {
                plan.at_exit.push((ArgumentRole::Result, variable(&name, source, Shape::of(of)?)));
            }
        }

        if let Some(shape) = Shape::of(mono_signature_get_return_type(signature)) {
            plan.at_exit.push((ArgumentRole::Result, variable("", Source::Result, shape)));
        }
        if with_locals {
            plan.at_exit.extend(locals(method).into_iter().map(|local| (ArgumentRole::Local, local)));
        }
        Some(plan)
    }
}

/// The locals that the symbols name, or without symbols all of them.
fn locals(method: MonoMethod) -> Vec<Variable> {
    let Some(header) = mono_method_get_header(method) else { return Vec::new() };
    let (mut count, mut are_zeroed) = (0, 0);
    // SAFETY: both results have a place to go.
    let types = unsafe { mono_method_header_get_locals(header, &raw mut count, &raw mut are_zeroed) };
    let names = local_names(method)
        .unwrap_or_else(|| (0..count).map(|index| (index, format!("V_{index}"))).collect());
    let local = |(index, name): (u32, String)| {
        // SAFETY: the header has `count` types.
        let shape = Shape::of((index < count).then(|| unsafe { *types.add(index as usize) })?)?;
        // One that is never assigned would otherwise hold whatever was on the stack.
        Some(variable(&name, if are_zeroed == 0 { Source::Unavailable } else { Source::Local(index) }, shape))
    };
    let locals = names.into_iter().filter_map(local).collect();
    // SAFETY: the header is ours, and shapes keep nothing of it.
    unsafe { mono_metadata_free_mh(header) };
    locals
}

fn local_names(method: MonoMethod) -> Option<Vec<(u32, String)>> {
    let info = mono_debug_lookup_locals(method);
    // SAFETY: Mono gives null, or that many names, which are ours to read and free.
    unsafe {
        let LocalNames { count, names } = *info.as_ref()?;
        let locals = (0..count as usize).map(|index| &*names.add(index));
        let names = locals.map(|local| (local.index, text(local.name))).collect();
        mono_debug_free_locals(info);
        Some(names)
    }
}
