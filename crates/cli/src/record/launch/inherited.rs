//! What `record` was started with, and the program must be started with too.

use std::sync::OnceLock;

use super::signals;

/// Rust's runtime changes these before `main`.
struct Inherited {
    ignores_sigpipe: bool,
    /// For each standard stream. The runtime opens `/dev/null` in the place of a closed one.
    is_closed: [bool; 3],
}

static INHERITED: OnceLock<Inherited> = OnceLock::new();

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = {
    extern "C" fn note() {
        // SAFETY: asking for a descriptor's flags changes nothing.
        let is_closed = [0, 1, 2].map(|descriptor| unsafe { libc::fcntl(descriptor, libc::F_GETFD) } == -1);
        _ = INHERITED.set(Inherited { ignores_sigpipe: signals::is_ignored(libc::SIGPIPE), is_closed });
    }
    note
};

/// Puts it back. It is for the program's new process, just before `exec`.
pub fn restore() {
    let Some(inherited) = INHERITED.get() else { return };
    signals::set_ignored(libc::SIGPIPE, inherited.ignores_sigpipe);
    for (descriptor, _) in (0..).zip(inherited.is_closed).filter(|&(_, is_closed)| is_closed) {
        // SAFETY: nothing in this process uses the stream any more.
        unsafe { libc::close(descriptor) };
    }
}
