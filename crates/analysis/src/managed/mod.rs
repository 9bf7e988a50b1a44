//! The events of a managed runtime, other than its objects.

pub(crate) mod data;
mod gc;
mod handles;
mod loading;
mod sites;

use ringtrace_trace::{Catalog, ManagedEvent, ProcessId, ThreadId};

use self::gc::Collector;
pub(crate) use self::gc::Pauses;
use self::handles::HandleUse;
use self::loading::{Compiler, Loader};
use self::sites::{LockType, Monitors, Throws};
use crate::calls::Calls;
use crate::site::Site;
use crate::waits::Wait;
use crate::{Clauses, MethodStats, Report, Scope};

#[derive(Debug, Default)]
pub(crate) struct Managed {
    collector: Collector,
    handles: HandleUse,
    compiler: Compiler,
    loader: Loader,
    throws: Throws,
    clauses: Clauses,
    monitors: Monitors,
}

impl Managed {
    /// `call_path` is the thread's place in the call tree.
    pub fn add(
        &mut self,
        catalog: &Catalog,
        process: ProcessId,
        thread: ThreadId,
        time: u64,
        call_path: u32,
        event: &ManagedEvent<'_>,
    ) {
        match *event {
            ManagedEvent::Throw { class, stack, .. } => self.throws.add(class, Site::new(stack, call_path)),
            ManagedEvent::Clause { kind: 0, .. } => self.clauses.catch += 1,
            ManagedEvent::Clause { kind: 1, .. } => self.clauses.filter += 1,
            ManagedEvent::Clause { kind: 2, .. } => self.clauses.finally += 1,
            ManagedEvent::Clause { .. } => self.clauses.fault += 1,
            ManagedEvent::Monitor { class, stack, action, object } => {
                let object = (catalog.process(process).pid, object);
                self.monitors.add(
                    thread,
                    time,
                    action,
                    (LockType::Managed(class), Site::new(stack, call_path)),
                    object,
                );
            }
            ManagedEvent::HandleCreated { stack, kind, .. } => {
                self.handles.add(process, time, kind, Site::new(stack, call_path), false);
            }
            ManagedEvent::HandleFreed { stack, kind, .. } => {
                self.handles.add(process, time, kind, Site::new(stack, call_path), true);
            }
            _ => {
                self.collector.add(process, thread, time, event);
                self.compiler.add(catalog, process, event);
                self.loader.add(catalog, process, time, event);
            }
        }
    }

    /// Takes a wait for the native lock with this pid and address.
    pub fn add_native_lock(&mut self, object: (u32, u64), wait: &Wait) {
        let place = (LockType::Native(wait.name.clone()), wait.site);
        self.monitors.add_whole(place, object, wait.duration_ns);
    }

    pub fn watermark(&mut self, process: ProcessId, time: u64) {
        self.handles.watermark(process, time);
    }

    pub fn pauses(&self) -> &Pauses {
        &self.collector.pauses
    }

    pub fn summarize(&mut self, catalog: &Catalog, scope: &Scope, calls: &Calls, report: &mut Report) {
        report.exceptions = self.throws.summarize(catalog, calls);
        report.clauses = self.clauses;
        report.locks = self.monitors.summarize(catalog, calls);
        report.gc = self.collector.summarize(catalog, scope, self.handles.summarize(catalog, calls));
        report.jit = self.compiler.summarize(catalog);
        report.metadata = self.loader.summarize(catalog);
    }

    pub fn hidden_calls_note(&self, catalog: &Catalog, called: &[MethodStats]) -> Option<String> {
        self.compiler.hidden_calls_note(catalog, called)
    }
}
