//! C++'s `new` and `delete`.
//!
//! Those of a C++ library call `malloc` and `free`, or are somebody's own, so they are passed on
//! untouched. Those of jemalloc and mimalloc bypass `malloc`, so they are served from it here.

use std::ffi::{CStr, c_void};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicPtr};
use std::{mem, ptr};

use ringtrace::unstable::hook::untraced;

use super::next::{self, Block};
use super::{allocate, c, is_on};
use crate::host::{c_name, image_of};

/// One overload. Relaxed: both fields are set while the process starts, and either value works.
struct Operator {
    name: &'static CStr,
    /// Null in a program that started without a C++ library.
    next: AtomicPtr<c_void>,
    is_passed_on: AtomicBool,
}

impl Operator {
    const fn new(name: &'static CStr) -> Self {
        Self { name, next: AtomicPtr::new(ptr::null_mut()), is_passed_on: AtomicBool::new(false) }
    }

    /// The definition to pass the call to, unless it is to be served here.
    #[inline(always)]
    fn target(&self) -> Option<*mut c_void> {
        let is_on = is_on();
        let next = self.next.load(Relaxed);
        (!next.is_null() && (!is_on || self.is_passed_on.load(Relaxed))).then_some(next)
    }
}

pub(super) fn look_up() {
    if next::find(c"_Znwm").is_null() {
        return;
    }
    let allocator = image_of(next::find(c"malloc"));
    for operator in OPERATORS {
        let next = next::find(operator.name);
        operator.is_passed_on.store(image_of(next) != allocator, Relaxed);
        operator.next.store(next, Relaxed);
    }
}

/// The overloads that bypass `malloc`, each with its definition.
pub(super) fn bypassing() -> impl Iterator<Item = (&'static CStr, Block)> {
    OPERATORS.iter().filter(|it| !it.is_passed_on.load(Relaxed)).map(|it| (it.name, it.next.load(Relaxed)))
}

/// A function of the C++ library, which may have come with a plugin and be hidden from the rest.
fn in_cpp_library(name: &CStr) -> Option<*mut c_void> {
    // SAFETY: the names are terminated, and nothing is loaded.
    let find = |library: &CStr| unsafe {
        let library = libc::dlopen(library.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        if library.is_null() { library } else { libc::dlsym(library, name.as_ptr()) }
    };
    untraced(|| [c"libstdc++.so.6", c"libc++.so.1"].into_iter().map(find).find(|found| !found.is_null()))
}

/// Runs the program's new-handler, and says whether it has one.
#[cold]
fn ask_for_room() -> bool {
    type GetHandler = extern "C" fn() -> Option<extern "C-unwind" fn()>;
    // SAFETY: that is the type of `std::get_new_handler`.
    let get = in_cpp_library(c"_ZSt15get_new_handlerv")
        .map(|get| unsafe { mem::transmute::<Block, GetHandler>(get) });
    get.and_then(|get| get()).map(|handler| handler()).is_some()
}

#[inline(always)]
fn try_new(size: usize, alignment: usize) -> Block {
    // SAFETY: any size may be asked for, and C++ gives an alignment that is a power of two.
    allocate(size, || unsafe {
        if alignment == 0 { next::malloc(size.max(1)) } else { next::memalign(alignment, size.max(1)) }
    })
}

/// The definition that knows how to fail: it throws, or gives null.
#[cold]
fn last_resort(operator: &Operator, throws: bool) -> Option<*mut c_void> {
    let next = Some(operator.next.load(Relaxed)).filter(|next| !next.is_null());
    let next = next.or_else(|| in_cpp_library(operator.name));
    if next.is_none() && throws {
        ringtrace::unstable::os::warn(
            "`new` is out of memory, and no C++ library is loaded to throw `bad_alloc`",
        );
        std::process::abort();
    }
    next
}

// Every parameter is one word: a size, an alignment, or a reference to `std::nothrow`.
macro_rules! operators {
    (
        new { $($new:ident($($new_more:ident),*) aligned $alignment:tt throws $throws:literal;)* }
        delete { $($delete:ident($($delete_more:ident),*);)* }
    ) => {
        #[allow(non_upper_case_globals)]
        mod operator {
            use super::{Operator, c_name};
            $(pub(super) static $new: Operator = Operator::new(c_name!($new));)*
            $(pub(super) static $delete: Operator = Operator::new(c_name!($delete));)*
        }

        static OPERATORS: &[&Operator] = &[$(&operator::$new,)* $(&operator::$delete,)*];

        $(operators!(@new $new($($new_more),*) $alignment $throws);)*

        $(
            #[cfg_attr(not(test), unsafe(no_mangle))]
            unsafe extern "C" fn $delete(block: Block, $($delete_more: usize),*) {
                type This = unsafe extern "C" fn(Block, $($delete_more: usize),*);
                // SAFETY: the target has this type. A block that was served here came from `malloc`.
                unsafe {
                    match operator::$delete.target() {
                        Some(next) => mem::transmute::<Block, This>(next)(block, $($delete_more),*),
                        None => c::release(block),
                    }
                }
            }
        )*
    };
    (@new $new:ident($($more:ident),*) $alignment:tt $throws:literal) => {
        #[cfg_attr(not(test), unsafe(no_mangle))]
        unsafe extern "C-unwind" fn $new(size: usize, $($more: usize),*) -> Block {
            type This = unsafe extern "C-unwind" fn(usize, $($more: usize),*) -> Block;
            let operator = &operator::$new;
            let next = loop {
                if let Some(next) = operator.target() {
                    break next;
                }
                let block = try_new(size, $alignment);
                if !block.is_null() {
                    return block;
                }
                // A handler may throw, which the forms that give null must catch and Rust cannot.
                if !($throws && ask_for_room()) {
                    let Some(next) = last_resort(operator, $throws) else { return block };
                    break next;
                }
            };
            // SAFETY: it is a definition of this same overload.
            unsafe { mem::transmute::<Block, This>(next)(size, $($more),*) }
        }
    };
}

operators! {
    new {
        _Znwm() aligned 0 throws true;
        _Znam() aligned 0 throws true;
        _ZnwmRKSt9nothrow_t(nothrow) aligned 0 throws false;
        _ZnamRKSt9nothrow_t(nothrow) aligned 0 throws false;
        _ZnwmSt11align_val_t(alignment) aligned alignment throws true;
        _ZnamSt11align_val_t(alignment) aligned alignment throws true;
        _ZnwmSt11align_val_tRKSt9nothrow_t(alignment, nothrow) aligned alignment throws false;
        _ZnamSt11align_val_tRKSt9nothrow_t(alignment, nothrow) aligned alignment throws false;
    }
    delete {
        _ZdlPv();
        _ZdaPv();
        _ZdlPvm(size);
        _ZdaPvm(size);
        _ZdlPvRKSt9nothrow_t(nothrow);
        _ZdaPvRKSt9nothrow_t(nothrow);
        _ZdlPvSt11align_val_t(alignment);
        _ZdaPvSt11align_val_t(alignment);
        _ZdlPvmSt11align_val_t(size, alignment);
        _ZdaPvmSt11align_val_t(size, alignment);
        _ZdlPvSt11align_val_tRKSt9nothrow_t(alignment, nothrow);
        _ZdaPvSt11align_val_tRKSt9nothrow_t(alignment, nothrow);
    }
}
