//! Handles that can be checked without a lock: places in a table that only grows.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::mem::ManuallyDrop;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use ringtrace::unstable::hook::guard;

use super::status::Status;
use crate::native::shielded;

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

/// Holds the lock across each fork, so that the child does not inherit it from another thread.
pub(crate) fn watch_forks() {
    thread_local! {
        static HELD: Cell<ManuallyDrop<Option<MutexGuard<'static, Owners>>>> =
            const { Cell::new(ManuallyDrop::new(None)) };
    }
    extern "C" fn before() {
        // A signal handler that forks may have interrupted this very thread while it held the lock.
        if guard().is_some() {
            HELD.set(ManuallyDrop::new(shielded(Owners::lock)));
        }
    }
    extern "C" fn after() {
        shielded(|| drop(ManuallyDrop::into_inner(HELD.take())));
    }
    // SAFETY: the handlers are never unloaded.
    unsafe { libc::pthread_atfork(Some(before), Some(after), Some(after)) };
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
