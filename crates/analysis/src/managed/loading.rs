//! What the runtime compiled and loaded.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use ringtrace_trace::{Catalog, ManagedEvent, MethodId, ProcessId};
use rustc_hash::FxHashSet;

use crate::names::{Names, name_and_image};
use crate::text::counted;
use crate::{Domain, Jit, JitMethod, Loaded, Metadata, MethodStats, add, slot};

#[derive(Debug, Default)]
pub(super) struct Compiler {
    totals: Jit,
    names: Names,
    /// Precompiled methods of processes that record calls.
    unwatched: FxHashSet<MethodId>,
}

impl Compiler {
    pub fn add(&mut self, catalog: &Catalog, process: ProcessId, event: &ManagedEvent<'_>) {
        let totals = &mut self.totals;
        match *event {
            ManagedEvent::Jit { method, precompiled: true, .. } => {
                totals.precompiled += 1;
                if catalog.process(process).has_calls {
                    self.unwatched.insert(method);
                }
            }
            ManagedEvent::Jit { method, code_size, duration_ns, .. } => {
                let method = slot(&mut totals.methods, self.names.number(catalog, method) as usize);
                method.count += 1;
                add(&mut method.total_ns, duration_ns);
                add(&mut method.code_bytes, code_size);
                totals.compiled += 1;
                add(&mut totals.total_ns, duration_ns);
                add(&mut totals.code_bytes, code_size);
            }
            ManagedEvent::CodeBuffer { size, .. } => {
                totals.code_buffers += 1;
                add(&mut totals.code_buffer_bytes, size);
            }
            _ => {}
        }
    }

    pub fn summarize(&self, catalog: &Catalog) -> Jit {
        let mut jit = self.totals.clone();
        for (number, method) in jit.methods.iter_mut().enumerate() {
            let (name, image) = name_and_image(catalog, self.names.id(number as u32));
            *method = JitMethod { name, image, ..*method };
        }
        jit.methods.sort_by_key(|method| Reverse((method.total_ns, method.code_bytes)));
        jit
    }

    /// Says so if methods ran whose calls the trace cannot have.
    pub fn hidden_calls_note(&self, catalog: &Catalog, called: &[MethodStats]) -> Option<String> {
        const IMAGES_NAMED: usize = 3;
        let mut hidden: HashSet<(&str, &str)> = (self.unwatched.iter().map(|&id| catalog.method(id)))
            .map(|method| (catalog.image(method.image).name.as_str(), method.name.as_str()))
            .collect();
        for method in called {
            hidden.remove(&(method.image.as_str(), method.name.as_str()));
        }
        let mut by_image = BTreeMap::<&str, u64>::new();
        hidden
            .iter()
            .filter(|(image, _)| !image.is_empty())
            .for_each(|(image, _)| *by_image.entry(image).or_default() += 1);
        let mut images: Vec<_> = by_image.keys().copied().collect();
        images.sort_by_key(|image| Reverse(by_image[image]));
        let place = match images.len() {
            0 => String::new(),
            1..=IMAGES_NAMED => format!(" of {}", images.join(", ")),
            _ => format!(" of {} and others", images[..IMAGES_NAMED].join(", ")),
        };
        (!hidden.is_empty()).then(|| {
            format!(
                "{}{place} ran as precompiled code, which reports no calls: that time shows as the \
                 callers' own. To see those calls, run `mono -O=-aot`, or set MONO_ENV_OPTIONS=-O=-aot.",
                counted(hidden.len() as u64, "method"),
            )
        })
    }
}

#[derive(Debug, Default)]
pub(super) struct Loader {
    classes: u64,
    contexts: u64,
    images: BTreeMap<String, Loaded>,
    assemblies: BTreeMap<String, Loaded>,
    /// The runtime reuses the id of an unloaded domain, and threads come in no set order, so
    /// these are put in order of time at the end.
    domain_changes: Vec<(ProcessId, u64, u64, DomainChange)>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum DomainChange {
    Loaded,
    Named(String),
    Unloaded,
}

impl Loader {
    pub fn add(&mut self, catalog: &Catalog, process: ProcessId, time: u64, event: &ManagedEvent<'_>) {
        let count = |table: &mut BTreeMap<String, Loaded>, name: &str, is_unload| {
            let loaded = table.entry(name.into()).or_default();
            *if is_unload { &mut loaded.unloads } else { &mut loaded.loads } += 1;
        };
        match *event {
            ManagedEvent::ClassLoaded { .. } => self.classes += 1,
            ManagedEvent::Context { is_unload: false, .. } => self.contexts += 1,
            ManagedEvent::Image { image, is_unload } => {
                count(&mut self.images, &catalog.image(image).name, is_unload)
            }
            ManagedEvent::Assembly { name, is_unload, .. } => count(&mut self.assemblies, name, is_unload),
            ManagedEvent::Domain { domain, is_unload } => {
                let change = if is_unload { DomainChange::Unloaded } else { DomainChange::Loaded };
                self.domain_changes.push((process, domain, time, change));
            }
            ManagedEvent::DomainNamed { domain, name } => {
                self.domain_changes.push((process, domain, time, DomainChange::Named(name.into())));
            }
            _ => {}
        }
    }

    pub fn summarize(&mut self, catalog: &Catalog) -> Metadata {
        self.domain_changes.sort();
        let mut domains: Vec<Domain> = Vec::new();
        let mut current = None;
        for &(process, id, _, ref change) in &self.domain_changes {
            if current.replace((process, id)) != Some((process, id)) {
                domains.push(Domain { pid: catalog.process(process).pid, id, ..Domain::default() });
            }
            let last = domains.len() - 1;
            match change {
                DomainChange::Loaded => {}
                DomainChange::Named(name) => domains[last].name.clone_from(name),
                DomainChange::Unloaded => (domains[last].unloaded, current) = (true, None),
            }
        }
        let list = |table: &BTreeMap<String, Loaded>| {
            table.iter().map(|(name, loaded)| Loaded { name: name.clone(), ..*loaded }).collect()
        };
        let (images, assemblies) = (list(&self.images), list(&self.assemblies));
        Metadata { classes: self.classes, contexts: self.contexts, images, assemblies, domains }
    }
}
