//! Charges a future for each of its polls.

use std::pin::Pin;
use std::sync::OnceLock;
use std::task::{Context, Poll};

use ringtrace_trace::Event;

use super::macros::emit;
use super::site::{Site, Span};
use crate::sys::clock::now_ns;

/// Wraps the body of an `async fn`.
#[cfg(not(feature = "off"))]
#[inline]
pub fn traced<F: Future, V: ValueSource>(site: &'static Site, value: V, future: F) -> Traced<F, V> {
    Traced { future: Some(future), call: Call { site, value, stage: Stage::Unpolled, start_ns: 0 } }
}

/// Leaves the body of an `async fn` as it is.
#[cfg(feature = "off")]
#[inline(always)]
pub fn traced<F: Future, V: ValueSource>(_: &'static Site, _: V, future: F) -> F {
    future
}

/// The integer of one call of an `async fn`: set by its body, and repeated at each later poll.
#[derive(Debug, Default)]
pub struct FutureValue(OnceLock<i64>);

impl FutureValue {
    /// Attaches `value` to the poll that is running, and to those after it.
    pub fn set(&self, value: i64) {
        emit(&Event::Value { value: *self.0.get_or_init(|| value) });
    }
}

/// A [`FutureValue`], or `()`, which keeps the futures of functions without one small.
pub trait ValueSource {
    fn get(&self) -> Option<i64>;
}

impl ValueSource for () {
    #[inline]
    fn get(&self) -> Option<i64> {
        None
    }
}

impl ValueSource for &FutureValue {
    #[inline]
    fn get(&self) -> Option<i64> {
        self.0.get().copied()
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
}

impl<V: ValueSource> Call<V> {
    #[inline]
    fn begin_poll(&mut self) -> Span {
        if std::mem::replace(&mut self.stage, Stage::Polling) == Stage::Unpolled {
            let span = self.site.enter_timed();
            self.start_ns = if span.is_recorded() { now_ns() } else { 0 };
            return span;
        }
        let span = self.site.resume();
        if let Some(value) = self.value.get() {
            span.value(value);
        }
        span
    }

    fn report_latency(&self, cancelled: bool) {
        if self.start_ns != 0
            && let Some(method) = self.site.method()
        {
            emit(&Event::Latency { method, duration_ns: now_ns().saturating_sub(self.start_ns), cancelled });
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
        let span = call.begin_poll();
        let poll = future.poll(context);
        if poll.is_pending() {
            call.stage = Stage::Suspended;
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
                let _span = self.call.begin_poll();
                self.future = None;
            }
        }
        self.call.report_latency(true);
    }
}
