//! The structure of the project: no module imports upwards or in a cycle, and no reader needs the runtime.

mod examples;
mod imports;
mod manifests;
mod rules;
mod source;

use std::path::Path;

use rules::{Deeper, Layers};

const LAYERS: &[Layers] = &[
    Layers {
        root: "src/lib.rs",
        module: "",
        order: "arch sync < sys < shared < current drain < recorder < interner stand_in < unwind < allocator < session \
                < rust < self < unstable",
        only: &[("drain", "sys shared")],
        deeper: Deeper::NoCycleOfSiblings,
    },
    Layers {
        root: "crates/hooks/src/lib.rs",
        module: "",
        order: "host naming own_destructors own_heap sampling < malloc < native < capi mono < guest < self",
        only: &[],
        deeper: Deeper::Anything,
    },
    Layers {
        root: "crates/hooks/src/lib.rs",
        module: "mono",
        order: "api < common < sources < embedded modes < self",
        only: &[],
        deeper: Deeper::NoCycleOfFiles,
    },
];

/// Each crate, and one that it must not depend on.
const FORBIDDEN: &[(&str, &str)] = &[
    ("ringtrace-analysis", "ringtrace"),
    ("ringtrace-compare", "ringtrace"),
    ("ringtrace-export", "ringtrace"),
    ("ringtrace-mono-formats", "ringtrace"),
    ("ringtrace-patch", "ringtrace"),
    ("ringtrace-patch", "libc"),
    ("ringtrace-symbols", "ringtrace"),
    ("ringtrace-trace", "ringtrace"),
    ("ringtrace-trace", "libc"),
];

#[test]
fn modules_keep_to_their_layers() {
    let files = |path: &Path| std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).ok();
    let faults: Vec<_> = LAYERS.iter().flat_map(|layers| layers.faults(&files)).collect();
    assert!(faults.is_empty(), "against the table in {}:\n{}", file!(), faults.join("\n"));
}

#[test]
fn readers_need_neither_the_runtime_nor_the_system() {
    let metadata = manifests::metadata();
    let routes: Vec<_> =
        FORBIDDEN.iter().filter_map(|(from, to)| manifests::route(&metadata, from, to)).collect();
    assert!(routes.is_empty(), "forbidden dependencies:\n{}", routes.join("\n"));
}
