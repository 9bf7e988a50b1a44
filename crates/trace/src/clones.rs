//! The names that compilers give to the pieces and specialized copies of a function.

/// Each of these is followed by a number, as in `parse.constprop.0`.
const NUMBERED: [&str; 9] =
    ["cold", "part", "isra", "constprop", "lto_priv", "localalias", "llvm", "__uniq", "specialized"];
/// These also stand alone, as in `parse.cold`.
const BARE: [&str; 2] = [".cold", ".localalias"];

/// The name of the function that `name` is a piece or copy of, mangled or not; otherwise `name`.
pub fn without_clone_suffix(name: &str) -> &str {
    // A C++ demangler spells the suffix as in `f(int) [clone .part.3]`.
    let mut name = name.split(" [clone .").next().unwrap_or(name);
    let is_numbered = |suffix: &str| {
        let mut rests = NUMBERED.iter().filter_map(|word| suffix.strip_prefix(word)?.strip_prefix('.'));
        rests.any(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
    };
    let mut dots = name.match_indices('.').map(|(index, _)| index);
    name = &name[..dots.find(|&dot| dot > 0 && is_numbered(&name[dot + 1..])).unwrap_or(name.len())];
    while let Some(stem) = BARE.iter().find_map(|word| name.strip_suffix(word).filter(|it| !it.is_empty())) {
        name = stem;
    }
    name
}
