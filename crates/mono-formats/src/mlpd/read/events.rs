//! From the records of a file to events.

use std::io;

use ringtrace_trace::{ClassId, Event, Exit, ManagedEvent as Managed, StackId};

use super::Reading;
use crate::mlpd::record::{Lists, Record};

/// Longer lists go on in further events, as they do when they come through a ring.
const MAX_LIST_WORDS: usize = 960;
const ROOT_DOMAIN: u64 = 0;
const DEFAULT_SAMPLE_HZ: u32 = 100;

/// The classes of recently allocated objects: a throw or a lock names only the object.
#[derive(Default)]
pub struct RecentObjects(Vec<(u64, usize)>);

impl RecentObjects {
    const SLOTS: usize = 1 << 17;

    fn slot(object: u64) -> usize {
        (object >> 4) as usize % Self::SLOTS
    }

    fn insert(&mut self, object: u64, class: ClassId) {
        if self.0.is_empty() {
            self.0 = vec![(0, 0); Self::SLOTS];
        }
        self.0[Self::slot(object)] = (object, class.index());
    }

    fn class(&self, object: u64) -> ClassId {
        self.0
            .get(Self::slot(object))
            .filter(|known| known.0 == object)
            .map_or(ClassId::NONE, |known| ClassId::from_index(known.1))
    }
}

