//! One id type for each table of the [`Catalog`](super::Catalog).

/// A table of definitions. The numbers are those of the file format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Table {
    Process = 0,
    Thread = 1,
    Image = 2,
    Class = 3,
    Instance = 4,
    Method = 5,
    Stack = 6,
    Counter = 7,
    Note = 8,
    Patching = 9,
}

impl Table {
    /// How many tables there are.
    pub const COUNT: usize = 10;
}

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident => $table:ident,)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(#[doc(hidden)] pub u32);

        impl $name {
            /// Stands for "none" or "not known". The catalog has a blank entry for it.
            pub const NONE: Self = Self(0);

            /// A small number: ids count up from 1, so they can index a `Vec`.
            #[inline]
            pub const fn index(self) -> usize {
                self.0 as usize
            }

            #[doc(hidden)]
            #[inline]
            pub const fn from_index(index: usize) -> Self {
                Self(index as u32)
            }
        }

        impl super::fields::Field<'_> for $name {
            const TABLE: Option<Table> = Some(Table::$table);

            #[inline]
            fn put(&self, out: &mut impl super::WordSink) {
                out.word(self.0.into());
            }

            #[inline]
            fn take(words: &mut &[u64]) -> Self {
                Self(<u32 as super::fields::Field>::take(words))
            }
        }

        impl super::wire::Wire for $name {
            fn put(&self, out: &mut Vec<u8>) {
                self.0.put(out);
            }

            fn take(bytes: &mut &[u8]) -> Option<Self> {
                u32::take(bytes).map(Self)
            }

            fn relink(&mut self, link: &mut dyn FnMut(Table, u32) -> u32) {
                self.0 = link(Table::$table, self.0);
            }
        }
    )*};
}

ids! {
    /// Names a [`Process`](super::Process).
    ProcessId => Process,
    /// Names a [`Thread`](super::Thread). Unlike the system's thread ids, it is never reused.
    ThreadId => Thread,
    /// Names an [`Image`](super::Image).
    ImageId => Image,
    /// Names a [`Class`](super::Class).
    ClassId => Class,
    /// Names an [`Instance`](super::Instance).
    InstanceId => Instance,
    /// Names a [`Method`](super::Method).
    MethodId => Method,
    /// Names a call stack: see [`Catalog::frames`](super::Catalog::frames).
    StackId => Stack,
    /// Names a [`Counter`](super::Counter).
    CounterId => Counter,
    /// Names a [`Patching`](super::Patching).
    PatchingId => Patching,
}
