//! The measured tree without the methods that came to be counted. Only some of their calls are in it,
//! while samples show them all, so the two agree only on the other methods.

use ringtrace_trace::{PathTree, slot};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Role;
use crate::{Node, add};

/// How many unseen spans in a row a sample is followed through.
const MAX_UNSEEN_DEPTH: usize = 16;

/// A path of methods whose calls were all timed. Number 0 stands for what is outside any.
#[derive(Clone, Debug, Default)]
pub(super) struct Owner {
    pub total_ns: u64,
    /// The time in which it was the innermost such call.
    pub held_ns: u64,
    /// The part of that in which no timed call of a counted method was open in it.
    pub own_ns: u64,
    pub calls: u64,
}

pub(super) struct Owners {
    /// Its keys are method numbers.
    pub tree: PathTree<u32>,
    pub all: Vec<Owner>,
    /// By node of the measured tree.
    pub of_node: Vec<u32>,
    /// By owner, the unseen ones that lie below it with no other between.
    unseen_below: FxHashMap<u32, Vec<u32>>,
    /// By owner and method, the owners of that method that lie below it with only unseen ones between.
    next: FxHashMap<(u32, u32), Vec<u32>>,
    /// Each owner with the counted methods that it called while they were still timed.
    early_calls: FxHashSet<(u32, u32)>,
    /// By method, its owner with the most time; 0 for none.
    heaviest: Vec<u32>,
}

impl Owners {
    pub fn new(measured: &[Node], roles: &[Role]) -> Self {
        let (mut tree, mut all) = (PathTree::default(), vec![Owner::default()]);
        let (mut of_node, mut early_calls) = (vec![0], FxHashSet::default());
        for node in &measured[1..] {
            let mut index = of_node[node.parent as usize];
            if roles[node.method as usize].is_counted() {
                early_calls.insert((index, node.method));
            } else {
                index = tree.child(index, node.method);
                let owner = slot(&mut all, index as usize);
                add(&mut owner.total_ns, node.total);
                add(&mut owner.own_ns, node.own);
                add(&mut owner.calls, node.calls);
            }
            add(&mut all[index as usize].held_ns, node.own);
            of_node.push(index);
        }
        tree.stop_growing();
        let (unseen_below, next, heaviest) =
            (FxHashMap::default(), FxHashMap::default(), vec![0; roles.len()]);
        let mut owners = Self { tree, all, of_node, unseen_below, next, early_calls, heaviest };
        if roles.iter().any(|role| matches!(role, Role::Timed | Role::Counted)) {
            owners.index(roles);
        }
        owners
    }

    fn index(&mut self, roles: &[Role]) {
        let nodes = self.tree.nodes();
        let is_unseen =
            |owner: u32| owner != 0 && roles[nodes[owner as usize].key as usize] == Role::TimedUnseen;
        for (index, node) in (0..).zip(nodes).skip(1) {
            let further = |&owner: &u32| is_unseen(owner).then(|| nodes[owner as usize].parent);
            for above in std::iter::successors(Some(node.parent), further).take(MAX_UNSEEN_DEPTH) {
                match is_unseen(index) {
                    true => self.unseen_below.entry(above).or_default().push(index),
                    false => self.next.entry((above, node.key)).or_default().push(index),
                }
            }
            let heaviest = &mut self.heaviest[node.key as usize];
            if *heaviest == 0 || self.all[index as usize].total_ns > self.all[*heaviest as usize].total_ns {
                *heaviest = index;
            }
        }
    }

    /// The method of an owner; `None` for number 0.
    pub fn method(&self, owner: u32) -> Option<u32> {
        (owner != 0).then(|| self.tree.nodes()[owner as usize].key)
    }

    /// `owner` and those around it, outwards, as far as number 0.
    pub fn outwards(&self, owner: u32) -> impl Iterator<Item = u32> {
        let parent = |&owner: &u32| (owner != 0).then(|| self.tree.nodes()[owner as usize].parent);
        std::iter::successors(Some(owner), parent)
    }

    pub fn has_unseen_below(&self, owner: u32) -> bool {
        self.unseen_below.contains_key(&owner)
    }

    /// Where a sample in `owner` may be if its next frame is the timed `method`, each with a weight.
    pub fn callees(&self, owner: u32, method: u32) -> Vec<(u32, f64)> {
        let weighed = |&callee: &u32| (callee, self.all[callee as usize].total_ns as f64 + 1.0);
        if let Some(callees) = self.next.get(&(owner, method)) {
            return callees.iter().map(weighed).collect();
        }
        // The sample may lack frames: its stack was cut, or a caller was inlined there.
        let heaviest = self.heaviest[method as usize];
        let is_below = self.outwards(heaviest).skip(1).take_while(|&it| it >= owner).any(|it| it == owner);
        Vec::from_iter(is_below.then(|| weighed(&heaviest)))
    }

    /// The owners that are known to call a counted `method`, for a sample whose outer frames are missing.
    pub fn callers(&self, method: u32) -> Vec<(u32, f64)> {
        let callers = (0..).zip(&self.all).filter(|&(owner, _)| self.early_calls.contains(&(owner, method)));
        let callers: Vec<_> = callers.map(|(index, owner)| (index, owner.held_ns as f64 + 1.0)).collect();
        if callers.is_empty() { vec![(0, 1.0)] } else { callers }
    }

    /// Where a sample in `owner` may be if its next frame is the counted `method`, whose samples come to `sampled_ns`.
    pub fn hosts(&self, owner: u32, method: u32, sampled_ns: f64) -> Vec<(u32, f64)> {
        let Some(unseen) = self.unseen_below.get(&owner) else { return vec![(owner, 1.0)] };
        let weighed = |&host: &u32| (host, self.all[host as usize].held_ns as f64 + 1.0);
        let all = || std::iter::once(&owner).chain(unseen).map(weighed);
        let proven: Vec<_> = all().filter(|&(host, _)| self.early_calls.contains(&(host, method))).collect();
        // Samples are not exact, so those that are known to call it need not have quite enough time.
        let has_room = proven.iter().map(|&(_, held_ns)| held_ns).sum::<f64>() >= sampled_ns * 0.8;
        if has_room && !proven.is_empty() { proven } else { all().collect() }
    }
}
