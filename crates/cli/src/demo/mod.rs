//! `ringtrace demo`.

mod search;

use std::path::PathBuf;
use std::process::ExitCode;
use std::{fs, io};

use anyhow::{Context, Result};
use ringtrace::Session;
use ringtrace_analysis::{Config, TextOptions, write_text};

use crate::{export, input, report};

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  ringtrace demo\n  ringtrace demo -o demo")]
pub struct Args {
    /// Put demo.rtrace and demo.html in this folder, instead of a new temporary one
    #[arg(short, long, value_name = "FOLDER")]
    output: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let folder = match args.output {
        Some(folder) => {
            fs::create_dir_all(&folder).with_context(|| format!("cannot make {}", folder.display()))?;
            std::path::absolute(folder)?
        }
        None => {
            let folder = tempfile::Builder::new().prefix("ringtrace-demo-").tempdir();
            folder.context("cannot make a temporary folder; name one with -o")?.keep()
        }
    };
    let (trace, page) = (folder.join("demo.rtrace"), folder.join("demo.html"));

    let session = Session::builder().output(&trace).start()?;
    search::serve();
    session.finish()?;
    export::write_html(&trace, &page)?;

    let config = Config { slowest: 3, ..Config::default() };
    let (report, _) = input::Options::default().report(std::slice::from_ref(&trace), config)?;
    let out: &mut dyn io::Write = &mut io::stdout().lock();
    write_text(out, &report, &TextOptions { rows: 8, mentions_flags: false, ..report::text_options() })?;

    let quoted = shlex::try_quote(&trace.to_string_lossy())?.into_owned();
    writeln!(
        out,
        "\nThat was a small search service with one slow request, number {}.",
        search::SLOW_REQUEST
    )?;
    writeln!(out, "Look closer:       ringtrace report {quoted} --min-duration 50ms")?;
    writeln!(out, "Explore it:        ringtrace view {quoted}")?;
    writeln!(out, "Trace your own:    ringtrace record -- PROGRAM")?;
    writeln!(out, "Open in a browser: {}", page.display())?;
    Ok(ExitCode::SUCCESS)
}
