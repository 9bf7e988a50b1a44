//! Events that belong to the process and not to a thread: definitions, samples and counters.
//!
//! They wait here in order of time, and go into the file ahead of the threads' buffers of the same
//! stretch. So whatever thread uses an id first, both file order and time order define it before.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, Write};

use ringtrace_trace::{Catalog, ClassId, CounterId, ImageId, MethodId, StackId};
use rustc_hash::FxHashMap;

use super::counters::{Counters, Value};
use super::encode::Encoder;
use super::samples::Samples;
use crate::mlpd::layout::{subject, tag};
use crate::slot;

/// The file's id of the thread that the ledger goes under.
pub const LEDGER_THREAD: u64 = 1 << 40;
/// The class and vtable of objects that a snapshot refers to and lacks.
const MISSING: u64 = 1;

#[inline]
pub fn method_key(method: MethodId) -> u64 {
    method.index() as u64 + 1
}

/// Also the key of the class's first vtable. Further ones, and those with static roots, take the odd numbers.
fn class_key(class: ClassId) -> u64 {
    class.index() as u64 * 2 + 2
}

/// When an id is defined; never, at first. A use before that time defines it again.
#[derive(Clone, Copy)]
struct Since(u64);

impl Default for Since {
    fn default() -> Self {
        Self(u64::MAX)
    }
}

#[derive(Clone, Copy, Default)]
struct ClassState {
    class: Since,
    vtable: Since,
    /// What its objects go by, once `vtable` is set.
    vtable_key: u64,
    has_loaded_vtable: bool,
}

/// The latest vtable at an address in the program.
struct VtableAt {
    key: u64,
    /// When; `None` while only its static roots are known.
    loaded: Option<u64>,
}

pub enum Entry {
    Image(ImageId),
    Class(ClassId),
    Vtable { key: u64, domain: u64, class: ClassId },
    MissingClass,
    Method { method: MethodId, address: u64, size: u64 },
    ThreadName { thread: u64, name: String },
    Sample { thread: u64, stack: StackId, address: u64, max_frames: usize },
    CounterDescription { counter: CounterId, first: Value },
    Counter { counter: CounterId, value: Value },
}

#[derive(Default)]
pub struct Ledger {
    entries: VecDeque<(u64, Entry)>,
    is_unsorted: bool,
    /// The time of definitions that no event announced: the latest that every thread has passed.
    pub floor: u64,
    images: Vec<bool>,
    classes: Vec<ClassState>,
    methods: Vec<Since>,
    written_code: Vec<(u64, u64)>,
    described_counters: Vec<Since>,
    further_vtables: u64,
    vtables_at: FxHashMap<u64, VtableAt>,
    has_missing_class: bool,
    code: Code,
    samples: Samples,
    counters: Counters,
}

/// Where methods have their code.
#[derive(Default)]
pub struct Code {
    /// By method, the latest start; 0 for none.
    starts: Vec<u64>,
    sizes: BTreeMap<u64, u64>,
}

impl Code {
    pub fn holds(&self, address: u64) -> bool {
        self.sizes.range(..=address).next_back().is_some_and(|(start, &size)| address - start < size)
    }

    pub fn start_of(&self, method: MethodId) -> Option<u64> {
        self.starts.get(method.index()).copied().filter(|&start| start != 0)
    }
}

impl Ledger {
    /// The memory that the waiting entries take.
    pub fn bytes(&self) -> usize {
        self.entries.len() * size_of::<(u64, Entry)>()
    }

    pub fn add(&mut self, time: u64, entry: Entry) {
        self.is_unsorted |= self.entries.back().is_some_and(|&(last, _)| time < last);
        self.entries.push_back((time, entry));
    }

    pub fn image_loaded(&mut self, image: ImageId, time: u64) {
        if image != ImageId::NONE && !std::mem::replace(slot(&mut self.images, image.index()), true) {
            self.add(time, Entry::Image(image));
        }
    }

    pub fn class_loaded(&mut self, catalog: &Catalog, class: ClassId, time: u64) {
        if slot(&mut self.classes, class.index()).class.0 == u64::MAX {
            self.define_class(catalog, class, time);
        }
    }

    fn define_class(&mut self, catalog: &Catalog, class: ClassId, time: u64) {
        self.image(catalog.class(class).image, time);
        self.classes[class.index()].class = Since(time);
        self.add(time, Entry::Class(class));
    }

