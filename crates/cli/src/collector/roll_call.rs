//! The roll call: every program that is started must report, or be named with the reason why it did not.
//!
//! A process announces each program that it starts, and a program that finds `record` says that it is loaded.
//! What stays unanswered was not recorded. That is a problem if it could have had events of the kinds that
//! were asked for, and otherwise a note.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use ringtrace::unstable::collect::{News, Notice, Sender, Stat};
use ringtrace::unstable::launches::{Hindrance, Launch};
use ringtrace::unstable::os::now_ns;
use ringtrace_symbols::{Program, examine};
use ringtrace_trace::Ending;
use ringtrace_trace::options::Options;

use super::processes::Watched;

/// How long a launch and its report wait for each other, where no death says that none will come.
const PATIENCE_NS: u64 = 30_000_000_000;
const SETTLE_INTERVAL_NS: u64 = 250_000_000;
/// Past this many different sentences, the rest are only counted.
const MAX_SENTENCES: usize = 200;
/// The status with which the loader ends a program that it cannot load.
const LOADER_FAILED: u8 = 127;

/// A program that has been started.
struct Launched {
    path: PathBuf,
    since_ns: u64,
    hindrance: Option<Hindrance>,
    /// Set if its Rust crate has reported: whether that sees the heap.
    crate_sees_heap: Option<bool>,
    /// Whether its process was dead at the last look. Its report would have been heard since.
    has_died: bool,
}

/// A report that no launch was waiting for. The parent's announcement may be yet to come.
struct Unclaimed {
    parent_pid: u32,
    time_ns: u64,
    path: PathBuf,
}

/// The processes that one sentence is about.
struct Absent {
    first: String,
    count: u64,
    is_problem: bool,
}

#[derive(Default)]
pub struct RollCall {
    wants_calls: bool,
    wants_allocations: bool,
    wants_samples: bool,
    /// Any program could then have had calls.
    patches: bool,
    /// Several can have one id, each in a pid namespace of its own.
    awaited: HashMap<Sender, Vec<Launched>>,
    /// Shells of `system` and `popen`, by who started them.
    shells: Vec<(Sender, Launched)>,
    unclaimed: HashMap<Sender, Vec<Unclaimed>>,
    settled_ns: u64,
    /// By what is said of them.
    absent: BTreeMap<String, Absent>,
    unlisted: [u64; 2],
}

impl RollCall {
    pub fn new(options: &Options) -> Self {
        Self {
            wants_calls: options.records_calls() || options.heapshot.is_some(),
            wants_allocations: options.records_allocations(),
            wants_samples: options.sample_hz.is_some(),
            patches: !options.patch.is_empty(),
            ..Self::default()
        }
    }

    pub fn hear(&mut self, notice: &Notice<'_>) {
        let Notice { sender, parent_pid, time_ns, .. } = *notice;
        let path = PathBuf::from(OsStr::from_bytes(&notice.text));
        match notice.news {
            News::Launching(how, hindrance) => {
                let launched =
                    Launched { path, since_ns: time_ns, hindrance, crate_sees_heap: None, has_died: false };
                match how {
                    Launch::Exec => self.awaited.entry(sender).or_default().push(launched),
                    Launch::Spawn(pid) => self.spawned(Sender { pid, ..sender }, launched),
                    Launch::Shell => self.shells.push((sender, launched)),
                }
            }
            News::ExecFailed => drop(self.take_awaited(sender, None)),
            News::LibraryLoaded => match self.take_awaited(sender, Some(&path)) {
                Some(launched) => self.answer(sender, launched, &path),
                None => {
                    self.unclaimed.entry(sender).or_default().push(Unclaimed { parent_pid, time_ns, path })
                }
            },
            News::CrateLoaded { sees_heap } => self.hear_crate(sender, sees_heap),
            News::Failed => self.fail(sender, &String::from_utf8_lossy(&notice.text)),
            News::Recording { .. } | News::Ended(_) => {}
        }
    }

    /// A program has reported through the Rust crate, which it can do without the shared library.
    pub fn hear_crate(&mut self, sender: Sender, sees_heap: bool) {
        if let Some(launched) = self.awaited.get_mut(&sender).and_then(|list| list.last_mut()) {
            launched.crate_sees_heap = Some(sees_heap);
        }
    }

    /// A process had events, and could not record them.
    pub fn fail(&mut self, sender: Sender, why: &str) {
        self.take_awaited(sender, None);
        self.add(sender.pid, format!("was not recorded: {why}."), true);
    }

