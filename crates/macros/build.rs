//! Tells `ringtrace-cli`, which builds the shared library from source, where this crate is.

fn main() {
    let source = std::env::var("CARGO_MANIFEST_DIR").expect("cargo sets it");
    println!("cargo::metadata=source={source}");
    println!("cargo::rerun-if-changed=build.rs");
}
