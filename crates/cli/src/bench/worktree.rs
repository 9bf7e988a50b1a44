//! A checkout of the base, kept in the user's cache so that its next build is quick.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::{library, terminal};

/// Git sets these for a hook, and they would point a command in the worktree at the user's files.
const GIT_VARIABLES: [&str; 5] =
    ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX"];

/// The file in the cache that lists the links to the user's folders, in case we are killed before we remove them.
const LINKS: &str = "links";

pub struct Worktree {
    /// For messages.
    pub title: String,
    /// The top of the user's checkout.
    top: PathBuf,
    /// This repository's folder in the cache.
    pub cache: PathBuf,
    _lock: File,
}

fn git(folder: &Path, arguments: &[&str]) -> Result<String> {
    let mut command = Command::new("git");
    GIT_VARIABLES.iter().for_each(|name| _ = command.env_remove(name));
    command.current_dir(folder).args(["-c", "core.hooksPath=/dev/null"]).args(arguments);
    let output = command.output().context("cannot run git")?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(String::from_utf8(output.stdout)?.trim_end_matches('\n').into())
}

impl Drop for Worktree {
    fn drop(&mut self) {
        self.remove_links();
    }
}

impl Worktree {
    /// Checks out a revision of the repository that `folder` is in.
    pub fn of(folder: &Path, revision: &str) -> Result<Self> {
        let top = git(folder, &["rev-parse", "--show-toplevel"])
            .context("a base revision needs a git repository")?;
        let top = fs::canonicalize(top)?;
        let commit =
            git(&top, &["rev-parse", "--verify", "--end-of-options", &format!("{revision}^{{commit}}")])
                .ok()
                .with_context(|| {
                    format!("the repository has no revision `{revision}`; in a shallow clone, fetch it first")
                })?;
        let mut hasher = DefaultHasher::new();
        top.hash(&mut hasher);
        let cache = library::users_cache().context("there is no cache for the base; set XDG_CACHE_HOME")?;
        let cache = cache.join(format!("bases/{:016x}", hasher.finish()));
        fs::create_dir_all(&cache).with_context(|| format!("cannot make {}", cache.display()))?;
        let lock = File::create(cache.join("lock"))?;
        if lock.try_lock().is_err() {
            terminal::note("waiting for another comparison of this repository");
            lock.lock()?;
        }
        let title = format!("the base `{revision}`");
        let worktree = Self { title, top, cache: fs::canonicalize(cache)?, _lock: lock };
        worktree.remove_links();
        worktree.check_out(&commit).with_context(|| format!("cannot check out `{revision}`"))?;
        Ok(worktree)
    }

    fn path(&self) -> PathBuf {
        self.mirror(&self.top)
    }

    /// The cache repeats the user's folders, so that names and relative paths lead to the same places.
    fn mirror(&self, path: &Path) -> PathBuf {
        self.cache.join("tree").join(path.strip_prefix("/").unwrap_or(path))
    }

    /// The user's path for one in the cache's copy of the folders.
    pub fn original(&self, path: PathBuf) -> PathBuf {
        path.strip_prefix(self.cache.join("tree")).map(|rest| Path::new("/").join(rest)).unwrap_or(path)
    }

    /// Whether a folder is neither in the repository nor around it.
    pub fn is_beside(&self, folder: &Path) -> bool {
        let is_related = |path: &Path| path.starts_with(&self.top) || self.top.starts_with(path);
        !is_related(folder) && fs::canonicalize(folder).is_ok_and(|real| !is_related(&real))
    }

    /// Lets the base reach a folder that [is beside](Self::is_beside) the repository, as long as this worktree is in use.
    /// None of the folders may hold another.
    pub fn link(&self, folders: &[PathBuf]) -> Result<()> {
        // Past a link that an earlier build has made, the files may be the user's.
        let is_in_cache = |link: &Path| !link.ancestors().skip(1).any(Path::is_symlink);
        let pairs = folders.iter().map(|folder| (folder, self.mirror(folder)));
        let (folders, links): (Vec<_>, Vec<_>) = pairs.filter(|(_, link)| is_in_cache(link)).unzip();
        fs::write(self.cache.join(LINKS), serde_json::to_vec(&links)?)?;
        for (folder, link) in folders.iter().zip(&links) {
            // An earlier build may have made a folder there.
            _ = fs::remove_dir_all(link);
            let made = link.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| symlink(folder, link));
            made.with_context(|| format!("cannot make {}", link.display()))?;
        }
        Ok(())
    }

    /// A later build must not reach the user's files through them.
    fn remove_links(&self) {
        let list = fs::read(self.cache.join(LINKS)).unwrap_or_default();
        let links: Vec<PathBuf> = serde_json::from_slice(&list).unwrap_or_default();
        links.iter().filter(|link| link.is_symlink()).for_each(|link| _ = fs::remove_file(link));
        _ = fs::remove_file(self.cache.join(LINKS));
    }

    fn check_out(&self, commit: &str) -> Result<()> {
        let path = self.path();
        // Without its `.git`, git would look for a repository further up.
        let is_kept = path.join(".git").is_file()
            && git(&path, &["checkout", "--quiet", "--force", "--detach", commit]).is_ok();
        if !is_kept {
            _ = fs::remove_dir_all(&path);
            git(
                &self.top,
                &["worktree", "add", "--quiet", "--force", "--detach", &path.to_string_lossy(), commit],
            )?;
        }
        if path.join(".gitmodules").exists() {
            git(&path, &["submodule", "update", "--quiet", "--init", "--recursive", "--force"])?;
        }
        Ok(())
    }

    /// Where a path of the user's checkout is in this one.
    pub fn place_of(&self, path: &Path) -> Result<PathBuf> {
        let real = fs::canonicalize(path)?;
        let place = self.path().join(real.strip_prefix(&self.top).context("it is outside the repository")?);
        ensure!(place.exists(), "{} has no {}", self.title, real.display());
        Ok(place)
    }

    pub fn has_committed(&self, file: &Path) -> bool {
        git(&self.path(), &["ls-files", "--error-unmatch", &file.to_string_lossy()]).is_ok()
    }

    /// Keeps a build of the base away from the user's repository and build folder.
    pub fn isolate(&self, command: &mut Command) {
        GIT_VARIABLES.iter().for_each(|name| _ = command.env_remove(name));
        if std::env::var_os("CARGO_TARGET_DIR").is_some_and(|folder| Path::new(&folder).is_absolute()) {
            command.env_remove("CARGO_TARGET_DIR");
        }
    }
}
