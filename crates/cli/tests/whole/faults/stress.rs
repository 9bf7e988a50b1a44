//! The seeded stress test, in which producers keep their own count and checksum. It is short unless
//! `STRESS_KILLS` and `STRESS_EVENTS` ask for more; `STRESS_SEED` picks another run.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::time::Duration;

use ringtrace_trace::{Batch, Catalog, Event, Reader, Sink};

use super::{meet, signal};
use crate::support::{RINGTRACE, Running, Scratch, wait_for};

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

/// What the trace says of a thread. An entry is as `stress.c` keeps it.
#[derive(Clone, Copy, Debug, Default)]
struct Account {
    entry: u64,
    entry_before: u64,
    leaves: u64,
}

#[derive(Default)]
struct Auditor {
    accounts: HashMap<u64, Account>,
    /// By method.
    steps: Vec<u64>,
    problems: Vec<String>,
}

impl Sink for Auditor {
    fn events(&mut self, catalog: &Catalog, batch: &Batch) -> io::Result<()> {
        let step = |name: &str| name.strip_prefix("step").map_or(99, |digit| digit.parse().unwrap());
        self.steps =
            std::iter::once(99).chain(catalog.methods().map(|(_, method)| step(&method.name))).collect();
        let account = self.accounts.entry(catalog.thread(batch.thread()).os_id).or_default();
        for (_, event) in batch {
            match event {
                Event::Enter(method) => {
                    let checksum =
                        ((account.entry & 0xff_ffff) * 33 + self.steps[method.index()] + 1) & 0xff_ffff;
                    (account.entry_before, account.entry) =
                        (account.entry, ((account.entry >> 24) + 1) << 24 | checksum);
                }
                Event::Leave(_) => account.leaves += 1,
                other => panic!("{other:?}"),
            }
        }
        Ok(())
    }

    fn finish(&mut self, catalog: &Catalog) -> io::Result<()> {
        self.problems.extend(catalog.notes().iter().map(|note| note.text.clone()));
        Ok(())
    }
}

struct Stress {
    scratch: Scratch,
    program: String,
}

impl Stress {
    fn new() -> Self {
        let scratch = Scratch::new();
        Self {
            program: scratch.native("cc", "faults/stress.c", &["-O2", "-finstrument-functions", "-pthread"]),
            scratch,
        }
    }

    fn start(&self, flags: &[&str], seed: u64, threads: u64, calls: u64) -> Running {
        fs::write(self.scratch.path("ledger"), [0; 64 * 64]).unwrap();
        let script = format!("echo stress $$; exec {} ledger {seed} {threads} {calls}", self.program);
        Running::start(
            self.scratch.command(RINGTRACE).arg("record").args(flags).args(["--", "sh", "-c", &script]),
        )
    }

    /// Each thread's id and entry.
    fn ledger(&self) -> Vec<(u64, u64)> {
        let bytes = fs::read(self.scratch.path("ledger")).unwrap();
        let word = |line: &[u8], index: usize| u64::from_ne_bytes(line.as_chunks().0[index]);
        bytes
            .chunks(64)
            .map(|line| (word(line, 0), word(line, 1)))
            .filter(|(thread, _)| *thread != 0)
            .collect()
    }

    /// Reads the trace, and checks it against the ledger once the program is gone.
    fn audit(&self, trace: File, context: &str) -> u64 {
        let mut auditor = Auditor::default();
        let summary = Reader::new(trace).read_into(&mut auditor).unwrap();
        // A program that is killed before its first call leaves nothing, which the trace says.
        auditor.problems.retain(|problem| summary.events() > 0 || problem != "No process was recorded.");
        assert_eq!((summary.dropped_events(), &auditor.problems[..]), (0, &[][..]), "{context}");
        for (thread, entry) in self.ledger() {
            let account = auditor.accounts.remove(&thread).unwrap_or_default();
            // One call may have begun, or even returned, that is not in the ledger yet.
            let agrees = account.entry == entry || account.entry_before == entry;
            assert!(
                agrees && (entry >> 24..=account.entry >> 24).contains(&account.leaves),
                "{context}: {account:x?}, but {entry:x}"
            );
        }
        assert!(auditor.accounts.is_empty(), "{context}");
        summary.events()
    }
}

#[test]
fn kills_at_random_moments_lose_nothing() {
    let (stress, mut random, mut events) =
        (Stress::new(), fastrand::Rng::with_seed(setting("STRESS_SEED", 1)), 0);
    let kills = setting("STRESS_KILLS", 20);
    for kill in 0..kills {
        let flags = [
            random.choice(["--calls", "--counts"]).unwrap(),
            "--ring-size",
            random.choice(["16K", "256K", "8M"]).unwrap(),
        ];
        let running = stress.start(&flags, random.u64(..1 << 32), random.u64(1..=4), u64::MAX);
        let pid = meet(&running, "stress");
        // Some die as their first thread registers.
        if random.u8(..8) != 0 {
            wait_for("the first call", || stress.ledger().iter().find(|(_, entry)| *entry != 0).map(drop));
        }
        std::thread::sleep(Duration::from_micros(random.u64(..10_000)));
        let number = random.choice([libc::SIGKILL, libc::SIGKILL, libc::SIGTERM, libc::SIGSEGV]).unwrap();
        signal(pid, number);
        running.wait().exits(128 + number);
        events += stress.audit(
            File::open(stress.scratch.path("trace.rtrace")).unwrap(),
            &format!("kill {kill}, {flags:?}"),
        );
    }
    println!("{kills} kills, {events} events, none lost");
    assert!(events > 0);
}

#[test]
fn a_long_run_loses_nothing() {
    let (stress, calls) = (Stress::new(), setting("STRESS_EVENTS", 4_000_000) / 4);
    let patience = Duration::from_secs(180 + calls / 1_000_000);
    stress.start(&[], setting("STRESS_SEED", 1), 2, calls).wait_up_to(patience).ok();
    let trace = File::open(stress.scratch.path("trace.rtrace")).unwrap();
    let bytes = trace.metadata().unwrap().len();
    let events = stress.audit(trace, "the long run");
    println!("{events} events in {bytes} bytes, none lost");
    assert_eq!(events, 4 * calls);

    let flags = ["report", "--json", "--strict", "--only", "methods", "trace.rtrace"];
    let report =
        Running::start(stress.scratch.command(RINGTRACE).args(flags)).wait_up_to(patience).ok().json();
    let reported: u64 = (0..8).map(|step| crate::support::calls(&report, &format!("step{step}"))).sum();
    assert_eq!((reported, &report["events"]), (2 * calls, &events.into()));
}
