//! Records the spans of the `tracing` crate.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use crossbeam_utils::CachePadded;
use dashmap::DashMap;
use ringtrace_trace::{Awaited, EndedFuture, Event};
use rustc_hash::FxHashMap;
use tracing_core::field::{Field, Visit};
use tracing_core::span::{Attributes, Id};
use tracing_core::{Metadata, Subscriber};
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::registry::LookupSpan;

use super::awaiting::{Polled, flow_id, report, swap_innermost};
use super::macros::emit;
use super::site::{Site, Span};
use super::text::ShortText;
use crate::current::switches::calls_on;
use crate::recorder::untraced;
use crate::sys::clock::now_ns;

/// A [`Layer`] that records `tracing` spans, each named `target::name`.
///
/// A span counts as one call however often it is entered, and is charged for the time that it is
/// entered, on whichever thread. The first integer field that it is made with becomes its value, and
/// the first string its text. One that was entered more than once, as a future's is, also reports its latency when it closes.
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
#[derive(Debug)]
struct State {
    site: &'static Site,
    carried: Carried,
    entries: u8,
    /// 0 if the first entry was not recorded.
    start_ns: u64,
    busy_ns: u64,
    awaited: Awaited,
}

/// The first integer and the first string among a span's fields.
#[derive(Clone, Copy, Debug, Default)]
struct Carried {
    value: Option<i64>,
    text: Option<ShortText>,
}

/// A span that is entered on this thread.
struct Entered {
    id: u64,
    site: &'static Site,
    span: Option<Span>,
    /// 0 if the time is not wanted.
    since_ns: u64,
    /// The future that was being polled before.
    outer: Polled,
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

impl Visit for Carried {
    fn record_i64(&mut self, _: &Field, value: i64) {
        self.value.get_or_insert(value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.record_i64(field, value.cast_signed());
    }

    fn record_str(&mut self, _: &Field, text: &str) {
        self.text.get_or_insert_with(|| ShortText::new(text));
    }

    fn record_debug(&mut self, _: &Field, _: &dyn fmt::Debug) {}
}

// A registry says when a span closes. Under another subscriber the shards could grow for ever.
impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for TracingLayer {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, _: Context<'_, S>) {
        if cfg!(ringtrace_off) {
            return;
        }
        let (site, mut carried) = (site_of(attributes.metadata()), Carried::default());
        attributes.record(&mut carried);
        let state = State { site, carried, entries: 0, start_ns: 0, busy_ns: 0, awaited: Awaited::NONE };
        self.shard(id.into_u64()).insert(id.into_u64(), state);
    }

    fn on_enter(&self, id: &Id, _: Context<'_, S>) {
        if cfg!(ringtrace_off) {
            return;
        }
        let (id, since_ns) = (id.into_u64(), if calls_on() { now_ns() } else { 0 });
        let count_entry = |state: &mut State| {
            state.start_ns = if state.entries == 0 { since_ns } else { state.start_ns };
            state.entries = state.entries.saturating_add(1);
            (state.site, state.carried, state.entries, state.start_ns)
        };
        // Recording may wait for room, so it comes after the lock is released.
        let Some((site, carried, entries, start_ns)) = self.shard(id).get_mut(&id).map(count_entry) else {
            return;
        };
        let span = if entries == 1 { site.enter() } else { site.resume() };
        if span.is_recorded() {
            carried.value.inspect(|&value| emit(&Event::Value { value }));
            carried.text.inspect(|text| emit(&text.event()));
            // Most spans are entered once, and are spared this.
            if entries > 1 {
                emit(&Event::Flow { id: flow_id(start_ns ^ id, site), is_first: entries == 2 });
            }
        }
        let _ = ENTERED.try_with(|stack| {
            let outer =
                swap_innermost(Polled { method: site.method().unwrap_or_default(), awaited: Awaited::NONE });
            stack.borrow_mut().push(Entered { id, site, span: Some(span), since_ns, outer });
        });
    }

    fn on_exit(&self, id: &Id, _: Context<'_, S>) {
        let id = id.into_u64();
        if !cfg!(ringtrace_off)
            && let Ok(Some((since_ns @ 1.., awaited))) =
                ENTERED.try_with(|stack| exit(&mut stack.borrow_mut(), id))
            && let Some(state) = self.shard(id).get_mut(&id)
        {
            state.busy_ns += now_ns().saturating_sub(since_ns);
            awaited.iter().for_each(|(method, time_ns)| state.awaited.add(method, time_ns));
        }
    }

    fn on_close(&self, id: Id, _: Context<'_, S>) {
        if cfg!(ringtrace_off) {
            return;
        }
        let state = self.shard(id.into_u64()).remove(&id.into_u64());
        if let Some(State { site, carried, entries: 2.., start_ns: start_ns @ 1.., busy_ns, awaited }) = state
            && let Some(method) = site.method()
        {
            report(EndedFuture {
                method,
                latency_ns: now_ns().saturating_sub(start_ns),
                busy_ns,
                value: carried.value,
                // `tracing` enters the span once more, to drop the future.
                other_entries: 1,
                awaited,
                arguments: carried.text.as_ref().map_or("", ShortText::as_arguments),
                ..EndedFuture::default()
            });
        }
    }
}

/// Leaves a span, and gives when it was entered and what ended in it. Those entered after it and still open
/// step aside, and go on under its caller.
fn exit(stack: &mut Vec<Entered>, id: u64) -> Option<(u64, Awaited)> {
    if let Some(innermost) = stack.pop_if(|innermost| innermost.id == id) {
        return Some((innermost.since_ns, swap_innermost(innermost.outer).awaited));
    }
    let depth = stack.iter().rposition(|entered| entered.id == id)?;
    stack[depth + 1..].iter_mut().rev().filter_map(|above| above.span.take()).for_each(Span::suspend);
    let Entered { since_ns, outer, span, .. } = stack.remove(depth);
    drop(span);
    for above in &mut stack[depth..] {
        above.span = Some(above.site.resume());
    }
    Some((since_ns, std::mem::replace(&mut stack[depth].outer, outer).awaited))
}
