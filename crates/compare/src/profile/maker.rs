//! Fills a profile with the figures of the code under test, under stable names.

use std::collections::{BTreeSet, HashMap};

use ringtrace_analysis::{Report, Tree};
use ringtrace_trace::Catalog;

use super::{Node, Profile};
use crate::harness::{Frame, Harness, Part, Place};
use crate::metric::Metric;
use crate::names::{Name, Text, UNNAMED, stable_name};
use crate::summary::{Subject, Summary};

/// How many callers tell the sites of one function apart: enough to see through a wrapper or two.
const SITE_CALLERS: usize = 3;
/// How far up a stack the program's own functions are looked for.
const SITE_SEARCH_DEPTH: usize = 256;
const NO_STACK: &str = "[no stack]";
/// Added to the average of an iteration before it is rounded down. Averages of a half or a third are common, and
/// should not lie at the edge.
const ROUNDING: f64 = 0.3;

/// A function, as a comparison sees it.
#[derive(Clone)]
struct Known {
    name: Name,
    /// Whether it is the program's own rather than a standard library's.
    is_own: bool,
    frame: Frame,
}

/// Makes each stable name once.
struct Namer<'a> {
    main_images: BTreeSet<&'a str>,
    harness: Harness,
    known: HashMap<(&'a str, &'a str), Known>,
}

impl<'a> Namer<'a> {
    fn new(catalog: &'a Catalog, harness: Harness) -> Self {
        let main_images = catalog.images().filter(|(_, image)| image.is_main);
        Self {
            main_images: main_images.map(|(_, image)| &*image.name).collect(),
            harness,
            known: HashMap::new(),
        }
    }

    fn know(&mut self, name: &'a str, image: &'a str) -> Known {
        let make = || {
            let stable = Name::stable(name, image, self.main_images.contains(image));
            Known {
                is_own: !stable.is_standard_library(),
                name: stable,
                frame: self.harness.frame(name, image),
            }
        };
        self.known.entry((name, image)).or_insert_with(make).clone()
    }
}

pub struct Maker<'a> {
    pub profile: Profile,
    namer: Namer<'a>,
    harness: Harness,
    /// Where benchmarks were repeated, the calls of each outermost method under test.
    iterations: Option<HashMap<Name, u64>>,
}

fn for_each_iteration(value: u64, iterations: u64) -> u64 {
    if iterations == 1 { value } else { (value as f64 / iterations as f64 + ROUNDING) as u64 }
}

/// By method, the part of its total that would count twice, since a caller has the same stable name.
fn doubled_totals(tree: &Tree, methods: &[Known]) -> Vec<u64> {
    let mut firsts = HashMap::new();
    let groups = methods.iter().enumerate().map(|(index, it)| *firsts.entry(&it.name).or_insert(index));
    tree.totals_within_groups(&groups.collect::<Vec<_>>())
}

impl<'a> Maker<'a> {
    pub fn new(summary: Summary, catalog: &'a Catalog, harness: Harness, repeats: bool) -> Self {
        Self {
            profile: summary.into(),
            namer: Namer::new(catalog, harness),
            harness,
            iterations: repeats.then(HashMap::new),
        }
    }

    /// For each node, by what its figures are divided; `None` if they do not count.
    fn divisors(&mut self, tree: &Tree, methods: &[Known]) -> Vec<Option<u64>> {
        let (mut places, mut outermost) = (vec![Place::Start], vec![None]);
        let mut counts = vec![false];
        for node in &tree.nodes()[1..] {
            let (method, parent) = (&methods[node.method as usize], node.parent as usize);
            let place = self.harness.step(places[parent], method.frame);
            let is_under_test = self.harness.counts(place);
            let begins = outermost[parent].is_none() && is_under_test && method.frame == Frame::Own;
            if let Some(iterations) = self.iterations.as_mut().filter(|_| begins) {
                *iterations.entry(method.name.clone()).or_default() += node.calls;
            }
            places.push(place);
            outermost.push(if begins { Some(&method.name) } else { outermost[parent] });
            counts.push(is_under_test);
        }
        let divisor = |(counts, outermost): (bool, Option<&Name>)| self.divisor(outermost).filter(|_| counts);
        counts.into_iter().zip(outermost).map(divisor).collect()
    }

    fn divisor(&self, outermost: Option<&Name>) -> Option<u64> {
        self.iterations
            .as_ref()
            .map_or(Some(1), |all| all.get(outermost?).copied().filter(|&calls| calls > 0))
    }

