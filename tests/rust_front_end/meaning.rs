//! A traced function does what the same function does without the attribute.

use std::cell::RefCell;
use std::error::Error;
use std::fmt::Debug;
use std::hint::black_box;

use ringtrace::trace;

use crate::support::{complete, pause, poll, record};

type Log = RefCell<Vec<&'static str>>;

struct Noisy<'a>(&'static str, &'a Log);

impl Noisy<'_> {
    fn size(&self) -> usize {
        self.0.len()
    }
}

impl Drop for Noisy<'_> {
    fn drop(&mut self) {
        self.1.borrow_mut().push(self.0);
    }
}

macro_rules! dropper {
    ($name:ident $(#[$attribute:meta])? $($asyncness:ident, $pause:expr)?) => {
        struct $name<'a>(Noisy<'a>, #[expect(dead_code)] Noisy<'a>);

        $(#[$attribute])?
        impl<'a> $name<'a> {
            $($asyncness)? fn run(
                self,
                _unused: Noisy<'a>,
                _: Noisy<'a>,
                (kept, _): (Noisy<'a>, Noisy<'a>),
                mut replaced: Noisy<'a>,
                sometimes_moved: Noisy<'a>,
            ) -> usize {
                let log = kept.1;
                let _local = Noisy("local", log);
                if replaced.size() == 0 {
                    drop((self.0, sometimes_moved));
                }
                $($pause;)?
                replaced = Noisy("replacement", log);
                Noisy("temporary", log).size() + replaced.size()
            }
        }
    };
}

dropper!(Plain);
dropper!(Traced #[trace]);
dropper!(PlainAsync async, pause().await);
dropper!(TracedAsync #[trace] async, pause().await);

macro_rules! drops {
    ($name:ident, $finish:expr) => {{
        let log = Log::default();
        let noisy = |name| Noisy(name, &log);
        let receiver = $name(noisy("self.0"), noisy("self.1"));
        let pair = (noisy("kept"), noisy("ignored half"));
        $finish(receiver.run(noisy("unused"), noisy("ignored"), pair, noisy("replaced"), noisy("moved")));
        log.take()
    }};
}

fn cancel(future: impl Future) {
    assert!(poll(std::pin::pin!(future)).is_pending());
}

#[test]
fn things_are_dropped_in_the_same_order() {
    record(|| {
        assert_eq!(drops!(Plain, black_box).len(), 11);
        assert_eq!(drops!(Traced, black_box), drops!(Plain, black_box));
        assert_eq!(drops!(TracedAsync, complete), drops!(PlainAsync, complete));
        assert_eq!(drops!(TracedAsync, cancel), drops!(PlainAsync, cancel));
        assert_eq!(drops!(TracedAsync, drop), drops!(PlainAsync, drop));
    });
}

#[trace]
async fn coerces(early: bool) -> Box<dyn Debug + Send> {
    if early {
        return Box::new(1);
    }
    Box::new("late")
}

#[trace]
async fn converts(text: &str) -> Result<impl Iterator<Item = u8>, Box<dyn Error + Send>> {
    let parsed = text.parse::<u8>().map_err(|error| Box::new(error) as Box<dyn Error + Send>)?;
    Ok(0..parsed)
}

#[trace]
async fn borrows(text: &mut String, #[cfg(any())] absent: Absent) -> &str {
    #![allow(unused_variables)]
    let unused = 1;
    text.push('!');
    text
}

#[trace]
async fn diverges() -> ! {
    loop {
        pause().await;
    }
}

#[trace]
async fn only_returns(value: u8) -> u8 {
    #[allow(clippy::needless_return)]
    return value;
}

/// The attribute's own items and variables hide none of the user's.
#[trace(value = __ringtrace_span)]
fn shadows(__ringtrace_span: u8) -> u8 {
    fn here() -> u8 {
        2
    }
    __ringtrace_span + here()
}

#[trace]
#[track_caller]
fn caller_line() -> u32 {
    std::panic::Location::caller().line()
}

#[trace]
unsafe extern "C" fn foreign(value: *const u8) -> u8 {
    // SAFETY: the caller's promise.
    unsafe { *value }
}

fn sent<F: Future + Send>(future: F) -> F::Output {
    complete(future)
}

#[test]
fn signatures_of_every_kind_keep_their_results() {
    record(|| {
        assert_eq!(format!("{:?} {:?}", sent(coerces(true)), sent(coerces(false))), "1 \"late\"");
        assert_eq!(sent(converts("3")).unwrap().count(), 3);
        assert!(sent(converts("x")).is_err());
        assert_eq!(sent(borrows(&mut "hi".into())), "hi!");
        assert_eq!(sent(only_returns(4)), 4);
        cancel(diverges());
        assert_eq!(shadows(1), 3);
        assert_eq!(caller_line(), line!());
        // SAFETY: the pointer is to a live byte.
        assert_eq!(unsafe { foreign(&9) }, 9);
    });
}

#[forbid(unreachable_code, unused_mut, unfulfilled_lint_expectations)]
mod strict {
    #[ringtrace::trace]
    pub async fn lints(
        #[expect(unused_variables)] spare: u8,
        (left, _): (u8, u8),
        (ref mut right, _): (u8, u8),
    ) -> u8 {
        *right += left;
        *right
    }

    #[ringtrace::trace]
    pub async fn never() -> std::convert::Infallible {
        loop {
            crate::support::pause().await;
        }
    }
}

#[test]
fn strict_lints_hold_in_a_traced_async_function() {
    record(|| {
        assert_eq!(sent(strict::lints(0, (1, 0), (2, 0))), 3);
        cancel(strict::never());
    });
}

struct Lined;

#[trace]
impl Lined {
    const FIRST: u32 = line!() + 1;
    fn first(&self) {}

    fn second(&self) {}
}

#[test]
fn each_method_of_a_block_has_its_own_line() {
    let seen = record(|| _ = (Lined.first(), Lined.second()));
    let lines: Vec<_> = seen.iter().map(|event| event.line).filter(|&line| line != 0).collect();
    assert_eq!(lines, [Lined::FIRST, Lined::FIRST + 2]);
}
