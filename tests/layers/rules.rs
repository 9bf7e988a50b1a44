//! What a table of layers demands, and the ways in which code breaks it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use crate::imports::{Import, imports};
use crate::source::{Files, Modules, read_crate};

/// How the tables name the items of a folder's own `mod.rs` or `lib.rs`.
const OWN_FILE: &str = "self";

/// The layers of one module's children.
pub struct Layers {
    /// The root file of the crate.
    pub root: &'static str,
    /// The module, such as `mono::api`, or nothing for the root.
    pub module: &'static str,
    /// Every child and `self`, lowest first: `a < b c < self`. None imports from a higher layer, so
    /// nothing imports one that is last and alone. Those of one layer may import each other, but not in a cycle.
    pub order: &'static str,
    /// Children that import less than the order allows: `("drain", "sys shared")`.
    pub only: &'static [(&'static str, &'static str)],
    pub deeper: Deeper,
}

/// What must hold in every folder below.
#[derive(Clone, Copy, PartialEq)]
pub enum Deeper {
    Anything,
    /// Siblings form no cycle. They may use items of their parent, and it theirs.
    NoCycleOfSiblings,
    /// No cycle passes through the parent's file either.
    NoCycleOfFiles,
}

/// For each child of a module, the others that it imports, with one example of each.
type Graph<'a> = BTreeMap<&'a str, BTreeMap<&'a str, &'a str>>;

impl Layers {
    /// A sentence for each thing that is wrong.
    pub fn faults(&self, files: Files<'_>) -> Vec<String> {
        let modules = read_crate(Path::new(self.root), files);
        let imports = imports(&modules);
        let top: Vec<_> = self.module.split_terminator("::").map(String::from).collect();
        let layers = self.order.split('<').enumerate();
        let ranks: BTreeMap<_, _> =
            layers.flat_map(|(rank, names)| names.split_whitespace().map(move |name| (name, rank))).collect();

        let mut faults = self.faults_of_table(&ranks, &children(&modules, &top));
        let among_children = graph(&imports, &top);
        for (from, targets) in &among_children {
            let only = self.only.iter().find(|(name, _)| name == from).map(|(_, allowed)| allowed);
            for (to, evidence) in targets {
                if ranks.get(from).zip(ranks.get(to)).is_some_and(|(from, to)| from < to) {
                    faults.push(format!("`{from}` imports `{to}`, which is above it: {evidence}"));
                } else if let Some(only) =
                    only.filter(|only| !only.split_whitespace().any(|name| name == *to))
                {
                    faults.push(format!("`{from}` imports `{to}`, and may import only `{only}`: {evidence}"));
                }
            }
        }
        faults.extend(cycle(&among_children));

        let below = modules.keys().filter(|path| path.starts_with(&top) && **path != top);
        for parent in below.filter(|_| self.deeper != Deeper::Anything) {
            let mut among_children = graph(&imports, parent);
            if self.deeper == Deeper::NoCycleOfSiblings {
                among_children.remove(OWN_FILE);
            }
            // A file and a module that is written inside it are one file.
            among_children.retain(|&child, _| {
                child == OWN_FILE
                    || modules[&[&parent[..], &[child.into()]].concat()].file != modules[parent].file
            });
            faults.extend(cycle(&among_children));
        }
        faults
    }

    fn faults_of_table(&self, ranks: &BTreeMap<&str, usize>, children: &BTreeSet<&str>) -> Vec<String> {
        let limited = self.only.iter().flat_map(|(name, allowed)| allowed.split_whitespace().chain([*name]));
        let listed: BTreeSet<_> = ranks.keys().copied().chain(limited).collect();
        let unlisted = children.iter().filter(|name| !ranks.contains_key(*name));
        let unlisted = unlisted.map(|name| format!("`{name}` has no layer"));
        unlisted
            .chain(listed.difference(children).map(|name| format!("`{name}` is listed, and is no module")))
            .collect()
    }
}

fn children<'a>(modules: &'a Modules, parent: &[String]) -> BTreeSet<&'a str> {
    modules.keys().filter_map(|path| child_holding(path, parent)).collect()
}

fn child_holding<'a>(path: &'a [String], parent: &[String]) -> Option<&'a str> {
    Some(path.strip_prefix(parent)?.first().map_or(OWN_FILE, String::as_str))
}

fn graph<'a>(imports: &'a [Import], parent: &[String]) -> Graph<'a> {
    let mut graph = Graph::new();
    for import in imports {
        if let Some((from, to)) = child_holding(&import.from, parent).zip(child_holding(&import.to, parent))
            && from != to
        {
            graph.entry(from).or_default().entry(to).or_insert(&import.evidence);
        }
    }
    graph
}

/// Describes one cycle, if there is any.
fn cycle(graph: &Graph<'_>) -> Option<String> {
    // Once every node that leads nowhere is taken away, each step from the rest leads to the rest.
    let mut rest: BTreeSet<_> = graph.keys().copied().collect();
    let next = |node: &str, rest: &BTreeSet<&str>| graph[node].keys().copied().find(|to| rest.contains(to));
    while let Some(end) = rest.iter().copied().find(|node| next(node, &rest).is_none()) {
        rest.remove(end);
    }
    let mut walk = vec![*rest.first()?];
    let start = loop {
        let step = next(walk.last()?, &rest)?;
        let seen = walk.iter().position(|&node| node == step);
        walk.push(step);
        if let Some(start) = seen {
            break start;
        }
    };
    let evidence: Vec<_> = walk[start..].windows(2).map(|step| graph[step[0]][step[1]]).collect();
    Some(format!("`{}` is a cycle: {}", walk[start..].join(" > "), evidence.join("; ")))
}
