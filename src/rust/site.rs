//! Spans in Rust code. A call site keeps its enter word ready, so a span needs no lookup.

use std::collections::HashMap;
use std::marker::PhantomData;
use std::sync::atomic::AtomicU64;
use std::sync::{LazyLock, Mutex, MutexGuard, OnceLock, PoisonError};

use ringtrace_trace::options::Filter;
use ringtrace_trace::{Event, Exit, Image, ImageId, Method, MethodId};

use super::text::ShortText;
use crate::current::services;
use crate::current::switches::{self, Timing};
use crate::recorder::{Activity, Meter, Recorder, end_metered_span, guard, untraced};
use crate::shared::handoff::Published;
use crate::shared::ring::put;
use crate::shared::text;
use crate::shared::word::{self, Key};
use crate::sys;
use crate::{arch, interner, session};

const OFF: u64 = 0;
const UNREGISTERED: u64 = 1;
/// `record` takes commands, so each span looks for one before it reads the site's true word.
const STEERED: u64 = 2;
/// In place of `TIMED_ENTER`, whose sign bit picks the tuned path, when the clock is the slow one.
const MONOTONIC_ENTER: u64 = 0b001 << word::TAG_SHIFT;
/// The same under `adaptive`, where the site's meter decides.
const ADAPTIVE_ENTER: u64 = 0b011 << word::TAG_SHIFT;

