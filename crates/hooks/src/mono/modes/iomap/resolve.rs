//! Finds the file that Windows would have found.

use std::ffi::OsString;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

/// The most folders that are searched for one path, where several differ only in case.
const MAX_FOLDERS: usize = 1024;
/// From this many entries on, the listing of a folder is used again for a while.
const LARGE_FOLDER: usize = 1000;
/// For how long, in multiples of the time that it took.
const REUSE_FACTOR: u32 = 50;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Mismatch {
    pub(super) requested: String,
    pub(super) actual: String,
}

/// What `path` stands for, if it exists only with other letter case, backslashes or a drive letter.
pub(super) fn mismatch(path: &Path) -> Option<Mismatch> {
    let error = fs::symlink_metadata(path).err()?;
    if !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) {
        return None;
    }
    let full = path.to_str()?;
    // Mono takes a path that is absolute on Windows for a relative one, and puts the current folder first.
    let is_rooted = |rest: &&str| rest.starts_with('\\') || without_drive(rest).is_some();
    let mut tails = std::iter::once(full).chain(full.match_indices('/').map(|(at, _)| &full[at + 1..]));
    let rooted =
        tails.find(is_rooted).and_then(|rest| Some((rest, search(without_drive(rest).unwrap_or(rest))?)));
    let (requested, actual) = rooted.or_else(|| Some((full, search(full)?)))?;
    Some(Mismatch { requested: requested.into(), actual: actual.to_string_lossy().into_owned() })
}

fn without_drive(path: &str) -> Option<&str> {
    matches!(path.as_bytes(), [letter, b':', ..] if letter.is_ascii_alphabetic()).then(|| &path[2..])
}

fn search(path: &str) -> Option<PathBuf> {
    let mut start = if path.starts_with(['/', '\\']) { "/".into() } else { std::env::current_dir().ok()? };
    let mut names = Vec::new();
    for name in path.split(['/', '\\']) {
        match name {
            "" | "." => {}
            // Like Mono, Windows goes up by the spelling, whatever links there are.
            ".." => _ = names.pop().is_some() || start.pop(),
            name => names.push(name),
        }
    }

    // Each entry is a path that exists, how many names it has used, and whether the next name has
    // been tried as it is spelled. That comes first, so most folders are never listed.
    let mut pending = vec![(start, 0, false)];
    for _ in 0..MAX_FOLDERS {
        let (found, used, is_retry) = pending.pop()?;
        let Some(&name) = names.get(used) else { return Some(found) };
        let candidates = if is_retry { other_spellings(&found, name) } else { vec![name.into()] };
        let paths: Vec<_> = candidates.iter().map(|candidate| found.join(candidate)).collect();
        // A folder that is there as spelled is left only if another spelling holds the rest.
        if !is_retry {
            pending.push((found, used, true));
        }
        let existing = paths.into_iter().filter(|path| fs::symlink_metadata(path).is_ok());
        pending.extend(existing.rev().map(|path| (path, used + 1, false)));
    }
    None
}

/// Windows compares names letter by letter, so `ß` is not `SS`.
fn fold(name: &str) -> String {
    let upper =
        |c: char| Some(c.to_uppercase()).filter(|upper| upper.len() == 1).and_then(|mut upper| upper.next());
    name.chars().map(|c| upper(c).unwrap_or(c)).collect()
}

/// The folded name and the name of each entry of a folder, sorted.
type Listing = Arc<[(String, OsString)]>;

fn other_spellings(folder: &Path, name: &str) -> Vec<OsString> {
    let (listing, folded) = (list(folder), fold(name));
    let from_first = &listing[listing.partition_point(|entry| entry.0 < folded)..];
    let alike = from_first.iter().take_while(|entry| entry.0 == folded);
    alike.filter(|entry| entry.1 != name).map(|entry| entry.1.clone()).collect()
}

/// Every file that a program creates is first a missing one. Reusing large listings keeps the cost
/// of filling a folder from growing with the square of its size.
fn list(folder: &Path) -> Listing {
    const KEPT: usize = 8;
    static LARGE: Mutex<Vec<(PathBuf, Instant, Listing)>> = Mutex::new(Vec::new());
    let large = || LARGE.lock().unwrap_or_else(PoisonError::into_inner);
    let start = Instant::now();
    large().retain(|(_, good_until, _)| start < *good_until);
    if let Some((.., listing)) = large().iter().find(|(known, ..)| known == folder) {
        return listing.clone();
    }
    let names =
        fs::read_dir(folder).into_iter().flatten().map_while(Result::ok).map(|entry| entry.file_name());
    let mut entries: Vec<_> = names.map(|name| (fold(&name.to_string_lossy()), name)).collect();
    entries.sort_unstable();
    let listing = Listing::from(entries);
    if listing.len() >= LARGE_FOLDER {
        let mut large = large();
        large.truncate(KEPT - 1);
        large.insert(0, (folder.into(), start + start.elapsed() * REUSE_FACTOR, listing.clone()));
    }
    listing
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_found_as_windows_would_find_it() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().to_str().unwrap();
        for file in ["data/other", "Data/Größe.txt"] {
            fs::create_dir_all(folder.path().join(file).parent().unwrap()).unwrap();
            fs::write(folder.path().join(file), "").unwrap();
        }
        let actual = |path: String| mismatch(Path::new(&path)).map(|found| found.actual);
        let wrong = [
            // `data` exists, but only its other spelling holds the file.
            format!("{root}/data/GRÖßE.TXT"),
            format!(r"{root}/Data\Größe.txt"),
            format!(r"{root}/nowhere\..\DATA\.\größe.txt"),
            format!("/current/folder/C:{root}/Data/Größe.txt"),
        ];
        for path in wrong {
            assert_eq!(actual(path.clone()), Some(format!("{root}/Data/Größe.txt")), "{path}");
        }
        for right_or_absent in ["Data/Größe.txt", "Data/GRÖSSE.TXT", "Data/absent"] {
            assert_eq!(actual(format!("{root}/{right_or_absent}")), None, "{right_or_absent}");
        }
    }
}
