//! Tells the tracer's time apart where the sampler cannot: a Rust program has a copy of the runtime in its
//! own executable, which is known only by its names.

use ringtrace_trace::{Catalog, Method, MethodId, MethodKind, StackId};

/// The modules that never call the program.
const INNER_MODULES: [&str; 9] =
    ["allocator", "arch", "current", "interner", "recorder", "session", "shared", "sys", "unwind"];
/// The runtime is not looked for further out than this.
const MAX_FRAMES: usize = 32;

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Program,
    /// The tracer's, with all that it calls.
    Tracer,
    /// The tracer's, but it may call the program, as a traced future does.
    Wrapper,
    /// The same, and what it calls in the C library is the program's request too.
    Allocator,
    /// These two work for whoever has called them.
    RustLibrary,
    CLibrary,
}

fn role(catalog: &Catalog, method: &Method) -> Role {
    let name = method.name.trim_start_matches('<');
    let path = name.strip_prefix("core::ptr::drop_in_place<").unwrap_or(name).strip_prefix("ringtrace::");
    let is_in = |prefixes: &[&str], name: &str| prefixes.iter().any(|prefix| name.starts_with(prefix));
    match path.and_then(|path| path.split_once("::")) {
        _ if method.kind == MethodKind::Tracer => Role::Tracer,
        _ if method.kind != MethodKind::Place => Role::Program,
        Some(("allocator", rest)) if rest.starts_with("global::") => Role::Allocator,
        Some(("allocator", rest)) if rest.starts_with("counting::") => Role::Allocator,
        Some(("rust", rest)) if rest.starts_with("site::") => Role::Tracer,
        Some(("rust", _)) => Role::Wrapper,
        Some((module, _)) if INNER_MODULES.contains(&module) => Role::Tracer,
        // The way from an instrumented function to the shared library.
        _ if name.starts_with("__cyg_profile_func_") => Role::Tracer,
        _ if is_in(&["core::", "alloc::", "std::"], name) => Role::RustLibrary,
        _ if is_in(&["libc.so", "linux-vdso"], &catalog.image(method.image).name) => Role::CLibrary,
        _ => Role::Program,
    }
}

/// If a sample with this stack is the tracer's time, the program's part of it: a stack, and a method on top
/// of that if the tracer's code was inlined into one.
pub(super) fn programs_part(catalog: &Catalog, mut stack: StackId) -> Option<(StackId, MethodId)> {
    // The two flags are about the frames that the tracer has not been found to own.
    let (mut part, mut is_in_program, mut is_in_c_library) = (None, false, false);
    for _ in 0..MAX_FRAMES {
        if stack == StackId::NONE {
            break;
        }
        let frame = catalog.stack(stack);
        for method in catalog.inlined(frame.method).map(|id| catalog.method(id)) {
            match role(catalog, method) {
                Role::Program => is_in_program = true,
                Role::CLibrary => is_in_c_library = true,
                Role::RustLibrary => {}
                Role::Wrapper | Role::Allocator if is_in_program => {}
                Role::Allocator if is_in_c_library => is_in_program = true,
                Role::Tracer | Role::Wrapper | Role::Allocator => {
                    (part, is_in_program, is_in_c_library) =
                        (Some((frame.parent, method.inlined_into)), false, false);
                }
            }
        }
        stack = frame.parent;
    }
    part
}

#[cfg(test)]
mod tests {
    use ringtrace_trace::{Image, Stack};

    use super::*;

    /// The program's part of a stack. Both are outermost first, and `+` marks a frame that is inlined.
    fn divide(names: &str) -> Option<String> {
        let mut catalog = Catalog::default();
        let libc = catalog.add_image(Image::with(|image| image.name = "libc.so.6".into()));
        let mut stack = StackId::NONE;
        for frame in names.split(' ') {
            let method = frame.split('+').fold(MethodId::NONE, |outer, name| {
                catalog.add_method(Method::with(|it| {
                    (it.name, it.kind, it.inlined_into) = (name.into(), MethodKind::Place, outer);
                    it.image = if name == "malloc" { libc } else { it.image };
                }))
            });
            stack = catalog.add_stack(Stack::with(|it| (it.parent, it.method) = (stack, method)));
        }
        let (callers, caller) = programs_part(&catalog, stack)?;
        let inlined = catalog.inlined(caller).filter(|&id| id != MethodId::NONE);
        let mut names: Vec<_> =
            inlined.chain(catalog.frames(callers)).map(|id| &*catalog.method(id).name).collect();
        names.reverse();
        Some(names.join(" "))
    }

    #[test]
    fn the_runtime_is_cut_off_unless_it_has_called_the_program() {
        for (stack, part) in [
            ("main work core::mem::swap malloc", None),
            ("main work+ringtrace::rust::site::enter+core::arch::_rdtsc", Some("main work")),
            ("main ringtrace::rust::site::enter ringtrace::interner::find hashbrown::get", Some("main")),
            ("main ringtrace::rust::future::poll work", None),
            (
                "main ringtrace::rust::future::poll work ringtrace::rust::mark",
                Some("main ringtrace::rust::future::poll work"),
            ),
            ("main <ringtrace::allocator::global::TracingAllocator>::alloc malloc", None),
            (
                "main ringtrace::allocator::global::alloc ringtrace::allocator::record::record malloc",
                Some("main"),
            ),
        ] {
            assert_eq!(divide(stack).as_deref(), part, "{stack}");
        }
    }
}
