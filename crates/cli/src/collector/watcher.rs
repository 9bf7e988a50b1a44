//! The thread that keeps track of the tree. It never writes to the output, and never waits for a process.

use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use ringtrace::unstable::collect::{
    Arena, Backing, News, Notice, Pid, Sender, Switches, WaitSource, command_of, verb,
};
use ringtrace::unstable::launches::Launch;
use ringtrace_trace::{Ending, Error};

use super::processes::{self, Watched};
use super::request::{ArenaId, Request};
use super::roll_call::RollCall;
use super::titles::TitleWatch;
use super::traced::{End, Traced, Writer};
use super::tree::{Subject, Tree, lock};
use super::watch::Watch;
use super::workers::Workers;

/// How long an event of an idle process may wait, and its death go unseen. It grows with their number.
const TICK: Duration = Duration::from_millis(20);
const PROCESSES_A_TICK: usize = 500;
/// Past this many ended processes that wait for a stalled output, no new one is taken in.
const MAX_BACKLOG: usize = 512;

pub struct Watcher {
    tree: Arc<Tree>,
    workers: Arc<Workers>,
    backing: Arc<Backing>,
    requests: Receiver<Request>,
    switches: Option<io::Result<Switches>>,
    roll_call: RollCall,
    watches: Vec<Watch>,
    count: u64,
    spare_handles: usize,
    deadline: Option<Instant>,
    /// How the program ended, if it has been reaped.
    program_ending: Option<Ending>,
}

/// Makes sure that no process waits for a watcher that has ended, even by a panic.
impl Drop for Watcher {
    fn drop(&mut self) {
        self.tree.hub.close();
    }
}

impl Watcher {
    pub fn new(
        tree: Arc<Tree>,
        backing: Arc<Backing>,
        requests: Receiver<Request>,
        switches: Option<io::Result<Switches>>,
    ) -> Self {
        let (workers, roll_call) = (Workers::new(tree.clone()), RollCall::new(&tree.options));
        let (watches, spare_handles) = (Vec::new(), processes::most_handles());
        let mut watcher = Self {
            tree,
            workers,
            backing,
            requests,
            switches,
            roll_call,
            watches,
            count: 0,
            spare_handles,
            deadline: None,
            program_ending: None,
        };
        if let Subject::Started(program) = &watcher.tree.subject {
            let sender = Sender { pid: watcher.tree.program_pid, is_foreign: false };
            let (news, text) = (News::Launching(Launch::Exec, None), program.as_os_str().as_bytes().into());
            watcher.roll_call.hear(&Notice { sender, parent_pid: 0, program: 0, time_ns: 0, news, text });
        }
        watcher
    }

    pub fn run(mut self) {
        let (hub, mut next_tick, mut pause) = (self.tree.hub, Instant::now(), Duration::from_micros(100));
        let mut ticks = 0u32;
        loop {
            hub.prepare_to_sleep();
            let requests: Vec<Request> = self.requests.try_iter().collect();
            for request in &requests {
                if let Request::End { deadline } = request {
                    self.deadline = Some(*deadline);
                }
            }
            let now = Instant::now();
            let is_tick = now >= next_tick || self.deadline.is_some();
            // What is seen of the processes comes before their notices, which may explain it.
            let is_empty = self.deadline.is_some() && (self.tree.is_attached() || !self.has_users());
            let titles = if is_tick { self.look_at_processes(now, is_empty) } else { Vec::new() };
            let notices = hub.take_notices();
            notices.iter().for_each(|notice| self.hear(notice));
            requests.into_iter().for_each(|request| self.grant(request));
            self.pass_on(titles);
            self.end_where(|watch| watch.is_over(!is_empty), Watch::how_it_died);
            let switches = self.switches.iter().flatten().next().filter(|_| is_tick).inspect(|it| it.poll());
            ticks = ticks.wrapping_add(is_tick.into());
            // Resident memory can grow with no event.
            let reads_memory = ticks.is_multiple_of(10) && self.tree.options.records_allocations();
            for Watch { traced, .. } in self.watches.iter().filter(|watch| watch.traced.is_parked()) {
                let has_switches = || switches.is_some_and(|switches| switches.has_news(traced.pid));
                let is_due =
                    is_tick && (reads_memory || traced.has_news() || traced.writer == Writer::Observer);
                if traced.arena.is_called() || is_due || has_switches() {
                    self.workers.call(traced);
                }
            }
            self.tree.restock();
            if is_tick {
                self.roll_call.settle();
                next_tick = now + TICK * (1 + self.watches.len() / PROCESSES_A_TICK) as u32;
            }
            let is_all_over =
                || is_empty && notices.is_empty() && self.watches.is_empty() && !self.roll_call.awaits_any();
            match self.deadline {
                Some(deadline) if is_all_over() || now >= deadline => return self.end(!is_empty),
                Some(_) => {
                    hub.sleep(pause);
                    pause = (pause * 2).min(TICK);
                }
                None => hub.sleep(next_tick.saturating_duration_since(now)),
            }
            while self.tree.len() > self.watches.len() + MAX_BACKLOG {
                std::thread::sleep(TICK);
            }
        }
    }

