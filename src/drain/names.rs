//! The drain's private maps from what hooks write to the ids of its catalog.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::BuildHasherDefault;

use ringtrace_trace::model::{Linker, Table, add_resolved, code};
use ringtrace_trace::options::Options;
use ringtrace_trace::{
    Catalog, Definition, Ending, ImageId, Method, MethodId, MethodKind, ProcessId, Resolver, Stack, StackId,
    Thread, ThreadId,
};

use super::own_frames::programs_part;
use crate::shared::word::{self, Key, SPREAD, WordHasher};

const CACHE_BITS: u32 = 13;

type WordMap<V> = HashMap<u64, V, BuildHasherDefault<WordHasher>>;

/// Enter words and their codes, in front of the maps.
pub(super) struct CallCache([(u64, u32); 1 << CACHE_BITS]);

impl CallCache {
    #[inline(always)]
    fn index(enter: u64) -> usize {
        (enter.wrapping_mul(SPREAD) >> (64 - CACHE_BITS)) as usize
    }

    /// The entry that would hold `word`. An empty one holds zeros.
    #[inline(always)]
    pub(super) fn place_of(&self, word: u64) -> (u64, u32) {
        self.0[Self::index(word)]
    }
}

pub(super) struct Names {
    pub(super) catalog: Catalog,
    pub(super) process: ProcessId,
    pub(super) clock_cost_ps: u64,
    linker: Linker,
    resolver: Option<Box<dyn Resolver>>,
    /// Only while calls flow, since `record` may have thousands of these.
    cache: Option<Box<CallCache>>,
    methods: WordMap<MethodId>,
    classes: WordMap<u32>,
    /// Native addresses: entry points, and places in stacks.
    functions: WordMap<MethodId>,
    places: WordMap<MethodId>,
    /// Native images by their start.
    images: BTreeMap<u64, ImageId>,
    /// By parent and method.
    stacks: WordMap<StackId>,
    /// The innermost frame of the samples that are found here to be the tracer's.
    tracer: Option<MethodId>,
    /// Names that the program gave its threads, which the system's do not replace.
    given_names: HashMap<u32, String>,
    threads: HashMap<u32, ThreadId>,
    /// Threads that were first seen in a sample, and have no name yet.
    pub(super) newly_sampled: Vec<u32>,
    /// Ended threads that the flight recorder has forgotten, but which other sinks know.
    pub(super) forgotten_threads: Vec<ThreadId>,
    /// Ids of such threads that nobody knows, and that later ones can have.
    vacant_threads: Vec<ThreadId>,
}

impl Names {
    pub(super) fn new(resolver: Option<Box<dyn Resolver>>) -> Self {
        Self {
            catalog: Catalog::default(),
            process: ProcessId::NONE,
            clock_cost_ps: 0,
            linker: Linker::default(),
            resolver,
            cache: None,
            methods: WordMap::default(),
            classes: WordMap::default(),
            functions: WordMap::default(),
            places: WordMap::default(),
            images: BTreeMap::new(),
            stacks: WordMap::default(),
            tracer: None,
            given_names: HashMap::new(),
            threads: HashMap::new(),
            newly_sampled: Vec::new(),
            forgotten_threads: Vec::new(),
            vacant_threads: Vec::new(),
        }
    }

    pub(super) fn define(&mut self, id: u32, key: u64, definition: Definition, is_current: bool) {
        let table = definition.table();
        match definition {
            Definition::Process(_) | Definition::Note(_) if !is_current => {}
            Definition::Process(process) => self.process = self.catalog.add_process(process),
            Definition::Note(mut note) => {
                note.process = self.process;
                self.catalog.add_note(note);
            }
            Definition::Patching(mut patching) => {
                patching.image = ImageId(self.linker.local(Table::Image, patching.image.0));
                let image = self.catalog.image(patching.image);
                for skipped in &mut patching.skipped {
                    let name = self.resolver.as_mut().and_then(|it| it.function_name(image, skipped.offset));
                    skipped.name = name.unwrap_or_else(|| image.name_for(skipped.offset));
                }
                self.catalog.add_patching(patching);
            }
            definition => {
                let local = self.linker.define(&mut self.catalog, &mut self.resolver, id, definition);
                match (table, key) {
                    (Table::Method, 1..) => _ = self.methods.insert(key, MethodId(local)),
                    (Table::Class, 1..) => _ = self.classes.insert(key, local),
                    (Table::Image, _) => self.add_image(ImageId(local)),
                    _ => {}
                }
            }
        }
    }

