//! Takes what a comparison needs from the analysis of a trace.

use std::collections::{BTreeSet, HashMap};

use ringtrace_analysis::Report;
use ringtrace_trace::Catalog;
use ringtrace_trace::options::Options;

use crate::Error;
use crate::metric::Metric;
use crate::names::{Name, Text, UNNAMED, stable_name};
use crate::summary::{Recorded, Subject, Summary};

/// How many callers tell the sites of one function apart: enough to see through a wrapper or two.
const SITE_CALLERS: usize = 3;
/// How far up a stack the program's own functions are looked for.
const SITE_SEARCH_DEPTH: usize = 256;
const NO_STACK: &str = "[no stack]";

/// A place in the call tree. Parents come before their children.
#[derive(Clone, Copy, Debug)]
pub struct Node {
    pub parent: Option<u32>,
    /// An index into [`Profile::methods`].
    pub method: u32,
    pub calls: u64,
    pub self_ns: u64,
}

/// A summary, and the call tree if it came from a trace.
#[derive(Clone, Debug)]
pub struct Profile {
    pub(crate) summary: Summary,
    pub(crate) methods: Vec<Name>,
    pub(crate) nodes: Vec<Node>,
}

impl From<Summary> for Profile {
    fn from(summary: Summary) -> Self {
        Self { summary, methods: Vec::new(), nodes: Vec::new() }
    }
}

impl Profile {
    /// Refuses a trace that does not hold the whole of a successful run.
    pub fn new(report: &Report, catalog: &Catalog) -> Result<Self, Error> {
        if !report.is_complete() {
            let why = report.problems.first().map_or("events were dropped", String::as_str);
            return Err(Error(format!("the trace is incomplete, so it cannot be compared: {why}")));
        }
        if report.events == 0 {
            return Err(Error("the trace holds no events".into()));
        }
        let recorded = recorded(catalog)?;
        let has_times = report.has_times && recorded.has(Metric::SelfNs);
        let mut summary = Summary { recorded, has_times, ..Summary::default() };
        let mut namer = Namer::new(catalog);
        let methods: Vec<_> = report.methods.iter().map(|m| namer.name(&m.name, &m.image).0).collect();
        for (method, name) in report.methods.iter().zip(&methods) {
            let values = [
                (Metric::Calls, method.calls),
                (Metric::SelfNs, method.self_ns),
                (Metric::TotalNs, method.total_ns),
            ];
            summary.add(Subject::Method(name.clone()), &values);
            if method.estimated {
                summary.add(Subject::Error(name.clone()), &[(Metric::SelfNs, method.self_error_ns)]);
            }
            for caller in &method.callers {
                let edge =
                    Subject::Edge { callee: name.clone(), caller: methods[caller.method].name.clone() };
                summary.add(edge, &[(Metric::Calls, caller.calls)]);
            }
        }
        for image in &report.patching {
            let skipped = image.skipped.iter().map(|function| namer.name(&function.name, &image.image).0);
            skipped
                .filter(|name| &*name.name != UNNAMED)
                .for_each(|name| summary.add(Subject::Skipped(name), &[]));
        }
        add_sites(&mut summary, report, &mut namer);
        for exception in &report.exceptions {
            summary.add(
                Subject::Exception(exception.name.as_str().into()),
                &[(Metric::Exceptions, exception.count)],
            );
        }
        let peak = report.allocations.peak_bytes;
        summary.add(Subject::Program, &[(Metric::PeakBytes, peak), (Metric::TotalNs, report.duration_ns)]);
        // The analysis has a root without a method, which is left out here.
        let nodes = report.tree.nodes().iter().skip(1).map(|node| Node {
            parent: node.parent.checked_sub(1),
            method: node.method,
            calls: node.calls,
            self_ns: node.own,
        });
        Ok(Self { summary, methods, nodes: nodes.collect() })
    }

    /// The part that can be saved.
    pub fn summary(&self) -> &Summary {
        &self.summary
    }
}

/// The events that the processes of a trace were asked for, all together.
fn recorded(catalog: &Catalog) -> Result<Recorded, Error> {
    let mut all = Options { has_other_events: true, ..Options::default() };
    for (_, process) in catalog.processes() {
        let options = Options::parse(&process.options).unwrap_or_default();
        if options.min_duration.is_some() || options.flight.is_some() {
            return Err(Error(
                "the trace was recorded with `min-duration` or `flight`, which keep only a part of the run"
                    .into(),
            ));
        }
        all.calls |= process.has_calls && process.is_timed;
        all.counts |= process.has_calls && !process.is_timed;
        all.adaptive |= process.is_adaptive;
        all.alloc |= process.has_allocations;
        all.alloc_sample = all.alloc_sample.or(Some(process.alloc_sample_bytes).filter(|&size| size > 0));
        all.sample_hz = all.sample_hz.or(Some(process.sample_hz).filter(|&rate| rate > 0));
        let Options { filter, patch, .. } = options;
        all.merge(&Options { filter, patch, has_other_events: true, ..Options::default() });
    }
    Ok(Recorded::new(&all))
}

/// Makes each stable name once.
struct Namer<'a> {
    main_images: BTreeSet<&'a str>,
    known: HashMap<(&'a str, &'a str), (Name, bool)>,
}

impl<'a> Namer<'a> {
    fn new(catalog: &'a Catalog) -> Self {
        let main_images = catalog.images().filter(|(_, image)| image.is_main);
        Self { main_images: main_images.map(|(_, image)| &*image.name).collect(), known: HashMap::new() }
    }

    /// The stable name, and whether it is the program's own rather than a standard library's.
    fn name(&mut self, name: &'a str, image: &'a str) -> (Name, bool) {
        let make = || {
            let name = Name::stable(name, image, self.main_images.contains(image));
            let is_own = !name.is_standard_library();
            (name, is_own)
        };
        self.known.entry((name, image)).or_insert_with(make).clone()
    }
}

fn add_sites<'a>(summary: &mut Summary, report: &'a Report, namer: &mut Namer<'a>) {
    for site in &report.allocations.sites {
        let (mut innermost, mut own) = (None, Vec::<Name>::new());
        for frame in site.stack.frames().take(SITE_SEARCH_DEPTH) {
            let (name, is_own) = namer.name(&frame.name, &frame.image);
            innermost.get_or_insert_with(|| name.clone());
            if is_own && !own.contains(&name) {
                own.push(name);
            }
            if own.len() > SITE_CALLERS {
                break;
            }
        }
        let mut own = own.into_iter();
        let function = own.next().or(innermost).unwrap_or_else(|| Name::new(NO_STACK, ""));
        let callers: Vec<Text> = own.map(|name| name.name).collect();
        let mut add = |class: &str, count, bytes| {
            let (function, callers) = (function.clone(), callers.clone());
            let subject = Subject::Site { function, callers, class: class.into() };
            summary.add(subject, &[(Metric::Allocations, count), (Metric::AllocatedBytes, bytes)]);
        };
        let (mut plain_count, mut plain_bytes) = (site.usage.count, site.usage.bytes);
        for class in &site.types {
            add(&stable_name(&class.name), class.usage.count, class.usage.bytes);
            plain_count = plain_count.saturating_sub(class.usage.count);
            plain_bytes = plain_bytes.saturating_sub(class.usage.bytes);
        }
        if plain_count > 0 {
            add("", plain_count, plain_bytes);
        }
    }
}
