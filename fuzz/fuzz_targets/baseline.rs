#![no_main]

use ringtrace_compare::Summary;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    if let Ok(summary) = Summary::parse(data) {
        let mut written = Vec::new();
        summary.write(&mut written, true).expect("memory takes every write");
        Summary::parse(&written).expect("what is written is read");
    }
});