    /// The launch under this id: the one of a program with this name, or else the latest.
    fn take_awaited(&mut self, sender: Sender, path: Option<&Path>) -> Option<Launched> {
        let list = self.awaited.get_mut(&sender)?;
        let is_named =
            |launched: &Launched| path.is_some_and(|path| path.file_name() == launched.path.file_name());
        let launched = list.remove(list.iter().rposition(is_named).unwrap_or(list.len() - 1));
        list.is_empty().then(|| self.awaited.remove(&sender));
        Some(launched)
    }

    fn spawned(&mut self, child: Sender, launched: Launched) {
        let reports = self.unclaimed.entry(child).or_default();
        match reports
            .iter()
            .position(|report| report.time_ns >= launched.since_ns)
            .map(|index| reports.remove(index))
        {
            Some(report) => self.answer(child, launched, &report.path),
            None => self.awaited.entry(child).or_default().push(launched),
        }
    }

    /// If another program reports than the one that was started, that one may have run unseen before it.
    fn answer(&mut self, sender: Sender, launched: Launched, reported: &Path) {
        let is_hindered = launched.hindrance.is_some_and(|hindrance| hindrance != Hindrance::OutOfSight);
        let was_unseen = || is_hindered || examine(&launched.path).obstacle.is_some();
        if launched.path.file_name() != reported.file_name() && was_unseen() {
            self.miss(Some(sender.pid), &launched);
        }
    }

    /// Gives up on the launches that can no longer be answered, so that memory stays bounded. Call it after
    /// the notices have been heard.
    pub fn settle(&mut self) {
        let now = now_ns();
        if now - self.settled_ns >= SETTLE_INTERVAL_NS {
            self.settled_ns = now;
            self.settle_before(now.saturating_sub(PATIENCE_NS));
        }
    }

    fn settle_before(&mut self, time_ns: u64) {
        let is_last = time_ns == u64::MAX;
        for (sender, mut list) in std::mem::take(&mut self.awaited) {
            let is_lost =
                |it: &mut Launched| it.has_died || is_last || sender.is_foreign && it.since_ns < time_ns;
            list.extract_if(.., is_lost).for_each(|launched| self.miss(Some(sender.pid), &launched));
            if !list.is_empty() {
                let has_died = !sender.is_foreign && Watched::new(sender.pid, false).is_dead(false);
                list.iter_mut().for_each(|launched| launched.has_died = has_died);
                self.awaited.insert(sender, list);
            }
        }
        self.shells.sort_by_key(|(_, shell)| shell.since_ns);
        for (parent, shell) in std::mem::take(&mut self.shells) {
            let is_its =
                |report: &Unclaimed| report.parent_pid == parent.pid && report.time_ns >= shell.since_ns;
            // The earliest, or it would take the only report that a later shell can have.
            let found =
                self.unclaimed.values_mut().filter_map(|list| Some((list.iter().position(is_its)?, list)));
            if let Some((index, list)) = found.min_by_key(|(index, list)| list[*index].time_ns) {
                list.remove(index);
            } else if shell.since_ns < time_ns {
                self.miss(None, &shell);
            } else {
                self.shells.push((parent, shell));
            }
        }
        self.unclaimed.retain(|_, reports| {
            reports.retain(|report| report.time_ns >= time_ns);
            !reports.is_empty()
        });
    }

    /// The program that `record` started has ended like this. If it was killed, or the loader gave up, before a
    /// report that nothing else kept it from, then it never began and nothing is missing.
    pub fn program_ended(&mut self, pid: u32, ending: Option<Ending>) {
        let sender = Sender { pid, is_foreign: false };
        let never_began =
            |launched: &Launched| launched.hindrance.is_none() && examine(&launched.path).obstacle.is_none();
        let is_sudden = matches!(ending, Some(Ending::Killed(_) | Ending::Exited(LOADER_FAILED)));
        if is_sudden && self.awaited.get(&sender).and_then(|list| list.last()).is_some_and(never_began) {
            self.take_awaited(sender, None);
        }
    }

    /// Whether a program that has been started is alive, and may yet report.
    pub fn awaits_any(&self) -> bool {
        self.awaited.keys().any(|sender| !sender.is_foreign && !Watched::new(sender.pid, false).is_dead(true))
    }

    fn could_have_events(&self, program: &Program) -> bool {
        self.wants_allocations
            || self.wants_samples
            || self.wants_calls && (self.patches || program.could_make_calls)
    }

