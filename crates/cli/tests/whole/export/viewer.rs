//! `ringtrace view`, in a real browser.

use std::fs;
use std::io::Write;
use std::process::Stdio;

use ringtrace_trace::{ClassId, Event, Exit};
use serde_json::{Value, json};

use super::browser::Browser;
use super::page::{METHOD_NAMES, place_in_lane, start_browser, window_ms};
use super::server::Served;
use super::shop::{Builder, ODD_NAME, shop};
use crate::support::{RINGTRACE, Running, Scratch, wait_for};

/// Fails unless `text`, such as `1.25 ms` or `1,000`, is `value` as far as its digits go.
#[track_caller]
fn assert_spells(text: &str, value: &Value) {
    let (digits, unit) = text.split_once(' ').unwrap_or((text, ""));
    let size = match unit {
        "" | "ns" | "B" => 1.0,
        "µs" => 1e3,
        "ms" => 1e6,
        "s" => 1e9,
        "KiB" => 1024.0,
        "MiB" => 1024.0 * 1024.0,
        _ => panic!("{text}"),
    };
    let last_digit = size / 10f64.powi(digits.split_once('.').map_or(0, |(_, rest)| rest.len() as i32));
    let error = digits.replace(',', "").parse::<f64>().unwrap() * size - value.as_f64().unwrap();
    assert!(error.abs() <= last_digit * 0.501, "{text} is not {value}");
}

/// Compares the page with `report --json`, under the flags that the page shows.
#[track_caller]
fn assert_agrees(browser: &mut Browser, scratch: &Scratch, file: &str, is_whole: bool) {
    let flags = browser.text("#timeline code");
    let flags = flags.split(' ').filter(|_| !is_whole);
    let report = scratch.ringtrace(["report", "--json", file].into_iter().chain(flags)).ok().json();
    let methods = report["methods"].as_array().unwrap();
    browser.tab("Methods");
    let cells = browser.texts("#methods .rows td");
    assert!(!methods.is_empty() && cells.len() == 7 * methods.len(), "{cells:?}");
    for row in cells.chunks(7) {
        let method = methods.iter().find(|it| it["name"] == row[0]).unwrap();
        for (text, key) in
            row[1..].iter().zip(["calls", "self_ns", "total_ns", "median_ns", "p99_ns", "max_ns"])
        {
            assert_spells(text, &method[key]);
        }
    }
    let heap = &report["allocations"];
    let figures =
        [("Events", &report["events"]), ("Allocated", &heap["bytes"]), ("Peak heap", &heap["peak_bytes"])];
    let tiles = browser.value("Object.fromEntries([...document.querySelectorAll('.tile')].map(it => [it.firstChild.data, it.children[0].textContent]))");
    for (title, value) in figures {
        assert_spells(tiles[title].as_str().unwrap_or("0"), value);
    }
}

