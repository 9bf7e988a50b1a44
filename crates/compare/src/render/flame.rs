//! The differential flame graph: widths are the new side's, red grew and blue shrank.

use std::collections::BTreeMap;
use std::io::{self, Write};

use inferno::flamegraph;
use ringtrace_analysis::text::safe;

use crate::comparison::{Comparison, Kind, Status};
use crate::config::Config;
use crate::diff::Rows;
use crate::metric::Metric;
use crate::names::{Name, Text};
use crate::profile::{Node, Profile};
use crate::renames::Renames;
use crate::summary::Subject;

/// Deeper frames, and those with less than one part in so many of the total, join their parents.
const MAX_DEPTH: usize = 128;
const FINEST_PART: u64 = 2000;
const MAX_NAME_CHARS: usize = 200;

struct Frame {
    parent: usize,
    depth: usize,
    children: BTreeMap<Text, usize>,
    own: [u64; 2],
}

/// Both sides' stacks in one tree. Frame 0 is the root.
struct Stacks(Vec<Frame>);

impl Stacks {
    fn new() -> Self {
        Self(vec![Frame { parent: 0, depth: 0, children: BTreeMap::new(), own: [0; 2] }])
    }

    fn child(&mut self, parent: usize, name: &Text) -> usize {
        let (next, depth) = (self.0.len(), self.0[parent].depth + 1);
        if depth > MAX_DEPTH {
            return parent;
        }
        let child = *self.0[parent].children.entry(name.clone()).or_insert(next);
        if child == next {
            self.0.push(Frame { parent, depth, children: BTreeMap::new(), own: [0; 2] });
        }
        child
    }

    fn add(&mut self, frame: usize, values: [u64; 2]) {
        self.0[frame].own = sum(self.0[frame].own, values);
    }

    fn add_path<'a>(&mut self, outermost_first: impl Iterator<Item = &'a Text>, values: [u64; 2]) {
        let frame = outermost_first.fold(0, |parent, name| self.child(parent, name));
        self.add(frame, values);
    }

    fn add_tree(&mut self, profile: &Profile, renames: &Renames, values: impl Fn(&Node) -> [u64; 2]) {
        let names: Vec<_> = profile.methods.iter().map(|name| renames.text(&name.name)).collect();
        let mut frames = Vec::with_capacity(profile.nodes.len());
        for node in &profile.nodes {
            let parent = node.parent.map_or(0, |parent| frames[parent as usize]);
            let frame = self.child(parent, &names[node.method as usize]);
            self.add(frame, values(node));
            frames.push(frame);
        }
    }

    /// Lines of `a;b BASE NEW`, each parent before its children.
    fn folded(mut self) -> Vec<String> {
        let mut totals: Vec<_> = self.0.iter().map(|frame| frame.own).collect();
        for (index, frame) in self.0.iter().enumerate().skip(1).rev() {
            totals[frame.parent] = sum(totals[frame.parent], totals[index]);
        }
        // Inferno adds the values up as signed numbers.
        let divisor = 1 + (totals[0][0].max(totals[0][1]) >> 52);
        let (mut lines, mut pending) = (Vec::new(), vec![(0, String::new())]);
        while let Some((index, path)) = pending.pop() {
            let mut own = self.0[index].own;
            for (name, child) in std::mem::take(&mut self.0[index].children) {
                let total @ [_, new] = totals[child];
                // What vanished has no width, so it shows as a shrinking of its caller.
                if new == 0 || new < totals[0][1] / FINEST_PART {
                    own = sum(own, total);
                } else {
                    pending.push((
                        child,
                        format!("{path}{}{}", if index == 0 { "" } else { ";" }, label(&name)),
                    ));
                }
            }
            if index > 0 {
                lines.push(format!("{path} {} {}", own[0] / divisor, own[1] / divisor));
            }
        }
        lines
    }
}

fn sum(a: [u64; 2], b: [u64; 2]) -> [u64; 2] {
    [a[0].saturating_add(b[0]), a[1].saturating_add(b[1])]
}

/// A name without what folded lines or XML give a meaning to.
fn label(name: &str) -> String {
    let name = safe(name);
    let chars = name.trim().chars().take(MAX_NAME_CHARS).map(|c| match c {
        ';' => '\u{ff1b}',
        '\u{fffe}' | '\u{ffff}' => '\u{fffd}',
        c => c,
    });
    let label: String = chars.collect();
    if label.is_empty() || label.starts_with("# ") { format!("'{label}'") } else { label }
}

