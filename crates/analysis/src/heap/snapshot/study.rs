//! Reduces one object graph to a [`Snapshot`].

use std::cmp::Reverse;

use ringtrace_trace::Catalog;
use rustc_hash::FxHashMap;

use super::dominators::dominators;
use super::graph::{Edges, Graph};
use super::paths::{Arrival, Search};
use super::roots::{Rank, Roots};
use super::{Holder, Referrer, RootPath, Snapshot, Step, TypeShare};

const MAX_PATH_STEPS: usize = 32;

/// The objects are nodes `0..objects`. The holders follow, and last a root above them all.
struct Study<'a> {
    catalog: &'a Catalog,
    graph: &'a Graph,
    edges: Edges,
    /// For each object, its place in `types`. Classes of one name share a place.
    type_of: Vec<u32>,
    types: Vec<TypeShare>,
    holders: Vec<Holder>,
}

pub(super) fn study(catalog: &Catalog, graph: &Graph, roots: &Roots) -> Snapshot {
    let numbers: FxHashMap<u64, u32> = graph.addresses().iter().copied().zip(0..).collect();
    let objects = graph.addresses().len();
    let mut edges = Edges::new();
    for object in 0..objects {
        edges.push(graph.references(object).filter_map(|(_, target)| numbers.get(&target).copied()));
    }
    let (type_of, types) = count_types(catalog, graph);
    let mut study = Study { catalog, graph, edges, type_of, types, holders: Vec::new() };
    study.count_referrers();

    let mut held = Vec::new();
    for ((rank, name), addresses) in roots.by_holder() {
        let targets: Vec<u32> =
            addresses.iter().filter_map(|address| numbers.get(address).copied()).collect();
        for &target in &targets {
            study.types[study.type_of[target as usize] as usize].root_count += 1;
        }
        study.holders.push(Holder { name, retained_bytes: 0 });
        held.push((rank, targets));
    }
    drop(numbers);

    let mut search = Search::new(&study.edges);
    for rank in [Rank::Static, Rank::Other] {
        // A stack that also points into what a static field holds takes nothing from that field.
        for (_, targets) in held.iter_mut().filter(|(own, _)| *own == rank) {
            targets.retain(|&target| search.arrivals[target as usize].is_none());
        }
        let ranked = (0..).zip(&held).filter(|(_, (own, _))| *own == rank);
        search.spread(ranked.flat_map(|(holder, (_, targets))| targets.iter().map(move |&it| (holder, it))));
    }
    let arrivals = search.arrivals;
    study.find_paths(&arrivals);
    study.measure_retained(&held, &arrivals);

    let Study { mut types, mut holders, .. } = study;
    types.sort_by(|a, b| b.bytes.cmp(&a.bytes).then_with(|| a.name.cmp(&b.name)));
    holders.retain(|holder| holder.retained_bytes > 0);
    holders.sort_by_key(|holder| Reverse(holder.retained_bytes));
    Snapshot {
        count: objects as u64,
        bytes: types.iter().fold(0, |sum, share| share.bytes.saturating_add(sum)),
        root_count: types.iter().map(|share| share.root_count).sum(),
        complete: graph.is_whole,
        detailed: true,
        types,
        holders,
        ..Snapshot::default()
    }
}

fn count_types(catalog: &Catalog, graph: &Graph) -> (Vec<u32>, Vec<TypeShare>) {
    let (mut by_class, mut by_name) = (FxHashMap::default(), FxHashMap::default());
    let mut types = Vec::new();
    let type_of = graph.classes.iter().zip(&graph.sizes).map(|(&class, &size)| {
        let index = *by_class.entry(class).or_insert_with(|| {
            let name = &catalog.class(class).name;
            *by_name.entry(name).or_insert_with(|| {
                types.push(TypeShare { name: name.clone(), ..TypeShare::default() });
                types.len() - 1
            })
        });
        types[index].count += 1;
        types[index].bytes = types[index].bytes.saturating_add(size);
        index as u32
    });
    (type_of.collect(), types)
}

