//! What standard output can show.

use std::env;
use std::io::{self, IsTerminal};

/// Whether standard output is a terminal whose user wants colours.
pub fn wants_color() -> bool {
    let is_refused = env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
    let is_dumb = env::var_os("TERM").is_some_and(|term| term == "dumb");
    io::stdout().is_terminal() && !is_refused && !is_dumb
}

/// The columns of standard output, if it is a terminal that knows them.
#[cfg(unix)]
pub fn terminal_width() -> Option<usize> {
    let mut size = libc::winsize { ws_row: 0, ws_col: 0, ws_xpixel: 0, ws_ypixel: 0 };
    // SAFETY: this request writes one `winsize`, and nothing else.
    let status = unsafe { libc::ioctl(libc::STDOUT_FILENO, libc::TIOCGWINSZ, &raw mut size) };
    (status == 0 && size.ws_col > 0).then_some(size.ws_col.into())
}

#[cfg(not(unix))]
pub fn terminal_width() -> Option<usize> {
    io::stdout()
        .is_terminal()
        .then(ratatui::crossterm::terminal::size)?
        .ok()
        .map(|(columns, _)| columns.into())
}
