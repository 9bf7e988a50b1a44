//! Mono's file formats against Mono's own tools, and the `aot` profiler and command.

mod command;
mod mlpd;
mod mprof;
mod profiler;

use std::collections::BTreeSet;

use ringtrace_mono_formats::aot::Profile;

use crate::support::{Running, Scratch, run, wait_for};

/// The methods of a profile in order, as `aprofutil` prints them.
#[track_caller]
fn listed_methods(scratch: &Scratch, file: &str) -> Vec<String> {
    let listing = run(scratch.command("aprofutil").env("LC_ALL", "C.UTF-8").args(["-m", file])).ok().stdout;
    listing.lines().filter_map(|line| line.strip_prefix('\t')).map(String::from).collect()
}

/// Has Mono's own profiler write `file`. Once the file is whole it aborts, or hangs trying to.
fn stock_profile(scratch: &Scratch, file: &str, arguments: &[&str]) {
    let _mono = Running::start(scratch.mono().arg(format!("--profile=aot:output={file}")).args(arguments));
    wait_for_profile(scratch, file);
}

fn wait_for_profile(scratch: &Scratch, file: &str) {
    wait_for(file, || Profile::parse(&std::fs::read(scratch.path(file)).ok()?).ok());
}

/// How many methods Mono's compiler takes from a profile.
#[track_caller]
fn methods_taken(scratch: &Scratch, profile: &str, assembly: &str) -> usize {
    let options = format!("--aot=profile={profile},profile-only,asmonly,outfile=out.s");
    let said = run(scratch.command("mono").args([&options, assembly])).ok().stdout;
    let counts: BTreeSet<_> = said
        .lines()
        .filter_map(|line| line.strip_prefix("Added ")?.strip_suffix(" methods from profile."))
        .collect();
    counts.first().unwrap_or_else(|| panic!("no count in:\n{said}")).parse().unwrap()
}
