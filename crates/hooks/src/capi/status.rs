//! How errors and strings cross into C.

use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char};
use std::fmt::Display;

use ringtrace::unstable::hook::untraced;

use crate::native::shielded;

#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Status {
    Ok = 0,
    Argument = 1,
    Handle = 2,
    State = 3,
    Failed = 4,
}

thread_local! {
    static LAST_ERROR: RefCell<Option<CString>> = const { RefCell::new(None) };
}

impl Status {
    /// Keeps `why` for `ringtrace_last_error`.
    #[cold]
    pub(super) fn because(self, why: impl Display) -> Self {
        let keep = || LAST_ERROR.try_with(|last| last.replace(CString::new(why.to_string()).ok()));
        shielded(|| untraced(keep));
        self
    }
}

/// Runs the body of any function but those that record events.
pub(super) fn run(body: impl FnOnce() -> Result<(), Status>) -> Status {
    match shielded(|| untraced(body)) {
        Some(result) => result.err().unwrap_or(Status::Ok),
        None => Status::Failed.because("ringtrace met an internal error"),
    }
}

/// # Safety
/// `text` is null or terminated.
pub(super) unsafe fn optional(text: *const c_char) -> Option<String> {
    // SAFETY: as the caller promises.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned())
}

/// # Safety
/// `text` is null or terminated.
pub(super) unsafe fn required(text: *const c_char, parameter: &str) -> Result<String, Status> {
    // SAFETY: as the caller promises.
    unsafe { optional(text) }.ok_or_else(|| Status::Argument.because(format_args!("`{parameter}` is null")))
}

#[unsafe(no_mangle)]
extern "C" fn ringtrace_last_error() -> *const c_char {
    let last = untraced(|| LAST_ERROR.try_with(|last| last.borrow().as_deref().map(CStr::as_ptr)));
    last.ok().flatten().unwrap_or(c"".as_ptr())
}
