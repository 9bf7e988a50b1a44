#![no_main]

use ringtrace_trace::options::Options;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(options) = Options::parse(text) {
        assert_eq!(Options::parse(&options.to_string()).expect("printed options parse"), options);
        options.filter.allows(text.get(..200).unwrap_or("T:M (int)"), "image");
        options.clone().merge(&options);
    }
});
