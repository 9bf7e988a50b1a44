//! Runs spans through one tracer, from its start to its last write. Usage: spans TRACER SPANS [THREADS]
//!
//! Prints the nanoseconds that it took, the events that the tracer is then found to hold (`?` if that
//! cannot be told), their bytes, and the peak memory in KiB.

use std::error::Error;
use std::hint::black_box;
use std::io::BufRead;
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use tracing_subscriber::layer::SubscriberExt;

const FILE: &str = "spans.out";
/// The tracers that need an enclosing frame or root get one for this many spans.
const GROUP: u64 = 1000;

static EVENTS: AtomicU64 = AtomicU64::new(0);
static BYTES: AtomicU64 = AtomicU64::new(0);

type Result<T> = std::result::Result<T, Box<dyn Error>>;

#[inline(always)]
fn clock() -> u64 {
    // SAFETY: every x86-64 processor has the instruction.
    unsafe { std::arch::x86_64::_rdtsc() }
}

#[inline(always)]
fn floor() {
    black_box((clock(), clock()));
}

#[inline(always)]
fn span() {
    let _span = ringtrace::span!("span");
}

/// The 99.99th percentile of `work`, in ticks of the clock, after a ring's worth to warm up.
fn tail(count: u64, work: impl Fn()) -> u64 {
    let mut histogram = vec![0u64; 1 << 16];
    (0..1_000_000).for_each(|_| work());
    for _ in 0..count {
        let start = clock();
        work();
        histogram[(clock() - start).min(0xffff) as usize] += 1;
    }
    let mut above = 0;
    let is_past = |&ticks: &usize| {
        above += histogram[ticks];
        above > count / 10_000
    };
    (0..histogram.len()).rev().find(is_past).unwrap_or(0) as u64
}

fn ringtrace_session(options: &str, work: impl FnOnce()) -> Result<()> {
    let session = ringtrace::Session::builder().options(options).output(FILE).start()?;
    work();
    EVENTS.store(session.finish()?.events(), Relaxed);
    Ok(())
}

/// Takes each call for two events, whether it was timed or counted.
struct CountCalls;

impl ringtrace::Sink for CountCalls {
    fn events(&mut self, _: &ringtrace::Catalog, batch: &ringtrace::Batch) -> std::io::Result<()> {
        let events =
            |(_, event)| if let ringtrace::Event::Counted { calls, .. } = event { 2 * calls } else { 1 };
        EVENTS.fetch_add(batch.iter().map(events).sum(), Relaxed);
        Ok(())
    }
}

fn tracing_spans(subscriber: impl tracing::Subscriber + Send + Sync + 'static, count: u64) {
    let _default = tracing::subscriber::set_default(subscriber);
    (0..count).for_each(|_| drop(tracing::info_span!("span").entered()));
}

struct CountSpans;

impl fastrace::collector::Reporter for CountSpans {
    fn report(&mut self, spans: Vec<fastrace::collector::SpanRecord>) {
        EVENTS.fetch_add(2 * spans.iter().filter(|span| span.name == "span").count() as u64, Relaxed);
    }
}

/// Starts Tracy on a free port, with `tracy-reader` in place of its viewer.
fn start_tracy() -> Result<(tracy_client::Client, Child)> {
    let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port().to_string();
    // SAFETY: there is no other thread yet.
    unsafe { std::env::set_var("TRACY_PORT", &port) };
    let client = tracy_client::Client::start();
    let mut reader = Command::new("tracy-reader").arg(port).stdout(Stdio::piped()).spawn()?;
    while !tracy_client::Client::is_connected() && reader.try_wait()?.is_none() {
        std::thread::sleep(Duration::from_millis(10));
    }
    Ok((client, reader))
}

fn finish_tracy((client, reader): (tracy_client::Client, Child)) -> Result<()> {
    // Unlike a frame mark, it does not overtake the spans.
    client.plot(tracy_client::plot_name!("end"), 0.0);
    let printed = String::from_utf8(reader.wait_with_output()?.stdout)?;
    let (events, bytes) = printed.trim().split_once(' ').ok_or("tracy-reader failed")?;
    EVENTS.store(events.parse()?, Relaxed);
    BYTES.store(bytes.parse()?, Relaxed);
    Ok(())
}

