//! Makes profiles that hold each record once.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash, RandomState};

use rustc_hash::FxHashMap;

use super::{Image, Method, Profile, Type};

/// Gathers records. Images are one if their names are, since the compiler resolves only one of a name.
#[derive(Clone, Debug, Default)]
pub struct Builder {
    pub(super) profile: Profile,
    images: HashMap<String, usize>,
    types: Index,
    instances: Index,
    methods: Index,
}

/// The places of a list's items by their hashes, so that no item is copied or hashed twice.
#[derive(Clone, Debug, Default)]
struct Index {
    hasher: RandomState,
    places: FxHashMap<u64, usize>,
}

fn intern<T: Eq + Hash>(index: &mut Index, list: &mut Vec<T>, item: T) -> usize {
    let mut hash = index.hasher.hash_one(&item);
    loop {
        let place = *index.places.entry(hash).or_insert(list.len());
        match list.get(place) {
            Some(other) if *other != item => hash = hash.wrapping_add(1),
            Some(_) => return place,
            None => {
                list.push(item);
                return place;
            }
        }
    }
}

impl Builder {
    pub(super) fn image(&mut self, name: &str, mvid: &str) -> usize {
        if let Some(&index) = self.images.get(name) {
            return index;
        }
        self.images.insert(name.into(), self.profile.images.len());
        self.profile.images.push(Image { name: name.into(), mvid: mvid.into() });
        self.profile.images.len() - 1
    }

    pub(super) fn class(&mut self, class: Type) -> usize {
        intern(&mut self.types, &mut self.profile.types, class)
    }

    pub(super) fn instance(&mut self, arguments: Vec<usize>) -> usize {
        intern(&mut self.instances, &mut self.profile.instances, arguments)
    }

    pub(super) fn method(&mut self, method: Method) -> usize {
        intern(&mut self.methods, &mut self.profile.methods, method)
    }

    /// Adds `methods` of `source` in this order, with the types and images that they need.
    pub fn add<'a>(&mut self, source: &'a Profile, methods: impl IntoIterator<Item = &'a Method>) {
        let methods: Vec<_> = methods.into_iter().collect();
        self.import(source, needed_types(source, &methods), methods, Self::method);
    }

    /// A profile of some of these methods, with only what they need. They are known to be distinct.
    pub(super) fn select(&self, methods: Vec<&Method>) -> Profile {
        let mut builder = Self::default();
        builder.profile.methods.reserve_exact(methods.len());
        builder.import(&self.profile, needed_types(&self.profile, &methods), methods, |builder, method| {
            builder.profile.methods.push(method);
        });
        builder.profile
    }

    /// Adds every record of `source`.
    pub fn add_all(&mut self, source: &Profile) {
        for image in &source.images {
            self.image(&image.name, &image.mvid);
        }
        self.import(source, 0..source.types.len(), source.methods.iter().collect(), Self::method);
    }

    fn import<R>(
        &mut self,
        source: &Profile,
        wanted_types: impl Iterator<Item = usize>,
        methods: Vec<&Method>,
        add_method: fn(&mut Self, Method) -> R,
    ) {
        let mut types = vec![0; source.types.len()];
        let mut instances = vec![None; source.instances.len()];
        let mut import = |builder: &mut Self, types: &[usize], instance: Option<usize>| {
            let arguments = source.arguments(instance).iter().map(|&argument| types[argument]);
            Some(*instances[instance?].get_or_insert_with(|| builder.instance(arguments.collect())))
        };
        for index in wanted_types {
            let Type { image, instance, name } = &source.types[index];
            let image = self.image(&source.images[*image].name, &source.images[*image].mvid);
            let instance = import(self, &types, *instance);
            types[index] = self.class(Type { image, instance, name: name.clone() });
        }
        for method in methods {
            let instance = import(self, &types, method.instance);
            add_method(self, Method { owner: types[method.owner], instance, ..method.clone() });
        }
    }

    /// The profile so far.
    pub fn profile(&self) -> &Profile {
        &self.profile
    }
}

/// The types that `methods` refer to, however indirectly, in order.
fn needed_types(source: &Profile, methods: &[&Method]) -> impl Iterator<Item = usize> + use<> {
    let mut is_needed = vec![false; source.types.len()];
    let mut is_marked = vec![false; source.instances.len()];
    let mut mark = |is_needed: &mut [bool], instance: Option<usize>| {
        if instance.is_some_and(|index| !std::mem::replace(&mut is_marked[index], true)) {
            source.arguments(instance).iter().for_each(|&argument| is_needed[argument] = true);
        }
    };
    for method in methods {
        is_needed[method.owner] = true;
        mark(&mut is_needed, method.instance);
    }
    // A type's arguments come before it, so one sweep backwards finds all.
    for (index, class) in source.types.iter().enumerate().rev() {
        if is_needed[index] {
            mark(&mut is_needed, class.instance);
        }
    }
    (0..is_needed.len()).filter(move |&index| is_needed[index])
}
