//! Names, files and lines. Addresses and build ids come from binutils.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use ringtrace_symbols::{Symbolizer, obstacle};
use ringtrace_trace::{Image, MethodKind, Resolver};

use super::{INSTRUMENT, names, record};
use crate::support::{RINGTRACE, Scratch, calls, lib_dir, method, run};

fn build(scratch: &Scratch, compiler: &str, flags: &[&str]) -> String {
    scratch.native(compiler, "native/names.c", &[&["-g", "-O1", "-DEXTRA=0"], flags].concat())
}

fn tool(scratch: &Scratch, command: &[&str]) -> String {
    run(scratch.command(command[0]).args(&command[1..])).ok().stdout
}

fn address(scratch: &Scratch, file: &str, name: &str) -> u64 {
    let table = tool(scratch, &["nm", file]);
    let line = table.lines().find(|line| line.ends_with(&format!(" {name}"))).unwrap();
    u64::from_str_radix(&line[..16], 16).unwrap()
}

fn image(scratch: &Scratch, file: &str) -> Image {
    let notes = tool(scratch, &["readelf", "-n", file]);
    let status = fs::metadata(file).unwrap();
    Image::with(|image| {
        image.path = file.into();
        image.build_id = match notes.split_once("Build ID: ") {
            Some((_, rest)) => rest.lines().next().unwrap().into(),
            None => format!("{}:{}.{:09}", status.size(), status.mtime(), status.mtime_nsec()),
        };
    })
}

fn resolve(image: &Image, address: u64, kind: MethodKind) -> Vec<String> {
    let symbols = Symbolizer::new().resolve(image, address, kind).into_iter();
    symbols.map(|it| format!("{} {}:{}", it.name, it.file.rsplit('/').next().unwrap(), it.line)).collect()
}

#[test]
fn a_place_has_its_inlined_frames_and_an_entry_has_none() {
    for (compiler, flag) in
        [("gcc", "-gdwarf-5"), ("gcc", "-gz"), ("clang", "-gdwarf-4"), ("clang", "-gdwarf-5")]
    {
        let scratch = Scratch::new();
        let file = build(&scratch, compiler, &[flag]);
        let (image, hidden) = (image(&scratch, &file), address(&scratch, &file, "hidden"));
        assert_eq!(resolve(&image, hidden + 1, MethodKind::Place), ["inlined names.c:6", "hidden names.c:9"]);
        assert_eq!(resolve(&image, hidden, MethodKind::Function), ["hidden names.c:9"]);
    }
}

#[test]
fn a_recording_has_files_and_lines() {
    let scratch = Scratch::new();
    let (_, report) = record(&scratch, &[], &[&build(&scratch, "gcc", &[INSTRUMENT])]);
    let hidden = method(&report, "hidden");
    assert!(hidden["file"].as_str().unwrap().ends_with("native/names.c"));
    assert_eq!((hidden["line"].as_u64(), hidden["image"].as_str()), (Some(8), Some("names")));
}

#[test]
fn a_stripped_program_gives_offsets_rather_than_the_nearest_export() {
    let scratch = Scratch::new();
    let file = build(&scratch, "gcc", &[INSTRUMENT, "-rdynamic"]);
    let hidden = address(&scratch, &file, "hidden");
    tool(&scratch, &["strip", &file]);
    let (_, report) = record(&scratch, &[], &[&file]);
    assert_eq!((calls(&report, &format!("names+{hidden:#x}")), calls(&report, "main")), (1, 1));
    assert!(!names(&report).contains(&"exported"));
    assert!(resolve(&image(&scratch, &file), hidden + 1, MethodKind::Place).is_empty());
}

#[test]
fn samples_in_a_stripped_function_are_counted_together_until_a_debug_file_names_them() {
    let scratch = Scratch::new();
    let file = scratch.native("gcc", "sampling/clocks.c", &["-O2", "-g", "-pthread"]);
    let nameless = format!("clocks+{:#x}", address(&scratch, &file, "compute"));
    tool(&scratch, &["objcopy", "--only-keep-debug", &file, "clocks.debug"]);
    tool(&scratch, &["objcopy", "--strip-all", "--add-gnu-debuglink=clocks.debug", &file]);
    fs::rename(scratch.path("clocks.debug"), scratch.path("away")).unwrap();
    let (_, report) = record(&scratch, &["--sample"], &[&file, "compute"]);
    let busiest = |report: &serde_json::Value| {
        let first = &report["samples"]["methods"][0];
        assert!(first["self"].as_u64().unwrap() > 100, "{first}");
        first["name"].clone()
    };
    assert_eq!(busiest(&report), nameless);
    fs::rename(scratch.path("away"), scratch.path("clocks.debug")).unwrap();
    assert_eq!(busiest(&scratch.report("t.rtrace")), "compute");
}

#[test]
fn entries_of_the_linkage_table_are_named_as_objdump_names_them() {
    let guarded: &[&str] = if cfg!(target_arch = "x86_64") {
        &["-fcf-protection", "-Wl,-z,ibtplt"]
    } else {
        &["-mbranch-protection=standard"]
    };
    for flags in [&[][..], &["-no-pie"], guarded] {
        let scratch = Scratch::new();
        let file = scratch.native("gcc", "sampling/owners.c", flags);
        let code = tool(&scratch, &["objdump", "-d", &file]);
        for name in ["calloc@plt", "clock@plt"] {
            let line = code.lines().find(|line| line.ends_with(&format!(" <{name}>:"))).unwrap();
            let entry = u64::from_str_radix(&line[..16], 16).unwrap();
            assert_eq!(
                resolve(&image(&scratch, &file), entry + 4, MethodKind::Place),
                [format!("{name} :0")]
            );
        }
    }
}

