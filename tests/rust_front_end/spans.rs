//! `#[trace]` on plain functions, and the three macros.

use std::fmt;

use ringtrace::{counter, mark, span, trace};

use crate::support::{record, record_in_turn, story, turn};

#[trace]
fn outer() {
    inner(1_u8);
    let _span = span!("part");
    inner("two");
}

#[trace]
fn inner<T>(_: T) {}

struct Stack<T>(Vec<T>);

#[trace]
impl<T> Stack<T> {
    const EMPTY: Self = Self::new();

    const fn new() -> Self {
        Self(Vec::new())
    }

    fn push(&mut self, item: T) {
        self.0.push(item);
    }

    #[trace(skip)]
    fn len(&self) -> usize {
        self.0.len()
    }

    #[ringtrace::trace(name = "take one", value = self.0.len())]
    fn pop(&mut self) -> Option<T> {
        self.0.pop()
    }
}

struct Unit;

#[trace]
impl fmt::Display for Unit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("unit")
    }
}

trait Greet {
    #[trace]
    fn greet(&self) {}
}

impl Greet for Unit {}

impl Unit {
    #[trace]
    fn method(self) {}
}

#[test]
fn calls_nest() {
    assert_eq!(
        story(&record(outer)),
        "enter outer, enter inner, leave inner, enter part, enter inner, leave inner, leave part, leave outer"
    );
}

#[test]
fn names_are_paths() {
    let events = record(|| {
        inner(());
        Unit.method();
        Unit.to_string().clear();
        Unit.greet();
        Stack::new().push(1);
    });
    let entered = events.iter().filter(|seen| seen.text.starts_with("enter"));
    assert_eq!(
        entered.map(|seen| seen.full_name.replace("<T>", "<_>")).collect::<Vec<_>>(),
        [
            "rust_front_end::spans::inner",
            "rust_front_end::spans::Unit::method",
            "<rust_front_end::spans::Unit as core::fmt::Display>::fmt",
            "rust_front_end::spans::Greet::greet",
            "rust_front_end::spans::Stack<_>::push",
        ]
    );
}

#[test]
fn a_method_s_own_attribute_overrides_its_block_s() {
    let events = record(|| {
        let mut stack = Stack::EMPTY;
        stack.push('a');
        assert_eq!((stack.len(), stack.pop()), (1, Some('a')));
    });
    assert_eq!(story(&events), "enter push, leave push, enter take one, value 1, leave take one");
}

#[test]
fn values_marks_and_counters_are_recorded() {
    const NAME: &str = "request";
    let events = record(|| {
        let _span = span!(NAME, u64::MAX);
        drop(span!("by reference", &-3_i8));
        mark!("here");
        counter!("items", 7_usize);
        counter!("rate", 0.5);
    });
    assert_eq!(
        story(&events),
        "enter request, value -1, enter by reference, value -3, leave by reference, \
         mark here, count items 7, measure rate 0.5, leave request"
    );
}

#[test]
fn values_are_evaluated_only_while_recording() {
    #[trace(value = next())]
    fn work(next: &mut impl FnMut() -> i32) {
        let _span = span!("part", next());
        counter!("counter", next());
    }
    let _turn = turn();
    let mut numbers = 0..;
    work(&mut || numbers.next().unwrap());
    assert_eq!(numbers.start, 0);
    // The second session finds the sites and the counter defined already.
    for first in [0, 3] {
        let events = record_in_turn("", || work(&mut || numbers.next().unwrap()));
        let (second, third) = (first + 1, first + 2);
        assert_eq!(
            story(&events),
            format!(
                "enter work, value {first}, enter part, value {second}, count counter {third}, leave part, leave work"
            )
        );
    }
}

#[test]
fn a_filtered_span_gives_its_value_to_no_other() {
    let _turn = turn();
    let events = record_in_turn("exclude=hidden*", || {
        let _shown = span!("shown");
        let _hidden = span!("hidden", 5);
        mark!("hidden mark");
    });
    assert_eq!(story(&events), "enter shown, leave shown");
}

#[test]
fn early_returns_and_panics_end_their_calls() {
    #[trace]
    fn parse(text: &str) -> Result<u32, std::num::ParseIntError> {
        if text.is_empty() {
            return Ok(0);
        }
        Ok(100 / text.parse::<u32>()?)
    }
    let events = record(|| {
        assert_eq!(parse(""), Ok(0));
        assert!(parse("x").is_err());
        let unwound = std::panic::catch_unwind(|| {
            let _span = span!("doomed");
            parse("0")
        });
        assert!(unwound.is_err());
        inner(());
    });
    assert_eq!(
        story(&events),
        "enter parse, leave parse, enter parse, leave parse, \
         enter doomed, enter parse, leave parse, leave doomed, enter inner, leave inner"
    );
}

#[test]
fn a_text_is_cut_between_characters_and_made_only_while_recording() {
    #[ringtrace::trace(text = made(path))]
    fn serve(path: &str, made: &dyn Fn(&str) -> String) {}
    let events = record(|| {
        serve("/cart", &str::to_owned);
        ringtrace::span!("long").text(format_args!("a{}b", "é".repeat(50)));
        ringtrace::span!("nul").text("a\0b");
    });
    let long = format!("enter long, text a{}, leave long", "é".repeat(39));
    assert_eq!(
        story(&events),
        format!("enter serve, text /cart, leave serve, {long}, enter nul, text a, leave nul")
    );
    let _turn = crate::support::turn();
    serve("/", &|_| panic!("nothing is recording"));
}

#[test]
fn a_parent_is_one_call_on_any_number_of_threads() {
    let events = record(|| {
        let parent = ringtrace::parent!("job", 7);
        std::thread::spawn(move || drop(parent.enter())).join().unwrap();
        crate::support::complete(parent.carry(crate::support::pause()));
    });
    let count = |text| crate::support::count(&events, text);
    assert_eq!(["enter job", "resume job", "value 7"].map(count), [1, 3, 4]);
}
