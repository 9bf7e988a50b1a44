//! The stacks of sites, which start at the caller of the allocator: merged by name, or with their lines.

use std::fmt;
use std::sync::Arc;

use ringtrace_trace::options::Filter;
use ringtrace_trace::{Catalog, MethodId, PathTree, StackId};
use rustc_hash::FxHashMap;
use serde::{Serialize, Serializer};

use crate::authors::{Author, Authors};
use crate::slot;

/// A function on a site's stack.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Frame {
    /// Its name.
    pub name: String,
    /// The name of its image.
    #[serde(skip)]
    pub image: String,
    /// Its source file; may be empty.
    pub file: String,
    /// A line in it, or 0.
    pub line: u32,
    /// One of the methods that bear this name.
    #[serde(skip)]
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

    /// The same as numbers, which are equal for equal frames.
    pub(super) fn keys(&self) -> impl Iterator<Item = u32> {
        self.tree.paths.path(self.node).copied()
    }

    pub(super) fn serialize_frames<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.frames())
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
    /// As `whole` and `site`, with lines.
    lined_whole: u32,
    pub lined: u32,
    /// With lines too: the frames of the user alone, and with those of dependencies.
    of_user: u32,
    of_crates: u32,
    /// Whether all further frames are those of Rust's allocator, whatever their names.
    is_in_allocator: bool,
}

impl Placed {
    /// The node with lines and without library frames, unless it has no others.
    pub fn folded(&self) -> u32 {
        [self.of_user, self.of_crates].into_iter().find(|&node| node != 0).unwrap_or(self.lined)
    }
}

/// What is worked out once for each method.
#[derive(Clone, Copy)]
struct Known {
    by_name: u32,
    by_line: u32,
    author: Author,
    is_allocator: bool,
    enters_allocator: bool,
    begins_program: bool,
}

pub(super) struct TreeBuilder<'a> {
    catalog: &'a Catalog,
    filter: Filter,
    tree: Tree,
    /// By name and image, and for a frame with its line, by file and line too.
    frames: FxHashMap<FrameKey<'a>, u32>,
    authors: Authors,
    known: Vec<Option<Known>>,
    placed: FxHashMap<StackId, Placed>,
}

type FrameKey<'a> = (&'a str, &'a str, Option<(&'a str, u32)>);

impl<'a> TreeBuilder<'a> {
    /// Frames that match one of `excluded` count as a library's.
    pub fn new(catalog: &'a Catalog, excluded: &[String]) -> Self {
        Self {
            catalog,
            filter: Filter { include: Vec::new(), exclude: excluded.into() },
            tree: Tree::default(),
            frames: FxHashMap::default(),
            authors: Authors::default(),
            known: Vec::new(),
            placed: FxHashMap::from_iter([(StackId::NONE, Placed::default())]),
        }
    }

    /// The number of a node's innermost frame.
    pub fn innermost(&self, node: u32) -> Option<u32> {
        self.tree.paths.path(node).next().copied()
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

    fn learn(&mut self, id: MethodId) -> Known {
        let method = self.catalog.method(id);
        let (name, image) = (&method.name, &self.catalog.image(method.image).name);
        let [by_name, by_line] = [None, Some((method.file.as_str(), method.line))].map(|place| {
            *self.frames.entry((name, image, place)).or_insert_with(|| {
                let (file, line) = (method.file.clone(), method.line);
                self.tree.frames.push(Frame {
                    name: name.clone(),
                    image: image.clone(),
                    file,
                    line,
                    method: id,
                });
                self.tree.frames.len() as u32 - 1
            })
        });
        // With line tables alone, inlined functions have bare names.
        let of_alloc = method.file.split_once("library/alloc/src/").map(|(_, file)| file);
        let is_allocator = is_allocator(name)
            || of_alloc.is_some()
                && !name.split('<').next().is_some_and(|path| path.is_empty() || path.contains("::"));
        Known {
            by_name,
            by_line,
            author: if is_allocator && !name.starts_with('<') || !self.filter.allows(name, image) {
                Author::Language
            } else {
                self.authors.of(self.catalog, id)
            },
            is_allocator,
            enters_allocator: of_alloc == Some("alloc.rs")
                || RUST_ENTRIES.iter().any(|entry| name.ends_with(entry)),
            begins_program: name.contains("__rust_begin_short_backtrace"),
        }
    }

    fn push(&mut self, mut placed: Placed, id: MethodId) -> Placed {
        let known = slot(&mut self.known, id.index()).unwrap_or_else(|| self.learn(id));
        self.known[id.index()] = Some(known);
        placed.is_in_allocator |= known.enters_allocator;
        if placed.is_in_allocator {
            return placed;
        }
        let paths = &mut self.tree.paths;
        (placed.whole, placed.lined_whole) =
            (paths.child(placed.whole, known.by_name), paths.child(placed.lined_whole, known.by_line));
        if !known.is_allocator {
            (placed.site, placed.caller, placed.lined) = (placed.whole, id, placed.lined_whole);
        }
        match known.author {
            // Outside it there is only the `main` that the compiler has written.
            _ if known.begins_program => (placed.of_user, placed.of_crates) = (0, 0),
            Author::User if placed.of_user == placed.of_crates => {
                placed.of_user = paths.child(placed.of_user, known.by_line);
                placed.of_crates = placed.of_user;
            }
            Author::User => {
                (placed.of_user, placed.of_crates) = (
                    paths.child(placed.of_user, known.by_line),
                    paths.child(placed.of_crates, known.by_line),
                );
            }
            Author::Dependency => placed.of_crates = paths.child(placed.of_crates, known.by_line),
            Author::Language | Author::System => {}
        }
        placed
    }

    pub fn finish(mut self) -> Arc<Tree> {
        self.tree.paths.stop_growing();
        Arc::new(self.tree)
    }
}

const RUST_ENTRIES: [&str; 3] = ["__rust_alloc", "__rust_alloc_zeroed", "__rust_realloc"];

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
    let bare = name.trim_start_matches('<');
    PREFIXES.iter().any(|prefix| bare.starts_with(prefix))
        || RUST_ENTRIES.iter().any(|entry| name.ends_with(entry))
        // The traits of Rust's `alloc` crate on any type, as in `<T as alloc::string::ToString>`.
        || (name.starts_with('<') && name.contains(" as alloc::"))
        || name.contains(" as core::alloc::global::GlobalAlloc>")
}
