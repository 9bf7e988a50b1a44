//! Reads the state machine that a C# compiler makes of an async method, and the tasks that it holds.

use std::ffi::c_int;
use std::sync::Arc;

use crate::mono::api::*;

mono_api! {
    pub(super) fn load;
    safe fn mono_class_is_valuetype(class: MonoClass) -> c_int;
    safe fn mono_type_is_struct(of: MonoType) -> c_int;
    safe fn mono_profiler_call_context_get_this(context: MonoCallContext) -> *mut u8;
    unsafe fn mono_profiler_call_context_free_buffer(buffer: *mut u8);
}

/// A field's offset counts the header that its struct would have if it were boxed.
const HEADER: usize = 2 * size_of::<usize>();
const STATIC: u32 = 0x10;
/// A builder or an awaiter has its task at most this many structs deep.
const MAX_NESTING: usize = 3;
/// A task's flags for having failed, been cancelled or run to its end.
const COMPLETED: u32 = 0x20_0000 | 0x40_0000 | 0x100_0000;

/// Where a state machine has its tasks, in bytes from its `this`.
#[derive(Debug)]
pub(super) struct Machine {
    own: usize,
    awaited: Vec<usize>,
    /// Where a task has its flags.
    flags: usize,
}

/// The name, the offset and the type of each instance field that `class` declares.
fn fields(class: MonoClass) -> impl Iterator<Item = (String, usize, MonoType)> {
    declared_fields(class).filter(|&field| mono_field_get_flags(field) & STATIC == 0).filter_map(|field| {
        // SAFETY: the name lives as long as the class.
        let name = unsafe { text(mono_field_get_name(field)) };
        Some((
            name,
            (mono_field_get_offset(field) as usize).checked_sub(HEADER)?,
            mono_field_get_type(field)?,
        ))
    })
}

/// The offset of the framework's field `m_task` in a struct of this type, and the offset of that task's flags.
fn task_in(of: MonoType, nesting: usize) -> Option<(usize, usize)> {
    let class = mono_class_from_mono_type(of);
    if mono_type_is_struct(of) == 0 || nesting == MAX_NESTING || !class_name(class).starts_with("System.") {
        return None;
    }
    fields(class).find_map(|(name, offset, of)| {
        if name != "m_task" {
            return task_in(of, nesting + 1).map(|(inner, flags)| (offset + inner, flags));
        }
        let classes =
            std::iter::successors(Some(mono_class_from_mono_type(of)), |&it| mono_class_get_parent(it));
        classes
            .flat_map(fields)
            .find(|field| field.0 == "m_stateFlags")
            .map(|flags| (offset, HEADER + flags.1))
    })
}

impl Machine {
    /// `None` unless `method` is the step of an async method that gives a task.
    pub(super) fn of(method: MonoMethod) -> Option<Self> {
        let class = mono_method_get_class(method);
        // SAFETY: both names live as long as the method.
        let (name, class_name) =
            unsafe { (text(mono_method_get_name(method)), text(mono_class_get_name(class))) };
        if name != "MoveNext" || !class_name.starts_with('<') || mono_method_get_token(method) == 0 {
            return None;
        }
        let start = if mono_class_is_valuetype(class) == 0 { HEADER } else { 0 };
        let (mut own, mut awaited) = (None, Vec::new());
        // The first name of each pair is mcs's, and the second Roslyn's.
        for (name, offset, of) in fields(class) {
            let task = || task_in(of, 0).map(|(inner, flags)| (start + offset + inner, flags));
            if name == "$builder" || name == "<>t__builder" {
                own = task().filter(|_| !is_for_void(of));
            } else if name.starts_with("$awaiter") || name.starts_with("<>u__") {
                awaited.extend(task().map(|(offset, _)| offset));
            }
        }
        own.map(|(own, flags)| Self { own, awaited, flags })
    }

    /// The state machine of a running step. It stays in place until the step ends, since its frame refers to it.
    pub(super) fn instance(self: Arc<Self>, context: MonoCallContext) -> Option<Instance> {
        let copy = mono_profiler_call_context_get_this(context);
        // SAFETY: Mono gives null, or a copy of the pointer that is ours to free.
        let address = (!copy.is_null()).then(|| unsafe {
            let address = copy.cast::<usize>().read_unaligned();
            mono_profiler_call_context_free_buffer(copy);
            address
        });
        Some(Instance { machine: self, address: address.filter(|&address| address != 0)? })
    }
}

fn is_for_void(builder: MonoType) -> bool {
    class_name(mono_class_from_mono_type(builder)).ends_with("AsyncVoidMethodBuilder")
}

#[derive(Clone)]
pub(super) struct Instance {
    machine: Arc<Machine>,
    address: usize,
}

impl Instance {
    fn task_at(&self, offset: usize) -> Option<MonoObject> {
        // SAFETY: the field holds null or a task. Another thread may be running the next step, and writing it.
        unsafe { MonoObject::from_address(((self.address + offset) as *const usize).read_volatile()) }
    }

    fn is_complete(&self, task: MonoObject) -> bool {
        // SAFETY: every task has the field, and stays in place while its address is on the stack.
        unsafe { ((task.address() + self.machine.flags) as *const u32).read_volatile() & COMPLETED != 0 }
    }

    /// It has none until it first has to wait, or ends.
    pub(super) fn own_task(&self) -> Option<MonoObject> {
        self.task_at(self.machine.own)
    }

    pub(super) fn has_ended(&self) -> bool {
        self.own_task().is_some_and(|task| self.is_complete(task))
    }

    /// Awaiters keep their tasks, so the one that it waits for is the one that is not complete.
    pub(super) fn awaited_task(&self) -> Option<MonoObject> {
        self.machine.awaited.iter().filter_map(|&at| self.task_at(at)).find(|&task| !self.is_complete(task))
    }
}
