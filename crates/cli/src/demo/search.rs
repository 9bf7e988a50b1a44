//! The demo's workload: a small search service, in which one request has to wait for a disk.

use std::collections::HashMap;
use std::hint::black_box;
use std::sync::atomic::{AtomicU32, Ordering};
use std::thread;
use std::time::Duration;

use ringtrace::{counter, mark, span, trace};

const DOCUMENTS: u32 = 1000;
const WORDS_IN_DOCUMENT: u32 = 20;
const VOCABULARY: u32 = 700;
const WORKERS: u32 = 3;
const REQUESTS: u32 = 2000;
pub const SLOW_REQUEST: u32 = 1618;
const DISK_DELAY: Duration = Duration::from_millis(100);

/// The documents that hold each word.
type Index = HashMap<String, Vec<u32>>;

/// A score and a document.
type Hit = (u32, u32);

#[trace]
pub fn serve() {
    let index = build_index();
    mark!("index ready");
    let next_request = AtomicU32::new(0);
    thread::scope(|scope| {
        for number in 1..=WORKERS {
            let worker = thread::Builder::new().name(format!("worker-{number}"));
            // Fewer workers still serve every request.
            let _ = worker.spawn_scoped(scope, || work(&index, &next_request));
        }
        work(&index, &next_request);
    });
    mark!("all served");
}

fn word(random: &mut fastrand::Rng) -> String {
    format!("w{}", random.u32(..VOCABULARY))
}

#[trace]
fn build_index() -> Index {
    let (mut index, mut random) = (Index::new(), fastrand::Rng::with_seed(0));
    for document in 0..DOCUMENTS {
        let _span = span!("add document");
        for _ in 0..WORDS_IN_DOCUMENT {
            index.entry(word(&mut random)).or_default().push(document);
        }
    }
    index
}

#[trace]
fn work(index: &Index, next_request: &AtomicU32) {
    // Relaxed: the number is all that is handed over.
    while let id @ ..REQUESTS = next_request.fetch_add(1, Ordering::Relaxed) {
        counter!("requests waiting", REQUESTS - 1 - id);
        let _span = span!("request", id);
        let mut hits = look_up(index, &parse(id), id == SLOW_REQUEST);
        rank(&mut hits);
        black_box(render(&hits));
    }
}

#[trace]
fn parse(id: u32) -> Vec<String> {
    let mut random = fastrand::Rng::with_seed(id.into());
    (0..random.u32(1..=4)).map(|_| word(&mut random)).collect()
}

#[trace]
fn look_up(index: &Index, words: &[String], is_cold: bool) -> Vec<Hit> {
    if is_cold {
        read_from_disk();
    }
    let documents = words.iter().filter_map(|word| index.get(word)).flatten();
    documents.map(|&document| (score(document), document)).collect()
}

#[trace]
fn read_from_disk() {
    thread::sleep(DISK_DELAY);
}

#[trace]
fn score(document: u32) -> u32 {
    (0..16).fold(document, |mixed, _| black_box(mixed.wrapping_mul(0x9e37_79b9).rotate_left(5)))
}

/// A quicksort, so that the report has a recursion to show.
#[trace]
fn rank(hits: &mut [Hit]) {
    if hits.len() <= 32 {
        return hits.sort_unstable();
    }
    let (lower, _, higher) = hits.select_nth_unstable(hits.len() / 2);
    rank(lower);
    rank(higher);
}

#[trace]
fn render(hits: &[Hit]) -> String {
    hits.iter()
        .rev()
        .take(10)
        .map(|(score, document)| format!("{document}:{score}"))
        .collect::<Vec<_>>()
        .join(" ")
}
