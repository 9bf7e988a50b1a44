//! The options of Mono's AOT profiler.

use std::time::Duration;

use ringtrace_trace::options::{parse_duration, split_options, unknown_option};

pub(super) const HELP: &str = "\
Usage: mono --profile=ringtrace:aot[,OPTION...] PROGRAM

Lists the methods that PROGRAM uses, for `mono --aot=profile=FILE`.

  output=FILE             where the profile goes; output.aotprofile by default.
                          +FILE adds the pid, |COMMAND is a pipe, #N a descriptor
  duration=SECONDS        stop and write the profile after this long
  write-at-method=METHOD  stop and write it when Type:Method is first used
  send-to-method=METHOD   give it to a static Type:Method (ref byte, int, string)
  send-to-arg=TEXT        the string for that method
  port=N                  take `save` and `quit` on 127.0.0.1; 0 picks a free port
  verbose                 list the methods, and those that a profile cannot name
  help                    print this
";

const NAMES: &[&str] =
    &["output", "duration", "write-at-method", "send-to-method", "send-to-arg", "port", "verbose", "help"];

#[derive(Default)]
pub(super) struct AotOptions {
    pub output: Option<String>,
    pub duration: Option<Duration>,
    pub write_at: Option<String>,
    pub send_to: Option<String>,
    pub send_argument: Option<String>,
    pub port: Option<u16>,
    pub verbose: bool,
    pub help: bool,
}

impl AotOptions {
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let mut options = Self::default();
        for (name, value) in split_options(text).map_err(|error| error.to_string())? {
            if !NAMES.contains(&name.as_str()) {
                return Err(unknown_option(&name, NAMES).to_string());
            }
            options.set(&name, value).map_err(|why| format!("option `{name}`: {why}"))?;
        }
        if options.send_argument.is_some() && options.send_to.is_none() {
            return Err("option `send-to-arg`: needs `send-to-method`".into());
        }
        Ok(options)
    }

    fn set(&mut self, name: &str, value: Option<String>) -> Result<(), String> {
        let needed = |example: &str| {
            let value = value.clone().filter(|value| !value.is_empty());
            value.ok_or_else(|| format!("needs a value, as in `{name}={example}`"))
        };
        let flag =
            || value.as_ref().map_or(Ok(true), |value| Err(format!("takes no value, but has `{value}`")));
        match name {
            "output" => self.output = Some(needed("app.aotprofile")?),
            "duration" => self.duration = Some(parse_seconds(&needed("10")?)?),
            "write-at-method" => self.write_at = Some(needed("App:OnReady")?),
            "send-to-method" => self.send_to = Some(needed("App:Upload")?),
            "send-to-arg" => self.send_argument = Some(value.unwrap_or_default()),
            "port" => {
                let port = needed("9999")?;
                self.port = Some(port.parse().map_err(|_| format!("`{port}` is no port from 0 to 65535"))?);
            }
            "verbose" => self.verbose = flag()?,
            _ => self.help = flag()?,
        }
        Ok(())
    }
}

/// A bare number is seconds.
fn parse_seconds(text: &str) -> Result<Duration, String> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds.map_or_else(|| parse_duration(text), Ok)
}
