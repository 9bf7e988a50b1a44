//! `#[trace]` on `async fn`.

use std::collections::HashSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::{Pin, pin};
use std::time::Duration;

use ringtrace::{span, trace};

use crate::support::{complete, count, pause, poll, record, record_in_turn, story, turn};

#[trace]
async fn parent() {
    child().await;
}

#[trace]
async fn child() {
    pause().await;
}

#[test]
fn each_poll_is_charged() {
    assert_eq!(
        story(&record(|| complete(parent()))),
        "enter parent, enter child, suspend child, suspend parent, \
         resume parent, resume child, leave child, completed child, leave parent, completed parent"
    );
}

#[test]
fn a_future_that_is_never_polled_is_no_call() {
    assert_eq!(story(&record(|| drop(parent()))), "");
}

#[test]
fn cancellation_ends_the_call_and_is_charged_for_destructors() {
    struct Connection;
    #[trace]
    impl Drop for Connection {
        fn drop(&mut self) {}
    }
    #[trace]
    async fn serve(_connection: Connection) {
        pause().await;
    }
    assert_eq!(
        story(&record(|| assert!(poll(pin!(serve(Connection))).is_pending()))),
        "enter serve, suspend serve, resume serve, enter drop, leave drop, leave serve, cancelled serve"
    );
}

#[test]
fn a_panic_ends_the_call_once() {
    #[trace]
    async fn fails() {
        pause().await;
        panic!("on purpose");
    }
    assert_eq!(
        story(&record(|| assert!(catch_unwind(AssertUnwindSafe(|| complete(fails()))).is_err()))),
        "enter fails, suspend fails, resume fails, leave fails, cancelled fails"
    );
}

#[test]
fn a_value_from_a_pattern_goes_with_every_poll() {
    struct Request(u32);
    #[trace(value = id)]
    async fn handle(Request(id): Request) {
        pause().await;
    }
    assert_eq!(
        story(&record(|| complete(handle(Request(7))))),
        "enter handle, value 7, suspend handle, resume handle, value 7, leave handle, completed handle"
    );
}

#[test]
fn a_call_that_began_before_the_session_has_no_latency() {
    let _turn = turn();
    let mut future = pin!(child());
    assert!(poll(future.as_mut()).is_pending());
    assert_eq!(story(&record_in_turn("", || complete(future))), "resume child, leave child");
}

#[test]
fn what_async_trait_expands_to_is_traced_as_a_future() {
    #[trace]
    fn boxed<'async_trait>(
        text: &'async_trait str,
    ) -> Pin<Box<dyn Future<Output = usize> + Send + 'async_trait>> {
        Box::pin(async move {
            pause().await;
            text.len()
        })
    }
    assert_eq!(
        story(&record(|| assert_eq!(complete(boxed("abc")), 3))),
        "enter boxed, suspend boxed, resume boxed, leave boxed, completed boxed"
    );
}

#[test]
fn polls_go_to_the_threads_that_run_them_and_latency_spans_the_wait() {
    const WAIT: Duration = Duration::from_millis(30);
    let events = record(|| {
        let mut future = Box::pin(child());
        assert!(poll(future.as_mut()).is_pending());
        std::thread::sleep(WAIT);
        std::thread::spawn(|| complete(future)).join().unwrap();
    });
    let find = |text| events.iter().find(|seen| seen.text == text).unwrap();
    assert_eq!(find("enter child").thread, find("suspend child").thread);
    assert_ne!(find("enter child").thread, find("resume child").thread);
    let most_of_the_wait = WAIT.as_nanos() as u64 * 9 / 10;
    assert!(find("resume child").time_ns - find("suspend child").time_ns >= most_of_the_wait);
    assert!(find("completed child").latency_ns >= most_of_the_wait);
}

#[test]
fn tasks_on_tokio_s_worker_threads_are_counted_exactly() {
    const TASKS: usize = 200;
    const YIELDS: usize = 20;
    #[trace(value = id)]
    async fn task(id: usize) {
        for _ in 0..YIELDS {
            drop(span!("step"));
            tokio::task::yield_now().await;
        }
    }
    #[trace]
    async fn stuck(started: std::sync::mpsc::Sender<()>) {
        started.send(()).unwrap();
        std::future::pending::<()>().await;
    }
    let events = record(|| {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(4).build().unwrap();
        let (started, has_started) = std::sync::mpsc::channel();
        let aborted = runtime.spawn(stuck(started));
        let tasks: Vec<_> = (0..TASKS).map(|id| runtime.spawn(task(id))).collect();
        has_started.recv().unwrap();
        aborted.abort();
        assert!(runtime.block_on(aborted).unwrap_err().is_cancelled());
        tasks.into_iter().for_each(|task| runtime.block_on(task).unwrap());
    });
    let counts = ["enter task", "suspend task", "resume task", "leave task", "completed task", "enter step"];
    let polls = TASKS * YIELDS;
    assert_eq!(counts.map(|text| count(&events, text)), [TASKS, polls, polls, TASKS, TASKS, polls]);
    assert_eq!((count(&events, "cancelled stuck"), count(&events, "completed stuck")), (1, 0));
    let values: HashSet<_> = events.iter().filter_map(|seen| seen.text.strip_prefix("value ")).collect();
    assert_eq!(values.len(), TASKS);
}
