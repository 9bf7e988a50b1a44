//! Reduces each sampled stack to its traced methods. Other code thus counts for its nearest traced
//! caller, as it does in a timed call.

use std::collections::{BTreeMap, HashMap, HashSet};

use ringtrace_trace::{Catalog, Method, MethodId, MethodKind, PathTree, StackId, without_clone_suffix};

use super::Evidence;
use super::libraries::{Build, build_of, patched_builds};
use super::spans::plain_path;
use crate::names::Names;
use crate::sampled_stacks::{MAX_INLINED, Whose, sampled_stacks};
use crate::slot;

/// Samplers keep the innermost thousand frames or more, so a stack this deep may lack its outer ones.
const MAY_BE_CUT: usize = 1000;

/// The time of some samples, by whose it is.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Sampled {
    pub program: f64,
    /// The part of `program` whose innermost frame is native code, as a garbage collector's is.
    pub native: f64,
    pub tracer: f64,
    pub jit: f64,
}

impl Sampled {
    pub fn all(self) -> f64 {
        self.program + self.tracer + self.jit
    }

    pub fn times(self, factor: f64) -> Self {
        let [program, native, tracer, jit] =
            [self.program, self.native, self.tracer, self.jit].map(|it| it * factor);
        Self { program, native, tracer, jit }
    }
}

pub(super) struct Chains {
    /// Its keys are method numbers.
    pub tree: PathTree<u32>,
    /// By node, the samples that end there.
    pub own: Vec<Sampled>,
    /// By node, those with all below it.
    pub totals: Vec<u64>,
    /// The outermost nodes that may only be where a stack was cut.
    pub cut: HashSet<u32>,
    /// By method number.
    is_shown: Vec<bool>,
}

impl Chains {
    pub fn new(catalog: &Catalog, names: &Names, evidence: &Evidence) -> Self {
        let sampled_ns = &evidence.sampled_ns;
        let (mut tree, mut own) = (PathTree::default(), Vec::<Sampled>::new());
        let mut is_shown = vec![false; names.len()];
        let mut matcher = Matcher::new(catalog, names);
        let is_of_library = |number| catalog.method(names.id(number)).kind == MethodKind::Place;
        let mut node_of = vec![0; sampled_ns.len()];
        // By stack: its number of frames, and the outermost node of its chain.
        let (mut roots, mut cut) = (vec![(0, 0); sampled_ns.len()], HashSet::new());
        for (index, whose) in sampled_stacks(catalog, sampled_ns) {
            let stack = catalog.stack(StackId::from_index(index));
            let mut node = node_of.get(stack.parent.index()).copied().unwrap_or(0);
            let (depth, mut root) = roots.get(stack.parent.index()).copied().unwrap_or_default();
            for &number in matcher.traced_at(stack.method) {
                is_shown[number as usize] = true;
                node = tree.child(node, number);
                root = if root == 0 { node } else { root };
            }
            (node_of[index], roots[index]) = (node, (depth + 1, root));
            cut.extend((depth == MAY_BE_CUT).then_some(root));
            let call = evidence.library_calls[index];
            // Below an outermost call, a method that has hooks keeps its own time.
            let has_place = (node == 0) == call.is_outermost;
            if let Some(number) = names.known(call.function).filter(|&it| has_place && is_of_library(it)) {
                node = tree.child(node, number);
            }
            let sampled = slot(&mut own, node as usize);
            let (kind, time_ns) = (catalog.method(stack.method).kind, sampled_ns[index] as f64);
            sampled.native +=
                if (whose, kind) == (Whose::Program, MethodKind::Place) { time_ns } else { 0.0 };
            *match whose {
                Whose::Tracer => &mut sampled.tracer,
                Whose::Jit => &mut sampled.jit,
                Whose::Program => &mut sampled.program,
            } += time_ns;
        }
        tree.stop_growing();
        own.resize(tree.nodes().len(), Sampled::default());
        let totals = tree.totals(own.iter().map(|sampled| sampled.all() as u64).collect());
        Self { tree, own, totals, cut, is_shown }
    }

    /// Whether any sample has this method on its stack.
    pub fn shows(&self, number: usize) -> bool {
        self.is_shown[number]
    }
}

/// Tells which traced method a sample's frame is in.
struct Matcher<'a> {
    catalog: &'a Catalog,
    names: &'a Names,
    /// By plain path. A span's image is its crate, and that of its code is a file.
    spans: HashMap<String, u32>,
    /// Where each known function begins; `None` for one that is not traced.
    entries: BTreeMap<(Build<'a>, u64), Option<MethodId>>,
    patched: HashSet<Build<'a>>,
    /// By method id.
    known: Vec<Option<Vec<u32>>>,
}

impl<'a> Matcher<'a> {
    fn new(catalog: &'a Catalog, names: &'a Names) -> Self {
        let traced = (0..names.len() as u32).map(|number| (catalog.method(names.id(number)), number));
        let spans = traced.filter(|(method, _)| method.kind == MethodKind::Span);
        let spans = spans.map(|(method, number)| (plain_path(&method.name), number)).collect();
        let (mut entries, patched) = (BTreeMap::new(), patched_builds(catalog));
        for (_, patching) in catalog.patchings() {
            let build = build_of(catalog, patching.image);
            entries.extend(patching.skipped.iter().map(|skipped| ((build, skipped.offset), None)));
        }
        for (id, method) in catalog.methods().filter(|(_, method)| method.kind == MethodKind::Function) {
            entries.insert((build_of(catalog, method.image), method.offset), Some(id));
        }
        Self { catalog, names, spans, entries, patched, known: Vec::new() }
    }

    /// The numbers of the traced methods that a place is in, outermost first.
    fn traced_at(&mut self, place: MethodId) -> &[u32] {
        if slot(&mut self.known, place.index()).is_none() {
            let frames = self.catalog.inlined(place).take(MAX_INLINED);
            let mut numbers: Vec<u32> = frames.filter_map(|frame| self.number(frame)).collect();
            numbers.reverse();
            self.known[place.index()] = Some(numbers);
        }
        self.known[place.index()].as_deref().unwrap_or_default()
    }

    fn number(&self, id: MethodId) -> Option<u32> {
        let frame = self.catalog.method(id);
        if id == MethodId::NONE || matches!(frame.kind, MethodKind::Tracer | MethodKind::Jit) {
            return None;
        }
        // Hooks and spans are inlined with their function. A patch sees only the calls that are left.
        let is_passed_by = frame.inlined_into != MethodId::NONE
            && self.patched.contains(&build_of(self.catalog, frame.image));
        let is_traced = |number: &u32| self.catalog.method(self.names.id(*number)).kind != MethodKind::Place;
        let function =
            || self.by_address(frame).or_else(|| self.names.find(self.catalog, id).filter(is_traced));
        let span = || self.spans.get(&plain_path(&frame.name)).copied();
        if is_passed_by { span() } else { function().or_else(span) }
    }

    /// The nearest function before a frame, if the frame is in a part of that name, or neither has a symbol.
    fn by_address(&self, frame: &Method) -> Option<u32> {
        let build = build_of(self.catalog, frame.image);
        let id = (*self.entries.range((build, 0)..=(build, frame.offset)).next_back()?.1)?;
        let function = self.catalog.method(id);
        let is_its_part = function.name != frame.name && without_clone_suffix(&function.name) == frame.name;
        // A function that has a symbol would have given its name to the frame.
        let are_nameless = function.is_unresolved && frame.name == format!("{}+{:#x}", build.0, frame.offset);
        self.names.find(self.catalog, id).filter(|_| is_its_part || are_nameless)
    }
}
