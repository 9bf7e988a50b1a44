//! On other systems, stands in for the commands that record other programs, so that they say why they do not work.

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::{Result, bail};

/// This needs Linux.
#[derive(clap::Parser)]
#[command(disable_help_flag = true)]
pub struct Anything {
    #[arg(hide = true, trailing_var_arg = true, allow_hyphen_values = true)]
    words: Vec<OsString>,
}

pub fn refuse() -> Result<ExitCode> {
    bail!(
        "recording another program needs Linux. Here a Rust program records itself, with `ringtrace::Session`, \
         and `report`, `view`, `export` and `diff` read any trace"
    )
}

pub mod record {
    pub use super::{Anything as Args, refuse as run_visitor};

    pub fn run(_: Args) -> anyhow::Result<std::process::ExitCode> {
        super::refuse()
    }
}

pub use record as bench;

pub mod cargo {
    pub use super::Anything as Command;
    pub use super::record::run;
}

pub mod library {
    pub use super::refuse as print_folder;
}
