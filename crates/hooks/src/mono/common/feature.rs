//! Parts of the module that a build of Mono may lack the functions for.
//!
//! Such a part is left out, the trace says so, and everything else is recorded.

use std::sync::{Once, OnceLock};

use ringtrace::unstable::control::{ambient, note};
use ringtrace::unstable::os::warn;

/// Looks up a group of Mono's functions, and names the first that is missing.
type Loader = fn() -> Result<(), String>;

pub struct Feature {
    /// What it records, in the plural.
    what: &'static str,
    loaders: &'static [Loader],
    loaded: OnceLock<Result<(), String>>,
    told: Once,
}

impl Feature {
    pub const fn new(what: &'static str, loaders: &'static [Loader]) -> Self {
        Self { what, loaders, loaded: OnceLock::new(), told: Once::new() }
    }

    /// The first call asks the loader, so it must not come in a signal handler or while the world is stopped.
    fn load(&self) -> &Result<(), String> {
        self.loaded.get_or_init(|| self.loaders.iter().try_for_each(|load| load()))
    }

    /// Whether Mono has the functions. For what is only prepared, in case it is asked for later.
    pub fn is_possible(&self) -> bool {
        self.load().is_ok()
    }

    /// The same for what has been asked for, so a lack is reported.
    pub fn require(&self) -> bool {
        self.load().as_ref().inspect_err(|why| self.report(why)).is_ok()
    }

    /// Says, once, why it is left out.
    pub fn report(&self, why: &str) {
        self.told.call_once(|| report_missing(&format!("{} are not recorded: {why}.", self.what)));
    }
}

/// Says what the trace lacks, both now and in every report of it. `record` prints such notes itself.
pub fn report_missing(text: &str) {
    note(true, text);
    if !ambient::is_under_record() {
        warn(text);
    }
}
