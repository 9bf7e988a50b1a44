//! One arena whose program may still be there, and what is known of its end.

use std::sync::Arc;

use ringtrace::unstable::collect::Sender;
use ringtrace::unstable::os::now_ns;
use ringtrace_trace::Ending;

use super::processes::Watched;
use super::request::ArenaId;
use super::titles::TitleWatch;
use super::traced::{End, Traced};

/// How long a parent has to say how its child ended, where the system no longer knows.
const PATIENCE_NS: u64 = 100_000_000;

pub struct Watch {
    pub traced: Arc<Traced>,
    pub id: ArenaId,
    pub sender: Sender,
    /// The number of its program, which the first release does not tell.
    pub program: Option<u64>,
    /// `None` if the process could not be found.
    pub process: Option<Watched>,
    /// When it announced an `exec`, unless it has taken that back.
    pub exec_ns: Option<u64>,
    pub title: Option<TitleWatch>,
    /// When it was first known to be dead.
    died_ns: Option<u64>,
    /// As the system or its parent says. Its own word counts for less, since it can be killed inside `exit`.
    ending: Option<Ending>,
}

impl Watch {
    pub fn new(traced: Arc<Traced>, id: ArenaId, sender: Sender, process: Option<Watched>) -> Self {
        let (program, exec_ns, title, died_ns, ending) = Default::default();
        Self { traced, id, sender, program, process, exec_ns, title, died_ns, ending }
    }

    pub fn has_died(&self) -> bool {
        self.died_ns.is_some()
    }

    pub fn note_death(&mut self) {
        if !self.has_died() {
            (self.died_ns, self.ending) = (Some(now_ns()), self.ask_system());
        }
    }

    /// A parent says that its child `pid` has ended like this.
    pub fn hear_end(&mut self, pid: u32, ending: Ending) {
        // A process that is alive has only inherited the id.
        if self.process.as_ref().is_some_and(|process| process.pid == pid && process.is_dead(true)) {
            self.died_ns.get_or_insert_with(now_ns);
            self.ending.get_or_insert(ending);
        }
    }

    /// Whether it is dead, and no more is to be learned of it.
    pub fn is_over(&self, may_parent_tell: bool) -> bool {
        let is_observed = || self.id == ArenaId::OfObserver && self.traced.arena.exit_ns().is_none();
        let is_explained =
            self.ending.is_some() || self.exec_ns.is_some() || self.traced.arena.exit_status().is_some();
        let is_due = |died_ns: u64| is_explained || !may_parent_tell || now_ns() > died_ns + PATIENCE_NS;
        self.died_ns.is_some_and(is_due) && !is_observed()
    }

    /// An `exec` that was announced comes before whatever ended the next program.
    pub fn gone(&self, ending: Ending) -> End {
        match self.exec_ns {
            Some(time_ns) => End::Gone { ending: Ending::Replaced, time_ns },
            None => End::Gone {
                ending,
                time_ns: self.traced.arena.exit_ns().or(self.died_ns).unwrap_or_else(now_ns),
            },
        }
    }

    pub fn how_it_died(&self) -> End {
        let announced = || self.traced.arena.exit_status().map(Ending::Exited);
        self.gone(self.ending.or_else(|| self.ask_system()).or_else(announced).unwrap_or(Ending::Gone))
    }

    fn ask_system(&self) -> Option<Ending> {
        self.process.as_ref().and_then(Watched::ending)
    }
}
