//! `ringtrace export`, and `ringtrace view`, which shows the same page.

mod browser;
mod counted;
mod manners;
mod page;
mod programs;
mod protobuf;
mod server;
mod shop;
mod stacks;
mod tracks;
mod viewer;

use std::fs;

use crate::support::{Outcome, Scratch};

/// Exports `shop.rtrace` to the file `out`.
#[track_caller]
fn export(scratch: &Scratch, format: &str, flags: &[&str]) -> Outcome {
    scratch.ringtrace(["export", "shop.rtrace", "--format", format, "-o", "out"].iter().chain(flags))
}

#[track_caller]
fn exported(scratch: &Scratch, format: &str, flags: &[&str]) -> Vec<u8> {
    export(scratch, format, flags).ok();
    fs::read(scratch.path("out")).unwrap()
}

#[track_caller]
fn exported_text(scratch: &Scratch, format: &str, flags: &[&str]) -> String {
    String::from_utf8(exported(scratch, format, flags)).unwrap()
}