fn run(tracer: &str, count: u64, threads: u64) -> Result<()> {
    match tracer {
        "floor" => (0..count).for_each(|_| floor()),
        "off" => (0..count).for_each(|_| span()),
        "calls" | "counts" if threads == 0 => ringtrace_session(tracer, || (0..count).for_each(|_| span()))?,
        "adaptive" => {
            let session =
                ringtrace::Session::builder().options(tracer).output(FILE).sink(CountCalls).start()?;
            (0..count).for_each(|_| span());
            session.finish()?;
        }
        "calls" => ringtrace_session(tracer, || {
            let busy = || (0..count / threads).for_each(|_| span());
            std::thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(busy))));
        })?,
        "layer" => ringtrace_session("calls", || {
            tracing_spans(tracing_subscriber::registry().with(ringtrace::TracingLayer::new()), count);
        })?,
        "tracing-chrome" => {
            let (layer, _flush) = tracing_chrome::ChromeLayerBuilder::new().file(FILE).build();
            tracing_spans(tracing_subscriber::registry().with(layer), count);
        }
        "tracy-client" => (0..count).for_each(|_| drop(tracy_client::span!("span"))),
        "fastrace" => {
            fastrace::set_reporter(CountSpans, fastrace::collector::Config::default());
            for _ in 0..count / GROUP {
                let root = fastrace::Span::root("root", fastrace::collector::SpanContext::random());
                let _parent = root.set_local_parent();
                (0..GROUP).for_each(|_| drop(fastrace::local::LocalSpan::enter_with_local_parent("span")));
            }
            fastrace::flush();
        }
        "puffin" => {
            puffin::set_scopes_on(true);
            puffin::GlobalProfiler::lock().add_sink(Box::new(|frame| {
                EVENTS.fetch_add(2 * (frame.meta().num_scopes as u64 - 1), Relaxed);
                BYTES.fetch_add(frame.meta().num_bytes as u64, Relaxed);
            }));
            for _ in 0..count / GROUP {
                {
                    puffin::profile_scope!("root");
                    for _ in 0..GROUP {
                        puffin::profile_scope!("span");
                    }
                }
                puffin::GlobalProfiler::lock().new_frame();
            }
        }
        "measureme" => {
            let profiler = measureme::Profiler::new("spans").map_err(|error| error.to_string())?;
            let (kind, label) = (profiler.alloc_string("kind"), profiler.alloc_string("span"));
            (0..count).for_each(|_| {
                drop(profiler.start_recording_interval_event(kind, measureme::EventId::from_label(label), 0))
            });
            drop(profiler);
            std::fs::rename("spans.mm_profdata", FILE)?;
        }
        _ => return Err(format!("unknown tracer `{tracer}`").into()),
    }
    Ok(())
}

/// Reads back what a tracer wrote.
fn recorded_events(tracer: &str) -> Result<Option<u64>> {
    Ok(match tracer {
        "floor" | "off" | "floor-tail" | "calls-tail" => None,
        "measureme" => {
            let decoder =
                decodeme::EventDecoder::new(std::fs::read(FILE)?, None).map_err(|error| error.to_string())?;
            Some(2 * decoder.num_events() as u64)
        }
        "tracing-chrome" => {
            let lines =
                std::io::BufReader::new(std::fs::File::open(FILE)?).lines().map_while(std::io::Result::ok);
            Some(lines.filter(|line| line.contains(r#""ph":"B""#) || line.contains(r#""ph":"E""#)).count()
                as u64)
        }
        _ => Some(EVENTS.load(Relaxed)),
    })
}

fn main() -> Result<()> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let number = |index: usize| args.get(index).map_or(Ok(0), |text| text.parse::<u64>());
    let (tracer, count) = (args.first().ok_or("usage: spans TRACER SPANS [THREADS]")?.as_str(), number(1)?);
    // Its start sleeps to calibrate, which would swamp so short a run.
    let tracy = (tracer == "tracy-client").then(start_tracy).transpose()?;
    let (start, first_tick) = (Instant::now(), clock());
    let mut tail_ticks = None;
    match tracer {
        "floor-tail" => tail_ticks = Some(tail(count, floor)),
        "calls-tail" => ringtrace_session("on-full=drop", || tail_ticks = Some(tail(count, span)))?,
        _ => run(tracer, count, number(2)?)?,
    }
    let mut elapsed: Duration = start.elapsed();
    if let Some(ticks) = tail_ticks {
        // As if every span had taken that long.
        elapsed = elapsed.mul_f64(ticks as f64 * count as f64 / (clock() - first_tick) as f64);
    }
    tracy.map(finish_tracy).transpose()?;
    let status = std::fs::read_to_string("/proc/self/status")?;
    let peak_kib =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next()).unwrap_or("0");
    let events = recorded_events(tracer)?.map_or("?".into(), |events| events.to_string());
    let bytes = std::fs::metadata(FILE).map_or(BYTES.load(Relaxed), |file| file.len());
    println!("{} {events} {bytes} {peak_kib}", elapsed.as_nanos());
    // SAFETY: nothing is left to do. Tracy's destructor would wait for a viewer.
    unsafe { libc::_exit(0) }
}
