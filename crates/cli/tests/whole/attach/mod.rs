//! `record --pid`, `top`, and the commands for samples and waits.

mod commands;
mod harm;
mod mono;
mod native;
mod refusals;
mod rust;
mod top;

use std::fs;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::support::{RINGTRACE, Running, Scratch, wait_for};

/// A program that has said "ready", answers each line with one, and says "ok" when its input ends.
struct Service(Running);

impl Service {
    fn start(command: &mut Command) -> Self {
        let running = Running::start(command.stdin(Stdio::piped()));
        wait_for("the program to be ready", || running.printed(1).contains("ready\n").then_some(()));
        Self(running)
    }

    fn of_c(scratch: &Scratch, flags: &[&str]) -> Self {
        Self::start(&mut scratch.command(scratch.native(
            "gcc",
            "attach/service.c",
            &[&["-O1", "-g", "-pthread"], flags].concat(),
        )))
    }

    fn pid(&self) -> String {
        self.0.pid().to_string()
    }

    fn tell(&mut self, line: &str) {
        writeln!(self.0.input().as_mut().unwrap(), "{line}").unwrap();
    }

    /// Gives the answer.
    fn ask(&mut self, line: &str) -> String {
        let before = self.0.printed(1).len();
        self.tell(line);
        wait_for("an answer", || Some(self.0.printed(1)[before..].strip_suffix('\n')?.to_owned()))
    }

    /// Starts `record --pid`, and returns once that is recording.
    fn attach(&self, scratch: &Scratch, flags: &[&str]) -> Running {
        attached(scratch.command(RINGTRACE).args(["record", "--pid", &self.pid()]).args(flags))
    }

    /// The report of a recording of these commands.
    #[track_caller]
    fn record(&mut self, scratch: &Scratch, flags: &[&str], commands: &[&str]) -> Value {
        let record = self.attach(scratch, flags);
        commands.iter().for_each(|command| drop(self.ask(command)));
        finish(scratch, record)
    }

    /// Each line of `/proc/PID/maps`, as its words.
    fn mappings(&self) -> Vec<Vec<String>> {
        let maps = fs::read_to_string(format!("/proc/{}/maps", self.pid())).unwrap();
        maps.lines().map(|line| line.split_whitespace().map(String::from).collect()).collect()
    }

    fn has_library(&self) -> bool {
        self.mappings().iter().any(|words| words.last().unwrap().contains("libringtrace"))
    }

    /// Whether the code of every file is in memory as it is on disk.
    fn is_unpatched(&self) -> bool {
        let memory = fs::File::open(format!("/proc/{}/mem", self.pid())).unwrap();
        let number = |text: &str| u64::from_str_radix(text, 16).unwrap();
        self.mappings()
            .iter()
            .filter(|words| words[1].contains('x') && words.last().unwrap().starts_with('/'))
            .all(|words| {
                let (start, end) = words[0].split_once('-').unwrap();
                let mut code = [(); 2].map(|()| vec![0; (number(end) - number(start)) as usize]);
                memory.read_exact_at(&mut code[0], number(start)).unwrap();
                fs::File::open(&words[5]).unwrap().read_at(&mut code[1], number(&words[2])).unwrap();
                words[1] == "r-xp" && code[0] == code[1]
            })
    }

    #[track_caller]
    fn ends_well(mut self) {
        self.0.input().take();
        let outcome = self.0.wait().ok();
        assert!(outcome.stdout.ends_with("ok\n"), "{outcome:?}");
        assert_eq!(outcome.stderr.lines().find(|line| !line.contains("listening on")), None);
    }
}

#[track_caller]
fn attached(command: &mut Command) -> Running {
    let record = Running::start(command);
    let said = wait_for("`record` to attach", || {
        Some(record.printed(2)).filter(|it| it.contains("attached to") || it.contains("error"))
    });
    assert!(said.contains("attached to process"), "{said}");
    record
}

/// Ends a recording as Ctrl-C does, and gives its report.
#[track_caller]
fn finish(scratch: &Scratch, record: Running) -> Value {
    record.signal(libc::SIGINT);
    record.wait().ok();
    scratch.report("trace.rtrace")
}

fn has_note(report: &Value, key: &str, text: &str) -> bool {
    report[key].as_array().unwrap().iter().any(|note| note.as_str().unwrap().contains(text))
}

/// How many samples have this method on their stack.
fn samples_in(report: &Value, name: &str) -> u64 {
    let methods = report["samples"]["methods"].as_array().unwrap();
    methods.iter().find(|method| method["name"] == name).map_or(0, |method| method["total"].as_u64().unwrap())
}

/// The time of the waits of one kind that have `name` on their stack.
fn waited_ms(report: &Value, kind: &str, name: &str) -> u64 {
    let is_it = |wait: &&Value| {
        wait["kind"] == kind && wait["stack"].as_array().unwrap().iter().any(|frame| frame == name)
    };
    report["waits"]
        .as_array()
        .unwrap()
        .iter()
        .filter(is_it)
        .map(|wait| wait["total_ns"].as_u64().unwrap())
        .sum::<u64>()
        / 1_000_000
}
