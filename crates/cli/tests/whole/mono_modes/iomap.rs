use std::fs;

use super::{profile, remarks};
use crate::support::{Scratch, program, run};

const HEADING: &str = "Paths that exist only under another spelling: ";

/// The folder that `paths.cs` describes, and the program.
fn set_up() -> (Scratch, String) {
    let scratch = Scratch::new();
    for file in ["Data/Config.xml", "Data/Sub/Été.txt", "Data/Plugin.dll", "both/a.txt", "Both/b.txt"] {
        fs::create_dir_all(scratch.path(file).parent().unwrap()).unwrap();
        fs::write(scratch.path(file), "").unwrap();
    }
    let exe = scratch.csharp("mono_modes/paths.cs", &["-debug"]);
    (scratch, exe)
}

/// Each entry of the summary on one line, with the comments of `paths.cs` in place of its locations.
fn entries(scratch: &Scratch, stdout: &str) -> Vec<String> {
    let folder = format!("{}/", scratch.path("").canonicalize().unwrap().display());
    let remarks = remarks("paths.cs");
    let shorten = |line: &str| {
        let line = line.trim().replace(&folder, "").replace(&folder.replace('/', "\\"), "\\..\\");
        let Some((start, number)) = line.split_once("paths.cs:") else { return line };
        let remark =
            remarks.iter().find(|remark| remark.0.to_string() == number).map_or(number, |remark| &remark.1);
        format!("{} x {remark}", start.split_once(" x ").unwrap().0)
    };
    let entries = stdout.split_once(HEADING).unwrap().1.split("\n\n").skip(1);
    let mut entries: Vec<_> = entries
        .map(|entry| {
            let mut lines: Vec<_> = entry.lines().map(shorten).collect();
            lines[3..].sort();
            lines.join("; ")
        })
        .collect();
    entries.sort();
    entries
}

#[test]
fn every_wrong_path_is_reported_and_the_program_fares_as_before() {
    let (scratch, exe) = set_up();
    let plain = run(scratch.mono().args([&exe, "0"]).env("TMPDIR", scratch.path(""))).ok();
    let expected = [
        r"count: 1; requested: C:\..\Data\Config.xml; actual: Data/Config.xml; used: 1 x drive",
        "count: 1; requested: DATA; actual: Data; used: 1 x folder",
        "count: 1; requested: Data/Config.XML; actual: Data/Config.xml; used: 1 x delete",
        "count: 1; requested: Data/SUB; actual: Data/Sub; used: 1 x enter",
        "count: 1; requested: Data/plugin.dll; actual: Data/Plugin.dll; used: 1 x assembly",
        "count: 1; requested: Data/sub; actual: Data/Sub; used: 1 x list",
        r"count: 1; requested: Data\Sub\éTÉ.txt; actual: Data/Sub/Été.txt; used: 1 x backslashes",
        "count: 1; requested: both/b.txt; actual: Both/b.txt; used: 1 x twin",
        "count: 2; requested: Data/CONFIG.XML; actual: Data/Config.xml; used: 1 x first use; used: 1 x second use",
        "count: 2; requested: data/Config.xml; actual: Data/Config.xml; used: 2 x open",
        "count: 4; requested: Data/config.xml; actual: Data/Config.xml; used: 1 x read; used: 3 x exists",
    ];
    let outcome = profile(&scratch, "iomap", &[&exe, "0"]).ok();
    assert_eq!(outcome.stdout.split_once(HEADING).unwrap().0, plain.stdout);
    assert_eq!(entries(&scratch, &outcome.stdout), expected);
    assert_eq!(outcome.stderr.matches("iomap: requested ").count(), expected.len());
    outcome.says("System.IO.File:Exists (string)").says("Paths:Main (string[]) at ");
}

#[test]
fn strings_says_where_a_path_was_made_as_long_as_it_remembers() {
    let (scratch, exe) = set_up();
    let entry = |other_strings: &str, path: &str| {
        let outcome = profile(&scratch, "iomap,strings", &[&exe, other_strings]).ok();
        let entries = entries(&scratch, &outcome.stdout);
        let of =
            |path: &str| entries.iter().find(|entry| entry.contains(&format!("requested: {path};"))).unwrap();
        assert!(of("DATA").contains("made: 1 x a literal in Paths:Main (string[])"), "{entries:#?}");
        of(path).clone()
    };
    assert!(entry("100", "Data/CONFIG.XML").contains("; made: 2 x made; "));
    assert!(entry("40000", "Data/CONFIG.XML").contains("; made: 2 x (not among the strings remembered); "));
}

#[test]
fn the_summary_survives_an_unhandled_exception() {
    let (scratch, exe) = set_up();
    let outcome = profile(&scratch, "iomap", &[&exe, "0", "fatal"]).exits(1);
    let fatal = "count: 1; requested: Data/CONFIG.xml; actual: Data/Config.xml; used: 1 x fatal";
    assert!(entries(&scratch, &outcome.stdout).contains(&fatal.into()), "{}", outcome.stdout);
}

#[test]
fn a_stack_that_is_all_the_framework_s_is_given_whole() {
    let scratch = Scratch::new();
    fs::copy(program("mono_modes/absent.cs"), scratch.path("Source.cs")).unwrap();
    let outcome = run(scratch
        .command("mcs")
        .arg("source.cs")
        .env("LD_LIBRARY_PATH", crate::support::lib_dir())
        .env("MONO_ENV_OPTIONS", "--profile=ringtrace:iomap"));
    let summary = outcome.exits(1).stdout;
    assert!(
        summary.contains("/Source.cs\n") && summary.contains(" from Mono.CSharp.Driver:Main ("),
        "{summary}"
    );
}
