//! The clocks of each thread.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_int, c_void};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr};
use std::sync::{Mutex, MutexGuard, Once, OnceLock, PoisonError};
use std::{io, ptr};

use libc::pid_t;
use ringtrace::unstable::control::note;
use ringtrace::unstable::hook::{guard, untraced};

use super::processor::{Call, observed};
use super::sampler::SIGNAL;
use super::signal_stacks;
use crate::native::next::Next;
use crate::native::shielded;
use crate::sampling::{CpuTimer, Pace, this_thread};

#[derive(Default)]
struct Timers {
    /// `None` while no samples are wanted.
    pace: Option<Pace>,
    by_thread: BTreeMap<pid_t, CpuTimer>,
}

impl Timers {
    fn add(&mut self, thread: pid_t) -> io::Result<()> {
        if let Some(pace) = &mut self.pace {
            self.by_thread.insert(thread, pace.timer(thread)?);
        }
        Ok(())
    }

    fn remove_this_thread(&mut self) {
        self.by_thread.remove(&this_thread());
        self.pace.iter_mut().for_each(Pace::end_thread);
    }
}

/// Null until samples are wanted. A fork child abandons its parent's, whose lock may be held.
static TIMERS: AtomicPtr<ProcessTimers> = AtomicPtr::new(ptr::null_mut());

/// Whether timers are running, or were in the parent at the fork. Relaxed: a forked child has one thread.
static IS_RUNNING: AtomicBool = AtomicBool::new(false);

struct ProcessTimers {
    pid: u32,
    timers: Mutex<Timers>,
}

fn of_this_process() -> Option<&'static ProcessTimers> {
    // SAFETY: the pointer is null or from a box that is never freed. The load pairs with `start`.
    unsafe { TIMERS.load(Acquire).as_ref() }.filter(|it| it.pid == std::process::id())
}

fn timers() -> Option<MutexGuard<'static, Timers>> {
    of_this_process().map(|it| it.timers.lock().unwrap_or_else(PoisonError::into_inner))
}

/// Whether this process has ever wanted samples.
pub(super) fn are_in_use() -> bool {
    of_this_process().is_some()
}

pub(super) fn are_running() -> bool {
    IS_RUNNING.load(Relaxed)
}

/// Samples the threads that there are, and those that come.
pub(super) fn start(rate: u32) -> io::Result<()> {
    let old = TIMERS.load(Relaxed);
    // The fork handler goes on with the parent's samples, so the child has no other thread yet.
    let is_new_child = IS_RUNNING.swap(true, Relaxed) && !are_in_use();
    if !are_in_use() {
        let new = Box::new(ProcessTimers { pid: std::process::id(), timers: Mutex::default() });
        // Pairs with `of_this_process`. If another thread was first, its table serves.
        _ = TIMERS.compare_exchange(old, Box::into_raw(new), Release, Relaxed);
    }
    let Some(mut timers) = timers() else { return Ok(()) };
    *timers = Timers::default();
    timers.pace = Some(Pace::new(SIGNAL, rate));
    let own = this_thread();
    if !is_new_child {
        // A thread may have ended since it was listed.
        list_threads().into_iter().filter(|&thread| thread != own).for_each(|thread| _ = timers.add(thread));
    }
    timers.add(own)
}

/// The ids of this process's threads. `opendir` is avoided, since it calls the program's `malloc`.
fn list_threads() -> Vec<pid_t> {
    /// Where a `linux_dirent64` has its length, and its name.
    const LENGTH: usize = 16;
    const NAME: usize = 19;
    let (mut threads, mut buffer) = (Vec::new(), vec![0u8; 4096]);
    let Ok(folder) = std::fs::File::open("/proc/self/task") else { return threads };
    let folder = std::os::fd::AsRawFd::as_raw_fd(&folder);
    // SAFETY: the kernel writes no more than the buffer holds.
    let read = |into: &mut [u8]| unsafe {
        libc::syscall(libc::SYS_getdents64, folder, into.as_mut_ptr(), into.len())
    };
    while let filled @ 1.. = read(&mut buffer) {
        let mut entries = &buffer[..filled as usize];
        while let Some(&length) = entries.get(LENGTH..).and_then(<[u8]>::first_chunk) {
            let name = CStr::from_bytes_until_nul(&entries[NAME..]).unwrap_or_default();
            threads.extend(name.to_str().ok().and_then(|name| name.parse::<pid_t>().ok()));
            entries = &entries[u16::from_ne_bytes(length).into()..];
        }
    }
    threads
}

pub(super) fn stop() {
    IS_RUNNING.store(false, Relaxed);
    if let Some(mut timers) = timers() {
        *timers = Timers::default();
    }
}

