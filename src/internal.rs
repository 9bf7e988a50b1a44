//! What the macros and ringtrace's other crates build on. They pin this crate's exact version;
//! nothing here is stable, and neither is any other item that is hidden from the documentation.

pub use crate::allocator::internal::*;
pub use crate::collector::{Collected, Collecting, Collector};
pub use crate::format::{TraceWriter, is_rtrace};
pub use crate::interner::{
    define_class, define_counter, define_image, define_method, forget_image, forget_method, intern_class,
    intern_image, intern_instance, intern_method, interned_class, interned_image, interned_method,
    is_in_defined_image, sync_changed_images, sync_images,
};
pub use crate::model::{Definition, Field, ManagedEvent, Resolver, Step, Symbol};
pub use crate::options::{
    Filter, Heapshot, OPTION_NAMES, Options, glob_matches, nearest, parse_duration, parse_size, quote_option,
    split_options, unknown_option,
};
pub use crate::recorder::switches::{alloc_sample, allocations_on, calls_on, is_recording};
pub use crate::recorder::{
    Extras, Frame, Guard, MAX_EVENT_WORDS, Site, Span, StackSource, abandon_hook, emit_sample, guard,
    hook_enter, hook_leave, on_thread_exit, prepare_sampling, set_world_stopped, spawn_untraced, untraced,
};
pub use crate::rust::internal::*;
pub use crate::session::output::{DEFAULT as DEFAULT_OUTPUT, with_pid};
pub use crate::session::{
    AfterCommand, Command, add_command, ambient, filter_allows, listen, name_thread, note, parse_command,
    set_allocations, set_calls, set_filter, set_runtime_name, snapshot,
};
pub use crate::shared::word::Key;
pub use crate::sys::clock::now_ns;
pub use crate::sys::{GuardedFile, MappedVec, warn};
