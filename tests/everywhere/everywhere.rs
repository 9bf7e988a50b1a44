//! Records spans, a future, the layer and allocations, with the options in its argument. `verify.py` knows the counts.

use std::hint::black_box;
use std::task::{Context, Poll, Waker};

use ringtrace::{Error, Session, TracingAllocator, TracingLayer};
use tracing_subscriber::layer::SubscriberExt;

#[global_allocator]
static ALLOCATOR: TracingAllocator = TracingAllocator::system();

#[inline(never)]
fn leak_a_block() {
    black_box(Box::leak(black_box(Box::new([1u8; 12_345]))));
}

#[ringtrace::trace]
fn step() {}

#[ringtrace::trace(value = id)]
fn request(id: u32) {
    (0..10_000).for_each(|_| step());
    tracing::info_span!("layered").in_scope(leak_a_block);
    ringtrace::mark!("served");
    ringtrace::counter!("latest", id);
}

#[ringtrace::trace]
async fn polled_twice() {
    let mut polls = [Poll::Pending, Poll::Ready(())].into_iter();
    std::future::poll_fn(|_| polls.next().unwrap_or(Poll::Ready(()))).await;
}

fn record(options: &str) -> Result<(), Error> {
    let session = Session::builder().options(options).start()?;
    for id in 0..20 {
        let worker = std::thread::Builder::new().name(format!("worker {id}"));
        worker.spawn(move || request(id)).expect("a thread starts").join().expect("it does not panic");
    }
    let mut future = std::pin::pin!(polled_twice());
    while future.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending() {}
    if options.contains("flight") {
        session.snapshot("snapshot.rtrace")?;
    }
    session.finish().map(drop)
}

fn main() {
    let subscriber = tracing_subscriber::registry().with(TracingLayer::new());
    tracing::subscriber::set_global_default(subscriber).expect("there is no other");
    step();
    if let Err(error) = record(&std::env::args().nth(1).unwrap_or_default()) {
        println!("{error}");
        std::process::exit(3);
    }
}
