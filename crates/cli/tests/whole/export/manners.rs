//! What every format does with its output, its errors and an incomplete trace.

use std::fs::{self, Permissions};
use std::io::Read;
use std::os::unix::fs::{FileTypeExt, PermissionsExt, symlink};

use super::shop::{many_paths, shop, shop_that_dropped};
use super::{export, exported, exported_text};
use crate::support::{Outcome, RINGTRACE, Running, Scratch, run};

const FORMATS: [&str; 9] =
    ["html", "flamegraph", "folded", "perfetto", "chrome", "speedscope", "pprof", "parquet", "mlpd"];

fn shell(scratch: &Scratch, script: &str) -> Outcome {
    run(scratch.command("bash").args(["-o", "pipefail", "-c", script, RINGTRACE]))
}

fn files(scratch: &Scratch) -> Vec<String> {
    let entries = fs::read_dir(scratch.path("")).unwrap();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn a_failed_export_leaves_an_existing_file_untouched() {
    let scratch = shop_that_dropped(5);
    fs::write(scratch.path("out"), "precious").unwrap();
    for format in FORMATS {
        // Both fail only once the whole trace has been read.
        export(&scratch, format, &["--include", "no such method"]).exits(2).says("no such method");
        export(&scratch, format, &["--strict"]).exits(2).says("--strict");
    }
    export(&scratch, "aotprofile", &[]).exits(2).says("no managed methods");
    let too_small = "trap '' XFSZ; ulimit -f 1; $0 export shop.rtrace --format chrome -o out";
    shell(&scratch, too_small).exits(2).says("cannot write out");
    assert_eq!(fs::read_to_string(scratch.path("out")).unwrap(), "precious");
    assert_eq!(files(&scratch), ["out", "shop.rtrace"]);
}

#[test]
fn pipes_carry_the_same_bytes_as_files() {
    let scratch = shop();
    for format in FORMATS {
        export(&scratch, format, &[]).ok();
        shell(&scratch, &format!("cat shop.rtrace | $0 export - --format {format} -o - | cmp - out")).ok();
    }
}

#[test]
fn a_closed_pipe_ends_the_export_quietly() {
    let scratch = many_paths(100);
    for format in FORMATS {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        // The shell moves the pipe from its standard input to the export's standard output.
        let script = format!("exec $0 export shop.rtrace --format {format} -o - >&0");
        let outcome = run(scratch.command("bash").args(["-c", &script, RINGTRACE]).stdin(writer));
        assert_eq!((outcome.status, outcome.stderr.as_str()), (0, ""), "{format}");
    }
}

#[test]
fn a_full_disk_is_an_error() {
    let scratch = shop();
    for format in FORMATS {
        let outcome = scratch.ringtrace(["export", "shop.rtrace", "--format", format, "-o", "/dev/full"]);
        outcome.exits(2).says("cannot write /dev/full: No space left");
    }
}

#[test]
fn what_is_no_regular_file_is_written_in_place() {
    let scratch = shop();
    let expected = exported_text(&scratch, "folded", &[]);
    run(scratch.command("mkfifo").arg("fifo")).ok();
    let reader = Running::start(scratch.command("cat").arg("fifo"));
    scratch.ringtrace(["export", "shop.rtrace", "--format", "folded", "-o", "fifo"]).ok();
    assert_eq!(reader.wait().ok().stdout, expected);
    assert!(fs::metadata(scratch.path("fifo")).unwrap().file_type().is_fifo());

    shell(&scratch, "echo before > log; $0 export shop.rtrace --format folded -o /dev/stdout >> log").ok();
    assert_eq!(fs::read_to_string(scratch.path("log")).unwrap(), format!("before\n{expected}"));
}

#[test]
fn links_and_permissions_are_kept() {
    let scratch = shop();
    symlink("real", scratch.path("out")).unwrap();
    export(&scratch, "folded", &[]).ok();
    fs::set_permissions(scratch.path("real"), Permissions::from_mode(0o600)).unwrap();
    assert!(exported_text(&scratch, "chrome", &[]).starts_with('{'));
    assert!(scratch.path("out").is_symlink());
    assert_eq!(fs::metadata(scratch.path("real")).unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn bad_usage_is_named() {
    let scratch = shop();
    let trace = fs::read(scratch.path("shop.rtrace")).unwrap();
    let to = |output| scratch.ringtrace(["export", "shop.rtrace", "--format", "html", "-o", output]).exits(2);
    to("./shop.rtrace").says("is the trace that is being read");
    to("missing/report.html").says("cannot write missing/report.html: No such file");
    to(".").says("Is a directory");
    scratch.ringtrace(["export", "shop.rtrace", "-o", "report.txt"]).exits(2).says("give --format");
    export(&scratch, "html", &["--weight", "bytes"]).exits(2).says("--weight is for");
    export(&scratch, "chrome", &["--release", "1.0"]).exits(2).says("are for parquet");
    assert_eq!(fs::read(scratch.path("shop.rtrace")).unwrap(), trace);
    assert_eq!(files(&scratch), ["shop.rtrace"]);
}

#[test]
fn the_name_of_the_output_gives_the_format() {
    let scratch = shop();
    for (name, format) in [("a.HTML", "html"), ("a.json", "chrome"), ("a.speedscope.json", "speedscope")] {
        scratch.ringtrace(["export", "shop.rtrace", "-o", name]).ok();
        assert!(fs::read(scratch.path(name)).unwrap() == exported(&scratch, format, &[]), "{name}");
    }
}

#[test]
fn an_incomplete_trace_is_said_aloud_and_in_the_file() {
    let says_so = |scratch: &Scratch, format| {
        let mut bytes = fs::read(scratch.path("out")).unwrap();
        if format == "pprof" {
            let packed = std::mem::take(&mut bytes);
            flate2::read::GzDecoder::new(&*packed).read_to_end(&mut bytes).unwrap();
        }
        String::from_utf8_lossy(&bytes).to_lowercase().contains("incomplete trace")
    };
    let (whole, dropped, cut) = (shop(), shop_that_dropped(5), shop());
    let bytes = fs::read(cut.path("shop.rtrace")).unwrap();
    fs::write(cut.path("shop.rtrace"), &bytes[..bytes.len() - 5]).unwrap();
    for format in FORMATS {
        export(&dropped, format, &[]).ok().says("dropped 5 events");
        export(&cut, format, &[]).ok().says("warning");
        if ["flamegraph", "perfetto", "chrome", "speedscope", "pprof"].contains(&format) {
            assert_eq!(export(&whole, format, &[]).ok().stderr, "", "{format}");
            let said = [&whole, &dropped, &cut].map(|scratch| says_so(scratch, format));
            assert_eq!(said, [false, true, true], "{format}");
        }
    }
}
