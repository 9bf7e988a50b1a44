//! The names of the fields that hold references, so that a path through the heap can be read.

use std::ffi::{c_int, c_void};

use ringtrace_trace::{Field, ManagedEvent};

use super::events;
use super::feature::Feature;
use crate::mono::api::*;

mono_api! {
    fn load;
    safe fn mono_type_is_reference(of: MonoType) -> c_int;
    safe fn mono_type_is_struct(of: MonoType) -> c_int;
    safe fn mono_vtable_get_static_field_data(vtable: MonoVTable) -> *mut c_void;
}

pub static NAMES: Feature = Feature::new("The names of fields", &[load]);

const STATIC: u32 = 0x10;
/// Constants, and fields whose data lies in the image.
const WITHOUT_SLOT: u32 = 0x40 | 0x100;
/// The offset of a thread-static or context-static field.
const ELSEWHERE: u32 = u32::MAX;
/// The offsets of a struct's fields count the header that it would have if it were boxed.
const OBJECT_HEADER: u32 = 2 * usize::BITS / 8;
/// The most fields, with those of embedded structs, that are looked at for one class.
const MAX_FIELDS: usize = 4096;

fn of_each_instance(class: MonoClass) -> impl Iterator<Item = MonoField> {
    declared_fields(class).filter(|&field| mono_field_get_flags(field) & STATIC == 0)
}

/// The references among `fields`. One inside a struct is named `outer.inner`.
fn references(fields: impl Iterator<Item = MonoField>) -> Vec<Field> {
    let mut found = Vec::new();
    let mut waiting: Vec<_> = fields.map(|field| (field, 0u32, String::new())).collect();
    for _ in 0..MAX_FIELDS {
        let Some((field, base, prefix)) = waiting.pop() else { break };
        let Some(of) = mono_field_get_type(field) else { continue };
        let offset = base.wrapping_add(mono_field_get_offset(field));
        // SAFETY: the field keeps its name.
        let name = || prefix + &unsafe { text(mono_field_get_name(field)) };
        if mono_type_is_reference(of) != 0 {
            let mut entry = Field::default();
            (entry.offset, entry.name) = (offset, name());
            found.push(entry);
        } else if mono_type_is_struct(of) != 0 {
            let (base, prefix) = (offset.wrapping_sub(OBJECT_HEADER), name() + ".");
            let inner = of_each_instance(mono_class_from_mono_type(of));
            waiting.extend(inner.map(|field| (field, base, prefix.clone())));
        }
    }
    found.sort_by_key(|field| field.offset);
    found
}

/// The references in an object of `class`, inherited ones included.
pub fn of_instances(class: MonoClass) -> Vec<Field> {
    if !NAMES.require() {
        return Vec::new();
    }
    references(
        std::iter::successors(Some(class), |&class| mono_class_get_parent(class)).flat_map(of_each_instance),
    )
}

/// Records where the static references of a class lie in one domain.
pub fn name_statics(vtable: MonoVTable) {
    let data = if NAMES.require() { mono_vtable_get_static_field_data(vtable) as u64 } else { 0 };
    if data == 0 {
        return;
    }
    let class = mono_vtable_class(vtable);
    let statics = references(declared_fields(class).filter(|&field| {
        mono_field_get_flags(field) & (STATIC | WITHOUT_SLOT) == STATIC
            && mono_field_get_offset(field) != ELSEWHERE
    }));
    let class_name = class_name(class);
    for field in statics {
        let name = format!("{class_name}.{}", field.name);
        events::emit(ManagedEvent::RootNamed {
            slot: data + u64::from(field.offset),
            name: events::clipped(&name),
        });
    }
}
