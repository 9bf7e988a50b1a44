//! Managed stacks, and the place in the program's own code that they lead to.

use std::ffi::{CStr, c_int, c_void};
use std::sync::{Arc, LazyLock};

use dashmap::DashMap;

use crate::mono::api::framework::is_framework;
use crate::mono::api::profiler::{Profiler, shield};
use crate::mono::api::*;
use crate::mono::common::lines;

type Visitor = unsafe extern "C" fn(Option<MonoMethod>, i32, i32, c_int, *mut c_void) -> c_int;

mono_api! {
    fn load;
    unsafe fn mono_stack_walk_no_il(visitor: Visitor, state: *mut c_void);
}

/// The most frames that are kept of a stack.
const MAX_FRAMES: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Frame {
    method: MonoMethod,
    native_offset: u32,
}

#[derive(Clone)]
pub(super) struct Place {
    /// The method, with file and line if there are symbols.
    pub(super) text: Arc<str>,
    is_framework: bool,
}

/// No larger than the program's code.
static PLACES: LazyLock<DashMap<(Frame, Option<MonoDomain>), Place>> = LazyLock::new(DashMap::new);

pub(super) fn start(profiler: Profiler) -> Result<(), String> {
    profiler.domain_unloading(|_| PLACES.clear());
    load().and(lines::load())
}

impl Frame {
    pub(super) fn place(self) -> Place {
        let domain = mono_domain_get();
        if let Some(known) = PLACES.get(&(self, domain)) {
            return known.clone();
        }
        let mut text = method_name(self.method);
        if let Some((file, line)) = lines::look_up(self.method, self.native_offset, domain) {
            text = format!("{text} at {file}:{line}");
        }
        let image = mono_class_get_image(mono_method_get_class(self.method));
        let place = Place { text: text.into(), is_framework: is_framework(image) };
        PLACES.insert((self, domain), place.clone());
        place
    }

    pub(super) fn is_named(self, name: &CStr) -> bool {
        // SAFETY: the name lives as long as the method.
        unsafe { CStr::from_ptr(mono_method_get_name(self.method)) == name }
    }
}

/// This thread's managed frames, innermost first.
#[derive(Default)]
pub(super) struct Stack {
    pub(super) frames: Vec<Frame>,
    is_cut: bool,
}

impl Stack {
    /// The frames from the first one outside the framework on.
    pub(super) fn own_frames(&self) -> &[Frame] {
        let first = self.frames.iter().position(|frame| !frame.place().is_framework);
        &self.frames[first.unwrap_or(self.frames.len())..]
    }

    /// A line for each frame.
    pub(super) fn lines(&self) -> Vec<Arc<str>> {
        let ending = match self.frames.len() {
            0 => Some("(no managed code)".into()),
            _ => self.is_cut.then(|| "(further frames are left out)".into()),
        };
        self.frames.iter().map(|frame| frame.place().text).chain(ending).collect()
    }

    /// The first frame outside the framework, or else all of them.
    pub(super) fn location(&self) -> Vec<Arc<str>> {
        self.own_frames().first().map_or_else(|| self.lines(), |own| vec![own.place().text])
    }
}

pub(super) fn walk() -> Stack {
    unsafe extern "C" fn visit(
        method: Option<MonoMethod>,
        native_offset: i32,
        _: i32,
        is_managed: c_int,
        stack: *mut c_void,
    ) -> c_int {
        // SAFETY: it is the stack that `walk` passed, which nothing else uses meanwhile.
        let stack = unsafe { &mut *stack.cast::<Stack>() };
        stack.is_cut = stack.frames.len() == MAX_FRAMES;
        if let Some(method) = method.filter(|_| is_managed != 0 && !stack.is_cut) {
            shield(|| stack.frames.push(Frame { method, native_offset: native_offset.cast_unsigned() }));
        }
        stack.is_cut.into()
    }
    let mut stack = Stack::default();
    // SAFETY: `visit` takes the pointer for what it is, and only during the call.
    unsafe { mono_stack_walk_no_il(visit, (&raw mut stack).cast()) };
    stack
}
