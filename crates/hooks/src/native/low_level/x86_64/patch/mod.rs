//! `patch`: traces the functions of loaded images, with no rebuild.
//!
//! An image is patched only while no other thread can be running its code: when the process has one thread,
//! just before the image's constructors, or while `record` holds the other threads ([`late`]). From there, a call goes
//!
//! ```text
//! function ─jump→ stub, with its probe ─call→ routine (assembly) ─rarely→ slow path (Rust)
//! ```

mod diversion;
mod install;
pub(super) mod late;
mod own_calls;
mod plans;
mod probes;
mod routines;
mod selection;
mod slow;
mod stubs;
mod target;
mod unwinding;

use std::os::unix::fs::MetadataExt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, Once, OnceLock};

use ringtrace::unstable::attach::is_attached;
use ringtrace::unstable::control::{ambient, note};
use ringtrace::unstable::define::{find_defined_image, sync_changed_images, sync_images};
use ringtrace::unstable::hook::untraced;
use ringtrace::unstable::os::on_large_stack;
use ringtrace::unstable::probe::follow_filter;
use ringtrace_trace::ImageId;
use ringtrace_trace::options::Options;

use self::install::Witness;
pub(in crate::native) use self::slow::abandon_slow_path;
use self::target::Target;
use crate::native::shielded;

/// An image that has been patched, or found unfit.
struct Handled {
    id: ImageId,
    path: String,
    witness: Option<Witness>,
}

static HANDLED: Mutex<Vec<Handled>> = Mutex::new(Vec::new());
/// Whether any image has stubs. Relaxed: the loader's lock, or having one thread, orders its uses.
static HAS_STUBS: AtomicBool = AtomicBool::new(false);

pub(in crate::native) fn start() {
    unwinding::start();
    ambient::before_start(|options| _ = shielded(|| patch_images(options, is_alone().unwrap_or(false), 0)));
    ambient::on_start(|| _ = shielded(switch_on));
    before_constructors(0);
}

/// Patches what it can, since the object that holds `caller` has been loaded and has not yet run.
pub(in crate::native) fn before_constructors(caller: usize) {
    // The first object comes before this library, and its constructors may start threads.
    static FIRST: Once = Once::new();
    let mut is_first = false;
    FIRST.call_once(|| {
        is_first = true;
        untraced(|| {
            if ambient::options_from_environment().ok().flatten().is_some_and(|it| !it.patch.is_empty()) {
                ambient::set_resolver(crate::naming::new_resolver);
                ambient::arm();
            }
        });
    });
    // An allocator is patched once, since it is there from the start.
    let has_work =
        |options: &Options| !options.patch.is_empty() || is_first && install::wants_allocator(options);
    if let Some(options) = ambient::options().filter(|options| has_work(options) && !is_attached()) {
        sync_changed_images();
        untraced(|| patch_images(&options, is_alone().unwrap_or(is_first), caller));
        // Only now, since it may start a thread of ours.
        switch_on();
    }
}

/// Whether the process has one thread, if that can be known.
fn is_alone() -> Option<bool> {
    // The folder has two links, and one more for each thread.
    std::fs::metadata("/proc/self/task").ok().map(|tasks| tasks.nlink() == 3)
}

fn switch_on() {
    // Cleared first, since following the filter may start the recording, whose hook comes here again.
    if HAS_STUBS.swap(false, Relaxed) {
        follow_filter(|_| stubs::follow_switches(), |_| stubs::follow_switches());
    }
}

fn patch_images(options: &Options, is_alone: bool, caller: usize) {
    if options.patch.is_empty() && !install::wants_allocator(options) {
        return;
    }
    // The loader's lock keeps callers apart, so only a fork in the middle of this leaves it taken.
    let Ok(mut handled) = HANDLED.try_lock() else { return };
    static ONCE: Once = Once::new();
    if !options.patch.is_empty() {
        // SAFETY: the function is never unloaded.
        ONCE.call_once(|| _ = unsafe { libc::atexit(name_missed_images) });
    }
    on_large_stack(|| {
        let targets = Target::all();
        // The C library unloads some modules unseen, and may load one again in the same place.
        let is_intact = |old: &Handled| old.witness.as_ref().is_none_or(Witness::is_in_place);
        handled.retain(|old| targets.iter().any(|target| target.id == old.id) && is_intact(old));
        // One library's constructors may call into another that was loaded with it, and whose turn is yet to come.
        static WAS_IN_TIME: OnceLock<bool> = OnceLock::new();
        let sees_every_load = *WAS_IN_TIME.get_or_init(|| is_alone) && caller != 0;
        let has_not_run = |it: &Target| it.holds(caller) || sees_every_load && it.announces_itself();
        for target in &targets {
            let is_traced = options.patches(&target.image.name, target.image.is_main);
            if !handled.iter().any(|old| old.id == target.id)
                && (is_traced || install::wants_allocator(options))
                && (is_alone || has_not_run(target))
            {
                let witness = install::patch(target, options);
                HAS_STUBS.fetch_or(is_traced && witness.is_some(), Relaxed);
                handled.push(Handled { id: target.id, path: target.loaded_as().into(), witness });
            }
        }
    });
}

extern "C" fn name_missed_images() {
    shielded(|| {
        let (options, handled) = (ambient::options()?, HANDLED.try_lock().ok()?);
        untraced(|| {
            sync_images();
            let is_missed = |path: &str| {
                let name = target::name_of(path);
                !target::is_ours_or_the_kernels(&name)
                    && options.patches(&name, path.is_empty())
                    && !handled.iter().any(|old| old.path == path)
            };
            let name = target::name_of(&find_defined_image(is_missed)?);
            let why = "it was first seen when other threads may have been running its code";
            note(true, format!("{name} was not patched, and others may not have been: {why}."));
            Some(())
        })
    });
}
