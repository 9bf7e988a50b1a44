//! What the macros and ringtrace's other crates build on. They pin this crate's exact version:
//! nothing here is stable, and neither is any other item that is hidden from the documentation.
//!
//! The crate itself never imports from here.

/// Recording events from a hook.
#[cfg(not(ringtrace_portable))]
pub mod hook {
    pub use crate::current::switches::{alloc_sample, allocations_on, calls_on};
    pub use crate::recorder::{
        Extras, Frame, Guard, StackSource, Unseen, abandon_hook, emit_sample, guard, hook_enter, hook_leave,
        prepare_sampling, set_world_stopped, spawn_untraced, untraced,
    };
    pub use crate::shared::word::Key;
}

/// Recording calls from the probes of patched code.
#[cfg(not(ringtrace_portable))]
pub mod probe {
    pub use crate::interner::{define_patching, defined_image_at};
    pub use crate::recorder::probes::{Manner, count_interrupting_call, layout, recorder_address};
    pub use crate::recorder::{Meter, may_be_own_thread, on_thread_exit};
    pub use crate::session::{ask_for_plan, command_versions, follow_filter};
    pub use crate::sys::clock::uses_counter;
}

/// Recording native allocations, and other events with native stacks.
#[cfg(not(ringtrace_portable))]
pub mod heap {
    pub use crate::allocator::{
        ByteSampler, add_managed_callers, record_alloc, record_free, record_free_undone, record_resizing,
        record_with_stack, remember_if_sampling, wants_throws,
    };
    pub use crate::current::library::HeapHooks;
}

/// Walking native stacks.
#[cfg(not(ringtrace_portable))]
pub mod unwind {
    pub use crate::arch::Registers;
    pub use crate::unwind::{
        ForeignTables, Frames, Owners, StackFrame, function_range, map_stubs, notice_unloads, walk,
    };
}

/// What a sampler needs beside `emit_sample`.
#[cfg(not(ringtrace_portable))]
pub mod sample {
    pub use crate::recorder::{PreparedNote, is_inside_tracer, is_own_thread, name_sampler, wants_samples};
    pub use crate::sys::perf::{Attributes, flag};
}

/// Giving ids to images, classes and methods.
#[cfg(not(ringtrace_portable))]
pub mod define {
    pub use crate::interner::{
        define_class, define_counter, define_image, define_method, find_defined_image, forget_image,
        forget_method, intern_class, intern_image, intern_instance, intern_method, interned_image,
        is_in_defined_image, sync_changed_images, sync_images,
    };
}

/// Starting, steering and ending the recording.
#[cfg(not(ringtrace_portable))]
pub mod control {
    pub use crate::session::{
        AfterCommand, Command, add_command, after_fork_in_child, after_fork_in_parent, ambient, before_fork,
        filter_allows, listen, name_thread, note, parse_command, set_allocations, set_calls, set_filter,
        set_runtime_name, snapshot, wake_by_command,
    };
}

/// The two sides of `record --pid`.
#[cfg(not(ringtrace_portable))]
pub mod attach {
    pub use crate::session::attach::{attach, detach, receive_visits, why_not_attach};
    pub use crate::session::is_attached;
    pub use crate::shared::visit::*;
    pub use crate::stand_in::StandIn;
    pub use crate::sys::blocking::BlockingCall;
    pub use crate::sys::loader::{GUEST_MARK, is_guest};
    pub use crate::sys::process::run_id_of;
    pub use crate::sys::samples::{Sampler, Sighting};
    pub use crate::sys::tasks::{thread_ids, thread_name};
}

/// Telling `record` of the programs that this one starts, and how they end.
#[cfg(not(ringtrace_portable))]
pub mod launches {
    pub use crate::session::{announce_end, announce_failed_exec, announce_launch, variable_for_children};
    pub use crate::shared::notice::{Hindrance, Launch};
}

/// The system, used with care inside a program that is not ours.
#[cfg(not(ringtrace_portable))]
pub mod os {
    pub use crate::arch::{call_on_stack, zeroed_thread_local};
    pub use crate::recorder::{on_large_stack, on_own_stack, with_own_descriptors};
    pub use crate::sys::blocking::{FUTEX, kind_of_futex};
    pub use crate::sys::clock::{now_ns, thread_time_ns};
    pub use crate::sys::loader::{Entry as LoaderEntry, find_map_images, image_range, thread_sanitizer};
    pub use crate::sys::output::{DEFAULT_OUTPUT, claim_output, empty, try_claim, with_pid};
    pub use crate::sys::{GuardedFile, MappedVec, warn};
}

/// What `record` needs to drain other processes.
#[cfg(not(ringtrace_portable))]
pub mod collect {
    pub use crate::drain::{
        Drain, Drained, Flight, NO_FLIGHT, Part, Setup, Step, Switches, WaitSource, Wishes, unmatched_error,
        unmatched_patterns,
    };
    pub use crate::session::{LATE_WAITS, NEEDS_SAMPLES, PARTLY_SAMPLED, Status, reply, serve_port};
    pub use crate::shared::address::{Address, VARIABLE, verb};
    pub use crate::shared::arena::Arena;
    pub use crate::shared::commands::{Commands, Order};
    pub use crate::shared::hub::{Hub, LAYOUT};
    pub use crate::shared::notice::{News, Notice, Sender};
    pub use crate::sys::clock::{Timebase, choose as choose_clock};
    pub use crate::sys::pool::Backing;
    pub use crate::sys::process::{Stat, command_of, open_file_of, seccomp_filters, status_field};
    pub use crate::sys::socket::{Listener, receive_file, send_file};
    pub use crate::sys::tasks::{Pid, says_gone};
}

/// What the macros expand to.
pub mod macros {
    pub use crate::rust::Site;
    pub use crate::rust::{CounterSite, FutureValue, Integer, enclosing_function, mark, parent, traced};
    #[cfg(ringtrace_off)]
    pub use crate::rust::{NO_COUNTER, NO_SITE};
}
