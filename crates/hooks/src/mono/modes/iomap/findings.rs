//! Counts the uses of each wrong path, and words the reports.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use ringtrace::unstable::os::warn;
use ringtrace_analysis::text::safe;

use super::location::{Frame, Stack};
use super::resolve::Mismatch;

const MAX_PATHS: usize = 10_000;
/// For each path, of each kind.
const MAX_LOCATIONS: usize = 32;

/// How a path came to notice.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sight {
    Call,
    Exception,
}

/// One call of the class library by the program. It may look at a path and its folders many times.
struct Use {
    path: PathBuf,
    caller: Vec<Frame>,
    /// Each look so far. When one repeats, the program has called again from the same place.
    looks: Vec<(PathBuf, Vec<Frame>)>,
}

thread_local! {
    static LATEST_USE: RefCell<Option<Use>> = const { RefCell::new(None) };
}

/// Whether this look at `path` begins a use, rather than belonging to this thread's latest.
pub(super) fn is_new_use(path: &Path, stack: &Stack, sight: Sight) -> bool {
    let (caller, look) = (stack.own_frames(), (path.to_owned(), stack.frames.clone()));
    let decide = |latest: &RefCell<Option<Use>>| {
        let mut latest = latest.borrow_mut();
        if let Some(latest) = latest.as_mut()
            && latest.path.starts_with(path)
            // An exception may be thrown again further out.
            && (latest.caller == caller || sight == Sight::Exception && latest.path == path)
            && !latest.looks.contains(&look)
            && latest.looks.len() < MAX_LOCATIONS
        {
            latest.looks.push(look);
            return false;
        }
        *latest = Some(Use { path: path.into(), caller: caller.into(), looks: vec![look] });
        true
    };
    LATEST_USE.try_with(decide).unwrap_or(true)
}

type Locations = BTreeMap<Vec<Arc<str>>, u64>;

#[derive(Default)]
struct Finding {
    count: u64,
    used: Locations,
    made: Locations,
}

struct Findings {
    paths: BTreeMap<Mismatch, Finding>,
    uses_left_out: u64,
}

static FINDINGS: Mutex<Findings> = Mutex::new(Findings { paths: BTreeMap::new(), uses_left_out: 0 });

/// Counts a use, and reports the path if it is the first.
pub(super) fn add(mismatch: Mismatch, stack: &Stack, origin: Option<Vec<Arc<str>>>) {
    let location = stack.location();
    let mut findings = FINDINGS.lock().unwrap_or_else(PoisonError::into_inner);
    let is_first = !findings.paths.contains_key(&mismatch);
    if is_first && findings.paths.len() == MAX_PATHS {
        findings.uses_left_out += 1;
        return;
    }
    let finding = findings.paths.entry(mismatch.clone()).or_default();
    finding.count += 1;
    count(&mut finding.used, location);
    if let Some(origin) = origin {
        count(&mut finding.made, origin);
    }
    drop(findings);

    if is_first {
        warn(format_args!("iomap: requested {}", safe(&mismatch.requested)));
        warn(format_args!("iomap:   actual  {}", safe(&mismatch.actual)));
        for line in stack.lines() {
            warn(format_args!("iomap:     {}", safe(&line)));
        }
    }
}

fn count(locations: &mut Locations, mut location: Vec<Arc<str>>) {
    if locations.len() >= MAX_LOCATIONS && !locations.contains_key(&location) {
        location = vec!["(other places)".into()];
    }
    *locations.entry(location).or_default() += 1;
}

/// Every path, the most used first.
pub(super) fn summary() -> String {
    let findings = FINDINGS.lock().unwrap_or_else(PoisonError::into_inner);
    let mut paths: Vec<_> = findings.paths.iter().collect();
    paths.sort_by_key(|(_, finding)| std::cmp::Reverse(finding.count));
    let mut text = format!("Paths that exist only under another spelling: {}\n", paths.len());
    for (Mismatch { requested, actual }, Finding { count, used, made }) in paths {
        let _ = writeln!(
            text,
            "\n    count: {count}\nrequested: {}\n   actual: {}",
            safe(requested),
            safe(actual)
        );
        for (label, locations) in [("used", used), ("made", made)] {
            for (lines, count) in locations {
                let lines: Vec<_> = lines.iter().map(|line| safe(line)).collect();
                let _ = writeln!(text, "{label:>9}: {count} x {}", lines.join("\n             from "));
            }
        }
    }
    if findings.uses_left_out > 0 {
        let _ = writeln!(
            text,
            "\n{} uses of paths beyond the first {MAX_PATHS} are left out.",
            findings.uses_left_out
        );
    }
    text
}