    /// A copy of the catalog as it would be if the recording ended then.
    pub(super) fn as_ended(&self, ending: Ending, end_ns: u64) -> Catalog {
        let mut catalog = self.catalog.clone();
        catalog.update_process(self.process, |process| (process.ending, process.end_ns) = (ending, end_ns));
        catalog
    }

    fn add_image(&mut self, id: ImageId) {
        let image = self.catalog.image(id);
        if image.start < image.end {
            self.images.insert(image.start, id);
            // Code there may have run before anyone told us of the image.
            self.forget_addresses_in(id);
        }
    }

    fn forget_addresses_in(&mut self, image: ImageId) {
        let range = self.catalog.image(image).start..self.catalog.image(image).end;
        self.functions.retain(|address, _| !range.contains(address));
        self.places.retain(|address, _| !range.contains(address));
        self.cache.iter_mut().for_each(|cache| cache.0.fill((0, 0)));
    }

    pub(super) fn forget(&mut self, methods: &[u64], classes: &[u64], image: u32) {
        methods.iter().for_each(|key| _ = self.methods.remove(key));
        classes.iter().for_each(|key| _ = self.classes.remove(key));
        let image = ImageId(self.linker.local(Table::Image, image));
        self.images.retain(|_, known| *known != image);
        self.forget_addresses_in(image);
    }

    pub(super) fn set_options(&mut self, options: &Options, text: &str) {
        let has_calls = options.calls || options.counts;
        self.catalog.update_process(self.process, |process| {
            process.options = text.into();
            process.has_calls |= has_calls;
            process.is_timed |= options.calls;
            process.clock_cost_ps = self.clock_cost_ps;
            process.is_adaptive |= options.adaptive;
            process.has_waits |= options.waits;
            process.has_allocations |= options.records_allocations();
            process.alloc_sample_bytes = options.alloc_sample.unwrap_or(0);
            process.sample_hz = options.sample_hz.unwrap_or(process.sample_hz);
        });
    }

    #[inline]
    pub(super) fn local(&mut self, table: Table, id: u32) -> u32 {
        match table {
            Table::Thread => self.threads.get(&id).map_or(0, |thread| thread.0),
            _ => self.linker.local(table, id),
        }
    }

    #[inline]
    pub(super) fn class_of_key(&self, key: u64) -> u32 {
        self.classes.get(&key).copied().unwrap_or(0)
    }

    pub(super) fn cache(&self) -> Option<&CallCache> {
        self.cache.as_deref()
    }

    pub(super) fn release_cache(&mut self) {
        self.cache = None;
    }

    /// The code in a batch for an enter word, which the cache then has unless it is a resume.
    pub(super) fn call_code(&mut self, enter: u64) -> u32 {
        let is_resumed = enter & word::RESUMED != 0;
        let code = code::call(self.method(Key::of_word(enter), MethodKind::Function).0, is_resumed);
        if !is_resumed {
            // SAFETY: it holds only integers. `Box::new` would build it on the stack first.
            let cache = self.cache.get_or_insert_with(|| unsafe { Box::new_zeroed().assume_init() });
            cache.0[CallCache::index(enter)] = (enter, code);
        }
        code
    }

    /// The method that a hook calls `key`.
    pub(super) fn function(&mut self, key: Key) -> MethodId {
        self.method(key, MethodKind::Function)
    }

    /// The method that `key` stands for. An address that nobody has claimed is native code of `kind`.
    #[inline]
    fn method(&mut self, key: Key, kind: MethodKind) -> MethodId {
        if let Some(method) = key.as_method() {
            return MethodId(self.linker.local(Table::Method, method.0));
        }
        let native = if kind == MethodKind::Function { &self.functions } else { &self.places };
        let known = self.methods.get(&key.0).or_else(|| native.get(&key.0)).copied();
        known.unwrap_or_else(|| self.add_native(key.0, kind))
    }