    fn has_users(&self) -> bool {
        self.backing.has_users().unwrap_or_else(|| !processes::users_of_pool(self.tree.inode).is_empty())
    }

    /// Marks those that have died, and gives the titles that were due for a look.
    fn look_at_processes(&mut self, now: Instant, is_pool_empty: bool) -> Vec<(u64, Vec<String>)> {
        let polled = processes::poll_handles(self.watches.iter().map(|watch| watch.process.as_ref()));
        let mut titles = Vec::new();
        for (watch, is_dead) in self.watches.iter_mut().zip(polled) {
            let is_dead_unpolled =
                |process: &Watched| !process.has_handle() && process.is_dead(self.deadline.is_some());
            if is_dead || watch.process.as_ref().map_or(is_pool_empty, is_dead_unpolled) {
                watch.note_death();
            }
            let Some(process) = &watch.process else { continue };
            if watch.title.as_mut().is_some_and(|title| title.is_due(now, || watch.traced.arena.activity())) {
                titles.extend(command_of(process.pid).map(|title| (watch.traced.number, title)));
            }
        }
        titles
    }

    /// Gives drains their titles, unless what was read may be that of the next program.
    fn pass_on(&self, titles: Vec<(u64, Vec<String>)>) {
        for (number, title) in titles {
            let found = self.watches.binary_search_by_key(&number, |watch| watch.traced.number);
            if let Some(watch) =
                found.ok().map(|index| &self.watches[index]).filter(|watch| watch.exec_ns.is_none())
            {
                watch.traced.orders().title = Some(title);
                self.workers.call(&watch.traced);
            }
        }
    }

    fn hear(&mut self, notice: &Notice<'_>) {
        self.roll_call.hear(notice);
        let Notice { sender, program, .. } = *notice;
        let is_same_program =
            |watch: &Watch| watch.sender == sender && watch.program.is_none_or(|it| it == program);
        match notice.news {
            News::Recording { place, is_fork } => self.take_in(notice, place, is_fork),
            News::Launching(Launch::Exec, _) | News::ExecFailed => {
                let watches = self.watches.iter_mut().filter(|watch| is_same_program(watch));
                watches.for_each(|watch| {
                    watch.exec_ns = (notice.news != News::ExecFailed).then_some(notice.time_ns)
                });
            }
            // Another program has the id now. In another namespace it may be some other process's.
            News::LibraryLoaded | News::CrateLoaded { .. } if !sender.is_foreign => self.end_where(
                |watch| {
                    watch.sender == sender
                        && (watch.exec_ns.is_some() && watch.program.is_none() || !is_same_program(watch))
                },
                |watch| match &watch.process {
                    Some(process) if process.is_dead(false) && watch.exec_ns.is_none() => watch.how_it_died(),
                    _ => watch.gone(Ending::Replaced),
                },
            ),
            News::Ended(ending) => {
                self.watches.iter_mut().for_each(|watch| watch.hear_end(sender.pid, ending))
            }
            _ => {}
        }
    }

