//! Decides how much of ringtrace has to get into a running process, if anything does.

use std::io;

use anyhow::{bail, ensure};
use ringtrace::unstable::collect::Switches;
use ringtrace_attach::{Job, Observer, Process, check_library_fits};
use ringtrace_trace::options::{DEFAULT_SAMPLE_HZ, Options, glob_matches};

use crate::library;

/// What takes each kind of event.
pub struct Approach {
    /// With the defaults of `--pid` filled in.
    pub options: Options,
    pub job: Option<Job>,
    /// Whether the recording can do without that.
    pub is_job_optional: bool,
    /// Whether the kernel allows perf events on the process.
    can_observe: bool,
}

impl Approach {
    pub fn new(process: &Process, mut options: Options) -> anyhow::Result<Self> {
        let from_start = [
            ("--args", !options.args.is_empty()),
            ("--alloc-native", options.alloc_native),
            ("--heapshot", options.heapshot.is_some()),
            ("--snapshot-signal", options.snapshot_signal.is_some()),
        ];
        if let Some((flag, _)) = from_start.iter().find(|(_, is_set)| *is_set) {
            bail!("{flag} needs a program that is started under `ringtrace record`");
        }
        let is_loaded =
            |glob: &&String| glob.is_empty() || process.images.iter().any(|it| glob_matches(glob, &it.name));
        if let Some(glob) = options.patch.iter().find(|glob| !is_loaded(glob)) {
            bail!(
                "`patch={glob}` matches none of its images; a pattern must match a whole file name, as `libz.so*` does"
            );
        }
        // Without `--pid`, a recording that names no event has calls.
        let needs_calls =
            Options { has_other_events: options.patch.is_empty(), ..options.clone() }.records_calls();
        let (has_crate, has_mono) = (process.has_crate(), process.has_mono());
        if options.records_calls() && !needs_calls {
            (options.sample_hz, options.calls) = (Some(DEFAULT_SAMPLE_HZ), has_crate);
        }
        if options.adaptive
            && options.patch.is_empty()
            && !(has_crate || has_mono || process.has_compiler_hooks())
        {
            options.patch.push(String::new());
        }
        let has_hooks = needs_calls && (has_mono || process.has_compiler_hooks());
        ensure!(
            !needs_calls || has_crate || has_hooks || !options.patch.is_empty(),
            "it has no spans and no compiler hooks, so nothing in it reports calls. Add --patch"
        );
        ensure!(
            !(options.records_allocations() && has_mono && process.library().is_none()),
            "Mono reports allocations only if it is asked as it starts. Start it with `--profile=ringtrace:dormant`"
        );

        let wants_perf = options.sample_rate().is_some() || options.waits;
        let perf_error = wants_perf.then(|| Switches::of_process(process.pid).err()).flatten();
        let needs_library =
            has_hooks || !options.patch.is_empty() || options.records_allocations() || perf_error.is_some();
        if needs_library {
            check_library_fits(process).map_err(|why| match &perf_error {
                Some(error) => why.context(format!(
                    "the kernel refuses perf events ({error}; see `kernel.perf_event_paranoid`)"
                )),
                None => why,
            })?;
        }
        let library = (needs_library || has_mono).then(library::folder_for_record).transpose()?;
        let (wakes_crate, can_observe) = (has_crate && options.records_calls(), perf_error.is_none());
        let job = (library.is_some() || wakes_crate).then(|| Job {
            pid: process.pid,
            options: Options { output: None, port: None, ..options.clone() }.to_string(),
            library: library.map(|folder| folder.join(library::LIBRARY)),
            wakes_crate,
            can_observe,
        });
        Ok(Self { options, job, is_job_optional: !needs_library && !needs_calls, can_observe })
    }

    fn has_library(&self) -> bool {
        self.job.as_ref().is_some_and(|job| job.library.is_some())
    }

    /// The library sees why threads block, so the waits are its own if it is there.
    pub fn switches_for_library(&self, pid: u32) -> Option<io::Result<Switches>> {
        (self.options.waits && self.has_library()).then(|| Switches::of_process(pid))
    }

    /// What is left to take from outside, if the library `takes_samples` or not.
    pub fn observer(&self, pid: u32, takes_samples: bool) -> anyhow::Result<Option<Observer>> {
        let rate = self.options.sample_rate().filter(|_| !takes_samples);
        let waits = self.options.waits && !self.has_library();
        let is_wanted = self.can_observe && (rate.is_some() || waits);
        is_wanted.then(|| Ok(Observer::open(Process::open(pid)?, rate, waits)?)).transpose()
    }
}
