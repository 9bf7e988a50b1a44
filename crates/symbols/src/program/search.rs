//! Finds a needed library where glibc's loader would.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, fs};

use super::linkage::Linkage;

const SYSTEM_FOLDERS: [&str; 4] = ["/lib64", "/usr/lib64", "/lib", "/usr/lib"];

pub(super) struct Search {
    path: PathBuf,
    program: Arc<Linkage>,
    /// The bytes of `/etc/ld.so.cache`, once they have been needed.
    cache: Option<Vec<u8>>,
}

impl Search {
    pub fn new(path: &Path, program: Arc<Linkage>) -> Self {
        Self { path: path.into(), program, cache: None }
    }

    /// The library `name` that the image `needer`, whose file is `path`, would get.
    ///
    /// The program's own environment is not known, so `LD_LIBRARY_PATH` is this process's.
    pub fn find(&mut self, name: &OsStr, path: &Path, needer: &Linkage) -> Option<PathBuf> {
        if name.as_bytes().contains(&b'/') {
            return folders(Some(name), path).next();
        }
        let program = &self.program;
        let fits = |candidate: &PathBuf| {
            Linkage::read(candidate)
                .is_some_and(|it| (it.is_64_bit, it.machine) == (program.is_64_bit, program.machine))
        };
        let variable = env::var_os("LD_LIBRARY_PATH");
        let uses_rpath = |_: &PathBuf| needer.runpath.is_none();
        let mut asked_for = folders(needer.rpath.as_deref(), path)
            .chain(folders(program.rpath.as_deref(), &self.path))
            .filter(uses_rpath)
            .chain(folders(variable.as_deref(), &self.path))
            .chain(folders(needer.runpath.as_deref(), path))
            .map(|folder| folder.join(name));
        asked_for.find(fits).or_else(|| {
            let cache = self.cache.get_or_insert_with(|| fs::read("/etc/ld.so.cache").unwrap_or_default());
            let system = SYSTEM_FOLDERS.iter().map(|folder| Path::new(folder).join(name));
            cached_paths(cache, name).chain(system).find(fits)
        })
    }
}

/// The entries of a list such as `$ORIGIN/lib:/opt/lib`, which the file `image` holds.
fn folders<'a>(list: Option<&'a OsStr>, image: &'a Path) -> impl Iterator<Item = PathBuf> + 'a {
    list.into_iter().flat_map(env::split_paths).map(move |folder| {
        let rest = ["$ORIGIN", "${ORIGIN}"].iter().find_map(|origin| folder.strip_prefix(origin).ok());
        rest.zip(image.parent()).map_or_else(|| folder.clone(), |(rest, origin)| origin.join(rest))
    })
}

/// Every format of the loader's cache holds whole paths as C strings, so its tables need not be read.
fn cached_paths(cache: &[u8], name: &OsStr) -> impl Iterator<Item = PathBuf> {
    let ending = [b"/", name.as_bytes(), b"\0"].concat();
    let paths = memchr::memmem::find_iter(cache, &ending).map(|found| {
        let start = memchr::memrchr(0, &cache[..found]).map_or(0, |end| end + 1);
        PathBuf::from(OsStr::from_bytes(&cache[start..found + ending.len() - 1]))
    });
    paths.collect::<Vec<_>>().into_iter()
}
