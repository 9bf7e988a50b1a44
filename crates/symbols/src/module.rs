//! Finds the files that describe one image, and combines what they say.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use object::Object;
use ringtrace_trace::{Image, MethodKind, Symbol};

use crate::demangle::{demangle, demangle_entry};
use crate::dwarf::Dwarf;
use crate::elf::{Elf, hex};
use crate::nameless::{Extents, Imports};
use crate::table::SymbolTable;

/// These are at the bottom of nearly every stack. Unpacking their DWARF takes longer than many
/// whole recordings, so they get names but no lines.
const SYSTEM_LIBRARIES: [&str; 7] =
    ["libc.so", "ld-linux", "libm.so", "libpthread.so", "libstdc++.so", "libgcc_s.so", "libringtrace.so"];

#[derive(Default)]
pub(crate) struct Module {
    table: SymbolTable,
    dwarf: Option<Dwarf>,
    imports: Imports,
    /// Only of a stripped file.
    pub(crate) extents: Extents,
    /// Whether neither its file nor a debug file was found.
    pub(crate) is_missing: bool,
}

impl Module {
    /// `pid` is a process that has the image loaded, if one is known.
    pub(crate) fn load(
        image: &Image,
        pid: Option<u32>,
        debug_folders: &[PathBuf],
        wants_lines: bool,
    ) -> Self {
        let path = &*image.file();
        let mut paths =
            [path.to_owned()].into_iter().chain(pid.into_iter().flat_map(|pid| paths_in(pid, image)));
        let own = paths.find_map(|path| Elf::open_build(&path, &image.build_id));
        let table = own.as_ref().and_then(SymbolTable::full);
        let own_dwarf = own.as_ref().filter(|own| Dwarf::is_in(own)).map(|own| (path, own));
        // A debug file found by build id serves even if the image itself has changed or gone.
        let separate = (table.is_none() || wants_lines && own_dwarf.is_none())
            .then(|| {
                by_build_id(&image.build_id, debug_folders)
                    .or_else(|| by_debug_link(path, own.as_ref()?, debug_folders))
            })
            .flatten();
        let table = table.or_else(|| SymbolTable::full(&separate.as_ref()?.1));
        let extents = own.as_ref().filter(|_| table.is_none()).and_then(Extents::read).unwrap_or_default();
        let imports = own.as_ref().and_then(Imports::read).unwrap_or_default();
        let table = table.or_else(|| SymbolTable::dynamic(own.as_ref()?));
        let dwarf = own_dwarf
            .or(separate.as_ref().map(|(path, elf)| (path.as_path(), elf)))
            .filter(|_| wants_lines && !SYSTEM_LIBRARIES.iter().any(|name| image.name.starts_with(name)))
            .and_then(|(path, elf)| Dwarf::load(elf, shared_dwarf(path, elf, debug_folders).as_ref()));
        // The kernel's own library has no path.
        let is_missing = own.is_none() && table.is_none() && image.path.contains('/');
        Self { table: table.unwrap_or_default(), dwarf, imports, extents, is_missing }
    }

    pub(crate) fn resolve(&self, offset: u64, kind: MethodKind) -> Vec<Symbol> {
        let is_entry = kind == MethodKind::Function;
        let mut frames = self.dwarf.as_ref().and_then(|dwarf| dwarf.frames(offset)).unwrap_or_default();
        let mut outermost = frames.pop().unwrap_or_default();
        // DWARF leaves out the namespace and parameters of some functions; the table never does.
        if let Some(name) = self.table.find(offset, is_entry) {
            outermost.name = if is_entry { demangle_entry(&name) } else { demangle(&name) };
        } else if let Some(name) = self.imports.name(offset).filter(|_| !is_entry) {
            outermost.name = name;
        }
        if outermost.name.is_empty() {
            return Vec::new();
        }
        let home = || self.dwarf.as_ref()?.frames(self.table.start_of(offset)?)?.pop();
        if !is_entry && !outermost.file.is_empty() {
            outermost.home_file = home().unwrap_or_default().file;
        }
        frames.retain(|inlined| !is_entry && !inlined.name.is_empty());
        frames.push(outermost);
        frames
    }

    pub(crate) fn function_name(&self, entry: u64) -> Option<String> {
        self.table.find(entry, true).map(|name| demangle_entry(&name))
    }

    pub(crate) fn size(&self) -> usize {
        self.table.size()
            + self.imports.size()
            + self.extents.size()
            + self.dwarf.as_ref().map_or(0, Dwarf::size)
    }
}

/// The ways to the file of an image through a process that has it: one that is in a container, or has been deleted.
pub fn paths_in(pid: u32, image: &Image) -> impl Iterator<Item = PathBuf> {
    let first_mapping = move || {
        let maps = std::fs::read(format!("/proc/{pid}/maps")).ok()?;
        let start = image.start & !0xfff;
        let end_of = |line: &str| {
            let (end, _) = line.strip_prefix(&format!("{start:08x}-"))?.split_once(' ')?;
            u64::from_str_radix(end, 16).ok()
        };
        Some(format!("map_files/{start:x}-{:x}", String::from_utf8_lossy(&maps).lines().find_map(end_of)?))
    };
    // A plugin that was loaded from memory is known by one of the process's descriptors.
    let (file, root) = (image.file(), Path::new("root"));
    let own = file
        .strip_prefix("/proc/self")
        .map_or(root.join(file.strip_prefix("/").unwrap_or(&file)), Path::to_owned);
    [Some(own), image.is_main.then(|| "exe".into())]
        .into_iter()
        .chain(std::iter::once_with(move || first_mapping().map(PathBuf::from)))
        .flatten()
        .map(move |name| Path::new(&format!("/proc/{pid}")).join(name))
}

fn by_build_id(build_id: &str, debug_folders: &[PathBuf]) -> Option<(PathBuf, Elf)> {
    let is_hexadecimal = build_id.bytes().all(|byte| byte.is_ascii_hexdigit());
    let (first, rest) = build_id.split_at_checked(2).filter(|_| is_hexadecimal)?;
    debug_folders.iter().find_map(|folder| {
        let path = folder.join(format!(".build-id/{first}/{rest}.debug"));
        Elf::open_build(&path, build_id).map(|elf| (path, elf))
    })
}

fn by_debug_link(path: &Path, own: &Elf, debug_folders: &[PathBuf]) -> Option<(PathBuf, Elf)> {
    let (name, checksum) = own.parsed().gnu_debuglink().ok()??;
    let path = path.canonicalize().ok()?;
    let home = path.parent()?;
    let mirrors = debug_folders.iter().map(|folder| folder.join(home.strip_prefix("/").unwrap_or(home)));
    let build_id = own.build_id();
    [home.to_owned(), home.join(".debug")].into_iter().chain(mirrors).find_map(|folder| {
        let candidate = folder.join(OsStr::from_bytes(name));
        let elf = Elf::open(&candidate).filter(|_| candidate != path)?;
        let is_match = match (&build_id, elf.build_id()) {
            (Some(wanted), Some(found)) => *wanted == found,
            _ => elf.checksum() == Some(checksum),
        };
        is_match.then_some((candidate, elf))
    })
}

fn shared_dwarf(path: &Path, elf: &Elf, debug_folders: &[PathBuf]) -> Option<Elf> {
    let (name, build_id) = elf.parsed().gnu_debugaltlink().ok()??;
    let build_id = hex(build_id);
    let named = path.canonicalize().ok()?.parent()?.join(OsStr::from_bytes(name));
    Elf::open_build(&named, &build_id).or_else(|| Some(by_build_id(&build_id, debug_folders)?.1))
}
