//! The macros and adapters of Rust programs.

#[cfg_attr(feature = "off", allow(dead_code))]
mod future;
#[cfg(feature = "tracing")]
mod layer;
mod macros;
mod numbers;

/// Re-exported at the crate's root.
pub(crate) mod public {
    pub use ringtrace_macros::trace;

    #[cfg(feature = "tracing")]
    pub use super::layer::TracingLayer;
}

/// Re-exported from `ringtrace::internal`.
pub(crate) mod internal {
    pub use super::future::{FutureValue, traced};
    pub use super::macros::{CounterSite, enclosing_function, mark};
    #[cfg(feature = "off")]
    pub use super::macros::{NO_COUNTER, NO_SITE};
    pub use super::numbers::{Integer, Quantity};
}

/// Before the 2024 edition, the temporaries of a body's last expression outlive its variables.
///
/// ```edition2021
/// #![deny(warnings)]
/// use std::cell::RefCell;
/// use std::future::Future;
///
/// #[ringtrace::trace]
/// fn plain(text: &str) -> usize { { text.to_owned().as_str() }.len() }
///
/// #[ringtrace::trace]
/// async fn future(cell: RefCell<String>) -> usize { cell.borrow().len() }
///
/// let mut context = std::task::Context::from_waker(std::task::Waker::noop());
/// assert_eq!(std::pin::pin!(future(RefCell::new("ab".into()))).poll(&mut context), plain("cd").into());
/// ```
#[cfg(doctest)]
struct EarlierEditions;
