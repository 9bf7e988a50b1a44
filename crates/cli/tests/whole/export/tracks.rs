//! Perfetto, Chrome and speedscope. `scripts/check-exports.sh` loads them into the real viewers.

use std::collections::{BTreeMap, HashMap};

use ringtrace_trace::{Event, Exit};
use serde_json::Value;

use super::protobuf::Message;
use super::shop::{Builder, END_NS, ODD_NAME, US, shop};
use super::{export, exported};
use crate::support::Scratch;

#[derive(Debug, Default)]
struct Slice {
    thread: String,
    name: String,
    start: u64,
    duration: u64,
    value: Option<u64>,
}

/// What a viewer would show.
#[derive(Default)]
struct Shown {
    open: HashMap<String, Vec<Slice>>,
    /// The most slices that were open at once on a thread.
    deepest: usize,
    slices: Vec<Slice>,
    instants: Vec<String>,
    counters: HashMap<String, Vec<i64>>,
}

impl Shown {
    fn begin(&mut self, thread: &str, name: &str, start: u64) {
        let slice = Slice { thread: thread.into(), name: name.into(), start, ..Slice::default() };
        self.open.entry(thread.into()).or_default().push(slice);
        self.deepest = self.deepest.max(self.open[thread].len());
    }

    fn end(&mut self, thread: &str, end: u64, value: Option<u64>) {
        let slice = self.open.get_mut(thread).unwrap().pop().unwrap();
        self.slices.push(Slice { duration: end - slice.start, value, ..slice });
    }

    /// For each name, the number of slices and their total duration.
    fn totals(&self) -> BTreeMap<&str, (u64, u64)> {
        assert!(self.open.values().all(Vec::is_empty), "a slice never ends");
        let mut totals = BTreeMap::<_, (u64, u64)>::new();
        for slice in &self.slices {
            let total = totals.entry(slice.name.as_str()).or_default();
            *total = (total.0 + 1, total.1 + slice.duration);
        }
        totals
    }
}

fn perfetto(scratch: &Scratch, flags: &[&str]) -> Shown {
    let bytes = exported(scratch, "perfetto", flags);
    let packets = Message(&bytes).messages(1);
    let mut tracks = HashMap::new();
    for track in packets.iter().filter_map(|packet| packet.message(60)) {
        let name = track.text(2).or(track.message(4).and_then(|thread| thread.text(5)));
        tracks.insert(track.number(1), name.unwrap_or_default());
    }
    let (mut shown, mut names) = (Shown::default(), HashMap::new());
    for packet in packets {
        for name in packet.message(12).map(|interned| interned.messages(2)).unwrap_or_default() {
            assert!(names.insert(name.number(1), name.text(2).unwrap()).is_none(), "interned twice");
        }
        let Some(event) = packet.message(11) else { continue };
        let (time, track) = (packet.number(8), tracks[&event.number(11)]);
        let name = || event.text(23).unwrap_or_else(|| names[&event.number(10)]);
        let value = event.messages(4).into_iter().find(|annotation| annotation.text(10) == Some("value"));
        match event.number(9) {
            1 => shown.begin(track, name(), time),
            2 => shown.end(track, time, value.map(|value| value.number(4))),
            3 => shown.instants.push(name().into()),
            4 => shown.counters.entry(track.into()).or_default().push(event.number(30) as i64),
            other => panic!("event type {other}"),
        }
    }
    shown
}

fn chrome(scratch: &Scratch, flags: &[&str]) -> Shown {
    let file: Value = serde_json::from_slice(&exported(scratch, "chrome", flags)).unwrap();
    let events = file["traceEvents"].as_array().unwrap();
    let names = events.iter().filter(|event| event["name"] == "thread_name");
    let threads: HashMap<_, _> =
        names.map(|event| (&event["tid"], event["args"]["name"].as_str().unwrap())).collect();
    let mut shown = Shown::default();
    for event in events {
        let time = || (event["ts"].as_f64().unwrap() * 1000.0).round() as u64;
        let (name, value) = (|| event["name"].as_str().unwrap(), &event["args"]["value"]);
        match event["ph"].as_str().unwrap() {
            "B" => shown.begin(threads[&event["tid"]], name(), time()),
            "E" => shown.end(threads[&event["tid"]], time(), value.as_u64()),
            "i" => shown.instants.push(name().into()),
            "C" => shown.counters.entry(name().into()).or_default().push(value.as_i64().unwrap()),
            other => assert_eq!(other, "M"),
        }
    }
    shown
}

fn speedscope(scratch: &Scratch, flags: &[&str]) -> Shown {
    let file: Value = serde_json::from_slice(&exported(scratch, "speedscope", flags)).unwrap();
    let mut shown = Shown::default();
    for profile in file["profiles"].as_array().unwrap() {
        let thread = profile["name"].as_str().unwrap().split(' ').nth(1).unwrap();
        let events = profile["events"].as_array().unwrap();
        assert!(events.is_sorted_by_key(|event| event["at"].as_u64()));
        assert_eq!(profile["endValue"], events.last().unwrap()["at"]);
        for event in events {
            let name =
                file["shared"]["frames"][event["frame"].as_u64().unwrap() as usize]["name"].as_str().unwrap();
            if event["type"] == "O" {
                shown.begin(thread, name, event["at"].as_u64().unwrap());
            } else {
                shown.end(thread, event["at"].as_u64().unwrap(), None);
                assert_eq!(shown.slices.last().unwrap().name, name);
            }
        }
    }
    shown
}

