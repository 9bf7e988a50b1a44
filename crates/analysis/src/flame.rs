//! Draws flame graphs, of one trace or of the change between two.

use std::fmt::Write as _;
use std::io::{self, Write};

use inferno::flamegraph::color::{BasicPalette, Palette};
use inferno::flamegraph::{self, TextTruncateDirection};

/// A frame to draw. It has one weight, or two for a change: the old one and the new.
#[derive(Clone, Copy, Debug)]
pub struct Bar<'a, const N: usize> {
    /// 0 for an outermost frame.
    pub depth: usize,
    /// Its name, without `;` or anything else that folded stacks or XML give a meaning to.
    pub label: &'a str,
    /// With all that it calls, drawn or not.
    pub totals: [u64; N],
}

/// Spells bars, each given before its children, as lines of `a;b WEIGHT...`. Gives `None` once that
/// takes more than `max_bytes`.
pub fn folded<const N: usize>(bars: &[Bar<'_, N>], max_bytes: usize) -> Option<String> {
    // What is not drawn under a frame counts as its own, so that widths stay true.
    let mut own: Vec<_> = bars.iter().map(|bar| bar.totals).collect();
    let mut path: Vec<usize> = Vec::new();
    for (index, bar) in bars.iter().enumerate() {
        path.truncate(bar.depth);
        if let Some(&parent) = path.last() {
            own[parent] = std::array::from_fn(|side| own[parent][side].saturating_sub(bar.totals[side]));
        }
        path.push(index);
    }
    let (mut lines, mut labels) = (String::new(), Vec::new());
    for (bar, own) in bars.iter().zip(own) {
        labels.truncate(bar.depth);
        labels.push(bar.label);
        // In a graph of a change, a frame takes its colour from its own line.
        if N > 1 || own[0] > 0 {
            push_line(&mut lines, labels.iter().copied(), &own);
        }
        if lines.len() > max_bytes {
            return None;
        }
    }
    Some(lines)
}

/// Appends a line of folded stacks, given its labels outermost first.
pub fn push_line<'a>(lines: &mut String, labels: impl Iterator<Item = &'a str>, weights: &[u64]) {
    for (index, label) in labels.enumerate() {
        lines.push_str(if index == 0 { "" } else { ";" });
        lines.push_str(label);
    }
    weights.iter().for_each(|weight| write!(lines, " {weight}").expect("a String takes any text"));
    lines.push('\n');
}

/// What the colours of a flame graph stand for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Colors {
    /// They are warm, and only tell neighbours apart.
    Work,
    /// The same in green, for allocations.
    Memory,
    /// Red grew, and blue shrank.
    Change,
}

/// What stands around the frames.
#[derive(Clone, Debug)]
pub struct FlameGraph<'a> {
    /// The heading.
    pub title: String,
    /// A line under it.
    pub subtitle: Option<String>,
    /// What the weights count.
    pub unit: &'a str,
    /// What the colours stand for.
    pub colors: Colors,
}

impl FlameGraph<'_> {
    /// Writes an interactive SVG of the lines that [`folded`] gave.
    pub fn write(self, mut out: impl Write, lines: &str) -> io::Result<()> {
        let mut options = flamegraph::Options::default();
        (options.title, options.subtitle, options.count_name) = (self.title, self.subtitle, self.unit.into());
        let mut lines: Vec<_> = lines.lines().collect();
        if self.colors == Colors::Change {
            // This keeps the order of the lines, reversed. Sorted as text, `f2` would part `f` from
            // its children.
            options.flame_chart = true;
            lines.reverse();
        } else {
            options.deterministic = true;
            options.text_truncate_direction = TextTruncateDirection::Right;
            // The lines are few enough already.
            options.min_width = 0.0;
        }
        if self.colors == Colors::Memory {
            options.colors = Palette::Basic(BasicPalette::Mem);
        }
        // inferno hides the kind of a failed write, by which a closed pipe is known.
        let mut svg = Vec::new();
        flamegraph::from_lines(&mut options, lines, &mut svg)?;
        out.write_all(&svg)?;
        out.flush()
    }
}
