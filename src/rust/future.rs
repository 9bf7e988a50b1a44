//! Charges a future for each of its polls.

use std::pin::Pin;
use std::sync::OnceLock;
use std::task::{Context, Poll};

use ringtrace_trace::{EndedFuture, Event};

use super::awaiting::{Polled, flow_id, report, swap_innermost};
use super::macros::emit;
use super::site::{Site, Span};
use super::text::ShortText;
use crate::sys::clock::now_ns;

/// Wraps the body of an `async fn`.
#[cfg(not(ringtrace_off))]
#[inline]
pub fn traced<F: Future, V: ValueSource>(site: &'static Site, value: V, future: F) -> Traced<F, V> {
    let call = Call { site, value, stage: Stage::Unpolled, start_ns: 0, busy_ns: 0, polled: Polled::NONE };
    Traced { future: Some(future), call }
}

/// Leaves the body of an `async fn` as it is.
#[cfg(ringtrace_off)]
#[inline(always)]
pub fn traced<F: Future, V: ValueSource>(_: &'static Site, _: V, future: F) -> F {
    future
}

/// The integer and the text of one call of an `async fn`: set by its body, and repeated at each later poll.
#[derive(Debug, Default)]
pub struct FutureValue(OnceLock<i64>, OnceLock<ShortText>);

impl FutureValue {
    /// Attaches `value` to the poll that is running, and to those after it.
    pub fn set(&self, value: i64) {
        emit(&Event::Value { value: *self.0.get_or_init(|| value) });
    }

    /// The same for a text.
    pub fn set_text(&self, text: impl std::fmt::Display) {
        emit(&self.1.get_or_init(|| ShortText::new(text)).event());
    }
}

/// A [`FutureValue`], or `()`, which keeps the futures of functions without one small.
pub trait ValueSource {
    fn get(&self) -> Option<&FutureValue>;
}

impl ValueSource for () {
    #[inline]
    fn get(&self) -> Option<&FutureValue> {
        None
    }
}

impl ValueSource for &FutureValue {
    #[inline]
    fn get(&self) -> Option<&FutureValue> {
        Some(self)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Unpolled,
    /// Seen from outside a poll only if that poll panicked.
    Polling,
    Suspended,
    Complete,
}

struct Call<V> {
    site: &'static Site,
    value: V,
    stage: Stage,
    /// 0 if the first poll was not recorded.
    start_ns: u64,
    busy_ns: u64,
    /// This future between its polls, and the one around it during them.
    polled: Polled,
}

/// While it lives, a call is its thread's innermost future.
struct Busy<'a, V> {
    call: &'a mut Call<V>,
    since_ns: u64,
}

impl<V> Drop for Busy<'_, V> {
    #[inline]
    fn drop(&mut self) {
        if self.call.start_ns != 0 {
            self.call.polled = swap_innermost(self.call.polled);
            self.call.busy_ns += now_ns().saturating_sub(self.since_ns);
        }
    }
}

impl<V: ValueSource> Call<V> {
    #[inline]
    fn begin_poll(&mut self) -> (Span, Busy<'_, V>) {
        let is_first = std::mem::replace(&mut self.stage, Stage::Polling) == Stage::Unpolled;
        let span = if is_first { self.site.enter_timed() } else { self.site.resume() };
        if is_first && let Some(method) = span.is_recorded().then(|| self.site.method()).flatten() {
            (self.start_ns, self.polled.method) = (now_ns(), method);
        } else if span.is_recorded() {
            self.repeat_values();
            self.link(false);
        }
        let mut since_ns = self.start_ns;
        if self.start_ns != 0 {
            self.polled = swap_innermost(self.polled);
            since_ns = if is_first { since_ns } else { now_ns() };
        }
        (span, Busy { call: self, since_ns })
    }

    fn repeat_values(&self) {
        if let Some(FutureValue(value, text)) = self.value.get() {
            value.get().inspect(|&&value| emit(&Event::Value { value }));
            text.get().inspect(|text| emit(&text.event()));
        }
    }

    /// Links the poll that is running to the others. The future is pinned, so its address stays.
    fn link(&self, is_first: bool) {
        if self.start_ns != 0 {
            emit(&Event::Flow { id: flow_id(self.start_ns, self), is_first });
        }
    }

    fn report_latency(&self, cancelled: bool) {
        if self.start_ns != 0
            && let Some(method) = self.site.method()
        {
            let carried = self.value.get();
            report(EndedFuture {
                method,
                latency_ns: now_ns().saturating_sub(self.start_ns),
                busy_ns: self.busy_ns,
                value: carried.and_then(|it| it.0.get().copied()),
                cancelled,
                awaited: self.polled.awaited,
                arguments: carried.and_then(|it| it.1.get()).map_or("", ShortText::as_arguments),
                ..EndedFuture::default()
            });
        }
    }
}

/// A future that records its polls and its latency.
pub struct Traced<F, V: ValueSource> {
    /// Pinned whenever the whole is. An option only so that it can be dropped inside a span.
    future: Option<F>,
    call: Call<V>,
}

impl<F: Future, V: ValueSource> Future for Traced<F, V> {
    type Output = F::Output;

    #[inline]
    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        // SAFETY: `future` is never moved out: it is only polled here, and dropped in place.
        let (future, call) = unsafe {
            let this = self.get_unchecked_mut();
            (Pin::new_unchecked(&mut this.future), &mut this.call)
        };
        let future = future.as_pin_mut().expect("the future is there until it is dropped");
        let is_first = call.stage == Stage::Unpolled;
        let (span, busy) = call.begin_poll();
        let poll = future.poll(context);
        drop(busy);
        if poll.is_pending() {
            call.stage = Stage::Suspended;
            if is_first {
                call.link(true);
            }
            span.suspend();
        } else {
            call.stage = Stage::Complete;
            drop(span);
            call.report_latency(false);
        }
        poll
    }
}

impl<F, V: ValueSource> Drop for Traced<F, V> {
    fn drop(&mut self) {
        match self.call.stage {
            Stage::Unpolled | Stage::Complete => return,
            Stage::Polling => {}
            // The destructors of a cancelled future are its last piece of work.
            Stage::Suspended => {
                let (_span, _busy) = self.call.begin_poll();
                self.future = None;
            }
        }
        self.call.report_latency(true);
    }
}
