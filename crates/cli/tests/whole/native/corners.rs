//! Places where a tracer can hang, crash or change a program. The program checks its own side.

use serde_json::Value;

use super::{INSTRUMENT, record};
use crate::support::{Scratch, calls, lib_dir, program, run};

struct Corners(Scratch);

impl Corners {
    fn new() -> Self {
        let corners = Self(Scratch::new());
        corners.build(&["-DLIBRARY", "-shared", "-olibcorners.so"]);
        corners.build(&["-L.", "-Wl,--no-as-needed,-rpath,$ORIGIN", "-lcorners", "-ldl", "-ocorners"]);
        corners
    }

    fn build(&self, flags: &[&str]) {
        let mut compile = self.0.command("gcc");
        compile.arg(program("native/corners.c")).args([INSTRUMENT, "-fPIC", "-fno-builtin", "-pthread"]);
        run(compile.args(flags)).ok();
    }

    #[track_caller]
    fn recorded(&self, flags: &[&str], args: &[&str]) -> Value {
        record(&self.0, flags, &[&["./corners"], args].concat()).1
    }

    /// Traced without `record`, so that the drain is a thread of the program.
    #[track_caller]
    fn preloaded(&self, options: &str, args: &[&str]) -> Value {
        let mut command = self.0.command(self.0.path("corners"));
        run(command
            .args(args)
            .env("LD_PRELOAD", lib_dir().join("libringtrace.so"))
            .env("RINGTRACE", options))
        .ok();
        self.0.report("trace.rtrace")
    }
}

fn bytes_from(report: &Value, function: &str) -> u64 {
    let sites = report["allocations"]["sites"].as_array().unwrap().iter();
    sites.filter(|site| site["stack"][0] == function).map(|site| site["bytes"].as_u64().unwrap()).sum()
}

#[test]
fn a_child_is_traced_though_another_thread_held_the_loaders_lock_at_the_fork() {
    let corners = Corners::new();
    assert_eq!(calls(&corners.recorded(&[], &["fork"]), "in_child"), 1);
    assert_eq!(bytes_from(&corners.recorded(&["--alloc", "--sample"], &["fork"]), "in_child"), 20);
}

#[test]
fn the_first_event_leaves_its_thread_as_it_was() {
    let corners = Corners::new();
    for mode in ["cancel", "small_stack"] {
        assert_eq!(calls(&corners.recorded(&[], &[mode]), "work"), 1, "{mode}");
        assert_eq!(calls(&corners.preloaded("calls", &[mode]), "work"), 1, "{mode}");
    }
}

#[test]
fn making_a_thread_does_not_clear_dlerror() {
    assert_eq!(calls(&Corners::new().recorded(&[], &["dlerror"]), "work"), 1);
}

#[test]
fn allocations_are_recorded_after_a_jump_out_of_malloc() {
    assert_eq!(bytes_from(&Corners::new().recorded(&["--alloc"], &["jump"]), "work"), 10);
}

#[test]
fn a_plugins_constructor_can_start_the_drain_and_wait_for_it() {
    let corners = Corners::new();
    corners.build(&["-DPLUGIN=50000", "-shared", "-oplugin.so"]);
    assert_eq!(calls(&corners.preloaded("calls,ring-size=64K", &["load", "./plugin.so"]), "work"), 50_000);
}

#[test]
fn a_librarys_signal_handler_can_interrupt_the_loader() {
    let corners = Corners::new();
    corners.build(&["-DPLUGIN=1", "-shared", "-oplugin.so"]);
    let report = corners.recorded(&[], &["reload", "./plugin.so"]);
    assert_eq!(calls(&report, "work"), 501);
    assert!(calls(&report, "on_alarm") > 0);
}

#[test]
fn a_handler_that_jumps_out_of_a_waiting_hook_leaves_the_thread_cancellable() {
    assert!(calls(&Corners::new().recorded(&["--ring-size", "16K"], &["timeouts"]), "spin") > 0);
}

#[test]
fn plugins_keep_their_names_beside_another_namespace_and_in_a_grandchild() {
    let corners = Corners::new();
    corners.build(&["-DNAME=alpha", "-shared", "-oalpha.so"]);
    corners.build(&["-DNAME=beta", "-shared", "-obeta.so"]);
    for mode in ["namespace", "grandchild"] {
        let report = corners.recorded(&[], &[mode]);
        assert_eq!((calls(&report, "alpha"), calls(&report, "beta")), (1, 1), "{mode}");
    }
}
