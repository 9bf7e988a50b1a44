//! A process's arena: its header, the slots of its rings, its definition table, and the rings.
//!
//! It grows with use. The first piece has the header, 64 slots and a little table. Further slots and table
//! come in pieces that double in size, and each ring is a piece. A piece is mapped when this process first
//! needs it, with no lock and no allocation, and stays mapped as long as the arena.

mod moving;

use std::io;
use std::ops::Range;
use std::sync::RwLock;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize, Ordering::Relaxed};

use super::header::{Header, MAX_PIECES};
use super::hub::Hub;
use super::ring::Ring;
use super::slots::{Directory, Slot};
use super::stock::Place;
use super::store::Store;
use super::table::DefinitionTable;
use crate::sys::{self, ANY_PAGE, Bytes, Mapping, MappingCell};

const FIRST_PIECE: usize = ANY_PAGE;
const LARGEST_PIECE: usize = 16 << 20;
const MAX_SLOTS: usize = 1 << 15;
/// No ring is smaller, so that the largest event always fits.
pub(crate) const MIN_RING_WORDS: u64 = 2048;

/// An array that starts in the first piece, and goes on in pieces of its own.
#[derive(Debug)]
struct Growing {
    first: Range<usize>,
    pieces: [MappingCell; MAX_PIECES],
}

fn piece_size(index: usize) -> usize {
    LARGEST_PIECE.min(ANY_PAGE << index)
}

/// A process's rings and definitions.
#[derive(Debug)]
pub struct Arena {
    /// The way to the pool that the pieces come from; null for this process's own memory. It and `place` change only
    /// under `moving`, so they are relaxed.
    hub: AtomicPtr<Hub>,
    /// The first release's arena is all one piece, with its rings from this byte on.
    rings_start: Option<usize>,
    first: Mapping,
    /// Where `first` is in the pool.
    place: AtomicU64,
    /// Held to read by whoever adds a piece or claims a slot.
    moving: RwLock<()>,
    slots: Growing,
    table: Growing,
    /// An array with a [`MappingCell`] for each slot's ring, and how many of them may be in use.
    rings: MappingCell,
    ring_count: AtomicUsize,
    /// Set when a piece that exists could not be mapped. It stands alone, so it is relaxed.
    is_unreadable: AtomicBool,
}

/// Mapped bytes as items.
///
/// # Safety
/// `T` is made of atomic integers, and `bytes` are aligned for it and stay mapped for `'a`.
unsafe fn view<'a, T>(bytes: Bytes) -> &'a [T] {
    // SAFETY: atomics are valid with any content, whoever else writes to them.
    unsafe { std::slice::from_raw_parts(bytes.cast(), bytes.len() / size_of::<T>()) }
}

impl Arena {
    fn new(hub: Option<&'static Hub>, first: Mapping, place: u64) -> Self {
        const { assert!(size_of::<Header>() <= 8 << 10) };
        Self::lay_out(hub, first, place, [8 << 10, 32 << 10, FIRST_PIECE])
    }

    fn lay_out(
        hub: Option<&'static Hub>,
        first: Mapping,
        place: u64,
        [slots, table, end]: [usize; 3],
    ) -> Self {
        let growing = |first| Growing { first, pieces: Default::default() };
        let (rings_start, moving, rings, ring_count, is_unreadable) = Default::default();
        let hub = hub.map_or(std::ptr::null_mut(), |hub| std::ptr::from_ref(hub).cast_mut()).into();
        let (slots, table) = (growing(slots..table), growing(table..end));
        Self {
            hub,
            rings_start,
            first,
            place: place.into(),
            moving,
            slots,
            table,
            rings,
            ring_count,
            is_unreadable,
        }
    }

    /// A new arena, in `record`'s pool if there is one.
    pub(crate) fn create(hub: Option<&'static Hub>) -> io::Result<Self> {
        match hub {
            Some(hub) => Self::open(hub, hub.take_piece(FIRST_PIECE).ok_or(io::ErrorKind::OutOfMemory)?),
            None => Ok(Self::new(None, Mapping::private(FIRST_PIECE)?, 0)),
        }
    }

    /// The arena at `place` in the pool.
    pub fn open(hub: &'static Hub, place: u64) -> io::Result<Self> {
        Ok(Self::new(Some(hub), hub.map_piece(place, FIRST_PIECE)?, place))
    }

