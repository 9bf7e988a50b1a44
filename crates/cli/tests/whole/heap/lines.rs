//! Allocations are shown at the user's own line.

use super::*;

#[test]
fn rust_sites_are_the_programs_own_at_every_debug_level() {
    const SOURCE: &str = "heap/lines.rs";
    let scratch = Scratch::new();
    for level in ["0", "line-tables-only", "2"] {
        let program =
            scratch.native("rustc", SOURCE, &["-O", "--edition=2021", &format!("-Cdebuginfo={level}")]);
        let heap = record(&scratch, &["--alloc"], &[], &[&program]);
        assert_eq!(usage(named(&heap["lines"], "lines::copy_name")), [40, 480, 40, 480], "{level}");
        assert_eq!(figures(&heap, "lines::buffers"), [2, 50_300, 1, 300], "{level}");
        assert_eq!(named(&heap["lines"], "lines::index")["live_count"], 0, "{level}");
        if level != "0" {
            assert_eq!(usage(marked(&heap, SOURCE, "small")), [1, 300, 1, 300]);
            assert_eq!(usage(marked(&heap, SOURCE, "large")), [1, 50_000, 0, 0]);
            assert_eq!(marked(&heap, SOURCE, "index")["name"], "lines::index");
        }
        assert!(!text(&scratch, &[]).contains("reserve_rehash"), "{level}");
        assert!(text(&scratch, &["--library-frames"]).contains("reserve_rehash"), "{level}");
    }
}

#[test]
fn cpp_library_frames_fold_away_and_long_names_are_shortened() {
    const SOURCE: &str = "heap/lines.cpp";
    let scratch = Scratch::new();
    for optimization in ["-O0", "-O2"] {
        let heap =
            record(&scratch, &["--alloc"], &[], &[&scratch.native("c++", SOURCE, &[optimization, "-g"])]);
        assert_eq!(marked(&heap, SOURCE, "node")["count"], 75);
        let room = marked(&heap, SOURCE, "room");
        assert_eq!(usage(room), [75, 75 * 10 * 32, 0, 0]);
        assert_eq!(
            (&room["stack"][1], &room["frames"][1]["line"]),
            (&"main".into(), &line_of(SOURCE, "call").into())
        );
        assert_eq!([&heap["reliable"], &heap["as_of_collections"]], [true, false]);
        let thrown = &scratch.report("trace.rtrace")["exceptions"][0];
        assert!(thrown.to_string().contains("Refused") && thrown["count"] == 25, "{thrown}");

        let folded = |flags: &[&str]| {
            scratch
                .ringtrace([&["export", "trace.rtrace", "--format=folded", "-o-"], flags].concat())
                .ok()
                .stdout
        };
        let only = |flags: &[&str]| text(&scratch, &[&["--only=allocations"], flags].concat());
        for show in [&only as &dyn Fn(&[&str]) -> String, &folded] {
            let usual = show(&[]);
            assert!(
                usual.contains("stock(std::map<…>&, std::map<…>&, int)") && !usual.contains("_Rb_tree"),
                "{usual}"
            );
            assert!(show(&["--library-frames"]).contains("_Rb_tree"));
            assert!(show(&["--full-names"]).contains("stock(std::map<std::__cxx11::basic_string<char, "));
        }
        assert!(only(&[]).contains(&format!("← main  lines.cpp:{}", line_of(SOURCE, "call"))));
        let without = scratch.ringtrace(["report", "trace.rtrace", "--json", "--exclude=stock*"]).ok().json();
        assert_eq!(marked(&without["allocations"], SOURCE, "call")["count"], 75 + 75 + 25);
    }
}

#[test]
fn mono_has_lines_under_debug_and_names_what_brings_on_collections() {
    const SOURCE: &str = "heap/Lines.cs";
    let scratch = Scratch::new();
    let program = scratch.csharp(SOURCE, &["-debug"]);
    let heap = record(&scratch, &["--alloc", "--sample"], &[], &["mono", "--debug", &program, "spin"]);
    let (garbage, report) = (marked(&heap, SOURCE, "garbage"), scratch.report("trace.rtrace"));
    assert_eq!(garbage["count"], 40_000);
    // The list and its array, and what the type needs at its first use.
    assert!((77 * 8..1000).contains(&number(&marked(&heap, SOURCE, "list")["bytes"])));
    // 40 MiB go through a nursery of 4.
    assert!((8.0..12.0).contains(&garbage["collections"].as_f64().unwrap()), "{garbage}");
    assert_eq!(report["samples"]["lines"][0]["line"], line_of(SOURCE, "spin"));

    scratch.ringtrace(["record", "--include=Lines:*", "--", "mono", "--debug", &program]).ok();
    let report = scratch.report("trace.rtrace");
    let (start, inside) = (crate::support::method(&report, "Lines:Garbage ()"), line_of(SOURCE, "garbage"));
    assert!(
        start["file"].as_str().unwrap().ends_with(SOURCE)
            && (inside - 4..inside).contains(&number(&start["line"])),
        "{start}"
    );

    let heap = record(&scratch, &["--alloc"], &[], &["mono", &program]);
    assert!((40_002..40_010).contains(&number(&named(&heap["lines"], "Lines:Garbage ()")["count"])));
    let said = text(&scratch, &[]);
    assert!(said.contains("mono --debug") && said.contains("--alloc-native"), "{said}");
}
