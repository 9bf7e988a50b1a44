//! What changes by chance, or by the compiler's choice, passes. What hides behind it does not.

use std::fs;

use serde_json::json;

use super::{build, cause, record, ringtrace};
use crate::support::{Scratch, program, run};

const DIFF: &str = "diff --json base.rtrace new.rtrace";

#[test]
fn a_lost_free_fails_and_a_dead_worker_cannot_be_compared() {
    let scratch = Scratch::new();
    let with = |name, flags: &[&str]| {
        build(&scratch, name, "compare/workers.c", flags);
        record(&scratch, name, "counts,alloc", &[&format!("./{name}")]).ok();
    };
    with("base", &[]);
    ringtrace(&scratch, "diff --save base.json base.rtrace").ok();
    with("new", &["-DLEAK"]);
    for base in ["base.rtrace", "base.json"] {
        let result = ringtrace(&scratch, &format!("diff --json {base} new.rtrace")).exits(1).json();
        assert_eq!(cause(&result), ("serve", "live_bytes", 0, 500_000));
    }
    for (death, words) in
        [("-DDIES=abort()", "1 worker crashed"), ("-DDIES=exit(3)", "1 worker exited with an error")]
    {
        with("new", &[death]);
        ringtrace(&scratch, "diff base.json new.rtrace").exits(2).says(words);
        ringtrace(&scratch, "bench --base ./base --new ./new").exits(2).says(words);
        assert_eq!(
            ringtrace(&scratch, "diff --json new.rtrace new.rtrace").ok().json()["verdict"],
            "unchanged"
        );
    }
}

#[test]
fn a_baseline_of_several_runs_knows_what_varies_and_keeps_the_rest_exact() {
    let scratch = Scratch::new();
    build(&scratch, "base", "compare/varying.c", &[]);
    let files: Vec<_> = (0..10).map(|run| format!("{run}.rtrace")).collect();
    (0..10).for_each(|run| _ = record(&scratch, &run.to_string(), "counts,alloc", &["./base"]).ok());
    ringtrace(&scratch, &format!("diff --save base.json {} --repeat {}", files[0], files[1..].join(" ")))
        .ok();
    let judge = |flags: &[&str]| {
        build(&scratch, "new", "compare/varying.c", flags);
        record(&scratch, "new", "counts,alloc", &["./new"]).ok();
        ringtrace(&scratch, "diff --json base.json new.rtrace")
    };
    judge(&[]).ok().says("`poll_once`");
    assert_eq!(cause(&judge(&["-DEXTRA"]).exits(1).json()), ("answer", "allocations", 100, 200));
    assert_eq!(cause(&judge(&["-DMORE=5000"]).exits(1).json()).0, "poll_once");
    record(&scratch, "other", "counts", &["./base"]).ok();
    ringtrace(&scratch, "diff --save out.json 0.rtrace --repeat other.rtrace")
        .exits(2)
        .says("other.rtrace is no run of the base");
}

#[test]
fn bench_never_fails_a_count_that_varies_from_one_pair() {
    let scratch = Scratch::new();
    build(&scratch, "base", "compare/varying.c", &[]);
    build(&scratch, "new", "compare/varying.c", &["-DMORE=1500"]);
    for _ in 0..5 {
        let result = ringtrace(&scratch, "bench --json --base ./base --new ./base --budget 0").ok().json();
        assert_eq!(result["verdict"], "inconclusive");
    }
    fs::write(scratch.path("ringtrace.toml"), "thresholds.time = 'off'").unwrap();
    let result = ringtrace(&scratch, "bench --json --base ./base --new ./new --budget 150s").exits(1).json();
    assert_eq!((cause(&result).0, cause(&result).1), ("poll_once", "calls"));
}

#[test]
fn nunit_s_own_work_is_left_out() {
    let scratch = Scratch::new();
    let with = |name, flags: &[&str]| {
        let mut compiler = scratch.command("mcs");
        run(compiler
            .args(["-t:library", "-pkg:nunit", "-out:Suite.dll"])
            .arg(program("compare/Suite.cs"))
            .args(flags))
        .ok();
        record(&scratch, name, "counts,alloc", &["nunit-console", "-noresult", "Suite.dll"]).ok();
    };
    with("base", &[]);
    with("new", &[]);
    ringtrace(&scratch, DIFF).ok();
    with("new", &["-d:EXTRA"]);
    assert_eq!(
        cause(&ringtrace(&scratch, DIFF).exits(1).json()),
        ("Suite:Serve ()", "allocations", 100, 200)
    );
}

fn build_plain(scratch: &Scratch, name: &str, flags: &[&str]) {
    fs::rename(scratch.native("gcc", "compare/inlined.c", &[&["-O2"], flags].concat()), scratch.path(name))
        .unwrap();
}

#[test]
fn a_change_in_inlining_alone_is_no_regression() {
    let scratch = Scratch::new();
    let with = |name, flags: &[&str]| {
        build_plain(&scratch, name, flags);
        record(&scratch, name, "patch,counts", &[&format!("./{name}")]).ok();
    };
    with("base", &[]);
    with("new", &["-DKEEP=noinline"]);
    let result = ringtrace(&scratch, DIFF).ok().json();
    let first = &result["findings"][0];
    assert_eq!(
        json!([result["verdict"], first["name"], first["status"], first["new"]]),
        json!(["inconclusive", "mix", "appeared", 1000])
    );
    fs::write(scratch.path("ringtrace.toml"), "thresholds.time = 'off'").unwrap();
    assert_eq!(
        ringtrace(&scratch, "bench --json --base ./base --new ./new --budget 150s").ok().json()["verdict"],
        "unchanged"
    );
    with("new", &["-DKEEP=noinline", "-DROUNDS=1100"]);
    assert_eq!(cause(&ringtrace(&scratch, DIFF).exits(1).json()), ("step", "calls", 1000, 1100));
}

#[test]
fn samples_name_a_slower_function_of_a_program_as_it_is() {
    let scratch = Scratch::new();
    for (name, work) in [("base", "-DWORK=40000000"), ("new", "-DWORK=400000000")] {
        build_plain(&scratch, name, &[work]);
        record(&scratch, name, "sample", &[&format!("./{name}")]).ok();
    }
    for command in
        ["diff --json --time base.rtrace new.rtrace", "bench --json --base ./base --new ./new --budget 150s"]
    {
        let result = ringtrace(&scratch, command).exits(1).json();
        assert_eq!((cause(&result).0, cause(&result).1), ("crunch", "self_ns"), "{command}");
        assert_eq!(result["findings"][0]["estimated"], true);
    }
}
