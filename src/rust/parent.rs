//! Carries a call to other threads and tasks.

use std::future::poll_fn;
use std::pin::pin;

use ringtrace_trace::Event;

use super::awaiting::flow_id;
use super::macros::emit;
use super::site::{Site, Span};
use crate::sys::clock::now_ns;

/// Makes a [`Parent`](crate::Parent), with a constant name and perhaps an integer, as for `span!`.
///
/// ```
/// # let request_id = 7_u64;
/// let parent = ringtrace::parent!("thumbnails", request_id);
/// std::thread::scope(|scope| {
///     scope.spawn(|| {
///         let _span = parent.enter();
///         // What runs here shows under `thumbnails`, and has the request's id.
///     });
/// });
/// ```
#[macro_export]
macro_rules! parent {
    ($name:expr $(,)?) => {
        $crate::unstable::macros::parent($crate::__site!(const { $name }), || ::core::option::Option::None)
    };
    ($name:expr, $value:expr $(,)?) => {
        $crate::unstable::macros::parent($crate::__site!(const { $name }), || {
            ::core::option::Option::Some($crate::unstable::macros::Integer::to_i64($value))
        })
    };
}

/// One call that goes on wherever it is entered, on any number of threads at once. [`parent!`](crate::parent) makes one.
///
/// It counts as a call of the place where it was made, and timelines draw arrows from there.
#[derive(Clone, Copy, Debug)]
pub struct Parent {
    site: &'static Site,
    value: Option<i64>,
    /// 0 if its start was not recorded.
    flow: u64,
}

/// Begins the call, and suspends it at once.
#[inline]
pub fn parent(site: &'static Site, value: impl FnOnce() -> Option<i64>) -> Parent {
    let (span, mut parent) = (site.enter_timed(), Parent { site, value: None, flow: 0 });
    if span.is_recorded() {
        (parent.value, parent.flow) = (value(), flow_id(now_ns(), &raw const parent));
        parent.describe(true);
    }
    span.suspend();
    parent
}

impl Parent {
    fn describe(self, is_first: bool) {
        self.value.inspect(|&value| emit(&Event::Value { value }));
        if self.flow != 0 {
            emit(&Event::Flow { id: self.flow, is_first });
        }
    }

    /// Goes on with the call on this thread, until the span is dropped.
    #[inline]
    pub fn enter(self) -> Span {
        let span = self.site.resume();
        if span.is_recorded() {
            self.describe(false);
        }
        span
    }

    /// Enters it for each poll of `future`, such as one that is about to be spawned.
    pub async fn carry<F: Future>(self, future: F) -> F::Output {
        let mut future = pin!(future);
        poll_fn(|context| {
            let _span = self.enter();
            future.as_mut().poll(context)
        })
        .await
    }
}
