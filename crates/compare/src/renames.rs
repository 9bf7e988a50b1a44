//! Images, Rust crates and functions that two builds know by different names.

use std::collections::{BTreeMap, BTreeSet};

use crate::names::{Name, Text, UNNAMED};

/// Turns the base's names into the new build's.
#[derive(Debug, Default)]
pub struct Renames {
    /// A program's crate is named after its file, and so are all of its functions.
    root_crate: Option<(String, String)>,
    images: BTreeMap<Text, Text>,
    /// Those whose parameters, generic or not, or whose module has changed.
    functions: BTreeMap<Text, Text>,
}

impl Renames {
    pub fn between(base: &BTreeSet<Name>, new: &BTreeSet<Name>) -> Self {
        let mut renames = Self { root_crate: renamed_crate(base, new), ..Self::default() };
        let images = |names: &BTreeSet<Name>| names.iter().map(|name| name.image.clone()).collect();
        let (base_images, new_images): (BTreeSet<_>, BTreeSet<_>) = (images(base), images(new));
        let arrived = new.iter().filter(|name| !base_images.contains(&name.image) && &*name.name != UNNAMED);
        let arrived: BTreeMap<_, _> = arrived.map(|name| (&name.name, &name.image)).collect();
        let mut shared = BTreeMap::<_, usize>::new();
        for name in base.iter().filter(|name| !new_images.contains(&name.image)) {
            if let Some(&image) = arrived.get(&renames.text(&name.name)) {
                *shared.entry((&name.image, image)).or_default() += 1;
            }
        }
        // An image that left becomes the newcomer with which it has the most methods in common.
        let mut shared: Vec<_> = shared.into_iter().collect();
        shared.sort_by_key(|&(_, count)| count);
        renames.images = shared.into_iter().map(|((old, new), _)| (old.clone(), new.clone())).collect();
        for outline in [without_parameters, |name: &str| without_modules(&without_parameters(name))] {
            renames.match_functions(base, new, outline);
        }
        renames
    }

    /// A function that left becomes the one newcomer that has the same `outline`.
    fn match_functions(&mut self, base: &BTreeSet<Name>, new: &BTreeSet<Name>, outline: fn(&str) -> String) {
        let renamed: BTreeMap<_, _> = base.iter().map(|name| (&name.name, self.text(&name.name))).collect();
        let (taken, new): (BTreeSet<_>, BTreeSet<_>) =
            (renamed.values().collect(), new.iter().map(|it| &it.name).collect());
        let mut arrived = BTreeMap::<_, Vec<_>>::new();
        new.difference(&taken).for_each(|name| arrived.entry(outline(name)).or_default().push(*name));
        for (old, name) in renamed.iter().filter(|(_, name)| !new.contains(name)) {
            if let Some(&[only]) = arrived.get(&outline(name)).map(Vec::as_slice) {
                self.functions.insert((*old).clone(), only.clone());
            }
        }
    }

    pub fn name(&self, name: &Name) -> Name {
        let image = self.images.get(&name.image).unwrap_or(&name.image);
        Name { name: self.text(&name.name), image: image.clone() }
    }

    pub fn text(&self, text: &Text) -> Text {
        match &self.root_crate {
            _ if let Some(name) = self.functions.get(text) => name.clone(),
            Some((old, new)) if text.contains(old) => replace_root(text, old, new).into(),
            _ => text.clone(),
        }
    }
}

/// `<app::Parser as Iterator>::next` for `<app::Parser<'a, F> as Iterator>::next`, and `f` for `f<int>(int)`.
fn without_parameters(name: &str) -> String {
    let (mut bare, mut depth, mut before) = (String::new(), 0, ' ');
    for (index, letter) in name.char_indices() {
        match letter {
            _ if bare.ends_with("operator") => {
                return bare + name[index..].split('(').next().unwrap_or_default();
            }
            '<' | '(' if depth > 0 || index > 0 => depth += 1,
            '>' | ')' if depth > 0 && before != '-' => depth -= 1,
            _ if depth == 0 => bare.push(letter),
            _ => {}
        }
        before = letter;
    }
    bare.trim_end_matches("::").into()
}

/// A Rust path with only its crate, its type if it has one, and its function.
fn without_modules(name: &str) -> String {
    let parts: Vec<_> = name.split("::").collect();
    let function = parts.iter().rposition(|part| !part.starts_with('{')).unwrap_or(0);
    let is_module =
        |index: usize| (1..function).contains(&index) && parts[index].starts_with(char::is_lowercase);
    (0..parts.len())
        .filter(|&index| !is_module(index))
        .map(|index| parts[index])
        .collect::<Vec<_>>()
        .join("::")
}

