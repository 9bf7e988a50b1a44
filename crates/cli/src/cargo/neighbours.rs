//! Dependencies whose paths lead out of the repository. The base is built elsewhere, and needs links to them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::Value;

use super::build::metadata;
use crate::bench::Worktree;
use crate::terminal;

/// Cargo reads even those that it does not build.
fn path_dependencies(metadata: &Value) -> impl Iterator<Item = PathBuf> {
    let packages = metadata["packages"].as_array().into_iter().flatten();
    let dependencies = packages.filter_map(|package| package["dependencies"].as_array()).flatten();
    dependencies.filter_map(|it| it["path"].as_str()).map(PathBuf::from)
}

/// Links what the package in the folder `base` needs. The working tree was `built` from these folders, which include
/// those of `[patch]`.
pub fn link(worktree: &Worktree, base: &Path, built: &BTreeSet<PathBuf>) -> Result<()> {
    let mut pending: Vec<_> = path_dependencies(&metadata(base)?).map(|it| worktree.original(it)).collect();
    pending.extend(built.iter().cloned());
    let mut found = Vec::<PathBuf>::new();
    while let Some(folder) = pending.pop() {
        if worktree.is_beside(&folder) && !found.iter().any(|it| folder.starts_with(it)) {
            let metadata = metadata(&folder)?;
            pending.extend(path_dependencies(&metadata));
            // A package may take settings from its workspace.
            let workspace = metadata["workspace_root"].as_str().map(PathBuf::from);
            let root =
                workspace.filter(|it| folder.starts_with(it) && worktree.is_beside(it)).unwrap_or(folder);
            found.retain(|it| !it.starts_with(&root));
            found.push(root);
        }
    }
    for folder in found.iter().map(|it| it.display()) {
        terminal::note(format_args!("{folder} is outside the repository, so the base uses it as it is now"));
    }
    worktree.link(&found)
}
