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
fn spans_nest_with_the_crate_s_own_and_carry_their_first_integer_and_string() {
    let events = record_layer(|| {
        let _request = info_span!("request", path = "/", id = 42_u64, size = 7).entered();
        let _own = ringtrace::span!("own");
        let _parse = info_span!("parse").entered();
        let _never_entered = info_span!("idle");
        tracing::info!("no span");
    });
    assert_eq!(
        story(&events),
        "enter request, value 42, text /, enter own, enter parse, leave parse, leave own, leave request"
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

#[test]
fn the_layer_counts_the_same_polls_and_finds_the_same_child_as_the_attribute() {
    struct Ended(std::sync::mpsc::Sender<(String, u32, String)>);
    impl ringtrace::Sink for Ended {
        fn events(&mut self, catalog: &ringtrace::Catalog, batch: &ringtrace::Batch) -> std::io::Result<()> {
            let name = |id| catalog.method(id).name.rsplit("::").next().unwrap().to_owned();
            for (_, event) in batch {
                if let ringtrace::Event::Future { method, other_entries, first_awaited, .. } = event {
                    self.0.send((name(method), other_entries, name(first_awaited))).unwrap();
                }
            }
            Ok(())
        }
    }
    #[ringtrace::trace]
    async fn marked() {
        pause().instrument(info_span!("inner")).await;
    }
    let work = || complete(marked().instrument(info_span!("outer")));
    let events = record_layer(work);
    let (_turn, (sender, ended)) = (crate::support::turn(), std::sync::mpsc::channel());
    let session = ringtrace::Session::builder().sink(Ended(sender)).start().unwrap();
    work();
    session.finish().unwrap();
    let polls = |(name, other_entries, child): (String, u32, String)| {
        let polls = 1 + count(&events, &format!("resume {name}")) - other_entries as usize;
        format!("{name} {polls} {child}")
    };
    assert_eq!(
        ended.iter().map(polls).collect::<Vec<_>>(),
        ["inner 2 [unknown]", "marked 2 inner", "outer 2 marked"]
    );
}
