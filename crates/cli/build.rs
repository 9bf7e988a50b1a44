//! Builds the shared library, which the program carries inside it.
//!
//! Cargo cannot depend on a `cdylib`, so this runs a second, offline build on a generated manifest.
//! The crates that go into the library say where their source is through `links` metadata.

use std::error::Error;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// Each crate of the library, and the variable that holds its folder.
const SOURCES: [(&str, &str); 8] = [
    ("ringtrace", "DEP_RINGTRACE_RUNTIME_SOURCE"),
    ("ringtrace-analysis", "DEP_RINGTRACE_ANALYSIS_SOURCE"),
    ("ringtrace-hooks", "DEP_RINGTRACE_HOOKS_SOURCE"),
    ("ringtrace-macros", "DEP_RINGTRACE_MACROS_SOURCE"),
    ("ringtrace-mono-formats", "DEP_RINGTRACE_MONO_FORMATS_SOURCE"),
    ("ringtrace-patch", "DEP_RINGTRACE_PATCH_SOURCE"),
    ("ringtrace-symbols", "DEP_RINGTRACE_SYMBOLS_SOURCE"),
    ("ringtrace-trace", "DEP_RINGTRACE_TRACE_SOURCE"),
];

/// These would take a lock of the C library or call `malloc`, so the hooks have a `__wrap_` for each.
const WRAPPED: [&str; 4] =
    ["__cxa_thread_atexit_impl", "__xpg_strerror_r", "ZSTD_createCCtx", "ZSTD_createDCtx"];

const MANIFEST: &str = r#"
[package]
name = "ringtrace-library"
version = "0.0.0"
edition = "2024"

[lib]
path = "lib.rs"
crate-type = ["cdylib"]

[workspace]

[profile.dev]
debug = false

[profile.dev.package.ringtrace]
opt-level = 1

[profile.dev.package.ringtrace-trace]
opt-level = 1

[profile.dev.package.ringtrace-patch]
opt-level = 2

[profile.dev.package.iced-x86]
opt-level = 2

[profile.dev.package.zstd-sys]
opt-level = 1

# Every traced process maps and relocates the library, so it is kept small.
[profile.release]
codegen-units = 1
lto = "fat"
strip = "debuginfo"

[profile.release.package]
addr2line.opt-level = "s"
cpp_demangle.opt-level = "s"
ringtrace-analysis.opt-level = "s"
ringtrace-symbols.opt-level = "s"
"#;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    if env::var("CARGO_CFG_TARGET_OS")? != "linux" {
        return Ok(());
    }
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let hooks = PathBuf::from(env::var("DEP_RINGTRACE_HOOKS_SOURCE")?);
    let (library, header) = (out.join("libringtrace.so"), out.join("ringtrace.h"));
    fs::copy(hooks.join("include/ringtrace.h"), &header)?;
    println!("cargo::rerun-if-changed={}", hooks.join("include").display());

    // Lints need the program to compile, not to run.
    println!("cargo::rerun-if-env-changed=RUSTC_WORKSPACE_WRAPPER");
    if env::var("RUSTC_WORKSPACE_WRAPPER").is_ok_and(|wrapper| wrapper.contains("clippy-driver")) {
        fs::write(&library, [])?;
    } else {
        fs::copy(build_library(&out, &hooks)?, &library)?;
    }

    let mut hasher = DefaultHasher::new();
    (fs::read(library)?, fs::read(header)?).hash(&mut hasher);
    println!("cargo::rustc-env=RINGTRACE_LIBRARY_HASH={:016x}", hasher.finish());
    Ok(())
}

fn build_library(out: &Path, hooks: &Path) -> Result<PathBuf> {
    let project = out.join("library");
    let mut manifest = format!("{MANIFEST}\n[dependencies]\nringtrace-hooks = {{ path = {hooks:?} }}\n");
    manifest += "\n[patch.crates-io]\n";
    for (name, variable) in SOURCES {
        let source = env::var(variable)?;
        manifest += &format!("{name} = {{ path = {source:?} }}\n");
        println!("cargo::rerun-if-changed={source}/src");
        println!("cargo::rerun-if-changed={source}/Cargo.toml");
    }
    fs::create_dir_all(&project)?;
    fs::write(project.join("Cargo.toml"), manifest)?;
    fs::write(project.join("lib.rs"), "extern crate ringtrace_hooks;\n")?;

    // The outer build's versions are the ones that are sure to be downloaded. If it did not follow
    // the lock file, cargo picks from what it has.
    let here = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?);
    let lock = here.ancestors().take(3).map(|folder| folder.join("Cargo.lock")).find(|lock| lock.exists());
    if let Some(lock) = lock {
        fs::write(project.join("Cargo.lock"), fs::read(lock)?)?;
        if let Ok(library) = run_cargo(&project, out) {
            return Ok(library);
        }
        fs::remove_file(project.join("Cargo.lock"))?;
    }
    run_cargo(&project, out)
}

fn run_cargo(project: &Path, out: &Path) -> Result<PathBuf> {
    let (target, profile) = (env::var("TARGET")?, env::var("PROFILE")?);
    // `OUT_DIR` changes with the features of every dependency; the folder above it does not.
    let target_dir = out.ancestors().nth(2).unwrap_or(out).join("ringtrace-library");
    let mut flags = env::var("CARGO_ENCODED_RUSTFLAGS").unwrap_or_default();
    flags += if flags.is_empty() { "" } else { "\x1f" };
    flags += "--cfg=ringtrace_library";
    let status = Command::new(env::var("CARGO")?)
        .args(["rustc", "--offline", "--quiet", "--target", &target])
        .args((profile == "release").then_some("--release"))
        .arg("--target-dir")
        .arg(&target_dir)
        // Threads and exit handlers of the library outlive a `dlclose`.
        .args(["--", "-Clink-arg=-Wl,-z,nodelete", "-Clink-arg=-Wl,-soname,libringtrace.so"])
        .args(WRAPPED.map(|name| format!("-Clink-arg=-Wl,--wrap={name}")))
        .current_dir(project)
        .env("CARGO_ENCODED_RUSTFLAGS", flags)
        .env("CARGO_BUILD_BUILD_DIR", &target_dir)
        .status()?;
    if !status.success() {
        return Err("the shared library did not build".into());
    }
    Ok(target_dir.join(target).join(profile).join("libringtrace_library.so"))
}
