//! The stacks of sites: merged by name, and starting at the caller of the allocator.

use std::fmt;
use std::sync::Arc;

use ringtrace_trace::{Catalog, MethodId, PathTree, StackId};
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

/// Stacks that share their callers.
#[derive(Default)]
pub(super) struct Tree {
    frames: Vec<Frame>,
    /// Its keys are places in `frames`.
    paths: PathTree<u32>,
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
        self.tree.paths.path(self.node).map(|&frame| &self.tree.frames[frame as usize])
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
    placed: FxHashMap<StackId, Placed>,
}

impl<'a> TreeBuilder<'a> {
    pub fn new(catalog: &'a Catalog) -> Self {
        Self {
            catalog,
            tree: Tree::default(),
            frames: FxHashMap::default(),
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
            inlined.extend(self.catalog.inlined(self.catalog.stack(stack).method));
            while let Some(method) = inlined.pop() {
                placed = self.push(placed, method);
            }
            self.placed.insert(stack, placed);
        }
        placed
    }

    fn push(&mut self, callers: Placed, id: MethodId) -> Placed {
        let Tree { frames, paths } = &mut self.tree;
        let method = self.catalog.method(id);
        let (name, image) = (&method.name, &self.catalog.image(method.image).name);
        let (frame, is_allocator) = *self.frames.entry((name, image)).or_insert_with(|| {
            let (file, line) = (method.file.clone(), method.line);
            frames.push(Frame { name: name.clone(), image: image.clone(), file, line, method: id });
            (frames.len() as u32 - 1, is_allocator(name))
        });
        let whole = paths.child(callers.whole, frame);
        if is_allocator { Placed { whole, ..callers } } else { Placed { whole, site: whole, caller: id } }
    }

    pub fn finish(mut self) -> Arc<Tree> {
        self.tree.paths.stop_growing();
        Arc::new(self.tree)
    }
}

/// Whether a function is part of the way to an allocator, in C++, Rust or Mono. Released traces hold
/// these paths, so one of ours must stay here even after its module has moved.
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
