//! The options of Mono's AOT profiler.

use std::time::Duration;

use ringtrace_trace::options::{Vocabulary, parse_duration};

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

const VOCABULARY: Vocabulary<'_, AotOptions> = Vocabulary::new(&[
    ("output", |to, given| given.needed("app.aotprofile").map(|file| to.output = Some(file.into()))),
    ("duration", |to, given| parse_seconds(given.needed("10")?).map(|time| to.duration = Some(time))),
    ("write-at-method", |to, given| given.needed("App:OnReady").map(|name| to.write_at = Some(name.into()))),
    ("send-to-method", |to, given| given.needed("App:Upload").map(|name| to.send_to = Some(name.into()))),
    ("send-to-arg", |to, given| {
        to.send_argument = Some(given.value.unwrap_or_default().into());
        Ok(())
    }),
    ("port", |to, given| parse_port(given.needed("9999")?).map(|port| to.port = Some(port))),
    ("verbose", |to, given| given.flag().map(|is_on| to.verbose = is_on)),
    ("help", |to, given| given.flag().map(|is_on| to.help = is_on)),
]);

impl AotOptions {
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let mut options = Self::default();
        VOCABULARY.apply(&mut options, text).map_err(|error| error.to_string())?;
        if options.send_argument.is_some() && options.send_to.is_none() {
            return Err("option `send-to-arg`: needs `send-to-method`".into());
        }
        Ok(options)
    }
}

fn parse_port(text: &str) -> Result<u16, String> {
    text.parse().map_err(|_| format!("`{text}` is no port from 0 to 65535"))
}

/// A bare number is seconds.
fn parse_seconds(text: &str) -> Result<Duration, String> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds.map_or_else(|| parse_duration(text), Ok)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_is_in_seconds_unless_it_has_a_unit() {
        for text in ["duration=1.5", "duration=1500ms"] {
            assert_eq!(AotOptions::parse(text).unwrap().duration, Some(Duration::from_millis(1500)));
        }
    }

    #[test]
    fn a_method_keeps_its_quoted_commas() {
        let options = AotOptions::parse("send-to-method='A:B (byte&,int,string)',send-to-arg=").unwrap();
        assert_eq!(options.send_to.as_deref(), Some("A:B (byte&,int,string)"));
        assert_eq!(options.send_argument.as_deref(), Some(""));
    }

    #[test]
    fn mistakes_name_their_option() {
        for (text, complaint) in [
            ("duration=-1", "option `duration`: `-1`"),
            ("send-to-arg=x", "needs `send-to-method`"),
            ("port=65536", "option `port`: `65536`"),
            ("verbos", "the nearest is `verbose`"),
        ] {
            let error = AotOptions::parse(text).err().unwrap();
            assert!(error.contains(complaint), "{text}: {error}");
        }
    }
}
