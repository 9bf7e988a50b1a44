//! Chooses the back end, and tells `ringtrace-cli`, which builds the shared library from source, where this crate is.

use std::env;

fn main() {
    let source = env::var("CARGO_MANIFEST_DIR").expect("cargo sets it");
    println!("cargo::metadata=source={source}");
    // With the whole path, this runs again when the checkout has moved.
    println!("cargo::rerun-if-changed={source}/build.rs");

    let target = |name| env::var(format!("CARGO_CFG_TARGET_{name}")).unwrap_or_default();
    let has_feature = |name| env::var_os(format!("CARGO_FEATURE_{name}")).is_some();
    let is_supported =
        target("POINTER_WIDTH") == "64" && ["linux", "macos", "windows"].contains(&&*target("OS"));
    let settings = [
        ("ringtrace_portable", !is_supported || target("OS") != "linux" || has_feature("UNSTABLE_PORTABLE")),
        ("ringtrace_unsupported", !is_supported),
        ("ringtrace_off", !is_supported || has_feature("OFF")),
    ];
    for (name, is_set) in settings {
        println!("cargo::rustc-check-cfg=cfg({name})");
        if is_set {
            println!("cargo::rustc-cfg={name}");
        }
    }
}
