//! The command server's port, which a child process may inherit while its parent holds it.

use ringtrace::unstable::control::listen;
use ringtrace::unstable::os::warn;

/// Whether child processes are given this port too.
pub fn is_inherited(port: u16) -> bool {
    let options = std::env::var_os("MONO_ENV_OPTIONS").unwrap_or_default();
    options.to_string_lossy().contains(&format!("port={port}"))
}

/// Serves commands, and gives the port; `None` if the program is to run without.
pub fn open(port: u16) -> Result<Option<u16>, String> {
    match listen(port) {
        Err(error) if is_inherited(port) => {
            warn(format_args!("{error}; this process takes no commands"));
            Ok(None)
        }
        listening => listening.map(Some).map_err(|error| error.to_string()),
    }
}
