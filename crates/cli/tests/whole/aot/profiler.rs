//! `mono --profile=ringtrace:aot`, and profiles exported from traces.

use std::fs;

use super::mprof::numbers;
use super::{listed_methods, methods_taken, stock_profile, wait_for_profile};
use crate::support::{Outcome, Running, Scratch, program, run, wait_for};

const OUTPUT: &str = "output.aotprofile";
/// What `Shapes.cs` uses of its own and a profile can name.
const SHAPES: [&str; 9] = [
    "Shapes:Main (string[])",
    "Shapes:First ()",
    "Decoy:Second ()",
    "N.A/B/C:Deep ()",
    "Shapes:Second ()",
    "N.G`1<N.V>:Of (N.V)",
    "Shapes:Generic<N.V> (N.V)",
    "N.Größe:Maß (string&,int[,])",
    "Shapes:Last ()",
];

struct Shapes {
    scratch: Scratch,
    exe: String,
}

impl Shapes {
    fn new() -> Self {
        let scratch = Scratch::new();
        let exe = scratch.csharp("aot/Shapes.cs", &["-unsafe"]);
        Self { scratch, exe }
    }

    fn start(&self, options: &str, arguments: &[&str]) -> Running {
        let profile = format!("--profile=ringtrace:aot,{options}");
        Running::start(self.scratch.mono().args([&profile, &self.exe]).args(arguments))
    }

    #[track_caller]
    fn run(&self, options: &str, arguments: &[&str]) -> Outcome {
        self.start(options, arguments).wait()
    }

    /// Starts it, and returns once only `Last` is still to come.
    fn pause(&self, options: &str) -> Running {
        let running = self.start(options, &["wait", "go"]);
        wait_for("the program's pause", || running.printed(1).contains("waiting").then_some(()));
        running
    }

    #[track_caller]
    fn resume(&self, running: Running) -> Outcome {
        fs::write(self.scratch.path("go"), "").unwrap();
        running.wait().ok()
    }

    /// The methods of one image in a profile, which `aprofutil` must be able to read too.
    #[track_caller]
    fn methods_of(&self, image: &str, file: &str) -> Vec<String> {
        let shown = self.scratch.ringtrace(["aot", "show", "--json", file]).ok().json();
        let methods = shown["methods"].as_array().unwrap();
        assert_eq!(listed_methods(&self.scratch, file).len(), methods.len());
        let own = methods.iter().filter(|method| method["image"] == image);
        own.map(|method| method["full_name"].as_str().unwrap().into()).collect()
    }

    #[track_caller]
    fn methods(&self, file: &str) -> Vec<String> {
        self.methods_of("Shapes", file)
    }
}

fn port_of(running: &Running) -> String {
    numbers(running.printed(2).split_once("127.0.0.1:").unwrap().1)[0].to_string()
}

#[test]
fn each_method_is_listed_once_in_order_and_the_compiler_finds_all() {
    let shapes = Shapes::new();
    let outcome = shapes.run("verbose", &[]).ok().says("listed [Shapes] N.A/B/C:Deep ()");
    let left_out = outcome.stderr.lines().find(|line| line.contains("left out N.G`1<N.Pair`1<int[]>>:Of"));
    assert!(left_out.is_some_and(|line| line.contains("is an array")), "{}", outcome.stderr);
    assert_eq!(outcome.stdout, "");
    assert_eq!(shapes.methods(OUTPUT), SHAPES);
    assert_eq!(methods_taken(&shapes.scratch, OUTPUT, &shapes.exe), SHAPES.len());
    assert!(!shapes.scratch.path("trace.rtrace").exists());
    let ours = listed_methods(&shapes.scratch, OUTPUT);
    assert!(!ours.iter().any(|method| method.contains(":Emitted") || method.contains(":runtime_invoke")));

    // Mono's own misspells deeply nested types and shared generic code, and has the rest.
    stock_profile(&shapes.scratch, "stock.aotprofile", &[&shapes.exe]);
    let stock = listed_methods(&shapes.scratch, "stock.aotprofile");
    let is_sound =
        |method: &&String| !["/", "_REF", "_INT", "<"].iter().any(|defect| method.contains(defect));
    let missing: Vec<_> = stock.iter().filter(is_sound).filter(|method| !ours.contains(method)).collect();
    assert!(stock.len() > 100 && missing.is_empty(), "{missing:#?}");
}