    /// Keeps a tree, without the figures that do not count. `unit_ns` is what one of its weights stands for.
    fn set_tree(&mut self, tree: &Tree, methods: &[Known], divisors: &[Option<u64>], unit_ns: u64) {
        // The analysis has a root without a method, which is left out here.
        let nodes = tree.nodes().iter().zip(divisors).skip(1).map(|(node, divisor)| {
            let share = |value| divisor.map_or(0, |divisor| for_each_iteration(value, divisor));
            let (parent, method) = (node.parent.checked_sub(1), node.method);
            Node {
                parent,
                method,
                calls: share(node.calls),
                self_ns: share(node.own.saturating_mul(unit_ns)),
            }
        });
        self.profile.nodes = nodes.collect();
        self.profile.methods = methods.iter().map(|method| method.name.clone()).collect();
    }

    pub fn add_calls(&mut self, report: &'a Report) {
        let methods: Vec<_> = report.methods.iter().map(|it| self.namer.know(&it.name, &it.image)).collect();
        let divisors = self.divisors(&report.tree, &methods);
        self.set_tree(&report.tree, &methods, &divisors, 1);
        // The tree may lack paths, so a method keeps its whole figures but for those of the nodes that differ.
        let (nodes, mut changes) = (report.tree.nodes(), HashMap::<_, [i128; 2]>::new());
        for (kept, node) in self
            .profile
            .nodes
            .iter()
            .zip(&nodes[1..])
            .filter(|(kept, node)| (kept.calls, kept.self_ns) != (node.calls, node.own))
        {
            let caller = kept.parent.map(|parent| nodes[parent as usize + 1].method as usize);
            for key in [None].into_iter().chain(caller.map(Some)) {
                let [calls, self_ns] = changes.entry((node.method as usize, key)).or_default();
                *calls += i128::from(kept.calls) - i128::from(node.calls);
                *self_ns += i128::from(kept.self_ns) - i128::from(node.own);
            }
        }
        let doubled_ns = doubled_totals(&report.tree, &methods);
        let (summary, repeats) = (&mut self.profile.summary, self.iterations.is_some());
        for (index, (method, Known { name, frame, .. })) in report.methods.iter().zip(&methods).enumerate() {
            // How the calls of an estimated method divide among its paths is not known exactly.
            let change = |caller| changes.get(&(index, caller)).filter(|_| !method.estimated || repeats);
            let changed = |value: u64, caller, place: usize| {
                (i128::from(value) + change(caller).map_or(0, |it| it[place])).clamp(0, u64::MAX.into())
                    as u64
            };
            let (calls, self_ns) = (changed(method.calls, None, 0), changed(method.self_ns, None, 1));
            if !matches!(frame, Frame::Own | Frame::Library) || calls == 0 && change(None).is_some() {
                continue;
            }
            let total_ns = if repeats { 0 } else { method.total_ns.saturating_sub(doubled_ns[index]) };
            summary.add(
                Subject::Method(name.clone()),
                &[(Metric::Calls, calls), (Metric::SelfNs, self_ns), (Metric::TotalNs, total_ns)],
            );
            if method.estimated {
                summary.add(Subject::Error(name.clone()), &[(Metric::SelfNs, method.self_error_ns)]);
            }
            for caller in &method.callers {
                let edge =
                    Subject::Edge { callee: name.clone(), caller: methods[caller.method].name.name.clone() };
                summary.add(edge, &[(Metric::Calls, changed(caller.calls, Some(caller.method), 0))]);
            }
        }
        for image in &report.patching {
            let skipped =
                image.skipped.iter().map(|function| self.namer.know(&function.name, &image.image).name);
            skipped
                .filter(|name| &*name.name != UNNAMED)
                .for_each(|name| summary.add(Subject::Skipped(name), &[]));
        }
    }

