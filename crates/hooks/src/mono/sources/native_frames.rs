//! The native frames on top of a sample's managed ones, which tell the tracer's time and the JIT compiler's
//! from the program's.
//!
//! Mono exports neither the function that compiles nor those that call a profiler. So each is found as the
//! caller of a callback.

use std::ops::Range;
use std::sync::OnceLock;

use ringtrace::unstable::os::image_range;
use ringtrace::unstable::unwind::{Registers, function_range, walk};

use crate::mono::api::symbol;
use crate::sampling::owner::{self, Frames};

/// Functions of Mono's that do one job.
pub struct Functions {
    /// Filled from the first on.
    known: [OnceLock<Range<usize>>; 4],
    /// How many other functions lie between one of them and the callback.
    distance: usize,
}

pub static CALL_HOOKS: Functions = Functions { known: [const { OnceLock::new() }; _], distance: 0 };
/// The compiler, the loader of precompiled code, and the interpreter's translator.
pub static COMPILERS: Functions = Functions { known: [const { OnceLock::new() }; _], distance: 1 };
static RUNTIME: OnceLock<Range<usize>> = OnceLock::new();

/// The compiler's own recursion is shallower.
const MAX_NATIVE_FRAMES: usize = 256;

impl Functions {
    /// Adds the one that has led to the callback which calls this.
    pub fn add_caller(&self) {
        static LIBRARY: OnceLock<Range<usize>> = OnceLock::new();
        let library = LIBRARY.get_or_init(|| image_range(prepare as *const () as usize).unwrap_or_default());
        let callers = walk(Registers::here()).map(|frame| frame.registers.ip);
        let caller = callers.filter(|address| !library.contains(address)).nth(self.distance);
        if let Some(code) = caller.filter(|&caller| !self.hold(caller)).and_then(function_range) {
            self.known.iter().find(|known| *known.get_or_init(|| code.clone()) == code);
        }
    }

    fn hold(&self, address: usize) -> bool {
        self.known.iter().map_while(OnceLock::get).any(|code| code.contains(&address))
    }
}

/// Before the first sample.
pub fn prepare() {
    let function = symbol(c"mono_profiler_create");
    RUNTIME.get_or_init(|| function.and_then(|it| image_range(it.addr().get())).unwrap_or_default());
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Owner {
    #[default]
    Program,
    Tracer,
    Compiler,
}

#[derive(Default)]
pub struct NativeFrames {
    pub owner: Owner,
    /// Where the thread stands in the program's code, unless that is managed.
    pub innermost: usize,
    /// The first frame without unwind tables, which is usually the innermost managed one.
    pub outermost: Registers,
    count: usize,
}

impl Frames for NativeFrames {
    fn push(&mut self, frame: Registers) -> bool {
        if self.count == 0 {
            self.innermost = frame.ip;
            if CALL_HOOKS.hold(frame.ip) {
                self.owner = Owner::Tracer;
            }
        }
        if self.owner == Owner::Program && COMPILERS.hold(frame.ip) {
            self.owner = Owner::Compiler;
        }
        (self.outermost, self.count) = (frame, self.count + 1);
        self.count < MAX_NATIVE_FRAMES
    }

    fn clear(&mut self) {
        *self = Self::default();
    }

    fn is_never_passed_on(address: usize) -> bool {
        RUNTIME.get().is_some_and(|runtime| runtime.contains(&address))
    }
}

impl NativeFrames {
    /// Those of a thread that was interrupted at `start`. Safe in a signal handler.
    pub fn from(start: Registers, was_in_tracer: bool) -> Self {
        let mut frames = Self::default();
        if owner::walk_program(start, was_in_tracer, &mut frames) {
            frames.owner = Owner::Tracer;
        }
        frames
    }
}
