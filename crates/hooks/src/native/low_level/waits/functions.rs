//! The wrappers of the C library's functions that block a thread or wake one.

use std::ffi::{CStr, c_int};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ringtrace_trace::WaitKind::{self, Io, Lock, Other, Sleep};

use super::timing::{blocking, note_asynchronous_cancellation, waking};
use crate::host::c_name;

/// Each of them takes at most six integers or pointers, and gives one.
type Function = unsafe extern "C-unwind" fn(usize, usize, usize, usize, usize, usize) -> usize;

pub(super) struct Wrapped {
    pub(super) name: &'static CStr,
    /// Set before any call is led to the wrapper, which the loader's lock or having one thread orders.
    pub(super) real: &'static AtomicUsize,
    pub(super) wrapper: Function,
}

/// Makes a wrapper, whose `body` gets the function's name, its first argument, and a closure that calls it.
macro_rules! wrapped {
    ($function:ident, |$name:pat_param, $first:pat_param, $call:ident| $body:expr) => {{
        static REAL: AtomicUsize = AtomicUsize::new(0);
        unsafe extern "C-unwind" fn wrapper(
            a: usize,
            b: usize,
            c: usize,
            d: usize,
            e: usize,
            f: usize,
        ) -> usize {
            // SAFETY: it is the function that the caller meant, and gets the caller's registers.
            let $call = move || unsafe {
                std::mem::transmute::<usize, Function>(REAL.load(Relaxed))(a, b, c, d, e, f)
            };
            let ($name, $first) =
                (stringify!($function).trim_start_matches("__").trim_end_matches("_chk"), a);
            $body
        }
        Wrapped { name: c_name!($function), real: &REAL, wrapper }
    }};
}

macro_rules! table {
    (
        plain { $($kind:ident: $($plain:ident)*;)* }
        locks { $($lock:ident after $attempt:ident;)* }
        conditions { $($condition:ident)* }
        wakes { $($wake:ident)* }
    ) => {
        &[
            $($(wrapped!($plain, |name, _, call| blocking(name, 0, call, |_| $kind)),)*)*
            $(wrapped!($lock, |name, lock, call| {
                // A lock that is free needs no clock.
                // SAFETY: the caller is about to take this very lock.
                if unsafe { $attempt(lock) } { 0 } else { blocking(name, lock, call, |_| Lock) }
            }),)*
            $(wrapped!($condition, |name, object, call| blocking(name, object, call, kind_of_condition)),)*
            $(wrapped!($wake, |_, object, call| {
                waking(object);
                call()
            }),)*
            wrapped!(pthread_setcanceltype, |_, kind, call| {
                (kind as c_int == CANCEL_ASYNCHRONOUS).then(note_asynchronous_cancellation);
                call()
            }),
        ]
    };
}

const CANCEL_ASYNCHRONOUS: c_int = 1;

/// Takes a mutex if it is free. A failed attempt on a robust one, or one with a priority protocol, can leave traces.
unsafe fn try_mutex(mutex: usize) -> bool {
    const KIND_OFFSET: usize = 16;
    const ROBUST_OR_PRIORITY: c_int = 16 | 32 | 64;
    // SAFETY: it is a `pthread_mutex_t`, whose kind is part of glibc's binary interface.
    unsafe {
        ((mutex + KIND_OFFSET) as *const c_int).read_volatile() & ROBUST_OR_PRIORITY == 0
            && libc::pthread_mutex_trylock(mutex as *mut _) == 0
    }
}

unsafe fn try_reading(lock: usize) -> bool {
    // SAFETY: it is a `pthread_rwlock_t`.
    unsafe { libc::pthread_rwlock_tryrdlock(lock as *mut _) == 0 }
}

unsafe fn try_writing(lock: usize) -> bool {
    // SAFETY: it is a `pthread_rwlock_t`.
    unsafe { libc::pthread_rwlock_trywrlock(lock as *mut _) == 0 }
}

/// A wait that ends with its time limit was a sleep, and is how some runtimes sleep.
pub(super) fn has_timed_out(result: usize) -> bool {
    let error = if result as c_int == -1 {
        std::io::Error::last_os_error().raw_os_error()
    } else {
        Some(result as c_int)
    };
    error == Some(libc::ETIMEDOUT)
}

fn kind_of_condition(result: usize) -> WaitKind {
    if has_timed_out(result) { Sleep } else { Other }
}

pub(super) static WRAPPED: &[Wrapped] = table! {
    plain {
        Io: read readv pread pread64 preadv preadv64 __read_chk __pread_chk __pread64_chk
            write writev pwrite pwrite64 pwritev pwritev64 fsync fdatasync msync sendfile sendfile64 splice
            accept accept4 connect recv recvfrom recvmsg recvmmsg __recv_chk __recvfrom_chk
            send sendto sendmsg sendmmsg getaddrinfo
            poll ppoll __poll_chk __ppoll_chk select pselect epoll_wait epoll_pwait epoll_pwait2;
        Sleep: sleep usleep nanosleep clock_nanosleep thrd_sleep;
        Lock: flock lockf lockf64 mtx_lock;
        Other: pthread_join thrd_join pthread_barrier_wait cnd_wait waitpid wait4 waitid
            pause sigwait sigwaitinfo sigtimedwait;
    }
    locks {
        pthread_mutex_lock after try_mutex;
        pthread_mutex_timedlock after try_mutex;
        pthread_rwlock_rdlock after try_reading;
        pthread_rwlock_wrlock after try_writing;
    }
    conditions { pthread_cond_wait pthread_cond_timedwait pthread_cond_clockwait sem_wait sem_timedwait sem_clockwait }
    wakes { pthread_mutex_unlock pthread_rwlock_unlock pthread_cond_signal pthread_cond_broadcast sem_post }
};
