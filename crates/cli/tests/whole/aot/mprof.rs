//! What `mprof-report` prints, taken apart.

use std::collections::BTreeMap;

use crate::support::{Scratch, run};

pub struct Printed(pub String);

/// The unsigned numbers in a text.
pub fn numbers(text: &str) -> Vec<u64> {
    text.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse().ok()).collect()
}

impl Printed {
    #[track_caller]
    pub fn of(scratch: &Scratch, arguments: &[&str]) -> Self {
        Self(run(scratch.command("mprof-report").args(arguments)).ok().stdout)
    }

    /// Every section, with every row of the tables.
    #[track_caller]
    pub fn whole(scratch: &Scratch, file: &str) -> Self {
        let tables = Self::of(scratch, &["--verbose", "--reports=call,alloc,sample", file]);
        Self(tables.0 + &Self::of(scratch, &[file]).0)
    }

    /// What follows `label` on each line that begins with it.
    pub fn all_after<'a>(&'a self, label: &'a str) -> impl Iterator<Item = &'a str> {
        self.0.lines().filter_map(move |line| line.trim_start().strip_prefix(label))
    }

    /// The numbers after `label`.
    #[track_caller]
    pub fn after(&self, label: &str) -> Vec<u64> {
        numbers(self.all_after(label).next().unwrap_or_else(|| panic!("no `{label}` in:\n{:.3000}", self.0)))
    }

    /// One column of the table under `heading`, whose rows have `columns` numbers and a name, summed by name.
    #[track_caller]
    pub fn column(&self, heading: &str, columns: usize, wanted: usize) -> BTreeMap<String, u64> {
        let mut sums = BTreeMap::new();
        for line in self.0.lines().skip_while(|line| !line.ends_with(heading)).skip(1) {
            let cells: Vec<_> = line.split_whitespace().collect();
            let Some(Ok(number)) =
                cells.get(wanted).filter(|_| cells.len() > columns).map(|cell| cell.parse::<u64>())
            else {
                break;
            };
            *sums.entry(cells[columns..].join(" ")).or_default() += number;
        }
        assert!(!sums.is_empty(), "no rows under `{heading}`");
        sums
    }

    pub fn calls(&self) -> BTreeMap<String, u64> {
        self.column("Calls Method name", 3, 2)
    }

    pub fn allocations(&self) -> BTreeMap<String, u64> {
        self.column("Average Type name", 3, 1)
    }

    pub fn samples(&self) -> BTreeMap<String, u64> {
        self.column("% Method name", 2, 0)
    }

    /// The bytes and objects of each heap snapshot.
    pub fn snapshots(&self) -> Vec<(u64, u64)> {
        let sizes =
            self.all_after("Heap shot ").filter_map(|line| Some(numbers(line.split_once("size:")?.1)));
        sizes.map(|numbers| (numbers[0], numbers[1])).collect()
    }

    pub fn thread_names(&self) -> Vec<&str> {
        self.all_after("Thread: ").filter_map(|line| line.split('"').nth(1)).collect()
    }

    /// The lines from `heading` to the next empty one.
    pub fn section(&self, heading: &str) -> Vec<&str> {
        let lines: Vec<_> =
            self.0.lines().skip_while(|line| *line != heading).take_while(|line| !line.is_empty()).collect();
        assert!(lines.len() > 1, "nothing under `{heading}`");
        lines
    }
}
