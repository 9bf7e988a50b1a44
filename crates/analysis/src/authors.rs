//! Whose code a frame is: the user's, or a library's.

use ringtrace_trace::{Catalog, Method, MethodId, MethodKind};

use crate::slot;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Author {
    User,
    /// A crate that Cargo has fetched.
    Dependency,
    /// The templates and generics of C++ and Rust, runtimes, and the tracer.
    Language,
    /// The C library or Mono's class libraries, whose functions a program calls by their names.
    System,
}

const LANGUAGE_FOLDERS: [&str; 7] =
    ["/rustc/", "/rust/deps/", "/rustlib/src/", "/include/c++/", "/usr/include/", "/lib/gcc/", "/lib/clang/"];
const DEPENDENCY_FOLDERS: [&str; 2] = ["/registry/src/", "/git/checkouts/"];
const SYSTEM_IMAGES: [&str; 8] = [
    "libc.so",
    "libm.so",
    "libpthread.so",
    "libjemalloc.",
    "libmimalloc.",
    "libtcmalloc",
    "linux-vdso.",
    "ld-linux",
];
const LANGUAGE_IMAGES: [&str; 9] = [
    "libstdc++.",
    "libc++",
    "libgcc_s.",
    "libstd-",
    "libringtrace.",
    "mono-sgen",
    "mono-boehm",
    "libmonosgen",
    "libmono-",
];
const LANGUAGE_PATHS: [&str; 14] = [
    // What is declared inside a method of slices, as Rust's v0 scheme names it.
    "<[_]>::",
    "std::",
    "core::",
    "alloc::",
    "hashbrown::",
    "ringtrace::",
    "ringtrace_hooks::",
    "__rustc::",
    "__rust_",
    "__rdl_",
    "__gnu_cxx::",
    "__cxxabiv1::",
    "operator new",
    "operator delete",
];

/// Remembers the answer for each method.
#[derive(Default)]
pub(crate) struct Authors(Vec<Option<Author>>);

impl Authors {
    pub fn of(&mut self, catalog: &Catalog, id: MethodId) -> Author {
        let method = catalog.method(id);
        *slot(&mut self.0, id.index())
            .get_or_insert_with(|| author(method, &catalog.image(method.image).name))
    }
}

fn author(method: &Method, image: &str) -> Author {
    let is_in = |folders: &[&str]| folders.iter().any(|folder| method.file.contains(folder));
    let is_one_of = |images: &[&str]| images.iter().any(|start| image.starts_with(start));
    match method.kind {
        MethodKind::Wrapper => Author::Language,
        MethodKind::Managed
            if matches!(image.split('.').next(), Some("mscorlib" | "System" | "netstandard")) =>
        {
            Author::System
        }
        MethodKind::Place if is_one_of(&SYSTEM_IMAGES) => Author::System,
        MethodKind::Place if is_one_of(&LANGUAGE_IMAGES) || image == "mono" || method.name == "_start" => {
            Author::Language
        }
        // Inlined frames may have bare names, but then they have files. The standard library's own can be relative.
        MethodKind::Place if is_in(&LANGUAGE_FOLDERS) || is_of_language(&method.name) => Author::Language,
        MethodKind::Place if is_in(&DEPENDENCY_FOLDERS) => Author::Dependency,
        _ => Author::User,
    }
}

fn is_of_language(name: &str) -> bool {
    let has_path = |name: &str| LANGUAGE_PATHS.iter().any(|path| name.starts_with(path));
    match name.strip_prefix('<') {
        // Rust's `<Type as Trait>::method` is the user's if either is.
        Some(inside) => {
            let inside = &inside[..find_outside_brackets(inside, ">").unwrap_or(inside.len())];
            let (own, as_trait) =
                inside.split_at(find_outside_brackets(inside, " as ").unwrap_or(inside.len()));
            let own = own
                .trim_start_matches(['&', '[', '(', '*', '<'])
                .trim_start_matches("mut ")
                .trim_start_matches("dyn ");
            (has_path(own) || !own.contains("::")) && as_trait.strip_prefix(" as ").is_none_or(has_path)
        }
        None => has_path(without_result(name)),
    }
}

/// The name of a C++ template begins with the type of its result.
fn without_result(name: &str) -> &str {
    let end = ["(", "operator"].iter().filter_map(|end| find_outside_brackets(name, end)).min();
    let mut start = 0;
    while let Some(space) = find_outside_brackets(&name[start..end.unwrap_or(0).max(start)], " ") {
        start += space + 1;
    }
    &name[start..]
}

fn find_outside_brackets(text: &str, wanted: &str) -> Option<usize> {
    let mut depth = 0;
    text.char_indices().find_map(|(index, character)| {
        let is_arrow = character == '>' && text[..index].ends_with('-');
        let is_found = depth == 0 && !is_arrow && text[index..].starts_with(wanted);
        depth += i32::from(character == '<') - i32::from(character == '>' && !is_arrow);
        is_found.then_some(index)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_tells_its_author_without_debug_information() {
        for name in [
            "alloc::raw_vec::finish_grow",
            "core::ptr::drop_in_place<shop::Order>",
            "<alloc::vec::Vec<T> as core::iter::FromIterator<T>>::from_iter",
            "<T as alloc::string::ToString>::to_string",
            "<alloc::vec::Vec<shop::Order>>::push",
            "<u8 as <[_]>::to_vec_in::ConvertVec>::to_vec::<alloc::alloc::Global>",
            "void std::vector<int, std::allocator<int> >::_M_realloc_insert<int>(int&&)",
            "std::map<int, Order>::operator[](int const&)",
            "operator new(unsigned long)",
        ] {
            assert!(is_of_language(name), "{name}");
        }
        for name in [
            "<shop::Order as core::clone::Clone>::clone",
            "<alloc::vec::Vec<T> as shop::Priced>::price",
            "std::vector<int, std::allocator<int> > build<int>(int)",
            "parse(std::string const&)",
            "stdout_of",
        ] {
            assert!(!is_of_language(name), "{name}");
        }
    }
}
