//! A model of how threads share one of the shared library's own heaps.

use std::sync::Arc;

use loom::cell::Cell;
use loom::thread;

use crate::sync::{AtomicU8, AtomicUsize, Ordering};

#[path = "../../crates/hooks/src/own_heap/shard.rs"]
mod shard;

/// Loom fails the model if two threads reach one of these cells without an order between them.
struct Heap {
    shard: shard::Shard,
    /// How often each block has been freed.
    freed: Cell<[u8; 3]>,
    /// The link in each block. There is no block 0.
    links: [Cell<usize>; 3],
}

impl Heap {
    /// Frees the blocks that were left and then `block`, unless the heap is in use.
    fn try_free(&self, block: usize) -> bool {
        if !self.shard.try_take() {
            return false;
        }
        let (mut times_freed, mut left) = (self.freed.get(), self.shard.take_left());
        while left != 0 {
            times_freed[left] += 1;
            left = self.links[left].get();
        }
        times_freed[block] += 1;
        self.freed.set(times_freed);
        self.shard.give_back();
        true
    }
}

#[test]
fn every_block_is_freed_once() {
    loom::model(|| {
        let shard = shard::Shard { is_taken: AtomicU8::default(), left: AtomicUsize::default() };
        #[allow(clippy::arc_with_non_send_sync, reason = "loom's threads are coroutines")]
        let heap = Arc::new(Heap { shard, freed: Cell::default(), links: Default::default() });
        let threads = [1, 2].map(|block| {
            let heap = heap.clone();
            thread::spawn(move || {
                if !heap.try_free(block) {
                    heap.shard.leave(block, |next| heap.links[block].set(next));
                }
            })
        });
        heap.try_free(0);
        threads.into_iter().for_each(|thread| thread.join().unwrap());
        assert!(heap.try_free(0));
        assert_eq!(heap.freed.get()[1..], [1, 1]);
    });
}
