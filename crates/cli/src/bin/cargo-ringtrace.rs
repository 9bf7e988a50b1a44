//! `cargo ringtrace`, which is the hidden command `cargo` of the `ringtrace` beside it.

use std::process::{Command, ExitCode};

fn main() -> ExitCode {
    // Cargo repeats the command's name.
    let mut arguments = std::env::args_os().skip(1).peekable();
    arguments.next_if(|first| first == "ringtrace");
    let program = std::env::current_exe().unwrap_or_default().with_file_name("ringtrace");
    let mut command = Command::new(&program);
    command.arg("cargo").args(arguments);
    #[cfg(unix)]
    let error = std::os::unix::process::CommandExt::exec(&mut command);
    #[cfg(not(unix))]
    let error = match command.status() {
        Ok(status) => return ExitCode::from(status.code().unwrap_or(2) as u8),
        Err(error) => error,
    };
    eprintln!("error: cannot run {}: {error}", program.display());
    ExitCode::from(2)
}
