#![no_main]

use ringtrace_mono_formats::aot::Profile;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    if let Ok(profile) = Profile::parse(data) {
        let bytes = profile.to_bytes();
        assert_eq!(Profile::parse(&bytes).expect("what is written is read").to_bytes(), bytes);
    }
});
