//! The one-file export, in a real browser. `viewer` has what needs a server.

use std::fs;
use std::sync::{Mutex, MutexGuard, PoisonError};

use ringtrace_trace::Ending;
use serde_json::json;

use super::browser::Browser;
use super::shop::{Builder, ODD_NAME, many_paths, recursion, shop, shop_that_dropped};
use crate::support::Scratch;

pub const METHOD_NAMES: &str = "#methods .rows tbody td:first-child";

/// A browser, and the turn to use one: several at once only slow each other down.
pub fn start_browser() -> (MutexGuard<'static, ()>, Browser) {
    static TURN: Mutex<()> = Mutex::new(());
    (TURN.lock().unwrap_or_else(PoisonError::into_inner), Browser::start())
}

fn show(browser: &mut Browser, scratch: &Scratch) {
    scratch.ringtrace(["export", "shop.rtrace", "--format", "html", "-o", "report.html"]).ok();
    browser.open(&scratch.path("report.html"));
}

#[test]
fn the_page_can_be_explored() {
    let (_turn, mut browser) = start_browser();
    let scratch = shop();
    show(&mut browser, &scratch);
    assert_eq!(browser.texts("h1, .pill"), ["shop", "Complete trace"]);
    let tiles = browser.texts(".tile b");
    assert_eq!((tiles[0].as_str(), tiles[2].as_str(), tiles[3].as_str()), ("20.0 ms", "403", "9.77 KiB"));
    sort_and_search_methods(&mut browser);
    zoom_the_flame_graph(&mut browser);
    zoom_the_timeline(&mut browser);
    switch_themes(&mut browser);
    assert_eq!(browser.value("[window.ran ?? 0, document.scripts.length]"), json!([0, 2]));
}

fn sort_and_search_methods(browser: &mut Browser) {
    browser.tab("Methods");
    assert_eq!(browser.texts(METHOD_NAMES)[..2], ["serve", "lookup"]);
    browser.click("#methods th button", "Total");
    assert_eq!(
        browser.texts(METHOD_NAMES),
        ["serve", "handle", "lookup", "wait", "parse", ODD_NAME, "fetch"]
    );
    browser.click("#methods th button", "Total");
    assert_eq!(browser.texts(METHOD_NAMES)[..2], ["fetch", ODD_NAME]);
    browser.click("#methods th button", "Method");
    assert_eq!(browser.texts(METHOD_NAMES)[1..4], ["fetch", "handle", "lookup"]);

    browser.type_into("#methods input", "<SCRIPT>");
    assert_eq!(browser.texts(METHOD_NAMES), [ODD_NAME]);
    browser.click(METHOD_NAMES, "");
    assert_eq!(browser.texts("#methods aside .title"), [ODD_NAME]);

    browser.type_into("#methods input", "hand");
    assert_eq!(browser.texts("#methods tbody td")[..4], ["handle", "100", "2.00 ms", "8.00 ms"]);
    browser.click(METHOD_NAMES, "");
    assert_eq!(browser.texts(".callers .entry span"), ["serve", "100×", "8.00 ms"]);
    assert_eq!(
        browser.texts(".callees .entry span"),
        ["lookup", "100×", "5.00 ms", "parse", "100×", "1.00 ms"]
    );
    browser.click(".callees .entry", "parse");
    assert_eq!(browser.texts(".callers .entry .name"), ["handle"]);
}

