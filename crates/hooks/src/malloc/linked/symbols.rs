//! The names of the functions of allocators.

/// What a function of an allocator does with its arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum Role {
    /// `(size, ..)`
    Allocate,
    /// `(count, size, ..)`
    AllocateArray,
    /// `(alignment or heap, size, ..)`
    AllocateSecond,
    /// `(&block, alignment, size)`, which gives 0 for success.
    AllocateInto,
    /// `(block, size, ..)`
    Resize,
    /// `(block, count, size, ..)`
    ResizeArray,
    /// `(size, ..)`, which may throw.
    New,
    /// `(block, ..)`
    Free,
    /// The functions of Rust's global allocator.
    RustAllocate,
    RustResize,
    RustFree,
}

/// What a symbol tells of the program's allocator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Clue {
    /// A function that the C library has too.
    Standard(Role),
    /// One that only this allocator has.
    Private(Role),
    /// A function by which jemalloc, mimalloc or tcmalloc is known. Without one, a name such as `tc_free` could be anybody's.
    Family,
    /// `new` or `delete`, which mostly just call `malloc` and `free`.
    Operator(Role),
    Rust(Role),
    /// Rust's global allocator is the system's, or reports itself.
    RustIsSeen,
    /// A sanitizer's `malloc` looks at its caller, so it is left alone.
    Sanitizer,
}

/// Those of jemalloc (alone and in Rust), mimalloc and tcmalloc.
const PREFIXES: [&[u8]; 5] = [b"_rjem_", b"je_", b"mi_", b"tc_", b""];
const OF_FAMILIES: [&[u8]; 5] =
    [b"mallctl", b"je_arena_boot", b"mi_process_init", b"tc_malloc_size", b"tc_version"];

fn role_of(name: &[u8]) -> Option<(Role, bool)> {
    use Role::*;
    let standard = match name {
        b"malloc" | b"valloc" | b"pvalloc" => Some(Allocate),
        b"calloc" => Some(AllocateArray),
        b"memalign" | b"aligned_alloc" => Some(AllocateSecond),
        b"posix_memalign" => Some(AllocateInto),
        b"realloc" => Some(Resize),
        b"reallocarray" => Some(ResizeArray),
        b"free" | b"free_sized" | b"free_aligned_sized" => Some(Free),
        _ => None,
    };
    let private = match name {
        b"mallocx" | b"zalloc" | b"malloc_small" | b"zalloc_small" | b"malloc_aligned"
        | b"zalloc_aligned" => Some(Allocate),
        b"malloc_with_usize" => Some(Allocate),
        b"mallocn" | b"calloc_aligned" | b"calloc_with_usize" => Some(AllocateArray),
        b"heap_malloc" | b"heap_zalloc" | b"heap_malloc_aligned" | b"heap_zalloc_aligned" => {
            Some(AllocateSecond)
        }
        b"rallocx" | b"rezalloc" | b"realloc_aligned" | b"rezalloc_aligned" | b"realloc_with_usize" => {
            Some(Resize)
        }
        b"reallocn" | b"recalloc" => Some(ResizeArray),
        b"dallocx" | b"sdallocx" | b"free_size" | b"free_aligned" | b"free_size_aligned"
        | b"free_with_usize" => Some(Free),
        _ => None,
    };
    standard.map(|role| (role, true)).or(private.map(|role| (role, false)))
}

pub(crate) fn clue_of(symbol: &[u8]) -> Option<Clue> {
    if OF_FAMILIES.iter().any(|name| symbol.ends_with(name)) {
        return Some(Clue::Family);
    }
    // A name with a dot is that of a piece, such as the cold one.
    if let Some(kind) = symbol
        .strip_prefix(b"_Z")
        .filter(|kind| !kind.starts_with(b"n") && !kind.starts_with(b"d") || !kind.contains(&b'.'))
    {
        // Placement forms take an address, and allocate nothing.
        return match kind {
            [b'n', b'w' | b'a', b'm', rest @ ..]
                if rest.is_empty() || rest.starts_with(b"RKSt9") || rest.starts_with(b"St11") =>
            {
                Some(Clue::Operator(Role::New))
            }
            [b'd', b'l' | b'a', b'P', b'v'] | [b'd', b'l' | b'a', b'P', b'v', b'm' | b'R', ..] => {
                Some(Clue::Operator(Role::Free))
            }
            [b'd', b'l' | b'a', b'P', b'v', b'S', b't', ..] => Some(Clue::Operator(Role::Free)),
            _ => symbol.starts_with(b"_ZN9ringtrace9allocator6record").then_some(Clue::RustIsSeen),
        };
    }
    // Newer compilers mangle these, with the name last.
    let is_rusts = |name: &[u8]| symbol == name || symbol.starts_with(b"_R") && symbol.ends_with(name);
    let of_rust: [(&[u8], _); 6] = [
        (b"__rust_alloc", Clue::Rust(Role::RustAllocate)),
        (b"__rust_alloc_zeroed", Clue::Rust(Role::RustAllocate)),
        (b"__rust_realloc", Clue::Rust(Role::RustResize)),
        (b"__rust_dealloc", Clue::Rust(Role::RustFree)),
        (b"__rdl_alloc", Clue::RustIsSeen),
        (b"9allocator6record12record_alloc", Clue::RustIsSeen),
    ];
    if let Some((_, clue)) = of_rust.into_iter().find(|(name, _)| is_rusts(name)) {
        return Some(clue);
    }
    if matches!(symbol, b"__asan_init" | b"__tsan_init" | b"__msan_init" | b"__lsan_init") {
        return Some(Clue::Sanitizer);
    }
    PREFIXES.iter().find_map(|prefix| match role_of(symbol.strip_prefix(*prefix)?)? {
        (role, true) if prefix.is_empty() => Some(Clue::Standard(role)),
        // Without a prefix, the other names could be anybody's.
        (role, _) => (!prefix.is_empty() || symbol.ends_with(b"x")).then_some(Clue::Private(role)),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_names_of_allocators_are_clues() {
        for (symbol, clue) in [
            ("malloc", Some(Clue::Standard(Role::Allocate))),
            ("_rjem_sdallocx", Some(Clue::Private(Role::Free))),
            ("mallocx", Some(Clue::Private(Role::Allocate))),
            ("mi_realloc_aligned", Some(Clue::Private(Role::Resize))),
            ("_ZnamRKSt9nothrow_t.cold", None),
            ("_rjem_je_arena_boot", Some(Clue::Family)),
            ("_ZdlPvm", Some(Clue::Operator(Role::Free))),
            ("_RNvCs1234_7___rustc14___rust_realloc", Some(Clue::Rust(Role::RustResize))),
            ("_ZnwmPv", None),
            ("_ZdlPvS_", None),
            ("zalloc", None),
            ("free_size", None),
            ("xmalloc", None),
            ("je_malloc_default", None),
        ] {
            assert_eq!(clue_of(symbol.as_bytes()), clue, "{symbol}");
        }
    }
}
