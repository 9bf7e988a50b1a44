//! The options, once Mono has parsed the methods that they name.

use std::ffi::CString;
use std::time::Duration;

use super::options::AotOptions;
use super::pattern::Pattern;
use super::receiver::{self, Receiver};

pub(super) const DEFAULT_OUTPUT: &str = "output.aotprofile";

pub(super) struct Settings {
    pub duration: Option<Duration>,
    pub write_at: Option<Pattern>,
    pub receiver: Option<Receiver>,
    pub verbose: bool,
}

impl Settings {
    pub(super) fn new(options: &AotOptions) -> Result<Self, String> {
        if options.send_to.is_some() {
            receiver::load().map_err(|why| format!("option `send-to-method`: {why}"))?;
        }
        let parse = |option, text: &Option<String>| {
            text.as_ref().map(|text| Pattern::parse(option, text)).transpose()
        };
        let argument = options.send_argument.as_deref().and_then(|text| CString::new(text).ok());
        Ok(Self {
            duration: options.duration,
            write_at: parse("write-at-method", &options.write_at)?,
            receiver: parse("send-to-method", &options.send_to)?
                .map(|pattern| Receiver { pattern, argument }),
            verbose: options.verbose,
        })
    }
}
