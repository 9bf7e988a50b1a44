//! `--profile=ringtrace:OPTIONS`: ringtrace's own options and file format.

use std::sync::atomic::{AtomicBool, Ordering};

use ringtrace::unstable::os::DEFAULT_OUTPUT;
use ringtrace_trace::options::{Options, split_options, unknown_option};

use super::{port, recording};
use crate::mono::common::events::Events;
use crate::mono::common::lines;

/// `modes` are the names of the other modes, one of which a mistyped first word may have meant.
pub fn init(text: &str, modes: &[&str]) -> Result<(), String> {
    let options = parse(text, modes)?;
    let has_stacks = |options: &Options| options.records_allocations() || options.sample_hz.is_some();
    lines::turn_on(has_stacks(&options) || recording::INHERITED.as_ref().is_some_and(has_stacks));
    recording::start(Events::STANDARD | Events::JIT, options, Vec::new())
}

fn parse(text: &str, modes: &[&str]) -> Result<Options, String> {
    if let Some((first, None)) = split_options(text).map_err(|error| error.to_string())?.first() {
        let valid: Vec<_> = [modes, &Options::VOCABULARY.names()].concat();
        if !valid.contains(&first.as_str()) {
            return Err(unknown_option(first, &valid).to_string());
        }
    }
    let mut options = Options::parse(text).map_err(|error| error.to_string())?;
    // What `record`, `RINGTRACE` or an earlier init asks for takes the place of the defaults.
    static IS_FIRST: AtomicBool = AtomicBool::new(true);
    // Relaxed: inits run one after another, on one thread.
    options.has_other_events = !IS_FIRST.swap(false, Ordering::Relaxed) || recording::INHERITED.is_some();
    if !options.has_other_events {
        options.output.get_or_insert_with(|| DEFAULT_OUTPUT.into());
    }
    if let Some(asked) = options.port.filter(|&asked| port::is_inherited(asked)) {
        options.port = port::open(asked)?.and(options.port);
    }
    Ok(options)
}
