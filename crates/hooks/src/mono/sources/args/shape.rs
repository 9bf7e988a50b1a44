//! What the bytes of a value mean, worked out once for each method.

use std::ffi::{c_char, c_int};

use crate::mono::api::framework::mono_get_corlib;
use crate::mono::api::*;

mono_api! {
    pub(super) fn load;
    safe fn mono_type_is_byref(of: MonoType) -> c_int;
    safe fn mono_class_is_enum(class: MonoClass) -> c_int;
    safe fn mono_class_is_valuetype(class: MonoClass) -> c_int;
    safe fn mono_class_enum_basetype(class: MonoClass) -> Option<MonoType>;
    unsafe fn mono_class_value_size(class: MonoClass, alignment: *mut u32) -> i32;
    safe fn mono_field_get_data(field: MonoField) -> *const c_char;
}

/// The largest struct whose fields are shown, in bytes.
pub(super) const MAX_SIZE: usize = 64;
/// How deep structs are shown inside each other.
const MAX_DEPTH: u32 = 3;

const WORD: usize = size_of::<usize>();
/// Field offsets count from the start of a boxed value.
const OBJECT_HEADER: usize = 2 * WORD;
const STATIC_FIELD: u32 = 0x10;
const FIELD_WITH_CONSTANT: u32 = 0x8000;

/// Element types, as ECMA-335 numbers them.
mod element {
    use std::ffi::c_int;

    pub(super) const VOID: c_int = 0x01;
    pub(super) const BOOLEAN: c_int = 0x02;
    pub(super) const CHAR: c_int = 0x03;
    pub(super) const I1: c_int = 0x04;
    pub(super) const U8: c_int = 0x0b;
    pub(super) const R4: c_int = 0x0c;
    pub(super) const R8: c_int = 0x0d;
    pub(super) const STRING: c_int = 0x0e;
    pub(super) const PTR: c_int = 0x0f;
    pub(super) const VALUETYPE: c_int = 0x11;
    pub(super) const CLASS: c_int = 0x12;
    pub(super) const VAR: c_int = 0x13;
    pub(super) const ARRAY: c_int = 0x14;
    pub(super) const GENERICINST: c_int = 0x15;
    pub(super) const I: c_int = 0x18;
    pub(super) const U: c_int = 0x19;
    pub(super) const FNPTR: c_int = 0x1b;
    pub(super) const OBJECT: c_int = 0x1c;
    pub(super) const SZARRAY: c_int = 0x1d;
    pub(super) const MVAR: c_int = 0x1e;
}

pub(super) enum Shape {
    Bool,
    Char,
    Integer {
        size: usize,
        is_signed: bool,
    },
    Single,
    Double,
    Decimal,
    Pointer,
    /// A reference to an object on the heap.
    Object,
    Enum {
        name: String,
        number: Box<Shape>,
        members: Vec<(u64, String)>,
    },
    Struct {
        name: String,
        size: usize,
        fields: Vec<Field>,
    },
    /// `ref`, `out` or `in`.
    Reference(Box<Shape>),
    /// Shown by its type's name alone, and never read.
    Opaque(String),
}

pub(super) struct Field {
    pub(super) name: String,
    pub(super) offset: usize,
    pub(super) shape: Shape,
}

impl Shape {
    /// `None` for `void`.
    pub(super) fn of(of: MonoType) -> Option<Self> {
        let shape = (mono_type_get_type(of) != element::VOID).then(|| Self::nested(of, 0))?;
        Some(if mono_type_is_byref(of) == 0 { shape } else { Self::Reference(shape.into()) })
    }

    /// That of `this` in a method of `class`.
    pub(super) fn of_receiver(class: MonoClass) -> Self {
        match mono_class_is_valuetype(class) {
            0 => Self::Object,
            _ => Self::Reference(Self::nested(mono_class_get_type(class), 0).into()),
        }
    }

    /// How many bytes are read; at most [`MAX_SIZE`].
    pub(super) fn size(&self) -> usize {
        match self {
            Self::Opaque(_) => 0,
            Self::Bool => 1,
            Self::Char => 2,
            Self::Single => 4,
            Self::Double => 8,
            Self::Decimal => 16,
            Self::Pointer | Self::Object | Self::Reference(_) => WORD,
            Self::Integer { size, .. } | Self::Struct { size, .. } => *size,
            Self::Enum { number, .. } => number.size(),
        }
    }