    fn take_in(&mut self, notice: &Notice<'_>, place: u64, is_fork: bool) {
        let Notice { sender, program, .. } = *notice;
        let arena = match Arena::open(self.tree.hub, place) {
            Ok(arena) => arena,
            Err(error) => {
                // It can be told to stop waiting only along with all the others.
                self.tree.hub.close();
                return self.roll_call.fail(
                    sender,
                    &format!("`record` cannot map its memory ({error}), and took in no process after it"),
                );
            }
        };
        let (seen_as, has_died) = match sender.is_foreign.then(|| self.find_foreign(sender.pid, place)) {
            None => (Pid::Same(sender.pid), false),
            Some(Ok(Some(pid))) => (Pid::Outer(pid), false),
            Some(found) => (Pid::Unknown, found.is_ok()),
        };
        // Of a program's two runtimes the library starts first, and is the one that sees why threads block.
        let is_second = || self.watches.iter().any(|it| it.sender == sender && it.program == Some(program));
        let waits = match (&self.switches, seen_as) {
            (None, _) => WaitSource::None,
            _ if is_second() => WaitSource::None,
            (Some(Ok(switches)), Pid::Same(pid)) => WaitSource::Switches(switches.feed(pid)),
            (Some(Ok(_)), _) => WaitSource::Functions("the process is in another pid namespace".into()),
            (Some(Err(error)), _) => WaitSource::Functions(error.to_string()),
        };
        let watch = self.watch(ArenaId::Place(place), sender, seen_as, arena, waits);
        (watch.program, watch.title) = (Some(program), is_fork.then(TitleWatch::new));
        if has_died {
            watch.note_death();
        }
    }

    fn find_foreign(&self, inner: u32, place: u64) -> io::Result<Option<u32>> {
        if self.tree.is_attached() {
            Ok(Some(self.tree.program_pid))
        } else {
            processes::find_foreign(inner, self.tree.inode, place)
        }
    }

    fn watch(
        &mut self,
        id: ArenaId,
        sender: Sender,
        seen_as: Pid,
        arena: Arena,
        waits: WaitSource,
    ) -> &mut Watch {
        self.count += 1;
        let writer = match id {
            ArenaId::Place(_) => Writer::Runtime,
            ArenaId::Segment(_) => Writer::FirstRelease,
            ArenaId::OfObserver => Writer::Observer,
        };
        let traced = Arc::new(Traced::new(self.count, sender.pid, seen_as, arena, writer));
        traced.orders().waits = waits;
        self.tree.add(&traced);
        let process = match seen_as {
            Pid::Same(pid) | Pid::Outer(pid) => Some(Watched::new(pid, self.spare_handles > 0)),
            Pid::Unknown => None,
        };
        self.spare_handles -= usize::from(process.as_ref().is_some_and(Watched::has_handle));
        self.watches.push_mut(Watch::new(traced, id, sender, process))
    }

    fn grant(&mut self, request: Request) {
        match request {
            // If the drain has ended, the socket closes and the program says so.
            Request::Follow { arena, socket } => {
                if let Some(watch) = self.watches.iter().find(|watch| watch.id == arena) {
                    watch.traced.orders().follower = Some(socket);
                    self.workers.call(&watch.traced);
                }
            }
            Request::RecordFirstRelease { pid, segment, mut socket } => {
                let answer = self.take_in_first_release(pid, segment);
                // A process that has died by now is found dead later.
                let _ = writeln!(socket, "{}", answer.err().as_deref().unwrap_or(verb::ACCEPTED));
            }
            Request::Reaped { pid, ending } => {
                self.program_ending =
                    self.program_ending.or((pid == self.tree.program_pid).then_some(ending));
                let is_it = |watch: &Watch| watch.process.as_ref().is_some_and(|process| process.pid == pid);
                self.end_where(is_it, |watch| watch.gone(ending));
            }
            Request::Observe { pid, place, waits } => match Arena::open(self.tree.hub, place) {
                Ok(arena) => {
                    _ = self.watch(
                        ArenaId::OfObserver,
                        Sender { pid, is_foreign: false },
                        Pid::Same(pid),
                        arena,
                        waits,
                    )
                }
                Err(error) => self.roll_call.fail(Sender { pid, is_foreign: false }, &error.to_string()),
            },
            Request::Replaced => self.end_where(|_| true, |watch| watch.gone(Ending::Replaced)),
            Request::Hear(asker) => drop(asker),
            Request::End { .. } => {}
        }
    }

