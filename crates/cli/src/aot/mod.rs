//! `ringtrace aot`.

mod files;
mod filter;
mod pull;
mod show;

use std::path::PathBuf;
use std::process::ExitCode;

use ringtrace_mono_formats::aot::Builder;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  ringtrace aot show output.aotprofile
  ringtrace aot merge first.aotprofile second.aotprofile -o all.aotprofile
  ringtrace aot filter all.aotprofile --image 'MyApp*' --first 500 -o startup.aotprofile
  ringtrace aot pull 9999 -o running.aotprofile")]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the images and methods of a profile
    Show(show::Args),
    /// Join profiles, keeping each method once
    Merge(MergeArgs),
    /// Keep some of a profile's methods
    Filter(filter::Args),
    /// Fetch the profile of a running program
    Pull(pull::Args),
}

#[derive(clap::Args)]
struct MergeArgs {
    /// The profiles; methods keep the order in which they first appear
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    output: files::Output,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    match args.command {
        Command::Show(args) => show::run(&args),
        Command::Merge(args) => merge(&args),
        Command::Filter(args) => filter::run(&args),
        Command::Pull(args) => pull::run(&args),
    }?;
    Ok(ExitCode::SUCCESS)
}

fn merge(args: &MergeArgs) -> anyhow::Result<()> {
    let mut merged = Builder::default();
    for path in &args.files {
        merged.add_all(&files::read(path)?);
    }
    args.output.write(merged.profile())
}
