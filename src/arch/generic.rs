//! Any other processor, and the portable back end: no assembly, and so no cycle counter.

pub(crate) const COUNTER_SOURCE: Option<&str> = None;
pub(crate) const CODE_ALIGNMENT: usize = 1;
pub(crate) const DWARF_IP_SP_BP: [u16; 3] = [0, 1, 2];
pub(crate) const PERF_REGISTERS: &[u32] = &[];
pub(crate) const SIGNAL_IP_SP_BP: [usize; 3] = [0; 3];
pub(crate) const SIGNAL_LINK: Option<usize> = None;

pub(crate) fn unsigned(address: usize) -> usize {
    address
}

pub(crate) fn counter() -> u64 {
    0
}

pub(crate) fn fenced_counter() -> u64 {
    0
}

pub(crate) fn prefetch_once<T>(_place: &T) {}

pub(crate) fn counter_is_steady() -> bool {
    false
}

/// Only a place in the frame is known. A walk by tables ends at once at an instruction pointer of 0.
#[inline(always)]
pub(crate) fn ip_sp_bp() -> [usize; 3] {
    let local = 0u8;
    [0, std::hint::black_box(&raw const local).addr(), 0]
}

/// # Safety
/// The word must be readable.
pub(crate) unsafe fn load(address: usize) -> usize {
    // SAFETY: the caller's promise.
    unsafe { (address as *const usize).read_volatile() }
}

pub(crate) fn dl_find_object() -> usize {
    0
}

pub(crate) fn single_threaded_flag() -> usize {
    0
}

pub(crate) fn annotate_benign_race() -> usize {
    0
}

/// Stays on the stack that it is on.
///
/// # Safety
/// As on x86-64.
pub unsafe fn call_on_stack(_top: *mut u8, work: &mut dyn FnMut()) {
    work();
}

/// # Safety
/// As for that system call.
#[cfg(not(ringtrace_portable))]
pub(crate) unsafe fn system_call(number: i64, [a, b, c, d]: [usize; 4]) -> i64 {
    // SAFETY: the caller's promise.
    unsafe { libc::syscall(number, a, b, c, d) }
}