/// The measure of the first finding that has stacks, or else the best that was recorded.
fn metric_to_draw(comparison: &Comparison, [base, new]: [&Profile; 2]) -> Metric {
    let is_drawable = |metric: &Metric| match metric {
        Metric::SelfNs => base.summary.has_times && new.summary.has_times,
        Metric::Calls | Metric::Allocations | Metric::AllocatedBytes => new.summary.recorded.has(*metric),
        _ => false,
    };
    let found = comparison.findings.iter().map(|finding| finding.metric);
    found.chain([Metric::SelfNs, Metric::AllocatedBytes]).find(is_drawable).unwrap_or(Metric::Calls)
}

/// One run's tree, coloured only by the changes that all the runs proved.
fn proven_times(comparison: &Comparison, new: &Profile) -> Stacks {
    let proven = comparison.findings.iter().filter(|finding| {
        (finding.kind, finding.metric) == (Kind::Method, Metric::SelfNs)
            && matches!(finding.status, Status::Regressed | Status::Improved)
    });
    let factors: BTreeMap<_, _> =
        proven.map(|f| ((&f.name, &f.image), f.base as f64 / f.new.max(1) as f64)).collect();
    let mut stacks = Stacks::new();
    stacks.add_tree(new, &Renames::default(), |node| {
        let Name { name, image } = &new.methods[node.method as usize];
        [
            factors.get(&(name, image)).map_or(node.self_ns, |factor| (node.self_ns as f64 * factor) as u64),
            node.self_ns,
        ]
    });
    stacks
}

/// From summaries: sites under their callers, and each method under its busiest caller.
fn from_rows(rows: &Rows, metric: Metric) -> Stacks {
    let busiest = |name| rows.callers(name).filter(|c| c.name != name.name).max_by_key(|c| c.base.max(c.new));
    let parents: BTreeMap<_, _> =
        rows.functions.keys().filter_map(|name| Some((&name.name, busiest(name)?.name))).collect();
    let mut stacks = Stacks::new();
    for (subject, pair) in &rows.all {
        let values = pair.map(|values| values[metric]);
        match subject {
            _ if values == [0; 2] => {}
            Subject::Site { function, callers, class } => {
                let class = Some(class).filter(|class| !class.is_empty());
                stacks.add_path(callers.iter().rev().chain([&function.name]).chain(class), values);
            }
            Subject::Method(name) => {
                let mut path = vec![&name.name];
                while let Some(parent) = parents.get(path[path.len() - 1])
                    && !path.contains(&parent)
                    && path.len() < MAX_DEPTH
                {
                    path.push(parent);
                }
                stacks.add_path(path.into_iter().rev(), values);
            }
            _ => {}
        }
    }
    stacks
}

/// Writes an SVG of the measure that changed most tellingly.
pub fn write_flame_graph(
    out: &mut dyn Write,
    comparison: &Comparison,
    sides: [&Profile; 2],
) -> io::Result<()> {
    let [base, new] = sides;
    let metric = metric_to_draw(comparison, sides);
    let renames = base.summary.renames_to(&new.summary);
    let has_trees = sides.iter().all(|side| !side.nodes.is_empty());
    let stacks = if metric == Metric::SelfNs && comparison.effort.is_some() {
        proven_times(comparison, new)
    } else if has_trees && matches!(metric, Metric::Calls | Metric::SelfNs) {
        let value = |node: &Node| if metric == Metric::Calls { node.calls } else { node.self_ns };
        let mut stacks = Stacks::new();
        stacks.add_tree(base, &renames, |node| [value(node), 0]);
        stacks.add_tree(new, &Renames::default(), |node| [0, value(node)]);
        stacks
    } else {
        from_rows(&Rows::new(&base.summary, &new.summary, &renames, &Config::default()), metric)
    };
    let mut lines = stacks.folded();
    if lines.is_empty() {
        lines.push("[nothing recorded] 1 1".into());
    }
    let mut options = flamegraph::Options::default();
    options.title = format!("Change in {}", metric.label());
    options.subtitle = Some("Widths are the new side's. Red grew, blue shrank.".into());
    options.count_name = if metric.is_time() { "ns" } else { metric.label() }.into();
    // This keeps the order of the lines. Sorted as text, `f2` would part `f` from its children.
    options.flame_chart = true;
    flamegraph::from_lines(&mut options, lines.iter().rev().map(String::as_str), out)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deep_tree_is_cut_and_keeps_its_sum() {
        let mut stacks = Stacks::new();
        let name = Text::from("[u8; 4]\n");
        stacks.add_path(std::iter::repeat_n(&name, 1_000_000), [5, 7]);
        stacks.add_path([&name, &"gone".into()].into_iter(), [3, 0]);
        let lines = stacks.folded();
        assert_eq!(lines.len(), MAX_DEPTH);
        assert_eq!(lines[0], "[u8\u{ff1b} 4]\\n 3 0");
        assert!(lines[MAX_DEPTH - 1].ends_with(" 5 7"));
    }
}
