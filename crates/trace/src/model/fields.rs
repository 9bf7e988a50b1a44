//! Events as words: the form that they have in rings and batches.

use super::Table;

/// Where the words of an event go.
pub trait WordSink {
    /// Takes the next word.
    fn word(&mut self, word: u64);
}

impl WordSink for Vec<u64> {
    #[inline]
    fn word(&mut self, word: u64) {
        self.push(word);
    }
}

/// Counts words.
impl WordSink for usize {
    #[inline]
    fn word(&mut self, _: u64) {
        *self += 1;
    }
}

/// A field of an event. Taking never fails: a field that an older writer lacked reads as zero.
pub(crate) trait Field<'a>: Sized {
    /// The table that the field names an entry of. Ids must come before lists and texts.
    const TABLE: Option<Table> = None;
    fn put(&self, out: &mut impl WordSink);
    fn take(words: &mut &'a [u64]) -> Self;
}

macro_rules! scalars {
    ($($type:ty: $to_word:expr, $from_word:expr;)*) => {$(
        impl Field<'_> for $type {
            #[inline]
            fn put(&self, out: &mut impl WordSink) {
                out.word($to_word(*self));
            }

            #[inline]
            fn take(words: &mut &[u64]) -> Self {
                $from_word(words.split_off_first().copied().unwrap_or(0))
            }
        }
    )*};
}

scalars! {
    u64: u64::from, u64::from;
    u32: u64::from, |word| word as u32;
    u8: u64::from, |word| word as u8;
    i64: i64::cast_unsigned, u64::cast_signed;
    f64: f64::to_bits, f64::from_bits;
    bool: u64::from, |word| word != 0;
    super::ArgumentRole: |role| role as u64, super::ArgumentRole::from_word;
    super::WaitKind: |kind| kind as u64, super::WaitKind::from_word;
}

/// Takes up to `count` words.
fn take_words<'a>(words: &mut &'a [u64], count: u64) -> &'a [u64] {
    let (taken, rest) = words.split_at(count.min(words.len() as u64) as usize);
    *words = rest;
    taken
}

impl<'a> Field<'a> for &'a [u64] {
    fn put(&self, out: &mut impl WordSink) {
        out.word(self.len() as u64);
        self.iter().for_each(|&word| out.word(word));
    }

    fn take(words: &mut &'a [u64]) -> Self {
        let count = u64::take(words);
        take_words(words, count)
    }
}

impl<'a> Field<'a> for &'a str {
    fn put(&self, out: &mut impl WordSink) {
        out.word(self.len() as u64);
        for piece in self.as_bytes().chunks(8) {
            let mut bytes = [0; 8];
            bytes[..piece.len()].copy_from_slice(piece);
            out.word(u64::from_le_bytes(bytes));
        }
    }

    fn take(words: &mut &'a [u64]) -> Self {
        const { assert!(cfg!(target_endian = "little")) };
        let length = u64::take(words);
        let text = take_words(words, length.div_ceil(8));
        let length = length.min(size_of_val(text) as u64) as usize;
        // SAFETY: the bytes lie inside `text`, and any initialized memory is valid as bytes.
        let bytes = unsafe { std::slice::from_raw_parts(text.as_ptr().cast::<u8>(), length) };
        bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid())
    }
}

/// Declares an enum of events, each with its number in the file format, and their encoding.
/// Variants under `also` are encoded elsewhere. Fields may be added at the end only, and never
/// to a public variant, which programs may match without `..`: there, news needs a new kind.
macro_rules! records {
    (
        $(#[$enum_meta:meta])* $name:ident;
        also { $($also:tt)* }
        $($(#[$meta:meta])* $kind:literal $variant:ident {
            $($(#[$field_meta:meta])* $field:ident: $type:ty,)*
        })*
    ) => {
        $(#[$enum_meta])*
        #[derive(Clone, Copy, Debug, PartialEq)]
        #[non_exhaustive]
        pub enum $name<'a> {
            $($also)*
            $($(#[$meta])* $variant { $($(#[$field_meta])* $field: $type,)* },)*
        }

        impl<'a> $name<'a> {
            /// Writes the fields and gives the kind; 0 for a variant that is encoded elsewhere.
            #[inline(always)]
            pub(super) fn put_own(&self, out: &mut impl $crate::model::WordSink) -> u8 {
                match self {
                    $(Self::$variant { $($field,)* } => {
                        $($crate::model::fields::Field::put($field, out);)*
                        $kind
                    })*
                    #[allow(unreachable_patterns)]
                    _ => 0,
                }
            }

            #[inline]
            pub(super) fn take_own(kind: u8, mut words: &'a [u64]) -> Option<Self> {
                match kind {
                    $($kind => Some(Self::$variant {
                        $($field: $crate::model::fields::Field::take(&mut words),)*
                    }),)*
                    _ => None,
                }
            }

            #[inline]
            pub(super) fn own_tables(kind: u8) -> Option<&'static [Option<$crate::model::Table>]> {
                match kind {
                    $($kind => Some(const { &[$(<$type as $crate::model::fields::Field>::TABLE,)*] }),)*
                    _ => None,
                }
            }
        }
    };
}
pub(super) use records;
