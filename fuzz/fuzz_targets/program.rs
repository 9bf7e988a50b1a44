#![no_main]

use std::fs;
use std::os::unix::fs::PermissionsExt;

// The roll call examines whatever file a process has tried to start.
libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let path = std::env::temp_dir().join(format!("ringtrace-fuzz-{}", std::process::id()));
    fs::write(&path, data).unwrap();
    fs::set_permissions(&path, fs::Permissions::from_mode(0o700)).unwrap();
    let program = ringtrace_symbols::examine(&path);
    fs::remove_file(path).unwrap();
    let is_known_kind = data.starts_with(b"\x7fELF") || data.starts_with(b"#!");
    assert!(is_known_kind || program.could_make_calls, "a file that is not understood was cleared");
});
