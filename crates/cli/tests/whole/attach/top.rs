//! `top` in a real pseudo-terminal, whose screen an emulator keeps.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::FromRawFd;
use std::os::unix::process::CommandExt;
use std::process::Child;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use wait_timeout::ChildExt;

use super::Service;
use crate::support::{RINGTRACE, Scratch, wait_for};

struct Top {
    child: Child,
    keyboard: File,
    emulator: Arc<Mutex<vt100::Parser>>,
}

impl Top {
    fn start(scratch: &Scratch, arguments: &[&str]) -> Self {
        let (mut outer, mut inner, size) =
            (0, 0, libc::winsize { ws_row: 40, ws_col: 120, ws_xpixel: 0, ws_ypixel: 0 });
        // SAFETY: the places are valid, and the new descriptors have no other owner.
        let [outer, inner] = unsafe {
            assert_eq!(
                libc::openpty(&mut outer, &mut inner, std::ptr::null_mut(), std::ptr::null(), &size),
                0
            );
            // Copies, since those are closed when another test starts a program.
            [outer, inner].map(|descriptor| File::from_raw_fd(descriptor).try_clone().unwrap())
        };
        let mut command = scratch.command(RINGTRACE);
        command
            .arg("top")
            .args(arguments)
            .stdin(inner.try_clone().unwrap())
            .stdout(inner.try_clone().unwrap())
            .stderr(inner);
        // SAFETY: it makes two system calls, which give the program this terminal as its own.
        unsafe { command.pre_exec(|| Ok(_ = (libc::setsid(), libc::ioctl(0, libc::TIOCSCTTY, 0)))) };
        let emulator = Arc::new(Mutex::new(vt100::Parser::new(
            size.ws_row.try_into().unwrap(),
            size.ws_col.try_into().unwrap(),
            0,
        )));
        let (mut output, screen) = (outer.try_clone().unwrap(), emulator.clone());
        std::thread::spawn(move || {
            let mut bytes = [0; 4096];
            while let Ok(count @ 1..) = output.read(&mut bytes) {
                screen.lock().unwrap().process(&bytes[..count]);
            }
        });
        Self { child: command.spawn().unwrap(), keyboard: outer, emulator }
    }

    fn screen(&self) -> String {
        self.emulator.lock().unwrap().screen().contents()
    }

    #[track_caller]
    fn shows(&self, is_right: impl Fn(&str) -> bool) -> String {
        let start = Instant::now();
        wait_for("the screen", || {
            assert!(start.elapsed() < Duration::from_secs(60), "the screen stays at:\n{}", self.screen());
            Some(self.screen()).filter(|screen| is_right(screen))
        })
    }

    fn press(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    #[track_caller]
    fn exits(&mut self, status: i32) {
        assert_eq!(
            self.child.wait_timeout(Duration::from_secs(60)).unwrap().unwrap().code(),
            Some(status),
            "{}",
            self.screen()
        );
        wait_for("the screen to be given back", || {
            (!self.emulator.lock().unwrap().screen().alternate_screen()).then_some(())
        });
    }
}

impl Drop for Top {
    fn drop(&mut self) {
        _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

/// The words of the first row that ends in this name.
fn row<'a>(screen: &'a str, name: &str) -> Option<Vec<&'a str>> {
    screen.lines().map(|line| line.split_whitespace().collect::<Vec<_>>()).find(|words| words.contains(&name))
}

#[test]
fn a_running_process_is_shown_and_left_as_it_was() {
    let scratch = Scratch::new();
    let mut service = Service::of_c(&scratch, &[]);
    let mut top = Top::start(&scratch, &["--pid", &service.pid(), "--patch", "--calls", "--alloc"]);
    top.shows(|screen| screen.contains(&format!("(pid {})", service.pid())));
    service.ask("leak 2048");
    top.shows(|screen| {
        screen.lines().any(|line| line.contains("1.95 MiB") && line.contains("leak  service.c:"))
    });
    // It spans several refreshes, and is still shown whole.
    service.ask("nap 2500");
    top.shows(|screen| {
        screen
            .split_once("Slow calls")
            .and_then(|(_, rest)| row(rest, "nap"))
            .is_some_and(|it| it[2].starts_with("2.") && it[3] == "s")
    });

    top.press("p");
    let paused = top.shows(|screen| screen.starts_with("PAUSED"));
    service.ask("leak 2048");
    std::thread::sleep(Duration::from_millis(1500));
    assert_eq!(top.screen().lines().next(), paused.lines().next());
    assert!(!top.screen().contains("3.91 MiB"));
    top.press("p");
    top.shows(|screen| screen.contains("3.91 MiB"));
    top.press("q");
    top.exits(0);
    assert!(service.is_unpatched());
    service.ends_well();
}

#[test]
fn a_growing_trace_is_followed_and_the_keys_sort_filter_and_open_callers() {
    let scratch = Scratch::new();
    let program = scratch.native("gcc", "attach/service.c", &["-O1", "-pthread"]);
    let mut service =
        Service::start(scratch.command(RINGTRACE).args(["record", "-q", "--patch", "--", &program]));
    let mut top = Top::start(&scratch, &["trace.rtrace"]);
    top.shows(|screen| screen.contains("Methods"));
    service.ask("nap 10");
    top.shows(|screen| screen.contains("Slow calls") && row(screen, "nap").is_some());
    ["steps 1000", "nap 300"].into_iter().for_each(|command| drop(service.ask(command)));
    service.ends_well();
    top.shows(|screen| screen.starts_with("ended"));
    top.press("q");
    top.exits(0);

    let mut top = Top::start(&scratch, &["trace.rtrace"]);
    let comes_first = |screen: &str, first: &str, second: &str| {
        screen.find(first).zip(screen.find(second)).is_some_and(|(a, b)| a < b)
    };
    top.shows(|screen| comes_first(screen, " nap", " step"));
    top.press("ss");
    top.shows(|screen| screen.contains("▼calls/s") && comes_first(screen, " step", " nap"));
    top.press("/ste\r");
    top.shows(|screen| screen.contains("filter: ste") && !screen.contains(" nap"));
    top.press("\r");
    top.shows(|screen| screen.contains("Callers of step") && row(screen, "request").is_some());
    top.press("\x03");
    top.exits(0);
}

#[test]
fn a_refusal_is_an_ordinary_error() {
    let scratch = Scratch::new();
    let mut top = Top::start(&scratch, &["--pid", "4194305"]);
    top.exits(2);
    top.shows(|screen| screen.contains("no such process"));
    std::fs::write(scratch.path("text"), "no trace").unwrap();
    let mut top = Top::start(&scratch, &["text"]);
    top.exits(2);
    top.shows(|screen| screen.contains("not a trace"));
    scratch.ringtrace(["top", "text"]).exits(2).says("needs a terminal");
}
