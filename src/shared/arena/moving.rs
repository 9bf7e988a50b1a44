//! Moves an arena to other memory, at the same addresses.
//!
//! A thread may write to its ring at any time, so a ring can never be unmapped. But each `record` that attaches has a
//! pool of its own. So every piece is overlaid with one from there, and afterwards with private memory again.

use std::io;
use std::sync::PoisonError;
use std::sync::atomic::Ordering::Relaxed;

use super::{Arena, Hub, MIN_RING_WORDS, piece_size};
use crate::sys::MappingCell;

impl Arena {
    /// Runs work that adds a piece or claims a slot. It never waits, so a signal handler may do it.
    pub(crate) fn unless_moving<T>(&self, work: impl FnOnce() -> T) -> Option<T> {
        self.moving.try_read().ok().map(|_unmoved| work())
    }

    /// Each thread keeps its slot. Rings, tables of counts and the definition table start empty, and the old memory is
    /// left as it is, for its drain to finish. What a thread writes during the move may be lost.
    pub(crate) fn move_to(&self, hub: Option<&'static Hub>) -> io::Result<()> {
        self.abandon();
        let _moving = self.moving.write().unwrap_or_else(PoisonError::into_inner);
        let new = self.copy(hub)?;
        let overlaid = self.overlay_with(&new);
        self.hub.store(new.hub.load(Relaxed), Relaxed);
        self.place.store(new.place(), Relaxed);
        overlaid
    }

    /// An arena with the same slots, and with each piece that this one has.
    fn copy(&self, hub: Option<&'static Hub>) -> io::Result<Self> {
        let (new, full) = (Self::create(hub)?, || io::Error::from(io::ErrorKind::OutOfMemory));
        // All are claimed before any is marked free, so that they come in the same order.
        let claim = |(_, old): (_, &'_ _)| new.claim_like(old);
        let slots: Vec<_> = self.directory().used().map(claim).collect::<Option<_>>().ok_or_else(full)?;
        slots.into_iter().zip(self.directory().used()).for_each(|(slot, (_, old))| slot.continue_from(old));
        new.directory().continue_from(&self.directory());
        for (index, _) in self.table.pieces.iter().enumerate().filter(|(_, cell)| cell.get().is_some()) {
            let size = piece_size(index);
            let place = new.header().table_pieces[index].get_or_take(|| new.take_piece(size));
            place.and_then(|place| new.mapped(&new.table.pieces[index], place, size)).ok_or_else(full)?;
        }
        new.header().uses_counter.store(self.header().uses_counter.load(Relaxed), Relaxed);
        Ok(new)
    }

    fn claim_like(&self, old: &super::Slot) -> Option<&super::Slot> {
        self.claim(old.capacity.load(Relaxed).max(MIN_RING_WORDS)).map(|(_, slot)| slot)
    }

    fn overlay_with(&self, new: &Self) -> io::Result<()> {
        let rings = (0..self.ring_count.load(Relaxed))
            .filter_map(|index| self.ring_cell(index).zip(new.ring_cell(index)));
        let arrays = [(&self.slots, &new.slots), (&self.table, &new.table)];
        let pieces = arrays.into_iter().flat_map(|(old, new)| old.pieces.iter().zip(&new.pieces));
        for (old, new) in pieces.chain(rings) {
            overlay(old, new)?;
        }
        // SAFETY: a first piece is only viewed as atomics.
        unsafe { new.first_again()?.replace(self.first.bytes()) }
    }

    /// A mapping with the content of the first piece.
    fn first_again(&self) -> io::Result<crate::sys::Mapping> {
        let again = self.map_piece(self.place(), self.first.bytes().len())?;
        if self.hub().is_none() {
            // SAFETY: both are that long, and no other thread knows either.
            unsafe { again.bytes().cast::<u8>().copy_from(self.first.bytes().cast(), again.bytes().len()) };
        }
        Ok(again)
    }
}

fn overlay(old: &MappingCell, new: &MappingCell) -> io::Result<()> {
    // SAFETY: nothing views the new arena's pieces any more, and the old ones are only viewed as atomics.
    unsafe { old.get().zip(new.take()).map_or(Ok(()), |(old, new)| new.replace(old)) }
}

#[cfg(all(test, not(ringtrace_portable)))]
mod tests {
    use super::*;
    use crate::shared::ring::{Producer, get, put};

    #[test]
    fn a_thread_writes_on_through_two_moves_and_the_drain_of_the_pool_reads_it() {
        let (arena, (hub, _backing)) = (Arena::create(None).unwrap(), Hub::create(7, None, "").unwrap());
        // More slots and entries than the first piece holds.
        let slots: Vec<_> = (0..100).map(|_| arena.claim(MIN_RING_WORDS).unwrap()).collect();
        (0..100).for_each(|_| arena.push(&[1; 1000]));
        let (index, slot) = slots[99];
        slots[3].1.retire();
        slot.os_id.store(42, Relaxed);
        slot.open();
        let (ring, producer) = (arena.ring(index, slot).unwrap(), Producer::new());
        producer.attach(ring);
        // SAFETY: the ring has no other producer, and outlives this one.
        assert!(unsafe { producer.refill(ring, 1, 100, 0) });
        let write = |word| assert!(producer.write(1, |words| put(&words[0], word)));
        write(1);

        arena.move_to(Some(hub)).unwrap();
        write(2);
        (0..100).for_each(|_| arena.push(&[2; 1000]));
        let outside = Arena::open(hub, arena.place()).unwrap();
        arena.move_to(None).unwrap();
        write(3);

        let [sighting] = &outside.directory().scan(|_| false)[..] else { panic!("one slot is open") };
        let words = outside.ring(sighting.index, sighting.slot).unwrap().readable(1, sighting.head);
        assert_eq!((sighting.slot.indices.tail(), sighting.slot.os_id.load(Relaxed)), (1, 42));
        assert_eq!(words.iter().map(get).collect::<Vec<_>>(), [2]);
        let table = outside.table();
        let entries: Vec<_> = table.between(0, table.newest()).into_iter().map(|at| table.read(at)).collect();
        assert_eq!(entries, vec![Some(vec![2; 1000]); 100]);
        assert_eq!((slot.indices.head(), arena.claim(MIN_RING_WORDS).unwrap().0), (3, 3));
    }
}
