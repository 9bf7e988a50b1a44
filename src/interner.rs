//! Gives images, classes, generic instances and methods their ids, once each, off the hot path.
//!
//! A definition is in the table before its id is handed out. The maps lock and allocate, so nothing
//! here is for signal handlers or a stopped world.

use std::collections::HashSet;
use std::hash::{BuildHasherDefault, Hash};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{LazyLock, Mutex, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use ringtrace_trace::{
    Class, ClassId, Counter, CounterId, Definition, Image, ImageId, Instance, InstanceId, Method, MethodId,
};

use crate::current::{self, ids};
use crate::recorder::untraced;
use crate::shared::entry::Entry;
use crate::shared::word::WordHasher;
use crate::sys::KeepErrno;
use crate::sys::images::{self, Loaded};
use crate::sys::ranges::Ranges;

type DashMap<K, V> = dashmap::DashMap<K, V, BuildHasherDefault<WordHasher>>;

/// Held to read by every user of the maps, and to write across a fork, so that the child finds no
/// shard locked. Never taken twice on a thread.
static FORK_GATE: RwLock<()> = RwLock::new(());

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
    native: Mutex<Vec<(Loaded, ImageId)>>,
}

fn with_maps<T>(work: impl FnOnce(&Maps) -> T) -> T {
    static MAPS: LazyLock<Maps> = LazyLock::new(Maps::default);
    untraced(|| {
        let _errno = KeepErrno::new();
        let _gate: RwLockReadGuard<'_, ()> = FORK_GATE.read().unwrap_or_else(PoisonError::into_inner);
        work(&MAPS)
    })
}

/// Keeps every thread out of the interner.
pub(crate) fn lock_for_fork() -> RwLockWriteGuard<'static, ()> {
    FORK_GATE.write().unwrap_or_else(PoisonError::into_inner)
}

fn define(key: u64, definition: Definition) -> u32 {
    let id = ids::next_id(definition.table());
    current::push_entry(&Entry::Define { id, key, definition });
    id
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
    with_maps(|maps| map(maps).get(key).map(|interned| interned.id))
}

/// The id under `key`, defined from `make` if there is none. `make` runs with no lock held, so two
/// threads may both run it; the definition of only one is kept.
fn intern<T>(
    map: fn(&Maps) -> &DashMap<u64, Interned>,
    key: u64,
    make: impl FnOnce() -> T,
    add: impl FnOnce(&Maps, T) -> Interned,
) -> u32 {
    find(map, &key).unwrap_or_else(|| {
        let value = make();
        // Starting a recording interns too, so it must come before the locks.
        current::prepare_table();
        with_maps(|maps| map(maps).entry(key).or_insert_with(|| add(maps, value)).id)
    })
}

