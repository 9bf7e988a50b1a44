//! Folded stacks, and the SVG flame graph that inferno draws from them.

use std::fmt::Write as _;
use std::io::{self, BufWriter, Write};

use inferno::flamegraph::color::{BasicPalette, Palette};
use inferno::flamegraph::{self, TextTruncateDirection};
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
pub fn write_folded(out: impl Write, report: &Report, weight: Option<Weight>) -> io::Result<Vec<String>> {
    let weight = Weight::choose(weight, report)?;
    let stacks = Stacks::of(report, weight);
    let names = frame_names(&stacks);
    let mut out = BufWriter::with_capacity(BUFFER_BYTES, out);
    let (mut path, mut line, mut size) = (Vec::new(), String::new(), 0);
    for (node, amount) in stacks.own(weight).into_iter().enumerate().filter(|&(_, amount)| amount > 0) {
        path.clear();
        path.extend(stacks.path(node));
        line.clear();
        push_line(&mut line, path.iter().rev().map(|&frame| names[frame as usize].as_str()), amount);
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
) -> io::Result<Vec<String>> {
    let weight = Weight::choose(weight, report)?;
    let stacks = Stacks::of(report, weight);
    let names = frame_names(&stacks);
    let mut limit = MAX_DRAWN_FRAMES;
    let (pruned, lines) = loop {
        let pruned = Pruned::new(&stacks, weight, limit);
        match lines_to_draw(&pruned, &names) {
            Some(lines) => break (pruned, lines),
            None => limit /= 2,
        }
    };

    let mut options = flamegraph::Options::default();
    options.title = format!("{}: {}", plain(facts::title(catalog)), weight.title().to_lowercase());
    options.subtitle = report.problems.first().map(|problem| format!("Incomplete trace: {}", plain(problem)));
    options.count_name = weight.unit().into();
    options.deterministic = true;
    options.text_truncate_direction = TextTruncateDirection::Right;
    // The lines are few enough already.
    options.min_width = 0.0;
    if matches!(weight, Weight::Bytes | Weight::Allocations | Weight::LiveBytes) {
        options.colors = Palette::Basic(BasicPalette::Mem);
    }
    // inferno hides the kind of a failed write, by which a closed pipe is known.
    let (mut out, mut svg) = (out, Vec::new());
    flamegraph::from_lines(&mut options, lines.lines(), &mut svg)?;
    out.write_all(&svg)?;
    out.flush()?;

    let left_out = pruned.left_out.map(|(count, widest)| {
        let (count, widest) = (text::count(count as u64), weight.spell(widest));
        format!("{count} frames of at most {widest} each are too many to draw, and count as their callers; {NARROW_IT}")
    });
    Ok(stacks.warning().into_iter().chain(left_out).collect())
}

/// `None` if they would take too much memory.
fn lines_to_draw(pruned: &Pruned, names: &[String]) -> Option<String> {
    // What was left out under a frame counts as its own, so that widths stay true.
    let mut rests: Vec<_> = pruned.bars.iter().map(|bar| bar.total).collect();
    let mut path: Vec<usize> = Vec::new();
    let mut rest_of_root = pruned.total;
    for (index, bar) in pruned.bars.iter().enumerate() {
        path.truncate(bar.depth as usize);
        let rest = path.last().map_or(&mut rest_of_root, |&parent| &mut rests[parent]);
        *rest = rest.saturating_sub(bar.total);
        path.push(index);
    }
    let mut lines = String::new();
    for (index, bar) in pruned.bars.iter().enumerate() {
        path.truncate(bar.depth as usize);
        path.push(bar.frame as usize);
        if rests[index] > 0 {
            push_line(&mut lines, path.iter().map(|&frame| names[frame].as_str()), rests[index]);
        }
        if lines.len() > MAX_DRAWN_TEXT_BYTES {
            return None;
        }
    }
    if rest_of_root > 0 {
        push_line(&mut lines, ["[other frames]"].into_iter(), rest_of_root);
    }
    Some(lines)
}

fn push_line<'a>(line: &mut String, names: impl Iterator<Item = &'a str>, amount: u64) {
    for (index, name) in names.enumerate() {
        line.push_str(if index == 0 { "" } else { ";" });
        line.push_str(name);
    }
    writeln!(line, " {amount}").expect("a String takes any text");
}

fn frame_names(stacks: &Stacks) -> Vec<String> {
    stacks.frames.iter().map(|frame| frame_name(frame.name)).collect()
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
