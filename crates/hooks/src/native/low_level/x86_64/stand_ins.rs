//! Leads a running program's calls to the functions that this library exports. Loaded late, it hides none by itself.

use std::ffi::{CStr, c_void};
use std::sync::OnceLock;

use ringtrace_trace::options::Options;

use crate::host::{first_definition, image_of, is_mono};
use crate::malloc;
use crate::native::low_level::imports::{self, Replacement, Unbound};

/// What keeps the process safe: forks that skip the handlers, sandboxes, and addresses that go away.
const GUARDS: [&CStr; 5] = [c"_Fork", c"clone", c"syscall", c"prctl", c"dlclose"];
const FOR_CALLS: [&CStr; 12] = [
    c"__cyg_profile_func_exit",
    c"__cyg_profile_func_enter",
    c"longjmp",
    c"_longjmp",
    c"siglongjmp",
    c"__longjmp_chk",
    c"makecontext",
    c"setcontext",
    c"swapcontext",
    c"_Unwind_Find_FDE",
    c"_Unwind_RaiseException",
    c"_Unwind_SetIP",
];
const FOR_THREADS: [&CStr; 3] = [c"pthread_create", c"thrd_create", c"sigaltstack"];
/// A sample's signal that is waiting would kill the next program.
const FOR_SAMPLES: [&CStr; 9] =
    [c"execl", c"execle", c"execlp", c"execv", c"execve", c"execveat", c"execvp", c"execvpe", c"fexecve"];

/// Looked up once, since a search that fails makes the C library allocate.
fn all() -> &'static [Replacement] {
    static ALL: OnceLock<Vec<Replacement>> = OnceLock::new();
    ALL.get_or_init(|| {
        // SAFETY: zeros are a valid `Dl_info`, the library is loaded, and it is never unloaded.
        let own = unsafe {
            let mut info: libc::Dl_info = std::mem::zeroed();
            libc::dladdr(all as *const c_void, &raw mut info);
            libc::dlopen(info.dli_fname, libc::RTLD_LAZY | libc::RTLD_NOLOAD)
        };
        // SAFETY: the names are terminated.
        let find = |scope, name: &CStr| unsafe { libc::dlsym(scope, name.as_ptr()) };
        let of_system = [&GUARDS[..], &FOR_CALLS, &FOR_THREADS, &FOR_SAMPLES].concat();
        let passed_on = of_system.into_iter().map(|name| (name, find(libc::RTLD_NEXT, name)));
        let replacement = |(name, real): (_, *mut c_void)| {
            let wrapper = find(own, name);
            let is_ours = image_of(wrapper) == image_of(all as *mut c_void);
            // Otherwise the program has its own, to which the wrapper would not pass calls on.
            (!real.is_null() && real == first_definition(name) && is_ours).then(|| Replacement {
                name,
                real: real.addr(),
                wrapper: wrapper.addr(),
                unbound: Unbound::All,
            })
        };
        let all = passed_on.chain(malloc::hidden_functions()).filter_map(replacement).collect();
        // SAFETY: it only clears the error that a failed search has left.
        unsafe { libc::dlerror() };
        all
    })
}

/// Whether the calls of `malloc` can be led here.
pub(super) fn sees_allocations() -> bool {
    [c"malloc", c"free"].iter().all(|&name| all().iter().any(|it| it.name == name))
}

pub(super) fn put_in(options: &Options, takes_samples: bool) {
    let is_steered = options.port.is_some();
    let is_wanted = |name| match name {
        _ if GUARDS.contains(&name) => true,
        _ if FOR_CALLS.contains(&name) => options.records_calls() || is_steered,
        _ if FOR_THREADS.contains(&name) => takes_samples || options.waits,
        _ if FOR_SAMPLES.contains(&name) => takes_samples,
        _ => (options.records_allocations() || is_steered) && !is_mono(),
    };
    let wanted: Vec<_> = all().iter().filter(|it| is_wanted(it.name)).copied().collect();
    imports::redirect(&wanted, |_| true);
}

pub(super) fn take_out() {
    imports::redirect(&all().iter().map(Replacement::reversed).collect::<Vec<_>>(), |_| true);
}
