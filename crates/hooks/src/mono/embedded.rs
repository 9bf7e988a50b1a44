//! Hosts that embed Mono. `record` asks for the module through `MONO_ENV_OPTIONS`, which only Mono's
//! launcher and a few hosts read. In the others, the preloaded library does what the launcher would.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

use ringtrace::unstable::control::ambient;
use ringtrace::unstable::define::find_defined_image;

use crate::mono::api::imports::EMBEDDED_RUNTIMES;
use crate::mono::api::precompiled::{COMMAND_LINE, is_launcher};
use crate::mono::api::profiler::shield;
use crate::mono::api::{self, mono_get_root_domain};
use crate::mono::common::feature::report_missing;
use crate::mono::common::runtime;

/// What `record` adds to the variable.
const REQUEST: &str = "--profile=ringtrace";

// Relaxed: both stand alone, and are read as the process exits.
static HAS_INITIALIZED: AtomicBool = AtomicBool::new(false);
/// A forked child leaves the explaining to its parent.
static OWNER: AtomicU32 = AtomicU32::new(0);

/// For whoever initialises the module.
pub fn note_init() {
    HAS_INITIALIZED.store(true, Relaxed);
}

/// Runs `init` if the module is asked for, and Mono is here and has not started. A host that then loads
/// the module too only adds to the same recording. For the library's constructor.
pub fn load(init: fn() -> Result<(), String>) {
    let options = std::env::var_os("MONO_ENV_OPTIONS").unwrap_or_default();
    if ambient::options().is_none()
        || !options.to_string_lossy().split_whitespace().any(|word| word == REQUEST)
    {
        return;
    }
    if crate::host::is_mono() {
        // A launcher under another name must read these before the module starts.
        let is_for_launcher = |option: &String| option.starts_with("--aot") || option.starts_with("--interp");
        if is_launcher() || COMMAND_LINE.options.iter().any(is_for_launcher) {
            return;
        }
        if let Err(why) =
            api::load().and_then(|()| if mono_get_root_domain().is_none() { init() } else { Ok(()) })
        {
            return report_missing(&format!("Managed code is not recorded: {why}."));
        }
    }
    OWNER.store(std::process::id(), Relaxed);
    // SAFETY: the library is never unloaded, so the handler stays valid.
    unsafe { libc::atexit(at_exit) };
}

extern "C" fn at_exit() {
    if OWNER.load(Relaxed) == std::process::id() {
        shield(explain_what_is_missing);
    }
}

fn explain_what_is_missing() {
    if !HAS_INITIALIZED.load(Relaxed) {
        if let Some(library) = loaded_runtime() {
            report_missing(&format!(
                "Managed code is not recorded: the program loaded Mono while it ran, and without the profiler. \
                 Run it with LD_PRELOAD={library}, or have it call mono_profiler_load(\"ringtrace\") before it starts Mono."
            ));
        }
    } else if crate::host::is_mono()
        && !runtime::is_ready()
        && ambient::options()
            .is_some_and(|options| options.records_allocations() || options.sample_hz.is_some())
    {
        report_missing(
            "Allocations and samples are not recorded: in a program that is linked to Mono they are those of \
             managed code, and this one never started Mono.",
        );
    }
}

/// The path of Mono's library, if it is loaded.
fn loaded_runtime() -> Option<String> {
    find_defined_image(|path| {
        let name = path.rsplit_once('/').map_or(path, |(_, name)| name);
        EMBEDDED_RUNTIMES.iter().any(|known| name.as_bytes().starts_with(known.to_bytes()))
    })
}
