//! Starts the program with the library in place, and outlives it.

use std::ffi::{OsStr, OsString, c_int, c_void};
use std::mem::MaybeUninit;
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicI32, Ordering};
use std::{env, io};

use crate::library;

const MONO_OPTION: &str = "--profile=ringtrace";

/// The program's pid, for the signal handler. It stands alone, so it is relaxed.
static PROGRAM: AtomicI32 = AtomicI32::new(0);

/// The program, set up to load the library and to find `record`.
pub fn command(words: &[OsString], variables: &[(&str, String)]) -> anyhow::Result<Command> {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).envs(variables.iter().cloned());
    // First, so that it stands in front of an allocator that is preloaded too.
    command.env(
        "LD_PRELOAD",
        in_front(library::folder()?.join(library::LIBRARY).as_os_str(), ":", "LD_PRELOAD"),
    );
    // Mono splits this at spaces, so the options go by `RINGTRACE`.
    command.env("MONO_ENV_OPTIONS", in_front(MONO_OPTION.as_ref(), " ", "MONO_ENV_OPTIONS"));
    Ok(command)
}

fn in_front(ours: &OsStr, separator: &str, variable: &str) -> OsString {
    let theirs = env::var_os(variable).filter(|theirs| !theirs.is_empty());
    theirs.map_or_else(|| ours.into(), |theirs| [ours, theirs.as_os_str()].join(separator.as_ref()))
}

/// The file that running `program` would run.
pub fn locate(program: &OsStr) -> Option<PathBuf> {
    if program.as_encoded_bytes().contains(&b'/') {
        return Some(program.into());
    }
    env::split_paths(&env::var_os("PATH")?).map(|folder| folder.join(program)).find(|path| path.is_file())
}

/// The running program.
pub struct Program(u32);

pub fn spawn(command: &mut Command) -> io::Result<Program> {
    extern "C" fn pass_on(signal: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
        let program = PROGRAM.load(Ordering::Relaxed);
        // SAFETY: the kernel passes a valid description, and `kill` is safe in a handler. The
        // program is forgotten before it is reaped, so its pid is not another's.
        unsafe {
            // The terminal signals the program by itself.
            if program > 0 && (*info).si_code != libc::SI_KERNEL && (*info).si_pid() != program {
                let errno = *libc::__errno_location();
                libc::kill(program, signal);
                *libc::__errno_location() = errno;
            }
        }
    }
    extern "C" fn ignore(_: c_int, _: *mut libc::siginfo_t, _: *mut c_void) {}

    // Handlers rather than ignoring, since `exec` undoes them and the program must not inherit that.
    let passed = [libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGHUP, libc::SIGUSR1, libc::SIGUSR2];
    passed.into_iter().for_each(|signal| handle(signal, pass_on));
    // A file size limit is then a write error like any other.
    handle(libc::SIGXFSZ, ignore);
    // SAFETY: restoring the default has no preconditions. Left ignored, it would discard the status.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
    let pid = command.spawn()?.id();
    PROGRAM.store(pid as i32, Ordering::Relaxed);
    Ok(Program(pid))
}

/// Installs `handler`, unless the signal is ignored, as under `nohup`.
fn handle(signal: c_int, handler: extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void)) {
    // SAFETY: zeros are a valid action, and the handlers are safe in a signal.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        if libc::sigaction(signal, std::ptr::null(), &mut action) == 0 && action.sa_sigaction != libc::SIG_IGN
        {
            action.sa_sigaction = handler as usize;
            action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
            libc::sigaction(signal, &action, std::ptr::null_mut());
        }
    }
}

/// Reaps it, so that its use of time and memory counts as ours.
impl Drop for Program {
    fn drop(&mut self) {
        PROGRAM.store(0, Ordering::Relaxed);
        // SAFETY: the pid is our child's, and no status is asked for.
        unsafe { libc::waitpid(self.0 as i32, std::ptr::null_mut(), libc::WNOHANG) };
    }
}

impl Program {
    /// Its status as a shell gives it. It is left a zombie, so that the drain can see how it ended.
    pub fn wait(&self) -> io::Result<u8> {
        let mut info = MaybeUninit::<libc::siginfo_t>::zeroed();
        // SAFETY: `info` is a valid place for the result.
        while unsafe { libc::waitid(libc::P_PID, self.0, info.as_mut_ptr(), libc::WEXITED | libc::WNOWAIT) }
            != 0
        {
            let error = io::Error::last_os_error();
            if error.kind() != io::ErrorKind::Interrupted {
                return Err(error);
            }
        }
        // SAFETY: `waitid` has described a child's end.
        let (code, status) =
            unsafe { (info.assume_init_ref().si_code, info.assume_init_ref().si_status() as u8) };
        Ok(if code == libc::CLD_EXITED { status } else { 128 + status })
    }
}