    /// The arena of a program that was built with the first release, which is a System V segment.
    pub fn open_first_release(pid: u32, segment: i32) -> io::Result<Self> {
        let mapping = sys::pool::attach_segment_of(pid, segment)?;
        let size = mapping.bytes().len();
        if size < 8 << 20 {
            return Err(io::Error::other("the shared memory is too small"));
        }
        let table =
            (ANY_PAGE + MAX_SLOTS.min(size / ANY_PAGE) * size_of::<Slot>()).next_multiple_of(ANY_PAGE);
        let rings_start = table + (size / 4).min(1 << 30).next_multiple_of(1 << 20);
        let mut arena = Self::lay_out(None, mapping, 0, [ANY_PAGE, table, rings_start]);
        arena.rings_start = Some(rings_start);
        Ok(arena)
    }

    pub(crate) fn hub(&self) -> Option<&'static Hub> {
        // SAFETY: the pointer is null or from a reference that lasts for ever.
        unsafe { self.hub.load(Relaxed).as_ref() }
    }

    /// Whether the drain is in another process than the producers.
    pub(crate) fn is_shared(&self) -> bool {
        self.hub().is_some() || self.rings_start.is_some()
    }

    pub(crate) fn place(&self) -> u64 {
        self.place.load(Relaxed)
    }

    /// Whether something that was written could not be mapped, and so could not be read.
    pub fn is_unreadable(&self) -> bool {
        self.is_unreadable.load(Relaxed)
    }

    pub(crate) fn header(&self) -> &Header {
        // SAFETY: a header is atomics, and the mapping starts on a page and lasts as long as `self`.
        unsafe { &view(self.first.bytes())[0] }
    }

    pub(crate) fn directory(&self) -> Directory<'_> {
        Directory { counters: &self.header().slots, slots: self, max_slots: MAX_SLOTS as u64 }
    }

    pub(crate) fn table(&self) -> DefinitionTable<'_> {
        DefinitionTable { ends: &self.header().table, words: self }
    }

    /// Appends to the definition table. An entry that does not fit is counted.
    pub(crate) fn push(&self, entry: &[u8]) {
        if self.unless_moving(|| self.table().push(entry)) == Some(false) {
            self.header().lost_entries.fetch_add(1, Relaxed);
        }
    }

    fn part_of_first(&self, range: Range<usize>) -> Option<Bytes> {
        let bytes = self.first.bytes();
        let start = bytes.cast::<u8>().wrapping_add(range.start);
        (range.end <= bytes.len()).then(|| std::ptr::slice_from_raw_parts_mut(start, range.len()))
    }

    /// Reserves a piece, and gives its place. Private memory has none, and gets any number but 0.
    fn take_piece(&self, size: usize) -> Option<u64> {
        match self.hub() {
            Some(hub) => hub.take_piece(size),
            None => self.rings_start.is_none().then_some(1),
        }
    }

    fn map_piece(&self, place: u64, size: usize) -> io::Result<Mapping> {
        self.hub().map_or_else(|| Mapping::private(size), |hub| hub.map_piece(place, size))
    }

    fn mapped(&self, cell: &MappingCell, place: u64, size: usize) -> Option<Bytes> {
        let bytes = cell.get_or_map(|| self.map_piece(place, size));
        bytes.inspect_err(|_| self.is_unreadable.store(true, Relaxed)).ok()
    }

    /// The items of a growing array from `start` to the end of their piece.
    ///
    /// # Safety
    /// `T` is made of atomic integers, and is what `array` always holds.
    unsafe fn items<T>(
        &self,
        array: &Growing,
        places: &[Place],
        mut start: usize,
        makes: bool,
    ) -> Option<&[T]> {
        let mut sizes = std::iter::once(array.first.len()).chain((0..MAX_PIECES).map(piece_size));
        let found = sizes
            .position(|size| start.checked_sub(size / size_of::<T>()).map(|rest| start = rest).is_none())?;
        let bytes = match found.checked_sub(1) {
            None => self.part_of_first(array.first.clone())?,
            Some(index) => {
                let size = piece_size(index);
                let place = places[index].get_or_take(|| makes.then(|| self.take_piece(size))?)?;
                self.mapped(&array.pieces[index], place, size)?
            }
        };
        // SAFETY: the caller's promise. The bytes start at a multiple of 8 KiB, and last as long as `self`.
        Some(unsafe { &view(bytes)[start..] })
    }

    fn ring_cell(&self, index: usize) -> Option<&MappingCell> {
        let cells = self.rings.get_or_map(|| Mapping::private(MAX_SLOTS * size_of::<MappingCell>())).ok()?;
        // SAFETY: a cell is one atomic word, and the mapping lasts as long as `self`.
        let cell = unsafe { view::<MappingCell>(cells) }.get(index)?;
        self.ring_count.fetch_max(index + 1, Relaxed);
        Some(cell)
    }

    fn ring_bytes(&self, index: usize, slot: &Slot) -> Option<Bytes> {
        let (place, size) = (slot.place.load(Relaxed), slot.capacity.load(Relaxed).checked_mul(8)? as usize);
        if !size.is_power_of_two() || size < MIN_RING_WORDS as usize * 8 {
            return None;
        }
        if let Some(rings_start) = self.rings_start {
            let start = (place as usize).checked_mul(8)?.checked_add(rings_start)?;
            return self.part_of_first(start..start.checked_add(size)?);
        }
        let cell = self.ring_cell(index).or_else(|| {
            self.is_unreadable.store(true, Relaxed);
            None
        })?;
        self.mapped(cell, place, size)
    }

    /// The ring of a claimed slot.
    pub(crate) fn ring<'a>(&'a self, index: usize, slot: &'a Slot) -> Option<Ring<'a>> {
        // SAFETY: the bytes are whole words, and stay mapped as long as `self`.
        Some(Ring { indices: &slot.indices, words: unsafe { view(self.ring_bytes(index, slot)?) } })
    }

    /// Claims a ring of `words`: one that has been retired, or else a new one.
    pub(crate) fn claim(&self, words: u64) -> Option<(usize, &Slot)> {
        let (directory, size) = (self.directory(), words as usize * 8);
        directory.reuse(|capacity| capacity == words).or_else(|| {
            // The memory comes first, so that a failure costs no slot.
            self.ring_cell(0).filter(|_| directory.has_room())?;
            let place = self.take_piece(size)?;
            let mapping = self.map_piece(place, size).ok()?;
            let (index, slot) = directory.add(place, words)?;
            self.ring_cell(index)?.get_or_map(|| Ok(mapping)).ok().map(|_| (index, slot))
        })
    }

    /// Gives the memory of an empty ring back to the system.
    pub(crate) fn trim(&self, index: usize, slot: &Slot) {
        // SAFETY: the bytes are a ring's, which are only viewed as atomics.
        self.ring_bytes(index, slot).map(|bytes| unsafe { sys::discard(bytes, self.is_shared()) });
    }

    /// Zeroes the arena of a process that is gone, and gives the size and place of each piece that can
    /// now be handed out again.
    pub fn recycle(&self) -> Vec<(usize, u64)> {
        let Some(_) = self.hub() else { return Vec::new() };
        let (header, mut pieces) = (self.header(), Vec::new());
        for (index, slot) in self.directory().used() {
            pieces.extend(self.ring_bytes(index, slot).zip(Some(slot.place.load(Relaxed))));
        }
        for (array, places) in [(&self.table, &header.table_pieces), (&self.slots, &header.slot_pieces)] {
            for (index, place) in places.iter().enumerate().filter_map(|(index, it)| Some((index, it.get()?)))
            {
                pieces.extend(self.mapped(&array.pieces[index], place, piece_size(index)).zip(Some(place)));
            }
        }
        pieces.push((self.first.bytes(), self.place()));
        // SAFETY: the pieces are mapped, and are only viewed as atomics.
        pieces.retain(|&(bytes, _)| unsafe { sys::discard(bytes, true) });
        pieces.into_iter().map(|(bytes, place)| (bytes.len().max(ANY_PAGE), place)).collect()
    }
}

impl Store<Slot> for Arena {
    fn from(&self, start: usize, makes: bool) -> Option<&[Slot]> {
        // SAFETY: a slot is atomics, and this array holds slots.
        unsafe { self.items(&self.slots, &self.header().slot_pieces, start, makes) }
    }
}

impl Store<AtomicU64> for Arena {
    fn from(&self, start: usize, makes: bool) -> Option<&[AtomicU64]> {
        // SAFETY: this array holds atomic words.
        unsafe { self.items(&self.table, &self.header().table_pieces, start, makes) }
    }
}

impl Drop for Arena {
    fn drop(&mut self) {
        if let Some(cells) = self.rings.get() {
            let used =
                std::ptr::slice_from_raw_parts_mut(cells.cast::<MappingCell>(), *self.ring_count.get_mut());
            // SAFETY: the cells are in the mapping, nothing borrows them, and they are not used again.
            unsafe { used.drop_in_place() };
        }
    }
}
