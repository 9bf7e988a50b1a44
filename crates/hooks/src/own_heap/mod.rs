//! The library's own memory, which comes from the kernel and never from the C library.
//!
//! A hook may run while the program holds a lock of its allocator, in a signal handler, in a forked
//! child, or while a garbage collector has frozen other threads. So nothing here waits. There are
//! several heaps, and a request goes to the first one that is not in use. A heap whose user is frozen,
//! or was lost in a fork, simply stays in use, and so no fork handler is needed.

mod pages;
mod shard;
mod zstd;

use std::alloc::{GlobalAlloc, Layout};
use std::cell::UnsafeCell;
use std::ptr;
use std::sync::atomic::{AtomicU8, AtomicUsize, Ordering};

use dlmalloc::Dlmalloc;
use pages::{PAGE, Pages, remap, unmap};
pub(crate) use pages::{has_thread_sanitizer, map};
use shard::Shard;

const HEAP_COUNT: usize = 16;
/// A block of this size gets a mapping of its own, which goes back to the system when it is freed.
const LARGE: usize = 256 << 10;
/// The mark of a block that is not large, but was mapped because every heap was in use.
const MAPPED: u8 = u8::MAX;

#[cfg_attr(not(test), global_allocator)]
static OWN_HEAP: OwnHeap = OwnHeap::new();

/// Each block that is not large is followed by a mark: one byte with the number of its heap.
struct OwnHeap([Heap; HEAP_COUNT]);

struct Heap {
    shard: Shard,
    blocks: UnsafeCell<Dlmalloc<Pages>>,
}

// SAFETY: `blocks` is reached only by the thread that has taken the shard.
unsafe impl Sync for Heap {}

impl Heap {
    /// Runs `work` on the heap, unless it is in use.
    #[inline]
    fn try_with<T>(&self, work: impl FnOnce(&mut Dlmalloc<Pages>) -> T) -> Option<T> {
        if !self.shard.try_take() {
            return None;
        }
        // SAFETY: the shard is ours until it is given back.
        let blocks = unsafe { &mut *self.blocks.get() };
        let mut left = self.shard.take_left();
        while left != 0 {
            let block = ptr::with_exposed_provenance_mut::<usize>(left);
            // SAFETY: `dealloc` left this block of this heap, with the next one's address in it.
            unsafe {
                left = block.read();
                blocks.c_free(block.cast());
            }
        }
        let result = work(blocks);
        self.shard.give_back();
        Some(result)
    }
}

fn is_large(layout: Layout) -> bool {
    layout.size() >= LARGE && layout.align() <= PAGE
}

/// Where a block's mark is. It leaves room for the link that a freed block may need.
fn mark_offset(size: usize) -> usize {
    size.max(size_of::<usize>())
}

impl OwnHeap {
    const fn new() -> Self {
        Self(
            [const {
                let shard = Shard { is_taken: AtomicU8::new(0), left: AtomicUsize::new(0) };
                Heap { shard, blocks: UnsafeCell::new(Dlmalloc::new_with_allocator(Pages)) }
            }; HEAP_COUNT],
        )
    }
}

