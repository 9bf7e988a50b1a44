//! The stacks of sites: merged by name, and starting at the caller of the allocator.

use std::fmt;
use std::sync::Arc;

use ringtrace_trace::{Catalog, MethodId, StackId};
use rustc_hash::FxHashMap;
use serde::{Serialize, Serializer};

/// A function on a site's stack.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Frame {
    /// Its name.
    pub name: String,
    /// The name of its image.
    pub image: String,
    /// Its source file; may be empty.
    pub file: String,
    /// A line in it, or 0.
    pub line: u32,
    /// One of the methods that bear this name.
    pub method: MethodId,
}

#[derive(Clone, Copy, Default)]
struct Node {
    parent: u32,
    frame: u32,
}

/// Stacks that share their callers. Node 0 is the empty stack.
pub(super) struct Tree {
    frames: Vec<Frame>,
    nodes: Vec<Node>,
}

/// The stack of a [`Site`](super::Site). It is serialized as a list of names.
#[derive(Clone)]
pub struct SiteStack {
    pub(super) tree: Arc<Tree>,
    pub(super) node: u32,
}

impl SiteStack {
    /// The frames, innermost first.
    pub fn frames(&self) -> impl Iterator<Item = &Frame> {
        let node = |index: u32| (index != 0).then(|| self.tree.nodes[index as usize]);
        std::iter::successors(node(self.node), move |inner| node(inner.parent))
            .map(|node| &self.tree.frames[node.frame as usize])
    }
}

impl fmt::Debug for SiteStack {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_list().entries(self.frames().map(|frame| &frame.name)).finish()
    }
}

impl Serialize for SiteStack {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.frames().map(|frame| &frame.name))
    }
}

/// Where a stack of the catalog is in the [`Tree`].
#[derive(Clone, Copy, Default)]
pub(super) struct Placed {
    whole: u32,
    /// The node without the allocator's own frames.
    pub site: u32,
    /// The innermost frame of `site`, with its exact line.
    pub caller: MethodId,
}

pub(super) struct TreeBuilder<'a> {
    catalog: &'a Catalog,
    tree: Tree,
    frames: FxHashMap<(&'a str, &'a str), (u32, bool)>,
    children: FxHashMap<(u32, u32), u32>,
    placed: FxHashMap<StackId, Placed>,
}

impl<'a> TreeBuilder<'a> {
    pub fn new(catalog: &'a Catalog) -> Self {
        Self {
            catalog,
            tree: Tree { frames: Vec::new(), nodes: vec![Node::default()] },
            frames: FxHashMap::default(),
            children: FxHashMap::default(),
            placed: FxHashMap::from_iter([(StackId::NONE, Placed::default())]),
        }
    }

    pub fn place(&mut self, mut stack: StackId) -> Placed {
        let mut unplaced = Vec::new();
        let mut placed = loop {
            match self.placed.get(&stack) {
                Some(&placed) => break placed,
                None => unplaced.push(stack),
            }
            stack = self.catalog.stack(stack).parent;
        };
        let mut inlined = Vec::new();
        while let Some(stack) = unplaced.pop() {
            let outer = |&method: &MethodId| {
                Some(self.catalog.method(method).inlined_into).filter(|&outer| outer != MethodId::NONE)
            };
            inlined.extend(std::iter::successors(Some(self.catalog.stack(stack).method), outer));
            while let Some(method) = inlined.pop() {
                placed = self.push(placed, method);
            }
            self.placed.insert(stack, placed);
        }
        placed
    }

    fn push(&mut self, callers: Placed, id: MethodId) -> Placed {
        let Tree { frames, nodes } = &mut self.tree;
        let method = self.catalog.method(id);
        let (name, image) = (&method.name, &self.catalog.image(method.image).name);
        let (frame, is_allocator) = *self.frames.entry((name, image)).or_insert_with(|| {
            let (file, line) = (method.file.clone(), method.line);
            frames.push(Frame { name: name.clone(), image: image.clone(), file, line, method: id });
            (frames.len() as u32 - 1, is_allocator(name))
        });
        let whole = *self.children.entry((callers.whole, frame)).or_insert_with(|| {
            nodes.push(Node { parent: callers.whole, frame });
            nodes.len() as u32 - 1
        });
        if is_allocator { Placed { whole, ..callers } } else { Placed { whole, site: whole, caller: id } }
    }

    pub fn finish(self) -> Arc<Tree> {
        Arc::new(self.tree)
    }
}

/// Whether a function is part of the way to an allocator, in C++, Rust or Mono.
fn is_allocator(name: &str) -> bool {
    const PREFIXES: [&str; 8] = [
        "operator new",
        "alloc::",
        "ringtrace::allocator::",
        "ringtrace_hooks::malloc::",
        "std::alloc::",
        "(wrapper alloc) ",
        "(wrapper managed-to-native) object:__icall_wrapper_",
        "(wrapper managed-to-native) object:ves_icall_array_new",
    ];
    const RUST_ENTRIES: [&str; 3] = ["__rust_alloc", "__rust_alloc_zeroed", "__rust_realloc"];
    let bare = name.trim_start_matches('<');
    PREFIXES.iter().any(|prefix| bare.starts_with(prefix))
        || RUST_ENTRIES.iter().any(|entry| name.ends_with(entry))
        // The traits of Rust's `alloc` crate on any type, as in `<T as alloc::string::ToString>`.
        || (name.starts_with('<') && name.contains(" as alloc::"))
        || name.contains(" as core::alloc::global::GlobalAlloc>")
}
