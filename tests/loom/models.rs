//! Each model is one scenario, and ends by checking that everything came out exactly once.

use std::sync::Arc;
use std::time::Duration;

use loom::cell::UnsafeCell;
use loom::thread::{self, JoinHandle, yield_now};

use crate::shared::handoff::{Lendable, Published};
use crate::shared::request::Request;
use crate::shared::ring::{Producer, Ring, get, put};
use crate::shared::slots::{Counters, Directory, Sighting, Slot};
use crate::shared::store::Store;
use crate::shared::table::{DefinitionTable, Ends};
use crate::sync::AtomicU64;
use crate::sync::Ordering::Relaxed;

const CAPACITY: u64 = 4;
const PADDING: u64 = u64::MAX;

/// An arena in small.
#[derive(Default)]
struct World {
    counters: Counters,
    slots: [Slot; 2],
    words: [AtomicU64; 2 * CAPACITY as usize],
    /// Touched with each word. Loom never lets a load see a later store, so only these show a word
    /// being overwritten while it is read.
    shadows: [UnsafeCell<()>; 2 * CAPACITY as usize],
    words_used: AtomicU64,
    ends: Ends,
    table: [AtomicU64; 6],
}

// SAFETY: the cells hold nothing; they are there for loom to check the accesses to them.
unsafe impl Sync for World {}

impl<T, const N: usize> Store<T> for [T; N] {
    fn from(&self, start: usize, _makes: bool) -> Option<&[T]> {
        self.get(start..).filter(|rest| !rest.is_empty())
    }
}

impl World {
    fn directory(&self) -> Directory<'_> {
        Directory { counters: &self.counters, slots: &self.slots, max_slots: 2 }
    }

    fn table(&self) -> DefinitionTable<'_> {
        DefinitionTable { ends: &self.ends, words: &self.table }
    }

    fn ring<'a>(&'a self, slot: &'a Slot) -> Ring<'a> {
        let (offset, capacity) = (slot.place.load(Relaxed) as usize, slot.capacity.load(Relaxed) as usize);
        assert_eq!(capacity as u64, CAPACITY, "the slot is not filled in");
        Ring { indices: &slot.indices, words: &self.words[offset..offset + capacity] }
    }

    fn shadow(&self, word: &AtomicU64) -> &UnsafeCell<()> {
        &self.shadows[self.words.iter().position(|known| std::ptr::eq(known, word)).unwrap()]
    }

    /// As `Arena::claim` does it.
    fn claim(&self) -> &Slot {
        let add = || self.directory().add(self.words_used.fetch_add(CAPACITY, Relaxed), CAPACITY);
        self.directory().reuse(|capacity| capacity == CAPACITY).or_else(add).unwrap().1
    }

    fn register(&self, thread: u32) -> Writer<'_> {
        let slot = self.claim();
        slot.thread.store(thread, Relaxed);
        let writer = self.writer(slot);
        slot.open();
        writer
    }

    fn writer<'a>(&'a self, slot: &'a Slot) -> Writer<'a> {
        let (producer, ring) = (Producer::new(), self.ring(slot));
        producer.attach(ring);
        Writer { world: self, slot, ring, producer }
    }

    fn read(&self, sighting: &Sighting<'_>) -> Vec<u64> {
        let (ring, mut values) = (self.ring(sighting.slot), Vec::new());
        let mut position = ring.indices.tail();
        while position < sighting.head {
            for word in ring.readable(position, sighting.head) {
                self.shadow(word).with(|_| values.push(get(word)));
                position += 1;
            }
            ring.indices.release(position);
        }
        values.retain(|&value| value != PADDING);
        values
    }

    /// One round of the drain.
    fn drain(&self) -> Vec<u64> {
        let read = |sighting: &Sighting<'_>| {
            let values = self.read(sighting);
            if sighting.end.is_some() {
                sighting.slot.retire();
            }
            values
        };
        self.directory().scan(|_| false).iter().flat_map(read).collect()
    }

    fn drain_until(&self, count: usize) -> Vec<u64> {
        let mut values = self.drain();
        while values.len() < count {
            yield_now();
            values.extend(self.drain());
        }
        values
    }

    fn definitions(&self) -> Vec<Vec<u8>> {
        let table = self.table();
        table.between(0, table.newest()).into_iter().map(|position| table.read(position).unwrap()).collect()
    }
}

struct Writer<'a> {
    world: &'a World,
    slot: &'a Slot,
    ring: Ring<'a>,
    producer: Producer,
}

