//! Shows that the models can fail: each acquire or release in the protocols is made relaxed in turn,
//! and a model must notice. Where there are none, each read-modify-write is split in two instead.

use std::process::{Command, Stdio};
use std::time::Duration;

use wait_timeout::ChildExt;

/// Each protocol's folder and file, and what marks a line to weaken.
const FILES: [(&str, &str, &[&str]); 12] = [
    ("shared", "mailbox.rs", ORDERINGS),
    ("shared", "stock.rs", &[".compare_exchange"]),
    ("../crates/hooks/src/own_heap", "shard.rs", ORDERINGS),
    ("shared", "handoff.rs", ORDERINGS),
    ("shared", "index.rs", ORDERINGS),
    ("shared", "request.rs", ORDERINGS),
    ("shared", "ring.rs", ORDERINGS),
    ("shared", "slots.rs", ORDERINGS),
    ("shared", "table.rs", ORDERINGS),
    ("unwind", "cache.rs", ORDERINGS),
    ("sys", "ranges.rs", ORDERINGS),
    ("allocator", "sampled.rs", &[".fetch_", ".compare_exchange"]),
];
const ORDERINGS: &[&str] = &["Ordering::Acquire", "Ordering::Release"];

/// Each function with an ordering, and the models that must fail without it.
const NEEDED_BY: [(&str, &str, &[&str]); 35] = [
    ("mailbox.rs", "claim", &["a_cell_is_not_written_while_it_is_read"]),
    ("mailbox.rs", "free", &["a_cell_is_not_written_while_it_is_read"]),
    ("mailbox.rs", "publish", &["a_notice_is_seen_whole"]),
    ("mailbox.rs", "ready_number", &["a_notice_is_seen_whole"]),
    ("mailbox.rs", "next_number", &["a_notice_never_overtakes_its_cause"]),
    ("mailbox.rs", "take", &["a_notice_never_overtakes_its_cause"]),
    ("stock.rs", "get_or_take", &["all_agree_on_where_a_piece_is"]),
    ("shard.rs", "", &["every_block_is_freed_once"]),
    ("ring.rs", "publish", &["wrap_around", "full_ring"]),
    ("ring.rs", "head", &["wrap_around", "full_ring"]),
    ("ring.rs", "release", &["full_ring"]),
    ("ring.rs", "tail", &["full_ring"]),
    ("slots.rs", "open", &["registering_during_shutdown"]),
    ("slots.rs", "announce_end", &["a_threads_last_name"]),
    ("slots.rs", "close", &["a_threads_last_events"]),
    ("slots.rs", "phase", &["a_threads_last_events", "registering_during_shutdown"]),
    ("slots.rs", "retire", &["recycling"]),
    ("slots.rs", "reuse", &["recycling"]),
    ("slots.rs", "number_claim", &["moving_to_a_further_ring_keeps_the_order"]),
    ("slots.rs", "scan", &["moving_to_a_further_ring_keeps_the_order"]),
    ("slots.rs", "is_accepting", &["starting_a_session"]),
    ("slots.rs", "set_accepting", &["starting_a_session"]),
    ("table.rs", "push", &["definitions_from_two_threads"]),
    ("table.rs", "newest", &["definitions_from_two_threads"]),
    ("handoff.rs", "get", &["definition_before_use"]),
    ("handoff.rs", "set", &["definition_before_use"]),
    ("handoff.rs", "borrow", &["borrowing_a_spare_ring"]),
    ("handoff.rs", "put", &["borrowing_a_spare_ring"]),
    ("index.rs", "", &["all_threads_find_one_meter_for_a_key"]),
    ("request.rs", "", &["flushing"]),
    ("cache.rs", "", &["no_walk_keeps_a_stale_rule"]),
    ("ranges.rs", "", &["an_image_is_found_while_another_is_unloaded"]),
    ("sampled.rs", "replace", &["only_the_frees_of_sampled_blocks_are_recorded"]),
    ("sampled.rs", "insert", &["a_full_bucket_loses_no_free"]),
    ("sampled.rs", "remove", &["only_the_frees_of_sampled_blocks_are_recorded"]),
];

fn fails(model: &str, place: &str) -> bool {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command
        .args([
            "--exact",
            &format!("models::{model}"),
            &format!("address_models::{model}"),
            &format!("pool_models::{model}"),
        ])
        .args([format!("heap_models::{model}"), format!("count_models::{model}")])
        .env(crate::sync::WEAKEN, place)
        .env("RUST_BACKTRACE", "0");
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let status = child.wait_timeout(Duration::from_secs(300)).unwrap();
    if status.is_none() {
        child.kill().unwrap();
    }
    child.wait().unwrap();
    !status.expect("the model hung").success()
}

#[test]
fn every_ordering_is_needed() {
    let (mut tried, mut unnoticed) = (0, Vec::new());
    for (folder, file, marks) in FILES {
        let source =
            std::fs::read_to_string(format!("{}/src/{folder}/{file}", env!("CARGO_MANIFEST_DIR"))).unwrap();
        let mut function = "";
        for (index, line) in source.lines().enumerate() {
            if let Some((_, rest)) = line.split_once(" fn ") {
                function = rest.split(['(', '<']).next().unwrap();
            }
            if marks.iter().any(|mark| line.contains(mark)) {
                let entry =
                    NEEDED_BY.iter().find(|entry| entry.0 == file && ["", function].contains(&entry.1));
                let place = format!("{file}:{}", index + 1);
                let models = entry.unwrap_or_else(|| panic!("no model is named for {place}")).2;
                unnoticed.extend(
                    models
                        .iter()
                        .filter(|model| !fails(model, &place))
                        .map(|model| format!("{place} by {model}")),
                );
                tried += 1;
            }
        }
    }
    assert!(tried >= NEEDED_BY.len() && unnoticed.is_empty(), "of {tried}, unnoticed: {unnoticed:?}");
}
