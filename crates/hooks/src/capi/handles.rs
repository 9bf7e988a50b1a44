//! Handles that can be checked without a lock: places in a table that only grows.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::mem::ManuallyDrop;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use ringtrace::unstable::hook::guard;

use super::status::Status;
use crate::native::{around_every_fork, shielded};

const CHUNK_LENGTH: usize = 1 << 14;
const CHUNK_COUNT: usize = 1 << 12;
/// The first handle, so that small integers and real addresses are none.
const FIRST: usize = 0x7274 << (usize::BITS - 16);

/// Each entry is a kind above the runtime's id, or 0 if it is unused or stale.
static CHUNKS: [OnceLock<Box<[AtomicU64]>>; CHUNK_COUNT] = [const { OnceLock::new() }; CHUNK_COUNT];
static OWNERS: Mutex<Owners> = Mutex::new(Owners { issued: 0, by_image: BTreeMap::new() });

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Image = 1,
    Class = 2,
    Method = 3,
}

#[repr(transparent)]
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Handle(usize);

impl Handle {
    pub(super) const NULL: Self = Self(0);

    #[inline(always)]
    fn entry(self) -> Option<&'static AtomicU64> {
        let index = self.0.wrapping_sub(FIRST);
        CHUNKS.get(index / CHUNK_LENGTH)?.get()?.get(index % CHUNK_LENGTH)
    }

    /// The index of the runtime's id for it.
    #[inline(always)]
    pub(super) fn id(self, kind: Kind) -> Result<usize, Status> {
        // Pairs with `issue`: the definition is published before its id is used.
        match self.entry().map(|entry| entry.load(Acquire)) {
            Some(entry) if entry >> 32 == kind as u64 => Ok(entry as u32 as usize),
            _ => Err(self.refuse(kind)),
        }
    }

    /// The same, with 0 for null.
    #[inline(always)]
    pub(super) fn optional_id(self, kind: Kind) -> Result<usize, Status> {
        if self == Self::NULL { Ok(0) } else { self.id(kind) }
    }

    #[cold]
    fn refuse(self, kind: Kind) -> Status {
        let kind = match kind {
            Kind::Image => "image",
            Kind::Class => "class",
            Kind::Method => "method",
        };
        let why = if self == Self::NULL { "is null" } else { "is stale, or is no handle of that kind" };
        Status::Handle.because(format_args!("the {kind} handle {why}"))
    }
}

thread_local! {
    static HELD: Cell<ManuallyDrop<Option<MutexGuard<'static, Owners>>>> =
        const { Cell::new(ManuallyDrop::new(None)) };
}

/// Holds the lock across each fork, so that the child does not inherit it from another thread.
pub(crate) fn watch_forks() {
    around_every_fork(before_fork, after_fork);
}

extern "C" fn before_fork() {
    // A signal handler that forks may have interrupted this very thread while it held the lock.
    if guard().is_some() {
        HELD.set(ManuallyDrop::new(shielded(Owners::lock)));
    }
}

/// For the parent and the child alike.
extern "C" fn after_fork() {
    shielded(|| drop(ManuallyDrop::into_inner(HELD.take())));
}

/// Which handles go stale with each image. No other lock of ours is taken under this one's.
pub(super) struct Owners {
    issued: usize,
    by_image: BTreeMap<Handle, Vec<Handle>>,
}

impl Owners {
    pub(super) fn lock() -> MutexGuard<'static, Self> {
        OWNERS.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Makes a handle that belongs to `image`; an image's own belongs to none.
    pub(super) fn issue(&mut self, kind: Kind, id: usize, image: Option<Handle>) -> Result<Handle, Status> {
        // It may have been unloaded since the caller looked.
        image.map(|image| image.id(Kind::Image)).transpose()?;
        let chunk = CHUNKS.get(self.issued / CHUNK_LENGTH).filter(|_| id != 0);
        let chunk = chunk.ok_or_else(|| Status::Failed.because("there is no room for more definitions"))?;
        let chunk = chunk.get_or_init(|| (0..CHUNK_LENGTH).map(|_| AtomicU64::new(0)).collect());
        // Pairs with `Handle::id`.
        chunk[self.issued % CHUNK_LENGTH].store((kind as u64) << 32 | id as u64, Release);
        let handle = Handle(FIRST + self.issued);
        self.issued += 1;
        self.by_image.entry(image.unwrap_or(handle)).or_default().push(handle);
        Ok(handle)
    }

    pub(super) fn revoke(&mut self, image: Handle) {
        for entry in self.by_image.remove(&image).into_iter().flatten().filter_map(Handle::entry) {
            // A thread that still reads the old entry records one more event, with the right name.
            entry.store(0, Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn issue(kind: Kind, id: usize, image: Option<Handle>) -> Handle {
        Owners::lock().issue(kind, id, image).unwrap()
    }

    #[test]
    fn a_handle_gives_its_id_only_as_its_own_kind() {
        let image = issue(Kind::Image, 7, None);
        let method = issue(Kind::Method, u32::MAX as usize, Some(image));
        assert_eq!((image.id(Kind::Image), method.id(Kind::Method)), (Ok(7), Ok(u32::MAX as usize)));
        assert_eq!(method.id(Kind::Class), Err(Status::Handle));
        assert_eq!(Handle::NULL.optional_id(Kind::Class), Ok(0));
        for made_up in [0, 1, FIRST - 1, FIRST + CHUNK_LENGTH * (CHUNK_COUNT - 1), usize::MAX] {
            assert_eq!(Handle(made_up).id(Kind::Image), Err(Status::Handle));
        }
    }

    #[test]
    fn an_unload_makes_the_handles_of_that_image_stale_and_no_others() {
        let images = [1, 2].map(|id| issue(Kind::Image, id, None));
        // So many that they reach into a second chunk.
        let methods: Vec<_> =
            (1..=CHUNK_LENGTH).map(|id| (id, issue(Kind::Method, id, Some(images[id % 2])))).collect();
        Owners::lock().revoke(images[0]);
        assert_eq!(images.map(|image| image.id(Kind::Image)), [Err(Status::Handle), Ok(2)]);
        for (id, method) in methods {
            assert_eq!(method.id(Kind::Method).ok(), (id % 2 == 1).then_some(id));
        }
        assert_eq!(Owners::lock().issue(Kind::Class, 3, Some(images[0])).err(), Some(Status::Handle));
    }

    #[test]
    fn a_definition_that_got_no_id_gets_no_handle() {
        assert_eq!(Owners::lock().issue(Kind::Image, 0, None).err(), Some(Status::Failed));
    }
}
