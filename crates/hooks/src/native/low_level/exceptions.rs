//! Closes the calls that an exception passes over. gcc runs their exit hooks; clang does not.

use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use ringtrace::unstable::hook::guard;
use ringtrace_trace::Exit;

use super::{depth_without_inlined, unwind};
use crate::native::next::Next;
use crate::native::shielded;

static SET_IP: Next = Next::new(c"_Unwind_SetIP", c"libgcc_s.so.1");
static GET_CFA: Next = Next::new(c"_Unwind_GetCFA", c"libgcc_s.so.1");

/// Whether the program's compiler was seen to skip exit hooks. Relaxed: a hint that guards no data.
static SKIPS_EXITS: AtomicBool = AtomicBool::new(false);
/// More calls than this in one stack frame are left over from earlier exceptions.
const MAX_INLINED_CALLS: usize = 64;

pub(super) fn start() {
    SET_IP.address();
    GET_CFA.address();
}

/// Every language's personality routine calls this just before control lands in a `catch` block or
/// a clean-up. Unlike the C++ runtime, which a plugin may bring for itself, the unwinder is global.
#[cfg_attr(not(test), unsafe(no_mangle))]
unsafe extern "C" fn _Unwind_SetIP(context: *mut c_void, landing_pad: usize) {
    shielded(|| {
        let mut guard = guard()?;
        // SAFETY: that is the function's type, and the context is the caller's.
        let to = unsafe {
            std::mem::transmute::<usize, unsafe extern "C" fn(*mut c_void) -> usize>(GET_CFA.address())(
                context,
            )
        };
        if unwind(&mut guard, context as usize, to, Exit::Exception) {
            SKIPS_EXITS.store(true, Relaxed);
        }
        // Nothing says which inlined calls were left too. Closing a live one only gives the rest of
        // its time to its caller, whereas keeping a dead one would misplace all that follows.
        let frames = guard.frames();
        let outer = depth_without_inlined(frames, to);
        if outer < frames.len() && (SKIPS_EXITS.load(Relaxed) || frames.len() - outer > MAX_INLINED_CALLS) {
            // The exit of a live call would be taken for that of an outer call of the same function.
            let recurs = |index: &usize| frames[..outer].iter().any(|it| it.key == frames[*index].key);
            let kept = (outer..frames.len()).rev().find(recurs).map_or(outer, |index| index + 1);
            let depth = if kept - outer > MAX_INLINED_CALLS { outer } else { kept };
            guard.close_above(depth, Exit::Exception);
        }
        Some(())
    });
    // SAFETY: that is the function's type, and the arguments are the caller's.
    unsafe {
        std::mem::transmute::<usize, unsafe extern "C" fn(*mut c_void, usize)>(SET_IP.address())(
            context,
            landing_pad,
        )
    }
}
