use super::{profile, read};
use crate::support::Scratch;

/// The report's sections, by the first word of their headings.
fn sections(report: &str) -> Vec<&str> {
    let headings = ["Methods ", "Samples ", "Allocations  ", "JIT "];
    let heading = |line: &str| headings.into_iter().find(|heading| line.starts_with(heading)).map(str::trim);
    report.lines().filter_map(heading).collect()
}

/// The first row after `heading` that names `name` and is no caller's line, and the line below it.
#[track_caller]
fn row<'a>(report: &'a str, heading: &str, name: &str) -> (Vec<&'a str>, &'a str) {
    let mut lines = report.lines().skip_while(|line| !line.starts_with(heading));
    let row = lines.find(|line| line.contains(name) && !line.contains('←'));
    let row = row.unwrap_or_else(|| panic!("no {name} under {heading} in:\n{report}"));
    (row.split_whitespace().collect(), lines.next().unwrap_or_default().trim())
}

#[test]
fn without_options_it_reports_times_allocations_and_compiling() {
    let scratch = Scratch::new();
    let exe = scratch.csharp("mono_modes/profiled.cs", &[]);
    let report = profile(&scratch, "default", &[&exe]).ok().stdout;
    assert!(report.starts_with("done\n"));
    assert_eq!(sections(&report), ["Methods", "Allocations", "JIT"]);
    assert!(row(&report, "Allocation sites", "Profiled:Leaf ()").0.contains(&"700"));
    assert!(row(&report, "Allocations by type", "Token").0.contains(&"700"));
    assert!(!scratch.path("trace.rtrace").exists());
}

#[test]
fn every_ending_gives_one_report_with_stacks_that_exceptions_unwound() {
    let scratch = Scratch::new();
    let exe = scratch.csharp("mono_modes/profiled.cs", &[]);
    for (ending, status) in [("return", 0), ("exit", 3), ("throw", 1)] {
        let outcome = profile(&scratch, "default,time,file=report.txt", &[&exe, ending]).exits(status);
        assert_eq!(outcome.stdout, "done\n");
        let report = read(&scratch, "report.txt");
        assert_eq!(sections(&report), ["Methods"]);
        assert_eq!(row(&report, "Methods", "Profiled:Leaf ()").1, "← 700× Profiled:Work ()");
        assert_eq!(row(&report, "Methods", "Profiled:After ()").1, "← 7× Profiled:Work ()");
    }
}

#[test]
fn stat_gives_call_chains() {
    let scratch = Scratch::new();
    let exe = scratch.csharp("mono_modes/profiled.cs", &[]);
    let report = profile(&scratch, "default,stat", &[&exe, "spin"]).ok().stdout;
    assert_eq!(sections(&report), ["Samples"]);
    assert_eq!(row(&report, "Sampled call chains", "Profiled:Spin ()").1, "← Profiled:Main (string[])");
}