impl Writer<'_> {
    fn try_write(&self, values: &[u64]) -> bool {
        let fill = |words: &[AtomicU64]| {
            words
                .iter()
                .zip(values)
                .for_each(|(word, &value)| self.world.shadow(word).with_mut(|_| put(word, value)));
        };
        // SAFETY: the ring is this writer's alone, and the world outlives it.
        let refill = || unsafe { self.producer.refill(self.ring, values.len(), CAPACITY, PADDING) };
        (self.producer.has_room(values.len()) || refill()) && self.producer.write(values.len(), fill)
    }

    fn write(&self, values: &[u64]) {
        while !self.try_write(values) {
            yield_now();
        }
    }
}

fn model(scenario: impl Fn(&Arc<World>) + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    // Three preemptions reach every failure that weakening an ordering causes, in seconds.
    builder.preemption_bound = Some(3);
    builder.max_branches = 10_000;
    builder.check(move || scenario(&Arc::default()));
}

fn spawn<T: 'static>(world: &Arc<World>, work: impl FnOnce(&World) -> T + 'static) -> JoinHandle<T> {
    let world = world.clone();
    thread::spawn(move || work(&world))
}

/// Runs the drain's side after the threads spawned before it, and from there in every other order.
/// Loom misses some orders if the reader goes first.
fn meanwhile<T: 'static>(world: &Arc<World>, work: impl FnOnce(&World) -> T + 'static) -> T {
    spawn(world, work).join().unwrap()
}

#[test]
fn wrap_around() {
    model(|world| {
        let slot = world.register(1);
        slot.write(&[1, 2, 3]);
        assert_eq!(world.drain(), [1, 2, 3]);
        let producer = spawn(world, |world| {
            let writer = world.writer(&world.slots[0]);
            writer.write(&[4, 5]);
            writer.write(&[6]);
        });
        assert_eq!(world.drain_until(3), [4, 5, 6]);
        producer.join().unwrap();
        assert_eq!(world.drain(), []);
    });
}

#[test]
fn full_ring() {
    model(|world| {
        world.register(1).write(&[1, 2, 3]);
        let producer = spawn(world, |world| {
            let writer = world.writer(&world.slots[0]);
            [4, 5, 6].into_iter().filter(|&value| writer.try_write(&[value])).collect::<Vec<u64>>()
        });
        let mut values = meanwhile(world, World::drain);
        let written = producer.join().unwrap();
        values.extend(world.drain());
        assert_eq!((&values[..4], &values[3..]), (&[1, 2, 3, 4][..], &written[..]));
    });
}

#[test]
fn a_threads_last_events() {
    model(|world| {
        world.register(1);
        let producer = spawn(world, |world| {
            let writer = world.writer(&world.slots[0]);
            writer.write(&[1]);
            writer.slot.close();
        });
        let mut values = meanwhile(world, World::drain);
        producer.join().unwrap();
        values.extend(world.drain());
        assert_eq!(values, [1]);
    });
}

#[test]
fn a_threads_last_name() {
    model(|world| {
        world.register(1);
        let producer = spawn(world, |world| {
            world.slots[0].name[0].store(7, Relaxed);
            world.slots[0].announce_end();
        });
        let sightings = world.directory().scan(|_| false);
        assert!(!sightings[0].is_ending || sightings[0].slot.name[0].load(Relaxed) == 7);
        producer.join().unwrap();
    });
}

#[test]
fn moving_to_a_further_ring_keeps_the_order() {
    model(|world| {
        let producer = spawn(world, |world| {
            let first = world.register(1);
            first.write(&[1]);
            first.slot.close();
            world.register(1).write(&[2]);
        });
        let mut values = meanwhile(world, World::drain);
        producer.join().unwrap();
        values.extend(world.drain());
        assert_eq!(values, [1, 2]);
    });
}

#[test]
fn growing_into_a_larger_ring_keeps_the_order() {
    model(|world| {
        let producer = spawn(world, |world| {
            let first = world.register(1);
            first.write(&[1]);
            // The larger ring is claimed first, since there may be none.
            let second = world.writer(world.claim());
            first.slot.close();
            second.slot.open();
            second.write(&[2]);
        });
        let mut values = meanwhile(world, World::drain);
        producer.join().unwrap();
        values.extend(world.drain());
        assert_eq!(values, [1, 2]);
    });
}

#[test]
fn recycling() {
    model(|world| {
        let first = world.register(1);
        first.write(&[1]);
        first.slot.close();
        // Stands for the owner's fields, which the drain reads until it retires the slot.
        let fields = 2 * CAPACITY as usize - 1;
        let second = spawn(world, move |world| {
            let slot = world.claim();
            if std::ptr::eq(slot, &world.slots[0]) {
                world.shadows[fields].with_mut(|_| ());
            }
            slot.open();
            world.writer(slot).write(&[2]);
        });
        let sighting = world.directory().scan(|_| false).remove(0);
        assert_eq!(world.read(&sighting), [1]);
        world.shadows[fields].with(|_| ());
        sighting.slot.retire();
        second.join().unwrap();
        assert_eq!(world.drain(), [2]);
    });
}