#[test]
fn the_figures_follow_the_window_and_the_url_holds_the_view() {
    let scratch = shop();
    let served = Served::start(&scratch, "shop.rtrace");
    let (_turn, mut browser) = start_browser();
    browser.go(&served.url);
    assert_eq!(browser.texts("h1, .pill"), ["shop", "Complete trace"]);
    assert_agrees(&mut browser, &scratch, "shop.rtrace", true);
    assert!(browser.texts(METHOD_NAMES).contains(&ODD_NAME.into()));

    let [from, to] = [0.1, 0.45].map(|part| place_in_lane(&mut browser, "GC pauses", 0, part));
    browser.drag(from, to);
    let window = window_ms(&mut browser);
    assert_agrees(&mut browser, &scratch, "shop.rtrace", false);
    browser.tab("Slowest");
    assert!(browser.text("#slowest aside").contains("cut off at the edge"));
    browser.click(".lane button", "worker");
    assert_agrees(&mut browser, &scratch, "shop.rtrace", false);
    assert_eq!(browser.texts(METHOD_NAMES), [ODD_NAME]);

    // Back over the tab, the thread, the tab and the stretch.
    browser.back();
    browser.back();
    assert_eq!(browser.text("#slowest .chosen td"), "serve");
    browser.back();
    assert_eq!((window_ms(&mut browser), browser.texts(METHOD_NAMES).len()), (window, 5));
    browser.back();
    assert_eq!((window_ms(&mut browser), browser.texts(METHOD_NAMES).len()), ([0.0, 20.0], 7));

    browser.go(&format!("{}#from=2000000&to=3000000&tab=methods", served.url));
    browser.type_into("#methods input", "look");
    browser.reload();
    assert_eq!(browser.texts("#methods .rows td")[..3], ["lookup", "10", "200 µs"]);
    browser.go(&format!(
        "{}#from=9e99&to=-1&thread=x&tab=%00&method=77&focus=<b>&mark=__&band=3&sort=~",
        served.url
    ));
    assert_eq!(window_ms(&mut browser), [0.0, 20.0]);

    assert_eq!(browser.value("[window.ran ?? 0, document.scripts.length]"), json!([0, 2]));

    let whole = fs::read(scratch.path("shop.rtrace")).unwrap();
    fs::write(scratch.path("cut.rtrace"), &whole[..whole.len() / 2]).unwrap();
    let cut = Served::start(&scratch, "cut.rtrace");
    browser.go(&cut.url);
    assert_eq!(browser.texts(".pill"), ["Incomplete trace"]);
    assert_agrees(&mut browser, &scratch, "cut.rtrace", true);
}

#[test]
fn everything_is_a_few_keys_away() {
    let scratch = shop();
    let served = Served::start(&scratch, "shop.rtrace");
    let (_turn, mut browser) = start_browser();
    browser.go(&served.url);
    let marked = |browser: &mut Browser| browser.text("#timeline .top p");

    browser.press("1 ArrowDown ArrowDown Enter");
    assert_eq!(browser.texts(".frame"), ["handle", "lookup", "parse"]);
    browser.press("Escape / h a n d Enter ArrowDown f");
    assert_eq!(browser.texts(".frame"), ["All", "handle", "lookup", "parse"]);

    browser.press("2 ArrowDown Enter");
    assert_eq!(browser.texts("aside .title, :focus .name"), ["lookup", "handle"]);
    browser.press("Enter");
    assert_eq!(browser.text("aside .title"), "handle");
    // Past its callees to the slowest band, which has one call.
    browser.press("Tab Tab Enter Tab Enter");
    assert_eq!(marked(&mut browser), "handle 3.05 ms, starting at 7.3 ms · value 73");

    browser.press("t ArrowDown");
    assert!(marked(&mut browser).starts_with("lookup 3.02 ms"));
    browser.press("ArrowLeft Enter");
    assert_eq!(window_ms(&mut browser), [7.304, 7.316]);
    browser.press("s d");
    assert_eq!(window_ms(&mut browser), [7.304, 7.328]);
    browser.press("x 0 m");
    assert_eq!((browser.text("aside .title"), browser.texts(METHOD_NAMES).len()), ("parse".into(), 4));
    browser.press("3 ArrowDown ArrowDown Enter");
    assert!(marked(&mut browser).starts_with("lookup 3.02 ms"));
    browser.press("?");
    assert!(browser.text("dialog").contains("invert"));
    browser.press("Escape");
    assert!(browser.texts("dialog").is_empty());
}

