//! What ids stand for.

use super::wire::{Wire, put_sized, put_varint, take_sized, take_varint, wire_structs};
use super::{ClassId, ImageId, InstanceId, MethodId, ProcessId, StackId, Table};

wire_structs! {
    /// One recording of one process. A process that calls `exec` has one for each program, with the
    /// same `pid`.
    Process {
        /// The system's process id.
        pid: u32,
        /// The process id of its parent.
        parent_pid: u32,
        /// The program and its arguments.
        command: Vec<String>,
        /// The machine's name.
        host: String,
        /// When the recording began, on the clock of the events.
        start_ns: u64,
        /// The same moment, in nanoseconds since 1970.
        start_unix_ns: u64,
        /// When it ended; 0 until that is known.
        end_ns: u64,
        /// How it ended.
        ending: Ending,
        /// The recording options, spelled as for `RINGTRACE`.
        options: String,
        /// Whether calls were asked for, with `calls` or `counts`.
        has_calls: bool,
        /// Whether calls carry times. Without, an enter or leave repeats the thread's last time.
        is_timed: bool,
        /// Whether allocations were asked for.
        has_allocations: bool,
        /// The mean number of bytes between recorded allocations; 0 if all were recorded.
        alloc_sample_bytes: u64,
        /// Stack samples a second; 0 for none.
        sample_hz: u32,
        /// The managed runtime and its version, if there is one.
        runtime: String,
        /// With `pid`, tells this run of a program from any other; 0 if unknown. It changes at `exec`,
        /// and differs between pid namespaces.
        #[doc(hidden)]
        run_id: u64,
        /// Whether frequent, short calls are only counted, and their times left to samples.
        is_adaptive: bool,
        /// What took the samples: `perf_event` or `timer`. Empty if that is not known.
        #[doc(hidden)]
        sampler: String,
        /// What one reading of the clock takes, in picoseconds; 0 if that is not known.
        #[doc(hidden)]
        clock_cost_ps: u64,
        /// Whether waits were asked for.
        has_waits: bool,
        /// Its resident memory over time, if allocations were recorded.
        #[doc(hidden)]
        resident: Vec<Reading>,
    }

    /// The most memory that a process had resident over a stretch of time, without files and shared memory.
    Reading {
        /// When that was, on the clock of the events.
        time_ns: u64,
        /// How much.
        bytes: u64,
    }

    /// A thread of a traced process.
    Thread {
        /// Its process.
        process: ProcessId,
        /// The system's id for it, which a later thread may have too.
        os_id: u64,
        /// Its latest name; may be empty.
        name: String,
    }

    /// An executable, shared library, assembly or crate.
    Image {
        /// Its short name, such as `libc.so.6` or `mscorlib`.
        name: String,
        /// Its file, if it has one.
        path: String,
        /// What tells builds apart: a build id in hexadecimal, `SIZE:MTIME` for a native file
        /// without one, or an assembly's module version id.
        build_id: String,
        /// Whether it is the program itself.
        is_main: bool,
        /// Whether it was made at run time.
        is_dynamic: bool,
        /// What the loader added to the addresses in a native file.
        #[doc(hidden)]
        bias: u64,
        /// The start of a native image in memory.
        #[doc(hidden)]
        start: u64,
        /// Its end.
        #[doc(hidden)]
        end: u64,
        /// The bytes of `path`, if they are not UTF-8.
        #[doc(hidden)]
        odd_path: Vec<u32>,
    }

    /// A type.
    Class {
        /// Its full name, as its language's tools print it.
        name: String,
        /// Where it is defined.
        image: ImageId,
        /// Its generic arguments.
        #[doc(hidden)]
        instance: InstanceId,
        /// The name of its definition in an `.aotprofile`; empty if that format has none for it.
        #[doc(hidden)]
        aot_name: String,
        /// The instance fields that can hold references, where heap snapshots need them.
        #[doc(hidden)]
        fields: Vec<Field>,
    }

    /// A field of a [`Class`].
    Field {
        /// From the start of the object, in bytes.
        offset: u32,
        /// As declared.
        name: String,
    }

    /// The arguments of a generic class or method.
    Instance {
        /// In order.
        arguments: Vec<ClassId>,
    }

    /// A function, a span, or a place in native code.
    Method {
        /// Its full name, as its language's tools print it. For native code that could not be
        /// named, the image and an offset.
        name: String,
        /// Where it is defined.
        image: ImageId,
        /// What it is.
        kind: MethodKind,
        /// Its source file; may be empty.
        file: String,
        /// Its line there, or 0.
        line: u32,
        /// The class that declares it.
        class: ClassId,
        /// Its own generic arguments.
        #[doc(hidden)]
        instance: InstanceId,
        /// Its name in metadata; empty if an `.aotprofile` cannot name it.
        #[doc(hidden)]
        aot_name: String,
        /// Its signature as an `.aotprofile` spells it.
        #[doc(hidden)]
        aot_signature: String,
        /// Its parameters, without `this`.
        #[doc(hidden)]
        parameter_count: u32,
        /// For native code, the address in the image's file.
        #[doc(hidden)]
        offset: u64,
        /// Whether `name` only stands in for a symbol that may yet be found.
        #[doc(hidden)]
        is_unresolved: bool,
        /// For a place in inlined code, the place that it was inlined at.
        #[doc(hidden)]
        inlined_into: MethodId,
        /// For a place, the source file in which its function begins, if that is known.
        #[doc(hidden)]
        home_file: String,
    }

    /// A call stack: one frame on top of a shorter stack.
    Stack {
        /// The callers.
        parent: StackId,
        /// The innermost frame.
        method: MethodId,
    }

    /// A named quantity that changes over time.
    Counter {
        /// Its name.
        name: String,
        /// Mono's section, unit, variance and type bits; 0 for a program's own counter.
        #[doc(hidden)]
        flags: u32,
        /// The category of a Mono performance counter.
        #[doc(hidden)]
        category: String,
    }

    /// Something that whoever reads the trace should be told.
    Note {
        /// The process that it concerns, if only one.
        process: ProcessId,
        /// Whether data is lost or missing. Otherwise it is advice.
        is_problem: bool,
        /// A whole sentence.
        text: String,
    }

    /// What `patch` made of an image. Functions that the filter leaves out are in none of the numbers.
    Patching {
        /// The image.
        image: ImageId,
        /// How many functions it has: the timed, the counted and the skipped ones.
        functions: u32,
        /// Those whose entry and exits are all seen.
        timed: u32,
        /// Those whose entry alone is seen.
        counted_only: u32,
        /// Those that are not seen. The list holds at most 65,536.
        skipped: Vec<Skipped>,
    }

    /// A function that could not be patched.
    Skipped {
        /// Its name, or else the image and an offset.
        name: String,
        /// Why, as a phrase.
        reason: String,
        /// Its address in the image's file.
        offset: u64,
    }
}

