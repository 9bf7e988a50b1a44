//! All native code counts as one image, whose functions are named in the process itself.

use std::borrow::Cow;
use std::ops::Range;

use ringtrace_trace::{Image, MethodKind, Resolver, Symbol};

/// The addresses that a program can have.
const EVERYWHERE: Range<u64> = 1 << 16..1 << 47;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Loaded;

impl Loaded {
    pub(crate) fn path(&self) -> Cow<'_, str> {
        "".into()
    }

    pub(crate) fn range(&self) -> Range<u64> {
        EVERYWHERE
    }

    pub(crate) fn describe(&self) -> Image {
        let program = std::env::current_exe().unwrap_or_default();
        Image::with(|image| {
            image.name = program.file_name().unwrap_or_default().to_string_lossy().into();
            (image.path, image.is_main) = (program.to_string_lossy().into(), true);
            (image.start, image.end) = (EVERYWHERE.start, EVERYWHERE.end);
        })
    }
}

pub(crate) fn avoid_loader(_is_avoided: bool) {}

pub(crate) fn generation() -> u64 {
    1
}

pub(crate) fn loaded() -> (u64, Vec<Loaded>) {
    (generation(), vec![Loaded])
}

/// Asks the system's own means of naming a backtrace.
pub(crate) struct OwnNames;

impl Resolver for OwnNames {
    fn resolve(&mut self, _image: &Image, address: u64, _kind: MethodKind) -> Vec<Symbol> {
        let mut symbols = Vec::new();
        // It takes a return address, which is one past ours.
        #[cfg(not(ringtrace_unsupported))]
        super::tasks::while_naming(|| {
            backtrace::resolve(std::ptr::without_provenance_mut(address as usize + 1), |symbol| {
                symbols.extend(symbol.name().map(|name| {
                    Symbol {
                        name: format!("{name:#}"),
                        file: symbol
                            .filename()
                            .map(|file| file.to_string_lossy().replace('\\', "/"))
                            .unwrap_or_default(),
                        line: symbol.lineno().unwrap_or(0),
                        ..Symbol::default()
                    }
                }));
            })
        });
        // No reader could do better later.
        if symbols.is_empty() {
            symbols.push(Symbol { name: format!("{address:#x}"), ..Symbol::default() });
        }
        symbols
    }
}
