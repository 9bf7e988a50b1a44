//! The layer for the `tracing` crate.

use tracing::{Dispatch, Instrument, info_span};
use tracing_subscriber::layer::SubscriberExt;

use crate::support::{Seen, complete, count, pause, record, story};

fn record_layer(work: impl FnOnce()) -> Vec<Seen> {
    static ONCE: std::sync::Once = std::sync::Once::new();
    ONCE.call_once(|| {
        let subscriber = tracing_subscriber::registry().with(ringtrace::TracingLayer::new());
        tracing::dispatcher::set_global_default(Dispatch::new(subscriber)).unwrap();
    });
    record(work)
}

#[test]
fn spans_nest_with_the_crate_s_own_and_carry_their_first_integer() {
    let events = record_layer(|| {
        let _request = info_span!("request", path = "/", id = 42_u64, size = 7).entered();
        let _own = ringtrace::span!("own");
        let _parse = info_span!("parse").entered();
        let _never_entered = info_span!("idle");
        tracing::info!("no span");
    });
    assert_eq!(
        story(&events),
        "enter request, value 42, enter own, enter parse, leave parse, leave own, leave request"
    );
    assert_eq!(events[0].full_name, "rust_front_end::layer::request");
}

#[test]
fn a_span_that_is_entered_again_is_one_call() {
    let events = record_layer(|| {
        let span = info_span!("again");
        span.in_scope(|| span.in_scope(|| ()));
        span.in_scope(|| ());
    });
    assert_eq!(
        story(&events),
        "enter again, resume again, leave again, leave again, resume again, leave again, completed again"
    );
}

#[test]
fn spans_may_be_exited_out_of_order() {
    let events = record_layer(|| {
        let [a, b, c] = [info_span!("a").entered(), info_span!("b").entered(), info_span!("c").entered()];
        drop(a);
        drop(c);
        drop(b);
    });
    assert_eq!(
        story(&events),
        "enter a, enter b, enter c, suspend c, suspend b, leave a, resume b, resume c, leave c, leave b"
    );
}

#[test]
fn one_span_may_be_entered_on_many_threads_at_once() {
    let events = record_layer(|| {
        let (span, all_inside) = (info_span!("shared"), std::sync::Barrier::new(4));
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| span.in_scope(|| all_inside.wait()));
            }
        });
    });
    let texts = ["enter shared", "resume shared", "leave shared", "completed shared"];
    assert_eq!(texts.map(|text| count(&events, text)), [1, 3, 4, 1]);
}

#[test]
fn many_spans_may_be_open_at_once() {
    const SPANS: usize = 20_000;
    let events = record_layer(|| {
        let spans: Vec<_> = (0..SPANS).map(|id| info_span!("open", id)).collect();
        spans.iter().chain(&spans).for_each(|span| span.in_scope(|| ()));
    });
    assert_eq!(["enter open", "resume open", "completed open"].map(|text| count(&events, text)), [SPANS; 3]);
    let values = events.iter().filter_map(|seen| seen.text.strip_prefix("value ")?.parse::<usize>().ok());
    assert!(values.eq((0..SPANS).chain(0..SPANS)));
}

#[test]
fn instrumented_tasks_on_tokio_are_one_call_each() {
    const TASKS: usize = 100;
    let events = record_layer(|| {
        complete(pause().instrument(info_span!("local")));
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(4).build().unwrap();
        let task = || runtime.spawn(tokio::task::yield_now().instrument(info_span!("task")));
        let tasks: Vec<_> = std::iter::repeat_with(task).take(TASKS).collect();
        tasks.into_iter().for_each(|task| runtime.block_on(task).unwrap());
    });
    let texts = ["enter local", "completed local", "enter task", "completed task"];
    assert_eq!(texts.map(|text| count(&events, text)), [1, 1, TASKS, TASKS]);
    assert_eq!(count(&events, "leave task"), TASKS + count(&events, "resume task"));
}
