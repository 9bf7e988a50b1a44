//! A span against the clock floor, two reads of its clock. Every figure includes the drain and
//! the last write to disk.

use std::hint::black_box;
use std::time::{Duration, Instant};

use criterion::{Criterion, Throughput};
use ringtrace::{Batch, Catalog, Reader, Session, Sink};

#[inline(always)]
fn span() {
    static SITE: ringtrace::unstable::macros::Site =
        ringtrace::unstable::macros::Site::new(|| "span", "bench", file!(), line!());
    let _span = SITE.enter();
}

#[inline(always)]
fn floor() {
    #[cfg(all(target_arch = "x86_64", not(ringtrace_portable)))]
    // SAFETY: every x86-64 processor has the instruction.
    let read = || unsafe { std::arch::x86_64::_rdtsc() };
    #[cfg(any(not(target_arch = "x86_64"), ringtrace_portable))]
    let read = Instant::now;
    black_box((read(), read()));
}

fn recorded(options: &str, path: &std::path::Path, spans: u64) -> Duration {
    let start = Instant::now();
    let session = Session::builder().options(options).output(path).start().unwrap();
    (0..spans).for_each(|_| span());
    let summary = session.finish().unwrap();
    let elapsed = start.elapsed();
    assert_eq!((summary.events(), summary.dropped_events()), (2 * spans, 0));
    elapsed
}

struct Discard;

impl Sink for Discard {
    fn events(&mut self, _: &Catalog, batch: &Batch) -> std::io::Result<()> {
        black_box(batch);
        Ok(())
    }
}

fn main() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("bench.rtrace");
    let mut criterion = Criterion::default().sample_size(10).configure_from_args();

    let mut group = criterion.benchmark_group("pair");
    group.sampling_mode(criterion::SamplingMode::Flat);
    group.bench_function("floor", |bencher| bencher.iter(floor));
    group.bench_function("off", |bencher| bencher.iter(span));
    for options in ["calls", "counts"] {
        group.bench_function(options, |bencher| bencher.iter_custom(|spans| recorded(options, &path, spans)));
    }
    group.finish();

    let spans = 2_000_000;
    recorded("calls", &path, spans);
    let mut group = criterion.benchmark_group("reader");
    group.throughput(Throughput::Elements(2 * spans));
    group.bench_function("calls", |bencher| {
        bencher.iter(|| {
            assert_eq!(Reader::open(&path).unwrap().read_into(&mut Discard).unwrap().events(), 2 * spans)
        });
    });
    group.finish();
    criterion.final_summary();
}