#[derive(Debug)]
enum Name {
    Computed(fn() -> &'static str),
    Given(&'static str),
}

/// A place in the source where spans begin.
#[derive(Debug)]
pub struct Site {
    /// One of the three constants above, or a tag and the method's key.
    word: Published,
    /// What the word would be if it were not `STEERED`.
    true_word: Published,
    meter: Meter,
    name: Name,
    module: &'static str,
    file: &'static str,
    line: u32,
    method: OnceLock<MethodId>,
}

impl Site {
    /// A site whose name is asked for when it is first needed.
    pub const fn new(
        name: fn() -> &'static str,
        module: &'static str,
        file: &'static str,
        line: u32,
    ) -> Self {
        Self::named(Name::Computed(name), module, file, line)
    }

    /// A site made at run time, which is never freed.
    pub fn leak(name: &'static str, module: &'static str, file: &'static str, line: u32) -> &'static Self {
        untraced(|| Box::leak(Box::new(Self::named(Name::Given(name), module, file, line))))
    }

    const fn named(name: Name, module: &'static str, file: &'static str, line: u32) -> Self {
        Self {
            word: Published(AtomicU64::new(UNREGISTERED)),
            true_word: Published(AtomicU64::new(OFF)),
            meter: Meter::new(Key::address(0), 0),
            name,
            module,
            file,
            line,
            method: OnceLock::new(),
        }
    }

    #[inline(always)]
    fn word(&self) -> u64 {
        if cfg!(ringtrace_off) { OFF } else { self.word.get() }
    }

    /// Begins a call.
    #[inline(always)]
    pub fn enter(&'static self) -> Span {
        let enter = self.word();
        if enter == OFF {
            return Span::new(Timing::Off);
        }
        if enter.cast_signed() < 0
            && Recorder::current().producer.write(2, |words| {
                put(&words[0], enter);
                put(&words[1], arch::counter());
            })
        {
            return Span::new(Timing::Counter);
        }
        Span::new(self.enter_otherwise(enter))
    }

    /// Begins a call that `adaptive` must time, since more than its count depends on it.
    #[inline(always)]
    pub(super) fn enter_timed(&'static self) -> Span {
        let word = self.word();
        if word == OFF || word.cast_signed() < 0 {
            self.enter()
        } else {
            Span::new(self.enter_slowly(0, false))
        }
    }

    /// Puts a suspended call back on the stack.
    #[inline]
    pub fn resume(&'static self) -> Span {
        Span::new(if self.word() == OFF { Timing::Off } else { self.enter_slowly(word::RESUMED, false) })
    }

    /// Its method, unless it is switched off or filtered out.
    #[inline]
    pub fn method(&'static self) -> Option<MethodId> {
        let word = self.registered_word();
        Key::of_word(word).as_method().filter(|_| word > UNREGISTERED)
    }

    #[inline]
    fn registered_word(&'static self) -> u64 {
        if self.word() == UNREGISTERED && Recorder::current().activity.get() == Activity::Program {
            session::follow_filter(
                |filter| sites().register(self, filter),
                |filter| sites().switch_all(filter),
            );
        }
        match self.word() {
            STEERED => {
                (services::get().obey_commands)();
                self.true_word.get()
            }
            word => word,
        }
    }

    #[inline(never)]
    fn enter_otherwise(&'static self, enter: u64) -> Timing {
        let (tag, recorder) = (enter & word::TAG, Recorder::current());
        if tag == ADAPTIVE_ENTER && recorder.counts.try_count(&self.meter) {
            return Timing::Off;
        }
        if tag == word::UNTIMED_ENTER && recorder.producer.write(1, |words| put(&words[0], enter)) {
            return Timing::Untimed;
        }
        self.enter_with_calls(enter)
    }

    /// The ways that call a function are apart, so that the others need not save registers.
    #[inline(never)]
    fn enter_with_calls(&'static self, enter: u64) -> Timing {
        let is_written = enter & word::TAG == MONOTONIC_ENTER
            && Recorder::current().producer.write(2, |words| {
                put(&words[0], enter ^ MONOTONIC_ENTER ^ word::TIMED_ENTER);
                put(&words[1], sys::clock::now_ns());
            });
        if is_written { Timing::Monotonic } else { self.enter_slowly(0, true) }
    }

    #[inline(never)]
    fn enter_slowly(&'static self, flags: u64, is_metered: bool) -> Timing {
        let word = self.registered_word();
        let timing = match word & word::TAG {
            word::TIMED_ENTER => Timing::Counter,
            word::UNTIMED_ENTER => Timing::Untimed,
            MONOTONIC_ENTER => Timing::Monotonic,
            ADAPTIVE_ENTER if is_metered => Timing::Adaptive,
            ADAPTIVE_ENTER if !self.meter.is_counting() => switches::plain_timing(),
            _ => return Timing::Off,
        };
        let Some(guard) = guard() else { return Timing::Off };
        let had_ring = guard.recorder.slot.get().is_some();
        if timing != Timing::Adaptive {
            guard.recorder.enter(timing.enter_tag() | flags | Key::of_word(word).0);
        } else if guard.must_count(&self.meter) {
            guard.count_call(&self.meter);
            return Timing::Off;
        } else {
            guard.begin_metered_span(&self.meter);
        }
        if !had_ring {
            complete_thread_name(guard.recorder);
        }
        timing
    }

    fn name(&self) -> &'static str {
        match self.name {
            Name::Computed(name) => name(),
            Name::Given(name) => name,
        }
    }

    fn crate_name(&self) -> &'static str {
        self.module.split("::").next().unwrap_or_default()
    }
}

/// The kernel keeps 15 bytes of a thread's name; Rust has the rest. On other systems the first thread has none but Rust's.
#[cold]
fn complete_thread_name(recorder: &Recorder) {
    if let Some(slot) =
        recorder.slot.get().filter(|_| matches!(sys::thread_name().1, 0 | 15) && !recorder.is_exiting.get())
        && let Some(name) = std::thread::current().name().filter(|name| name.len() > sys::thread_name().1)
    {
        text::store(&slot.name, name.as_bytes());
        session::name_thread(recorder.id(), name);
    }
}

/// Every site that has run.
#[derive(Debug, Default)]
struct Sites {
    sites: Vec<&'static Site>,
    crates: HashMap<&'static str, ImageId>,
}

/// Taken only under the recording's lock, so a forked child never finds it held.
fn sites() -> MutexGuard<'static, Sites> {
    static SITES: LazyLock<Mutex<Sites>> = LazyLock::new(Mutex::default);
    SITES.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Sites {
    fn register(&mut self, site: &'static Site, filter: Option<&Filter>) {
        if site.word() == UNREGISTERED {
            self.sites.push(site);
            self.switch(site, filter);
        }
    }

    /// Brings every site in line with the switches. With no filter, there is no recording.
    fn switch_all(&mut self, filter: Option<&Filter>) {
        for index in 0..self.sites.len() {
            self.switch(self.sites[index], filter);
        }
    }

    fn switch(&mut self, site: &'static Site, filter: Option<&Filter>) {
        let word = filter.map_or(OFF, |filter| {
            // Defined even if it is filtered out, so that the drain sees what the patterns match.
            let key = Key::method(*site.method.get_or_init(|| self.define(site))).0;
            if site.meter.key().0 == key {
                site.meter.restart();
            } else {
                site.meter.reassign(Key(key));
            }
            match switches::timing() {
                _ if !filter.allows(site.name(), site.crate_name()) => OFF,
                Timing::Off => OFF,
                Timing::Counter => word::TIMED_ENTER | key,
                Timing::Monotonic => MONOTONIC_ENTER | key,
                Timing::Untimed => word::UNTIMED_ENTER | key,
                Timing::Adaptive => ADAPTIVE_ENTER | key,
            }
        });
        site.true_word.set(word);
        site.word.set(if switches::is_steered() { STEERED } else { word });
    }

    fn define(&mut self, site: &Site) -> MethodId {
        let name = site.crate_name();
        let image = *self.crates.entry(name).or_insert_with(|| {
            let program = std::env::current_exe().unwrap_or_default();
            let is_main =
                program.file_stem().is_some_and(|stem| stem.to_string_lossy().replace('-', "_") == name);
            interner::define_image(Image::with(|image| (image.name, image.is_main) = (name.into(), is_main)))
        });
        interner::define_method(Method::with(|method| {
            (method.name, method.image) = (site.name().into(), image);
            (method.file, method.line) = (site.file.into(), site.line);
        }))
    }
}

/// An open call, which ends when this is dropped.
///
/// It stays on its thread, and must not be held across an `.await`: put `#[trace]` on the
/// `async fn` instead. Spans are not for signal handlers.
#[derive(Debug)]
#[must_use = "a span ends when it is dropped: bind it, as in `let _span = ...`"]
pub struct Span {
    timing: Timing,
    thread_bound: PhantomData<*const ()>,
}

impl Span {
    #[inline(always)]
    fn new(timing: Timing) -> Self {
        Self { timing, thread_bound: PhantomData }
    }

