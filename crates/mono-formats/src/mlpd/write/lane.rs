//! One thread's events, encoded.

use ringtrace_trace::{
    Batch, Catalog, Event, Events, Exit, GcPhase, ManagedEvent as Managed, MethodId, StackId,
};

use super::counters::Value;
use super::encode::{Encoder, Queue};
use super::ledger::{Ledger, image_file, is_guid, method_key};
use super::omissions::{Omission, Omissions};
use super::snapshot::Snapshot;
use super::{Clock, DEFAULT_MAX_FRAMES, Sync, WriterOptions};
use crate::mlpd::layout::{NAMED_CODE_BUFFER, subject, tag};

/// The source of root ranges whose key is a vtable.
const STATIC_FIELDS: u8 = 3;
/// `mprof-report` stops reading at a later one.
const LAST_HANDLE_KIND: u8 = 3;
const LAST_GENERATION: u8 = 1;
const LAST_CLAUSE_KIND: u8 = 4;

#[derive(Default)]
pub struct Lane {
    /// The file's id for the thread; 0 until it has one.
    pub key: u64,
    /// As last written.
    pub name: String,
    pub queue: Queue,
    /// Of the latest event.
    pub time: u64,
    /// The open calls, each with whether its enter was written.
    calls: Vec<(MethodId, bool)>,
    snapshot: Option<Box<Snapshot>>,
}

/// What the threads have in common.
#[derive(Default)]
pub struct Shared {
    pub options: WriterOptions,
    pub clock: Clock,
    /// Sizes of managed objects are rounded up to the collector's alignment.
    pub is_managed: bool,
    pub encoder: Encoder,
    pub ledger: Ledger,
    pub omissions: Omissions,
    /// The times after which collections need a sync point.
    pub syncs: Vec<(u64, Sync)>,
    /// The latest stack, innermost first.
    frames: Vec<MethodId>,
}

impl Shared {
    fn max_depth(&self) -> usize {
        self.options.call_depth.map_or(usize::MAX, |depth| depth as usize)
    }

    pub fn max_frames(&self) -> usize {
        self.options.max_frames.unwrap_or(DEFAULT_MAX_FRAMES) as usize
    }

    /// Makes `stack` the latest and defines its methods. Gives whether it has frames.
    pub fn load_stack(&mut self, catalog: &Catalog, stack: StackId, time: u64) -> bool {
        self.frames.clear();
        let mut frames = catalog.frames(stack);
        self.frames.extend(frames.by_ref().take(self.max_frames()));
        if self.options.max_frames.is_none() && frames.next().is_some() {
            self.omissions.add(Omission::DeepStack, 1);
        }
        for &method in &self.frames {
            self.ledger.method(method, time);
        }
        !self.frames.is_empty()
    }

    /// Writes an event under the first tag, or under the second with its stack.
    fn with_stack(
        &mut self,
        catalog: &Catalog,
        stack: StackId,
        time: u64,
        tags: [u8; 2],
        fields: impl FnOnce(&mut Encoder) -> &mut Encoder,
    ) {
        let has_stack = self.load_stack(catalog, stack, time);
        fields(self.encoder.event(tags[usize::from(has_stack)], time));
        if has_stack {
            self.encoder.methods(self.frames.iter().rev().map(|&method| method_key(method)));
        }
    }

    fn size(&self, size: u64) -> u64 {
        if self.is_managed { size.saturating_add(7) & !7 } else { size }
    }
}

impl Lane {
    /// Queues the events of `batch`, except its samples, which may be of other threads.
    pub fn encode(&mut self, catalog: &Catalog, batch: &Batch, shared: &mut Shared) {
        let Some((first, _)) = batch.time_range() else { return };
        shared.encoder.begin(self.key, shared.clock.of(first));
        let mut events = batch.iter();
        loop {
            let next = self.plain_calls(&mut events, shared);
            if let Some((time, event)) = next {
                self.any(catalog, time, event, shared);
                self.time = time;
            }
            if next.is_none() || shared.encoder.is_full() {
                shared.encoder.seal(&mut self.queue);
            }
            if next.is_none() {
                return;
            }
        }
    }