impl Image {
    /// Sets its file, whatever bytes name that.
    #[doc(hidden)]
    pub fn set_file(&mut self, path: &std::path::Path) {
        self.path = path.to_string_lossy().into_owned();
        let bytes = path.as_os_str().as_encoded_bytes().iter().filter(|_| path.to_str().is_none());
        self.odd_path = bytes.map(|&byte| byte.into()).collect();
    }

    /// The name to open its file by.
    #[doc(hidden)]
    pub fn file(&self) -> std::path::PathBuf {
        #[cfg(unix)]
        if !self.odd_path.is_empty() {
            use std::os::unix::ffi::OsStringExt;
            return std::ffi::OsString::from_vec(self.odd_path.iter().map(|&byte| byte as u8).collect())
                .into();
        }
        self.path.clone().into()
    }
}

impl Image {
    /// What stands in for the name of native code at `offset` that has none.
    #[doc(hidden)]
    pub fn name_for(&self, offset: u64) -> String {
        format!("{}+{offset:#x}", self.name)
    }
}

/// How a recording ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Ending {
    /// The trace does not say: it is still being written, or was cut short.
    #[default]
    Unknown,
    /// The session was finished, or a flight snapshot was written, while the process ran.
    Finished,
    /// The process exited with this status.
    Exited(u8),
    /// The process was killed by this signal.
    Killed(u8),
    /// The process replaced its program with `exec`.
    Replaced,
    /// The process ended, and the system did not say how.
    Gone,
}