    /// Whether its enter was recorded.
    #[doc(hidden)]
    #[inline(always)]
    pub fn is_recorded(&self) -> bool {
        !cfg!(ringtrace_off) && self.timing != Timing::Off
    }

    /// Gives the call a number, such as a request id. No span inside it may be open.
    #[doc(hidden)]
    #[inline]
    pub fn value(&self, value: i64) {
        if self.is_recorded()
            && let Some(guard) = guard()
        {
            guard.emit(&Event::Value { value });
        }
    }

    /// Gives the call a short text, such as a route, of which 80 bytes are kept. No span inside it may be open.
    /// The text is formatted only while recording, and without an allocation.
    ///
    /// ```
    /// # let (method, path) = ("GET", "/cart");
    /// let span = ringtrace::span!("request");
    /// span.text(format_args!("{method} {path}"));
    /// ```
    #[inline]
    pub fn text(&self, text: impl std::fmt::Display) {
        if self.is_recorded() {
            let text = ShortText::new(text);
            guard().inspect(|guard| guard.emit(&text.event()));
        }
    }

    /// Takes the call off the stack, to be resumed later.
    #[doc(hidden)]
    #[inline]
    pub fn suspend(self) {
        self.end(Exit::Suspend);
    }

    /// Takes the call off the stack in a given way.
    #[doc(hidden)]
    #[inline]
    pub fn end(self, exit: Exit) {
        if self.is_recorded() {
            leave_slowly(self.timing, exit);
        }
        std::mem::forget(self);
    }
}

impl Drop for Span {
    #[inline(always)]
    fn drop(&mut self) {
        if self.is_recorded()
            && !(self.timing == Timing::Counter
                && Recorder::current().producer.write(1, |words| put(&words[0], arch::counter())))
        {
            leave_otherwise(self.timing);
        }
    }
}

#[inline(never)]
fn leave_otherwise(timing: Timing) {
    if !(timing == Timing::Untimed
        && Recorder::current().producer.write(1, |words| put(&words[0], word::UNTIMED_LEAVE)))
    {
        leave_with_calls(timing);
    }
}

#[inline(never)]
fn leave_with_calls(timing: Timing) {
    if !(timing == Timing::Monotonic
        && Recorder::current().producer.write(1, |words| put(&words[0], sys::clock::now_ns())))
    {
        leave_slowly(timing, Exit::Return);
    }
}

#[inline(never)]
fn leave_slowly(timing: Timing, exit: Exit) {
    // The enter is in the ring, so the leave must follow even inside a hook, as in a traced allocator.
    untraced(|| match timing {
        Timing::Adaptive => end_metered_span(exit),
        _ => Recorder::current().leave(timing, exit),
    });
}
