//! The differential flame graph: widths are the new side's, red grew and blue shrank.

use std::collections::BTreeMap;
use std::io::{self, Write};

use ringtrace_analysis::flame::{self, Bar, Colors, FlameGraph};
use ringtrace_analysis::text::safe;
use ringtrace_trace::{PathTree, slot};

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

/// Both sides' stacks in one tree.
#[derive(Default)]
struct Stacks {
    paths: PathTree<Text>,
    depths: Vec<usize>,
    /// For each side, what each node weighs without its children.
    own: [Vec<u64>; 2],
}

impl Stacks {
    fn child(&mut self, parent: u32, name: &Text) -> u32 {
        let depth = *slot(&mut self.depths, parent as usize) + 1;
        if depth > MAX_DEPTH {
            return parent;
        }
        let child = self.paths.child(parent, name.clone());
        *slot(&mut self.depths, child as usize) = depth;
        child
    }

    fn add(&mut self, node: u32, values: [u64; 2]) {
        for (own, value) in self.own.iter_mut().zip(values) {
            own.resize(self.paths.nodes().len(), 0);
            own[node as usize] = own[node as usize].saturating_add(value);
        }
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
    fn folded(mut self) -> String {
        self.add(0, [0; 2]);
        let [base, new] = self.own.map(|own| self.paths.totals(own));
        // What vanished has no width, so it shows as a shrinking of its caller.
        let is_drawn = |&node: &u32| new[node as usize] >= (new[0] / FINEST_PART).max(1);
        let name = |node: u32| &self.paths.nodes()[node as usize].key;
        let drawn = self.paths.walk((1..new.len() as u32).filter(is_drawn).collect(), name);
        let labels: Vec<_> = drawn.iter().map(|&(node, _)| label(name(node))).collect();
        // inferno adds the values up as signed numbers.
        let divisor = 1 + (base[0].max(new[0]) >> 52);
        let bars = drawn.iter().zip(&labels).map(|(&(node, depth), label)| Bar {
            depth,
            label,
            totals: [&base, &new].map(|side| side[node as usize] / divisor),
        });
        let lines = flame::folded(&bars.collect::<Vec<_>>(), usize::MAX);
        lines.filter(|lines| !lines.is_empty()).unwrap_or_else(|| "[nothing recorded] 1 1".into())
    }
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
        Metric::LiveBytes => base.summary.has_live && new.summary.has_live,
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
    let mut stacks = Stacks::default();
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
    let mut stacks = Stacks::default();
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
        let mut stacks = Stacks::default();
        stacks.add_tree(base, &renames, |node| [value(node), 0]);
        stacks.add_tree(new, &Renames::default(), |node| [0, value(node)]);
        stacks
    } else {
        from_rows(&Rows::new(&base.summary, &new.summary, &renames, &Config::default()), metric)
    };
    let graph = FlameGraph {
        title: format!("Change in {}", metric.label()),
        subtitle: Some("Widths are the new side's. Red grew, blue shrank.".into()),
        unit: if metric.is_time() { "ns" } else { metric.label() },
        colors: Colors::Change,
    };
    graph.write(out, &stacks.folded())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deep_tree_is_cut_and_keeps_its_sum() {
        let mut stacks = Stacks::default();
        let name = Text::from("[u8; 4]\n");
        stacks.add_path(std::iter::repeat_n(&name, 1_000_000), [5, 7]);
        stacks.add_path([&name, &"gone".into()].into_iter(), [3, 0]);
        let folded = stacks.folded();
        let lines: Vec<_> = folded.lines().collect();
        assert_eq!(lines.len(), MAX_DEPTH);
        assert_eq!(lines[0], "[u8\u{ff1b} 4]\\n 3 0");
        assert!(lines[MAX_DEPTH - 1].ends_with(" 5 7"));
    }
}
