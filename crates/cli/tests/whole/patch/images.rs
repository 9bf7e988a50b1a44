//! Which images are patched, and what is said of them.

use std::fs;

use serde_json::Value;

use super::{MANNERS, has_method, record, stock};
use crate::support::{RINGTRACE, Scratch, callers, calls, lib_dir, run};

fn patching<'a>(report: &'a Value, image: &str) -> Option<&'a Value> {
    report["patching"].as_array().unwrap().iter().find(|it| it["image"] == image)
}

#[test]
fn a_stripped_program_has_its_functions_named_by_address() {
    let scratch = Scratch::new();
    for flags in [&["-pie"][..], &["-no-pie", "-fno-pie", "-fcf-protection"]] {
        let stock = stock(&scratch, "gcc", flags);
        let symbols = run(scratch.command("nm").arg(&stock)).ok().stdout;
        let leaf =
            symbols.lines().find_map(|line| line.strip_suffix(" T leaf")).unwrap().trim_start_matches('0');
        run(scratch.command("strip").arg(&stock)).ok();
        let (_, report) = record(&scratch, &["--patch"], &[&stock, "mixed"]);
        assert_eq!(calls(&report, &format!("stock+0x{leaf}")), 1_000_000, "{flags:?}");
    }
}

#[test]
fn a_plugin_is_patched_before_its_constructor_each_time_that_it_is_loaded() {
    let scratch = Scratch::new();
    let (stock, plugin) =
        (stock(&scratch, "gcc", &[]), scratch.native("gcc", "patch/plugin.c", &["-O2", "-shared", "-fPIC"]));
    for manner in MANNERS {
        let (_, report) =
            record(&scratch, &[manner, &["--patch=plug*"]].concat(), &[&stock, "plugins", &plugin]);
        assert_eq!([calls(&report, "plugin_work"), calls(&report, "begin")], [200_000, 20], "{manner:?}");
    }
    let (_, report) = record(&scratch, &["--patch=plug*"], &[&stock, "plugins", &plugin]);
    assert!(patching(&report, "stock").is_none() && !has_method(&report, "main"));
}

#[test]
fn a_plugin_that_cannot_be_patched_in_time_is_named() {
    let scratch = Scratch::new();
    let stock = stock(&scratch, "gcc", &[]);
    let silent = scratch.native(
        "gcc",
        "patch/plugin.c",
        &["-O2", "-shared", "-fPIC", "-nostartfiles", "-Wl,-z,nodelete"],
    );
    let outcome =
        scratch.ringtrace(["record", "--patch", "--patch=plugin", "--", &stock, "plugins", &silent]);
    outcome.says("plugin was not patched");
    assert_eq!(scratch.report("trace.rtrace")["complete"], false);
}

#[test]
fn the_c_library_has_the_programs_calls_and_not_the_tracers() {
    let scratch = Scratch::new();
    let stock = stock(&scratch, "gcc", &[]);
    for extra in [&["--ring-size", "4K"][..], &["--adaptive", "--sample=10000"], &["--alloc", "--calls"]] {
        let (_, report) = record(&scratch, &[&["--patch=*"], extra].concat(), &[&stock, "library"]);
        let methods = report["methods"].as_array().unwrap();
        let of = |part: &str| -> u64 {
            let named = methods.iter().filter(|it| it["name"].as_str().unwrap().ends_with(part));
            named.filter(|it| it["image"] == "libc.so.6").map(|it| it["calls"].as_u64().unwrap()).sum()
        };
        // The C library has several names for each function.
        assert_eq!(of("strtol") + of("strtoq") + of("strtoll"), 100_000, "{extra:?}");
        assert_eq!([of("syscall"), of("errno_location"), of("clock_gettime")], [0; 3], "{extra:?}");
        assert!(
            report["notes"].to_string().contains("ld-linux-x86-64.so.2 was not patched"),
            "{}",
            report["notes"]
        );
    }
}

#[test]
fn the_numbers_of_an_image_add_up_and_a_skipped_function_has_a_reason() {
    let scratch = Scratch::new();
    let (_, report) = record(&scratch, &["--patch=*"], &[&stock(&scratch, "gcc", &[]), "tails"]);
    let library = patching(&report, "libc.so.6").unwrap();
    let (skipped, number) =
        (library["skipped"].as_array().unwrap(), |key: &str| library[key].as_u64().unwrap());
    assert_eq!(number("functions"), number("timed") + number("counted_only") + skipped.len() as u64);
    assert!(number("timed") > 2000 && !skipped.is_empty(), "{library}");
    assert!(skipped.iter().all(|it| it["name"] != "" && it["reason"] != ""), "{library}");
}

#[test]
fn a_plan_is_kept_and_is_not_used_for_another_build_or_when_damaged() {
    let scratch = Scratch::new();
    let leaves = |stock: &str| {
        let mut command = scratch.command(RINGTRACE);
        run(command
            .args(["record", "--patch", "--", stock, "mixed"])
            .env("XDG_CACHE_HOME", scratch.path("cache")))
        .ok();
        calls(&scratch.report("trace.rtrace"), "leaf")
    };
    let plans = || {
        let found =
            run(scratch.command("find").args([scratch.path("cache")]).args(["-path", "*/plans/*"])).ok();
        found
            .stdout
            .lines()
            .map(|path| (path.to_owned(), fs::metadata(path).unwrap().modified().unwrap()))
            .collect()
    };
    let first = stock(&scratch, "gcc", &["-Wl,--build-id=0x1234"]);
    assert_eq!(leaves(&first), 1_000_000);
    let kept: Vec<_> = plans();
    assert_eq!((leaves(&first), kept.len(), plans()), (1_000_000, 1, kept.clone()));
    fs::write(&kept[0].0, "junk").unwrap();
    assert_eq!(leaves(&first), 1_000_000);
    assert_eq!(leaves(&stock(&scratch, "clang", &["-Wl,--build-id=0x1234"])), 1_000_000);
}

#[test]
fn the_library_patches_without_record() {
    let scratch = Scratch::new();
    let mut command = scratch.command(stock(&scratch, "gcc", &[]));
    command.arg("mixed").env("LD_PRELOAD", lib_dir().join("libringtrace.so"));
    for options in ["patch", "patch=*,adaptive"] {
        run(command.env("RINGTRACE", options)).ok();
        let report = scratch.report("trace.rtrace");
        assert_eq!((calls(&report, "leaf"), callers(&report, "after")), (1_000_000, vec![("main", 10)]));
        assert_eq!(report["threads"].as_array().unwrap().len(), 1, "{options}: {}", report["threads"]);
    }
}

#[test]
fn a_child_that_cannot_be_patched_makes_the_trace_incomplete() {
    let scratch = Scratch::new();
    let child = format!("{} tails; true", stock(&scratch, "gcc", &["-static"]));
    scratch.ringtrace(["record", "--patch", "--", "sh", "-c", &child]).says("statically linked");
    assert_eq!(scratch.report("trace.rtrace")["complete"], false);
}

#[test]
fn monos_own_functions_can_be_patched_beside_its_methods() {
    let scratch = Scratch::new();
    let fib = scratch.csharp("workloads/Fib.cs", &[]);
    let (_, report) = record(&scratch, &["--patch", "--adaptive"], &["mono", &fib]);
    assert_eq!([calls(&report, "mono_jit_exec"), calls(&report, "FibWorkload:Fib (int)")], [1, 7_049_155]);
}
