//! Many processes and threads under one `record`.

use std::fs::{self, File};
use std::io::Read;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::process::Command;

use super::{complete_report, in_namespaces, preloaded, recorded, tree};
use crate::faults::{meet, port, signal};
use crate::support::{Running, Scratch, calls, run, wait_for};

fn release(scratch: &Scratch, word: &str) {
    fs::write(scratch.path(word), "").unwrap();
}

/// `command` after the shell's `ulimit` with each of these arguments.
fn limited(scratch: &Scratch, limits: &[&str], command: &Command) -> Command {
    let script: String = limits.iter().map(|limit| format!("ulimit {limit}; ")).collect();
    let mut shell = scratch.command("sh");
    shell
        .args(["-c", &format!("{script}exec \"$@\""), "sh"])
        .arg(command.get_program())
        .args(command.get_args());
    shell
}

fn entries(pid: i32, folder: &str) -> usize {
    fs::read_dir(format!("/proc/{pid}/{folder}")).unwrap().count()
}

#[test]
fn more_live_processes_than_descriptors_are_recorded_by_a_few_threads() {
    let scratch = Scratch::new();
    let record = recorded(&scratch, &[], &[&tree(&scratch), "crowd", "400"]);
    let running = Running::start(&mut limited(&scratch, &["-n 64", "-v 4000000"], &record));
    meet(&running, "crowd");
    assert!(entries(running.pid(), "task") < 16 + std::thread::available_parallelism().unwrap().get());
    release(&scratch, "crowd");
    running.wait().ok();
    let report = complete_report(&scratch);
    assert_eq!([calls(&report, "early"), calls(&report, "late")], [400, 400]);
}

#[test]
fn the_memory_of_ended_processes_is_used_again() {
    let scratch = Scratch::new();
    crate::support::lib_dir();
    // This limit on files makes the pool 128 MiB, and together they need 2 GiB.
    let record = recorded(&scratch, &["--counts"], &[&tree(&scratch), "forks", "250"]);
    run(&mut limited(&scratch, &["-f 100000"], &record)).ok();
    assert_eq!(calls(&complete_report(&scratch), "early"), 250 * 20_000);
}

#[test]
fn rings_come_back_in_a_pid_namespace() {
    let scratch = Scratch::new();
    let record = recorded(&scratch, &[], &["unshare", "--pid", "--fork", &tree(&scratch), "threads", "3000"]);
    let running = Running::start(&mut in_namespaces(&scratch, &[], &record));
    meet(&running, "threads");
    // `record` maps each ring that there is.
    let rings = fs::read_to_string(format!("/proc/{}/maps", running.pid())).unwrap();
    let mapped_kib = rings.lines().filter(|line| line.contains("memfd:ringtrace")).map(|line| {
        let (start, end) = line.split_once(' ').unwrap().0.split_once('-').unwrap();
        (u64::from_str_radix(end, 16).unwrap() - u64::from_str_radix(start, 16).unwrap()) >> 10
    });
    assert!((128..1500 * 128).contains(&mapped_kib.sum::<u64>()));
    release(&scratch, "threads");
    running.wait().ok();
    assert_eq!(calls(&complete_report(&scratch), "request"), 3000);
}

#[test]
fn one_flight_bounds_the_whole_tree() {
    let scratch = Scratch::new();
    let tree = tree(&scratch);
    release(&scratch, "threads");
    for mut command in [
        recorded(&scratch, &["--flight", "32K"], &[&tree, "forks", "60"]),
        recorded(&scratch, &["--flight", "32K"], &[&tree, "threads", "6000"]),
        preloaded(&scratch, "flight=32K", &[&tree, "threads", "6000"]),
    ] {
        run(&mut command).ok();
        let (report, bytes) =
            (complete_report(&scratch), scratch.path("trace.rtrace").metadata().unwrap().len());
        assert!((8 << 10..36 << 10).contains(&bytes), "{bytes} bytes from {command:?}");
        assert!(report["notes"].to_string().contains("earlier events were overwritten"));
    }
}

