//! `span!`, `mark!` and `counter!`, and what they expand to.

use std::sync::OnceLock;

use ringtrace_trace::{Counter, CounterId, Event};

use super::numbers::Quantity;
use super::site::Site;
use crate::current::switches::calls_on;
use crate::interner::define_counter;
use crate::recorder::{guard, untraced};

/// Begins a span, which ends when the [`Span`](crate::Span) that this gives is dropped.
///
/// The name is a constant string. An integer after it, such as a request id, is kept with this one
/// call; its expression is evaluated only while recording.
///
/// ```
/// # let request_id = 7_u64;
/// let _outer = ringtrace::span!("request", request_id);
/// let _inner = ringtrace::span!("parse");
/// ```
///
/// A name that is computed at run time is refused, since a place in the source has only one:
///
/// ```compile_fail,E0015
/// fn name() -> &'static str { "parse" }
/// let _span = ringtrace::span!(name());
/// ```
#[macro_export]
macro_rules! span {
    ($name:expr $(,)?) => {
        $crate::__site!(const { $name }).enter()
    };
    ($name:expr, $value:expr $(,)?) => {{
        let span = $crate::span!($name);
        if span.is_recorded() {
            span.value($crate::unstable::macros::Integer::to_i64($value));
        }
        span
    }};
}

/// Records an instant, under a constant name.
///
/// ```
/// ringtrace::mark!("cache flushed");
/// ```
#[macro_export]
macro_rules! mark {
    ($name:expr $(,)?) => {
        $crate::unstable::macros::mark($crate::__site!(const { $name }))
    };
}

/// Records a counter's new value: an integer or a float, evaluated only while recording.
///
/// ```
/// # let queue = [1, 2, 3];
/// ringtrace::counter!("queue length", queue.len());
/// ```
#[macro_export]
macro_rules! counter {
    ($name:expr, $value:expr $(,)?) => {
        if $crate::unstable::macros::CounterSite::is_on() {
            $crate::__counter_site!($name).set($value);
        }
    };
}

#[cfg(not(ringtrace_off))]
mod on {
    /// The `&'static Site` of this place, named as given or after the enclosing function.
    #[doc(hidden)]
    #[macro_export]
    macro_rules! __site {
        () => {{
            fn here() -> &'static ::core::primitive::str {
                $crate::unstable::macros::enclosing_function(::core::any::type_name_of_val(&here))
            }
            // By the static's name, `patch` knows that the function reports itself.
            $crate::__site!(@__RINGTRACE_FUNCTION here())
        }};
        (@$site:ident $name:expr) => {{
            static $site: $crate::unstable::macros::Site = $crate::unstable::macros::Site::new(
                || $name,
                ::core::module_path!(),
                ::core::file!(),
                ::core::line!(),
            );
            &$site
        }};
        ($name:expr) => {
            $crate::__site!(@__RINGTRACE_SITE $name)
        };
    }

    #[doc(hidden)]
    #[macro_export]
    macro_rules! __counter_site {
        ($name:expr) => {{
            static __RINGTRACE_COUNTER: $crate::unstable::macros::CounterSite =
                $crate::unstable::macros::CounterSite::new($name);
            &__RINGTRACE_COUNTER
        }};
    }
}

/// Names are still checked and count as used, but only in constants, which leave nothing behind.
#[cfg(ringtrace_off)]
mod off {
    #[doc(hidden)]
    #[macro_export]
    macro_rules! __site {
        ($($name:expr)?) => {{
            $(const _: fn() -> &'static ::core::primitive::str = || $name;)?
            &$crate::unstable::macros::NO_SITE
        }};
    }

    #[doc(hidden)]
    #[macro_export]
    macro_rules! __counter_site {
        ($name:expr) => {{
            const _: &::core::primitive::str = $name;
            &$crate::unstable::macros::NO_COUNTER
        }};
    }
}

/// Stands in for every site.
#[cfg(ringtrace_off)]
pub static NO_SITE: Site = Site::new(|| "", "", "", 0);

/// Stands in for every counter.
#[cfg(ringtrace_off)]
pub static NO_COUNTER: CounterSite = CounterSite::new("");

/// The path of the function in which the item with the path `inner` is declared.
pub fn enclosing_function(inner: &str) -> &str {
    inner.rsplit_once("::").map_or(inner, |(outer, _)| outer).trim_end_matches("::{{closure}}")
}

/// Records an instant.
#[inline]
pub fn mark(site: &'static Site) {
    if let Some(name) = site.method() {
        emit(&Event::Mark { name });
    }
}

#[inline]
pub(super) fn emit(event: &Event<'_>) {
    if let Some(guard) = guard() {
        guard.emit(event);
    }
}

/// One use of `counter!`.
#[derive(Debug)]
pub struct CounterSite {
    name: &'static str,
    id: OnceLock<CounterId>,
}

impl CounterSite {
    /// A counter that is defined when it is first set.
    pub const fn new(name: &'static str) -> Self {
        Self { name, id: OnceLock::new() }
    }

    /// Whether counters are being recorded.
    #[inline(always)]
    pub fn is_on() -> bool {
        !cfg!(ringtrace_off) && calls_on()
    }

    /// Records a new value.
    pub fn set(&self, value: impl Quantity) {
        let define = || define_counter(Counter::with(|counter| counter.name = self.name.into()));
        emit(&value.event(*self.id.get_or_init(|| untraced(define))));
    }
}
