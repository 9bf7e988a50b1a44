//! Plans how to patch an image, for a process that asks. Doing it here keeps the work out of the program, and
//! lets plans be kept.

use std::fs::{self, DirBuilder, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use ringtrace::unstable::collect::{receive_file, verb};
use ringtrace_attach::Process;
use ringtrace_patch::Plan;
use ringtrace_symbols::paths_in;
use ringtrace_trace::options::Options;

use super::tree::lock;
use crate::library;

const PATIENCE: Duration = Duration::from_secs(30);
/// Past this, the plans that were made longest ago are deleted.
const MAX_KEPT_BYTES: u64 = 256 << 20;
const MAX_FILE_BYTES: u64 = 4 << 30;

/// Takes a file's descriptor, and answers with the length of its plan and the plan, or with why there is none.
pub fn serve(mut socket: UnixStream) -> io::Result<()> {
    socket.set_read_timeout(Some(PATIENCE))?;
    socket.set_write_timeout(Some(PATIENCE))?;
    writeln!(socket, "{}", verb::ACCEPTED)?;
    match plan_for(&receive_file(&socket)?)? {
        Ok(plan) => {
            writeln!(socket, "{} {}", verb::ACCEPTED, plan.as_bytes().len())?;
            socket.write_all(plan.as_bytes())
        }
        Err(why) => writeln!(socket, "{why}"),
    }
}

/// Makes and keeps the plans that a running process will ask for, so that it need not wait for them.
pub fn plan_ahead(process: &Process, options: &Options) {
    for image in process.images.iter().filter(|image| options.patches(&image.name, image.is_main)) {
        let image = image.describe(process.pid);
        let paths =
            image.is_main.then(|| process.path_of("exe")).into_iter().chain(paths_in(process.pid, &image));
        // The process is told of any failure when it asks.
        _ = paths
            .filter(|path| path.is_file())
            .find_map(|path| File::open(path).ok())
            .map(|file| plan_for(&file));
    }
}

fn plan_for(file: &File) -> io::Result<Result<Plan, String>> {
    /// Processes that ask for one plan at once wait for the first, and memory stays bounded.
    static PLANNING: Mutex<()> = Mutex::new(());
    let status = file.metadata()?;
    if !status.is_file() || status.len() > MAX_FILE_BYTES {
        return Ok(Err("it is not a regular file of at most 4 GiB".into()));
    }
    let path = folder().zip(Some(name_of(file)?)).map(|(folder, name)| folder.join(name));
    let kept = || Plan::from_bytes(fs::read(path.as_ref()?).ok()?);
    if let Some(plan) = kept() {
        return Ok(Ok(plan));
    }
    let _turn = lock(&PLANNING);
    if let Some(plan) = kept() {
        return Ok(Ok(plan));
    }
    // Read, since a mapped file that is cut short would end `record`.
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(status.len() as usize)?;
    file.take(status.len()).read_to_end(&mut bytes)?;
    let planned = ringtrace_patch::plan(&bytes).map_err(|refusal| refusal.to_string());
    if let (Ok(plan), Some(path)) = (&planned, &path) {
        // A plan that cannot be kept is made again next time.
        _ = keep(plan, path);
    }
    Ok(planned)
}

/// Beside the library, so that each build has its own. Plans hold pieces of their programs, so it is private.
fn folder() -> Option<&'static Path> {
    static FOLDER: OnceLock<Option<PathBuf>> = OnceLock::new();
    let make = || {
        let folder = library::folder().ok()?.join("plans");
        DirBuilder::new().recursive(true).mode(0o700).create(&folder).ok().map(|()| folder)
    };
    FOLDER.get_or_init(make).as_deref()
}

/// The first page has the build id. That alone would not do: files are changed by hand, or have none, and a
/// process of another user could pass off its file as one of ours.
fn name_of(file: &File) -> io::Result<String> {
    let (status, mut first_page, mut hasher) = (file.metadata()?, [0; 4096], DefaultHasher::new());
    let length = file.read_at(&mut first_page, 0)?;
    (&first_page[..length], status.len(), status.ctime(), status.ctime_nsec()).hash(&mut hasher);
    Ok(format!("{:x}-{:016x}", status.ino(), hasher.finish()))
}

fn keep(plan: &Plan, path: &Path) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(plan.as_bytes())?;
    file.persist(path)?;
    prune(folder, MAX_KEPT_BYTES)
}

fn prune(folder: &Path, room: u64) -> io::Result<()> {
    let describe = |entry: fs::DirEntry| {
        let status = entry.metadata().ok()?;
        Some((status.modified().ok()?, status.len(), entry.path()))
    };
    let mut plans: Vec<_> = fs::read_dir(folder)?.flatten().filter_map(describe).collect();
    plans.sort();
    let mut used = 0;
    for (_, size, path) in plans.into_iter().rev() {
        used += size;
        if used > room {
            fs::remove_file(path)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_plans_make_room() {
        let folder = tempfile::tempdir().unwrap();
        for (name, second) in [("new", 30), ("old", 10), ("middle", 20)] {
            let mut file = File::create(folder.path().join(name)).unwrap();
            file.write_all(&[0; 100]).unwrap();
            file.set_modified(std::time::UNIX_EPOCH + Duration::from_secs(second)).unwrap();
        }
        prune(folder.path(), 250).unwrap();
        assert_eq!(
            ["new", "middle", "old"].map(|name| folder.path().join(name).exists()),
            [true, true, false]
        );
    }
}
