//! What Mono's own two readers make of an MLPD file.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use super::shared_program;
use crate::support::{Scratch, run};

/// The output of `mprof-report`.
pub struct Mprof(pub String);

impl Mprof {
    #[track_caller]
    pub fn read(scratch: &Scratch, file: &str, flags: &[&str]) -> Self {
        let outcome = run(scratch.command("mprof-report").arg("--verbose").args(flags).arg(file)).ok();
        Self(outcome.stdout + &outcome.stderr)
    }

    /// The same, with `--traces` too, for a file that it must have no complaint about.
    #[track_caller]
    pub fn read_flawless(scratch: &Scratch, file: &str) -> Self {
        let [plain, traced] = [&[][..], &["--traces"]].map(|flags| Self::read(scratch, file, flags));
        for complaint in ["unmatched leave", "unresolved class", "unknown method"] {
            assert!(!plain.0.contains(complaint) && !traced.0.contains(complaint), "{complaint}");
        }
        plain
    }

    /// The rows of three numbers and a name that follow `title`, up to the next section.
    fn rows(&self, title: &str) -> impl Iterator<Item = ([u64; 3], &str)> {
        let section = self.0.split_once(title).map_or("", |(_, rest)| rest.split("\n\n").next().unwrap());
        section.lines().filter_map(|mut line| {
            let mut numbers = [0; 3];
            for number in &mut numbers {
                let (word, rest) = line.trim_start().split_once(' ')?;
                (*number, line) = (word.parse().ok()?, rest);
            }
            Some((numbers, line.split(" (bytes: ").next().unwrap()))
        })
    }

    /// The calls of each method whose name passes `is_wanted`.
    pub fn calls_where(&self, is_wanted: impl Fn(&str) -> bool) -> BTreeMap<String, u64> {
        let mut calls = BTreeMap::new();
        for ([_, _, count], name) in self.rows("Method call summary") {
            if count > 0 && is_wanted(name) {
                *calls.entry(name.into()).or_default() += count;
            }
        }
        calls
    }

    pub fn calls(&self, method: &str) -> u64 {
        self.calls_where(|name| name == method).values().sum()
    }

    /// The count and the bytes of a class's allocations.
    pub fn allocated(&self, class: &str) -> (u64, u64) {
        let rows = self.rows("Allocation summary").filter(|(_, name)| *name == class);
        rows.fold((0, 0), |sum, ([bytes, count, _], _)| (sum.0 + count, sum.1 + bytes))
    }

    /// The objects of a class in each heap snapshot.
    pub fn in_snapshots(&self, class: &str) -> Vec<u64> {
        let count = |index| {
            let title = format!("Heap shot {index} at");
            let rows = self.rows(&title).filter(|(_, name)| *name == class);
            self.0.contains(&title).then(|| rows.map(|([_, count, _], _)| count).sum())
        };
        (0..).map_while(count).collect()
    }

    /// The number that follows `label`.
    #[track_caller]
    pub fn number(&self, label: &str) -> u64 {
        let (_, rest) =
            self.0.split_once(label).unwrap_or_else(|| panic!("no `{label}` in:\n{:.3000}", self.0));
        rest.trim_start_matches([' ', ':'])
            .split(|c: char| !c.is_ascii_digit())
            .next()
            .unwrap()
            .parse()
            .unwrap()
    }
}

/// How many events of each kind Mono.Profiler.Log finds in a file.
#[track_caller]
pub fn tally(scratch: &Scratch, file: &str) -> BTreeMap<String, u64> {
    static TALLY: LazyLock<String> =
        LazyLock::new(|| shared_program("mono/Tally.cs", "Tally.exe", &["-r:Mono.Profiler.Log"]));
    let printed = run(scratch.command("mono").arg(&*TALLY).arg(file)).ok().stdout;
    let rows = printed.lines().map(|line| line.split_once(' ').unwrap());
    rows.map(|(kind, count)| (kind.into(), count.parse().unwrap())).collect()
}