impl Reading<'_> {
    #[inline]
    pub(super) fn enter(&mut self, time: u64, key: u64) -> io::Result<()> {
        if !self.has_calls {
            self.has_calls = true;
            self.names.catalog.update_process(self.process, |process| process.has_calls = true);
        }
        let method = self.names.method(key);
        self.life().enter(key, method);
        self.push(time, &Event::Enter(method))
    }

    #[inline]
    pub(super) fn leave(&mut self, time: u64, key: u64, exit: Exit) -> io::Result<()> {
        let Some(above) = self.life().leave(key) else {
            self.unmatched_leaves += 1;
            return Ok(());
        };
        self.unmatched_enters += above as u64;
        (0..above).try_for_each(|_| self.push(time, &Event::Leave(Exit::Unseen)))?;
        self.push(time, &Event::Leave(exit))
    }

    /// An event's own stack, or else that of the open calls.
    fn stack(&mut self, lists: &Lists) -> StackId {
        if !lists.frames.is_empty() {
            return self.names.stack(&lists.frames);
        }
        let life = self.life_index();
        self.threads.lives[life].stack(&mut self.names)
    }

    pub(super) fn other(&mut self, time: u64, record: Record<'_>, lists: &mut Lists) -> io::Result<()> {
        self.names.definitions.learn(&record, false);
        let text;
        let event = match record {
            Record::Alloc { vtable, object, size } => {
                if !self.names.catalog.process(self.process).has_allocations {
                    self.names.catalog.update_process(self.process, |process| process.has_allocations = true);
                }
                let (class, stack) = (self.names.vtable(vtable), self.stack(lists));
                self.recent.insert(object, class);
                return self.push(time, &Event::Alloc { address: object, size, class, stack });
            }
            Record::GcMoves => {
                for &[old, new] in lists.pairs.as_chunks().0 {
                    let class = self.recent.class(old);
                    if class != ClassId::NONE {
                        self.recent.insert(new, class);
                    }
                }
                let mut pieces = lists.pairs.chunks(MAX_LIST_WORDS);
                return pieces.try_for_each(|pairs| self.push_managed(time, Managed::GcMoves { pairs }));
            }
            Record::Roots => {
                let mut pieces = lists.pairs.chunks(MAX_LIST_WORDS);
                return pieces.try_for_each(|pairs| self.push_managed(time, Managed::GcRoots { pairs }));
            }
            Record::HeapObject { object: address, vtable, mut size, generation } => {
                let class = self.names.vtable(vtable);
                let (first, more) = lists.pairs.split_at(lists.pairs.len().min(MAX_LIST_WORDS));
                return [first].into_iter().chain(more.chunks(MAX_LIST_WORDS)).try_for_each(|references| {
                    let size = std::mem::take(&mut size);
                    self.push_managed(
                        time,
                        Managed::HeapObject { class, address, size, generation, references },
                    )
                });
            }
            Record::Thread { thread, is_end } => {
                let buffer_thread = self.thread_key;
                self.switch_to(thread)?;
                self.threads.current(self.names.catalog, thread, !is_end);
                self.main_thread.take_if(|main| is_end && *main == thread);
                self.life().end = is_end.then_some(time);
                self.push_managed(time, Managed::Thread { is_end, runtime_id: thread })?;
                return self.switch_to(buffer_thread);
            }
            Record::GcPhase { phase, generation } => Managed::GcPhase { phase, generation },
            Record::GcResize { bytes } => Managed::GcResize { bytes },
            Record::HandleCreated { kind, handle, object } => {
                Managed::HandleCreated { stack: self.stack(lists), kind, handle, object }
            }
            Record::HandleFreed { kind, handle } => {
                Managed::HandleFreed { stack: self.stack(lists), kind, handle }
            }
            Record::Finalize { is_end, object } => Managed::Finalize { is_end, object },
            Record::Image { image, is_unload: true, .. } => {
                Managed::Image { image: self.names.image(image), is_unload: true }
            }
            Record::Assembly { assembly, image, is_unload, name } => {
                text = String::from_utf8_lossy(name);
                Managed::Assembly { image: self.names.image(image), is_unload, assembly, name: &text }
            }
            Record::Domain { domain, is_unload } => {
                if domain == ROOT_DOMAIN {
                    self.main_thread = (!is_unload).then_some(self.thread_key);
                }
                Managed::Domain { is_unload, domain }
            }
            Record::DomainNamed { domain, name } => {
                text = String::from_utf8_lossy(name);
                if domain == ROOT_DOMAIN {
                    self.names
                        .catalog
                        .update_process(self.process, |process| process.command = vec![text.to_string()]);
                }
                Managed::DomainNamed { domain, name: &text }
            }
            Record::Context { context, domain, is_unload } => Managed::Context { is_unload, context, domain },
            Record::Throw { object } => {
                Managed::Throw { class: self.recent.class(object), stack: self.stack(lists), object }
            }
            Record::Clause { kind, index, method, object } => {
                Managed::Clause { method: self.names.method(method), kind, index, object }
            }
            Record::Monitor { action, object } => Managed::Monitor {
                class: self.recent.class(object),
                stack: self.stack(lists),
                action,
                object,
            },
            Record::HeapBegin => Managed::HeapBegin {},
            Record::HeapEnd => Managed::HeapEnd {},
            Record::RootsAdded { start, size, source, key, label } => {
                text = String::from_utf8_lossy(label);
                Managed::RootsAdded { start, size, source, key, label: &text }
            }
            Record::RootsRemoved { start } => Managed::RootsRemoved { start },
            Record::CodeBuffer { kind, address, size, name } => {
                text = String::from_utf8_lossy(name);
                Managed::CodeBuffer { kind, address, size, name: &text }
            }
            Record::AotId { id } => {
                text = String::from_utf8_lossy(id);
                Managed::AotId { id: &text }
            }
            _ => return self.threadless(time, record, lists),
        };
        self.push_managed(time, event)
    }

    fn push_managed(&mut self, time: u64, event: Managed<'_>) -> io::Result<()> {
        self.push(time, &Event::Managed(event))
    }

    /// Records that some thread of the profiler writes, out of order, on behalf of the process.
    fn threadless(&mut self, time: u64, record: Record<'_>, lists: &mut Lists) -> io::Result<()> {
        let event = match record {
            Record::Method { method, address, size, .. } if address != 0 => Managed::Jit {
                method: self.names.method(method),
                code_address: address,
                code_size: size,
                duration_ns: 0,
                precompiled: false,
            },
            Record::Image { image, .. } => {
                Managed::Image { image: self.names.image(image), is_unload: false }
            }
            Record::Class { class, .. } => Managed::ClassLoaded { class: self.names.class(class) },
            Record::Vtable { vtable, class, domain } => {
                Managed::VtableLoaded { class: self.names.class(class), domain, address: vtable }
            }
            Record::Sample { thread, address } => return self.sample(time, thread, address, &lists.frames),
            Record::ThreadNamed { thread, name } => {
                self.threads.name(self.names.catalog, thread, time, &String::from_utf8_lossy(name));
                return Ok(());
            }
            Record::Counters => {
                lists
                    .counters
                    .drain(..)
                    .for_each(|counter| self.counters.describe(self.names.catalog, counter));
                return Ok(());
            }
            Record::CounterValues => {
                for &[index, bits] in lists.pairs.as_chunks().0 {
                    match self.counters.update(index, bits, self.names.header.mask) {
                        Some(event) => self.push_threadless(time, &event)?,
                        None => self.names.note_undefined("counter", index),
                    }
                }
                return Ok(());
            }
            Record::Sync => return self.watermark(time),
            _ => return Ok(()),
        };
        self.push_threadless(time, &Event::Managed(event))
    }

    fn sample(&mut self, time: u64, key: u64, address: u64, frames: &[u64]) -> io::Result<()> {
        if self.names.catalog.process(self.process).sample_hz == 0 {
            let hz = sample_rate(&self.names.header.description).unwrap_or(DEFAULT_SAMPLE_HZ);
            self.names.catalog.update_process(self.process, |process| process.sample_hz = hz);
        }
        let thread = self.threads.at(key, time).unwrap_or_else(|| {
            let life = self.threads.current(self.names.catalog, key, false);
            self.threads.lives[life].id
        });
        let mut stack = self.names.stack(frames);
        if address != 0 {
            let innermost = self.names.code(address);
            if self.names.catalog.stack(stack).method != innermost {
                stack = self.names.push_frame(stack, innermost);
            }
        }
        self.push_threadless(time, &Event::Sample { thread, stack, address })
    }
}

/// The rate in `log:sample=HZ`, `sample-real=HZ` or `sample=TYPE/HZ`.
fn sample_rate(description: &str) -> Option<u32> {
    description.rsplit([':', ',']).find_map(|option| {
        let (_, value) =
            option.split_once('=').filter(|(name, _)| matches!(*name, "sample" | "sample-real"))?;
        value.rsplit('/').next()?.parse().ok().filter(|&hz| hz != 0)
    })
}
