//! Records the spans of the `tracing` crate.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use crossbeam_utils::CachePadded;
use dashmap::DashMap;
use ringtrace_trace::Event;
use rustc_hash::FxHashMap;
use tracing_core::field::{Field, Visit};
use tracing_core::span::{Attributes, Id};
use tracing_core::{Metadata, Subscriber};
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::registry::LookupSpan;

use super::macros::emit;
use super::site::{Site, Span};
use crate::current::switches::calls_on;
use crate::recorder::untraced;
use crate::sys::clock::now_ns;

/// A [`Layer`] that records `tracing` spans, each named `target::name`.
///
/// A span counts as one call however often it is entered, and is charged for the time that it is
/// entered, on whichever thread. The first integer field that it is made with becomes its value. One
/// that was entered more than once, as a future's is, also reports its latency when it closes.
///
/// ```
/// use tracing_subscriber::layer::SubscriberExt;
///
/// let subscriber = tracing_subscriber::registry().with(ringtrace::TracingLayer::new());
/// tracing::subscriber::set_global_default(subscriber).unwrap();
/// ```
#[derive(Debug)]
pub struct TracingLayer {
    /// The open spans, by id. The registry's extensions would cost more than all the rest.
    shards: Box<[Shard]>,
}

type Shard = CachePadded<Mutex<FxHashMap<u64, State>>>;

const SHARDS: usize = 64;
/// Where the registry's ids have the number of the thread that made them, so that threads seldom
/// share a shard. Only speed depends on that.
const THREAD_BITS: u32 = 38;

impl TracingLayer {
    /// A layer that records whenever a session runs.
    pub fn new() -> Self {
        Self { shards: (0..SHARDS).map(|_| Shard::default()).collect() }
    }

    #[inline]
    fn shard(&self, id: u64) -> MutexGuard<'_, FxHashMap<u64, State>> {
        self.shards[(id >> THREAD_BITS) as usize % SHARDS].lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Default for TracingLayer {
    fn default() -> Self {
        Self::new()
    }
}

/// What is kept for a span between its creation and its close.
#[derive(Clone, Copy, Debug)]
struct State {
    site: &'static Site,
    value: Option<i64>,
    entries: u8,
    /// 0 if the first entry was not recorded.
    start_ns: u64,
}

impl State {
    #[inline]
    fn count_entry(&mut self) -> Self {
        if self.entries == 0 && calls_on() {
            self.start_ns = now_ns();
        }
        self.entries = self.entries.saturating_add(1);
        *self
    }
}

/// A span that is entered on this thread.
struct Entered {
    id: u64,
    site: &'static Site,
    span: Option<Span>,
}

const CACHED_SITES: usize = 64;

thread_local! {
    static ENTERED: RefCell<Vec<Entered>> = const { RefCell::new(Vec::new()) };
    static RECENT_SITES: [Cell<Option<(usize, &'static Site)>>; CACHED_SITES] =
        const { [const { Cell::new(None) }; CACHED_SITES] };
}

fn site_of(metadata: &'static Metadata<'static>) -> &'static Site {
    static SITES: LazyLock<DashMap<usize, &'static Site>> = LazyLock::new(DashMap::new);
    let address = std::ptr::from_ref(metadata).addr();
    let define = || {
        let name = format!("{}::{}", metadata.target(), metadata.name()).leak();
        let module = metadata.module_path().unwrap_or(metadata.target());
        Site::leak(name, module, metadata.file().unwrap_or(""), metadata.line().unwrap_or(0))
    };
    RECENT_SITES.with(|recent| {
        let slot = &recent[address / size_of::<Metadata<'_>>() % CACHED_SITES];
        match slot.get() {
            Some((cached, site)) if cached == address => site,
            _ => {
                let site = untraced(|| *SITES.entry(address).or_insert_with(define));
                slot.set(Some((address, site)));
                site
            }
        }
    })
}

struct FirstInteger(Option<i64>);

impl Visit for FirstInteger {
    fn record_i64(&mut self, _: &Field, value: i64) {
        self.0.get_or_insert(value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.record_i64(field, value.cast_signed());
    }

    fn record_debug(&mut self, _: &Field, _: &dyn fmt::Debug) {}
}

// A registry says when a span closes. Under another subscriber the shards could grow for ever.
impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for TracingLayer {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, _: Context<'_, S>) {
        if cfg!(feature = "off") {
            return;
        }
        let mut value = FirstInteger(None);
        attributes.record(&mut value);
        let state = State { site: site_of(attributes.metadata()), value: value.0, entries: 0, start_ns: 0 };
        self.shard(id.into_u64()).insert(id.into_u64(), state);
    }

    fn on_enter(&self, id: &Id, _: Context<'_, S>) {
        let id = id.into_u64();
        // Recording may wait for room, so it comes after the lock is released.
        let Some(State { site, value, entries, .. }) = self.shard(id).get_mut(&id).map(State::count_entry)
        else {
            return;
        };
        let span = if entries == 1 { site.enter() } else { site.resume() };
        if let Some(value) = value {
            span.value(value);
        }
        let _ = ENTERED.try_with(|stack| stack.borrow_mut().push(Entered { id, site, span: Some(span) }));
    }

    fn on_exit(&self, id: &Id, _: Context<'_, S>) {
        let _ = ENTERED.try_with(|stack| exit(&mut stack.borrow_mut(), id.into_u64()));
    }

    fn on_close(&self, id: Id, _: Context<'_, S>) {
        let state = self.shard(id.into_u64()).remove(&id.into_u64());
        if let Some(State { site, entries: 2.., start_ns: start_ns @ 1.., .. }) = state
            && let Some(method) = site.method()
        {
            emit(&Event::Latency {
                method,
                duration_ns: now_ns().saturating_sub(start_ns),
                cancelled: false,
            });
        }
    }
}

/// Leaves a span. Those entered after it and still open step aside, and go on under its caller.
fn exit(stack: &mut Vec<Entered>, id: u64) {
    if stack.pop_if(|innermost| innermost.id == id).is_some() {
        return;
    }
    let Some(depth) = stack.iter().rposition(|entered| entered.id == id) else { return };
    stack[depth + 1..].iter_mut().rev().filter_map(|above| above.span.take()).for_each(Span::suspend);
    stack.remove(depth);
    for above in &mut stack[depth..] {
        above.span = Some(above.site.resume());
    }
}
