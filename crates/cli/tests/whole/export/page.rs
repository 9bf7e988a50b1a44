//! The HTML report, in a real browser.

use std::fs;
use std::sync::{Mutex, MutexGuard, PoisonError};

use serde_json::json;

use super::browser::Browser;
use super::shop::{Builder, ODD_NAME, many_paths, recursion, shop, shop_that_dropped};
use crate::support::Scratch;

const METHOD_NAMES: &str = "#methods tbody td:first-child";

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
    assert_eq!(browser.texts("#memory tbody td"), ["parse", "100", "9.77 KiB", "4.88 KiB"]);
    assert_eq!(browser.value("[window.ran ?? 0, document.scripts.length]"), json!([0, 2]));
}

fn sort_and_search_methods(browser: &mut Browser) {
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
    assert_eq!(browser.texts("#methods aside > .name"), [ODD_NAME]);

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
    assert!((share(browser, "lookup") - 5.0 / 22.112).abs() < 0.01);
    browser.click(".frame", "handle");
    assert_eq!(browser.texts(".frame"), ["handle", "lookup", "parse"]);
    assert!((share(browser, "lookup") - 5.0 / 8.0).abs() < 0.01);
    browser.type_into("#flame input", "parse");
    assert_eq!(browser.texts(".frame.match"), ["parse"]);
    assert!(browser.texts("#flame .foot")[0].starts_with("Matches: 1.00 ms"));
    browser.click("#flame button", "Reset zoom");
    assert_eq!(browser.texts(".frame")[..2], ["All", "serve"]);

    browser.click("#flame .switch button", "Allocated bytes");
    let [left, top, ..] = browser.find(".frame", "parse");
    browser.hover((left + 20.0, top + 10.0));
    assert_eq!(browser.texts("#tooltip div"), ["parse", "9.77 KiB, 100.0% of all · self 9.77 KiB"]);
}

fn zoom_the_timeline(browser: &mut Browser) {
    let window_ms = |browser: &mut Browser| -> [f64; 2] {
        let flags = browser.texts("#timeline code").remove(0);
        let words: Vec<_> = flags.split(' ').collect();
        [words[1], words[3]].map(|time| time.trim_end_matches("ms").parse().unwrap())
    };
    assert_eq!(browser.texts(".lane > div > div"), ["main #1", "worker #2"]);
    assert_eq!(window_ms(browser), [0.0, 20.0]);

    let [left, top, width, _] = browser.find(".lane canvas", "");
    browser.hover((left + width * 15.5 / 20.0, top + 10.0));
    assert_eq!(browser.texts("#tooltip div"), ["GC pause, generation 0", "1.00 ms, starting at 15.0 ms"]);
    browser.drag((left + width * 0.25, top + 10.0), (left + width * 0.75, top + 10.0));
    let [from, to] = window_ms(browser);
    assert!((from - 5.0).abs() < 0.2 && (to - 15.0).abs() < 0.2, "{from} to {to}");

    browser.click("#slowest tbody tr", "handle");
    assert_eq!(browser.texts("#slowest .chosen td"), ["handle", "3.05 ms", "7.300 ms", "main #1", "73"]);
    assert_eq!(browser.texts("#slowest .entry span")[..3], ["lookup", "1×", "3.02 ms"]);
    browser.click("#slowest button", "Show on the timeline");
    assert_eq!(window_ms(browser), [6.99, 10.66]);
    let [left, top, width, _] = browser.find(".lane:nth-child(2) canvas", "");
    browser.hover((left + width / 2.0, top + 50.0));
    assert_eq!(browser.texts("#tooltip div")[0], "lookup");
    let painted = "{ const canvas = document.querySelector('.lane:nth-child(2) canvas');
        canvas.getContext('2d').getImageData(canvas.width * 0.53, 50, 1, 1).data[3] }";
    assert_eq!(browser.value(painted), 255);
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
    assert_eq!(browser.texts("nav a"), ["Overview", "Details"]);
    assert_eq!(browser.texts("h1"), [ODD_NAME.replace('/', "")]);

    show(&mut browser, &recursion(50_000));
    assert!(browser.texts("#details li").concat().contains("more than 2000 frames"));

    let wide = many_paths(300);
    show(&mut browser, &wide);
    assert!(fs::metadata(wide.path("report.html")).unwrap().len() < 2_000_000);
    let folded = browser.texts("#details li").concat();
    for part in ["leaves out 66,300 frames", "Of 90,000 pairs", "The timeline leaves out calls"] {
        assert!(folded.contains(part), "{folded}");
    }
    assert_eq!(browser.texts(METHOD_NAMES).len(), 100);
    browser.click("#methods .more", "Show more");
    assert_eq!(browser.texts(METHOD_NAMES).len(), 300);
}