impl Study<'_> {
    fn count_referrers(&mut self) {
        let mut counts = FxHashMap::<_, u64>::default();
        for (source, target) in self.edges.pairs() {
            *counts.entry((self.type_of[source as usize], self.type_of[target as usize])).or_default() += 1;
        }
        for ((source, target), count) in counts {
            let name = self.types[source as usize].name.clone();
            self.types[target as usize].referrers.push(Referrer { name, count });
        }
        for share in &mut self.types {
            share.referrers.sort_by(|a, b| b.count.cmp(&a.count).then_with(|| a.name.cmp(&b.name)));
        }
    }

    fn find_paths(&mut self, arrivals: &[Option<Arrival>]) {
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
        struct Share {
            bytes: u64,
            count: u64,
            /// The steps to the nearest object, and that object.
            nearest: Reverse<(u32, u32)>,
        }
        let mut shares = FxHashMap::<_, Share>::default();
        for (object, arrival) in arrivals.iter().enumerate() {
            let Some(arrival) = arrival else { continue };
            let nearest = Reverse((arrival.steps, object as u32));
            // The nearest object of all may be an exception, so the kind of owner counts too.
            let key = (self.type_of[object], arrival.holder, self.type_of[arrival.previous as usize]);
            let share = shares.entry(key).or_insert(Share { bytes: 0, count: 0, nearest });
            share.bytes = share.bytes.saturating_add(self.graph.sizes[object]);
            share.count += 1;
            share.nearest = share.nearest.max(nearest);
        }
        let mut largest = vec![None; self.types.len()];
        for ((index, holder, _), share) in shares {
            largest[index as usize] = largest[index as usize].max(Some((share, holder)));
        }
        for (index, largest) in largest.into_iter().enumerate() {
            let Some((Share { count, nearest: Reverse((length, object)), .. }, holder)) = largest else {
                continue;
            };
            let steps = self.steps(arrivals, object as usize, MAX_PATH_STEPS.min(length as usize));
            let omitted_steps = u64::from(length) - steps.len() as u64;
            let root = self.holders[holder as usize].name.clone();
            self.types[index].path = Some(RootPath { steps, omitted_steps, root, count });
        }
    }

    fn steps(&self, arrivals: &[Option<Arrival>], mut object: usize, length: usize) -> Vec<Step> {
        let class = |object: usize| self.catalog.class(self.graph.classes[object]);
        let mut steps = vec![Step { class: class(object).name.clone(), field: String::new() }];
        while let Some(arrival) = arrivals[object].filter(|_| steps.len() < length) {
            let address = self.graph.addresses()[object];
            object = arrival.previous as usize;
            let fields = &class(object).fields;
            // An array has no fields, and may have millions of references to search.
            let references = self.graph.references(object).take_while(|_| !fields.is_empty());
            let offset = references.filter(|&(_, target)| target == address).map(|(offset, _)| offset).next();
            // A reference inside a struct lies past the start of its field.
            let field = fields.iter().filter(|it| Some(it.offset) <= offset).max_by_key(|it| it.offset);
            let field = field.map(|field| field.name.clone()).unwrap_or_default();
            steps.push(Step { class: class(object).name.clone(), field });
        }
        steps
    }

    fn measure_retained(&mut self, held: &[(Rank, Vec<u32>)], arrivals: &[Option<Arrival>]) {
        let objects = self.type_of.len() as u32;
        let rank = |object: u32| arrivals[object as usize].map(|arrival| held[arrival.holder as usize].0);
        let mut edges = Edges::new();
        for object in 0..objects {
            edges.push(self.edges.of(object).iter().copied().filter(|&target| rank(target) == rank(object)));
        }
        self.edges = Edges::new();
        held.iter().for_each(|(_, targets)| edges.push(targets.iter().copied()));
        let root = edges.nodes() as u32;
        // Objects that no known root reaches are alive all the same.
        edges.push((objects..root).chain((0..objects).filter(|&object| rank(object).is_none())));
        let dominators = dominators(&edges, root);
        drop(edges);

        let mut retained = self.graph.sizes.clone();
        retained.resize(root as usize + 1, 0);
        for &(node, above) in dominators.iter().rev() {
            retained[above as usize] = retained[above as usize].saturating_add(retained[node as usize]);
        }
        for (holder, &bytes) in self.holders.iter_mut().zip(&retained[objects as usize..]) {
            holder.retained_bytes = bytes;
        }

        // An object below another of its type is already in that one's figure.
        let below = Edges::from_pairs(retained.len(), dominators.iter().map(|&(node, above)| (above, node)));
        let mut is_open = vec![false; self.types.len()];
        let mut path = vec![(None, below.of(root).iter())];
        while let Some((opened, rest)) = path.last_mut() {
            if let Some(&node) = rest.next() {
                let index = self.type_of.get(node as usize).map(|&index| index as usize);
                let opened = index.filter(|&index| !std::mem::replace(&mut is_open[index], true));
                if let Some(index) = opened {
                    let sum = &mut self.types[index].retained_bytes;
                    *sum = sum.saturating_add(retained[node as usize]);
                }
                path.push((opened, below.of(node).iter()));
            } else {
                if let Some(index) = *opened {
                    is_open[index] = false;
                }
                path.pop();
            }
        }
    }
}
