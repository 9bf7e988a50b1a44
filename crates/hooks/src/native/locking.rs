//! Keeps `mlockall` working for a program that fits within its limit only without this library.
//!
//! The kernel counts every mapping, and the library alone is most of the usual 8 MiB.

use std::ffi::c_int;
use std::ops::Range;

use ringtrace::unstable::os::{image_range, on_own_stack};

use super::next::Next;
use super::shielded;

static MLOCKALL: Next = Next::in_libc(c"mlockall");

#[cfg_attr(not(test), unsafe(no_mangle))]
extern "C" fn mlockall(flags: c_int) -> c_int {
    // SAFETY: that is the type of `mlockall`.
    let next: extern "C" fn(c_int) -> c_int = unsafe { std::mem::transmute(MLOCKALL.address()) };
    let status = next(flags);
    let is_over_limit = status != 0 && std::io::Error::last_os_error().raw_os_error() == Some(libc::ENOMEM);
    if !is_over_limit || shielded(|| on_own_stack(|| lock_all_but_library(flags))).flatten().is_none() {
        return status;
    }
    // Without `MCL_CURRENT`, the call leaves the present locks as they are.
    if flags & libc::MCL_FUTURE == 0 { 0 } else { next(flags & !libc::MCL_CURRENT) }
}

/// Locks nothing if the rest is over the limit too.
fn lock_all_but_library(flags: c_int) -> Option<()> {
    let library = image_range((lock_all_but_library as *const ()).addr())?;
    let maps = std::fs::read("/proc/self/maps").ok()?;
    let ranges = mappings_outside(&String::from_utf8_lossy(&maps), &library);
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: `limit` is a valid place for the result.
    unsafe { libc::getrlimit(libc::RLIMIT_MEMLOCK, &mut limit) };
    if ranges.iter().map(|range| range.len() as u64).sum::<u64>() > limit.rlim_cur {
        return None;
    }
    let on_fault = if flags & libc::MCL_ONFAULT == 0 { 0 } else { libc::MLOCK_ONFAULT };
    for range in ranges {
        // It fails for pages that cannot be touched, such as guard pages. `mlockall` passes over those too.
        // SAFETY: locking changes no content.
        unsafe { libc::syscall(libc::SYS_mlock2, range.start, range.len(), on_fault) };
    }
    Some(())
}

/// One mapping can lie on both sides of an end of `left_out`, since the kernel joins neighbours.
fn mappings_outside(maps: &str, left_out: &Range<usize>) -> Vec<Range<usize>> {
    let address = |text| usize::from_str_radix(text, 16).ok();
    let mappings = maps.lines().filter_map(|line| {
        let (start, end) = line.split(' ').next()?.split_once('-')?;
        Some(address(start)?..address(end)?)
    });
    let parts =
        mappings.flat_map(|it| [it.start..it.end.min(left_out.start), it.start.max(left_out.end)..it.end]);
    parts.filter(|part| !part.is_empty()).collect()
}

#[cfg(test)]
mod tests {
    use super::mappings_outside;

    #[test]
    fn only_the_library_is_cut_out() {
        let maps =
            "1000-2000 r--p 0 08:01 7 /a-b c\n3000-5000 r-xp 0 08:01 8 /lib\n5000-8000 rw-p 0 00:00 0\n";
        assert_eq!(mappings_outside(maps, &(0x3000..0x6000)), [0x1000..0x2000, 0x6000..0x8000]);
    }
}
