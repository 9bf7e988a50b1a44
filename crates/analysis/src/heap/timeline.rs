//! A heap's size over time, in bounded memory.

use super::Point;

/// Each span gives up to two points.
const MAX_SPANS: usize = 256;

/// The highest and the last size within one stretch of time.
#[derive(Clone, Copy)]
struct Span {
    highest: Point,
    last: Point,
}

impl Span {
    #[inline]
    fn extend(&mut self, later: Span) {
        if later.highest.bytes > self.highest.bytes {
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
    pub fn record(&mut self, point: Point) {
        let new = Span { highest: point, last: point };
        match self.spans.last_mut() {
            Some(span) if point.time_ns >> self.shift <= span.last.time_ns >> self.shift => {
                let point = Point { time_ns: point.time_ns.max(span.last.time_ns), ..point };
                span.extend(Span { highest: point, last: point });
            }
            _ => self.push(new),
        }
    }

    fn push(&mut self, span: Span) {
        self.spans.push(span);
        while self.spans.len() > MAX_SPANS {
            self.shift += 1;
            let shift = self.shift;
            self.spans.dedup_by(|later, earlier| {
                let is_same = later.last.time_ns >> shift == earlier.last.time_ns >> shift;
                if is_same {
                    earlier.extend(*later);
                }
                is_same
            });
        }
    }

    pub fn points(&self) -> Vec<Point> {
        let mut points: Vec<_> = self.spans.iter().flat_map(|span| [span.highest, span.last]).collect();
        points.dedup();
        points
    }
}
