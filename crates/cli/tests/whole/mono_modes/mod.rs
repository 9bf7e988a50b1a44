//! Call arguments, coverage, wrong-case paths and the default report, on real Mono.

mod args;
mod coverage;
mod default;
mod iomap;

use std::fs;

use crate::support::{Outcome, Scratch, program, run};

/// Runs `mono --profile=ringtrace:OPTIONS ARGUMENTS`.
#[track_caller]
fn profile(scratch: &Scratch, options: &str, arguments: &[&str]) -> Outcome {
    run(scratch.mono().arg(format!("--profile=ringtrace:{options}")).args(arguments))
}

fn read(scratch: &Scratch, file: &str) -> String {
    fs::read_to_string(scratch.path(file)).unwrap()
}

/// The comments that end lines of code in one of these tests' programs, each with its line number.
fn remarks(source: &str) -> Vec<(usize, String)> {
    let text = fs::read_to_string(program(&format!("mono_modes/{source}"))).unwrap();
    let remark = |(line, code): (usize, &str)| Some((line, code.split_once(" // ")?.1.into()));
    (1..).zip(text.lines()).filter_map(remark).collect()
}

#[test]
fn modes_combine_in_one_run() {
    let scratch = Scratch::new();
    let exe = scratch.csharp("mono_modes/covered.cs", &["-debug"]);
    let others = ["iomap,strings", "default,time", "args=*:Sign,output=both.rtrace"];
    let others = others.map(|options| format!("--profile=ringtrace:{options}"));
    let outcome =
        profile(&scratch, "coverage,lcov=out.info", &[&others[0], &others[1], &others[2], &exe]).ok();
    coverage::assert_lines_as_remarked(&read(&scratch, "out.info"), "covered.cs");
    assert!(outcome.stdout.contains("under another spelling: 0"), "{}", outcome.stdout);
    assert!(outcome.stdout.contains("\nMethods  "), "{}", outcome.stdout);
    assert_eq!(args::recorded(&scratch, "both.rtrace"), ["Sign: number = 5; result = 1"]);
}

#[test]
fn bad_options_stop_the_run_and_name_the_cause() {
    let scratch = Scratch::new();
    let cases = [
        ("coverage,lcvo=x", "unknown option `lcvo`; the nearest is `lcov`"),
        ("coverage,lcov", "option `lcov`: needs a value"),
        ("coverage,output=no/such/folder.xml", "cannot write to `no/such/folder.xml`"),
        ("coverage,covfilter-file=absent.txt", "cannot read the filter file `absent.txt`"),
        ("coverage,covfilter-file=/dev/zero", "larger than 4 MiB"),
        ("iomap,string", "the nearest is `strings`"),
        ("default,tiem", "the nearest is `time`"),
        ("default,time=1", "option `time`: takes no value"),
        ("default,file=no/such/folder.txt", "cannot write to `no/such/folder.txt`"),
    ];
    for (options, message) in cases {
        profile(&scratch, options, &["never-started.exe"]).exits(2).says(message);
    }
}
