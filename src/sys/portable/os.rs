//! What the standard library does not offer, or not inside an allocator and at a thread's very end.

pub(crate) use system::*;

#[cfg(all(unix, not(ringtrace_unsupported)))]
mod system {
    use std::os::unix::thread::JoinHandleExt;
    use std::thread::JoinHandle;

    #[cfg(target_os = "macos")]
    pub(crate) fn thread_id() -> u32 {
        // SAFETY: the thread is this one.
        unsafe { libc::pthread_mach_thread_np(libc::pthread_self()) }
    }

    /// An id that has been given out again only delays the answer.
    #[cfg(target_os = "macos")]
    pub(crate) fn is_dead(thread: u32) -> bool {
        // SAFETY: it only searches the list of threads, from which one is taken after its last destructor.
        unsafe { libc::pthread_from_mach_thread_np(thread) == 0 }
    }

    #[cfg(target_os = "linux")]
    pub(crate) fn thread_id() -> u32 {
        // SAFETY: it has no preconditions.
        unsafe { libc::syscall(libc::SYS_gettid) as u32 }
    }

    #[cfg(target_os = "linux")]
    pub(crate) fn is_dead(thread: u32) -> bool {
        // SAFETY: signal 0 only tests for existence.
        let failed = unsafe { libc::syscall(libc::SYS_tgkill, std::process::id(), thread, 0) } != 0;
        failed && std::io::Error::last_os_error().raw_os_error() == Some(libc::ESRCH)
    }

    pub(crate) fn thread_name() -> [u8; 64] {
        let mut name = [0; 64];
        // SAFETY: the length is the buffer's.
        unsafe { libc::pthread_getname_np(libc::pthread_self(), name.as_mut_ptr().cast(), name.len()) };
        name
    }

    pub(crate) fn is_current_thread<T>(thread: &JoinHandle<T>) -> bool {
        // SAFETY: neither has preconditions.
        unsafe { libc::pthread_equal(thread.as_pthread_t() as _, libc::pthread_self()) != 0 }
    }

    pub(crate) fn set_last_error(error: i32) {
        #[cfg(target_os = "linux")]
        use libc::__errno_location as location;
        #[cfg(target_os = "macos")]
        use libc::__error as location;
        // SAFETY: the location is this thread's own.
        unsafe { *location() = error };
    }

    /// Without the lock that `eprintln!` takes.
    pub(crate) fn write_error(line: &[u8]) {
        // SAFETY: the pointer and length are those of `line`.
        unsafe { libc::write(libc::STDERR_FILENO, line.as_ptr().cast(), line.len()) };
    }

    pub(crate) fn host_name() -> String {
        let mut name = [0u8; 256];
        // SAFETY: the length is less than the buffer's, so a zero stays at its end.
        unsafe { libc::gethostname(name.as_mut_ptr().cast(), name.len() - 1) };
        std::ffi::CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned()
    }

    pub(crate) use std::os::unix::process::parent_id;
}

#[cfg(all(windows, not(ringtrace_unsupported)))]
mod system {
    use std::os::windows::io::{AsRawHandle, FromRawHandle};
    use std::thread::JoinHandle;

    use windows_sys::Win32::Foundation::{
        CloseHandle, ERROR_INVALID_PARAMETER, GetLastError, LocalFree, SetLastError, WAIT_OBJECT_0,
    };
    use windows_sys::Win32::System::Threading::{
        GetCurrentThread, GetCurrentThreadId, GetThreadDescription, GetThreadId, OpenThread,
        THREAD_SYNCHRONIZE, WaitForSingleObject,
    };

    pub(crate) fn thread_id() -> u32 {
        // SAFETY: it has no preconditions.
        unsafe { GetCurrentThreadId() }
    }

    /// An id that has been given out again only delays the answer.
    pub(crate) fn is_dead(thread: u32) -> bool {
        // SAFETY: the handle is used only if there is one, and is closed once.
        unsafe {
            let handle = OpenThread(THREAD_SYNCHRONIZE, 0, thread);
            if handle.is_null() {
                return GetLastError() == ERROR_INVALID_PARAMETER;
            }
            let has_ended = WaitForSingleObject(handle, 0) == WAIT_OBJECT_0;
            CloseHandle(handle);
            has_ended
        }
    }

    pub(crate) fn thread_name() -> [u8; 64] {
        let (mut name, mut wide) = ([0; 64], std::ptr::null_mut());
        // SAFETY: on success the system gives a terminated text, which is ours to free.
        unsafe {
            if GetThreadDescription(GetCurrentThread(), &mut wide) >= 0 {
                let units = (0..).map(|index| wide.add(index).read()).take_while(|&unit| unit != 0);
                char::decode_utf16(units).flatten().try_fold(0, |length, letter| {
                    let room = name.get_mut(length..length + letter.len_utf8())?;
                    Some(length + letter.encode_utf8(room).len())
                });
                LocalFree(wide.cast());
            }
        }
        name
    }

    pub(crate) fn is_current_thread<T>(thread: &JoinHandle<T>) -> bool {
        // SAFETY: the handle is open for as long as it is borrowed.
        thread_id() == unsafe { GetThreadId(thread.as_raw_handle()) }
    }

    pub(crate) fn set_last_error(error: i32) {
        // SAFETY: it sets a value of this thread.
        unsafe { SetLastError(error as u32) };
    }

    /// Without the lock that `eprintln!` takes.
    pub(crate) fn write_error(line: &[u8]) {
        // SAFETY: the handle is only borrowed, since the file is never dropped.
        let file = std::mem::ManuallyDrop::new(unsafe {
            std::fs::File::from_raw_handle(std::io::stderr().as_raw_handle())
        });
        _ = std::io::Write::write_all(&mut &*file, line);
    }

    pub(crate) fn host_name() -> String {
        std::env::var("COMPUTERNAME").unwrap_or_default()
    }

    /// Windows keeps no lasting parent.
    pub(crate) fn parent_id() -> u32 {
        0
    }
}

/// Nothing is recorded here, so none of these is called.
#[cfg(ringtrace_unsupported)]
mod system {
    pub(crate) fn thread_id() -> u32 {
        0
    }

    pub(crate) fn is_dead(_thread: u32) -> bool {
        false
    }

    pub(crate) fn thread_name() -> [u8; 64] {
        [0; 64]
    }

    pub(crate) fn is_current_thread<T>(_thread: &std::thread::JoinHandle<T>) -> bool {
        false
    }

    pub(crate) fn set_last_error(_error: i32) {}

    pub(crate) fn write_error(_line: &[u8]) {}

    pub(crate) fn host_name() -> String {
        String::new()
    }

    pub(crate) fn parent_id() -> u32 {
        0
    }
}
