//! Calls that are only counted: finding a method's meter, and the tables of counts.

use std::sync::Arc;

use loom::thread;

use crate::shared::counts::{Harvested, bump, clear};
use crate::shared::handoff::Published;
use crate::shared::index::Index;
use crate::shared::slots::{Counters, Directory, Slot};
use crate::shared::table::{DefinitionTable, Ends};
use crate::sync::Ordering::Relaxed;
use crate::sync::{AtomicU32, AtomicU64};

#[test]
fn all_threads_find_one_meter_for_a_key() {
    loom::model(|| {
        let shared = Arc::new((<[AtomicU32; 2]>::default(), <[AtomicU64; 2]>::default()));
        let add = |item: u32| {
            let shared = shared.clone();
            thread::spawn(move || {
                let (index, keys) = (Index(&shared.0), &shared.1);
                keys[item as usize].store(7, Relaxed);
                assert!(index.insert(0, item));
                index.find(0, |found| (keys[found as usize].load(Relaxed) == 7).then_some(found))
            })
        };
        let [first, second] = [add(0), add(1)].map(|thread| thread.join().unwrap());
        assert!(first.is_some() && first == second);
    });
}

#[derive(Default)]
struct World {
    counters: Counters,
    slots: [Slot; 1],
    counts: [AtomicU64; 1],
    ends: Ends,
    entries: [AtomicU64; 3],
}

impl World {
    fn directory(&self) -> Directory<'_> {
        Directory { counters: &self.counters, slots: &self.slots, max_slots: 1 }
    }

    fn table(&self) -> DefinitionTable<'_> {
        DefinitionTable { ends: &self.ends, words: &self.entries }
    }

    /// One round of a drain, which takes a thread that is ending for dead. Says whether it was the last.
    fn harvest(&self, harvested: &mut Harvested, total: &mut u64) -> bool {
        let sightings = self.directory().scan(|_| true);
        let cells = self.table().between(0, self.table().newest()).len();
        sightings.first().is_some_and(|sighting| {
            assert!(sighting.holds_counts);
            harvested.update(&self.counts, cells, |_, calls| *total += calls);
            sighting.end.is_some()
        })
    }
}

#[test]
fn every_count_is_delivered_once_though_another_thread_gave_the_verdict() {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(3);
    builder.check(|| {
        let (world, shortcut) = (Arc::new(World::default()), Arc::new(Published(AtomicU64::default())));
        // What the ring's last owner left.
        world.counts[0].store(99, Relaxed);
        let judge = thread::spawn({
            let (world, shortcut) = (world.clone(), shortcut.clone());
            move || world.table().push(&[0]).then(|| shortcut.set(1))
        });
        let caller = thread::spawn({
            let world = world.clone();
            move || {
                let (_, slot) = world.directory().add(0, 1).unwrap();
                clear(&world.counts);
                slot.holds_counts.store(1, Relaxed);
                slot.open();
                let calls = (0..2).filter(|_| shortcut.get() != 0).map(|_| bump(&world.counts[0])).count();
                slot.announce_end();
                calls as u64
            }
        });
        let drain = thread::spawn({
            let world = world.clone();
            move || {
                let (mut harvested, mut total) = (Harvested::default(), 0);
                (world.harvest(&mut harvested, &mut total), harvested, total)
            }
        });
        let (is_retired, mut harvested, mut total) = drain.join().unwrap();
        let calls = judge.join().map(|_| caller.join().unwrap()).unwrap();
        assert!(is_retired || world.harvest(&mut harvested, &mut total));
        assert_eq!(total, calls);
    });
}