impl Wire for Ending {
    fn put(&self, out: &mut Vec<u8>) {
        out.extend(match *self {
            Self::Unknown => [0, 0],
            Self::Finished => [1, 0],
            Self::Exited(status) => [2, status],
            Self::Killed(signal) => [3, signal],
            Self::Replaced => [4, 0],
            Self::Gone => [5, 0],
        });
    }

    fn take(bytes: &mut &[u8]) -> Option<Self> {
        Some(match *bytes.split_off(..2)? {
            [0, _] => Self::Unknown,
            [1, _] => Self::Finished,
            [2, status] => Self::Exited(status),
            [3, signal] => Self::Killed(signal),
            [4, _] => Self::Replaced,
            _ => Self::Gone,
        })
    }
}

/// What a [`Method`] is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum MethodKind {
    /// A Rust span, or a method defined through the C API.
    #[default]
    Span = 0,
    /// A native function.
    Function = 1,
    /// An address in a native function, found in a stack. One function may have several.
    Place = 2,
    /// A managed method.
    Managed = 3,
    /// Code that the managed runtime made for its own purposes.
    Wrapper = 4,
    /// No code of the program: as a sample's innermost frame, it stands for the tracer's own work.
    Tracer = 5,
    /// The same for a managed runtime's compiler.
    Jit = 6,
}

impl Method {
    /// The innermost frame of a sample of the tracer's own time.
    #[doc(hidden)]
    pub fn tracer() -> Self {
        Self::with(|method| (method.name, method.kind) = ("[ringtrace]".into(), MethodKind::Tracer))
    }
}

impl Wire for MethodKind {
    fn put(&self, out: &mut Vec<u8>) {
        out.push(*self as u8);
    }

    fn take(bytes: &mut &[u8]) -> Option<Self> {
        Some(match take_varint(bytes)? {
            1 => Self::Function,
            2 => Self::Place,
            3 => Self::Managed,
            4 => Self::Wrapper,
            5 => Self::Tracer,
            6 => Self::Jit,
            _ => Self::Span,
        })
    }
}

macro_rules! definition {
    ($($name:ident)*) => {
        /// An entry of any table.
        #[derive(Clone, Debug, PartialEq)]
        #[allow(missing_docs)]
        pub enum Definition {
            $($name($name),)*
        }

        $(impl From<$name> for Definition {
            fn from(value: $name) -> Self {
                Self::$name(value)
            }
        })*

        impl Definition {
            /// The table that it belongs in.
            pub fn table(&self) -> Table {
                match self {
                    $(Self::$name(_) => Table::$name,)*
                }
            }

            /// Appends the table, `id`, and the fields behind their length.
            pub fn encode(&self, id: u32, out: &mut Vec<u8>) {
                let mut body = Vec::new();
                match self {
                    $(Self::$name(value) => value.put(&mut body),)*
                }
                put_varint(out, self.table() as u64);
                id.put(out);
                put_sized(out, &body);
            }

            /// Takes one entry. The inner `None` is an entry of a table that this version lacks.
            pub fn decode(bytes: &mut &[u8]) -> Option<Option<(u32, Self)>> {
                let table = take_varint(bytes)?;
                let id = u32::take(bytes)?;
                let mut body = take_sized(bytes)?;
                $(if table == Table::$name as u64 {
                    return Some(Some((id, Self::$name(Wire::take(&mut body)?))));
                })*
                Some(None)
            }

            pub(crate) fn relink(&mut self, link: &mut dyn FnMut(Table, u32) -> u32) {
                match self {
                    $(Self::$name(value) => value.relink(link),)*
                }
            }
        }
    };
}

definition!(Process Thread Image Class Instance Method Stack Counter Note Patching);