fn zoom_the_flame_graph(browser: &mut Browser) {
    let share =
        |browser: &mut Browser, name| browser.find(".frame", name)[2] / browser.find(".frames", "")[2];
    browser.tab("Flame graph");
    assert!((share(browser, "lookup") - 5.0 / 22.112).abs() < 0.01);
    browser.click(".frame", "handle");
    assert_eq!(browser.texts(".frame"), ["handle", "lookup", "parse"]);
    assert!((share(browser, "lookup") - 5.0 / 8.0).abs() < 0.01);
    browser.type_into("#flame input", "parse");
    assert_eq!(browser.texts(".frame.match"), ["parse"]);
    assert!(browser.text("#flame .foot").starts_with("Matches: 1.00 ms"));
    browser.type_into("#flame input", "fetch");
    assert!(browser.text("#flame .foot").contains("none is in view"));
    assert!(browser.texts(".searching").is_empty());
    browser.press("Enter");
    assert_eq!(browser.texts(".frame.cursor.match"), ["fetch"]);
    browser.click("#flame button", "Reset zoom");
    assert_eq!(browser.texts(".frame")[..2], ["All", "serve"]);

    browser.click("#flame button", "Invert");
    browser.click(".frame", "lookup");
    assert_eq!(browser.texts(".frame"), ["lookup", "handle", "serve"]);
    browser.click("#flame button", "Invert");

    browser.tab("Memory");
    for (kind, size) in [("Allocated bytes", "9.77 KiB"), ("Live at the end", "4.88 KiB")] {
        browser.click("#memory .switch button", kind);
        let [left, top, ..] = browser.find("#memory .frame", "parse");
        browser.hover((left + 20.0, top + 10.0));
        assert_eq!(browser.texts("#tooltip div"), ["parse", &format!("{size}, 100.0% of all · self {size}")]);
    }
}

/// The edges of the timeline, in milliseconds.
pub fn window_ms(browser: &mut Browser) -> [f64; 2] {
    let flags = browser.text("#timeline code");
    let words: Vec<_> = flags.split(' ').collect();
    [words[1], words[3]].map(|time| time.trim_end_matches("ms").parse().unwrap())
}

/// Where a moment, from 0 to 1, lies in a row of the lane with this label.
pub fn place_in_lane(browser: &mut Browser, label: &str, row: u32, part: f64) -> (f64, f64) {
    let top = browser.find(".lane", label)[1];
    let edges = browser.value(
        "(({left, width}) => [left, width])(document.querySelector('.sheet canvas').getBoundingClientRect())",
    );
    (edges[0].as_f64().unwrap() + edges[1].as_f64().unwrap() * part, top + 13.0 + 18.0 * f64::from(row))
}

fn zoom_the_timeline(browser: &mut Browser) {
    assert_eq!(
        browser.texts(".lane > div > :first-child"),
        ["Heap", "GC pauses", "main #1", "main #1", "worker #2", "queue"]
    );
    assert_eq!(window_ms(browser), [0.0, 20.0]);
    let mut told = |label, row, at_ms: f64| {
        let place = place_in_lane(browser, label, row, at_ms / 20.0);
        browser.hover(place);
        browser.texts("#tooltip div")
    };
    assert_eq!(told("GC pauses", 0, 15.5), ["GC pause, generation 0", "1.00 ms, starting at 15.0 ms"]);
    assert_eq!(
        told("worker", 0, 19.0),
        ["wait", "at least 2.00 ms, starting at 18.0 ms · had not ended when the trace did"]
    );
    assert_eq!(told("marks", 0, 0.02)[0], "ready");
    assert_eq!(told("queue", 0, 9.0)[0], "71");
    let [from, to] = [0.25, 0.75].map(|part| place_in_lane(browser, "GC pauses", 0, part));
    browser.drag(from, to);
    let [from, to] = window_ms(browser);
    assert!((from - 5.0).abs() < 0.2 && (to - 15.0).abs() < 0.2, "{from} to {to}");
    assert!(browser.text("nav p").contains("do not follow the timeline"));

    browser.tab("Slowest");
    browser.click("#slowest tbody tr", "handle");
    assert_eq!(browser.texts("#slowest .chosen td"), ["handle", "3.05 ms", "7.300 ms", "main #1", "73"]);
    assert_eq!(browser.texts("#slowest .entry span")[..3], ["lookup", "1×", "3.02 ms"]);
    browser.click("#slowest button", "Show on the timeline");
    assert_eq!(window_ms(browser), [6.995, 10.655]);
    assert_eq!(browser.text("#timeline .top p"), "handle 3.05 ms, starting at 7.3 ms · value 73");
    let place = place_in_lane(browser, "main", 2, 0.5);
    browser.hover(place);
    assert_eq!(browser.text("#tooltip div"), "lookup");
    let painted = format!(
        "{{ const canvas = document.querySelector('.sheet canvas'), box = canvas.getBoundingClientRect();
        canvas.getContext('2d').getImageData(canvas.width * 0.53, {} - box.top, 1, 1).data[3] }}",
        place.1
    );
    assert_eq!(browser.value(&painted), 255);

    browser.reload();
    assert_eq!(browser.texts("#slowest .chosen td")[4], "73");
    assert!(browser.text("#timeline .top p").starts_with("handle 3.05 ms"));
    browser.resize(640);
    let [left, _, width, _] = browser.find("#slowest .chosen td:last-child", "73");
    assert!(left + width <= 640.0 && browser.value("document.documentElement.scrollWidth <= 640") == true);
}