    #[cold]
    fn add_native(&mut self, address: u64, kind: MethodKind) -> MethodId {
        let below = self.images.range(..=address).next_back().map(|(_, &id)| id);
        let id = below.filter(|&id| address < self.catalog.image(id).end).unwrap_or_default();
        let image = self.catalog.image(id);
        let (offset, is_unresolved) = (address.wrapping_sub(image.bias), id != ImageId::NONE);
        let name = match is_unresolved {
            true => image.name_for(offset),
            false => self
                .resolver
                .as_mut()
                .and_then(|it| it.compiled_name(address))
                .unwrap_or_else(|| format!("{address:#x}")),
        };
        let method = Method::with(|method| {
            (method.name, method.image, method.kind) = (name, id, kind);
            (method.offset, method.is_unresolved) = (offset, is_unresolved);
        });
        let method = add_resolved(&mut self.catalog, &mut self.resolver, method);
        if kind == MethodKind::Function { &mut self.functions } else { &mut self.places }
            .insert(address, method);
        method
    }

    /// The stack that has `frame` on top of `parent`. Each distinct one is defined once.
    #[inline]
    pub(super) fn stack(&mut self, parent: StackId, frame: Key) -> StackId {
        let method = self.method(frame, MethodKind::Place);
        self.stack_with(parent, method)
    }

    /// What a native sample with this stack is to have.
    pub(super) fn sampled_stack(&mut self, stack: StackId) -> StackId {
        let Some((callers, caller)) = programs_part(&self.catalog, stack) else { return stack };
        let callers = if caller == MethodId::NONE { callers } else { self.stack_with(callers, caller) };
        let tracer = *self.tracer.get_or_insert_with(|| self.catalog.add_method(Method::tracer()));
        self.stack_with(callers, tracer)
    }

    #[inline]
    fn stack_with(&mut self, parent: StackId, method: MethodId) -> StackId {
        let key = u64::from(parent.0) << 32 | u64::from(method.0);
        *self.stacks.entry(key).or_insert_with(|| {
            self.catalog.add_stack(Stack::with(|stack| (stack.parent, stack.method) = (parent, method)))
        })
    }

    /// The thread that the program knows as `id`, defined now if it is new.
    pub(super) fn thread(&mut self, id: u32, os_id: u32, name: impl FnOnce() -> String) -> ThreadId {
        if id == 0 {
            return ThreadId::NONE;
        }
        *self.threads.entry(id).or_insert_with(|| {
            let name = self.given_names.get(&id).cloned().unwrap_or_else(name);
            let thread =
                Thread::with(|it| (it.process, it.os_id, it.name) = (self.process, os_id.into(), name));
            match self.vacant_threads.pop() {
                Some(vacant) => self.catalog.put_thread(vacant, thread),
                None => self.catalog.add_thread(thread),
            }
        })
    }

    pub(super) fn sampled_thread(&mut self, id: u32, os_id: u32) {
        if !self.threads.contains_key(&id) {
            self.thread(id, os_id, String::new);
            self.newly_sampled.push(id);
        }
    }

    pub(super) fn os_id(&self, id: u32) -> Option<u32> {
        self.threads.get(&id).map(|&thread| self.catalog.thread(thread).os_id as u32)
    }

    /// Takes threads that a flight recorder has forgotten. If `are_unknown` to all else, they go for good.
    pub(super) fn forget_threads(&mut self, threads: Vec<ThreadId>, are_unknown: bool) {
        if !are_unknown {
            self.forgotten_threads.extend(threads);
        } else if !threads.is_empty() {
            self.catalog.remove_threads(&threads);
            let gone: HashSet<&ThreadId> = threads.iter().collect();
            self.threads.retain(|_, thread| !gone.contains(thread));
            self.vacant_threads.extend(threads);
        }
    }

    pub(super) fn name_thread(&mut self, id: u32, name: String) {
        if let Some(&thread) = self.threads.get(&id) {
            self.catalog.rename_thread(thread, &name);
        }
        self.given_names.insert(id, name);
    }

    /// Takes the system's name for a thread, unless there is a better one.
    pub(super) fn offer_thread_name(&mut self, id: u32, name: &str) {
        if let Some(&thread) =
            self.threads.get(&id).filter(|_| !name.is_empty() && !self.given_names.contains_key(&id))
        {
            self.catalog.rename_thread(thread, name);
        }
    }

    /// Its id stays known, for samples that are still in a spare ring.
    pub(super) fn forget_thread(&mut self, id: u32) {
        self.given_names.remove(&id);
    }
}
