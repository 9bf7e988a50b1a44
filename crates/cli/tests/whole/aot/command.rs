//! `ringtrace aot`, on profiles of Mono's own profiler.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpListener;
use std::thread;

use super::mprof::numbers;
use super::{listed_methods, methods_taken, stock_profile};
use crate::support::{Scratch, run};

/// A folder with `shapes.aotprofile`, and the path of its program.
fn with_profile() -> (Scratch, String) {
    let scratch = Scratch::new();
    let exe = scratch.csharp("aot/Shapes.cs", &["-unsafe"]);
    stock_profile(&scratch, "shapes.aotprofile", &[&exe]);
    (scratch, exe)
}

/// The images, types and methods that `aprofutil` counts.
fn counts(scratch: &Scratch, file: &str) -> Vec<u64> {
    numbers(&run(scratch.command("aprofutil").args(["-s", file])).ok().stdout)
}

#[test]
fn show_has_an_entry_for_each_record() {
    let (scratch, _) = with_profile();
    let shown = scratch.ringtrace(["aot", "show", "shapes.aotprofile", "--json"]).ok().json();
    let sizes = ["images", "types", "methods"].map(|key| shown[key].as_array().unwrap().len() as u64);
    assert_eq!(counts(&scratch, "shapes.aotprofile"), sizes);
    let method = shown["methods"].as_array().unwrap().iter().find(|method| method["name"] == "Maß").unwrap();
    assert_eq!((&method["signature"], &method["image"]), (&"void(string&,int[,])".into(), &"Shapes".into()));
    assert_eq!(shown["types"][method["type"].as_u64().unwrap() as usize]["name"], "N.Größe");
    let text = scratch.ringtrace(["aot", "show", "shapes.aotprofile"]).ok().stdout;
    assert!(text.contains("[Shapes] N.G`1<N.V>:Of (N.V)"), "{text}");
}

#[test]
fn the_compiler_takes_the_methods_of_both_halves_from_a_merge() {
    let (scratch, exe) = with_profile();
    let filter = |options: &[&str]| {
        scratch.ringtrace([&["aot", "filter", "shapes.aotprofile"], options].concat()).ok()
    };
    filter(&["--image", "Shapes.exe", "--type", "Shapes", "--first", "2", "-o", "first.aotprofile"]);
    assert_eq!(listed_methods(&scratch, "first.aotprofile").len(), 2);
    assert_eq!(counts(&scratch, "first.aotprofile"), [1, 1, 2]);
    filter(&[
        "--method",
        "Shapes:First",
        "--method",
        "Of",
        "--method",
        "Sec*",
        "--exclude",
        "Decoy",
        "-o",
        "more.aotprofile",
    ]);

    // In place, and with the first file twice.
    scratch
        .ringtrace([
            "aot",
            "merge",
            "first.aotprofile",
            "more.aotprofile",
            "first.aotprofile",
            "-o",
            "more.aotprofile",
        ])
        .ok();
    let expected = ["Shapes:Main (string[])", "Shapes:First ()", "Shapes:Second ()", "N.G`1<N.V>:Of (N.V)"];
    let shown = scratch.ringtrace(["aot", "show", "more.aotprofile", "--json"]).ok().json();
    assert_eq!(
        shown["methods"].as_array().unwrap().iter().map(|method| &method["full_name"]).collect::<Vec<_>>(),
        expected
    );
    assert_eq!(counts(&scratch, "more.aotprofile"), [1, 3, 4]);
    assert_eq!(methods_taken(&scratch, "more.aotprofile", &exe), 4);
}

#[test]
fn bad_input_is_named_and_leaves_the_output_alone() {
    let (scratch, _) = with_profile();
    let whole = fs::read(scratch.path("shapes.aotprofile")).unwrap();
    fs::write(scratch.path("cut.aotprofile"), &whole[..whole.len() - 1]).unwrap();
    fs::write(scratch.path("empty.aotprofile"), "").unwrap();
    let merge =
        |file| scratch.ringtrace(["aot", "merge", file, "-o", "shapes.aotprofile"]).exits(2).says(file);
    merge("cut.aotprofile").says(&format!("cut short at offset {}", whole.len() - 1));
    merge("empty.aotprofile").says("is empty");
    merge("missing.aotprofile");
    merge("/dev/zero").says("no AOT profile");
    let typo = ["aot", "filter", "shapes.aotprofile", "--type", "Shaeps", "-o", "shapes.aotprofile"];
    scratch.ringtrace(typo).exits(2).says("--type `Shaeps` matches no method");
    assert!(fs::read(scratch.path("shapes.aotprofile")).unwrap() == whole);
}

#[test]
fn pull_says_when_a_port_is_silent_or_something_else() {
    let scratch = Scratch::new();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port().to_string();
    let server = thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        stream.read_exact(&mut [0; 5]).unwrap();
        stream.write_all(b"unknown command\n").unwrap();
        listener
    });
    scratch
        .ringtrace(["aot", "pull", &port, "-o", "out"])
        .exits(2)
        .says("did not answer `save` with a profile");
    let _silent = server.join().unwrap();
    scratch
        .ringtrace(["aot", "pull", &port, "-o", "out", "--timeout", "50ms"])
        .exits(2)
        .says("did not answer within");
    assert!(!scratch.path("out").exists());
}