/// Replaces `old`, which ends in `::`, wherever it starts a path.
fn replace_root(text: &str, old: &str, new: &str) -> String {
    let mut pieces = text.split(old);
    let mut replaced = String::from(pieces.next().unwrap_or(""));
    for piece in pieces {
        let is_inside_path = replaced.ends_with(|c: char| c.is_alphanumeric() || c == '_' || c == ':');
        replaced.extend([if is_inside_path { old } else { new }, piece]);
    }
    replaced
}

fn root_of(name: &str) -> Option<&str> {
    let name = name.trim_start_matches('<');
    let end = name.find("::")?;
    name[..end].chars().all(|c| c.is_alphanumeric() || c == '_').then(|| &name[..end + 2])
}

/// The pair of roots, each on one side only, under which the most paths are the same.
fn renamed_crate(base: &BTreeSet<Name>, new: &BTreeSet<Name>) -> Option<(String, String)> {
    let roots = |names| -> BTreeSet<&str> {
        BTreeSet::iter(names).filter_map(|name: &Name| root_of(&name.name)).collect()
    };
    let own_paths = |names, other_roots: BTreeSet<&str>| -> BTreeMap<String, &str> {
        let rooted = BTreeSet::iter(names).filter_map(|name: &Name| Some((name, root_of(&name.name)?)));
        let own = rooted.filter(|(_, root)| !other_roots.contains(root));
        own.map(|(name, root)| (replace_root(&name.name, root, "::"), root)).collect()
    };
    let arrived = own_paths(new, roots(base));
    let mut shared = BTreeMap::<_, usize>::new();
    for (path, old) in own_paths(base, roots(new)) {
        if let Some(&new) = arrived.get(&path) {
            *shared.entry((old, new)).or_default() += 1;
        }
    }
    shared.into_iter().max_by_key(|&(_, count)| count).map(|((old, new), _)| (old.into(), new.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(list: &[(&str, &str)]) -> BTreeSet<Name> {
        list.iter().map(|(name, image)| Name::new(name, image)).collect()
    }

    #[test]
    fn a_renamed_crate_and_library_are_followed() {
        let base = names(&[
            ("old::run", "old"),
            ("<old::T as hold::old::X<old::U>>::f", "old"),
            ("hold::g", "hold"),
            ("inflate", "libv1.so"),
        ]);
        let new = names(&[
            ("next::run", "next"),
            ("<next::T as hold::old::X<next::U>>::f", "next"),
            ("hold::g", "hold"),
            ("inflate", "libv2.so"),
        ]);
        let renames = Renames::between(&base, &new);
        assert_eq!(base.iter().map(|name| renames.name(name)).collect::<BTreeSet<_>>(), new);
    }

    #[test]
    fn a_function_is_followed_through_new_parameters_and_to_another_module() {
        let pairs = [
            (
                "<app::parse::Parser as core::Iterator>::next",
                "<app::parse::Parser<F> as core::Iterator>::next",
            ),
            ("app::parse::Parser::run::{{closure}}", "app::parse::Parser<fn() -> u8>::run::{{closure}}"),
            ("app::scan", "app::scanners::scan"),
            ("ns::find(int)", "ns::find(int, bool)"),
            ("Shop:Order (int)", "Shop:Order (long)"),
        ];
        let unrelated =
            [("app::A::new", "app::B::new"), ("operator<(A, A)", "operator<<(A, A)"), ("f(int)", "g(int)")];
        let all = pairs.iter().chain(&unrelated);
        let (base, new): (Vec<_>, Vec<_>) = all.map(|(base, new)| ((*base, ""), (*new, ""))).unzip();
        let renames = Renames::between(&names(&base), &names(&new));
        pairs.iter().for_each(|(base, new)| assert_eq!(&*renames.text(&Text::from(*base)), *new));
        unrelated.iter().for_each(|(base, _)| assert_eq!(&*renames.text(&Text::from(*base)), *base));
    }

    #[test]
    fn images_that_both_sides_have_stay_apart() {
        let base = names(&[("init", "liba.so"), ("run", "libb.so"), ("gone::f", "gone")]);
        let new = names(&[("init", "libb.so"), ("other", "liba.so"), ("come::g", "come")]);
        let renames = Renames::between(&base, &new);
        assert!(base.iter().all(|name| renames.name(name) == *name));
    }
}