// SAFETY: every block comes from dlmalloc or from the kernel with the size and alignment that were
// asked for, and its layout and its mark say where it goes back to.
unsafe impl GlobalAlloc for OwnHeap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if is_large(layout) {
            return map(layout.size());
        }
        let (offset, alignment) = (mark_offset(layout.size()), layout.align());
        let from_a_heap = self.0.iter().zip(0..).find_map(|(heap, number)| {
            // SAFETY: an alignment is a power of two.
            heap.try_with(|blocks| (unsafe { blocks.malloc(offset + 1, alignment) }, number))
        });
        let (block, mark) = from_a_heap
            .unwrap_or_else(|| (if alignment <= PAGE { map(offset + 1) } else { ptr::null_mut() }, MAPPED));
        if !block.is_null() {
            // SAFETY: the block has that one byte more.
            unsafe { block.add(offset).write(mark) };
        }
        block
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are those of `alloc`, and a block has `size` bytes.
        unsafe {
            let block = self.alloc(layout);
            if !block.is_null() && !is_large(layout) {
                block.write_bytes(0, layout.size());
            }
            block
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        let offset = mark_offset(layout.size());
        // SAFETY: the block is from `alloc` with this layout, so it is either a whole mapping or a
        // block of the heap that its mark names. The latter has the room and alignment for a link.
        unsafe {
            if is_large(layout) {
                unmap(block, layout.size());
            } else if let Some(heap) = self.0.get(usize::from(block.add(offset).read())) {
                if heap.try_with(|blocks| blocks.c_free(block)).is_none() {
                    heap.shard.leave(block.expose_provenance(), |next| block.cast::<usize>().write(next));
                }
            } else {
                unmap(block, offset + 1);
            }
        }
    }

    unsafe fn realloc(&self, block: *mut u8, old: Layout, size: usize) -> *mut u8 {
        // SAFETY: the block is from this allocator, and the caller vouches for the new layout.
        unsafe {
            let new = Layout::from_size_align_unchecked(size, old.align());
            // A sandbox may refuse `mremap` and still allow `mmap`.
            if is_large(old)
                && is_large(new)
                && let Some(moved) = remap(block, old.size(), size)
            {
                return moved;
            }
            let moved = self.alloc(new);
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(block, old.size().min(size));
                self.dealloc(block, old);
            }
            moved
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use super::*;

    /// A block in which every byte is `fill`.
    struct Filled {
        address: usize,
        layout: Layout,
        fill: u8,
    }

    impl Filled {
        fn new(heap: &OwnHeap, size: usize, alignment: usize, fill: u8) -> Self {
            let layout = Layout::from_size_align(size, alignment).unwrap();
            // SAFETY: no test asks for a size of 0.
            let address = unsafe { heap.alloc_zeroed(layout) } as usize;
            Self { address, layout, fill: 0 }.checked(size).refilled(fill)
        }

        fn checked(self, length: usize) -> Self {
            assert!(self.address != 0 && self.address.is_multiple_of(self.layout.align()));
            // SAFETY: the block is ours, and that much of it has been written.
            let bytes = unsafe { std::slice::from_raw_parts(self.address as *const u8, length) };
            assert!(bytes == vec![self.fill; length], "a block of {:?} has changed", self.layout);
            self
        }

        fn refilled(self, fill: u8) -> Self {
            // SAFETY: the block is ours.
            unsafe { (self.address as *mut u8).write_bytes(fill, self.layout.size()) };
            Self { fill, ..self }
        }

        fn resized(self, heap: &OwnHeap, size: usize) -> Self {
            // SAFETY: the block is from `heap`, with this layout.
            let address = unsafe { heap.realloc(self.address as *mut u8, self.layout, size) } as usize;
            let layout = Layout::from_size_align(size, self.layout.align()).unwrap();
            Self { address, layout, ..self }.checked(size.min(self.layout.size())).refilled(self.fill)
        }

        fn free(self, heap: &OwnHeap) {
            let size = self.layout.size();
            let Self { address, layout, .. } = self.checked(size);
            // SAFETY: the block is from `heap`, with this layout.
            unsafe { heap.dealloc(address as *mut u8, layout) };
        }
    }

    #[test]
    fn blocks_of_every_kind_keep_their_bytes_from_thread_to_thread() {
        const SIZES: [usize; 9] = [1, 7, 8, 24, 1000, PAGE, LARGE - 1, LARGE, 3 * LARGE];
        let (heap, shared) = (OwnHeap::new(), Mutex::new(Vec::<Filled>::new()));
        let work = |seed| {
            let mut random = fastrand::Rng::with_seed(seed);
            for _ in 0..1000 {
                let [first, second] = [(); 2].map(|()| SIZES[random.usize(..SIZES.len())]);
                let block = Filled::new(&heap, first, 1 << random.u32(..15), random.u8(..));
                let mut shared = shared.lock().unwrap();
                shared.push(block);
                let other = (shared.len() > 20).then(|| shared.swap_remove(random.usize(..20)));
                drop(shared);
                other.into_iter().for_each(|other| other.resized(&heap, second).free(&heap));
            }
        };
        std::thread::scope(|scope| (0..4).for_each(|seed| _ = scope.spawn(move || work(seed))));
        shared.into_inner().unwrap().into_iter().for_each(|block| block.free(&heap));
    }

    #[test]
    fn nothing_waits_when_every_heap_is_in_use() {
        let heap = OwnHeap::new();
        let early = Filled::new(&heap, 100, 8, 1);
        let address = early.address;
        assert!(heap.0.iter().all(|heap| heap.shard.try_take()));
        Filled::new(&heap, 100, 64, 2).resized(&heap, 5000).free(&heap);
        early.free(&heap);

        heap.0[0].shard.give_back();
        assert_eq!(Filled::new(&heap, 100, 8, 3).address, address, "the block that was left is not reused");
    }
}
