//! Where the log goes.

use std::io;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use ringtrace::unstable::os::warn;
use ringtrace_mono_formats::mlpd::{Writer, WriterOptions};
use ringtrace_trace::{Batch, Catalog, ProcessId, Sink};

use super::options::LogOptions;
use crate::mono::modes::output::{self, Output};
use crate::mono::sources::stacks;

const REPORTER: &str = "mprof-report";

// Relaxed: settings that publish no data. The program can change them while it runs.
pub(super) static CALL_DEPTH: AtomicU32 = AtomicU32::new(0);
pub(super) static MAX_FRAMES: AtomicU32 = AtomicU32::new(0);
/// Readers of MLPD rebuild stacks from the calls, where there are calls.
pub(super) static OMITS_STACKS: AtomicBool = AtomicBool::new(false);

pub(super) fn set_max_frames(frames: u32) {
    MAX_FRAMES.store(frames, Ordering::Relaxed);
    stacks::record_innermost(if OMITS_STACKS.load(Ordering::Relaxed) { 0 } else { frames as usize });
}

/// The output as `Output::open` takes it.
pub(super) fn spelling(options: &LogOptions) -> Result<String, String> {
    // A `-` in front once allowed overwriting.
    let output = options.output.as_deref().map(|output| expand(output.strip_prefix('-').unwrap_or(output)));
    if output.as_deref().is_some_and(is_rtrace) && (options.zip || options.report) {
        return Err("options `zip` and `report` are for MLPD, but the output is an .rtrace file".into());
    }
    if !options.report {
        return Ok(output.unwrap_or_else(|| "output.mlpd".into()));
    }
    let path = std::env::var_os("PATH").unwrap_or_default();
    if !std::env::split_paths(&path).any(|folder| folder.join(REPORTER).is_file()) {
        return Err(format!("option `report`: there is no `{REPORTER}` in PATH; it comes with Mono's tools"));
    }
    Ok(match output {
        None => format!("|{REPORTER} -"),
        Some(command) if command.starts_with('|') => format!("|{REPORTER} - {command}"),
        Some(descriptor) if descriptor.starts_with('#') => {
            Output::open(&descriptor)?;
            format!("|{REPORTER} - >>/dev/fd/{}", &descriptor[1..])
        }
        Some(file) => {
            Output::open(&file)?;
            format!("|{REPORTER} --out='{}' -", output::file_name(&file).replace('\'', r"'\''"))
        }
    })
}

pub(super) fn is_rtrace(spelling: &str) -> bool {
    spelling.ends_with(".rtrace") && !spelling.starts_with(['|', '#'])
}

/// Fills in `%p`, `%t` and `%%`.
fn expand(pattern: &str) -> String {
    // SAFETY: all zeros is a valid `tm`, and both pointers are to locals.
    let now = unsafe {
        let (seconds, mut now) = (libc::time(std::ptr::null_mut()), std::mem::zeroed::<libc::tm>());
        libc::gmtime_r(&raw const seconds, &raw mut now);
        now
    };
    let (year, month) = (now.tm_year + 1900, now.tm_mon + 1);
    let time =
        format!("{year}{month:02}{:02}{:02}{:02}{:02}", now.tm_mday, now.tm_hour, now.tm_min, now.tm_sec);
    let pid = std::process::id().to_string();
    let pieces: Vec<_> =
        pattern.split("%%").map(|piece| piece.replace("%p", &pid).replace("%t", &time)).collect();
    pieces.join("%")
}

/// The MLPD writer, kept up with the limits.
pub(super) struct Log(Writer<Output>);

impl Log {
    pub(super) fn open(spelling: &str, options: WriterOptions) -> Result<Self, String> {
        Ok(Self(Writer::new(Output::open(spelling)?, options)))
    }
}

impl Sink for Log {
    fn events(&mut self, catalog: &Catalog, batch: &Batch) -> io::Result<()> {
        self.0.set_limits(Some(CALL_DEPTH.load(Ordering::Relaxed)), Some(MAX_FRAMES.load(Ordering::Relaxed)));
        self.0.events(catalog, batch)
    }

    fn watermark(&mut self, catalog: &Catalog, process: ProcessId, time_ns: u64) -> io::Result<()> {
        self.0.watermark(catalog, process, time_ns)
    }

    fn finish(&mut self, catalog: &Catalog) -> io::Result<()> {
        self.0.finish(catalog)?;
        self.0.omissions().into_iter().for_each(warn);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_process_and_the_time_are_filled_in() {
        assert_eq!(expand("a.%p.%%p.%x"), format!("a.{}.%p.%x", std::process::id()));
        let time = expand("%t");
        assert!(time.len() == "YYYYMMDDhhmmss".len() && time.parse::<u64>().is_ok(), "{time}");
    }

    #[test]
    fn only_a_file_can_be_an_rtrace() {
        let spelled = |text| spelling(&LogOptions::parse(text).unwrap()).unwrap();
        assert_eq!([spelled(""), spelled("output=-old.mlpd")], ["output.mlpd", "old.mlpd"]);
        assert_eq!(
            ["a.rtrace", "+a.rtrace", "|cat >a.rtrace", "a.mlpd"].map(is_rtrace),
            [true, true, false, false]
        );
    }
}
