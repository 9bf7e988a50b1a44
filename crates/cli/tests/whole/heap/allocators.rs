//! Every way to allocate, in front of each allocator.

use super::*;

const JEMALLOC: &str = "libjemalloc.so.2";
const MIMALLOC: &str = "libmimalloc.so.2";

/// Links an allocator, so that a missing one fails the test where a preloaded one would not.
fn linked_with(scratch: &Scratch, compiler: &str, source: &str, library: &str, flags: &[&str]) -> String {
    scratch.native(compiler, source, &[flags, &["-Wl,--no-as-needed", &format!("-l:{library}")]].concat())
}

#[track_caller]
fn check_forms(heap: &Value) {
    assert_eq!(figures(heap, "before_main"), [1, 11, 1, 11]);
    assert_eq!(figures(heap, "plain"), [4, 6000, 0, 0]);
    assert_eq!(figures(heap, "aligned"), [4, 16_384, 4, 16_384]);
    assert_eq!(figures(heap, "paged"), [1, 4096, 1, 4096]);
    assert_eq!(figures(heap, "failing"), [1, 77, 1, 77]);
    assert_eq!(figures(heap, "shrinking")[1..], [55, 0, 0]);
    assert_eq!(figures(heap, "in_thread"), [10, 220, 0, 0]);
    assert_eq!(figures(heap, "at_thread_exit"), [30, 990, 10, 330]);
    assert_eq!(heap["reliable"], true);
}

#[test]
fn every_c_form_is_exact() {
    let scratch = Scratch::new();
    for library in ["libc.so.6", JEMALLOC, MIMALLOC] {
        let program = linked_with(&scratch, "cc", "heap/forms.c", library, EXACT);
        check_forms(&record(&scratch, &["--alloc"], &[], &[&program]));
    }
}

#[test]
fn a_failed_reallocation_keeps_a_sampled_block() {
    let scratch = Scratch::new();
    let program = scratch.native("cc", "heap/forms.c", EXACT);
    let heap = record(&scratch, &["--alloc-sample", "2"], &[], &[&program]);
    assert_eq!(figures(&heap, "failing"), [1, 77, 1, 77]);
    assert_eq!(figures(&heap, "plain"), [4, 6000, 0, 0]);
}

#[test]
fn dlsym_may_allocate_and_calloc_may_call_malloc() {
    let scratch = Scratch::new();
    let layer = scratch.native("cc", "heap/layered.c", &["-O2", "-fno-builtin", "-shared", "-fPIC", "-w"]);
    let program = scratch.native("cc", "heap/forms.c", &[EXACT, &["-Wl,--no-as-needed", &layer]].concat());
    check_forms(&record(&scratch, &["--alloc"], &[], &[&program]));
}

#[test]
fn a_library_that_starts_first_is_recorded_whatever_lock_it_holds() {
    let scratch = Scratch::new();
    let early = scratch.native("cc", "heap/early.c", &[EXACT, &["-shared", "-fPIC"]].concat());
    let program = scratch.native("cc", "heap/forms.c", &[EXACT, &["-Wl,--no-as-needed", &early]].concat());
    let preload = crate::support::lib_dir().join("libringtrace.so");
    for first in ["atexit", "pthread_atfork", "setenv"] {
        let heap = record(&scratch, &["--alloc"], &[("FIRST", first)], &[&program]);
        assert_eq!(figures(&heap, "library_starts"), [2, 1333, 1, 1234]);

        let mut alone = scratch.command(&program);
        run(alone
            .env("LD_PRELOAD", &preload)
            .env("RINGTRACE", "alloc,output=alone.rtrace")
            .env("FIRST", first))
        .ok();
        let heap = &scratch.report("alone.rtrace")["allocations"];
        assert_eq!(figures(heap, "library_starts"), [2, 1333, 1, 1234]);
        check_forms(heap);
    }
}

#[track_caller]
fn check_operators(heap: &Value) {
    assert_eq!(figures(heap, "paired()"), [12, 3072, 0, 0]);
    assert_eq!(figures(heap, "kept()"), [1, 256, 1, 256]);
}

#[test]
fn every_cpp_form_is_counted_once_and_fails_as_it_would() {
    let scratch = Scratch::new();
    // Debian's mimalloc is built as C, and aborts where it should throw.
    for (library, may_fail) in [("libstdc++.so.6", true), (JEMALLOC, true), (MIMALLOC, false)] {
        let program = linked_with(&scratch, "c++", "heap/operators.cpp", library, &["-O0", "-std=c++17"]);
        let command = [&program, "fail"];
        check_operators(&record(&scratch, &["--alloc"], &[], &command[..=usize::from(may_fail)]));
    }
}

#[test]
fn a_cpp_plugin_works_in_a_c_program() {
    let scratch = Scratch::new();
    let plugin = scratch.native("c++", "heap/operators.cpp", &["-O0", "-std=c++17", "-shared", "-fPIC"]);
    let host = scratch.native("cc", "heap/host.c", &["-ldl"]);
    check_operators(&record(&scratch, &["--alloc"], &[], &[&host, &plugin]));
}