#[test]
fn a_debug_link_is_followed_only_to_the_right_build() {
    for identity in ["-Wl,--build-id", "-Wl,--build-id=none"] {
        let scratch = Scratch::new();
        let file = build(&scratch, "gcc", &[identity, "-Dhidden=change"]);
        tool(&scratch, &["objcopy", "--only-keep-debug", &file, "other.debug"]);
        build(&scratch, "gcc", &[identity]);
        let hidden = address(&scratch, &file, "hidden");
        tool(&scratch, &["objcopy", "--only-keep-debug", &file, "names.debug"]);
        tool(&scratch, &["objcopy", "--strip-all", "--add-gnu-debuglink=names.debug", &file]);
        let image = image(&scratch, &file);
        assert_eq!(resolve(&image, hidden, MethodKind::Function), ["hidden names.c:9"]);
        fs::rename(scratch.path("other.debug"), scratch.path("names.debug")).unwrap();
        assert!(resolve(&image, hidden, MethodKind::Function).is_empty());
    }
}

#[test]
fn a_debug_file_is_found_by_build_id_even_after_the_recording() {
    let scratch = Scratch::new();
    let file = build(&scratch, "gcc", &[INSTRUMENT, "-Wl,--build-id=0xabcdef0123456789"]);
    fs::create_dir_all(scratch.path("store/.build-id/ab")).unwrap();
    tool(&scratch, &["objcopy", "--only-keep-debug", &file, "store/.build-id/ab/cdef0123456789.debug"]);
    tool(&scratch, &["strip", &file]);
    assert!(!names(&record(&scratch, &[], &[&file]).1).contains(&"hidden"));
    fs::remove_file(file).unwrap();
    let mut report = scratch.command(RINGTRACE);
    report.args(["report", "--json", "t.rtrace"]).env("RINGTRACE_DEBUG_DIR", "store");
    assert_eq!(method(&run(&mut report).ok().json(), "hidden")["line"], 8);
}

#[test]
fn a_rebuilt_program_is_never_used_for_names() {
    for identity in ["-Wl,--build-id", "-Wl,--build-id=none"] {
        let scratch = Scratch::new();
        let file = build(&scratch, "gcc", &[INSTRUMENT, identity]);
        let (before, hidden) = (image(&scratch, &file), address(&scratch, &file, "hidden"));
        assert_eq!(resolve(&before, hidden, MethodKind::Function), ["hidden names.c:8"]);
        let mut preloaded = scratch.command(&file);
        run(preloaded.env("LD_PRELOAD", lib_dir().join("libringtrace.so")).env("RINGTRACE", "calls")).ok();

        build(&scratch, "gcc", &[INSTRUMENT, identity, "-Dhidden=change"]);
        assert_eq!(address(&scratch, &file, "change"), hidden);
        assert!(resolve(&before, hidden, MethodKind::Function).is_empty());
        let report = scratch.report("trace.rtrace");
        assert!(names(&report).len() == 3 && !names(&report).contains(&"change"), "{:?}", names(&report));
    }
}

#[test]
fn damaged_files_give_no_crash() {
    let scratch = Scratch::new();
    let file = build(&scratch, "gcc", &[]);
    let (image, hidden) = (image(&scratch, &file), address(&scratch, &file, "hidden"));
    let (sound, mut random) = (fs::read(&file).unwrap(), fastrand::Rng::with_seed(1));
    let mut named = 0;
    for round in 0..1000 {
        let mut bytes = sound.clone();
        for _ in 0..20 {
            bytes[random.usize(..sound.len())] = random.u8(..);
        }
        bytes.truncate(if round % 10 == 0 { random.usize(..sound.len()) } else { sound.len() });
        fs::write(&file, bytes).unwrap();
        named += resolve(&image, hidden + 1, MethodKind::Place).len().min(1);
        obstacle(Path::new(&file));
    }
    assert!((100..900).contains(&named), "the damage was too slight or too great: {named}");

    fs::remove_file(&file).unwrap();
    tool(&scratch, &["mkfifo", &file]);
    assert!(resolve(&image, hidden, MethodKind::Place).is_empty() && obstacle(Path::new(&file)).is_none());
}

#[test]
fn obstacles_are_named() {
    let scratch = Scratch::new();
    let file = build(&scratch, "gcc", &[]);
    let path = Path::new(&file);
    assert_eq!(obstacle(path), None);
    let loader = if cfg!(target_arch = "x86_64") {
        "/lib64/ld-linux-x86-64.so.2"
    } else {
        "/lib/ld-linux-aarch64.so.1"
    };
    assert_eq!(obstacle(Path::new(loader)), None);

    // Only root can give a file away, and for anyone else `su` belongs to another user.
    let setuid = if std::os::unix::fs::chown(path, Some(65_534), None).is_ok() {
        fs::set_permissions(path, fs::Permissions::from_mode(0o4755)).unwrap();
        path
    } else {
        Path::new("su")
    };
    assert!(obstacle(setuid).unwrap().contains("is setuid"));

    fs::remove_file(path).unwrap();
    build(&scratch, "gcc", &["-m32", "-nostdlib", "-Wl,-e,main"]);
    assert!(obstacle(path).unwrap().contains("32-bit"));
}
