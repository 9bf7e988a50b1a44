//! Processes that ended badly. One that dies early does less work, and would pass as an improvement.

use ringtrace_analysis::text::counted;
use ringtrace_analysis::{ProcessStats, Report};
use serde::{Deserialize, Serialize};

use crate::Error;

/// `SIGILL`, `SIGTRAP`, `SIGABRT`, `SIGBUS`, `SIGFPE`, `SIGSEGV` and `SIGSYS`. Programs send the others on purpose.
const CRASHES: [u8; 7] = [4, 5, 6, 7, 8, 11, 31];

/// Some are meant to, as in a test of an assertion. So only a change in their number is refused.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failures {
    crashed: u64,
    /// Forked copies of a program that exited with an error. For other programs, that may only mean "no".
    failed_workers: u64,
    /// Processes that did not call `exit`, and were reaped before `record` could ask how they ended. It varies from run to run.
    #[serde(skip)]
    unexplained: u64,
}

impl Failures {
    pub fn of(report: &Report) -> Self {
        let count = |holds: &dyn Fn(&ProcessStats) -> bool| {
            report.processes.iter().filter(|it| holds(it)).count() as u64
        };
        let is_worker =
            |child: &ProcessStats| count(&|it| it.pid == child.parent_pid && it.command == child.command) > 0;
        Self {
            crashed: count(&|it| it.signal.is_some_and(|signal| CRASHES.contains(&signal))),
            failed_workers: count(&|it| it.exit_status > Some(0) && is_worker(it)),
            unexplained: count(&|it| it.ending == "gone"),
        }
    }

    /// Whether the new side may have a crash that the trace does not show.
    pub fn may_hide_crash(sides: [Option<Self>; 2]) -> bool {
        let [base, new] = sides.map(Option::unwrap_or_default);
        new.unexplained > base.unexplained
    }

    /// A baseline of version 1 does not say, and is taken to have had no crash.
    pub fn check_same(sides: [Option<Self>; 2]) -> Result<(), Error> {
        let are_known = sides.iter().all(Option::is_some);
        let [base, new] = sides.map(Option::unwrap_or_default);
        let (what, base, new) = match () {
            _ if base.crashed != new.crashed => ("crashed", base.crashed, new.crashed),
            _ if base.failed_workers != new.failed_workers && are_known => {
                ("exited with an error", base.failed_workers, new.failed_workers)
            }
            _ => return Ok(()),
        };
        Err(Error(format!(
            "{} {what} in the new run, and {base} in the base, so they did not do the same work; \
             `ringtrace report --only processes` lists them. If that is meant, save the baseline anew",
            counted(new, "worker")
        )))
    }
}
