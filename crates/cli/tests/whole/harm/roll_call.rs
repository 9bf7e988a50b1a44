//! Every process is in the trace, or is named with the reason why it is not.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use super::{INSTRUMENT, complete_report, in_namespaces, is_root, recorded, tree};
use crate::support::{Scratch, calls, run};

const WAYS: [&str; 6] = ["posix_spawn", "execle", "fexecve", "system", "popen", "vfork"];

/// The problems and the notes of the trace.
fn remarks(scratch: &Scratch) -> [String; 2] {
    let report = scratch.report("trace.rtrace");
    assert_eq!(report["complete"], report["problems"].as_array().unwrap().is_empty());
    ["problems", "notes"].map(|key| report[key].to_string())
}

#[test]
fn a_program_is_recorded_or_named_however_it_is_started() {
    let scratch = Scratch::new();
    let tree = tree(&scratch);
    for way in WAYS {
        run(&mut recorded(&scratch, &[], &[&tree, "launch", way, &tree])).ok();
        assert_eq!(calls(&complete_report(&scratch), "work"), 1, "{way}");

        run(&mut recorded(&scratch, &[], &[&tree, "launch", way, &tree, "cleared"]))
            .ok()
            .says("without the variables");
        let named = if ["system", "popen"].contains(&way) { "/bin/sh" } else { &tree };
        assert!(remarks(&scratch)[0].contains(&format!("`{named}` was started without")), "{way}");
    }
}

#[test]
fn each_of_many_shells_answers_for_itself() {
    let scratch = Scratch::new();
    run(&mut recorded(&scratch, &["--calls", "--alloc"], &[&tree(&scratch), "shells", "20"])).ok();
    assert_eq!(calls(&complete_report(&scratch), "work"), 20);
}

#[test]
fn a_static_program_is_a_problem_only_if_it_could_have_had_events() {
    let scratch = Scratch::new();
    fs::rename(scratch.native("gcc", "cases/flood.c", &["-static"]), scratch.path("plain")).unwrap();
    fs::rename(scratch.native("gcc", "cases/flood.c", &["-static", INSTRUMENT]), scratch.path("hooked"))
        .unwrap();
    let tree = tree(&scratch);
    for (program, flag, is_problem) in
        [("plain", "--calls", false), ("plain", "--alloc", true), ("hooked", "--calls", true)]
    {
        let script = format!("{tree} run 1; for i in 1 2 3; do ./{program} 1; done; true");
        run(&mut recorded(&scratch, &[flag], &["sh", "-c", &script])).ok();
        let [problems, notes] = remarks(&scratch);
        let (said, silent) = if is_problem { (problems, notes) } else { (notes, problems) };
        assert!(
            said.contains(&format!("/{program}` is statically linked")) && said.contains("2 more"),
            "{said}"
        );
        assert!(!silent.contains("statically"), "{silent}");
    }
}

#[test]
fn a_cleared_environment_is_only_a_note_where_nothing_can_be_missing() {
    let scratch = Scratch::new();
    let tree = tree(&scratch);
    run(&mut recorded(&scratch, &[], &["sh", "-c", &format!("{tree} run 1; env -i /bin/true")])).ok();
    let [problems, notes] = remarks(&scratch);
    assert!(problems == "[]" && notes.contains("`/bin/true` was started without"), "{problems} {notes}");

    // The options alone can go.
    run(&mut recorded(&scratch, &["--alloc"], &["env", "-u", "RINGTRACE", &tree, "run", "3"])).ok();
    let report = complete_report(&scratch);
    assert!(report["allocations"]["sites"].as_array().unwrap().iter().any(|site| site["bytes"] == 3 * 12345));
}

#[test]
fn a_setuid_program_is_named() {
    let scratch = Scratch::new();
    let tree = tree(&scratch);
    // It must be another user's: root can make one, and anyone else has the system's.
    let setuid = if is_root() {
        let copy = scratch.path("setuid");
        fs::copy("/usr/bin/mount", &copy).unwrap();
        std::os::unix::fs::chown(&copy, Some(65534), None).unwrap();
        fs::set_permissions(&copy, Permissions::from_mode(0o4755)).unwrap();
        copy.display().to_string()
    } else {
        "/usr/bin/mount".into()
    };
    let script = format!("{tree} run 1; {setuid} --version; true");
    run(&mut recorded(&scratch, &["--alloc"], &["sh", "-c", &script])).ok();
    assert!(remarks(&scratch)[0].contains(&format!("`{setuid}` is setuid")));
}

#[test]
fn another_namespace_is_recorded_where_it_can_be_reached_and_otherwise_named() {
    let scratch = Scratch::new();
    let tree = tree(&scratch);
    let run_in = |script: &str| {
        let record = recorded(&scratch, &[], &["sh", "-c", &format!("{tree} run 1; {script} {tree} run 10")]);
        run(&mut in_namespaces(&scratch, &["--mount"], &record)).ok();
        (calls(&scratch.report("trace.rtrace"), "work"), remarks(&scratch)[0].clone())
    };
    for reachable in ["--ipc", "--net", "--pid --fork --mount-proc", "--user"] {
        assert_eq!(run_in(&format!("unshare {reachable}")), (11, "[]".into()), "{reachable}");
    }
    let (count, problems) = run_in("unshare --net --pid --fork --mount-proc");
    assert!(count == 1 && problems.contains("never reached `record`"), "{problems}");
    let (count, problems) = run_in("mount -t tmpfs none ${LD_PRELOAD%/*};");
    assert!(count == 1 && problems.contains("could not read the tracer's library"), "{problems}");
}

#[test]
fn a_daemon_is_followed() {
    let scratch = Scratch::new();
    let tree = tree(&scratch);
    // Longer than the two seconds that `record` waits in any case.
    run(&mut recorded(&scratch, &["--follow"], &[&tree, "daemon", "2500"])).ok();
    assert_eq!(calls(&complete_report(&scratch), "late"), 1);
}
