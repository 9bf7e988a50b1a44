//! One shape for the trees of calls, samples, allocations and waits.

use ringtrace_analysis::heap::{Heap, Usage};
use ringtrace_analysis::{Report, Tree, WaitSite};
use ringtrace_trace::{PathTree, WaitKind, slot};
use rustc_hash::FxHashMap;

use super::Weight;

/// These formats spell out every stack, which takes the square of its depth.
const MAX_DEPTH: usize = 2000;
/// The innermost frames that are kept of an allocation's stack that is deeper than that.
const KEPT_OF_DEEP_SITE: usize = 64;

#[derive(Clone, Copy, Default)]
pub(crate) struct Frame<'a> {
    pub name: &'a str,
    pub image: &'a str,
    pub file: &'a str,
    pub line: u32,
}

/// Frames that every tree has, before its own.
const DEEPER: u32 = 0;
const OUTER: u32 = 1;
const NO_STACK: u32 = 2;
const GC_PAUSE: u32 = 3;
const JIT: u32 = 4;
const TRACER: u32 = 5;
const STAND_INS: [&str; 6] =
    ["[deeper frames]", "[outer frames]", "[no stack]", "[GC pause]", "[JIT]", "[tracer]"];

pub(crate) struct Stacks<'a> {
    pub frames: Vec<Frame<'a>>,
    /// Its keys are places in `frames`.
    pub paths: PathTree<u32>,
    /// For each node of the report's tree or each site, its node here.
    places: Vec<u32>,
    /// The nodes that stand for what is not the program's own code, with their time or samples.
    apart: Vec<(u32, u64)>,
    source: Source<'a>,
    is_cut: bool,
}

