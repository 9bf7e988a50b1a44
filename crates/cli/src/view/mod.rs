//! `ringtrace view`.

mod answers;
mod listing;
mod opened;
mod server;
mod sidecar;
mod trace_file;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use self::opened::Opened;
use self::server::Server;
use crate::{input, terminal};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  ringtrace view trace.rtrace
  ringtrace view trace.rtrace --port 8080 --no-open     # on a server; then: ssh -L 8080:127.0.0.1:8080 HOST")]
pub struct Args {
    /// A trace (.rtrace or .mlpd), which may still be growing
    #[arg(value_name = "FILE")]
    file: PathBuf,
    /// Listen on this port of 127.0.0.1 [default: a free one]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    /// Only print the URL
    #[arg(long)]
    no_open: bool,
    #[command(flatten)]
    frames: input::Frames,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let server = Server::bind(args.port.unwrap_or(0))?;
    let opened = Opened::open(&args.file, args.frames)?;
    let url = server.url();
    writeln!(io::stdout(), "{url}")?;
    terminal::note(format_args!("serving {}; press Ctrl-C to stop", args.file.display()));
    if !args.no_open {
        // Some browsers do not return until they are closed.
        std::thread::spawn(move || {
            if open::that(&url).is_err() {
                terminal::note("found no browser to start; open the URL yourself");
            }
        });
    }
    server.serve(opened)
}
