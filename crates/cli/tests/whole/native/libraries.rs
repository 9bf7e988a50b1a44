//! Shared libraries, and programs that the loader treats differently.

use std::fs;

use super::{INSTRUMENT, record};
use crate::support::{Scratch, callers, calls, method, program, run};

/// Builds `plugins/libNAME.so`, whose work is done by a function of that name.
fn plugin(scratch: &Scratch, name: &str, flags: &[&str]) {
    fs::create_dir_all(scratch.path("plugins")).unwrap();
    let own = [format!("-DWORK={name}"), format!("-oplugins/lib{name}.so")];
    let mut compile = scratch.command("gcc");
    run(compile.arg(program("native/plugin.c")).args([INSTRUMENT, "-shared", "-fPIC"]).args(own).args(flags))
        .ok();
}

fn plugins_take_turns_at_one_address(host_flags: &[&str], plugin_flags: &[&str]) -> Scratch {
    let scratch = Scratch::new();
    plugin(&scratch, "alpha", plugin_flags);
    plugin(&scratch, "omega", plugin_flags);
    let flags = [host_flags, &["-ldl", "-Wl,--enable-new-dtags,-rpath,$ORIGIN/plugins"]].concat();
    let host = scratch.native("gcc", "native/host.c", &flags);
    let plugins = ["libalpha.so", "libomega.so", "$ORIGIN/plugins/libalpha.so", "libomega.so"];
    let (outcome, report) = record(&scratch, &[], &[&[host.as_str()], &plugins[..]].concat());

    let addresses: Vec<_> = outcome.stdout.lines().collect();
    assert!(addresses.windows(2).any(|pair| pair[0] == pair[1]), "no address was reused: {addresses:?}");
    assert_eq!(callers(&report, "alpha"), [("load", 2), ("run", 400), ("unload", 2)]);
    assert_eq!(callers(&report, "omega"), [("load", 2), ("run", 600), ("unload", 2)]);
    assert_eq!(method(&report, "omega")["image"], "libomega.so");
    scratch
}

#[test]
fn a_reused_address_gets_the_new_librarys_names() {
    plugins_take_turns_at_one_address(&[INSTRUMENT], &[]);
}

#[test]
fn libraries_without_start_up_code_or_a_build_id_are_noticed() {
    plugins_take_turns_at_one_address(&[], &["-nostartfiles", "-Wl,--build-id=none"]);
}

#[test]
fn a_program_built_for_gprof_still_writes_its_profile() {
    let scratch = plugins_take_turns_at_one_address(&[INSTRUMENT, "-pg", "-rdynamic"], &[]);
    assert!(fs::metadata(scratch.path("gmon.out")).unwrap().len() > 0);
}

#[test]
fn a_linked_library_is_traced_from_its_constructor_to_its_destructor() {
    let scratch = Scratch::new();
    plugin(&scratch, "alpha", &[]);
    let flags = ["-DEXTRA=0", "-no-pie", "-Lplugins", "-Wl,--no-as-needed,-rpath,$ORIGIN/plugins", "-lalpha"];
    let program = scratch.native("gcc", "native/names.c", &flags);
    assert_eq!(calls(&record(&scratch, &[], &[&program]).1, "alpha"), 2);
}

#[test]
fn programs_that_cannot_be_traced_get_advice() {
    for (flags, advice) in [
        (&[][..], INSTRUMENT),
        (&[INSTRUMENT, "-static"], "statically linked"),
        (&[INSTRUMENT, "-static-pie"], "statically linked"),
    ] {
        let scratch = Scratch::new();
        let program = scratch.native("gcc", "native/names.c", &[flags, &["-DEXTRA=0"]].concat());
        scratch.ringtrace(["record", "--", &program]).exits(125).says(advice);
    }
}
