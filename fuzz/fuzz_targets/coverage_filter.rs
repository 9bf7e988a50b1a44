#![no_main]

// The library that holds it replaces `malloc`, so it cannot be linked here.
#[allow(dead_code, reason = "only the parser is used")]
#[path = "../../crates/hooks/src/mono/modes/coverage/filter.rs"]
mod filter;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let mut filter = filter::ClassFilter::default();
    if filter.add("filter.txt", data).is_ok() {
        filter.allows("app", "Ns.Class");
    }
});
