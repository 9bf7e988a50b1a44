//! A heap's size over time, in bounded memory.

use super::Point;
use super::ledger::rounded;

/// Each span gives up to two points.
const MAX_SPANS: usize = 256;

/// The highest and the last size within one stretch of time, each with its time.
#[derive(Clone, Copy)]
struct Span {
    highest: (u64, f64),
    last: (u64, f64),
}

impl Span {
    #[inline]
    fn extend(&mut self, later: Span) {
        if later.highest.1 > self.highest.1 {
            self.highest = later.highest;
        }
        self.last = later.last;
    }
}

#[derive(Default)]
pub(super) struct Timeline {
    spans: Vec<Span>,
    /// A span covers `1 << shift` nanoseconds.
    shift: u32,
}

impl Timeline {
    #[inline]
    pub fn record(&mut self, time_ns: u64, bytes: f64) {
        match self.spans.last_mut() {
            Some(span) if time_ns >> self.shift <= span.last.0 >> self.shift => {
                let point = (time_ns.max(span.last.0), bytes);
                span.extend(Span { highest: point, last: point });
            }
            _ => self.push(Span { highest: (time_ns, bytes), last: (time_ns, bytes) }),
        }
    }

    #[cold]
    fn push(&mut self, span: Span) {
        self.spans.push(span);
        while self.spans.len() > MAX_SPANS {
            self.shift += 1;
            let shift = self.shift;
            self.spans.dedup_by(|later, earlier| {
                let is_same = later.last.0 >> shift == earlier.last.0 >> shift;
                if is_same {
                    earlier.extend(*later);
                }
                is_same
            });
        }
    }

    pub fn points(&self) -> Vec<Point> {
        let points = self.spans.iter().flat_map(|span| [span.highest, span.last]);
        let mut points: Vec<_> =
            points.map(|(time_ns, bytes)| Point { time_ns, bytes: rounded(bytes) }).collect();
        points.dedup();
        points
    }
}