static PTHREAD_CREATE: Next = Next::in_libc(c"pthread_create");
static THRD_CREATE: Next = Next::in_libc(c"thrd_create");

pub(super) fn look_up() {
    PTHREAD_CREATE.address();
    THRD_CREATE.address();
}

/// What a new thread is to run.
struct Routine {
    function: usize,
    argument: usize,
}

/// Calls `create` with a routine that prepares the new thread first, if samples or waits are wanted.
fn create_thread(routine: Routine, create: impl FnOnce(usize, usize) -> c_int) -> c_int {
    // The tracer's own threads are made from inside it.
    if !(are_in_use() || super::waits::IS_ON.load(Relaxed)) || guard().is_none() {
        return create(routine.function, routine.argument);
    }
    let routine = Box::into_raw(Box::new(routine));
    let error = create(thread_entry as *const () as usize, routine as usize);
    if error != 0 {
        // SAFETY: no thread was made, so the box is still ours.
        drop(unsafe { Box::from_raw(routine) });
    }
    error
}

#[cfg_attr(not(test), unsafe(no_mangle))]
unsafe extern "C" fn pthread_create(
    thread: usize,
    attributes: usize,
    function: usize,
    argument: usize,
) -> c_int {
    type Create = unsafe extern "C" fn(usize, usize, usize, usize) -> c_int;
    // SAFETY: that is the function's type, pointers apart, and the arguments stand for the caller's.
    create_thread(Routine { function, argument }, |function, argument| unsafe {
        std::mem::transmute::<usize, Create>(PTHREAD_CREATE.address())(thread, attributes, function, argument)
    })
}

#[cfg_attr(not(test), unsafe(no_mangle))]
unsafe extern "C" fn thrd_create(thread: usize, function: usize, argument: usize) -> c_int {
    type Create = unsafe extern "C" fn(usize, usize, usize) -> c_int;
    // SAFETY: that is the function's type, pointers apart, and the arguments stand for the caller's.
    create_thread(Routine { function, argument }, |function, argument| unsafe {
        std::mem::transmute::<usize, Create>(THRD_CREATE.address())(thread, function, argument)
    })
}

/// Jumps to the routine, so that no frame of ours is in the thread's stacks or in `pthread_exit`'s way.
#[unsafe(naked)]
unsafe extern "C" fn thread_entry() {
    unsafe extern "C" fn observe(call: &mut Call) -> usize {
        // SAFETY: the argument is the box that `create_thread` has given up.
        let Routine { function, argument } = *unsafe { Box::from_raw(call.arguments[0] as *mut Routine) };
        begin_thread();
        call.arguments[0] = argument;
        function
    }
    observed!(observe)
}

fn begin_thread() {
    super::waits::introduce_thread();
    if !are_in_use() {
        return;
    }
    shielded(|| {
        untraced(|| {
            static WARNED: Once = Once::new();
            let added = timers().map_or(Ok(()), |mut timers| timers.add(this_thread()));
            if let Err(error) = added.and_then(|()| call_at_thread_exit()) {
                WARNED.call_once(|| note(true, format!("Some threads could not be sampled: {error}.")));
            } else if let Some(begin) = timers().and_then(|mut it| it.pace.as_mut().map(Pace::begin_thread)) {
                begin();
            }
        })
    });
}

fn call_at_thread_exit() -> io::Result<()> {
    extern "C" fn end_thread(_: *mut c_void) {
        shielded(|| {
            untraced(|| {
                timers().into_iter().for_each(|mut timers| timers.remove_this_thread());
                signal_stacks::release();
            })
        });
    }
    static KEY: OnceLock<Result<libc::pthread_key_t, c_int>> = OnceLock::new();
    let key = KEY.get_or_init(|| {
        let mut key = 0;
        // SAFETY: `key` is a valid place for the result.
        match unsafe { libc::pthread_key_create(&mut key, Some(end_thread)) } {
            0 => Ok(key),
            error => Err(error),
        }
    });
    // SAFETY: the key exists, and the value is only compared with null.
    unsafe { libc::pthread_setspecific(key.map_err(io::Error::from_raw_os_error)?, ptr::dangling()) };
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::sync::{Barrier, mpsc};

    use super::*;

    #[test]
    fn more_threads_are_listed_than_one_read_gives() {
        const COUNT: usize = 200;
        let (barrier, (sender, receiver)) = (Barrier::new(COUNT + 1), mpsc::channel());
        let (ids, listed) = std::thread::scope(|scope| {
            for _ in 0..COUNT {
                scope.spawn(|| sender.send(this_thread()).map(|()| barrier.wait()));
            }
            let found = (receiver.iter().take(COUNT).collect::<Vec<_>>(), list_threads());
            barrier.wait();
            found
        });
        assert!(ids.iter().all(|id| listed.contains(id)));
    }
}
