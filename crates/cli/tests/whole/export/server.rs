//! What `ringtrace view` answers, and to whom.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use ringtrace_trace::{Event, Exit, Method};
use serde_json::{Value, json};

use super::shop::{Builder, shop};
use crate::support::{RINGTRACE, Running, Scratch, wait_for};

pub struct Served {
    pub url: String,
    process: Running,
}

impl Served {
    pub fn start(scratch: &Scratch, file: &str) -> Self {
        let process = Running::start(scratch.command(RINGTRACE).args(["view", "--no-open", file]));
        let url = wait_for("the URL", || Some(process.printed(1).split_once('\n')?.0.to_owned()));
        Self { url, process }
    }

    fn indexed(scratch: &Scratch, file: &str) -> Self {
        let served = Self::start(scratch, file);
        wait_for("the index", || (served.ask("status")["phase"] == "ready").then_some(()));
        served
    }

    /// The address, and the path of the page.
    fn parts(&self) -> (&str, &str) {
        let rest = self.url.strip_prefix("http://").unwrap();
        rest.split_at(rest.find('/').unwrap())
    }

    /// The status and the body.
    fn request(&self, method_and_path: &str, host: &str) -> (u16, String) {
        let mut stream = TcpStream::connect(self.parts().0).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
        write!(stream, "{method_and_path} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n").unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).unwrap();
        (response[9..12].parse().unwrap(), response.split_once("\r\n\r\n").unwrap().1.into())
    }

    fn get(&self, question: &str) -> (u16, String) {
        let (address, page) = self.parts();
        self.request(&format!("GET {page}{question}"), address)
    }

    #[track_caller]
    fn ask(&self, question: &str) -> Value {
        let (status, body) = self.get(question);
        assert_eq!(status, 200, "{body}");
        serde_json::from_str(&body).unwrap()
    }

    /// Name, start and duration of each slice of the first lane, and what that hides.
    fn slices(&self, question: &str) -> (Vec<(String, u64, u64)>, Value) {
        let answer = self.ask(question);
        let slice = |it: &Value| {
            let name = answer["names"][it[1].as_u64().unwrap() as usize].as_str().unwrap();
            (name.into(), it[2].as_u64().unwrap(), it[3].as_u64().unwrap())
        };
        (
            answer["lanes"][0]["slices"].as_array().unwrap().iter().map(slice).collect(),
            answer["lanes"][0]["hidden"].clone(),
        )
    }
}

#[test]
fn only_the_holder_of_the_url_gets_anything_and_no_other_file() {
    let scratch = shop();
    let served = Served::indexed(&scratch, "shop.rtrace");
    let (address, page) = served.parts();
    let port: u16 = address.strip_prefix("127.0.0.1:").unwrap().parse().unwrap();
    let sockets = fs::read_to_string(format!("/proc/{}/net/tcp", served.process.pid())).unwrap();
    assert!(sockets.contains(&format!(" 0100007F:{port:04X} 00000000:0000 0A")), "{sockets}");
    assert_ne!(Served::start(&scratch, "shop.rtrace").parts().1, page);

    assert_eq!(served.get("").0, 200);
    assert_eq!(served.request(&format!("GET {page}status"), "localhost:8080").0, 200);
    for host in ["tracer.example", "127.0.0.1.example", ""] {
        assert_eq!(served.request(&format!("GET {page}status"), host).0, 403, "{host}");
    }
    for path in ["/", "/status", "//status", &format!("{}/status", &page[..page.len() - 2])] {
        assert_eq!(served.request(&format!("GET {path}"), address).0, 403, "{path}");
    }
    assert_eq!(served.request(&format!("POST {page}status"), address).0, 405);
    for path in ["shop.rtrace", "../shop.rtrace", "shop.rtrace.index"] {
        assert_eq!(served.get(path).0, 404, "{path}");
    }
    for question in ["page?from=5&to=4", "page?file=x", "lanes?lanes=calls", "lanes?from=-1"] {
        assert_eq!(served.get(question).0, 400, "{question}");
    }
    let far = u64::MAX;
    for question in [
        &format!("lanes?from={far}&lanes=calls.999:4294967295,counter.7.7"),
        "calls?method=99999",
        &format!("page?from={far}"),
    ] {
        assert_eq!(served.get(question).0, 200, "{question}");
    }
    scratch
        .ringtrace(["view", "--no-open", "shop.rtrace", "--port", &port.to_string()])
        .exits(2)
        .says("cannot listen");
    fs::write(scratch.path("notes"), "some text, which is long enough for a header").unwrap();
    assert_eq!(scratch.ringtrace(["view", "--no-open", "notes"]).exits(2).says("notes").stdout, "");
}