#[test]
fn registering_during_shutdown() {
    model(|world| {
        world.directory().set_accepting(true);
        let latecomer = spawn(world, |world| {
            let writer = world.register(9);
            // It fills its ring, and must not then wait for ever.
            while !(writer.try_write(&[1, 2, 3]) && writer.try_write(&[4, 5, 6]))
                && world.directory().is_accepting()
            {
                yield_now();
            }
        });
        world.directory().set_accepting(false);
        for sighting in world.directory().scan(|_| false) {
            assert_eq!(sighting.slot.thread.load(Relaxed), 9);
            assert!([&[][..], &[1, 2, 3]].contains(&&world.read(&sighting)[..]));
        }
        latecomer.join().unwrap();
    });
}

#[test]
fn starting_a_session() {
    model(|world| {
        world.register(1).write(&[1, 2, 3, 4]);
        let producer = spawn(world, |world| {
            // What was left in the ring is discarded first, so a session never begins with a drop.
            assert!(!world.directory().is_accepting() || world.writer(&world.slots[0]).try_write(&[5]));
        });
        world.slots[0].indices.release(4);
        world.directory().set_accepting(true);
        producer.join().unwrap();
    });
}

#[test]
fn definition_before_use() {
    model(|world| {
        world.register(1);
        let site = Arc::new(Published(AtomicU64::default()));
        let (defined, used) = (site.clone(), site);
        let definer = spawn(world, move |world| {
            assert!(world.table().push(b"f"));
            defined.set(1);
        });
        let user = spawn(world, move |world| {
            if let id @ 1.. = used.get() {
                world.writer(&world.slots[0]).write(&[id]);
            }
        });
        meanwhile(world, |world| {
            let sighting = world.directory().scan(|_| false).remove(0);
            let definitions = world.definitions();
            assert!(world.read(&sighting).is_empty() || definitions == [b"f"]);
        });
        definer.join().unwrap();
        user.join().unwrap();
    });
}

#[test]
fn definitions_from_two_threads() {
    model(|world| {
        let writers = [b"a", b"b"].map(|name| spawn(world, move |world| assert!(world.table().push(name))));
        assert!(meanwhile(world, World::definitions).iter().all(|name| name == b"a" || name == b"b"));
        writers.into_iter().for_each(|writer| writer.join().unwrap());
        let mut all = world.definitions();
        all.sort();
        assert_eq!(all, [b"a", b"b"]);
        assert!(!world.table().push(b"c"));
    });
}

#[test]
fn borrowing_a_spare_ring() {
    model(|world| {
        world.register(0);
        let spare = Arc::new(Lendable(AtomicU64::default()));
        spare.put(1);
        let sample = |value: u64| {
            let spare = spare.clone();
            spawn(world, move |world| {
                let borrowed = spare.borrow()?;
                world.writer(&world.slots[0]).write(&[value]);
                spare.put(borrowed);
                Some(value)
            })
        };
        let written: Vec<u64> =
            [sample(1), sample(2)].into_iter().filter_map(|thread| thread.join().unwrap()).collect();
        let mut values = world.drain();
        values.sort_unstable();
        assert!(values == written && !values.is_empty());
    });
}

#[test]
fn flushing() {
    model(|world| {
        world.register(1);
        let (request, reply) = (Arc::new(Request::default()), Arc::new(AtomicU64::default()));
        let (asked, replied) = (request.clone(), reply.clone());
        let asker = spawn(world, move |world| {
            world.writer(&world.slots[0]).write(&[7]);
            let number = asked.ask();
            while !asked.wait(number, Duration::ZERO) {}
            assert_eq!(replied.load(Relaxed), 7);
        });
        let number = loop {
            match request.pending() {
                Some(number) => break number,
                None => yield_now(),
            }
        };
        reply.store(world.drain().iter().sum(), Relaxed);
        request.answer(number);
        asker.join().unwrap();
    });
}

#[test]
fn a_count_of_ended_calls_is_never_taken_for_another_gap() {
    model(|world| {
        world.register(1);
        let dropper = spawn(world, |world| {
            let writer = world.writer(&world.slots[0]);
            for gap in 1..=2 {
                writer.write(&[gap]);
                writer.slot.note_closed_in_gap(10 * gap);
            }
        });
        let (slot, head) = (&world.slots[0], world.slots[0].indices.head());
        assert!([0, 10 * head].contains(&slot.closed_in_gap(head)));
        dropper.join().unwrap();
        assert_eq!((slot.closed_in_gap(1), slot.closed_in_gap(2)), (0, 20));
    });
}
