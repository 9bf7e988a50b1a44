//! Loom's atomics, with a way to weaken the operation on one line of source: its ordering becomes
//! relaxed, or if it is a relaxed read-modify-write, it becomes a load and a store.

use std::panic::Location;
use std::sync::LazyLock;
pub(crate) use std::sync::atomic::Ordering;

/// Holds `FILE:LINE`.
pub(crate) const WEAKEN: &str = "RINGTRACE_LOOM_WEAKEN";

#[track_caller]
fn is_weakened() -> bool {
    static WEAKENED: LazyLock<Option<(String, u32)>> = LazyLock::new(|| {
        let place = std::env::var(WEAKEN).ok()?;
        let (file, line) = place.split_once(':')?;
        Some((file.into(), line.parse().ok()?))
    });
    let caller = Location::caller();
    let is_here = |(file, line): &(String, u32)| caller.line() == *line && caller.file().ends_with(file);
    WEAKENED.as_ref().is_some_and(is_here)
}

#[track_caller]
fn chosen(ordering: Ordering) -> Ordering {
    if is_weakened() { Ordering::Relaxed } else { ordering }
}

macro_rules! atomics {
    ($($name:ident $int:ty;)*) => {$(
        #[derive(Debug, Default)]
        pub(crate) struct $name(loom::sync::atomic::$name);

        #[allow(dead_code, reason = "each width uses a part")]
        impl $name {
            #[track_caller]
            pub(crate) fn load(&self, ordering: Ordering) -> $int {
                self.0.load(chosen(ordering))
            }

            #[track_caller]
            pub(crate) fn store(&self, value: $int, ordering: Ordering) {
                self.0.store(value, chosen(ordering));
            }

            #[track_caller]
            pub(crate) fn swap(&self, value: $int, ordering: Ordering) -> $int {
                self.0.swap(value, chosen(ordering))
            }

            /// Does the operation in two steps, if that is how it is to be weakened.
            #[track_caller]
            fn split(&self, ordering: Ordering, change: impl FnOnce($int) -> Option<$int>) -> Option<$int> {
                let old = (is_weakened() && ordering == Ordering::Relaxed).then(|| self.0.load(ordering))?;
                change(old).inspect(|&new| self.0.store(new, ordering));
                Some(old)
            }

            #[track_caller]
            pub(crate) fn fetch_add(&self, value: $int, ordering: Ordering) -> $int {
                let (split, ordering) = (self.split(ordering, |old| Some(old.wrapping_add(value))), chosen(ordering));
                split.unwrap_or_else(|| self.0.fetch_add(value, ordering))
            }

            #[track_caller]
            pub(crate) fn fetch_sub(&self, value: $int, ordering: Ordering) -> $int {
                self.fetch_add(value.wrapping_neg(), ordering)
            }

            #[track_caller]
            pub(crate) fn fetch_or(&self, value: $int, ordering: Ordering) -> $int {
                let (split, ordering) = (self.split(ordering, |old| Some(old | value)), chosen(ordering));
                split.unwrap_or_else(|| self.0.fetch_or(value, ordering))
            }

            #[track_caller]
            pub(crate) fn compare_exchange(&self, old: $int, new: $int, done: Ordering, failed: Ordering) -> Result<$int, $int> {
                match self.split(done, |found| (found == old).then_some(new)) {
                    Some(found) => if found == old { Ok(found) } else { Err(found) },
                    None => self.0.compare_exchange(old, new, chosen(done), failed),
                }
            }

            #[track_caller]
            pub(crate) fn fetch_update(
                &self,
                done: Ordering,
                failed: Ordering,
                update: impl FnMut($int) -> Option<$int>,
            ) -> Result<$int, $int> {
                self.0.fetch_update(chosen(done), failed, update)
            }
        }
    )*};
}

atomics! {
    AtomicU8 u8;
    AtomicU32 u32;
    AtomicU64 u64;
    AtomicUsize usize;
}