    fn take_in_first_release(&mut self, pid: u32, segment: i32) -> Result<(), String> {
        let arena = Arena::open_first_release(pid, segment).map_err(|error| {
            let why = format!("its shared memory cannot be attached: {error}");
            // Killed while it waited for the answer, it has taken its memory along, and recorded nothing.
            if !Watched::new(pid, false).is_dead(true) {
                lock(&self.tree.collected)
                    .errors
                    .push(Error::state(format!("process {pid} was not recorded: {why}")));
            }
            why
        })?;
        arena.accept();
        let inner = processes::inner_pid(pid).ok().flatten().filter(|&inner| inner != pid);
        let sender = Sender { pid: inner.unwrap_or(pid), is_foreign: inner.is_some() };
        self.roll_call.hear_crate(sender, false);
        self.watch(
            ArenaId::Segment(segment),
            sender,
            if sender.is_foreign { Pid::Outer(pid) } else { Pid::Same(pid) },
            arena,
            WaitSource::None,
        );
        Ok(())
    }

    fn end_where(&mut self, has_ended: impl Fn(&Watch) -> bool, how: impl Fn(&Watch) -> End) {
        for watch in self.watches.extract_if(.., |watch| has_ended(watch)) {
            self.spare_handles += usize::from(watch.process.as_ref().is_some_and(Watched::has_handle));
            watch.traced.orders().end = Some(how(&watch));
            self.workers.call(&watch.traced);
        }
    }

    /// Ends every drain, and says who is missing.
    fn end(mut self, has_users: bool) {
        lock(&self.tree.observers).clear();
        self.tree.hub.close();
        self.tree.hub.take_notices().iter().for_each(|notice| self.hear(notice));
        self.end_where(Watch::has_died, Watch::how_it_died);
        let is_attached = self.tree.is_attached();
        self.end_where(|watch| is_attached || watch.id == ArenaId::OfObserver, |_| End::Left(None));
        let drained: Vec<u32> =
            self.watches.iter().filter_map(|watch| Some(watch.process.as_ref()?.pid)).collect();
        // If a process that was being drained is cut off, that is said already, and may be all that is left.
        let is_explained = self.watches.iter().any(|watch| watch.exec_ns.is_none());
        self.end_where(|_| true, |watch| {
            let pid = watch.sender.pid;
            let problem = format!("Process {pid} was still running when the program ended; what it did after that is missing.");
            if watch.exec_ns.is_some() { watch.gone(Ending::Replaced) } else { End::Left(Some(problem)) }
        });
        if has_users {
            let mut others = processes::users_of_pool(self.tree.inode);
            others.retain(|pid| !drained.contains(pid));
            others.iter().for_each(|&pid| self.roll_call.left_running(pid));
            if others.is_empty() && !is_explained && self.has_users() {
                self.roll_call.left_unseen();
            }
        }
        let program = Watched::new(self.tree.program_pid, false);
        self.roll_call.program_ended(program.pid, self.program_ending.or_else(|| program.ending()));
        let mut collected = lock(&self.tree.collected);
        for (is_problem, text) in self.roll_call.finish(self.tree.hub.lost_notices()) {
            collected.remark(is_problem, text);
        }
    }
}
