//! `cargo ringtrace`, which is the hidden command `cargo` of the `ringtrace` beside it.

use std::process::{Command, ExitCode};

fn main() -> ExitCode {
    // Cargo repeats the command's name.
    let mut arguments = std::env::args_os().skip(1).peekable();
    arguments.next_if(|first| first == "ringtrace");
    let program = std::env::current_exe().unwrap_or_default().with_file_name("ringtrace");
    let error = std::os::unix::process::CommandExt::exec(Command::new(&program).arg("cargo").args(arguments));
    eprintln!("error: cannot run {}: {error}", program.display());
    ExitCode::from(2)
}