#[derive(Clone, Copy)]
enum Source<'a> {
    Tree(&'a Tree),
    Heap(&'a Heap),
    Waits(&'a [WaitSite]),
}

impl<'a> Stacks<'a> {
    /// The tree that `weight` is a measure of.
    pub fn of(report: &'a Report, weight: Weight) -> Self {
        Self::of_frames(report, weight, false)
    }

    /// The same, where the lines of a function that allocate or call are told apart if `by_line`.
    pub fn of_frames(report: &'a Report, weight: Weight, by_line: bool) -> Self {
        match weight {
            Weight::Time | Weight::Calls => {
                let frames = report.methods.iter().map(|method| Frame {
                    name: &method.name,
                    image: &method.image,
                    file: &method.file,
                    line: method.line,
                });
                Self::from_tree(&report.tree, frames)
            }
            Weight::Samples => {
                let methods = report.samples.shown().methods.iter();
                let frames = methods.map(|method| Frame {
                    name: &method.name,
                    image: &method.image,
                    file: &method.file,
                    line: 0,
                });
                let mut stacks = Self::from_tree(&report.samples.shown().tree, frames);
                for (frame, samples) in [(JIT, report.samples.jit), (TRACER, report.samples.tracer)] {
                    if samples > 0 {
                        stacks.apart.push((stacks.paths.add_distinct(0, frame), samples));
                    }
                }
                stacks
            }
            Weight::Bytes | Weight::Allocations | Weight::LiveBytes | Weight::PeakBytes => {
                Self::from_heap(&report.allocations, by_line)
            }
            Weight::Waiting => Self::from_waits(&report.waits),
        }
    }

    fn new(source: Source<'a>) -> Self {
        let frames = STAND_INS.map(|name| Frame { name, ..Frame::default() }).into();
        Self {
            frames,
            paths: PathTree::default(),
            places: Vec::new(),
            apart: Vec::new(),
            source,
            is_cut: false,
        }
    }

    fn from_tree(tree: &'a Tree, frames: impl Iterator<Item = Frame<'a>>) -> Self {
        let mut stacks = Self::new(Source::Tree(tree));
        stacks.frames.extend(frames);
        stacks.places.push(0);
        let mut depths = vec![0u16];
        for (index, node) in (0..).zip(tree.nodes()).skip(1) {
            let parent = stacks.places[node.parent as usize];
            let depth = depths[parent as usize] + 1;
            let place = match usize::from(depth).saturating_sub(MAX_DEPTH) {
                0 => stacks.paths.add_distinct(parent, node.method + STAND_INS.len() as u32),
                1 => stacks.paths.child(parent, DEEPER),
                _ => parent,
            };
            depths.resize(stacks.paths.nodes().len(), depth);
            stacks.places.push(place);
            let is_cut = usize::from(depth) > MAX_DEPTH;
            stacks.is_cut |= is_cut;

            // A report leaves these out of a call's own time. As frames they keep its total true.
            for (frame, time_ns) in [(GC_PAUSE, tree.paused_ns(index)), (JIT, tree.compiling_ns(index))] {
                if time_ns > 0 {
                    let node = if is_cut { place } else { stacks.paths.add_distinct(place, frame) };
                    depths.resize(stacks.paths.nodes().len(), depth + 1);
                    stacks.apart.push((node, time_ns));
                }
            }
        }
        stacks
    }

    fn from_heap(heap: &'a Heap, by_line: bool) -> Self {
        let mut stacks = Self::new(Source::Heap(heap));
        let mut frame_numbers: Vec<Option<u32>> = Vec::new();
        let (mut path, mut by_name) = (Vec::new(), FxHashMap::default());
        for site in &heap.shown {
            path.extend(site.stack.frames().take(MAX_DEPTH + 1).map(|frame| {
                *slot(&mut frame_numbers, frame.method.index()).get_or_insert_with(|| {
                    let (name, image, file) = (&frame.name, &frame.image, &frame.file);
                    *by_name.entry((name, image, by_line.then_some((file, frame.line)))).or_insert_with(
                        || {
                            stacks.frames.push(Frame { name, image, file, line: frame.line });
                            stacks.frames.len() as u32 - 1
                        },
                    )
                })
            }));
            if path.is_empty() {
                path.push(NO_STACK);
            } else if path.len() > MAX_DEPTH {
                path.truncate(KEPT_OF_DEEP_SITE);
                path.push(OUTER);
                stacks.is_cut = true;
            }
            let place = path.drain(..).rev().fold(0, |parent, frame| stacks.paths.child(parent, frame));
            stacks.places.push(place);
        }
        stacks.paths.stop_growing();
        stacks
    }

    /// Each stack ends in the kind of the wait, and in what blocked.
    fn from_waits(sites: &'a [WaitSite]) -> Self {
        let (mut stacks, mut frame_numbers) = (Self::new(Source::Waits(sites)), FxHashMap::default());
        for site in sites {
            let kind = match site.kind {
                WaitKind::Lock => "[lock]",
                WaitKind::Io => "[io]",
                WaitKind::Sleep => "[sleep]",
                WaitKind::Runnable => "[runnable]",
                _ => "[other]",
            };
            let names = site.stack.iter().rev().map(String::as_str).chain([kind, &site.name]);
            let place = names.filter(|name| !name.is_empty()).fold(0, |parent, name| {
                let frame = *frame_numbers.entry(name).or_insert_with(|| {
                    stacks.frames.push(Frame { name, ..Frame::default() });
                    stacks.frames.len() as u32 - 1
                });
                stacks.paths.child(parent, frame)
            });
            stacks.places.push(place);
        }
        stacks
    }

    /// What each node weighs without its children.
    pub fn own(&self, weight: Weight) -> Vec<u64> {
        match (self.source, weight) {
            (Source::Tree(tree), Weight::Calls) => self.sum(tree.nodes().iter().map(|node| node.calls)),
            (Source::Tree(tree), _) => {
                let mut own = self.sum(tree.nodes().iter().map(|node| node.own));
                for &(node, amount) in &self.apart {
                    own[node as usize] = own[node as usize].saturating_add(amount);
                }
                own
            }
            (Source::Waits(sites), _) => self.sum(sites.iter().map(|site| site.total_ns)),
            (_, Weight::Allocations) => self.own_usage(|usage| usage.count),
            (_, Weight::LiveBytes) => self.own_usage(|usage| usage.live_bytes),
            (_, Weight::PeakBytes) => self.own_usage(|usage| usage.peak_bytes),
            _ => self.own_usage(|usage| usage.bytes),
        }
    }

    /// For each frame, the weight of the stacks that have it, and of those that end in it.
    pub fn by_frame(&self, weight: Weight) -> Vec<(u64, u64)> {
        let (nodes, own) = (self.paths.nodes(), self.own(weight));
        let mut sums = vec![(0u64, 0u64); self.frames.len()];
        let (mut first_child, mut next_sibling) = (vec![0; nodes.len()], vec![0; nodes.len()]);
        for (index, node) in (0..).zip(nodes).skip(1) {
            next_sibling[index as usize] = std::mem::replace(&mut first_child[node.parent as usize], index);
            sums[node.key as usize].1 = sums[node.key as usize].1.saturating_add(own[index as usize]);
        }
        let (totals, mut on_path) = (self.paths.totals(own), vec![0u32; self.frames.len()]);
        let mut node: u32 = 0;
        loop {
            let child = first_child[node as usize];
            if child != 0 {
                (first_child[node as usize], node) = (next_sibling[child as usize], child);
                on_path[nodes[node as usize].key as usize] += 1;
                continue;
            } else if node == 0 {
                return sums;
            }
            let frame = nodes[node as usize].key as usize;
            on_path[frame] -= 1;
            if on_path[frame] == 0 {
                sums[frame].0 = sums[frame].0.saturating_add(totals[node as usize]);
            }
            node = nodes[node as usize].parent;
        }
    }

    /// The same as `own`, for any figure of a tree of allocations.
    pub fn own_usage(&self, figure: impl Fn(&Usage) -> u64) -> Vec<u64> {
        let sites = if let Source::Heap(heap) = self.source { heap.shown.as_slice() } else { &[] };
        self.sum(sites.iter().map(|site| figure(&site.usage)))
    }

    fn sum(&self, amounts: impl Iterator<Item = u64>) -> Vec<u64> {
        let mut own = vec![0u64; self.paths.nodes().len()];
        for (&place, amount) in self.places.iter().zip(amounts) {
            own[place as usize] = own[place as usize].saturating_add(amount);
        }
        own
    }

    pub fn warning(&self) -> Option<String> {
        self.is_cut
            .then(|| format!("stacks of more than {MAX_DEPTH} frames are cut short; their weight is kept"))
    }
}
