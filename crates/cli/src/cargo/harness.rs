//! How to have each harness list its cases, run one once, and time one.

use std::io::{Read, Seek};
use std::time::Duration;

use anyhow::{Context, Result, bail};

use super::build::Program;
use crate::bench::{Ended, run_child};

const LISTING_TIME: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Harness {
    Libtest,
    Criterion,
    Divan,
    /// A program with a `main` of its own is one case.
    Own,
}

impl Harness {
    /// Goes by the variables that a program reads, since asking one with its own `main` would run it.
    pub fn of(program: &Program) -> Result<Self> {
        let bytes = std::fs::read(&program.path).with_context(|| format!("cannot read {}", program.path))?;
        let signs = [
            ("RUST_TEST_THREADS", Self::Libtest),
            ("CRITERION_HOME", Self::Criterion),
            ("DIVAN_SAMPLE_COUNT", Self::Divan),
        ];
        Ok(signs
            .into_iter()
            .find(|(sign, _)| memchr::memmem::find(&bytes, sign.as_bytes()).is_some())
            .map_or(Self::Own, |it| it.1))
    }

    /// The names of its benchmarks, or else of its tests, without those that are ignored.
    pub fn cases(self, program: &Program, wants_benchmarks: bool) -> Result<Vec<String>> {
        let list = |arguments: &[&str]| {
            let (mut printed, mut text) = (tempfile::tempfile()?, String::new());
            let mut command = program.job(String::new(), arguments).command(&[]);
            // Divan lists in this form only for nextest.
            command.envs((self == Self::Divan).then_some(("NEXTEST", "1"))).stdout(printed.try_clone()?);
            match run_child(&mut command, LISTING_TIME)? {
                Ended::Exited(status, _) if status.success() => printed.rewind()?,
                _ => bail!("{} does not list what it holds", program.path),
            }
            printed.read_to_string(&mut text)?;
            let is_wanted = |kind: &str| kind.starts_with("bench") || kind == "test" && !wants_benchmarks;
            let cases =
                text.lines().filter_map(|line| line.rsplit_once(": ")).filter(|(_, kind)| is_wanted(kind));
            Ok(cases.map(|(name, _)| name.to_owned()).collect::<Vec<_>>())
        };
        match self {
            Self::Own => Ok(vec![String::new()]),
            Self::Criterion => list(&["--list", "--bench"]),
            Self::Divan => list(&["--list", "--format", "terse"]),
            Self::Libtest => {
                let ignored = list(&["--list", "--ignored"])?;
                Ok(list(&["--list"])?.into_iter().filter(|name| !ignored.contains(name)).collect())
            }
        }
    }

    /// The arguments that run one case, once.
    pub fn once(self, case: &str, is_benchmark: bool) -> Vec<&str> {
        match self {
            Self::Own if is_benchmark => vec!["--bench"],
            Self::Own => Vec::new(),
            Self::Libtest => vec!["--test-threads=1", "--exact", case],
            Self::Criterion | Self::Divan => vec!["--exact", case],
        }
    }

    /// What to add to those, for it to be repeated for about a quarter of a second.
    pub fn timed(self) -> Vec<String> {
        let more = match self {
            Self::Criterion => {
                "--warm-up-time=0.05 --measurement-time=0.2 --sample-size=10 --nresamples=1001 --noplot --discard-baseline"
            }
            Self::Divan => "--min-time=0.25 --sample-count=10",
            Self::Libtest | Self::Own => "",
        };
        ["--bench", "--color=never"].into_iter().chain(more.split_whitespace()).map(String::from).collect()
    }

    /// The time of an iteration, from what such a run has printed.
    pub fn read_ns(self, printed: &str) -> Result<f64> {
        let after = |word: &str| printed.lines().rev().find_map(|line| Some(line.split_once(word)?.1));
        let words: Option<Vec<_>> = match self {
            Self::Libtest | Self::Own => after("bench:").map(|rest| rest.split_whitespace().collect()),
            // The bounds stand before and after the estimate. A later line may be of the change.
            Self::Criterion => printed
                .lines()
                .find_map(|line| Some(line.split_once("time:")?.1.split_whitespace().skip(2).collect())),
            // From the right: iterations, samples, mean and median.
            Self::Divan => {
                let mut medians = printed.lines().filter_map(|line| line.rsplit('│').nth(3));
                medians
                    .rfind(|cell| {
                        cell.trim_start().starts_with(char::is_numeric)
                            && cell.trim_end().ends_with('s')
                            && !cell.contains('/')
                    })
                    .map(|cell| cell.split_whitespace().collect())
            }
        };
        let time = |words: Vec<&str>| {
            let units = ["ps", "ns", "µs", "ms", "s"];
            let unit = words.get(1)?.trim_end_matches("/iter").replace("us", "µs");
            Some(
                words[0].replace(',', "").parse::<f64>().ok()?
                    * 1000f64.powi(units.iter().position(|it| *it == unit)? as i32 - 1),
            )
        };
        words.and_then(time).with_context(|| format!("the harness printed no time:\n{printed}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_harness_s_time_is_read() {
        let divan = "parse    fastest │ slowest │ median │ mean │ samples │ iters\n\
                     ╰─ group         │         │        │      │         │\n\
                     \x20 ╰─ sum 1.1 µs │ 9 µs  │ 1.25 µs │ 2 µs │ 100    │ 800\n\
                     \x20     9 GB/s   │ 1 GB/s │ 8 GB/s │ 5 GB/s │       │\n";
        for (harness, printed, ns) in [
            (Harness::Libtest, "test sum ... bench:       1,234.50 ns/iter (+/- 3.10)\n", 1234.5),
            (
                Harness::Criterion,
                "sum\n     time:   [1.9 ms 2.5000 ms 3.1 ms]\n     thrpt:  [1 MiB/s 2 MiB/s 3 MiB/s]\n",
                2.5e6,
            ),
            (Harness::Criterion, "sum     time:   [240 ps 250 ps 260 ps]\n", 0.25),
            (Harness::Divan, divan, 1250.0),
        ] {
            assert_eq!(harness.read_ns(printed).unwrap(), ns);
            assert!(harness.read_ns("time: bench: │││ 1 x").is_err());
        }
    }
}
