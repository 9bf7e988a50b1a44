//! Memory that does not come through the C library's `malloc`.

use super::*;
use crate::support::calls;

#[test]
fn an_allocator_in_the_program_is_patched() {
    let scratch = Scratch::new();
    for optimization in ["-O0", "-O2"] {
        let program = scratch.native("cc", "heap/linked.c", &[optimization, "-fno-builtin"]);
        for options in
            [&["--alloc"][..], &["--alloc", "--patch", "--calls"], &["--alloc", "--patch", "--adaptive"]]
        {
            let heap = record(&scratch, options, &[], &[&program]);
            assert_eq!(figures(&heap, "work"), [500, 20_000, 100, 4000], "{optimization} {options:?}");
            assert_eq!(figures(&heap, "others"), [2, 100, 0, 0]);
            let report = scratch.report("trace.rtrace");
            assert_eq!((&report["complete"], &heap["unmatched_frees"]), (&true.into(), &0.into()));
            assert!(options.len() == 1 || calls(&report, "free") == 402);
        }
    }
}

#[test]
fn rusts_global_allocator_is_seen_whatever_it_is() {
    let scratch = Scratch::new();
    for flags in [
        &["--cfg=arena"][..],
        &["--cfg=arena", "-Csymbol-mangling-version=v0"],
        &["--cfg=mimalloc", "-O", "-Clink-arg=-l:libmimalloc.so.2"],
    ] {
        let program =
            scratch.native("rustc", "heap/lines.rs", &[&["--edition=2021", "-Awarnings"], flags].concat());
        let heap = record(&scratch, &["--alloc"], &[], &[&program]);
        assert_eq!(usage(named(&heap["lines"], "lines::copy_name")), [40, 480, 40, 480], "{flags:?}");
        assert_eq!(usage(named(&heap["lines"], "lines::buffers")), [2, 50_300, 1, 300]);
        assert_eq!(heap["unmatched_frees"], 0);
    }
}

#[test]
fn an_allocator_that_cannot_be_patched_makes_the_trace_incomplete() {
    let scratch = Scratch::new();
    let program = scratch.native("cc", "heap/linked.c", &["-fno-builtin", "-fno-asynchronous-unwind-tables"]);
    run(scratch.command(RINGTRACE).args(["record", "--alloc", "--", &program]))
        .says("takes from its own allocator is missing");
}

#[test]
fn pages_are_recorded_on_request_and_missed_ones_get_a_note() {
    const MIB: u64 = 1 << 20;
    let scratch = Scratch::new();
    let program = scratch.native("cc", "heap/pages.c", EXACT);
    let has_note = || scratch.report("trace.rtrace")["notes"].to_string().contains("--alloc-mmap");
    let heap = record(&scratch, &["--alloc"], &[], &[&program]);
    let most = list(&heap["resident"]).map(|point| number(&point["bytes"])).max().unwrap();
    assert!((96 * MIB..104 * MIB).contains(&most) && has_note(), "{most}");

    let heap = record(&scratch, &["--alloc-mmap"], &[], &[&program]);
    assert_eq!(figures(&heap, "mapped"), [1, 100 * MIB, 2, 20 * MIB]);
    assert_eq!(figures(&heap, "moved"), [2, 4 * MIB, 1, 3 * MIB]);
    assert_eq!(figures(&heap, "reserved"), [0; 4]);
    assert_eq!(usage(named(&heap["types"], "[brk]")), [1, 5000, 1, 4000]);
    assert!(heap["peak_bytes"] == 100 * MIB + 7 && !has_note());
}

#[test]
fn monos_native_heap_stands_beside_the_managed_one() {
    let scratch = Scratch::new();
    let heap = record(&scratch, &["--alloc-native"], &[], &["mono", &scratch.csharp("heap/Lines.cs", &[])]);
    let native = named(&heap["lines"], "Lines:Native ()");
    // Mono allocates too, to compile the call.
    assert!((15 << 20..16 << 20).contains(&number(&native["live_bytes"])), "{native}");
    assert!(number(&named(&heap["types"], "[malloc]")["live_bytes"]) >= 15 << 20);
    assert!(number(&named(&heap["types"], "System.Byte[]")["count"]) >= 40_000);
}

#[test]
fn a_patched_new_can_throw_through_the_programs_own_unwinder() {
    let scratch = Scratch::new();
    let allocator = scratch.native("cc", "heap/linked.c", &["-O2", "-fno-builtin", "-Dmain=unused", "-c"]);
    let program =
        scratch.native("c++", "heap/linked_new.cpp", &[&allocator, "-static-libstdc++", "-static-libgcc"]);
    let heap = record(&scratch, &["--alloc"], &[], &[&program]);
    assert_eq!(figures(&heap, "kept()"), [2, 48, 1, 40]);
    assert_eq!(scratch.report("trace.rtrace")["complete"], true);
}

#[test]
#[cfg(target_arch = "x86_64")]
fn wide_registers_survive_a_patched_allocator() {
    let scratch = Scratch::new();
    let flags: &[&str] = if is_x86_feature_detected!("avx2") { &["-mavx2"] } else { &[] };
    let program = scratch.native("gcc", "heap/linked.c", &[&["-O2", "-fno-builtin"], flags].concat());
    // The C library's AVX2 functions clear the upper halves, and its AVX-512 ones do not.
    let tunables = ("GLIBC_TUNABLES", "glibc.cpu.hwcaps=-AVX512VL,-AVX512F,-AVX512BW");
    assert_eq!(at(&record(&scratch, &["--alloc"], &[tunables], &[&program]), "work", "count"), 500);
}
