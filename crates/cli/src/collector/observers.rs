//! Samples and waits that are taken from outside: for `--pid`, and when a command switches them on.

use std::io;

use ringtrace_attach::{Observer, Process, Stubs};

use super::processes;
use super::request::Request;
use super::tree::{Subject, Tree, lock};

/// With `stubs`, a runtime inside the process records too.
pub fn start(tree: &Tree, pid: u32, observer: Observer, stubs: Option<Vec<Stubs>>) -> io::Result<()> {
    let (observing, waits) = observer.start(tree.hub, stubs)?;
    tree.ask(Request::Observe { pid, place: observing.place, waits });
    lock(&tree.observers).push(observing);
    Ok(())
}

/// Starts one for each process that is being recorded now, but for those in `served`.
pub fn start_for_all(tree: &Tree, rate: Option<u32>, waits: bool, served: &[u32]) -> Result<(), String> {
    let mut pids = match tree.subject {
        Subject::Started(_) => processes::users_of_pool(tree.inode),
        Subject::Running { .. } => vec![tree.program_pid],
    };
    pids.retain(|pid| !served.contains(pid));
    let observe = |pid| {
        let observer = Observer::open(Process::open(pid)?, rate, waits)?;
        anyhow::Ok(start(tree, pid, observer, Some(Vec::new()))?)
    };
    let failures: Vec<_> = pids.iter().filter_map(|&pid| Some((pid, observe(pid).err()?))).collect();
    match failures.first() {
        // The others may only have ended meanwhile.
        Some((pid, error)) if failures.len() == pids.len() && served.is_empty() => {
            Err(format!("process {pid} cannot be watched from outside: {error:#}"))
        }
        _ => Ok(()),
    }
}