    pub fn vtable_loaded(&mut self, catalog: &Catalog, class: ClassId, domain: u64, address: u64, time: u64) {
        let promised =
            self.vtables_at.get(&address).filter(|known| known.loaded.is_none()).map(|known| known.key);
        let state = *slot(&mut self.classes, class.index());
        let is_first = !state.has_loaded_vtable;
        let key = promised.unwrap_or_else(|| if is_first { class_key(class) } else { self.further_vtable() });
        self.vtables_at.insert(address, VtableAt { key, loaded: Some(time) });
        self.classes[class.index()].has_loaded_vtable = true;
        if state.vtable.0 == u64::MAX {
            let state = &mut self.classes[class.index()];
            (state.vtable, state.vtable_key) = (Since(time), key);
        } else if key == state.vtable_key {
            return;
        }
        self.define_vtable(catalog, key, class, domain, time);
    }

    fn further_vtable(&mut self) -> u64 {
        self.further_vtables += 1;
        MISSING + 2 * self.further_vtables
    }

    /// The key of the vtable that is being built at `address`. Its static roots are announced before
    /// it is, so one that was loaded there earlier is gone.
    pub fn vtable_at(&mut self, address: u64, time: u64) -> u64 {
        match self.vtables_at.get(&address) {
            Some(known) if known.loaded.is_some_and(|loaded| loaded >= time) => known.key,
            _ => {
                let key = self.further_vtable();
                self.vtables_at.insert(address, VtableAt { key, loaded: None });
                key
            }
        }
    }

    fn define_vtable(&mut self, catalog: &Catalog, key: u64, class: ClassId, domain: u64, time: u64) {
        if time < self.classes[class.index()].class.0 {
            self.define_class(catalog, class, time.min(self.floor));
        }
        self.add(time, Entry::Vtable { key, domain, class });
    }

    pub fn method_compiled(&mut self, method: MethodId, address: u64, size: u64, time: u64) {
        let since = slot(&mut self.methods, method.index());
        let start = slot(&mut self.code.starts, method.index());
        if since.0 != u64::MAX && (address == 0 || address == *start) {
            return;
        }
        (since.0, *start) = (since.0.min(time), address);
        if address != 0 {
            self.code.sizes.insert(address, size);
        }
        self.add(time, Entry::Method { method, address, size });
    }

    pub fn counter(&mut self, counter: CounterId, value: Value, time: u64) {
        let since = slot(&mut self.described_counters, counter.index());
        if since.0 == u64::MAX {
            *since = Since(time.min(self.floor));
            self.add(time.min(self.floor), Entry::CounterDescription { counter, first: value });
        }
        self.add(time.max(self.described_counters[counter.index()].0), Entry::Counter { counter, value });
    }

    /// How many readings of counters are in the file.
    pub fn readings(&self) -> u64 {
        self.counters.readings
    }

    /// The key of an image that is used at `time`.
    pub fn image(&mut self, image: ImageId, time: u64) -> u64 {
        self.image_loaded(image, time.min(self.floor));
        image.index() as u64
    }

    /// The vtable of an object that is seen at `time`.
    #[inline]
    pub fn vtable(&mut self, catalog: &Catalog, class: ClassId, time: u64) -> u64 {
        let state = slot(&mut self.classes, class.index());
        if time < state.vtable.0 {
            let since = time.min(self.floor);
            let key = if state.vtable.0 == u64::MAX { class_key(class) } else { state.vtable_key };
            (state.vtable, state.vtable_key) = (Since(since), key);
            self.define_vtable(catalog, key, class, 0, since);
        }
        self.classes[class.index()].vtable_key
    }

    pub fn missing_vtable(&mut self, time: u64) -> u64 {
        if !std::mem::replace(&mut self.has_missing_class, true) {
            self.add(time.min(self.floor), Entry::MissingClass);
        }
        MISSING
    }

    #[inline(always)]
    pub fn has_method(&self, method: MethodId, time: u64) -> bool {
        matches!(self.methods.get(method.index()), Some(since) if since.0 <= time)
    }

