//! Follows each path in a crate to the module that it leads to.

use std::collections::BTreeSet;

use crate::source::{Modules, Segments};

/// One module's use of another.
pub struct Import {
    pub from: Segments,
    pub to: Segments,
    /// The file, and the path as it is written there.
    pub evidence: String,
}

/// What a name stands for.
enum Target {
    Module(Segments),
    /// An item that this module defines.
    Item(Segments),
    OtherCrate,
}

/// A path imports both the module that it names and the one that defines the item, which differ for a re-export.
pub fn imports(modules: &Modules) -> Vec<Import> {
    let mut found = Vec::new();
    for (from, module) in modules {
        let used = module.uses.iter().map(|import| (&import.path, Some(import)));
        for (path, import) in used.chain(module.mentions.iter().map(|path| (path, None))) {
            let mut resolver = Resolver { modules, under_way: BTreeSet::new() };
            let (named, target) = resolver.follow(from, path);
            let definer = match target {
                Some(Target::Item(definer)) => Some(definer),
                // A lone word in code that is spelled like a module is a variable.
                Some(Target::Module(_)) if import.is_none() && path.len() == 1 => continue,
                _ => None,
            };
            // The way through a parent is no use of the parent, and offering a child's item is no use of the child.
            let is_reexport = import.is_some_and(|import| import.is_reexport);
            let targets = named.filter(|named| !from.starts_with(named)).into_iter().chain(definer);
            for to in targets.filter(|to| to != from && !(is_reexport && to.starts_with(from))) {
                let evidence = format!("{} has `{}`", module.file.display(), path.join("::"));
                found.push(Import { from: from.clone(), to, evidence });
            }
        }
    }
    found
}

struct Resolver<'a> {
    modules: &'a Modules,
    /// The names that are being looked up, since globs may import each other.
    under_way: BTreeSet<(Segments, String)>,
}

impl Resolver<'_> {
    /// The last module that `path` names, and where it ends. That is `None` if its first word is unknown.
    fn follow(&mut self, from: &Segments, path: &[String]) -> (Option<Segments>, Option<Target>) {
        let mut module = from.clone();
        for (index, word) in path.iter().enumerate() {
            let target = match word.as_str() {
                "crate" => Some(Target::Module(Vec::new())),
                "self" => continue,
                "super" => Some(Target::Module(module[..module.len().saturating_sub(1)].to_vec())),
                // A name that the module must have, and is not seen to, was made by a macro.
                _ => {
                    self.look_up(&module, word).or_else(|| (index > 0).then(|| Target::Item(module.clone())))
                }
            };
            match target {
                Some(Target::Module(next)) => module = next,
                other => return (Some(module), other),
            }
        }
        (Some(module.clone()), Some(Target::Module(module)))
    }

    fn look_up(&mut self, path: &Segments, name: &str) -> Option<Target> {
        let (module, child) = (&self.modules[path], [&path[..], &[name.into()]].concat());
        if self.modules.contains_key(&child) {
            return Some(Target::Module(child));
        }
        if module.defined.contains(name) {
            return Some(Target::Item(path.clone()));
        }
        let key = (path.clone(), name.to_owned());
        if !self.under_way.insert(key.clone()) {
            return None;
        }
        let target = match module.uses.iter().find(|import| import.name.as_deref() == Some(name)) {
            Some(import) => self.follow(path, &import.path).1.or(Some(Target::OtherCrate)),
            None => module.uses.iter().filter(|import| import.name.is_none()).find_map(|glob| {
                match self.follow(path, &glob.path).1? {
                    Target::Module(source) => self.look_up(&source, name),
                    _ => None,
                }
            }),
        };
        self.under_way.remove(&key);
        target
    }
}
