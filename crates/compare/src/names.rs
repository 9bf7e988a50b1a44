//! Names that stay the same from one build to the next.

use std::sync::Arc;

use ringtrace_trace::without_clone_suffix;

pub type Text = Arc<str>;

/// The image name of a main executable, whatever its file is called.
pub const MAIN_IMAGE: &str = "[main]";
/// All code of an image that has no symbol, since offsets do not survive a rebuild.
pub const UNNAMED: &str = "[unnamed]";
pub const WHOLE_PROGRAM: &str = "[whole program]";

/// A method's identity.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name {
    pub name: Text,
    pub image: Text,
}

impl Name {
    pub fn new(name: &str, image: &str) -> Self {
        Self { name: name.into(), image: image.into() }
    }

    /// The identity of what a trace calls `name` in `image`.
    pub fn stable(name: &str, image: &str, is_main: bool) -> Self {
        let image = if is_main { MAIN_IMAGE.into() } else { stable_image(image) };
        Self::new(&stable_name(name), &image)
    }

    /// Whether it belongs to a language's standard library, which allocates on its callers' behalf.
    pub fn is_standard_library(&self) -> bool {
        const IMAGES: [&str; 8] = [
            "libc.so",
            "libstdc++.so",
            "libc++.so",
            "libc++abi.so",
            "libgcc_s.so",
            "ld-linux-x86-64.so",
            "mscorlib",
            "System",
        ];
        // Released traces and baselines hold these paths, so none may go when one of our crates moves.
        const PREFIXES: [&str; 9] = [
            "<[_]>::",
            "std::",
            "core::",
            "alloc::",
            "hashbrown::",
            "ringtrace::",
            "ringtrace_trace::",
            "__rust",
            "__gnu_cxx::",
        ];
        let is_standard = |path: &str| PREFIXES.iter().any(|prefix| path.starts_with(prefix));
        let name = &*self.name;
        // A C++ template starts with its result type, and a Rust trait method with `<Type as Trait>`.
        let path = match name.strip_prefix('<') {
            Some(rest) => match rest.split_once(" as ") {
                Some((own_type, its_trait)) if !own_type.contains("::") => its_trait,
                _ => rest,
            },
            None => without_result_type(name),
        };
        IMAGES.contains(&&*self.image)
            || self.image.starts_with("System.")
            || is_standard(path)
            // Only Rust's own crates can give methods to a primitive type, as in `<u64>::pow`.
            || name.starts_with('<') && name.split_once(">::").is_some_and(|(own, _)| !own.contains("::") && !own.contains(" as "))
            || name == "_start"
            || name.starts_with("operator new")
            || name.starts_with("(wrapper ")
    }
}

/// `ns::f<int>(int)` for `std::string ns::f<int>(int)`.
fn without_result_type(name: &str) -> &str {
    let (mut depth, mut start) = (0, 0);
    for (index, byte) in name.bytes().enumerate() {
        match byte {
            b'<' => depth += 1,
            b'>' => depth -= 1,
            b'(' if depth == 0 => break,
            b' ' if depth == 0 => start = index + 1,
            _ => {}
        }
    }
    &name[start..]
}

fn is_hex(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Drops hashes, addresses, and the suffixes of the copies that an optimizer makes.
pub fn stable_name(name: &str) -> String {
    let is_address = |text: &str| text.strip_prefix("0x").is_some_and(is_hex);
    if is_address(name.rsplit('+').next().unwrap_or(name)) {
        return UNNAMED.into();
    }
    let mut name = without_clone_suffix(name);
    if let Some((stem, hash)) = name.rsplit_once("::h")
        && hash.len() == 16
        && is_hex(hash)
    {
        name = stem;
    }
    // Rust's v0 scheme marks each crate, as in `app[3f2a9c0d1e4b5a67]::main`.
    let mut pieces = name.split('[');
    let mut stable = String::from(pieces.next().unwrap_or(""));
    for piece in pieces {
        match piece.split_once("]::") {
            Some((hash, rest)) if hash.len() >= 8 && is_hex(hash) => stable.extend(["::", rest]),
            _ => stable.extend(["[", piece]),
        }
    }
    stable
}

/// `libz.so` for `libz.so.1.3`, and `libstd.so` for `libstd-0123456789abcdef.so`.
fn stable_image(image: &str) -> String {
    let Some(stem) = image.split_once(".so.").map(|(stem, _)| stem).or(image.strip_suffix(".so")) else {
        return image.into();
    };
    let unhashed = stem.rsplit_once('-').filter(|(_, hash)| hash.len() == 16 && is_hex(hash));
    format!("{}.so", unhashed.map_or(stem, |(stem, _)| stem))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_rebuild_changes_is_dropped() {
        for (name, stable) in [
            ("app::parse::h0123456789abcdef", "app::parse"),
            ("app::parse::h0123456789abcdef.llvm.42", "app::parse"),
            ("<app[3f2a9c0d1e4b5a67]::T as core[aa2a9c0d1e4b5a6]::X>::f", "<app::T as core::X>::f"),
            ("step.constprop.0.isra.0", "step"),
            ("step.cold", "step"),
            ("ns::f(int) [clone .part.3]", "ns::f(int)"),
            ("app+0x11a9", UNNAMED),
            ("0x7f00dead", UNNAMED),
        ] {
            assert_eq!(stable_name(name), stable);
        }
        assert_eq!(stable_image("libz.so.1.3"), "libz.so");
        assert_eq!(stable_image("libstd-0123456789abcdef.so"), "libstd.so");
    }

    #[test]
    fn real_names_are_kept() {
        for name in ["app::head", "A.part.B:Run (int[])", "<[u8]>::len", "operator+(A, A)", "f<[abc]::X>"] {
            assert_eq!(stable_name(name), name);
        }
    }

    #[test]
    fn standard_libraries_are_told_from_their_callers() {
        for (name, image, expected) in [
            ("alloc::raw_vec::finish_grow", MAIN_IMAGE, true),
            ("<T as alloc::string::ToString>::to_string", MAIN_IMAGE, true),
            ("<alloc::vec::Vec<T> as app::Fill>::fill", MAIN_IMAGE, true),
            ("void std::vector<int, std::allocator<int> >::grow<int>(int&&)", MAIN_IMAGE, true),
            ("operator new(unsigned long)", MAIN_IMAGE, true),
            ("<[u8]>::to_vec", MAIN_IMAGE, true),
            ("strdup", "libc.so", true),
            ("string:Concat (string,string)", "mscorlib", true),
            ("<app::Row as core::clone::Clone>::clone", MAIN_IMAGE, false),
            ("std::string app::join<int>(std::vector<int> const&)", MAIN_IMAGE, false),
            ("App:Request (int)", MAIN_IMAGE, false),
            ("_start_request", MAIN_IMAGE, false),
        ] {
            assert_eq!(Name::new(name, image).is_standard_library(), expected, "{name}");
        }
    }
}