    fn miss(&mut self, pid: Option<u32>, launched: &Launched) {
        let (program, path) = (examine(&launched.path), launched.path.display());
        // A static program passes the library on to what it starts, and most others do not.
        let hides_children =
            program.could_start_programs && (launched.hindrance.is_some() || !program.is_static);
        let why = match (launched.hindrance, &program.obstacle) {
            (Some(Hindrance::Environment), _) => {
                format!(
                    "`{path}` was started without the variables LD_PRELOAD and RINGTRACE_RECORD as `record` set them"
                )
            }
            (_, Some(obstacle)) => obstacle.clone(),
            (Some(Hindrance::UnreadableLibrary), _) => format!(
                "`{path}` could not read the tracer's library, as another user or in another mount namespace"
            ),
            (Some(Hindrance::Privileges), _) => {
                format!(
                    "`{path}` ran with other effective ids than real ones, so the loader refused the tracer"
                )
            }
            (Some(Hindrance::OutOfSight), _) => {
                format!("`{path}` never reached `record`, from another namespace or a sandbox")
            }
            (None, None) => {
                format!("`{path}` ended as it was being loaded, or a sandbox or a limit kept the tracer out")
            }
        };
        let pid = pid.unwrap_or(0);
        match launched.crate_sees_heap {
            Some(sees_heap) if self.wants_samples || self.patches || self.wants_allocations && !sees_heap => {
                self.add(pid, format!("was recorded only by its Rust crate: {why}."), true);
            }
            Some(_) => {}
            None if self.could_have_events(&program) => {
                self.add(pid, format!("was not recorded: {why}."), true)
            }
            None if hides_children => {
                self.add(pid, format!("was not recorded, nor was anything that it started: {why}."), true)
            }
            None => self.add(pid, format!("has no instrumented code, and was not watched: {why}."), false),
        }
    }

    /// A process that has recorded nothing is still there at the end.
    pub fn left_running(&mut self, pid: u32) {
        const FORKED_WITHOUT_EXEC: u32 = 0x40;
        let path = std::fs::read_link(format!("/proc/{pid}/exe")).unwrap_or_default();
        let flags = Stat::read(pid).ok().and_then(|stat| stat.field(9)?.parse::<u32>().ok()).unwrap_or(0);
        let (program, path) = (examine(&path), path.display());
        let is_problem = self.could_have_events(&program) || program.could_start_programs;
        let what = if flags & FORKED_WITHOUT_EXEC != 0 { "A forked child" } else { "A program" };
        let rest = if is_problem {
            "what it did after that is missing. `record --follow` waits for it"
        } else {
            "it has no instrumented code"
        };
        self.add(
            pid,
            format!("is `{path}`. {what} was still running when the program ended; {rest}."),
            is_problem,
        );
    }

    /// The same, of a process that cannot be looked at.
    pub fn left_unseen(&mut self) {
        self.add(
            0,
            "was still running when the program ended; what it did after that is missing.".into(),
            true,
        );
    }

    /// `pid` is 0 if it is not known.
    fn add(&mut self, pid: u32, predicate: String, is_problem: bool) {
        if self.absent.len() >= MAX_SENTENCES && !self.absent.contains_key(&predicate) {
            return self.unlisted[usize::from(is_problem)] += 1;
        }
        let first = if pid == 0 { "A process".into() } else { format!("Process {pid}") };
        self.absent.entry(predicate).or_insert(Absent { first, count: 0, is_problem }).count += 1;
    }

    /// Gives the sentences for the trace, each with whether it is a problem.
    pub fn finish(&mut self, lost_notices: u64) -> Vec<(bool, String)> {
        self.settle_before(u64::MAX);
        let sentence = |(predicate, absent): (&String, &Absent)| {
            let others = match absent.count - 1 {
                0 => String::new(),
                more => format!(" The same holds for {more} more."),
            };
            (absent.is_problem, format!("{} {predicate}{others}", absent.first))
        };
        let mut sentences: Vec<_> = self.absent.iter().map(sentence).collect();
        for (is_problem, count) in
            [false, true].into_iter().zip(self.unlisted).filter(|&(_, count)| count > 0)
        {
            sentences.push((is_problem, format!("{count} further processes were not recorded.")));
        }
        if lost_notices > 0 {
            let why = "`record` was not keeping up, and `on-full=drop` never waits";
            sentences.push((
                true,
                format!(
                    "Processes may be missing: {lost_notices} of their notices were dropped, since {why}."
                ),
            ));
        }
        sentences
    }
}
