//! An allocation-bound Rust program. Usage: churn plain|ringtrace|dhat ALLOCATIONS
//!
//! Prints how many allocations the tracer saw, which includes a few of the standard library's.

use std::alloc::{GlobalAlloc, Layout, System};
use std::hint::black_box;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

/// One program for all three, so that they run the same code. Each frees what the others allocate,
/// since all end in the system's allocator.
struct Chosen(AtomicU8);

#[global_allocator]
static CHOSEN: Chosen = Chosen(AtomicU8::new(0));
static RINGTRACE: ringtrace::TracingAllocator = ringtrace::TracingAllocator::system();

impl Chosen {
    fn get(&self) -> &dyn GlobalAlloc {
        match self.0.load(Relaxed) {
            0 => &System,
            1 => &RINGTRACE,
            _ => &dhat::Alloc,
        }
    }
}

// SAFETY: every call goes to an allocator that hands it on to the system's.
unsafe impl GlobalAlloc for Chosen {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are passed on.
        unsafe { self.get().alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promises are passed on.
        unsafe { self.get().dealloc(block, layout) }
    }
}

#[inline(never)]
fn descend(depth: u32, count: usize) -> usize {
    if depth > 1 {
        return black_box(descend(depth - 1, count)) + 1;
    }
    let mut window: [Vec<u8>; 1024] = std::array::from_fn(|_| Vec::new());
    (0..count).for_each(|index| window[index % 1024] = black_box(Vec::with_capacity(16 + index % 8 * 24)));
    count
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, tracer, count] = &std::env::args().collect::<Vec<String>>()[..] else {
        return Err("usage: churn plain|ringtrace|dhat ALLOCATIONS".into());
    };
    let count = count.parse()?;
    let seen = match tracer.as_str() {
        "ringtrace" => {
            CHOSEN.0.store(1, Relaxed);
            let session = ringtrace::Session::builder().options("alloc").output("trace.rtrace").start()?;
            descend(10, count);
            session.finish()?.events() / 2
        }
        "dhat" => {
            CHOSEN.0.store(2, Relaxed);
            let _profiler = dhat::Profiler::builder().trim_backtraces(None).build();
            descend(10, count);
            dhat::HeapStats::get().total_blocks
        }
        _ => black_box(descend(10, count)) as u64,
    };
    println!("{seen}");
    Ok(())
}