const VIEWERS: [fn(&Scratch, &[&str]) -> Shown; 3] = [perfetto, chrome, speedscope];

#[test]
fn every_call_keeps_its_thread_and_duration() {
    let scratch = shop();
    for viewer in VIEWERS {
        let shown = viewer(&scratch, &[]);
        let mut totals = shown.totals();
        totals.remove("GC pause");
        let expected = [
            ("serve", (1, END_NS)),
            ("handle", (100, 8000 * US)),
            ("parse", (100, 1000 * US)),
            ("lookup", (100, 5000 * US)),
            (ODD_NAME, (100, 100_100)),
            ("fetch", (2, 12 * US)),
            ("wait", (1, 2000 * US)),
        ];
        assert_eq!(totals, BTreeMap::from(expected));
        for slice in &shown.slices {
            let is_work = [ODD_NAME, "fetch", "wait"].contains(&slice.name.as_str());
            assert_eq!(slice.thread, if is_work { "worker" } else { "main" });
        }
    }
}

#[test]
fn values_marks_counters_and_pauses_are_shown() {
    let scratch = shop();
    for shown in [perfetto(&scratch, &[]), chrome(&scratch, &[])] {
        let slow = shown.slices.iter().find(|slice| slice.value == Some(73)).unwrap();
        assert_eq!((slow.name.as_str(), slow.start, slow.duration), ("handle", 7300 * US, 3050 * US));
        assert_eq!(shown.slices.iter().filter(|slice| slice.value.is_some()).count(), 100);
        assert_eq!(shown.instants, ["ready"]);
        assert_eq!(shown.counters["queue"], (-1..99).collect::<Vec<_>>());
        assert_eq!(shown.counters["Bytes allocated by 4242"].last(), Some(&10_000));
        assert_eq!(shown.totals()["GC pause"], (1, 1000 * US));
    }
}

#[test]
fn selectors_leave_durations_true() {
    let scratch = shop();
    for viewer in VIEWERS {
        let shown = viewer(&scratch, &["--min-duration", "2.5ms", "--thread", "main"]);
        let mut totals = shown.totals();
        totals.remove("GC pause");
        let expected = [("serve", (1, END_NS)), ("handle", (1, 3050 * US)), ("lookup", (1, 3020 * US))];
        assert_eq!(totals, BTreeMap::from(expected));

        let shown = viewer(&scratch, &["--from", "8ms", "--to", "9ms"]);
        assert_eq!(shown.totals(), ["serve", "handle", "lookup"].map(|name| (name, (1, 1000 * US))).into());
    }
}

#[test]
fn threads_with_one_system_id_stay_apart() {
    let scratch = Scratch::new();
    let mut trace = Builder::new(&scratch, |_| {});
    let work = trace.method("work");
    for (start, name) in [(0, "first"), (50, "second")] {
        let thread = trace.thread(77, name);
        trace.write(thread, [(start, Event::Enter(work)), (start + 10, Event::Leave(Exit::Return))]);
    }
    trace.finish();
    for viewer in VIEWERS {
        let shown = viewer(&scratch, &[]);
        let threads: Vec<_> = shown.slices.iter().map(|slice| (slice.thread.as_str(), slice.start)).collect();
        assert_eq!(threads, [("first", 0), ("second", 50)]);
    }
}

#[test]
fn calls_too_deep_for_perfetto_leave_the_outer_ones_true() {
    let scratch = Scratch::new();
    let mut trace = Builder::new(&scratch, |_| {});
    let (main, down, thread) = (trace.method("main"), trace.method("down"), trace.thread(4242, "main"));
    let dive =
        |depth: usize| [vec![Event::Enter(down); depth], vec![Event::Leave(Exit::Return); depth]].concat();
    // The last dive is still open when the trace ends.
    let events = [vec![Event::Enter(main)], dive(600), dive(499), vec![Event::Enter(down); 550]];
    trace.write(thread, (0..).zip(events.concat()));
    trace.finish();
    for viewer in [perfetto, chrome] {
        let shown = viewer(&scratch, &[]);
        assert_eq!(shown.deepest, 501);
        let totals = shown.totals();
        assert_eq!((totals["main"], totals["down"].0), ((1, END_NS), 3 * 499));
        // The 500th `down` of the first dive spans 101 enters and as many leaves.
        assert_eq!(totals["[deeper calls]"], (2, 201 + END_NS - (1200 + 998 + 500)));
    }
    for format in ["perfetto", "chrome"] {
        export(&scratch, format, &[]).ok().says("more than 500 deep").says("stand for 152 calls");
    }
    assert_eq!(speedscope(&scratch, &[]).deepest, 601);
}

#[test]
fn an_export_too_large_for_its_viewer_suggests_selectors() {
    let scratch = Scratch::new();
    let mut trace = Builder::new(&scratch, |_| {});
    let (tick, main) = (trace.method("tick"), trace.thread(4242, "main"));
    let call = |index: u64| [(2 * index, Event::Enter(tick)), (2 * index + 1, Event::Leave(Exit::Return))];
    trace.write(main, (0..2_000_001).flat_map(call));
    trace.finish();
    let large = scratch.ringtrace(["export", "shop.rtrace", "--format", "chrome", "-o", "/dev/null"]);
    large.ok().says("2,000,001 entries").says("--min-duration");
    assert_eq!(export(&scratch, "chrome", &["--to", "1us"]).ok().stderr, "");
}
