//! The public handle on a recording.

use std::fmt;
use std::path::{Path, PathBuf};

use ringtrace_trace::options::{OnFull, Options};
use ringtrace_trace::{Ending, Error, ErrorKind, Sink, Summary};

use super::{ambient, control, lifecycle};

/// With the feature `off`, a session does nothing. Each way into the runtime asks, so that the linker drops all of that.
const IS_OFF: bool = cfg!(ringtrace_off);

/// A running recording of the whole process. There is one at a time; it can be followed by another.
///
/// Dropping it, or leaving through `exit`, finishes it too, but only [`finish`](Self::finish) tells
/// how it went. Under `ringtrace record` the events go to that trace as well, and `record` decides
/// between `calls` and `counts`. A forked child is not part of the session.
#[derive(Debug)]
#[must_use = "the recording ends when the session is dropped"]
pub struct Session {
    /// The process that it is for; `None` once it is finished.
    pid: Option<u32>,
}

impl Session {
    /// Begins to describe a session. By default it writes timed calls to `trace.rtrace`, and loses none.
    pub fn builder() -> SessionBuilder {
        SessionBuilder { options: Ok(Options::default()), sinks: Vec::new() }
    }

    /// Starts a session with the options in the variable `RINGTRACE`, or the defaults if it is not set.
    pub fn from_env() -> Result<Self, Error> {
        let options = ambient::options_from_environment().map(Option::unwrap_or_default);
        SessionBuilder { options, sinks: Vec::new() }.start()
    }

    /// Starts a session only if the variable `RINGTRACE` is set and not empty. It is for a program that ships with its
    /// spans: until someone asks, nothing is recorded and no file is made.
    ///
    /// ```
    /// let _session = ringtrace::Session::from_env_if_set()?;
    /// # Ok::<(), ringtrace::Error>(())
    /// ```
    pub fn from_env_if_set() -> Result<Option<Self>, Error> {
        let is_set =
            crate::sys::process::trusted_variable(ambient::VARIABLE).is_some_and(|text| !text.is_empty());
        is_set.then(Self::from_env).transpose()
    }

    /// Switches the recording of calls on or off. A span that is open is still recorded whole.
    pub fn set_calls(&self, on: bool) {
        if !IS_OFF {
            control::set_calls(on);
        }
    }

    /// Switches the recording of allocations on or off.
    pub fn set_allocations(&self, on: bool) {
        if IS_OFF {
            return;
        }
        control::set_allocations(on);
        if on && self.pid.is_some() {
            note_unseen_heap();
        }
    }

    /// Replaces the filter by a list such as `include=app::*,exclude=*::hash`. An empty one lets
    /// everything through.
    pub fn set_filter(&self, patterns: &str) -> Result<(), Error> {
        ringtrace_trace::options::Filter::parse(patterns).map(|filter| {
            if !IS_OFF {
                control::set_filter(filter)
            }
        })
    }

    /// Returns once all that was recorded before the call has reached the file and the sinks.
    /// It is an error if one of them has failed.
    pub fn flush(&self) -> Result<(), Error> {
        if !IS_OFF && self.pid == Some(std::process::id()) { control::checked_flush() } else { Ok(()) }
    }

    /// Writes what the flight recorder holds to `path`, as an ordinary trace. Other threads go on.
    /// The session needs the option `flight=SIZE`.
    pub fn snapshot(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        if IS_OFF { Ok(()) } else { control::snapshot(Some(path.as_ref())).map(drop) }
    }

    /// Ends the recording, once everything is written.
    ///
    /// It is an error if an output failed, or if an `include` or `exclude` pattern matched nothing.
    pub fn finish(mut self) -> Result<Summary, Error> {
        self.stop()
    }

    fn stop(&mut self) -> Result<Summary, Error> {
        let is_ours = !IS_OFF && self.pid.take() == Some(std::process::id());
        let stopped = if !IS_OFF && is_ours { lifecycle::stop(Ending::Finished) } else { None };
        stopped.unwrap_or(Ok(Summary::default()))
    }
}

fn note_unseen_heap() {
    if !control::can_see_heap() {
        control::note(false, format!("In this recording, {}.", control::NO_ALLOCATOR));
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // An output's failure was printed when it happened.
        if let Some(error) = self.stop().err().filter(|error| error.kind() != ErrorKind::Io) {
            crate::sys::warn(error);
        }
    }
}

/// Describes a [`Session`]. A mistake in it is reported by [`start`](Self::start).
#[must_use = "nothing is recorded until `start` is called"]
pub struct SessionBuilder {
    options: Result<Options, Error>,
    sinks: Vec<Box<dyn Sink>>,
}

impl SessionBuilder {
    fn edit(mut self, edit: impl FnOnce(&mut Options) -> Result<(), Error>) -> Self {
        self.options = self.options.and_then(|mut options| edit(&mut options).map(|()| options));
        self
    }

    /// Writes the trace to this file; `%p` stands for the process id.
    pub fn output(self, path: impl Into<PathBuf>) -> Self {
        self.edit(|options| {
            options.output = Some(path.into());
            Ok(())
        })
    }

    /// Adds recording options, spelled as for `RINGTRACE`: `"counts,alloc,exclude=*::hash"`.
    pub fn options(self, list: &str) -> Self {
        self.edit(|options| options.apply(list))
    }

    /// Says what a thread does when its ring is full.
    pub fn on_full(self, policy: OnFull) -> Self {
        self.edit(|options| {
            options.on_full = Some(policy);
            Ok(())
        })
    }

    /// Gives the events to `sink`. A session with a sink writes a file only if it has an output.
    pub fn sink(mut self, sink: impl Sink + 'static) -> Self {
        self.sinks.push(Box::new(sink));
        self
    }

    /// Starts recording.
    pub fn start(self) -> Result<Session, Error> {
        let options = self.options?;
        options.check()?;
        if cfg!(all(ringtrace_unsupported, not(feature = "off"))) {
            return Err(Error::state("ringtrace records only on 64-bit Linux, macOS and Windows"));
        }
        if IS_OFF {
            return Ok(Session { pid: None });
        }
        let needs_linux = [
            ("waits", options.waits),
            ("port", options.port.is_some()),
            ("snapshot-signal", options.snapshot_signal.is_some()),
            ("sample", options.sample_hz.is_some()),
            ("patch", !options.patch.is_empty()),
        ];
        if let Some((name, _)) = needs_linux.iter().find(|(_, is_set)| *is_set && cfg!(ringtrace_portable)) {
            return Err(Error::option(format!("option `{name}` needs Linux")));
        }
        let mono_only = [("heapshot", options.heapshot.is_some()), ("args", !options.args.is_empty())];
        let needs_library = [("sample", options.sample_hz.is_some())];
        let refused = mono_only.iter().map(|item| (item, "is for Mono programs"));
        let mut refused = refused.chain(needs_library.iter().map(|item| (item, "needs `ringtrace record`")));
        if let Some(((name, _), why)) =
            refused.find(|((_, is_set), _)| *is_set && !ambient::is_under_record())
        {
            return Err(Error::option(format!("option `{name}` {why}")));
        }
        lifecycle::start(lifecycle::Starter::Session(&options), self.sinks)?;
        if options.records_allocations() {
            note_unseen_heap();
        }
        Ok(Session { pid: Some(std::process::id()) })
    }
}

impl fmt::Debug for SessionBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SessionBuilder")
            .field("options", &self.options)
            .field("sinks", &self.sinks.len())
            .finish()
    }
}