/// The image that the runtime knows as `key`.
pub fn intern_image(key: u64, make: impl FnOnce() -> Image) -> ImageId {
    ImageId(intern(
        |maps| &maps.images,
        key,
        make,
        |_, image| {
            let id = define(0, image.into());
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
        |maps, class| {
            let images = maps.images_of(class.image, ClassId::NONE, class.instance);
            let id = define(key, class.into());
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
        |maps, method| {
            let images = maps.images_of(method.image, method.class, method.instance);
            Interned { id: define(key, method.into()), images }
        },
    ))
}

/// The generic instance with these arguments.
pub fn intern_instance(arguments: &[ClassId]) -> InstanceId {
    current::prepare_table();
    InstanceId(with_maps(|maps| {
        let add = || {
            let of_class = |&class| maps.images_of(ImageId::NONE, class, InstanceId::NONE);
            let images: Vec<ImageId> = arguments.iter().flat_map(of_class).collect();
            let id = define(0, Instance::with(|instance| instance.arguments = arguments.into()).into());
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
            current::prepare_table();
            $id(untraced(|| define(0, value.into())))
        }
    )*};
}

definers! {
    define_image Image ImageId;
    define_class Class ClassId;
    define_method Method MethodId;
    define_counter Counter CounterId;
}

/// Tells the drain that keys lose their meaning here, for every thread.
fn announce_forgetting(methods: Vec<u64>, classes: Vec<u64>, image: ImageId) {
    let slots = current::arena().map_or(&[][..], |arena| arena.directory().used());
    let heads = slots.iter().map(|slot| slot.indices.head()).collect();
    current::push_entry(&Entry::Forget { heads, methods, classes, image: image.0 });
}

fn evict(maps: &Maps, image: ImageId) {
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
    announce_forgetting(methods, classes, image);
}

/// Frees the keys of an image and of all that depends on it. Earlier events keep their meaning.
pub fn forget_image(image: ImageId) {
    if image != ImageId::NONE {
        current::prepare_table();
        with_maps(|maps| evict(maps, image));
    }
}

/// Frees the key of one method. Earlier events keep their meaning.
pub fn forget_method(key: u64) {
    current::prepare_table();
    with_maps(|maps| {
        if maps.methods.remove(&key).is_some() {
            announce_forgetting(vec![key], Vec::new(), ImageId::NONE);
        }
    });
}

/// Defines the native images that were loaded since the last call, and forgets those that are gone.
/// It does not start an armed recording, which calls it when it does start.
pub fn sync_images() {
    if current::arena().is_some() && images::generation() > synced() {
        define_images(untraced(images::loaded));
    }
}

/// The same, for a caller that has seen the loader change something, and so knows that it works.
pub fn sync_changed_images() {
    images::avoid_loader(false);
    if current::arena().is_none() {
        IS_STALE.store(true, Ordering::Relaxed);
    }
    sync_images();
}

/// Images came or went while there was no table to tell. Relaxed: the loader's lock, or a fork, orders it.
static IS_STALE: AtomicBool = AtomicBool::new(false);

/// In a forked child: the parent's images serve until one is seen to come or go.
pub(crate) fn inherit_images() {
    images::avoid_loader(synced() != 0 && !IS_STALE.load(Ordering::Relaxed));
}

/// The native images in the table. Written under the lock of `Maps::native`.
static RANGES: Ranges<4096> =
    Ranges { entries: [const { AtomicU64::new(0) }; _], count: AtomicUsize::new(0) };

/// Whether `address` is in a native image that is defined. Safe in a signal handler.
pub fn is_in_defined_image(address: usize) -> bool {
    RANGES.contains(address as u64)
}

/// The loader's generation that the table reflects. Written under the lock of `Maps::native`.
static SYNCED: AtomicU64 = AtomicU64::new(0);

fn synced() -> u64 {
    // Pairs with the store in `define_images`: that generation's definitions are in the table.
    SYNCED.load(Ordering::Acquire)
}

/// The list is made before any lock of ours is taken: a thread that holds the loader's may be on its
/// way here.
pub(crate) fn define_images((generation, loaded): (u64, Vec<Loaded>)) {
    with_maps(|maps| {
        let mut known = maps.native.lock().unwrap_or_else(PoisonError::into_inner);
        if generation <= synced() {
            return;
        }
        let gone: HashSet<ImageId> =
            known.iter().filter(|(old, _)| !loaded.contains(old)).map(|(_, id)| *id).collect();
        gone.iter().for_each(|&image| announce_forgetting(Vec::new(), Vec::new(), image));
        known.retain(|(_, id)| !gone.contains(id));
        for image in loaded {
            if !known.iter().any(|(old, _)| *old == image) {
                let id = ImageId(define(0, image.describe().into()));
                known.push((image, id));
            }
        }
        RANGES.replace(known.iter().map(|(image, _)| image.range()));
        IS_STALE.store(false, Ordering::Relaxed);
        // Pairs with the load in `synced`.
        SYNCED.store(generation, Ordering::Release);
    });
}