#[test]
fn the_profile_is_whole_however_the_program_ends() {
    let shapes = Shapes::new();
    let guest = shapes.scratch.csharp("cases/aot_exit.cs", &[]);
    for (arguments, status) in [(&["exit"][..], 3), (&["throw"], 1), (&["unload", &guest], 0)] {
        let outcome = shapes.run("", arguments).exits(status);
        assert!(!outcome.stderr.contains("ringtrace"), "{}", outcome.stderr);
        assert_eq!(shapes.methods(OUTPUT)[..SHAPES.len()], SHAPES, "{arguments:?}");
    }
    // `Work` is inlined, so Mono tells no profiler of it.
    assert_eq!(shapes.methods_of("aot_exit", OUTPUT), ["P:Main (string[])"]);
}

#[test]
fn the_output_can_have_the_pid_or_be_a_command_or_a_descriptor() {
    let shapes = Shapes::new();
    let running = shapes.start("output=+with", &[]);
    let with_pid = format!("with.{}", running.pid());
    running.wait().ok();
    shapes.run("output=|cat >piped", &[]).ok();
    let script = r#"exec mono --profile=ringtrace:aot,output=#7 "$0" 7>handed"#;
    let mut shell = shapes.scratch.command("sh");
    run(shell.env("LD_LIBRARY_PATH", crate::support::lib_dir()).args(["-c", script, &shapes.exe])).ok();
    for file in [&with_pid, "piped", "handed"] {
        assert_eq!(shapes.methods(file), SHAPES, "{file}");
    }
}

#[test]
fn write_at_method_ends_the_profile_before_that_method() {
    let shapes = Shapes::new();
    let running = shapes.pause("write-at-method=Shapes:Second");
    assert_eq!(shapes.methods(OUTPUT), SHAPES[..4]);
    shapes.resume(running).says("at `Shapes:Second`");
    assert_eq!(shapes.methods(OUTPUT), SHAPES[..4]);
    shapes.run("write-at-method=Shapes:Never", &[]).ok().says("matched no method");
    assert_eq!(shapes.methods(OUTPUT), SHAPES);
}

#[test]
fn duration_writes_the_profile_while_the_program_goes_on() {
    let shapes = Shapes::new();
    let running = shapes.pause("duration=1");
    wait_for_profile(&shapes.scratch, OUTPUT);
    shapes.resume(running).says("after 1s");
    assert!(SHAPES[..8].join("\n").starts_with(&shapes.methods(OUTPUT).join("\n")));
    // The timer does not hold up the exit.
    shapes.run("duration=3600", &[]).ok();
    assert_eq!(shapes.methods(OUTPUT), SHAPES);
}

/// Alone, the mode saves itself the full names.
#[test]
fn a_recording_beside_the_profile_has_full_names() {
    let shapes = Shapes::new();
    let (aot, own) = ("--profile=ringtrace:aot", "--profile=ringtrace:heapshot=exit,output=trace.rtrace");
    for modules in [[aot, own], [own, aot]] {
        run(shapes.scratch.mono().args(modules).arg(&shapes.exe)).ok();
        assert_eq!(shapes.methods(OUTPUT), SHAPES);
        let compiled = shapes.scratch.report("trace.rtrace")["jit"]["methods"].to_string();
        assert!(compiled.contains("Shapes:First ()"), "{compiled}");
    }
}

#[test]
fn the_port_serves_aprofutil_and_pull_until_quit() {
    let shapes = Shapes::new();
    let running = shapes.pause("port=0");
    let port = port_of(&running);
    let listing = run(shapes.scratch.command("aprofutil").args(["-m", "-p", &port])).ok().stdout;
    assert!(listing.contains("Deep"), "{listing}");
    shapes.scratch.ringtrace(["aot", "pull", &port, "-o", "pulled"]).ok();
    assert_eq!(shapes.methods("pulled"), SHAPES[..8]);
    shapes.run(&format!("port={port}"), &[]).exits(2).says(&port);
    shapes.scratch.ringtrace(["ctl", &port, "quit"]).ok();
    wait_for_profile(&shapes.scratch, OUTPUT);
    shapes.resume(running);
    assert_eq!(shapes.methods(OUTPUT), SHAPES[..8]);
}