    /// Takes the times, and the tree, from the samples.
    pub fn add_samples(&mut self, report: &'a Report) {
        let (samples, period_ns) = (&report.samples, report.samples.period_ns);
        let methods: Vec<_> = samples.methods.iter().map(|it| self.namer.know(&it.name, &it.image)).collect();
        let iterations = self.iterations.take();
        let divisors = self.divisors(&samples.tree, &methods);
        self.iterations = iterations;
        self.set_tree(&samples.tree, &methods, &divisors, period_ns);
        let mut own_ns = vec![0u64; methods.len()];
        self.profile.nodes.iter().for_each(|node| own_ns[node.method as usize] += node.self_ns);
        let doubled = doubled_totals(&samples.tree, &methods);
        let totals =
            samples.methods.iter().zip(doubled).map(|(it, doubled)| it.total.saturating_sub(doubled));
        for ((total, known), own_ns) in totals.zip(methods).zip(own_ns) {
            let values = [(Metric::SelfNs, own_ns), (Metric::TotalNs, total.saturating_mul(period_ns))];
            let error_ns = (own_ns as f64 * period_ns as f64).sqrt() as u64;
            self.profile.summary.add(Subject::Method(known.name.clone()), &values);
            self.profile.summary.add(Subject::Error(known.name), &[(Metric::SelfNs, error_ns)]);
        }
    }

    /// For a stack, innermost frame first, as `divisors`.
    fn divisor_of_stack(&self, frames: &[Known]) -> Option<u64> {
        let (mut place, mut outermost) = (Place::Start, None);
        for known in frames.iter().rev() {
            place = self.harness.step(place, known.frame);
            let has_calls = self.iterations.as_ref().is_some_and(|all| all.contains_key(&known.name));
            outermost = outermost.or((self.harness.counts(place) && has_calls).then_some(&known.name));
        }
        self.divisor(outermost).filter(|_| self.harness.counts(place))
    }

    pub fn add_sites(&mut self, report: &'a Report) {
        let depth = if self.profile.summary.part == Part::Program { SITE_SEARCH_DEPTH } else { usize::MAX };
        for site in &report.allocations.sites {
            let frames: Vec<_> =
                site.stack.frames().take(depth).map(|it| self.namer.know(&it.name, &it.image)).collect();
            let Some(divisor) = self.divisor_of_stack(&frames) else { continue };
            let mut own = Vec::<&Name>::new();
            for known in frames.iter().take(SITE_SEARCH_DEPTH).take_while(|it| it.frame != Frame::Gateway) {
                if known.is_own
                    && known.frame != Frame::Harness
                    && !own.contains(&&known.name)
                    && own.len() <= SITE_CALLERS
                {
                    own.push(&known.name);
                }
            }
            let function = own.first().copied().or(frames.first().map(|it| &it.name)).cloned();
            let function = function.unwrap_or_else(|| Name::new(NO_STACK, ""));
            let callers: Vec<Text> = own.iter().skip(1).map(|name| name.name.clone()).collect();
            let summary = &mut self.profile.summary;
            let mut add = |class: &str, [count, bytes, live]: [u64; 3]| {
                let subject = Subject::Site {
                    function: function.clone(),
                    callers: callers.clone(),
                    class: class.into(),
                };
                let [count, bytes] = [count, bytes].map(|value| for_each_iteration(value, divisor));
                let live = if summary.has_live { live } else { 0 };
                if count > 0 {
                    summary.add(
                        subject,
                        &[
                            (Metric::Allocations, count),
                            (Metric::AllocatedBytes, bytes),
                            (Metric::LiveBytes, live),
                        ],
                    );
                }
            };
            let mut plain = [site.usage.count, site.usage.bytes, site.usage.live_bytes];
            for class in &site.types {
                let figures = [class.usage.count, class.usage.bytes, class.usage.live_bytes];
                add(&stable_name(&class.name), figures);
                plain = std::array::from_fn(|index| plain[index].saturating_sub(figures[index]));
            }
            add("", plain);
        }
    }

    pub fn add_exceptions(&mut self, report: &'a Report, catalog: &'a Catalog) {
        let images =
            catalog.methods().filter(|_| self.harness != Harness::None && !report.exceptions.is_empty());
        let images: HashMap<_, _> =
            images.map(|(_, it)| (&*it.name, &*catalog.image(it.image).name)).collect();
        for exception in &report.exceptions {
            let mut count = exception.count;
            for site in &exception.sites {
                let frames =
                    site.stack.iter().filter_map(|name| Some(self.namer.know(name, images.get(&**name)?)));
                let frames: Vec<_> = frames.collect();
                if !frames.is_empty() && self.divisor_of_stack(&frames).is_none() {
                    count = count.saturating_sub(site.count);
                }
            }
            self.profile
                .summary
                .add(Subject::Exception(exception.name.as_str().into()), &[(Metric::Exceptions, count)]);
        }
    }
}
