//! Records the spans of the `tracing` crate.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::sync::LazyLock;

use dashmap::DashMap;
use tracing_core::field::{Field, Visit};
use tracing_core::span::{Attributes, Id};
use tracing_core::{Metadata, Subscriber};
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::registry::LookupSpan;

use super::macros::emit;
use crate::Event;
use crate::internal::{Site, Span, now_ns, untraced};

/// A [`Layer`] that records `tracing` spans, each named `target::name`.
///
/// A span counts as one call however often it is entered, and is charged for the time that it is
/// entered, on whichever thread. Its first integer field becomes its value. One that was entered
/// more than once, as a future's is, also reports its latency when it closes.
///
/// ```
/// use tracing_subscriber::layer::SubscriberExt;
///
/// let subscriber = tracing_subscriber::registry().with(ringtrace::TracingLayer::new());
/// tracing::subscriber::set_global_default(subscriber).unwrap();
/// ```
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct TracingLayer;

impl TracingLayer {
    /// A layer that records whenever a session runs.
    pub fn new() -> Self {
        Self
    }
}

/// What is kept for a span between its creation and its close.
struct State {
    site: &'static Site,
    value: Option<i64>,
    entries: u8,
    /// 0 if the first entry was not recorded.
    start_ns: u64,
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

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for TracingLayer {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        let Some(span) = context.span(id) else { return };
        let mut value = FirstInteger(None);
        attributes.record(&mut value);
        let state = State { site: site_of(attributes.metadata()), value: value.0, entries: 0, start_ns: 0 };
        span.extensions_mut().replace(state);
    }

    fn on_enter(&self, id: &Id, context: Context<'_, S>) {
        let Some(data) = context.span(id) else { return };
        let mut extensions = data.extensions_mut();
        let Some(state) = extensions.get_mut::<State>() else { return };
        let span = if state.entries == 0 { state.site.enter() } else { state.site.resume() };
        if state.entries == 0 && span.is_recorded() {
            state.start_ns = now_ns();
        }
        state.entries = state.entries.saturating_add(1);
        if let Some(value) = state.value {
            span.value(value);
        }
        let entered = Entered { id: id.into_u64(), site: state.site, span: Some(span) };
        let _ = ENTERED.try_with(|stack| stack.borrow_mut().push(entered));
    }

    fn on_exit(&self, id: &Id, _: Context<'_, S>) {
        let _ = ENTERED.try_with(|stack| exit(&mut stack.borrow_mut(), id.into_u64()));
    }

    fn on_close(&self, id: Id, context: Context<'_, S>) {
        let Some(data) = context.span(&id) else { return };
        if let Some(state) = data.extensions().get::<State>()
            && state.entries > 1
            && state.start_ns != 0
            && let Some(method) = state.site.method()
        {
            let duration_ns = now_ns().saturating_sub(state.start_ns);
            emit(&Event::Latency { method, duration_ns, cancelled: false });
        }
    }
}

/// Leaves a span. Those entered after it and still open step aside, and go on under its caller.
fn exit(stack: &mut Vec<Entered>, id: u64) {
    let Some(depth) = stack.iter().rposition(|entered| entered.id == id) else { return };
    stack[depth + 1..].iter_mut().rev().filter_map(|above| above.span.take()).for_each(Span::suspend);
    stack.remove(depth);
    for above in &mut stack[depth..] {
        above.span = Some(above.site.resume());
    }
}