#[test]
fn a_trace_cannot_have_any_file_shown_as_its_source() {
    let scratch = Scratch::new();
    fs::write(scratch.path("secret"), "private\n").unwrap();
    fs::write(scratch.path("real.c"), "one\ntwo\n").unwrap();
    std::os::unix::fs::symlink("secret", scratch.path("link.c")).unwrap();
    let mut trace = Builder::new(&scratch, |_| {});
    let ids = ["real.c", "secret", "link.c", "gone.c"].map(|file| {
        trace
            .catalog
            .add_method(Method::with(|it| (it.name, it.file, it.line) = (file.into(), file.into(), 2)))
    });
    trace.finish();
    let served = Served::indexed(&scratch, "shop.rtrace");
    let [real, others @ ..] = ids.map(|id| served.ask(&format!("listing?method={}", id.0)));
    assert_eq!(real, json!({"first": 1, "lines": ["one", "two"]}));
    assert!(others.iter().all(|it| it["missing"].is_string() && it["lines"].is_null()), "{others:?}");
}

const STEPS: u64 = 1_500_000;

/// `main` calls `step` every 100 ns, for 40 ns and the last two digits of its number, halved.
fn long_trace() -> Scratch {
    let scratch = Scratch::new();
    let mut trace = Builder::new(&scratch, |process| process.end_ns = 0);
    let ([main, step], thread) = (["main", "step"].map(|name| trace.method(name)), trace.thread(1, "main"));
    let back = Event::Leave(Exit::Return);
    let steps =
        (0..STEPS).flat_map(|it| [(it * 100, Event::Enter(step)), (it * 100 + 40 + it % 100 / 2, back)]);
    trace.write(thread, [(0, Event::Enter(main))].into_iter().chain(steps).chain([(STEPS * 100, back)]));
    trace.finish();
    scratch
}

#[test]
fn any_call_is_reached_through_the_index() {
    let scratch = long_trace();
    let step = |number: u64| ("step".to_owned(), number * 100, 40 + number % 100 / 2);
    let mut index_file = None;
    // The second time from the kept index.
    for _ in 0..2 {
        let served = Served::indexed(&scratch, "shop.rtrace");
        let (slices, hidden) = served.slices("lanes?from=0&to=150000000&columns=500&lanes=calls.1:2");
        assert!(slices.len() > 100 && slices.len() <= 502 && hidden == 89, "{} {hidden}", slices.len());
        for first in [1, 4_999, 777_777, STEPS - 30] {
            let window = format!("from={}&to={}", first * 100, first * 100 + 1999);
            let (slices, hidden) = served.slices(&format!("lanes?{window}&columns=500&lanes=calls.1:2"));
            let expected =
                [("main".to_owned(), 0, STEPS * 100)].into_iter().chain((first..first + 20).map(step));
            assert_eq!((slices, hidden), (expected.collect(), Value::Null));
            assert_eq!(served.ask(&format!("page?{window}"))["calls"], 20);
        }
        let (calls, _) = served.slices("calls?method=2&least=89&from=90000000");
        assert_eq!(
            calls,
            (0..25).flat_map(|it| [900_098 + it * 100, 900_099 + it * 100]).map(step).collect::<Vec<_>>()
        );
        let inode = wait_for("the kept index", || fs::metadata(scratch.path("shop.rtrace.index")).ok()).ino();
        assert_eq!(*index_file.get_or_insert(inode), inode);
    }

    // The index of another trace, and a damaged one, are made anew.
    fs::copy(shop().path("shop.rtrace"), scratch.path("shop.rtrace")).unwrap();
    assert_eq!(Served::indexed(&scratch, "shop.rtrace").ask("page")["calls"], 403);
    fs::File::options().write(true).open(scratch.path("shop.rtrace.index")).unwrap().set_len(60).unwrap();
    assert_eq!(Served::indexed(&scratch, "shop.rtrace").ask("page")["calls"], 403);
    fs::write(scratch.path("shop.rtrace.index"), "someone's notes").unwrap();
    let served = Served::indexed(&scratch, "shop.rtrace");
    wait_for("a note", || served.process.printed(2).contains("is another file").then_some(()));
    assert_eq!(fs::read(scratch.path("shop.rtrace.index")).unwrap(), b"someone's notes");
}

#[test]
fn released_traces_and_mono_logs_are_served_and_left_as_they_are() {
    let scratch = Scratch::new();
    let released =
        fs::read(concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/data/version-1.rtrace")).unwrap();
    fs::write(scratch.path("old.rtrace"), &released).unwrap();
    scratch.ringtrace(["export", "old.rtrace", "-o", "old.mlpd"]).ok();
    for file in ["old.rtrace", "old.mlpd"] {
        let report = scratch.report(file);
        let calls: u64 =
            report["methods"].as_array().unwrap().iter().map(|it| it["calls"].as_u64().unwrap()).sum();
        let served = Served::indexed(&scratch, file);
        assert!(calls > 0 && served.ask("page")["calls"] == calls, "{file}");
        let headings = served.ask("headings");
        let lane = headings.as_array().unwrap().iter().find(|it| it["rows"].as_u64() > Some(1)).unwrap();
        let end = &served.ask("status")["duration"];
        assert!(
            !served
                .slices(&format!("lanes?to={end}&columns=100&lanes={}:9", lane["id"].as_str().unwrap()))
                .0
                .is_empty()
        );
    }
    assert!(scratch.path("old.rtrace.index").exists());
    assert_eq!(fs::read(scratch.path("old.rtrace")).unwrap(), released);
}
