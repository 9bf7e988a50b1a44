//! Shell completions and the manual page.

use std::io::{self, Write};
use std::process::ExitCode;

use clap::CommandFactory;

use crate::Cli;

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  ringtrace completions bash > ~/.local/share/bash-completion/completions/ringtrace"
)]
pub struct CompletionArgs {
    shell: clap_complete::Shell,
}

pub fn print_completions(args: CompletionArgs) -> anyhow::Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "ringtrace", &mut script);
    io::stdout().write_all(&script)?;
    Ok(ExitCode::SUCCESS)
}

/// Prints one page, with a section for each command.
pub fn print_page() -> anyhow::Result<ExitCode> {
    let (program, mut out) = (Cli::command(), io::stdout().lock());
    let page = clap_mangen::Man::new(program.clone());
    page.render_title(&mut out)?;
    page.render_name_section(&mut out)?;
    page.render_synopsis_section(&mut out)?;
    for command in program.get_subcommands().filter(|command| !command.is_hide_set()) {
        writeln!(out, ".SH \"RINGTRACE {}\"\n.nf", command.get_name().to_uppercase())?;
        let mut command = command.clone().bin_name(format!("ringtrace {}", command.get_name()));
        for line in command.render_help().to_string().lines() {
            writeln!(out, "\\&{}", line.replace('\\', "\\e").replace('-', "\\-"))?;
        }
        writeln!(out, ".fi")?;
    }
    Ok(ExitCode::SUCCESS)
}
