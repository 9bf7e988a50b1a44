//! The macros and adapters of Rust programs.

#[cfg_attr(ringtrace_off, allow(dead_code))]
mod awaiting;
#[cfg_attr(ringtrace_off, allow(dead_code))]
mod future;
#[cfg(feature = "tracing")]
mod layer;
mod macros;
mod numbers;
mod parent;
mod site;
mod text;

pub use future::{FutureValue, traced};
#[cfg(feature = "tracing")]
pub use layer::TracingLayer;
pub use macros::{CounterSite, enclosing_function, mark};
#[cfg(ringtrace_off)]
pub use macros::{NO_COUNTER, NO_SITE};
pub use numbers::Integer;
pub use parent::{Parent, parent};
pub use site::{Site, Span};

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
