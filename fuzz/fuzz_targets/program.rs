#![no_main]

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};

use ringtrace_symbols::Symbolizer;
use ringtrace_trace::{Image, MethodKind, Resolver};

// The roll call examines whatever file a process has tried to start, and samples are named from it.
libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let path = std::env::temp_dir().join(format!("ringtrace-fuzz-{}", std::process::id()));
    fs::write(&path, data).unwrap();
    fs::set_permissions(&path, fs::Permissions::from_mode(0o700)).unwrap();
    let program = ringtrace_symbols::examine(&path);
    let file = fs::metadata(&path).unwrap();
    let identity = format!("{}:{}.{:09}", file.size(), file.mtime(), file.mtime_nsec());
    let image = Image::with(|image| (image.path, image.build_id) = (path.to_str().unwrap().into(), identity));
    let mut symbolizer = Symbolizer::new();
    for offset in (0x1000..0x1200).step_by(24) {
        symbolizer.resolve(&image, offset, MethodKind::Place);
        assert!(symbolizer.function_start(&image, offset).is_none_or(|start| start <= offset));
    }
    ringtrace_symbols::find_functions(&image, |name| name.first().copied());
    fs::remove_file(path).unwrap();
    let is_known_kind = data.starts_with(b"\x7fELF") || data.starts_with(b"#!");
    assert!(is_known_kind || program.could_make_calls, "a file that is not understood was cleared");
});
