//! Folded stacks, and the SVG flame graph that inferno draws from them.

use std::io::{self, BufWriter, Write};

use ringtrace_analysis::flame::{self, Bar, Colors, FlameGraph};
use ringtrace_analysis::{Report, text};
use ringtrace_trace::Catalog;

use super::{Pruned, Stacks, Weight};
use crate::BUFFER_BYTES;
use crate::facts::{self, NARROW_IT};

/// Tools that read folded stacks hold the whole file in memory.
const LARGE_FILE_BYTES: u64 = 200 << 20;
/// A browser grows slow on an SVG with more frames.
const MAX_DRAWN_FRAMES: usize = 20_000;
/// inferno takes all of its input at once.
const MAX_DRAWN_TEXT_BYTES: usize = 48 << 20;

/// Writes a line for each stack: its frames, outermost first, and its weight. Gives warnings.
pub fn write_folded(
    out: impl Write,
    report: &Report,
    weight: Option<Weight>,
    full_names: bool,
) -> io::Result<Vec<String>> {
    let weight = Weight::choose(weight, report)?;
    let stacks = Stacks::of(report, weight);
    let names = frame_names(&stacks, full_names);
    let mut out = BufWriter::with_capacity(BUFFER_BYTES, out);
    let (mut path, mut line, mut size) = (Vec::new(), String::new(), 0);
    for (node, amount) in stacks.own(weight).into_iter().enumerate().filter(|&(_, amount)| amount > 0) {
        path.clear();
        path.extend(stacks.paths.path(node as u32).copied());
        line.clear();
        flame::push_line(
            &mut line,
            path.iter().rev().map(|&frame| names[frame as usize].as_str()),
            &[amount],
        );
        out.write_all(line.as_bytes())?;
        size += line.len() as u64;
    }
    out.flush()?;
    let too_large = (size > LARGE_FILE_BYTES).then(|| {
        format!("this export takes {}, and flame graph tools load it whole; {NARROW_IT}", text::bytes(size))
    });
    Ok(stacks.warning().into_iter().chain(too_large).collect())
}

/// Writes an interactive SVG. Gives warnings.
pub fn write_flamegraph(
    out: impl Write,
    report: &Report,
    catalog: &Catalog,
    weight: Option<Weight>,
    full_names: bool,
) -> io::Result<Vec<String>> {
    let weight = Weight::choose(weight, report)?;
    let stacks = Stacks::of(report, weight);
    let names = frame_names(&stacks, full_names);
    let mut limit = MAX_DRAWN_FRAMES;
    let (pruned, lines) = loop {
        let pruned = Pruned::new(&stacks, weight, limit);
        match lines_to_draw(&pruned, &names) {
            Some(lines) => break (pruned, lines),
            None => limit /= 2,
        }
    };

    let is_memory = matches!(weight, Weight::Bytes | Weight::Allocations | Weight::LiveBytes);
    let mark = if weight.is_estimated(report) { " (estimated)" } else { "" };
    let graph = FlameGraph {
        title: format!("{}: {}{mark}", plain(facts::title(catalog)), weight.title().to_lowercase()),
        subtitle: report.problems.first().map(|problem| format!("Incomplete trace: {}", plain(problem))),
        unit: weight.unit(),
        colors: if is_memory { Colors::Memory } else { Colors::Work },
    };
    graph.write(out, &lines)?;

    let left_out = pruned.left_out.map(|(count, widest)| {
        let (count, widest) = (text::count(count as u64), weight.spell(widest));
        format!("{count} frames of at most {widest} each are too many to draw, and count as their callers; {NARROW_IT}")
    });
    Ok(stacks.warning().into_iter().chain(left_out).collect())
}

/// `None` if they would take too much memory.
fn lines_to_draw(pruned: &Pruned, names: &[String]) -> Option<String> {
    let outermost = pruned.bars.iter().filter(|bar| bar.depth == 0);
    let rest = outermost.fold(pruned.total, |rest, bar| rest.saturating_sub(bar.total));
    let bars = pruned.bars.iter().map(|bar| Bar {
        depth: bar.depth,
        label: &names[bar.frame as usize],
        totals: [bar.total],
    });
    let bars: Vec<_> = bars.chain([Bar { depth: 0, label: "[other frames]", totals: [rest] }]).collect();
    flame::folded(&bars, MAX_DRAWN_TEXT_BYTES)
}

fn frame_names(stacks: &Stacks, full_names: bool) -> Vec<String> {
    let names = stacks
        .frames
        .iter()
        .map(|frame| if full_names { frame.name.into() } else { text::shortened(frame.name) });
    names.map(|name| frame_name(&name)).collect()
}

/// The format has no escapes, so whatever would read as its syntax is changed.
fn frame_name(name: &str) -> String {
    let mut name = plain(name).trim().replace(';', ",");
    if name.is_empty() {
        return "[unknown]".into();
    }
    // A number after the last space would pass for a second weight.
    if let Some(space) = name.rfind(' ')
        && name[space + 1..].bytes().all(|byte| byte.is_ascii_digit() || byte == b'.')
    {
        name.replace_range(space..=space, "_");
    }
    // This would start a comment.
    if name == "#" || name.starts_with("# ") {
        name.insert(0, '_');
    }
    name
}

/// Without the characters that end a line, or that XML forbids.
fn plain(text: &str) -> String {
    text.replace(|c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}'), " ")
}
