//! Turns a linker's name into the programmer's.

use std::ffi::{CStr, CString, c_char, c_int};
use std::fmt::{self, Write};
use std::ptr::null_mut;
use std::sync::LazyLock;

use cpp_demangle::DemangleOptions;
use ringtrace_trace::without_clone_suffix;

/// Back-references let a short mangled name stand for a vast one. Longer names stay mangled.
const MAX_NAME_BYTES: usize = 64 << 10;

struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if self.0.len() + text.len() > MAX_NAME_BYTES {
            return Err(fmt::Error);
        }
        self.0.write_str(text)
    }
}

/// The name as `nm -C` or a Rust backtrace prints it. Pieces and copies get their function's name.
pub(crate) fn demangle(symbol: &str) -> String {
    let symbol = without_clone_suffix(symbol);
    rust(symbol).or_else(|| cpp(symbol)).unwrap_or_else(|| symbol.chars().take(MAX_NAME_BYTES).collect())
}

/// The same for an entry point. A part that the compiler has split off keeps its number, since its calls are
/// not its function's.
pub(crate) fn demangle_entry(symbol: &str) -> String {
    let (name, suffix) = (demangle(symbol), &symbol[without_clone_suffix(symbol).len()..]);
    match suffix.split_once(".part.").and_then(|(_, rest)| rest.split('.').next()) {
        Some(number) if symbol.starts_with("_Z") => format!("{name} [clone .part.{number}]"),
        Some(number) => format!("{name}.part.{number}"),
        None => name,
    }
}

/// A C++ type, from the name in its `std::type_info`.
pub fn demangle_type(mangled: &str) -> String {
    let name = cpp(&format!("_ZTS{mangled}"));
    name.as_deref().and_then(|name| name.strip_prefix("typeinfo name for ")).unwrap_or(mangled).into()
}

fn rust(symbol: &str) -> Option<String> {
    // The demangler also takes these without the underscore, as a C function might be named.
    let parsed = rustc_demangle::try_demangle(symbol).ok().filter(|_| symbol.starts_with('_'))?;
    let mut name = Bounded(String::new());
    write!(name, "{parsed:#}").ok()?;
    Some(name.0)
}

fn cpp(symbol: &str) -> Option<String> {
    // Otherwise a C function named `f` would be read as the type `float`.
    if !symbol.starts_with("_Z") || symbol.len() > MAX_NAME_BYTES {
        return None;
    }
    let own = cpp_demangle::Symbol::new(symbol).ok().and_then(|parsed| {
        let mut name = Bounded(String::new());
        parsed.structured_demangle(&mut name, &DemangleOptions::new()).ok().map(|()| name.0)
    });
    // The system's demangler knows more forms but has no limits, so it gets only names that are known to stay small.
    (own.is_some() || cannot_grow_far(symbol)).then(|| system_cpp(symbol)).flatten().or(own)
}

/// Each reference to an earlier part at most doubles a name.
fn cannot_grow_far(symbol: &str) -> bool {
    let is_reference = |rest: &str| {
        rest.trim_start_matches(|c: char| c.is_ascii_digit() || c.is_ascii_uppercase()).starts_with('_')
    };
    let references = symbol.match_indices(['S', 'T']).filter(|(at, _)| is_reference(&symbol[at + 1..]));
    symbol.len() <= 1024 && references.count() <= 14
}

/// Asks libstdc++, which spells parameter packs and literals exactly as `nm -C` and gdb do.
fn system_cpp(symbol: &str) -> Option<String> {
    type Demangler = unsafe extern "C" fn(*const c_char, *mut c_char, *mut usize, *mut c_int) -> *mut c_char;
    static DEMANGLER: LazyLock<Option<Demangler>> = LazyLock::new(|| {
        // In a traced program, a thread may hold the loader's lock while it waits for the drain.
        if cfg!(ringtrace_library) {
            return None;
        }
        // SAFETY: the names are terminated, and the C++ ABI gives the symbol this type.
        unsafe {
            let library = libc::dlopen(c"libstdc++.so.6".as_ptr(), libc::RTLD_LAZY);
            let function = (!library.is_null()).then(|| libc::dlsym(library, c"__cxa_demangle".as_ptr()))?;
            std::mem::transmute::<*mut libc::c_void, Option<Demangler>>(function)
        }
    });
    let (demangler, symbol) = ((*DEMANGLER)?, CString::new(symbol).ok()?);
    // SAFETY: given no buffer, it returns null or a terminated string from `malloc`.
    unsafe {
        let text = demangler(symbol.as_ptr(), null_mut(), null_mut(), &mut 0);
        let name = (!text.is_null()).then(|| CStr::from_ptr(text).to_string_lossy().into_owned());
        libc::free(text.cast());
        name
    }
}

#[cfg(test)]
mod tests {
    use super::demangle;

    #[test]
    fn names_are_those_of_the_languages_tools() {
        for (symbol, name) in [
            ("f", "f"),
            ("main.main", "main.main"),
            ("parse.part.0.cold", "parse"),
            ("_ZN2ns1fEi", "ns::f(int)"),
            ("_ZN2ns1fEi.isra.0", "ns::f(int)"),
            ("_ZNK3Box3getEv", "Box::get() const"),
            ("_Z5twiceIiET_S0_", "int twice<int>(int)"),
            ("_ZN8my_crate6module1f17h0123456789abcdefE", "my_crate::module::f"),
            ("_ZN8my_crate6module1f17h0123456789abcdefE.llvm.42", "my_crate::module::f"),
            ("_RNvNtCs1234_8my_crate6module1f", "my_crate::module::f"),
            (
                "_ZSt4swapIiENSt9enable_ifIXsrSt6__and_IJSt6__not_ISt15__is_tuple_likeIT_EESt21is_move_constructibleIS4_ESt18is_move_assignableIS4_EEE5valueEvE4typeERS4_SE_",
                "std::enable_if<std::__and_<std::__not_<std::__is_tuple_like<int> >, std::is_move_constructible<int>, \
                 std::is_move_assignable<int> >::value, void>::type std::swap<int>(int&, int&)",
            ),
            ("_Znonsense", "_Znonsense"),
        ] {
            assert_eq!(demangle(symbol), name);
        }
    }

    #[test]
    fn a_name_nested_too_deeply_stays_mangled() {
        let symbol = format!("_Z1f{}i", "P".repeat(10_000));
        assert_eq!(demangle(&symbol), symbol);
    }

    #[test]
    fn a_name_that_doubles_with_each_parameter_stays_mangled() {
        let digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ";
        let doublings: String = digits.chars().map(|digit| format!("S_IS{digit}_S{digit}_E")).collect();
        let symbol = format!("_Z1f1PIiiE{doublings}");
        assert_eq!(demangle(&symbol[..20]), "f(P<int, int>, P<P<int, int>, P<int, int> >)");
        assert_eq!(demangle(&symbol), symbol);
    }
}
