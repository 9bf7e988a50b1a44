//! Baselines, the settings file and the four outputs.

use std::fs;

use ringtrace_mono_formats::aot::Profile;

use super::{cause, record, regress, ringtrace};
use crate::support::{RINGTRACE, run};

#[test]
fn a_saved_baseline_is_stable_and_stands_in_for_a_trace() {
    let scratch = regress("calls");
    record(&scratch, "again", "calls", &["./base"]).ok();
    ringtrace(&scratch, "diff --save baseline.json base.rtrace").ok();
    let saved = fs::read_to_string(scratch.path("baseline.json")).unwrap();
    assert_eq!(ringtrace(&scratch, "diff --save - again.rtrace").ok().stdout, saved);
    assert!(saved.len() < 500, "{saved}");

    ringtrace(&scratch, "diff baseline.json again.rtrace").ok();
    let result = ringtrace(&scratch, "diff --json baseline.json new.rtrace --save next.json").exits(1).json();
    assert_eq!(cause(&result), ("step", "calls", 100_000, 105_000));
    assert_eq!(ringtrace(&scratch, "diff --json baseline.json next.json").exits(1).json(), result);
    ringtrace(&scratch, "diff --time baseline.json new.rtrace").exits(2).says("save it with --time");

    let piped = "\"$0\" diff --json <(cat baseline.json) - < <(cat new.rtrace)";
    assert_eq!(run(scratch.command("bash").args(["-c", piped, RINGTRACE])).exits(1).json(), result);
}

#[test]
fn selectors_narrow_both_traces() {
    let scratch = regress("counts");
    ringtrace(&scratch, "diff base.rtrace new.rtrace --exclude step").ok();
    let result = ringtrace(&scratch, "diff --json base.rtrace new.rtrace --include step").exits(1).json();
    assert_eq!(cause(&result), ("step", "calls", 100_000, 105_000));
    ringtrace(&scratch, "diff --save baseline.json base.rtrace --depth 2")
        .exits(2)
        .says("takes no selectors");
    ringtrace(&scratch, "diff --save baseline.json base.rtrace").ok();
    ringtrace(&scratch, "diff baseline.json new.rtrace --depth 2").exits(2).says("selectors need a trace");
}

#[test]
fn the_settings_file_is_found_and_obeyed() {
    let scratch = regress("counts");
    fs::create_dir_all(scratch.path(".git")).unwrap();
    fs::create_dir_all(scratch.path("sub")).unwrap();
    let diff_with = |settings: &str| {
        fs::write(scratch.path("ringtrace.toml"), settings).unwrap();
        let arguments = ["diff", "--json", "../base.rtrace", "../new.rtrace"];
        run(scratch.command(RINGTRACE).current_dir(scratch.path("sub")).args(arguments))
    };
    diff_with("[thresholds]\ncalls = '4.9%'").exits(1);
    diff_with("[thresholds]\ncalls = '5%'").ok();
    diff_with("ignore = ['st?p', 'stop']").ok().says("`stop` matches nothing");
    diff_with("[thresholds]\ncall = '5%'").exits(2).says("ringtrace.toml").says("the nearest is `calls`");
    let result =
        diff_with("ignore = ['step']\n[[method]]\nmatch = 'req*'\nbudgets.calls = 99").exits(1).json();
    assert_eq!(cause(&result), ("request", "calls", 100, 100));
    ringtrace(&scratch, "diff --config absent.toml base.rtrace new.rtrace").exits(2).says("absent.toml");
}

#[test]
fn every_output_names_the_method() {
    let scratch = regress("calls");
    let table = ringtrace(&scratch, "diff base.rtrace new.rtrace --markdown out.md --flamegraph out.svg");
    let last_line = table.exits(1).stdout.lines().last().unwrap().to_owned();
    assert_eq!(last_line, "regressed: step, calls 100,000 to 105,000, +5.0%");
    let markdown = fs::read_to_string(scratch.path("out.md")).unwrap();
    assert!(markdown.contains("| **regressed** | calls | 100,000 | 105,000 | +5.0% | `step`"), "{markdown}");

    ringtrace(&scratch, "diff --save baseline.json base.rtrace").ok();
    ringtrace(&scratch, "diff baseline.json new.rtrace --flamegraph saved.svg").exits(1);
    for file in ["out.svg", "saved.svg"] {
        let titles =
            run(scratch.command("xmllint").args(["--xpath", "//*[name()='title']/text()", file])).ok();
        // 5,000 more of the 105,101 calls.
        assert!(titles.stdout.contains("step (105,000 calls, 99.90%; +4.76%)"), "{}", titles.stdout);
        assert!(titles.stdout.contains("request (105,100 calls, 100.00%; 0.00%)"), "{}", titles.stdout);
    }
}

#[test]
fn a_closed_pipe_does_not_hide_a_regression() {
    let scratch = regress("counts");
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut command = scratch.command("sh");
    command.args(["-c", "exec \"$0\" diff base.rtrace new.rtrace >&0", RINGTRACE]).stdin(writer);
    run(&mut command).exits(1);
}

#[test]
fn a_write_that_fails_leaves_the_old_file() {
    let scratch = regress("counts");
    fs::write(scratch.path("in.aotprofile"), Profile::default().to_bytes()).unwrap();
    for command in [
        "diff base.rtrace --save out",
        "diff base.rtrace new.rtrace --markdown out",
        "diff base.rtrace new.rtrace --flamegraph out",
        "aot merge in.aotprofile -o out",
        "aot filter in.aotprofile --first 1 -o out",
    ] {
        fs::write(scratch.path("out"), "precious").unwrap();
        // As on a full disk, a file can be made but not filled. The pipe takes the messages past the limit.
        let script = format!("trap '' XFSZ; (ulimit -f 0; exec $0 {command}) 2>&1 | cat >&2");
        let mut shell = scratch.command("bash");
        run(shell.args(["-o", "pipefail", "-c", &script, RINGTRACE])).exits(2).says("cannot write out");
        assert_eq!(fs::read_to_string(scratch.path("out")).unwrap(), "precious", "{command}");
    }
    let mut names = fs::read_dir(scratch.path("")).unwrap().map(|entry| entry.unwrap().file_name());
    assert!(!names.any(|name| name.as_encoded_bytes().starts_with(b".")), "a temporary file is left");
}
