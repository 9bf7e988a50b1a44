//! Folded stacks, flame graphs and pprof.

use std::collections::BTreeMap;
use std::io::Read;

use ringtrace_trace::{Event, Exit};

use super::protobuf::Message;
use super::shop::{Builder, US, many_paths, recursion, shop};
use super::{export, exported, exported_text};
use crate::support::{Scratch, run};

const ODD_FOLDED: &str = "</script><script>window.ran=1</script><!--\"\\ a,b c_12";

fn folded(scratch: &Scratch, flags: &[&str]) -> BTreeMap<String, u64> {
    let text = exported_text(scratch, "folded", flags);
    let lines = text.lines().map(|line| line.rsplit_once(' ').unwrap());
    lines.map(|(stack, amount)| (stack.into(), amount.parse().unwrap())).collect()
}

fn map<const N: usize>(entries: [(&str, u64); N]) -> BTreeMap<String, u64> {
    entries.map(|(stack, amount)| (stack.into(), amount)).into()
}

#[test]
fn folded_stacks_hold_each_weight() {
    let scratch = shop();
    let time = map([
        ("serve", 11_000 * US),
        ("serve;[GC pause]", 1000 * US),
        ("serve;handle", 2000 * US),
        ("serve;handle;parse", 1000 * US),
        ("serve;handle;lookup", 5000 * US),
        (ODD_FOLDED, 100_100),
        ("fetch", 12 * US),
        ("wait", 2000 * US),
    ]);
    assert_eq!(folded(&scratch, &[]), time);
    let calls = folded(&scratch, &["--weight", "calls"]);
    assert_eq!((calls["serve;handle;lookup"], calls["fetch"], calls.values().sum()), (100, 1, 403));
    for (weight, amount) in [("bytes", 10_000), ("allocations", 100), ("live-bytes", 5000)] {
        assert_eq!(folded(&scratch, &["--weight", weight]), map([("serve;handle;parse", amount)]));
    }
    export(&scratch, "folded", &["--weight", "samples"]).exits(2).says("--sample");
}

#[test]
fn calls_without_times_are_weighed_by_number() {
    let scratch = Scratch::new();
    let mut trace = Builder::new(&scratch, |process| process.is_timed = false);
    let (tick, main) = (trace.method("tick"), trace.thread(4242, "main"));
    trace.write(main, [[(0, Event::Enter(tick)), (0, Event::Leave(Exit::Return))]; 7].concat());
    trace.finish();
    assert_eq!(folded(&scratch, &[]), map([("tick", 7)]));
    export(&scratch, "flamegraph", &["--weight", "time"]).exits(2).says("no timed calls");
    export(&scratch, "perfetto", &[]).ok().says("no durations");
}

/// The tooltips of the frames, as an XML parser reads them.
fn flamegraph_titles(scratch: &Scratch, starting_with: &str) -> String {
    let query = format!("string(//*[local-name()='title'][starts-with(., '{starting_with}')])");
    run(scratch.command("xmllint").args(["--nonet", "--xpath", &query, "out"])).ok().stdout
}

#[test]
fn the_flame_graph_is_well_formed_and_true() {
    let scratch = shop();
    export(&scratch, "flamegraph", &[]).ok();
    assert!(flamegraph_titles(&scratch, "handle").starts_with("handle (8,000,000 ns"));
    assert!(flamegraph_titles(&scratch, "</script>").starts_with(&format!("{ODD_FOLDED} (100,100 ns")));
    export(&scratch, "flamegraph", &["--weight", "bytes"]).ok();
    assert!(flamegraph_titles(&scratch, "parse").starts_with("parse (10,000 bytes, 100.00%"));
}

#[test]
fn a_flame_graph_with_too_many_frames_keeps_its_total() {
    let scratch = many_paths(150);
    export(&scratch, "flamegraph", &[]).ok().says("too many to draw").says("--depth");
    // Each of 150 methods spends 10 + 11 + ... + 159 ns.
    assert!(flamegraph_titles(&scratch, "all").starts_with("all (1,901,250 ns"));
}

#[test]
fn a_very_deep_stack_is_cut_and_keeps_its_weight() {
    let scratch = recursion(100_000);
    export(&scratch, "folded", &[]).ok().says("more than 2000 frames");
    let stacks = folded(&scratch, &[]);
    assert_eq!((stacks.len(), stacks.values().sum()), (2001, 200_000));
    assert_eq!(stacks[&("down;".repeat(2000) + "[deeper frames]")], 196_000);
    for format in ["html", "flamegraph", "pprof", "perfetto", "speedscope", "parquet"] {
        assert!(exported(&scratch, format, &[]).len() < 8 << 20, "{format}");
    }
}

#[test]
fn pprof_holds_time_and_heap() {
    let mut bytes = Vec::new();
    flate2::read::GzDecoder::new(&*exported(&shop(), "pprof", &[])).read_to_end(&mut bytes).unwrap();
    let profile = Message(&bytes);
    let strings = profile.texts(6);
    let text = |message: Message, field| strings[message.number(field) as usize];
    let by_id = |table, id| profile.messages(table).into_iter().find(|entry| entry.number(1) == id).unwrap();
    let name = |location| text(by_id(5, by_id(4, location).message(4).unwrap().number(1)), 2);
    let types: Vec<_> = profile.messages(1).into_iter().map(|kind| text(kind, 1)).collect();
    assert_eq!((strings[0], text(profile, 14)), ("", "time"));

    let mut in_parse = BTreeMap::new();
    for sample in profile.messages(2) {
        if sample.numbers(1).into_iter().map(name).eq(["parse", "handle", "serve"]) {
            for (&kind, value) in types.iter().zip(sample.numbers(2)) {
                *in_parse.entry(kind.to_owned()).or_default() += value;
            }
        }
    }
    let heap =
        [("alloc_objects", 100), ("alloc_space", 10_000), ("inuse_objects", 50), ("inuse_space", 5000)];
    assert_eq!(in_parse, map(heap).into_iter().chain(map([("time", 1000 * US), ("calls", 100)])).collect());
}
