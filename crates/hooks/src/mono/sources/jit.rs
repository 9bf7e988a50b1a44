//! Methods as they become ready to run, and the other code that the runtime makes.

use std::cell::RefCell;
use std::ffi::{c_int, c_void};
use std::sync::LazyLock;

use dashmap::DashMap;
use ringtrace::unstable::os::now_ns;
use ringtrace_trace::{ManagedEvent, MethodId};
use rustc_hash::FxBuildHasher;

use super::native_frames;
use crate::mono::api::*;
use crate::mono::common::events::{self, Events};
use crate::mono::common::feature::Feature;
use crate::mono::common::runtime::PROFILER;
use crate::mono::common::{names, shutdown};

mono_api! {
    pub fn load;
    safe fn mono_jit_info_get_code_size(info: MonoJitInfo) -> c_int;
    safe fn mono_jit_info_get_code_start(info: MonoJitInfo) -> usize;
    safe fn mono_jit_info_get_method(info: MonoJitInfo) -> Option<MonoMethod>;
    safe fn mono_jit_info_table_find(domain: MonoDomain, address: usize) -> Option<MonoJitInfo>;
}

pub static COMPILATIONS: Feature = Feature::new("Compilations", &[load]);

/// The one kind of code buffer whose data is a name.
const SPECIFIC_TRAMPOLINE: u32 = 5;
/// Mono does not end every compilation that it begins; this bounds what is left behind.
const MAX_NESTING: usize = 256;

struct Compilation {
    method: MonoMethod,
    start_ns: u64,
    /// Spent on other methods meanwhile, which get their own events.
    nested_ns: u64,
}

thread_local! {
    static UNDER_WAY: RefCell<Vec<Compilation>> = const { RefCell::new(Vec::new()) };
}

/// A method, and the address of its code.
type Code = (MethodId, usize);

/// Mono announces some code more than once. With each, the domain that it goes with, if any.
static ANNOUNCED: LazyLock<DashMap<Code, Option<MonoDomain>, FxBuildHasher>> =
    LazyLock::new(DashMap::default);

/// The first name that each piece of precompiled code went by. Shared code has several.
static PRECOMPILED: LazyLock<DashMap<usize, MethodId, FxBuildHasher>> = LazyLock::new(DashMap::default);

pub fn install(events: Events) {
    if events.has_any(Events::JIT) {
        PROFILER.jit_begin(begin);
        PROFILER.jit_failed(|method| _ = end(method));
        PROFILER.jit_done(|method, info| announce(method, info, end(method)));
    }
    if events.has_any(Events::CODE_BUFFERS) {
        PROFILER.jit_code_buffer(code_buffer);
    }
}

fn begin(method: MonoMethod) {
    native_frames::COMPILERS.add_caller();
    let _ = UNDER_WAY.try_with(|under_way| {
        let mut under_way = under_way.borrow_mut();
        if under_way.len() == MAX_NESTING {
            under_way.remove(0);
        }
        under_way.push(Compilation { method, start_ns: now_ns(), nested_ns: 0 });
    });
}

/// The time that went into compiling `method` itself.
fn end(method: MonoMethod) -> u64 {
    let own_ns = UNDER_WAY.try_with(|under_way| {
        let mut under_way = under_way.borrow_mut();
        let depth = under_way.iter().rposition(|compilation| compilation.method == method)?;
        let nested_ns: u64 = under_way[depth..].iter().map(|compilation| compilation.nested_ns).sum();
        let whole_ns = now_ns().saturating_sub(under_way[depth].start_ns);
        under_way.truncate(depth);
        if let Some(outer) = under_way.last_mut() {
            outer.nested_ns += whole_ns;
        }
        Some(whole_ns.saturating_sub(nested_ns))
    });
    own_ns.ok().flatten().unwrap_or(0)
}

/// Records where the code of `method` is, unless that has been done.
fn announce(method: MonoMethod, info: Option<MonoJitInfo>, duration_ns: u64) {
    let start = info.map_or(0, mono_jit_info_get_code_start);
    let id = names::method_id(method);
    if ANNOUNCED.contains_key(&(id, start)) {
        return;
    }
    let precompiled = precompiled::is_in_file(start);
    let domain = mono_domain_get().filter(|_| !precompiled);
    if ANNOUNCED.insert((id, start), domain).is_none() {
        if precompiled {
            PRECOMPILED.entry(start).or_insert(id);
        }
        events::emit(ManagedEvent::Jit {
            method: id,
            code_address: start as u64,
            code_size: info.map_or(0, mono_jit_info_get_code_size) as u64,
            duration_ns: if precompiled { 0 } else { duration_ns },
            precompiled,
        });
    }
}

/// The next domain may compile the same method to the same address.
pub fn domain_unloading(domain: MonoDomain) {
    if !shutdown::has_ended() {
        ANNOUNCED.retain(|_, owner| *owner != Some(domain));
    }
}

/// The method whose precompiled code holds `address`. Mono announces only those that it looks up,
/// and not those that precompiled code calls directly.
pub fn precompiled_method_at(address: usize) -> Option<MethodId> {
    let known = |start| PRECOMPILED.get(&start).map(|id| *id);
    known(address).or_else(|| {
        let domain = mono_get_root_domain().filter(|_| precompiled::is_in_file(address))?;
        let info = mono_jit_info_table_find(domain, address)?;
        let start = mono_jit_info_get_code_start(info);
        if known(start).is_none() {
            announce(mono_jit_info_get_method(info)?, Some(info), 0);
        }
        known(start)
    })
}

fn code_buffer(start: usize, size: u64, kind: u32, data: *const c_void) {
    // SAFETY: for this kind the data is null or a string.
    let name = if kind == SPECIFIC_TRAMPOLINE { unsafe { text(data.cast()) } } else { String::new() };
    let name = events::clipped(&name);
    Events::CODE_BUFFERS.emit(ManagedEvent::CodeBuffer {
        kind: kind as u8,
        address: start as u64,
        size,
        name,
    });
}