    /// The key of a method that is used at `time`.
    #[inline(always)]
    pub fn method(&mut self, method: MethodId, time: u64) -> u64 {
        if !self.has_method(method, time) {
            self.define_method(method, time.min(self.floor));
        }
        method_key(method)
    }

    #[cold]
    fn define_method(&mut self, method: MethodId, time: u64) {
        *slot(&mut self.methods, method.index()) = Since(time);
        self.add(time, Entry::Method { method, address: 0, size: 0 });
    }

    /// Writes the entries up to the time `limit`. Any that came late move up to the last sync point.
    pub fn write_until(
        &mut self,
        catalog: &Catalog,
        last_sync: u64,
        limit: u64,
        to: &mut Encoder,
        out: &mut impl Write,
    ) -> io::Result<()> {
        if std::mem::take(&mut self.is_unsorted) {
            self.entries.make_contiguous().sort_by_key(|&(time, _)| time);
        }
        let Some(&(first, _)) = self.entries.front() else { return Ok(()) };
        to.begin(LEDGER_THREAD, first.max(last_sync));
        while let Some((time, entry)) = self.entries.pop_front_if(|(time, _)| *time <= limit) {
            if !matches!(entry, Entry::Counter { .. }) {
                self.counters.close(to);
            }
            self.encode(catalog, time.max(last_sync), entry, to);
            if to.is_full() {
                self.counters.close(to);
                to.write_to(out)?;
            }
        }
        self.counters.close(to);
        to.write_to(out)
    }

    fn encode(&mut self, catalog: &Catalog, time: u64, entry: Entry, to: &mut Encoder) {
        match entry {
            Entry::Image(id) => {
                let image = catalog.image(id);
                let mvid = if is_guid(&image.build_id) { image.build_id.as_str() } else { "" };
                to.metadata(tag::LOAD, time, subject::IMAGE).pointer(id.index() as u64);
                to.text(image_file(catalog, id)).text(mvid);
            }
            Entry::Class(id) => {
                let class = catalog.class(id);
                let name = if id == ClassId::NONE { "[memory]" } else { &class.name };
                to.metadata(tag::LOAD, time, subject::CLASS).pointer(class_key(id));
                to.pointer(class.image.index() as u64).text(name);
            }
            Entry::Vtable { key, domain, class } => {
                to.metadata(tag::LOAD, time, subject::VTABLE);
                to.pointer(key).pointer(domain).pointer(class_key(class));
            }
            Entry::MissingClass => {
                to.metadata(tag::LOAD, time, subject::CLASS)
                    .pointer(MISSING)
                    .pointer(0)
                    .text("[not recorded]");
                to.metadata(tag::LOAD, time, subject::VTABLE).pointer(MISSING).pointer(0).pointer(MISSING);
            }
            Entry::Method { method, address, size } => {
                // A later definition replaces an earlier one, so it must repeat the code's place.
                let written = slot(&mut self.written_code, method.index());
                if address != 0 {
                    *written = (address, size);
                }
                let (address, size) = *written;
                to.event(tag::METHOD, time).method(method_key(method));
                to.pointer(address).unsigned(size).text(&catalog.method(method).name);
            }
            Entry::ThreadName { thread, name } => {
                to.metadata(tag::NAME, time, subject::THREAD).pointer(thread).text(&name);
            }
            Entry::Sample { thread, stack, address, max_frames } => {
                let frames = catalog.frames(stack).take(max_frames.max(1));
                let address = self.samples.credit(catalog, &self.code, frames, address, time, to);
                let frames = self.samples.frames.iter().take(max_frames).map(|&method| method_key(method));
                to.event(tag::SAMPLE, time).pointer(thread).unsigned(1).pointer(address).methods(frames);
            }
            Entry::CounterDescription { counter, first } => {
                self.counters.describe(catalog, counter, first, time, to)
            }
            Entry::Counter { counter, value } => self.counters.encode(counter, value, time, to),
        }
    }
}

pub fn image_file(catalog: &Catalog, image: ImageId) -> &str {
    let image = catalog.image(image);
    if image.path.is_empty() { &image.name } else { &image.path }
}

/// Mono.Profiler.Log throws on an id that is anything else.
pub fn is_guid(text: &str) -> bool {
    text.split('-').map(str::len).eq([8, 4, 4, 4, 12])
        && text.bytes().all(|byte| byte == b'-' || byte.is_ascii_hexdigit())
}
