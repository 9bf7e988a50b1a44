//! The unwinder against the system's, on optimized code.

use std::collections::BTreeMap;
use std::io;

use ringtrace_trace::{Batch, Catalog, Event, Reader, Sink, StackId};

use super::*;

/// For each size of block, the addresses of its stack, innermost first.
#[derive(Default)]
struct StacksBySize(BTreeMap<u64, Vec<u64>>);

impl Sink for StacksBySize {
    fn events(&mut self, catalog: &Catalog, batch: &Batch) -> io::Result<()> {
        for (_, event) in batch {
            if let Event::Alloc { size, mut stack, .. } = event {
                let mut addresses = Vec::new();
                while stack != StackId::NONE {
                    let method = catalog.method(catalog.stack(stack).method);
                    addresses.push(catalog.image(method.image).bias + method.offset);
                    stack = catalog.stack(stack).parent;
                }
                self.0.insert(size, addresses);
            }
        }
        Ok(())
    }
}

fn cross_check(compiler: &str, flags: &[&str]) {
    let scratch = Scratch::new();
    let plugins = ["200", "4000"].map(|room| {
        let built =
            scratch.native("cc", "heap/hop.c", &["-O2", "-shared", "-fPIC", &format!("-DROOM={room}")]);
        let renamed = format!("{built}{room}.so");
        std::fs::rename(built, &renamed).unwrap();
        renamed
    });
    let program = scratch.native(compiler, "heap/walk.c", &[flags, &["-pthread", "-ldl", "-w"]].concat());
    let command = ["record", "--alloc", "--", &program, &plugins[0], &plugins[1], &plugins[0]];
    let printed = scratch.ringtrace(command).ok().stdout;

    let mut recorded = StacksBySize::default();
    Reader::open(scratch.path("trace.rtrace")).unwrap().read_into(&mut recorded).unwrap();
    assert!(printed.lines().count() > 1000);
    for line in printed.lines().map(numbers) {
        // The innermost frame is at two different calls of one function.
        assert_eq!(recorded.0[&line[0]][1..], line[1..], "the block of {} bytes", line[0]);
    }
}

#[test]
fn gcc_c() {
    cross_check("gcc", &["-O2", "-fomit-frame-pointer"]);
}

#[test]
fn gcc_cpp_at_a_fixed_address_with_frame_pointers() {
    cross_check("g++", &["-O2", "-fno-omit-frame-pointer", "-no-pie"]);
}

#[test]
fn clang_cpp() {
    cross_check("clang++", &["-O3", "-fomit-frame-pointer"]);
}
