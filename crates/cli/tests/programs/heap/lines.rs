//! Allocates only through the standard library. With `--cfg arena` or `--cfg mimalloc` it has another allocator.

use std::alloc::{GlobalAlloc, Layout};
use std::collections::HashSet;
use std::hint::black_box;
use std::mem::forget;

#[allow(dead_code)]
struct Other;

#[cfg(any(arena, mimalloc))]
#[global_allocator]
static ALLOCATOR: Other = Other;

#[cfg(mimalloc)]
unsafe impl GlobalAlloc for Other {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        extern "C" {
            fn mi_malloc_aligned(size: usize, alignment: usize) -> *mut u8;
        }
        mi_malloc_aligned(layout.size(), layout.align())
    }

    unsafe fn dealloc(&self, block: *mut u8, _: Layout) {
        extern "C" {
            fn mi_free(block: *mut u8);
        }
        mi_free(block)
    }
}

#[cfg(not(mimalloc))]
unsafe impl GlobalAlloc for Other {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        static mut ARENA: [u128; 1 << 16] = [0; 1 << 16];
        static mut USED: usize = 0;
        let block = (&raw mut ARENA).cast::<u128>().add(USED);
        USED += layout.size().div_ceil(16);
        block.cast()
    }

    unsafe fn dealloc(&self, _: *mut u8, _: Layout) {}
}

#[inline(never)]
fn copy_name(name: &str) {
    forget(black_box(String::from(name))); // name
    black_box(());
}

#[inline(never)]
fn buffers() {
    forget(black_box(vec![7u8; 300])); // small
    drop(black_box(vec![7u8; 50_000])); // large
}

#[inline(never)]
fn index() -> usize {
    black_box((0..500).collect::<HashSet<u64>>()).len() // index
}

fn main() {
    for _ in 0..40 {
        copy_name(black_box("twelve bytes"));
    }
    buffers();
    black_box(index());
}
