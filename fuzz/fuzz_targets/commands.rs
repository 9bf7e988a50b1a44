#![no_main]

libfuzzer_sys::fuzz_target!(|line: &[u8]| {
    let _ =
        ringtrace::unstable::control::parse_command(&String::from_utf8_lossy(line), &["heapshot", "save"]);
});