    /// The hot loop: takes events for as long as they are short calls of known methods, and gives
    /// the first that is not.
    #[inline(never)]
    fn plain_calls<'a>(&mut self, events: &mut Events<'a>, shared: &mut Shared) -> Option<(u64, Event<'a>)> {
        let (clock, max_depth, ledger) = (shared.clock, shared.max_depth(), &shared.ledger);
        let (mut rest, mut calls, mut last_time) =
            (events.clone(), std::mem::take(&mut self.calls), self.time);
        let next = shared.encoder.calls(|to| {
            loop {
                let (time, event) = rest.next()?;
                let time = clock.of(time);
                match event {
                    Event::Enter(method) if calls.len() > max_depth => calls.push((method, false)),
                    Event::Enter(method)
                        if ledger.has_method(method, time)
                            && to.add(tag::ENTER, time, method_key(method)) =>
                    {
                        calls.push((method, true));
                    }
                    Event::Leave(Exit::Return) => {
                        if let Some(&(method, true)) = calls.last()
                            && !to.add(tag::LEAVE, time, method_key(method))
                        {
                            return Some((time, event));
                        }
                        calls.pop();
                    }
                    _ => return Some((time, event)),
                }
                last_time = time;
            }
        });
        (*events, self.calls, self.time) = (rest, calls, last_time);
        next
    }

    /// Closes what the trace left open.
    pub fn finish(&mut self, shared: &mut Shared) {
        shared.encoder.begin(self.key, self.time);
        self.abandon_snapshot(self.time, shared);
        shared.encoder.seal(&mut self.queue);
    }

    /// Readers take the stack from the open calls if an event has none. That is smaller, and
    /// `mprof-report` then shows the innermost frames in place of the outermost.
    fn unless_rebuilt(&self, catalog: &Catalog, stack: StackId, shared: &Shared) -> StackId {
        match self.calls.last() {
            Some(&(call, true)) if shared.is_managed || call == catalog.stack(stack).method => StackId::NONE,
            _ => stack,
        }
    }

    fn any(&mut self, catalog: &Catalog, time: u64, event: Event<'_>, shared: &mut Shared) {
        match event {
            Event::Enter(method) | Event::Resume(method) => {
                let is_written = self.calls.len() <= shared.max_depth();
                if is_written {
                    shared.encoder.event(tag::ENTER, time).method(shared.ledger.method(method, time));
                    shared.omissions.add(Omission::Resume, matches!(event, Event::Resume(_)).into());
                }
                self.calls.push((method, is_written));
            }
            Event::Leave(exit) => {
                if let Some((method, true)) = self.calls.pop() {
                    let tag = if exit == Exit::Exception { tag::EXCEPTION_LEAVE } else { tag::LEAVE };
                    shared.encoder.event(tag, time).method(method_key(method));
                }
            }
            Event::Alloc { address, size, class, stack } => {
                let stack = self.unless_rebuilt(catalog, stack, shared);
                let (vtable, size) = (shared.ledger.vtable(catalog, class, time), shared.size(size));
                shared.with_stack(catalog, stack, time, [tag::ALLOC, tag::ALLOC_STACK], |to| {
                    to.pointer(vtable).object(address).unsigned(size)
                });
            }
            Event::Managed(event) => self.managed(catalog, time, event, shared),
            Event::Counter { counter, value } => {
                shared.ledger.counter(counter, Value::Whole(value), time);
            }
            Event::CounterFloat { counter, value } => {
                shared.ledger.counter(counter, Value::Fraction(value), time);
            }
            Event::Sample { .. } | Event::Counted { .. } | Event::FreeUndone { .. } => {}
            Event::Resizing { .. } => {}
            // These only say more about a latency or a wait, which is counted below.
            Event::Future { .. } | Event::Flow { .. } | Event::Wake { .. } => {}
            Event::Dropped { count } => shared.omissions.add(Omission::Dropped, count),
            Event::Free { .. } => shared.omissions.add(Omission::Free, 1),
            Event::Value { .. }
            | Event::Mark { .. }
            | Event::Latency { .. }
            | Event::Argument { .. }
            | Event::Wait { .. } => {
                shared.omissions.add(Omission::Annotation, 1);
            }
            _ => shared.omissions.add(Omission::Unknown, 1),
        }
    }

    fn managed(&mut self, catalog: &Catalog, time: u64, event: Managed<'_>, shared: &mut Shared) {
        let to = &mut shared.encoder;
        match event {
            Managed::Jit { method, code_address, code_size, .. } => {
                shared.ledger.method_compiled(method, code_address, code_size, time);
            }
            Managed::CodeBuffer { kind, address, size, name } => {
                to.event(tag::CODE_BUFFER, time).byte(kind).pointer(address).unsigned(size);
                if kind == NAMED_CODE_BUFFER {
                    to.text(name);
                }
            }
            Managed::Throw { stack, object, .. } => {
                let stack = self.unless_rebuilt(catalog, stack, shared);
                shared
                    .with_stack(catalog, stack, time, [tag::THROW, tag::THROW_STACK], |to| to.object(object));
            }
            Managed::Clause { method, kind: kind @ ..=LAST_CLAUSE_KIND, index, object } => {
                let method = shared.ledger.method(method, time);
                to.event(tag::CLAUSE, time).byte(kind).unsigned(index.into()).method(method).object(object);
            }
            Managed::Monitor { stack, action, object, .. } => {
                let stack = self.unless_rebuilt(catalog, stack, shared);
                let tags = [tag::MONITOR, tag::MONITOR_STACK];
                shared.with_stack(catalog, stack, time, tags, |to| to.byte(action).object(object));
            }
            Managed::GcPhase { phase, generation: generation @ ..=LAST_GENERATION } => {
                match GcPhase::from_number(phase) {
                    Some(GcPhase::WorldStopped) => shared.syncs.push((time, Sync::WorldStopped)),
                    // Other threads run again before this phase is announced.
                    Some(GcPhase::WorldRestarted) => shared.syncs.push((self.time, Sync::WorldRestarting)),
                    _ => {}
                }
                to.event(tag::GC_PHASE, time).byte(phase).byte(generation);
            }
            Managed::GcResize { bytes } => {
                to.event(tag::GC_RESIZE, time).unsigned(bytes);
            }
            Managed::GcMoves { pairs } => {
                let addresses = &pairs[..pairs.len() & !1];
                to.event(tag::GC_MOVES, time).unsigned(addresses.len() as u64);
                addresses.iter().fold(to, |to, &address| to.object(address));
            }
            Managed::GcRoots { pairs } => {
                let (pairs, _) = pairs.as_chunks();
                to.event(tag::ROOTS, time).unsigned(pairs.len() as u64);
                pairs.iter().fold(to, |to, &[slot, object]| to.pointer(slot).object(object));
            }
            Managed::RootsAdded { start, size, source, key, label } => {
                let key = if source == STATIC_FIELDS { shared.ledger.vtable_at(key, time) } else { key };
                to.event(tag::ROOTS_ADDED, time)
                    .pointer(start)
                    .unsigned(size)
                    .byte(source)
                    .pointer(key)
                    .text(label);
            }
            Managed::RootsRemoved { start } => {
                to.event(tag::ROOTS_REMOVED, time).pointer(start);
            }
            Managed::HandleCreated { stack, kind: kind @ ..=LAST_HANDLE_KIND, handle, object } => {
                let stack = self.unless_rebuilt(catalog, stack, shared);
                shared.with_stack(
                    catalog,
                    stack,
                    time,
                    [tag::HANDLE_CREATED, tag::HANDLE_CREATED_STACK],
                    |to| to.unsigned(kind.into()).unsigned(handle.into()).object(object),
                );
            }
            Managed::HandleFreed { stack, kind: kind @ ..=LAST_HANDLE_KIND, handle } => {
                let stack = self.unless_rebuilt(catalog, stack, shared);
                shared.with_stack(catalog, stack, time, [tag::HANDLE_FREED, tag::HANDLE_FREED_STACK], |to| {
                    to.unsigned(kind.into()).unsigned(handle.into())
                });
            }
            Managed::Finalize { is_end, object: 0 } => {
                to.event(if is_end { tag::FINALIZERS_END } else { tag::FINALIZERS_BEGIN }, time);
            }
            Managed::Finalize { is_end, object } => {
                to.event(if is_end { tag::FINALIZER_END } else { tag::FINALIZER_BEGIN }, time).object(object);
            }
            Managed::HeapBegin {} => {
                self.abandon_snapshot(time, shared);
                self.snapshot = Some(Box::default());
                shared.encoder.event(tag::HEAP_BEGIN, time);
            }
            Managed::HeapObject { class, address, size, generation, references } => {
                let is_whole = |snapshot: &&mut Box<Snapshot>| size != 0 || snapshot.has_object(address);
                let Some(snapshot) = self.snapshot.as_mut().filter(is_whole) else {
                    return shared.omissions.add(Omission::StrayObject, 1);
                };
                snapshot.add_object(address);
                let (vtable, size) = (shared.ledger.vtable(catalog, class, time), shared.size(size));
                let references = references.as_chunks().0.iter().filter(|&&[_, target]| target != 0);
                let to = shared.encoder.event(tag::HEAP_OBJECT, time).object(address).pointer(vtable);
                to.unsigned(size).byte(generation).unsigned(references.clone().count() as u64);
                let mut last_offset = 0;
                for &[offset, target] in references {
                    snapshot.add_target(target);
                    to.unsigned(offset.wrapping_sub(std::mem::replace(&mut last_offset, offset)))
                        .object(target);
                }
            }
            Managed::HeapEnd {} => self.close_snapshot(time, shared),
            event => self.metadata(catalog, time, event, shared),
        }
    }

    fn metadata(&mut self, catalog: &Catalog, time: u64, event: Managed<'_>, shared: &mut Shared) {
        let (to, ledger) = (&mut shared.encoder, &mut shared.ledger);
        let change = |is_unload| if is_unload { tag::UNLOAD } else { tag::LOAD };
        match event {
            Managed::Image { image, is_unload: false } => ledger.image_loaded(image, time),
            Managed::Image { image, is_unload: true } => {
                to.metadata(tag::UNLOAD, time, subject::IMAGE).pointer(ledger.image(image, time));
                // The two readers disagree on this event's length, which is harmless only at the end of a buffer.
                to.text(image_file(catalog, image)).seal(&mut self.queue);
            }
            Managed::Assembly { image, is_unload, assembly, name } => {
                to.metadata(change(is_unload), time, subject::ASSEMBLY).pointer(assembly);
                to.pointer(ledger.image(image, time)).text(name);
            }
            Managed::ClassLoaded { class } => ledger.class_loaded(catalog, class, time),
            Managed::VtableLoaded { class, domain, address } => {
                ledger.vtable_loaded(catalog, class, domain, address, time)
            }
            Managed::Domain { is_unload, domain } => {
                to.metadata(change(is_unload), time, subject::DOMAIN).pointer(domain);
            }
            Managed::DomainNamed { domain, name } => {
                to.metadata(tag::NAME, time, subject::DOMAIN).pointer(domain).text(name);
            }
            Managed::Context { is_unload, context, domain } => {
                to.metadata(change(is_unload), time, subject::CONTEXT).pointer(context).pointer(domain);
            }
            Managed::Thread { is_end, .. } => {
                to.metadata(change(is_end), time, subject::THREAD).pointer(self.key);
                self.calls.shrink_to_fit();
            }
            Managed::AotId { id } if is_guid(id) => {
                to.event(tag::AOT_ID, time).text(id);
            }
            // These only add detail that Mono's own files lack too.
            Managed::RootNamed { .. }
            | Managed::GcFreed { .. }
            | Managed::GcLive { .. }
            | Managed::GcNursery { .. } => {}
            _ => shared.omissions.add(Omission::Unknown, 1),
        }
    }

    fn abandon_snapshot(&mut self, time: u64, shared: &mut Shared) {
        shared.omissions.add(Omission::OpenSnapshot, self.snapshot.is_some().into());
        self.close_snapshot(time, shared);
    }

    /// `mprof-report --traces` crashes on a reference to nothing, so stand-ins fill the gaps.
    fn close_snapshot(&mut self, time: u64, shared: &mut Shared) {
        let Some(snapshot) = self.snapshot.take() else { return };
        for address in snapshot.into_missing() {
            shared.omissions.add(Omission::MissingObject, 1);
            let to = shared.encoder.event(tag::HEAP_OBJECT, time).object(address);
            to.pointer(shared.ledger.missing_vtable(time)).unsigned(8).byte(0).unsigned(0);
            if to.is_full() {
                to.seal(&mut self.queue);
            }
        }
        shared.encoder.event(tag::HEAP_END, time);
    }
}
