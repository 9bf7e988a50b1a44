//! The `ringtrace` program: arguments, launching and rendering.

mod aot;
#[cfg(target_os = "linux")]
mod bench;
#[cfg(target_os = "linux")]
mod cargo;
#[cfg(target_os = "linux")]
mod collector;
mod ctl;
mod demo;
mod diff;
mod export;
mod input;
#[cfg(target_os = "linux")]
mod library;
#[cfg(not(target_os = "linux"))]
mod linux_only;
mod manual;
mod output;
#[cfg(target_os = "linux")]
mod record;
mod replay;
mod report;
mod terminal;
mod top;
mod view;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

#[cfg(not(target_os = "linux"))]
use self::linux_only::{bench, cargo, library, record};

/// The status for bad usage or unreadable input.
const BAD_INPUT: u8 = 2;

/// Record every call and allocation of a Rust, C, C++ or Mono program, and read the result.
#[derive(Parser)]
#[command(
    name = "ringtrace",
    version,
    after_help = "\
Examples:
  ringtrace demo
  ringtrace record -- mono app.exe
  ringtrace report trace.rtrace"
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
#[allow(clippy::large_enum_variant, reason = "there is only ever one")]
enum Command {
    /// Trace a built-in threaded workload and show the report
    Demo(demo::Args),
    /// Run a program and record it, with every process that it starts; or record one that is running
    Record(record::Args),
    /// Show what a trace holds
    Report(report::Args),
    /// Print the calls in order, with their durations, values and waits
    Replay(replay::Args),
    /// Watch a running process or a growing trace, in a live table
    Top(top::Args),
    /// Explore a trace in your browser, down to single calls
    View(view::Args),
    /// Convert a trace for a browser, a viewer or a database
    Export(export::Args),
    /// Compare two traces, and fail on a regression
    Diff(diff::Args),
    /// Run two builds in turn, and say which methods got slower
    Bench(bench::Args),
    /// Work with Mono's .aotprofile files
    Aot(aot::Args),
    /// Send a command to a running program
    Ctl(ctl::Args),
    /// Print the folder that holds the shared library and its header
    LibDir,
    /// Print completions for a shell
    Completions(manual::CompletionArgs),
    /// Print the manual page
    #[command(hide = true)]
    Manual,
    /// The helper of `record --pid`
    #[command(hide = true)]
    Visit,
}

fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Demo(args) => demo::run(args),
        Command::Record(args) => record::run(args),
        Command::Report(args) => report::run(args),
        Command::Replay(args) => replay::run(args),
        Command::Top(args) => top::run(args),
        Command::View(args) => view::run(args),
        Command::Export(args) => export::run(args),
        Command::Diff(args) => diff::run(args),
        Command::Bench(args) => bench::run(args),
        Command::Aot(args) => aot::run(args),
        Command::Ctl(args) => ctl::run(args),
        Command::LibDir => library::print_folder(),
        Command::Completions(args) => manual::print_completions(args),
        Command::Manual => manual::print_page(),
        Command::Visit => record::run_visitor(),
    }
}

fn main() -> ExitCode {
    let mut arguments = std::env::args_os().skip(1).peekable();
    let result = match arguments.peek() {
        Some(first) if first == "cargo" => cargo::run(cargo::Command::parse_from(arguments)),
        _ => run(Cli::parse().command),
    };
    result.unwrap_or_else(|error| {
        if terminal::is_closed_pipe(&error) {
            return ExitCode::SUCCESS;
        }
        terminal::error(format_args!("{error:#}"));
        ExitCode::from(BAD_INPUT)
    })
}