#[test]
fn with_drop_a_new_process_never_waits_for_a_stalled_or_stopped_record() {
    for is_stopped in [false, true] {
        let scratch = Scratch::new();
        run(scratch.command("mkfifo").arg("pipe")).ok();
        let _holder =
            File::options().read(true).custom_flags(libc::O_NONBLOCK).open(scratch.path("pipe")).unwrap();
        let flags = ["--on-full", "drop", "-o", "pipe"];
        let running =
            Running::start(&mut recorded(&scratch, &flags, &[&tree(&scratch), "stalled", "1000000"]));
        meet(&running, "stalled");
        is_stopped.then(|| signal(running.pid(), libc::SIGSTOP));
        release(&scratch, "stalled");
        meet(&running, "forked");
        is_stopped.then(|| signal(running.pid(), libc::SIGCONT));
        let (mut reader, mut trace) = (File::open(scratch.path("pipe")).unwrap(), Vec::new());
        release(&scratch, "forked");
        reader.read_to_end(&mut trace).unwrap();
        running.wait().ok();
        fs::write(scratch.path("trace.rtrace"), trace).unwrap();
        assert_eq!(calls(&scratch.report("trace.rtrace"), "late"), 1000);
    }
}

#[test]
fn commands_and_snapshots_reach_every_worker_and_workers_have_their_titles() {
    let scratch = Scratch::new();
    let flags = ["--calls", "--flight", "4M", "--port", "0"];
    let running = Running::start(&mut recorded(&scratch, &flags, &[&tree(&scratch), "server", "3"]));
    let port = port(&running);
    let ctl = |words: &[&str]| scratch.ringtrace([&["ctl", &port], words].concat()).ok().stdout;
    let all_at =
        |word: &str| wait_for(word, || (running.printed(1).matches(word).count() == 3).then_some(()));
    all_at("first");
    assert_eq!(calls(&scratch.report(ctl(&["snapshot"]).trim()), "work"), 300);
    ctl(&["off", "calls"]);
    ctl(&["on", "alloc"]);
    release(&scratch, "first");
    all_at("second");
    ctl(&["on", "calls"]);
    ctl(&["off", "alloc"]);
    release(&scratch, "second");
    all_at("third");
    wait_for("the titles", || {
        let processes = scratch.report(ctl(&["snapshot"]).trim())["processes"].to_string();
        (0..3).all(|worker| processes.contains(&format!("[\"worker {worker}\"]"))).then_some(())
    });
    release(&scratch, "third");
    running.wait().ok();
    let report = complete_report(&scratch);
    let sites = report["allocations"]["sites"].as_array().unwrap();
    let site = sites.iter().find(|site| site["stack"][0] == "work").unwrap();
    assert_eq!((calls(&report, "work"), &site["count"]), (600, &300.into()));
}

#[test]
fn the_process_ends_with_its_last_thread_and_not_with_ours() {
    let scratch = Scratch::new();
    let command = [&tree(&scratch), "first-thread-ends"];
    for mut command in [
        preloaded(&scratch, "calls", &command),
        preloaded(&scratch, "calls,port=0", &command),
        recorded(&scratch, &["--port", "0"], &command),
    ] {
        assert_eq!(run(&mut command).ok().stdout, "done\n");
        assert_eq!(calls(&complete_report(&scratch), "late"), 1);
    }
}

#[test]
fn silent_visitors_of_the_socket_cost_no_thread_and_hold_up_nobody() {
    let scratch = Scratch::new();
    let tree = tree(&scratch);
    // In a user namespace of its own, a program can find `record` only through the socket.
    let script = format!("echo ${{RINGTRACE_RECORD%%:*}}; {tree} crowd 0; unshare --user {tree} run 5");
    let running = Running::start(&mut recorded(&scratch, &[], &["sh", "-c", &script]));
    meet(&running, "crowd");
    let address = SocketAddr::from_abstract_name(running.printed(1).lines().next().unwrap()).unwrap();
    let _visitors: Vec<_> = (0..100).map(|_| UnixStream::connect_addr(&address).unwrap()).collect();
    std::thread::sleep(std::time::Duration::from_millis(100));
    assert!(entries(running.pid(), "task") < 16);
    release(&scratch, "crowd");
    running.wait().ok();
    assert_eq!(calls(&complete_report(&scratch), "work"), 5);
}
