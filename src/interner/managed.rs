//! Finds the id of what a managed runtime or the C API knows by a key, and defines it at first sight.

use std::hash::{BuildHasherDefault, Hash};
use std::sync::LazyLock;

use ringtrace_trace::{
    Class, ClassId, Counter, CounterId, Image, ImageId, Instance, InstanceId, Method, MethodId,
};

use super::kept::{Definer, with_definer};
use crate::shared::word::WordHasher;

type DashMap<K, V> = dashmap::DashMap<K, V, BuildHasherDefault<WordHasher>>;

/// An id, and the images whose unloading ends its key's meaning.
#[derive(Clone, Debug)]
struct Interned {
    id: u32,
    images: Vec<ImageId>,
}

#[derive(Debug, Default)]
struct Maps {
    images: DashMap<u64, Interned>,
    classes: DashMap<u64, Interned>,
    methods: DashMap<u64, Interned>,
    instances: DashMap<Vec<ClassId>, Interned>,
    images_of_class: DashMap<ClassId, Vec<ImageId>>,
    images_of_instance: DashMap<InstanceId, Vec<ImageId>>,
}

fn with_maps<T>(work: impl FnOnce(&Maps, &Definer) -> T) -> T {
    static MAPS: LazyLock<Maps> = LazyLock::new(Maps::default);
    with_definer(|definer| work(&MAPS, definer))
}

impl Maps {
    fn images_of(&self, image: ImageId, class: ClassId, instance: InstanceId) -> Vec<ImageId> {
        let mut images = vec![image];
        images.extend(self.images_of_class.get(&class).iter().flat_map(|images| images.iter()));
        images.extend(self.images_of_instance.get(&instance).iter().flat_map(|images| images.iter()));
        images.sort_unstable();
        images.dedup();
        images
    }
}

fn find<K: Eq + Hash>(map: fn(&Maps) -> &DashMap<K, Interned>, key: &K) -> Option<u32> {
    with_maps(|maps, _| map(maps).get(key).map(|interned| interned.id))
}

/// The id under `key`, defined from `make` if there is none. `make` runs with no lock held, so two
/// threads may both run it; the definition of only one is kept.
fn intern<T>(
    map: fn(&Maps) -> &DashMap<u64, Interned>,
    key: u64,
    make: impl FnOnce() -> T,
    add: impl FnOnce(&Maps, &Definer, T) -> Interned,
) -> u32 {
    find(map, &key).unwrap_or_else(|| {
        let value = make();
        with_maps(|maps, definer| map(maps).entry(key).or_insert_with(|| add(maps, definer, value)).id)
    })
}

/// The image that the runtime knows as `key`.
pub fn intern_image(key: u64, make: impl FnOnce() -> Image) -> ImageId {
    ImageId(intern(
        |maps| &maps.images,
        key,
        make,
        |_, definer, image| {
            let id = definer.define(0, image.into());
            Interned { id, images: vec![ImageId(id)] }
        },
    ))
}

/// The class that the runtime knows as `key`, which events may then give in place of its id.
pub fn intern_class(key: u64, make: impl FnOnce() -> Class) -> ClassId {
    ClassId(intern(
        |maps| &maps.classes,
        key,
        make,
        |maps, definer, class| {
            let images = maps.images_of(class.image, ClassId::NONE, class.instance);
            let id = definer.define(key, class.into());
            maps.images_of_class.insert(ClassId(id), images.clone());
            Interned { id, images }
        },
    ))
}

/// The method that the runtime knows as `key`, which hooks may then give in place of its id.
pub fn intern_method(key: u64, make: impl FnOnce() -> Method) -> MethodId {
    MethodId(intern(
        |maps| &maps.methods,
        key,
        make,
        |maps, definer, method| {
            let images = maps.images_of(method.image, method.class, method.instance);
            Interned { id: definer.define(key, method.into()), images }
        },
    ))
}

/// The generic instance with these arguments.
pub fn intern_instance(arguments: &[ClassId]) -> InstanceId {
    InstanceId(with_maps(|maps, definer| {
        let add = || {
            let of_class = |&class| maps.images_of(ImageId::NONE, class, InstanceId::NONE);
            let images: Vec<ImageId> = arguments.iter().flat_map(of_class).collect();
            let id =
                definer.define(0, Instance::with(|instance| instance.arguments = arguments.into()).into());
            maps.images_of_instance.insert(InstanceId(id), images.clone());
            Interned { id, images }
        };
        maps.instances.entry(arguments.into()).or_insert_with(add).id
    }))
}

/// The image interned under `key`.
pub fn interned_image(key: u64) -> Option<ImageId> {
    find(|maps| &maps.images, &key).map(ImageId)
}

macro_rules! definers {
    ($($name:ident $type:ident $id:ident;)*) => {$(
        /// Gives this a new id, whether or not an equal one has one.
        pub fn $name(value: $type) -> $id {
            $id(with_definer(|definer| definer.define(0, value.into())))
        }
    )*};
}

definers! {
    define_image Image ImageId;
    define_class Class ClassId;
    define_method Method MethodId;
    define_counter Counter CounterId;
}

fn evict(maps: &Maps, definer: &Definer, image: ImageId) {
    fn remove<K: Eq + Hash + Clone>(map: &DashMap<K, Interned>, image: ImageId) -> Vec<(K, u32)> {
        let doomed = map.iter().filter(|entry| entry.images.contains(&image));
        let doomed: Vec<_> = doomed.map(|entry| (entry.key().clone(), entry.id)).collect();
        doomed.iter().for_each(|(key, _)| drop(map.remove(key)));
        doomed
    }
    remove(&maps.images, image);
    for (_, id) in remove(&maps.instances, image) {
        maps.images_of_instance.remove(&InstanceId(id));
    }
    let (classes, class_ids): (Vec<u64>, Vec<u32>) = remove(&maps.classes, image).into_iter().unzip();
    class_ids.into_iter().for_each(|id| drop(maps.images_of_class.remove(&ClassId(id))));
    let methods = remove(&maps.methods, image).into_iter().map(|(key, _)| key).collect();
    definer.forget(methods, classes, image);
}

/// Frees the keys of an image and of all that depends on it. Earlier events keep their meaning.
pub fn forget_image(image: ImageId) {
    if image != ImageId::NONE {
        with_maps(|maps, definer| evict(maps, definer, image));
    }
}

/// Frees the key of one method. Earlier events keep their meaning.
pub fn forget_method(key: u64) {
    with_maps(|maps, definer| {
        if maps.methods.remove(&key).is_some() {
            definer.forget(vec![key], Vec::new(), ImageId::NONE);
        }
    });
}