#[test]
fn a_deep_call_is_found_on_the_last_of_many_threads() {
    let scratch = Scratch::new();
    let mut trace = Builder::new(&scratch, |_| {});
    let [down, needle] = ["down", "needle"].map(|name| trace.method(name));
    let back = Event::Leave(Exit::Return);
    for number in 1..=2001 {
        let thread = trace.thread(number, "worker");
        let methods = if number == 2001 { [vec![down; 60], vec![needle]].concat() } else { vec![down] };
        let enters = methods.iter().map(|&method| (number * 1000, Event::Enter(method)));
        trace.write(thread, enters.chain(methods.iter().map(|_| (number * 1000 + 30, back))));
    }
    trace.finish();
    let served = Served::start(&scratch, "shop.rtrace");
    let (_turn, mut browser) = start_browser();
    browser.go(&format!("{}#tab=methods&filter=needle", served.url));
    assert!(browser.texts(".lane").len() < 20);
    browser.click(".bands button", "");
    browser.click(".calls .entry", "#2001");
    assert!(browser.text("#timeline .top p").starts_with("needle 30 ns"));
    let is_in_sight = "{ const box = document.querySelector('.lanes'), row = [...document.querySelectorAll('.lane')].pop().offsetTop + 60 * 18;
        row >= box.scrollTop && row + 18 <= box.scrollTop + box.clientHeight }";
    assert_eq!(browser.value(is_in_sight), true);
    browser.reload();
    assert_eq!(browser.value(is_in_sight), true);

    scratch.ringtrace(["export", "shop.rtrace", "-o", "report.html"]).ok();
    browser.open(&scratch.path("report.html"));
    assert!(browser.text("#timeline .left-out").starts_with("Of 2,001 lanes, the 200"));
}

#[test]
fn a_program_is_followed_while_it_runs_and_its_source_is_shown() {
    let scratch = Scratch::new();
    let program = scratch.native("gcc", "attach/service.c", &["-g", "-pthread", "-finstrument-functions"]);
    let mut record = Running::start(
        scratch.command(RINGTRACE).args(["record", "--calls", "--", &program]).stdin(Stdio::piped()),
    );
    writeln!(record.input().as_mut().unwrap(), "steps 1000").unwrap();
    wait_for("the trace", || fs::metadata(scratch.path("trace.rtrace")).ok().filter(|it| it.len() > 0));
    let served = Served::start(&scratch, "trace.rtrace");
    let (_turn, mut browser) = start_browser();
    browser.go(&format!("{}#tab=methods&filter=step&sort=Calls", served.url));
    let has_calls =
        |count| format!("document.querySelectorAll('#methods .rows td')[1]?.textContent == '{count}'");
    browser.wait_until(&has_calls("1,000"));
    assert_eq!(browser.texts(".pill"), ["Still recording"]);
    writeln!(record.input().as_mut().unwrap(), "steps 234").unwrap();
    browser.wait_until(&has_calls("1,234"));
    record.input().take();
    record.wait().ok();
    browser.wait_until("document.querySelector('.pill').textContent == 'Complete trace'");
    browser.settle();
    assert_eq!(browser.texts(".lines .chosen td"), ["20", "KEEP void step(void) { state = state * 3 + 1; }"]);
}

#[test]
fn memory_shows_what_was_live_at_any_moment() {
    let scratch = Scratch::new();
    let mut trace = Builder::new(&scratch, |_| {});
    let (keep, main) = (trace.method("keep"), trace.thread(1, "main"));
    let (class, stack) = (ClassId::NONE, trace.stack(&[keep]));
    // One more block each millisecond, and then one fewer.
    let event = |step: u64| match step {
        ..10 => Event::Alloc { address: 0x1000 * (step + 1), size: 100, class, stack },
        _ => Event::Free { address: 0x1000 * (step - 9) },
    };
    trace.write(main, (0..19).map(|step| (step * 1_000_000, event(step))));
    trace.finish();
    let served = Served::start(&scratch, "shop.rtrace");
    let (_turn, mut browser) = start_browser();
    browser.go(&served.url);
    let in_view = |browser: &mut Browser| browser.text("#memory .foot span");
    assert_eq!(in_view(&mut browser), "In view: 1000 B, 100.0% of all");
    let [left, top, width, _] = browser.find(".chart", "");
    let place = (left + width * 2.7 / 20.0, top + 20.0);
    browser.drag(place, place);
    assert_eq!(in_view(&mut browser), "In view: 300 B, 100.0% of all");
    browser.press("] ] ]");
    assert_eq!(in_view(&mut browser), "In view: 500 B, 100.0% of all");
    // What was live before a window counts in it.
    browser.go(&format!("{}#from=12500000&to=15000000", served.url));
    assert_eq!(in_view(&mut browser), "In view: 700 B, 100.0% of all");
}
