//! What is told from a program's files: whether the library can get in, and whether it could make calls.

use std::fs;
use std::path::Path;

use ringtrace_symbols::examine;

use super::{INSTRUMENT, with_library};
use crate::support::{Scratch, lib_dir, run};

fn could_make_calls(program: impl AsRef<Path>) -> bool {
    examine(program.as_ref()).could_make_calls
}

fn obstacle(program: impl AsRef<Path>) -> String {
    examine(program.as_ref()).obstacle.unwrap_or_default()
}

#[test]
fn ordinary_programs_and_scripts_make_no_calls() {
    let scratch = Scratch::new();
    fs::write(scratch.path("inner"), "#!/usr/bin/env sh\n").unwrap();
    fs::write(scratch.path("outer"), format!("#!{} -x\n", scratch.path("inner").display())).unwrap();
    for program in ["ls".into(), "/bin/sh".into(), "sqlite3".into(), scratch.path("outer")] {
        assert!(!could_make_calls(&program) && obstacle(&program).is_empty(), "{program:?}");
    }
}

#[test]
fn instrumentation_is_found_in_the_program_or_in_a_library_that_it_needs() {
    for (library, own, expected) in [("-s", "-s", false), (INSTRUMENT, "-s", true), ("-s", INSTRUMENT, true)]
    {
        let scratch = Scratch::new();
        let program = with_library(&scratch, "ifunc", &["-s", library], &["-s", own]);
        assert_eq!(could_make_calls(&program), expected, "{library} {own}");
        fs::remove_file(scratch.path("libifunc.so")).unwrap();
        assert!(could_make_calls(&program), "a missing library could be anything");
    }
}

#[test]
fn the_c_api_the_crate_and_mono_are_found() {
    let scratch = Scratch::new();
    fs::write(scratch.path("api.c"), "int ringtrace_events(void); int main(void) { ringtrace_events(); }")
        .unwrap();
    run(scratch.command("gcc").args(["api.c", "-s", "-oapi"]).arg(lib_dir().join("libringtrace.so"))).ok();
    run(scratch.command("strip").arg(std::env::current_exe().unwrap()).arg("-ocrate")).ok();
    fs::write(scratch.path("script"), "#!/usr/bin/env mono\n").unwrap();
    for program in [scratch.path("api"), scratch.path("crate"), "mono".into(), scratch.path("script")] {
        assert!(could_make_calls(&program), "{program:?}");
    }
}

#[test]
fn a_static_program_makes_no_calls_only_if_its_symbols_say_so() {
    let scratch = Scratch::new();
    for (flag, expected) in [("-g", false), (INSTRUMENT, true), ("-s", true)] {
        let program = scratch.native("gcc", "cases/flood.c", &["-static", flag]);
        assert_eq!(could_make_calls(&program), expected, "{flag}");
        fs::write(scratch.path("script"), format!("#!{program}\n")).unwrap();
        assert!(obstacle(scratch.path("script")).contains("/flood`, which is statically linked"));
    }
}

#[test]
fn what_cannot_be_understood_could_make_calls() {
    let scratch = Scratch::new();
    let mut foreign = fs::read("/bin/sh").unwrap();
    // This is `e_machine`, and 243 is RISC-V.
    foreign[18] = 243;
    fs::write(scratch.path("foreign"), foreign).unwrap();
    assert!(obstacle(scratch.path("foreign")).contains("another processor"));
    fs::write(scratch.path("loop"), format!("#!{}", scratch.path("loop").display())).unwrap();
    fs::write(scratch.path("app.exe"), "MZ").unwrap();
    assert!(["foreign", "loop", "app.exe", "absent"].iter().all(|name| could_make_calls(scratch.path(name))));
}
