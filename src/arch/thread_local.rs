//! Thread-local state that hooks and signal handlers can reach.
//!
//! In a shared library, Rust reaches thread-local storage through a call that costs as much as the rest
//! of a hook and may allocate. The initial-exec model needs no call, but only assembly can ask for it.

/// Gives a type the function `current()`, for this thread's value of it. The value starts as all zeros,
/// is never dropped, and takes some of the loader's scarce static storage.
///
/// `zeroed_thread_local!(unsafe Type, "symbol")` promises that zeros are a valid `Type` and that it is
/// not `Sync`, which keeps the reference on its thread.
#[cfg(all(ringtrace_library, any(target_arch = "x86_64", target_arch = "aarch64")))]
#[doc(hidden)]
#[macro_export]
macro_rules! __zeroed_thread_local {
    (unsafe $type:ty, $symbol:literal) => {
        ::std::arch::global_asm!(
            concat!(".pushsection .tbss.", $symbol, ",\"awT\",@nobits"),
            ".balign {align}",
            concat!(".globl ", $symbol),
            concat!(".hidden ", $symbol),
            concat!(".type ", $symbol, ",@object"),
            concat!($symbol, ":"),
            ".zero {size}",
            ".popsection",
            align = const align_of::<$type>(),
            size = const size_of::<$type>(),
        );

        impl $type {
            #[inline(always)]
            pub(crate) fn current() -> &'static Self {
                let value: *const Self;
                // SAFETY: this is the ELF sequence for the address of an initial-exec variable. The
                // storage starts as zeros, and lasts as long as the thread.
                unsafe {
                    #[cfg(target_arch = "aarch64")]
                    ::std::arch::asm!(
                        concat!("adrp {0}, :gottprel:", $symbol),
                        concat!("ldr {0}, [{0}, :gottprel_lo12:", $symbol, "]"),
                        "mrs {1}, tpidr_el0",
                        "add {0}, {0}, {1}",
                        out(reg) value,
                        out(reg) _,
                        options(pure, nomem, nostack),
                    );
                    #[cfg(target_arch = "x86_64")]
                    ::std::arch::asm!(
                        "mov {0}, qword ptr fs:[0]",
                        concat!("add {0}, qword ptr [rip + ", $symbol, "@GOTTPOFF]"),
                        out(reg) value,
                        options(pure, nomem, nostack),
                    );
                    &*value
                }
            }
        }
    };
}

/// The same for an executable, where Rust's own storage is as quick, and for other processors.
#[cfg(not(all(ringtrace_library, any(target_arch = "x86_64", target_arch = "aarch64"))))]
#[doc(hidden)]
#[macro_export]
macro_rules! __zeroed_thread_local {
    (unsafe $type:ty, $symbol:literal) => {
        impl $type {
            #[inline(always)]
            pub(crate) fn current() -> &'static Self {
                const { assert!(!::std::mem::needs_drop::<Self>()) };
                thread_local! {
                    // SAFETY: the macro's user has promised that zeros are valid.
                    static VALUE: $type = const { unsafe { ::std::mem::zeroed() } };
                }
                // SAFETY: the storage has no destructor, so it lasts as long as the thread.
                VALUE.with(|value| unsafe { &*::std::ptr::from_ref(value) })
            }
        }
    };
}

pub use __zeroed_thread_local as zeroed_thread_local;
