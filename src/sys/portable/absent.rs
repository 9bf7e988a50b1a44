//! What only Linux has: `record`, waits, signals and the port for commands. A session refuses their options, so
//! these let the rest compile, and each fails if it is reached.

use std::convert::Infallible;
use std::fmt::Display;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

fn absent<T>() -> io::Result<T> {
    Err(io::Error::new(io::ErrorKind::Unsupported, "that needs Linux"))
}

pub fn thread_ids(_process: impl Display) -> io::Result<Vec<u32>> {
    absent()
}

pub fn says_gone(_error: &io::Error) -> bool {
    false
}

pub(crate) struct Stat(Infallible);

impl Stat {
    pub(crate) fn read(_process: impl Display) -> io::Result<Self> {
        absent()
    }

    pub(crate) fn field(&self, _number: usize) -> Option<&str> {
        match self.0 {}
    }
}

pub(crate) fn pid_in_proc() -> Option<u32> {
    None
}

pub(crate) fn open_file_of(_pid: u32, _descriptor: i32, _inode: u64) -> Option<File> {
    None
}

pub(crate) fn path_of_file(_pid: u32, _descriptor: i32) -> PathBuf {
    PathBuf::new()
}

pub(crate) fn is_pool_file(_path: &Path, _inode: u64) -> bool {
    false
}

pub(crate) fn seccomp_filters() -> u32 {
    0
}

/// Defines a type that has no values, with functions that fail to make one and methods that cannot be called.
macro_rules! no_such {
    ($name:ident { $(fn $maker:ident($($given:ty),*) -> $made:ty;)* } { $(fn $method:ident($($taken:ty),*) -> $result:ty;)* }) => {
        #[derive(Debug)]
        pub struct $name(std::convert::Infallible);

        impl $name {
            $(pub(crate) fn $maker($(_: $given),*) -> std::io::Result<$made> {
                super::absent()
            })*
            $(pub(crate) fn $method(&self, $(_: $taken),*) -> $result {
                match self.0 {}
            })*
        }
    };
}

pub(crate) mod pool {
    use std::fs::File;
    use std::io::Result;

    use crate::sys::portable::memory::Mapping;

    no_such!(Backing {} {});
    no_such!(Pool {
        fn create() -> (Self, Backing);
        fn open(&File) -> Self;
        fn attach(i32) -> Self;
        fn none() -> Self;
    } {
        fn become_other(Self) -> Result<()>;
        fn size() -> u64;
        fn map(u64, usize) -> Result<Mapping>;
    });

    pub(crate) fn attach_segment_of(_creator: u32, _id: i32) -> Result<Mapping> {
        super::absent()
    }
}

pub(crate) mod socket {
    use std::fs::File;
    use std::io::Result;
    use std::time::Duration;

    use crate::sys::portable::file::{ChildCopy, GuardedFile};

    no_such!(Listener {
        fn bind(u16) -> (Self, u16);
    } {
        fn accept() -> Option<Result<GuardedFile>>;
        fn shut_down() -> ();
        fn for_child() -> ChildCopy;
    });
    no_such!(Local {
        fn connect(&str) -> Self;
    } {
        fn ask(&str, Duration) -> Result<String>;
        fn stream() -> &File;
        fn read_line() -> Result<String>;
    });

    impl Local {
        pub(crate) fn into_guarded(self) -> Result<GuardedFile> {
            match self.0 {}
        }
    }

    pub(crate) fn send_file(_socket: &File, _file: &File) -> Result<()> {
        super::absent()
    }

    pub(crate) fn receive_file(_socket: &File) -> Result<File> {
        super::absent()
    }
}

pub(crate) mod perf {
    no_such!(Buffer {} {});

    #[derive(Debug, Default)]
    pub(crate) struct Events;

    impl Events {
        pub(crate) fn enable(&self) {}
    }

    pub(crate) fn check_filters(_may_fork: bool) -> std::io::Result<()> {
        super::absent()
    }
}

pub(crate) mod switches {
    use std::io::Result;

    use super::perf::{Buffer, Events};
    pub(crate) use crate::sys::waits::{Switch, Turn};

    pub(crate) fn of_children() -> Result<Vec<Buffer>> {
        super::absent()
    }

    pub(crate) fn of_thread(_thread: u32, _sharers: usize) -> Result<Vec<Buffer>> {
        super::absent()
    }

    pub(crate) fn of_process(_pid: u32) -> Result<(Events, Vec<Buffer>)> {
        super::absent()
    }

    pub(crate) fn read(_buffer: &mut Buffer, _until_ns: u64, _out: &mut Vec<Switch>) -> (u64, f32) {
        (0, 0.0)
    }
}

pub(crate) mod blocking {
    pub use crate::sys::waits::{BlockingCall, FUTEX};

    pub(crate) fn blocking_call(_pid: u32, _thread: u32) -> Option<(BlockingCall, [u64; 2])> {
        None
    }
}

pub(crate) mod loader {
    use std::ffi::{CStr, c_void};

    pub(crate) fn image_range(_address: usize) -> Option<std::ops::Range<usize>> {
        None
    }

    pub(crate) fn thread_sanitizer() -> Option<()> {
        None
    }

    pub(crate) fn preloaded_symbol(_name: &CStr) -> *mut c_void {
        std::ptr::null_mut()
    }
}

pub(crate) mod signals {
    use std::ffi::c_int;

    pub(crate) struct Blocked;

    impl Blocked {
        pub(crate) fn all() -> Self {
            Self
        }
    }

    pub(crate) fn with_signals_blocked<T>(work: impl FnOnce() -> T) -> T {
        work()
    }

    pub(crate) fn handle(_signal: c_int, _handler: extern "C" fn(c_int)) {}

    pub(crate) fn handle_death(_handler: extern "C" fn(c_int)) {}

    pub(crate) fn die_of(_signal: c_int) {}
}
