//! Only on x86-64 can a thread be borrowed.

use std::io::{BufRead, Write};

use crate::Message;

/// Refuses.
pub fn visit(_: impl BufRead, mut output: impl Write) {
    Message::Refused("only on x86-64 can ringtrace be loaded into a running process".into())
        .send(&mut output);
}
