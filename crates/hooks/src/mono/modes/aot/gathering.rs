//! The profile as it grows, and its file.

use std::io::{self, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};

use ringtrace::unstable::os::warn;
use ringtrace_mono_formats::aot::Collector;
use ringtrace_trace::{Batch, Catalog, Sink};

use super::settings::{DEFAULT_OUTPUT, Settings};
use crate::mono::modes::output::Output;

pub(super) struct Gathering {
    collector: Collector,
    /// Until the profile is in it.
    output: Option<Output>,
    /// Methods no longer count.
    is_closed: bool,
    is_written: bool,
}

/// Held across the write, so that the process cannot end in the middle of it.
static GATHERING: Mutex<Option<Gathering>> = Mutex::new(None);

fn lock() -> MutexGuard<'static, Option<Gathering>> {
    GATHERING.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Opens the output now, so that a bad one costs no run.
pub(super) fn open(spelling: Option<&str>) -> Result<(), String> {
    let output = spelling.map(Output::open).transpose()?;
    *lock() =
        Some(Gathering { collector: Collector::default(), output, is_closed: false, is_written: false });
    Ok(())
}

/// The profile of the events that have been drained.
pub(super) fn bytes() -> Vec<u8> {
    lock().as_ref().map(|gathering| gathering.collector.profile().to_bytes()).unwrap_or_default()
}

pub(super) fn is_open() -> bool {
    lock().as_ref().is_some_and(|gathering| !gathering.is_closed)
}

/// Ends the profile and writes it. Gives false if that was done before.
pub(super) fn close(settings: &Settings, occasion: &str) -> bool {
    lock().as_mut().is_some_and(|gathering| gathering.close(settings, Some(occasion)))
}

/// Writes a profile that is in no file yet to the default file.
pub(super) fn rescue() {
    lock().iter_mut().for_each(Gathering::rescue);
}

impl Gathering {
    fn close(&mut self, settings: &Settings, occasion: Option<&str>) -> bool {
        if std::mem::replace(&mut self.is_closed, true) {
            return false;
        }
        if settings.verbose {
            self.explain();
        }
        self.write(occasion.or(settings.verbose.then_some("at exit")));
        true
    }

    fn rescue(&mut self) {
        if !self.is_written {
            self.output = Output::open(DEFAULT_OUTPUT).map_err(warn).ok();
            self.write(Some("instead"));
        }
    }

    fn write(&mut self, occasion: Option<&str>) {
        let Some(mut output) = self.output.take() else { return };
        let name = std::mem::take(&mut output.name);
        let profile = self.collector.profile();
        let result = output.write_all(&profile.to_bytes());
        output.close();
        self.is_written = true;
        match (result, occasion) {
            (Err(error), _) => warn(format_args!("aot: cannot write to `{name}`: {error}")),
            (Ok(()), Some(occasion)) => {
                warn(format_args!("aot: wrote {} methods to `{name}` {occasion}", profile.methods().len()));
            }
            (Ok(()), None) => {}
        }
    }

    fn explain(&self) {
        let profile = self.collector.profile();
        for method in profile.methods() {
            warn(format_args!(
                "aot: listed [{}] {}",
                profile.image_of(method).name,
                profile.method_name(method)
            ));
        }
        self.collector.left_out().for_each(|(name, why)| warn(format_args!("aot: left out {name}: {why}")));
        self.collector.omissions().iter().for_each(|sentence| warn(format_args!("aot: {sentence}")));
    }
}

/// Feeds the profile from the drain, and writes it however the process ends.
pub(super) struct Feed(pub &'static Settings);

impl Sink for Feed {
    fn events(&mut self, catalog: &Catalog, batch: &Batch) -> io::Result<()> {
        match lock().as_mut() {
            Some(gathering) if !gathering.is_closed => gathering.collector.events(catalog, batch),
            _ => Ok(()),
        }
    }

    fn finish(&mut self, _: &Catalog) -> io::Result<()> {
        let mut gathering = lock();
        let Some(gathering) = gathering.as_mut() else { return Ok(()) };
        let was_open = gathering.close(self.0, None);
        if let Some(pattern) = self.0.write_at.as_ref().filter(|_| was_open) {
            warn(format_args!(
                "aot: `write-at-method={}` matched no method; the profile is of the whole run",
                pattern.text
            ));
        }
        if let Some(receiver) = self.0.receiver.as_ref().filter(|_| was_open) {
            warn(format_args!(
                "aot: the program ended before `{}` could take the profile",
                receiver.pattern.text
            ));
            gathering.rescue();
        }
        Ok(())
    }
}
