//! The words for an error number, without the C library's translation of them.
//!
//! Translating takes the lock of the locale, and a hook may have been called by the `malloc` inside
//! `setlocale`. So the linker sends this library's requests here; the program's are not affected.

use std::ffi::{c_char, c_int};

use super::next::Next;

/// glibc has it from 2.32.
static DESCRIBE: Next = Next::in_libc(c"strerrordesc_np");

pub(super) fn start() {
    DESCRIBE.address();
}

/// Rust's `io::Error` calls this when it is printed.
#[cfg_attr(not(test), unsafe(no_mangle))]
unsafe extern "C" fn __wrap___xpg_strerror_r(number: c_int, buffer: *mut c_char, size: usize) -> c_int {
    type Describe = unsafe extern "C" fn(c_int) -> *mut c_char;
    // SAFETY: that is the function's type. It gives null or a C string, and the caller has `size` bytes.
    unsafe {
        let describe = std::mem::transmute::<usize, Option<Describe>>(DESCRIBE.address());
        let text = describe.unwrap_or(libc::strerror)(number).cast_const();
        let text = if text.is_null() { c"Unknown error".as_ptr() } else { text };
        let Some(room) = size.checked_sub(1) else { return libc::ERANGE };
        libc::strncpy(buffer, text, room).add(room).write(0);
    }
    0
}

#[cfg(test)]
mod tests {
    use std::ffi::CStr;

    use super::*;

    #[test]
    fn the_text_is_cut_to_the_buffer() {
        for (number, size, expected) in [
            (libc::ENOENT, 64, c"No such file or directory"),
            (libc::ENOENT, 3, c"No"),
            (-5, 14, c"Unknown error"),
        ] {
            let mut buffer = [b'x'; 64];
            // SAFETY: the buffer has at least `size` bytes.
            assert_eq!(unsafe { __wrap___xpg_strerror_r(number, buffer.as_mut_ptr().cast(), size) }, 0);
            assert_eq!(CStr::from_bytes_until_nul(&buffer[..size]), Ok(expected));
        }
    }
}
