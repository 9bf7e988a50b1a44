//! Why a process cannot be attached to, and the way round. Each is a phrase that follows "cannot attach to process N".

use std::fs;
use std::io;

use anyhow::{bail, ensure};
use ringtrace::unstable::collect::status_field;

use crate::process::{Process, live_threads};

const FROM_OUTSIDE: &str = "`--sample` and `--waits` need nothing inside it";

fn field(process: impl std::fmt::Display, name: &str) -> String {
    status_field(process, name).ok().flatten().unwrap_or_default()
}

/// Explains the kernel's refusal to let us read or stop a process.
pub(crate) fn why_denied(pid: u32, error: &io::Error) -> String {
    const CAP_SYS_PTRACE: u32 = 19;
    let is_privileged =
        u64::from_str_radix(&field("self", "CapEff"), 16).is_ok_and(|set| set >> CAP_SYS_PTRACE & 1 == 1);
    let tracer = live_threads(pid)
        .into_iter()
        .map(|thread| field(thread, "TracerPid"))
        .find(|it| !["", "0"].contains(&&**it));
    let users =
        |process: &str| field(process, "Uid").split_whitespace().map(String::from).collect::<Vec<_>>();
    let (ours, theirs) = (users("self"), users(&pid.to_string()));
    let scope = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    if !matches!(error.raw_os_error(), Some(libc::EPERM | libc::EACCES)) {
        error.to_string()
    } else if let Some(tracer) = tracer.filter(|_| error.raw_os_error() == Some(libc::EPERM)) {
        let name = field(&tracer, "Name");
        format!("a debugger is attached to it ({name}, process {tracer}). Detach that first; {FROM_OUTSIDE}")
    } else if scope.trim() == "3" {
        "the kernel forbids all ptrace until it restarts (`kernel.yama.ptrace_scope` is 3). Start the program under `ringtrace record`".into()
    } else if let Some(other) =
        theirs.iter().find(|user| Some(*user) != ours.get(1)).filter(|_| !is_privileged)
    {
        format!("it belongs to another user (id {other}). Run ringtrace as that user, or with sudo")
    } else if !is_privileged && ["1", "2"].contains(&scope.trim()) {
        format!(
            "the kernel's ptrace rules forbid it (`kernel.yama.ptrace_scope` is {}). Run ringtrace with sudo, or have the \
             program call `prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY)`",
            scope.trim()
        )
    } else {
        "the kernel's ptrace rules forbid it: it may have changed its user, or made itself undumpable. Run ringtrace with sudo; \
         a container needs `--cap-add SYS_PTRACE`"
            .into()
    }
}

/// Refuses a process that the shared library cannot be loaded into.
pub fn check_library_fits(process: &Process) -> anyhow::Result<()> {
    ensure!(
        !process.images.iter().any(|image| image.is_go),
        "it is a Go program, whose small stacks and own threads leave no room for the library. {FROM_OUTSIDE}"
    );
    if process.c_library().is_some() {
        return Ok(());
    }
    if process.images.iter().any(|image| image.name.contains("musl")) {
        bail!("it uses the musl C library, and ringtrace's library needs glibc. {FROM_OUTSIDE}");
    }
    bail!("it is statically linked, so it has no loader for the library. Link it dynamically; {FROM_OUTSIDE}")
}
