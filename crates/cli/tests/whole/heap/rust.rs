//! A Rust program under `record`, which then holds two runtimes.

use std::alloc::{GlobalAlloc, Layout};
use std::hint::black_box;

use ringtrace::{Session, TracingAllocator};

use super::*;

const CHILD: &str = "RINGTRACE_TEST_ALLOCATING_CHILD";

/// Takes its memory from the kernel, as an allocator that is linked into a program does.
struct Pages;

// SAFETY: each block is a mapping of its own, aligned to a page, which is all that is asked for.
unsafe impl GlobalAlloc for Pages {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let (access, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: it maps new memory.
        let block = unsafe { libc::mmap(std::ptr::null_mut(), layout.size(), access, flags, -1, 0) };
        if block == libc::MAP_FAILED { std::ptr::null_mut() } else { block.cast() }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: it is the whole of a mapping from `alloc`.
        unsafe { libc::munmap(block.cast(), layout.size()) };
    }
}

/// Allocates 100 blocks of 300 bytes, and keeps every tenth.
#[inline(never)]
fn make_blocks(allocator: &dyn GlobalAlloc) {
    let layout = Layout::new::<[u8; 300]>();
    for index in 0..100 {
        // SAFETY: the layout has a size, and the block goes back with it.
        unsafe {
            let block = black_box(allocator.alloc(layout));
            if index % 10 != 0 {
                allocator.dealloc(block, layout);
            }
        }
    }
}

#[test]
fn blocks_are_counted_once_whatever_the_inner_allocator() {
    if std::env::var_os(CHILD).is_some() {
        let session = Session::from_env().unwrap();
        make_blocks(&TracingAllocator::system());
        make_blocks(&TracingAllocator::new(Pages));
        session.finish().unwrap();
        return;
    }
    let scratch = Scratch::new();
    let program = std::env::current_exe().unwrap();
    let test = "heap::rust::blocks_are_counted_once_whatever_the_inner_allocator";
    let heap = record(&scratch, &["--alloc"], &[(CHILD, "1")], &[program.to_str().unwrap(), "--exact", test]);
    let function = "whole::heap::rust::make_blocks";
    assert_eq!(figures(&heap, function), [200, 60_000, 20, 6000]);
    let passing = list(&heap["sites"]).filter(|site| list(&site["stack"]).any(|frame| frame == function));
    assert_eq!(passing.map(|site| number(&site["count"])).sum::<u64>(), 200);
}

#[ringtrace::trace]
#[inline(never)]
fn make_boxes() {
    (0..100).for_each(|number| drop(black_box(Box::new(number))));
}

#[test]
fn what_the_crate_allocates_for_itself_is_not_the_programs() {
    if std::env::var_os(CHILD).is_some() {
        return make_boxes();
    }
    let scratch = Scratch::new();
    let program = std::env::current_exe().unwrap();
    let test = "heap::rust::what_the_crate_allocates_for_itself_is_not_the_programs";
    let command = [program.to_str().unwrap(), "--exact", test];
    let heap = record(&scratch, &["--calls", "--alloc"], &[(CHILD, "1")], &command);
    let function = "whole::heap::rust::make_boxes";
    let passing = list(&heap["sites"]).filter(|site| list(&site["stack"]).any(|frame| frame == function));
    let passing: Vec<_> = passing.collect();
    assert_eq!(passing.iter().map(|site| number(&site["count"])).sum::<u64>(), 100, "{passing:?}");
    assert_eq!(crate::support::calls(&scratch.report("trace.rtrace"), function), 1);
}
