//! Finds the meter of a method that a hook knows only by its key.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use super::meter::Meter;
use crate::shared::counts::MAX_CELLS;
use crate::shared::handoff::Published;
use crate::shared::index::Index;
use crate::shared::word::{Key, SPREAD};
use crate::sys::{KeepErrno, Mapping, MappingCell};

/// Methods beyond so many stay timed.
const MAX_METERS: u32 = 1 << 16;
const PLACE_BITS: u32 = 17;
const COUNTED_BITS: u32 = 13;
const CELL_BITS: u32 = MAX_CELLS.ilog2();

/// Zeros are valid for all of it, and only the pages in use take memory.
#[repr(C)]
struct Meters {
    places: [AtomicU32; 1 << PLACE_BITS],
    /// It only hands out numbers, so it is relaxed.
    used: AtomicU32,
    meters: [Meter; MAX_METERS as usize],
    /// The latest counted keys, each shifted above the number of its cell. It saves a cache miss for each call.
    counted: [Published; 1 << COUNTED_BITS],
}

static METERS: MappingCell = MappingCell::new();

#[inline(always)]
fn meters() -> Option<&'static Meters> {
    // SAFETY: the mapping is large enough and is never undone, and its bytes are only viewed as this.
    METERS.get().map(|bytes| unsafe { &*bytes.cast::<Meters>() })
}

#[inline(always)]
fn hash(key: Key) -> usize {
    (key.0.wrapping_mul(SPREAD) >> (64 - PLACE_BITS)) as usize
}

#[inline(always)]
pub(super) fn find(key: Key) -> Option<&'static Meter> {
    let Meters { places, meters, .. } = meters()?;
    Index(places)
        .find(hash(key), |item| Some(&meters[(item % MAX_METERS) as usize]).filter(|it| it.key() == key))
}

#[inline(always)]
fn counted_place(key: Key) -> Option<&'static Published> {
    Some(&meters()?.counted[hash(key) >> (PLACE_BITS - COUNTED_BITS)])
}

/// The offset of the cell of a key that has been remembered as counted.
#[inline(always)]
pub(super) fn counted_cell(key: Key) -> Option<u64> {
    let entry = counted_place(key)?.get();
    (entry >> CELL_BITS == key.0 && entry != 0).then_some(entry % u64::from(MAX_CELLS) * 8)
}

/// For a meter that is counting. A key that is too long to fit is passed over.
pub(super) fn remember_counted(meter: &Meter) {
    let Some((offset, place)) = meter.known_cell().zip(counted_place(meter.key())) else { return };
    if meter.key().0.leading_zeros() >= CELL_BITS {
        place.set((meter.key().0 << CELL_BITS) | (offset / 8));
    }
}

fn forget(meter: &Meter) {
    meter.reassign(meter.key());
    counted_place(meter.key()).inspect(|place| place.set(0));
}

/// Gives `key` a meter, unless there is no room. It takes no lock.
#[cold]
pub(super) fn add(key: Key) -> Option<&'static Meter> {
    let _errno = KeepErrno::new();
    METERS.get_or_map(|| Mapping::private(size_of::<Meters>().next_power_of_two())).ok()?;
    let Meters { places, used, meters, .. } = meters()?;
    let item = used.fetch_update(Relaxed, Relaxed, |used| (used < MAX_METERS).then_some(used + 1)).ok()?;
    meters[item as usize].reassign(key);
    Index(places).insert(hash(key), item).then(|| find(key))?
}

/// Says that these keys may come to mean other methods.
pub(crate) fn forget_keys(keys: &[u64]) {
    keys.iter().filter_map(|&key| find(Key(key))).for_each(forget);
}

/// The same for the addresses of an image.
pub(crate) fn forget_addresses(addresses: std::ops::Range<u64>) {
    let used = meters().map_or(&[][..], |it| &it.meters[..it.used.load(Relaxed) as usize]);
    used.iter().filter(|meter| addresses.contains(&meter.key().0)).for_each(forget);
}
