//! `--profile=ringtrace:coverage`: how often each statement ran.

mod collect;
mod data;
mod filter;
mod lcov;
mod metadata;
mod summary;
#[cfg(test)]
mod tests;
mod xml;

use std::io::{self, BufWriter, Write};
use std::sync::{Mutex, PoisonError};

use ringtrace::unstable::os::warn;
use ringtrace_trace::options::Vocabulary;

use self::data::Assembly;
use self::filter::ClassFilter;
use super::output::{Output, STANDARD_OUTPUT, exit_after_help};
use crate::mono::api::{attached, precompiled};
use crate::mono::common::shutdown::{self, Ending};

const HELP: &str = "\
Usage: mono --profile=ringtrace:coverage[,OPTION...] PROGRAM.exe
  output=FILE          where the XML goes; coverage.xml by default
  lcov=FILE            also write LCOV
  summary[=FILE]       also write a summary, to standard output by default
  covfilter-file=FILE  lines of +TEXT and -TEXT, matched against [assembly]Class; repeatable
An output may also be +FILE (adds the process id), #DESCRIPTOR or |COMMAND.";

type Format = fn(&mut dyn Write, &[Assembly]) -> io::Result<()>;

struct Report {
    format: Format,
    spelling: String,
    output: Output,
}

/// The process that is to write them, and what.
static REPORTS: Mutex<Option<(u32, Vec<Report>)>> = Mutex::new(None);

#[derive(Default)]
struct CoverageOptions {
    xml: Option<String>,
    lcov: Option<String>,
    summary: Option<String>,
    filter_files: Vec<String>,
}

const VOCABULARY: Vocabulary<'_, CoverageOptions> = Vocabulary::new(&[
    ("output", |to, given| given.needed("FILE").map(|file| to.xml = Some(file.into()))),
    ("lcov", |to, given| given.needed("FILE").map(|file| to.lcov = Some(file.into()))),
    ("summary", |to, given| {
        to.summary = Some(given.needed("FILE").unwrap_or(STANDARD_OUTPUT).into());
        Ok(())
    }),
    ("covfilter-file", |to, given| given.needed("FILE").map(|file| to.filter_files.push(file.into()))),
    ("help", |_, _| exit_after_help(HELP)),
]);

impl CoverageOptions {
    fn parse(text: &str) -> Result<Self, String> {
        let mut options = Self { xml: Some("coverage.xml".into()), ..Self::default() };
        VOCABULARY.apply(&mut options, text).map_err(|error| error.to_string())?;
        Ok(options)
    }
}

pub fn init(text: &str) -> Result<(), String> {
    let CoverageOptions { xml, lcov, summary, filter_files } = CoverageOptions::parse(text)?;
    let mut filter = ClassFilter::default();
    filter_files.iter().try_for_each(|file| filter.read(file))?;

    let mut slot = REPORTS.lock().unwrap_or_else(PoisonError::into_inner);
    if slot.is_some() {
        return Err("`coverage` is named twice; give all its options in one `--profile`".into());
    }
    attached::load()?;
    collect::start(filter)?;
    // Precompiled code has no counters.
    precompiled::turn_off();
    let formats: [(Format, _); 3] = [(xml::write, xml), (lcov::write, lcov), (summary::write, summary)];
    let mut reports = Vec::new();
    for (format, spelling) in formats {
        if let Some(spelling) = spelling {
            reports.push(Report { format, output: Output::open(&spelling)?, spelling });
        }
    }
    *slot = Some((std::process::id(), reports));
    shutdown::before_finish(finish);
    Ok(())
}

fn finish(ending: Ending) {
    let Some((owner, reports)) = REPORTS.lock().unwrap_or_else(PoisonError::into_inner).take() else {
        return;
    };
    if owner != std::process::id() {
        // A forked child must neither write its parent's files nor wait for its commands.
        return std::mem::forget(reports);
    }
    // Only Mono can read the counters. It is still running at an abrupt end, and takes its own locks.
    let assemblies = match ending {
        Ending::Orderly => Some(collect::finish()),
        Ending::Abrupt => attached::in_runtime(|| {
            collect::list_all_images();
            collect::finish()
        }),
    };
    let Some(assemblies) = assemblies else { return warn("coverage: the counters could not be read") };
    for Report { format, spelling, output } in reports {
        let mut output = BufWriter::new(output);
        if let Err(error) = format(&mut output, &assemblies).and_then(|()| output.flush()) {
            warn(format_args!("coverage: cannot write to `{spelling}`: {error}"));
        }
    }
}