fn switch_themes(browser: &mut Browser) {
    let is_dark = "getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0] < 128";
    for (scheme, expected) in [("light", false), ("dark", true)] {
        let features = json!([{"name": "prefers-color-scheme", "value": scheme}]);
        browser.call("Emulation.setEmulatedMedia", json!({"features": features}));
        assert_eq!(browser.value(is_dark), expected);
    }
    browser.click("#theme", "");
    assert_eq!(browser.value(is_dark), false);
}

#[test]
fn unusual_traces_give_honest_pages() {
    let (_turn, mut browser) = start_browser();
    show(&mut browser, &shop_that_dropped(5));
    assert_eq!(browser.texts(".pill"), ["Incomplete trace"]);
    assert!(browser.texts(".alert").concat().contains("dropped 5 events"));

    let empty = Scratch::new();
    Builder::new(&empty, |process| process.command = vec![ODD_NAME.replace('/', "")]).finish();
    show(&mut browser, &empty);
    assert_eq!(browser.texts(".tabs button"), ["Details"]);
    assert_eq!(browser.texts("h1"), [ODD_NAME.replace('/', "")]);
    assert_eq!(browser.value("document.getElementById('timeline').hidden"), true);

    let killed = Scratch::new();
    Builder::new(&killed, |process| process.ending = Ending::Killed(9)).finish();
    show(&mut browser, &killed);
    assert!(
        browser.texts(".pill.bad").contains(&"Killed".into())
            && browser.text(".alert li").contains("SIGKILL")
    );

    show(&mut browser, &recursion(50_000));
    assert!(browser.texts("#flame .left-out").concat().contains("more than 2000 frames"));
    assert!(browser.text("#timeline .foot").contains("below the first 1,000 levels"));

    let wide = many_paths(300);
    show(&mut browser, &wide);
    assert!(fs::metadata(wide.path("report.html")).unwrap().len() < 3_000_000);
    assert!(browser.text("#flame .left-out").starts_with("Only the 24,000 widest frames"));
    assert!(browser.text("#timeline .foot").contains("are not in this file"));
    // Once outermost, for 47,850 ns, and under each of the 299 others for 110 ns, in frames too narrow to keep.
    browser.type_into("#flame input", "method100");
    assert!(
        browser.text("#flame .foot").starts_with("Matches: 80.7 µs,"),
        "{}",
        browser.text("#flame .foot")
    );
    browser.tab("Methods");
    assert!(browser.text("#methods aside").contains("callers or callees are left out"));
    assert_eq!(browser.texts(METHOD_NAMES).len(), 100);
    browser.click("#methods .more", "Show more");
    assert_eq!(browser.texts(METHOD_NAMES).len(), 300);
}

#[test]
fn the_page_has_every_section_of_the_text_report() {
    let scratch = Scratch::new();
    let program = scratch.csharp("cases/leak.cs", &["-debug"]);
    scratch.ringtrace(["record", "--alloc", "--heapshot", "-o", "shop.rtrace", "--", "mono", &program]).ok();
    let (_turn, mut browser) = start_browser();
    show(&mut browser, &scratch);
    browser.tab("Memory");
    browser.tab("Details");
    let page = browser.text("#panel");
    assert!(page.contains("Bus") && page.contains("Session"), "{page}");
    let text = scratch
        .ringtrace(["report", "shop.rtrace", "--only", "allocations,gc,jit,threads,processes"])
        .ok()
        .stdout;
    let headings = browser.texts(".blocks h2");
    assert!(headings.len() >= 8, "{headings:?}");
    for line in text.lines().filter(|line| line.starts_with(char::is_uppercase)).skip(1) {
        let title = line.split("  ").next().unwrap();
        assert!(page.contains(title), "{title} is not among {headings:?}");
    }
}
