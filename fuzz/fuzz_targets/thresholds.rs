#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| {
    let _ = ringtrace_compare::Config::parse(text);
});
