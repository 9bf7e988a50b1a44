//! Messages on standard error.

use std::fmt::Display;
use std::io::{self, Write};

/// Prints a message. Control characters, which may come from a trace, are spelled out.
fn say(prefix: &str, message: impl Display) {
    let mut line = format!("ringtrace: {prefix}");
    for c in message.to_string().chars() {
        if c.is_control() && c != '\n' {
            line.extend(c.escape_default());
        } else {
            line.push(c);
        }
    }
    line.push('\n');
    // There is nowhere to report a failure of standard error.
    let _ = io::stderr().write_all(line.as_bytes());
}

pub fn error(message: impl Display) {
    say("error: ", message);
}

pub fn warning(message: impl Display) {
    say("warning: ", message);
}

pub fn note(message: impl Display) {
    say("", message);
}

/// Whether the reader of our output went away, as `head` does.
pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.chain().any(|cause| {
        let kind = cause.downcast_ref::<io::Error>().map(io::Error::kind);
        let json_kind = cause.downcast_ref().and_then(serde_json::Error::io_error_kind);
        kind.or(json_kind) == Some(io::ErrorKind::BrokenPipe)
    })
}