#[test]
fn send_to_method_hands_the_profile_to_the_program() {
    let shapes = Shapes::new();
    let send = |file: &str| format!("send-to-method=Shapes:Receive,send-to-arg={file}");
    shapes.run(&format!("write-at-method=Shapes:Second,{}", send("early")), &[]).ok();
    assert_eq!(shapes.methods("early"), SHAPES[..4]);
    shapes.run(&send("late"), &["exit"]).exits(3);
    assert_eq!(shapes.methods("late")[..SHAPES.len()], SHAPES);
    let running = shapes.pause(&format!("port=0,{}", send("asked")));
    shapes.scratch.ringtrace(["ctl", &port_of(&running), "quit"]).ok();
    wait_for_profile(&shapes.scratch, "asked");
    shapes.resume(running);
    assert_eq!(shapes.methods("asked"), SHAPES[..8]);
    assert!(!shapes.scratch.path(OUTPUT).exists());
}

#[test]
fn a_profile_that_the_program_cannot_take_goes_to_the_default_file() {
    let shapes = Shapes::new();
    for (method, argument, status, why) in [
        ("Missing", "", 0, "no loaded assembly has that method"),
        ("First", "", 0, "takes (ref byte, int, string)"),
        ("Refuse", "", 0, "threw System.IO.IOException"),
        ("Receive", "throw", 1, "the program ended before"),
    ] {
        shapes.run(&format!("send-to-method=Shapes:{method}"), &[argument]).exits(status).says(why);
        assert_eq!(shapes.methods(OUTPUT), SHAPES);
        fs::remove_file(shapes.scratch.path(OUTPUT)).unwrap();
    }
}

#[test]
fn mistakes_stop_the_run_before_it_starts() {
    let shapes = Shapes::new();
    for (options, why) in [
        ("duraton=3", "`duration`"),
        ("duration=soon", "option `duration`"),
        ("port=70000", "no port"),
        ("write-at-method=Second", "Type:Method"),
        ("send-to-arg=x", "needs `send-to-method`"),
        ("output=no/such/folder", "no/such/folder"),
    ] {
        assert_eq!(shapes.run(options, &["wait", "/"]).exits(2).says(why).stdout, "");
    }
    assert!(shapes.run("help", &[]).ok().stdout.contains("write-at-method=METHOD"));
    let compile = ["--profile=ringtrace:aot", "--aot=asmonly,outfile=out.s", &shapes.exe];
    run(shapes.scratch.mono().args(compile)).says("does not run during AOT compilation");
    assert!(!shapes.scratch.path(OUTPUT).exists());
}

#[test]
fn profiles_of_the_csharp_compiler_are_as_good_as_monos() {
    let scratch = Scratch::new();
    fs::copy(program("cases/generics.cs"), scratch.path("Input.cs")).unwrap();
    let compiler = "/usr/lib/mono/4.5/mcs.exe";
    let workload = ["-O=-aot", compiler, "Input.cs"];
    scratch.ringtrace([&["record", "--counts", "--", "mono"], &workload[..]].concat()).ok();
    scratch.ringtrace(["export", "trace.rtrace", "-o", "exported.aotprofile"]).ok();
    assert!(listed_methods(&scratch, "exported.aotprofile").len() > 2000);
    run(scratch.mono().arg("--profile=ringtrace:aot").args(workload)).ok();
    stock_profile(&scratch, "stock.aotprofile", &workload);
    let [stock, ours, exported] = ["stock.aotprofile", OUTPUT, "exported.aotprofile"]
        .map(|file| methods_taken(&scratch, file, compiler));
    assert!(stock > 1000 && (stock..stock * 21 / 20).contains(&ours), "{ours} against {stock}");
    // Traced methods are not inlined, so a trace has those too.
    assert!((ours..ours * 3 / 2).contains(&exported), "{exported} against {ours}");
}
