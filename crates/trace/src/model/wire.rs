//! The byte encoding of definitions, shared by the definition table and `.rtrace` files.

use super::Table;

/// The most entries that a list in a definition may have.
const MAX_LIST: usize = 1 << 16;

/// Appends `value` as unsigned LEB128.
#[inline]
pub(crate) fn put_varint(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

/// Takes an unsigned LEB128 number from the front of `bytes`.
#[inline]
pub fn take_varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = *bytes.split_off_first()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

/// Appends `body` behind its length.
pub(crate) fn put_sized(out: &mut Vec<u8>, body: &[u8]) {
    put_varint(out, body.len() as u64);
    out.extend_from_slice(body);
}

/// Takes what [`put_sized`] wrote.
pub(crate) fn take_sized<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = usize::try_from(take_varint(bytes)?).ok()?;
    bytes.split_off(..length)
}

/// A part of a definition.
pub trait Wire: Sized {
    /// Appends its bytes.
    fn put(&self, out: &mut Vec<u8>);
    /// Takes one from the front of `bytes`.
    fn take(bytes: &mut &[u8]) -> Option<Self>;
    /// Replaces each id in `self` by what `link` gives for it.
    fn relink(&mut self, _link: &mut dyn FnMut(Table, u32) -> u32) {}
}

impl Wire for u64 {
    fn put(&self, out: &mut Vec<u8>) {
        put_varint(out, *self);
    }

    fn take(bytes: &mut &[u8]) -> Option<Self> {
        take_varint(bytes)
    }
}

impl Wire for u32 {
    fn put(&self, out: &mut Vec<u8>) {
        put_varint(out, (*self).into());
    }

    fn take(bytes: &mut &[u8]) -> Option<Self> {
        take_varint(bytes)?.try_into().ok()
    }
}

impl Wire for bool {
    fn put(&self, out: &mut Vec<u8>) {
        out.push((*self).into());
    }

    fn take(bytes: &mut &[u8]) -> Option<Self> {
        Some(take_varint(bytes)? != 0)
    }
}

impl Wire for String {
    fn put(&self, out: &mut Vec<u8>) {
        put_sized(out, self.as_bytes());
    }

    fn take(bytes: &mut &[u8]) -> Option<Self> {
        Some(String::from_utf8_lossy(take_sized(bytes)?).into_owned())
    }
}

impl<T: Wire> Wire for Vec<T> {
    fn put(&self, out: &mut Vec<u8>) {
        let kept = &self[..self.len().min(MAX_LIST)];
        put_varint(out, kept.len() as u64);
        kept.iter().for_each(|item| item.put(out));
    }

    fn take(bytes: &mut &[u8]) -> Option<Self> {
        let count = take_varint(bytes)?;
        // Every item takes a byte, unless the data ends early and it falls back to defaults.
        if count > bytes.len().min(MAX_LIST) as u64 {
            return None;
        }
        (0..count).map(|_| T::take(bytes)).collect()
    }

    fn relink(&mut self, link: &mut dyn FnMut(Table, u32) -> u32) {
        self.iter_mut().for_each(|item| item.relink(link));
    }
}

/// Declares structs that are stored field by field. Fields may be added at the end only: an older
/// reader ignores them, and a newer one gives the missing ones their defaults.
macro_rules! wire_structs {
    ($($(#[$meta:meta])* $name:ident { $($(#[$field_meta:meta])* $field:ident: $type:ty,)* })*) => {$(
        $(#[$meta])*
        #[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub struct $name {
            $($(#[$field_meta])* pub $field: $type,)*
        }

        impl $name {
            /// A blank value, filled in by `fill`.
            #[doc(hidden)]
            pub fn with(fill: impl FnOnce(&mut Self)) -> Self {
                let mut value = Self::default();
                fill(&mut value);
                value
            }
        }

        impl Wire for $name {
            fn put(&self, out: &mut Vec<u8>) {
                $(self.$field.put(out);)*
            }

            fn take(bytes: &mut &[u8]) -> Option<Self> {
                Some(Self {
                    $($field: if bytes.is_empty() { Default::default() } else { Wire::take(bytes)? },)*
                })
            }

            fn relink(&mut self, link: &mut dyn FnMut(Table, u32) -> u32) {
                $(self.$field.relink(link);)*
            }
        }
    )*};
}
pub(super) use wire_structs;
