//! Loom's atomics, with a way to make the ordering on one line of source relaxed.

use std::panic::Location;
use std::sync::LazyLock;
pub(crate) use std::sync::atomic::Ordering;

/// Holds `FILE:LINE`.
pub(crate) const WEAKEN: &str = "RINGTRACE_LOOM_WEAKEN";

#[track_caller]
fn chosen(ordering: Ordering) -> Ordering {
    static WEAKENED: LazyLock<Option<(String, u32)>> = LazyLock::new(|| {
        let place = std::env::var(WEAKEN).ok()?;
        let (file, line) = place.split_once(':')?;
        Some((file.into(), line.parse().ok()?))
    });
    let caller = Location::caller();
    let is_here = |(file, line): &(String, u32)| caller.line() == *line && caller.file().ends_with(file);
    if WEAKENED.as_ref().is_some_and(is_here) { Ordering::Relaxed } else { ordering }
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

            #[track_caller]
            pub(crate) fn fetch_add(&self, value: $int, ordering: Ordering) -> $int {
                self.0.fetch_add(value, chosen(ordering))
            }

            #[track_caller]
            pub(crate) fn compare_exchange(&self, old: $int, new: $int, done: Ordering, failed: Ordering) -> Result<$int, $int> {
                self.0.compare_exchange(old, new, chosen(done), failed)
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
    AtomicU32 u32;
    AtomicU64 u64;
}