    fn nested(of: MonoType, depth: u32) -> Self {
        use element::*;
        let class = || mono_class_from_mono_type(of);
        match mono_type_get_type(of) {
            BOOLEAN => Self::Bool,
            CHAR => Self::Char,
            // Signed and unsigned take turns, each pair twice as wide as the one before.
            kind @ I1..=U8 => Self::Integer { size: 1 << ((kind - I1) / 2), is_signed: kind % 2 == 0 },
            kind @ (I | U) => Self::Integer { size: WORD, is_signed: kind == I },
            R4 => Self::Single,
            R8 => Self::Double,
            PTR | FNPTR => Self::Pointer,
            STRING | CLASS | ARRAY | OBJECT | SZARRAY => Self::Object,
            GENERICINST if mono_class_is_valuetype(class()) == 0 => Self::Object,
            VALUETYPE | GENERICINST => Self::of_value_type(class(), depth),
            // Code that all reference types share.
            VAR | MVAR if class_name(class()).ends_with("_REF") => Self::Object,
            _ => Self::Opaque(class_name(class())),
        }
    }

    fn of_value_type(class: MonoClass, depth: u32) -> Self {
        let name = class_name(class);
        if mono_class_is_enum(class) != 0
            && let Some(number) = mono_class_enum_basetype(class)
        {
            let number = Box::new(Self::nested(number, depth));
            return Self::Enum { name, members: enum_members(class, number.size()), number };
        }
        if name == "System.Decimal" && Some(mono_class_get_image(class)) == mono_get_corlib() {
            return Self::Decimal;
        }
        // SAFETY: the alignment is optional.
        let size = unsafe { mono_class_value_size(class, std::ptr::null_mut()) } as usize;
        if size > MAX_SIZE || depth == MAX_DEPTH {
            return Self::Opaque(name);
        }
        let describe = |field: MonoField| {
            let of = mono_field_get_type(field).filter(|&of| mono_type_is_byref(of) == 0)?;
            let offset = (mono_field_get_offset(field) as usize).checked_sub(OBJECT_HEADER)?;
            let shape = Some(Self::nested(of, depth + 1)).filter(|shape| offset + shape.size() <= size)?;
            let name = field_name(field);
            let property = name.strip_prefix('<').and_then(|name| name.strip_suffix(">k__BackingField"));
            Some(Field { name: property.unwrap_or(&name).into(), offset, shape })
        };
        let fields = declared_fields(class).filter(|&field| mono_field_get_flags(field) & STATIC_FIELD == 0);
        match fields.map(describe).collect::<Option<Vec<_>>>() {
            // A fixed buffer declares only its first element.
            Some(fields) if !name.contains("__FixedBuffer") => Self::Struct { name, size, fields },
            _ => Self::Opaque(name),
        }
    }
}

fn field_name(field: MonoField) -> String {
    // SAFETY: the name lives as long as the class.
    unsafe { text(mono_field_get_name(field)) }
}

/// The bits and the name of each member of an enum of `size` bytes.
fn enum_members(class: MonoClass, size: usize) -> Vec<(u64, String)> {
    if mono_image_is_dynamic(mono_class_get_image(class)) != 0 || size > size_of::<u64>() {
        return Vec::new();
    }
    let member = |field: MonoField| {
        let blob = mono_field_get_data(field).cast::<u8>();
        // SAFETY: a constant is a blob in the image: a byte with its length, then that many more.
        let bytes = unsafe {
            (!blob.is_null() && usize::from(*blob) == size)
                .then(|| std::slice::from_raw_parts(blob.add(1), size))
        };
        Some((unsigned(bytes?), field_name(field)))
    };
    declared_fields(class)
        .filter(|&field| mono_field_get_flags(field) & FIELD_WITH_CONSTANT != 0)
        .filter_map(member)
        .collect()
}

/// Up to 8 bytes, least significant first.
pub(super) fn unsigned(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte))
}
