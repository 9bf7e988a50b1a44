//! Tells `ringtrace-cli`, which builds the shared library from source, where this crate is.

fn main() {
    let source = std::env::var("CARGO_MANIFEST_DIR").expect("cargo sets it");
    println!("cargo::metadata=source={source}");
    // With the whole path, this runs again when the checkout has moved.
    println!("cargo::rerun-if-changed={source}/build.rs");

    println!("cargo::rustc-check-cfg=cfg(has_assembly)");
    if matches!(std::env::var("CARGO_CFG_TARGET_ARCH").as_deref(), Ok("x86_64" | "aarch64")) {
        println!("cargo::rustc-cfg=has_assembly");
    }
}
