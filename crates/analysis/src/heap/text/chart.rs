//! The heap and the resident memory over time, as lines of bars.

use std::io;

use crate::heap::{Heap, Point};
use crate::text::{Page, bytes, moment};

const WIDTH: usize = 60;
const BARS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

/// The lines share their times, and each is as high as its own peak.
pub(super) fn write(page: &mut Page<'_>, heap: &Heap) -> io::Result<()> {
    let resident = if heap.resident.len() > 1 { &heap.resident[..] } else { &[] };
    let times = || heap.timeline.iter().chain(resident).map(|point| point.time_ns);
    let (Some(start_ns), Some(end_ns), [_, _, ..]) = (times().min(), times().max(), &heap.timeline[..])
    else {
        return Ok(());
    };
    let (start, end) = (moment(start_ns), moment(end_ns));
    let top = |points: &[Point]| points.iter().map(|point| point.bytes).max().unwrap_or(0).max(1);
    let bars = |points| bars(points, start_ns, end_ns, top(points));
    page.line(format!("{start} │{}│ {end}", bars(&heap.timeline)))?;
    if !resident.is_empty() {
        page.line(format!(
            "{:>1$} │{2}│ up to {3}",
            "resident",
            start.len(),
            bars(resident),
            bytes(top(resident))
        ))?;
    }
    Ok(())
}

/// One bar for each stretch of time, as high as the points were at most.
fn bars(points: &[Point], start_ns: u64, end_ns: u64, top: u64) -> String {
    let span = u128::from(end_ns - start_ns) + 1;
    let column = |point: &Point| u128::from(point.time_ns - start_ns) * WIDTH as u128 / span;
    let (mut points, mut level) = (points.iter().peekable(), 0);
    let bar = |index: usize| {
        let mut highest = level;
        while let Some(point) = points.next_if(|point| column(point) <= index as u128) {
            (level, highest) = (point.bytes, highest.max(point.bytes));
        }
        BARS[(u128::from(highest) * 8).div_ceil(top.into()) as usize]
    };
    (0..WIDTH).map(bar).collect()
}
