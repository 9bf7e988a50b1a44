#![no_main]

use ringtrace_analysis::text::shortened;
use ringtrace_symbols::PerfMap;

// A perf map is any program's file, and its names go through the whole report.
libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let mut map = PerfMap::default();
    assert!(map.add_lines(data) <= data.len());
    assert!((0..64).filter_map(|address| map.name(address)).all(|name| !name.contains('\n')));
    let name = String::from_utf8_lossy(data);
    assert!(shortened(&name).chars().count() <= name.chars().count() * 2);
});
