//! Measures what one enter or leave costs on this machine.

use std::time::Instant;

use ringtrace::unstable::macros::Site;

static EMPTY: Site = Site::new(|| "empty", module_path!(), file!(), line!());
const SPANS: u32 = 2000;
const TRIES: usize = 10;

/// Records empty spans. The best of several tries is the one that nothing disturbed.
pub fn measure_ns() -> anyhow::Result<f64> {
    let session = ringtrace::Session::builder().output("/dev/null").start()?;
    let time_spans = |_| {
        let start = Instant::now();
        for _ in 0..SPANS {
            let _span = EMPTY.enter();
        }
        start.elapsed()
    };
    let best = (0..TRIES).map(time_spans).min().unwrap_or_default();
    session.finish()?;
    Ok(best.as_nanos() as f64 / f64::from(2 * SPANS))
}
