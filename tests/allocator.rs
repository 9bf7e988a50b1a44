//! `TracingAllocator` as the global allocator, and the helpers that count.

use std::hint::black_box;

use ringtrace::{TracingAllocator, assert_allocations, count_allocations};

#[global_allocator]
static ALLOC: TracingAllocator = TracingAllocator::system();

#[test]
fn allocations_and_reallocations_are_counted_for_this_thread_only() {
    let ((), made) = count_allocations(|| {
        let mut bytes = black_box(vec![0u8; 100]);
        bytes.reserve_exact(200);
        black_box(bytes);
    });
    assert_eq!((made.count(), made.bytes()), (2, 400));

    let turns = std::sync::Barrier::new(2);
    let take_turns = |work: fn()| {
        turns.wait();
        work();
        turns.wait();
    };
    std::thread::scope(|scope| {
        scope.spawn(|| take_turns(|| drop(black_box(Box::new(1)))));
        assert_allocations(0, || take_turns(|| ()));
    });
}

#[test]
#[should_panic(expected = "expected 0 allocations, but there were 1, of 8 bytes")]
fn a_wrong_number_fails() {
    assert_allocations(0, || assert_allocations(1, || Box::new(1u64)));
}

#[cfg(not(feature = "off"))]
#[test]
fn a_session_sees_each_block_and_none_of_its_own() {
    use ringtrace::{Batch, Catalog, Event, Reader, Session, Sink, StackId};

    const SIZE: usize = 123_457;

    /// What became of the blocks whose size is a multiple of `SIZE`.
    #[derive(Default)]
    struct Story(Vec<&'static str>, u64);

    impl Sink for Story {
        fn events(&mut self, catalog: &Catalog, batch: &Batch) -> std::io::Result<()> {
            assert!(!catalog.thread(batch.thread()).name.starts_with("ringtrace"));
            for (_, event) in batch {
                match event {
                    Event::Alloc { address, size, stack, .. } if size % SIZE as u64 == 0 => {
                        assert_ne!(stack, StackId::NONE);
                        self.0.push("alloc");
                        self.1 = address;
                    }
                    Event::Free { address } if address == self.1 => self.0.push("free"),
                    Event::FreeUndone { address } if address == self.1 => self.0.push("undone"),
                    _ => {}
                }
            }
            Ok(())
        }
    }

    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("trace.rtrace");
    let session = Session::builder().output(&file).options("alloc").start().unwrap();
    let mut bytes = assert_allocations(1, || vec![0u8; SIZE]);
    assert!(bytes.try_reserve_exact(1 << 60).is_err());
    bytes.reserve_exact(SIZE);
    drop(black_box(bytes));
    // Meanwhile the drain starts threads, to look at the resident memory.
    std::thread::sleep(std::time::Duration::from_millis(300));
    assert_eq!(session.finish().unwrap().dropped_events(), 0);

    let mut story = Story::default();
    Reader::open(&file).unwrap().read_into(&mut story).unwrap();
    assert_eq!(story.0[..6], ["alloc", "free", "undone", "free", "alloc", "free"]);
}
