//! From a trace to a profile.

use std::collections::BTreeMap;
use std::io;

use ringtrace_trace::{Batch, Catalog, ClassId, Event, InstanceId, ManagedEvent, MethodId, MethodKind, Sink};

use super::{Builder, Method, Profile, Type};
use crate::{counted, slot};

/// The compiler cuts a longer path of nested types short.
const MAX_NESTED_NAME: usize = 1023;

/// Why a profile cannot name a method.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Obstacle {
    Argument,
    Dynamic,
    TypeName,
    NoMetadata,
}

impl Obstacle {
    fn explanation(self) -> &'static str {
        match self {
            Self::Argument => {
                "a generic argument is an array, a pointer or the type variable of shared code, which the \
                 format cannot name"
            }
            Self::Dynamic => "the code or one of its types was made at run time",
            Self::TypeName => "the format cannot spell the name of the type",
            Self::NoMetadata => "the trace has no signature or metadata token for it",
        }
    }
}

#[derive(Clone, Copy, Default)]
enum Seen {
    #[default]
    Never,
    LeftOut,
    /// With its index in the profile.
    Kept(usize),
}

/// A [`Sink`] that lists each managed method once, in order of first use.
#[derive(Default)]
pub struct Collector {
    builder: Builder,
    /// By index in the profile.
    first_uses: Vec<u64>,
    /// By id in the catalog, as are `classes`.
    methods: Vec<Seen>,
    classes: Vec<Option<Result<usize, Obstacle>>>,
    left_out: BTreeMap<Obstacle, Vec<String>>,
    dropped_events: u64,
}

impl Collector {
    /// The profile of the events so far.
    pub fn profile(&self) -> Profile {
        let gathered = self.builder.profile();
        let mut methods: Vec<_> = self.first_uses.iter().zip(gathered.methods()).collect();
        methods.sort_by_key(|&(time, _)| time);
        // Selecting also sheds the types of methods that were left out.
        self.builder.select(methods.into_iter().map(|(_, method)| method).collect())
    }

    /// How many methods the profile lacks and why, in whole sentences.
    pub fn omissions(&self) -> Vec<String> {
        let sentences = self.left_out.iter().map(|(obstacle, names)| {
            let methods = counted(names.len() as u64, "method");
            format!("Left out {methods} such as `{}`: {}.", names[0], obstacle.explanation())
        });
        let dropped = format!(
            "Methods may be missing: the recording dropped {}.",
            counted(self.dropped_events, "event")
        );
        sentences.chain((self.dropped_events > 0).then_some(dropped)).collect()
    }

    /// Each method that the profile lacks, with the reason.
    pub fn left_out(&self) -> impl Iterator<Item = (&str, &'static str)> {
        let groups = self.left_out.iter();
        groups.flat_map(|(obstacle, names)| names.iter().map(|name| (name.as_str(), obstacle.explanation())))
    }

    #[cold]
    fn first_sight(&mut self, catalog: &Catalog, id: MethodId) -> Seen {
        let method = catalog.method(id);
        // Wrappers are the compiler's own business.
        if method.kind != MethodKind::Managed {
            return Seen::LeftOut;
        }
        match self.add_method(catalog, method) {
            Ok(index) => {
                self.first_uses.resize(self.builder.profile.methods.len(), u64::MAX);
                Seen::Kept(index)
            }
            Err(obstacle) => {
                self.left_out.entry(obstacle).or_default().push(method.name.clone());
                Seen::LeftOut
            }
        }
    }

    fn add_method(&mut self, catalog: &Catalog, method: &ringtrace_trace::Method) -> Result<usize, Obstacle> {
        if catalog.image(method.image).is_dynamic {
            return Err(Obstacle::Dynamic);
        }
        if method.class == ClassId::NONE {
            return Err(Obstacle::NoMetadata);
        }
        self.resolve(catalog, method.class);
        catalog.instance(method.instance).arguments.iter().for_each(|&class| self.resolve(catalog, class));
        let (owner, instance) = (self.resolved(method.class)?, self.instance(catalog, method.instance)?);
        if method.aot_name.is_empty() || method.aot_signature.is_empty() {
            return Err(Obstacle::NoMetadata);
        }
        let (name, signature) = (method.aot_name.clone(), method.aot_signature.clone());
        Ok(self.builder.method(Method {
            owner,
            instance,
            parameter_count: method.parameter_count,
            name,
            signature,
        }))
    }

    /// Settles a class and its arguments, however deep they nest.
    fn resolve(&mut self, catalog: &Catalog, class: ClassId) {
        let mut pending = vec![(class, false)];
        while let Some((id, has_arguments)) = pending.pop() {
            if has_arguments {
                self.classes[id.index()] = Some(self.add_class(catalog, id));
            } else if slot(&mut self.classes, id.index()).is_none() {
                pending.push((id, true));
                let arguments = &catalog.instance(catalog.class(id).instance).arguments;
                pending.extend(
                    arguments.iter().filter(|&&argument| argument < id).map(|&argument| (argument, false)),
                );
            }
        }
    }

    fn resolved(&self, class: ClassId) -> Result<usize, Obstacle> {
        self.classes.get(class.index()).copied().flatten().unwrap_or(Err(Obstacle::TypeName))
    }

    fn instance(&mut self, catalog: &Catalog, id: InstanceId) -> Result<Option<usize>, Obstacle> {
        let arguments =
            catalog.instance(id).arguments.iter().map(|&argument| match self.resolved(argument) {
                Err(Obstacle::TypeName) if catalog.class(argument).aot_name.is_empty() => {
                    Err(Obstacle::Argument)
                }
                resolved => resolved,
            });
        let arguments = arguments.collect::<Result<Vec<_>, _>>()?;
        Ok((!arguments.is_empty()).then(|| self.builder.instance(arguments)))
    }

    fn add_class(&mut self, catalog: &Catalog, id: ClassId) -> Result<usize, Obstacle> {
        let class = catalog.class(id);
        let image = catalog.image(class.image);
        if image.is_dynamic {
            return Err(Obstacle::Dynamic);
        }
        let instance = self.instance(catalog, class.instance)?;
        // The compiler takes the last dot for the end of the namespace.
        let is_readable = class.aot_name.rsplit_once('.').is_some_and(|(namespace, path)| {
            !namespace.contains('/') && (path.len() <= MAX_NESTED_NAME || !path.contains('/'))
        });
        if !is_readable {
            return Err(Obstacle::TypeName);
        }
        let image = self.builder.image(&image.name, &image.build_id);
        Ok(self.builder.class(Type { image, instance, name: class.aot_name.clone() }))
    }
}

impl Sink for Collector {
    fn events(&mut self, catalog: &Catalog, batch: &Batch) -> io::Result<()> {
        for (time, event) in batch {
            // Calls count too, since a trace of the latest events only may lack the compilation.
            let method = match event {
                Event::Enter(method) | Event::Resume(method) | Event::Counted { method, .. } => method,
                Event::Managed(ManagedEvent::Jit { method, .. }) => method,
                Event::Dropped { count } => {
                    self.dropped_events = self.dropped_events.saturating_add(count);
                    continue;
                }
                _ => continue,
            };
            if matches!(slot(&mut self.methods, method.index()), Seen::Never) {
                self.methods[method.index()] = self.first_sight(catalog, method);
            }
            if let Seen::Kept(index) = self.methods[method.index()] {
                self.first_uses[index] = self.first_uses[index].min(time);
            }
        }
        Ok(())
    }
}
