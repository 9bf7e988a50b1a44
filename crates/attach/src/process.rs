//! Another process, as `/proc` shows it. Nothing here disturbs it.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use anyhow::{anyhow, ensure};
use ringtrace::unstable::attach::{run_id_of, thread_ids};
use ringtrace::unstable::collect::{Stat, command_of, says_gone, status_field};

use crate::image::{Loaded, Memory};
use crate::refusal;

const VDSO: &[u8] = b"[vdso]";

/// One line of `/proc/PID/maps` that has a file.
#[derive(Debug)]
struct Mapping {
    addresses: Range<u64>,
    is_code: bool,
    offset: u64,
    path: PathBuf,
}

impl Mapping {
    fn parse(line: &[u8]) -> Option<Self> {
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let mut field = || str::from_utf8(fields.next()?).ok();
        let number = |text| u64::from_str_radix(text, 16).ok();
        let ((start, end), access, offset) = (field()?.split_once('-')?, field()?, field()?);
        let path = fields.nth(2)?.trim_ascii_start();
        let path = path.strip_suffix(b" (deleted)").unwrap_or(path);
        (path.starts_with(b"/") || path == VDSO).then_some(Self {
            addresses: number(start)?..number(end)?,
            is_code: access.contains('x'),
            offset: number(offset)?,
            path: OsStr::from_bytes(path).into(),
        })
    }
}

/// One run of one program.
#[derive(Debug)]
pub struct Process {
    /// Its id here.
    pub pid: u32,
    /// It takes the right to trace the process. Without, only what its files hold can be read.
    memory: io::Result<File>,
    /// What the kernel told the program as it started, which differs after an `exec`.
    auxiliary: Vec<u8>,
    /// A thread that is alive, as the first may not be.
    folder: PathBuf,
    mappings: Vec<Mapping>,
    /// As of the last look, in the order of their addresses.
    pub images: Vec<Loaded>,
}

impl Process {
    /// The error says why it cannot be watched, and the way round.
    pub fn open(pid: u32) -> anyhow::Result<Self> {
        let explain = |error: io::Error| match says_gone(&error) {
            true => anyhow!("there is no such process"),
            false => anyhow!(refusal::why_denied(pid, &error)),
        };
        let leader = status_field(pid, "Tgid").map_err(explain)?.unwrap_or_default();
        ensure!(leader == pid.to_string(), "that is a thread of process {leader}; give the process's id");
        ensure!(pid != std::process::id(), "that is ringtrace itself");
        let thread = live_threads(pid).into_iter().next().ok_or_else(|| anyhow!("it has ended"))?;
        let folder = PathBuf::from(format!("/proc/{}", thread));
        let auxiliary = fs::read(folder.join("auxv")).map_err(explain)?;
        let memory = File::options().read(true).write(true).open(folder.join("mem"));
        let mut process = Self { pid, memory, auxiliary, folder, mappings: Vec::new(), images: Vec::new() };
        process.look_again().map_err(explain)?;
        ensure!(!process.mappings.is_empty(), "it is a thread of the kernel's");
        ensure!(process.main().is_some(), "its program is not a readable 64-bit ELF file");
        Ok(process)
    }

    /// Brings the list of images up to date.
    pub fn look_again(&mut self) -> io::Result<()> {
        if !self.folder.exists() {
            self.folder = format!("/proc/{}", live_threads(self.pid).first().unwrap_or(&self.pid)).into();
        }
        let maps = fs::read(self.folder.join("maps"))?;
        self.mappings = maps.split(|&byte| byte == b'\n').filter_map(Mapping::parse).collect();
        let mut known = std::mem::take(&mut self.images);
        let (entry, mut images) = (self.auxiliary(libc::AT_ENTRY), Vec::<Loaded>::new());
        for (index, head) in self.mappings.iter().enumerate().filter(|(_, it)| it.offset == 0) {
            // A file that is only being read has no code.
            let has_code =
                self.mappings[index..].iter().take_while(|it| it.path == head.path).any(|it| it.is_code);
            let start = head.addresses.start;
            if !has_code || images.last().is_some_and(|last| last.holds(start)) {
                continue;
            }
            let old = known.iter().position(|image| image.start == start && image.path == head.path);
            let read = || Loaded::read(self, start, head.path.clone(), entry);
            images.extend(old.map(|index| known.swap_remove(index)).or_else(read));
        }
        self.images = images;
        Ok(())
    }

    /// A value that the kernel gave the program as it started, or 0.
    pub(crate) fn auxiliary(&self, key: libc::c_ulong) -> u64 {
        let words: Vec<u64> =
            self.auxiliary.as_chunks().0.iter().map(|&word| u64::from_ne_bytes(word)).collect();
        words.as_chunks().0.iter().find(|[found, _]| *found == key).map_or(0, |&[_, value]| value)
    }

    /// Whether the process is alive, and has not gone on to another program.
    pub fn is_same_program(&self) -> bool {
        match &self.memory {
            // The file is that of one address space, and reads as empty once that has gone.
            Ok(memory) => !matches!(memory.read_at(&mut [0], self.auxiliary(libc::AT_RANDOM)), Ok(0)),
            Err(_) => live_threads(self.pid).first().is_some_and(|thread| {
                fs::read(format!("/proc/{thread}/auxv")).is_ok_and(|now| now == self.auxiliary)
            }),
        }
    }

    /// Whether it has ended, or is about to.
    pub fn has_ended(&self) -> bool {
        let has_memory = |thread: &u32| Stat::read(thread).is_ok_and(|stat| stat.field(23) != Some("0"));
        !live_threads(self.pid).iter().any(has_memory)
    }

    /// Its executable.
    pub fn main(&self) -> Option<&Loaded> {
        self.images.iter().find(|image| image.is_main)
    }

    pub(crate) fn c_library(&self) -> Option<&Loaded> {
        self.images.iter().find(|image| image.name == "libc.so.6")
    }

    /// Ringtrace's shared library, if it is loaded.
    pub fn library(&self) -> Option<&Loaded> {
        self.images.iter().find(|image| image.library_entry.is_some())
    }

    /// Whether it holds the Rust crate.
    pub fn has_crate(&self) -> bool {
        self.images.iter().any(|image| image.crate_entry.is_some())
    }

    /// Whether it holds Mono.
    pub fn has_mono(&self) -> bool {
        self.images.iter().any(|image| image.find(self, "mono_profiler_create").is_some())
    }

    /// Whether some of it was built with `-finstrument-functions`.
    pub fn has_compiler_hooks(&self) -> bool {
        const HOOK: &str = "__cyg_profile_func_enter";
        self.images.iter().any(|image| image.names(self, HOOK) && image.find(self, HOOK).is_none())
    }

    /// The most seccomp filters that any of its threads has; at least one if it is in a sandbox.
    pub fn seccomp_filters(&self) -> u32 {
        live_threads(self.pid).into_iter().map(seccomp_filters).max().unwrap_or(0)
    }

    /// Whether it shares a namespace of this kind with us.
    pub fn shares_namespace(&self, kind: &str) -> bool {
        fs::read_link(self.folder.join("ns").join(kind)).ok()
            == fs::read_link(format!("/proc/self/ns/{kind}")).ok()
    }

    /// Something of its folder in `/proc`.
    pub fn path_of(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    /// Its memory, or why that cannot be had.
    pub(crate) fn memory(&self) -> Result<&File, &io::Error> {
        self.memory.as_ref()
    }

    /// Who it is, for a trace. A runtime inside it says the same, if `as_it_knows_itself`.
    pub(crate) fn describe(&self, as_it_knows_itself: bool) -> ringtrace_trace::Process {
        let field = |name| status_field(self.pid, name).ok()??.split_whitespace().next_back()?.parse().ok();
        ringtrace_trace::Process::with(|process| {
            process.pid = field("NSpid").filter(|_| as_it_knows_itself).unwrap_or(self.pid);
            process.parent_pid = field("PPid").unwrap_or(0);
            process.command = command_of(self.pid).unwrap_or_default();
            process.run_id =
                self.array(self.auxiliary(libc::AT_RANDOM)).map_or(0, |random| run_id_of(&random));
        })
    }

    fn read_from_file(&self, address: u64, into: &mut [u8]) -> Option<usize> {
        let mapping = self.mappings.iter().find(|it| it.addresses.contains(&address))?;
        let path = self.folder.join("root").join(mapping.path.strip_prefix("/").ok()?);
        let file = path.is_file().then(|| File::open(path).ok())??;
        file.read_at(into, mapping.offset + (address - mapping.addresses.start)).ok()
    }
}

impl Memory for Process {
    fn read_some(&self, address: u64, into: &mut [u8]) -> usize {
        match &self.memory {
            Ok(memory) => memory.read_at(into, address).unwrap_or(0),
            Err(_) => self.read_from_file(address, into).unwrap_or(0),
        }
    }
}

/// The letter that `ps` shows for a thread.
pub(crate) fn state_of(thread: u32) -> Option<char> {
    Stat::read(format_args!("{thread}/task/{thread}")).ok()?.field(3)?.chars().next()
}

/// In the order in which they began.
pub(crate) fn live_threads(pid: u32) -> Vec<u32> {
    let mut threads = thread_ids(pid).unwrap_or_default();
    // Only the first stays listed once it has exited.
    threads.retain(|&thread| thread != pid || state_of(thread).is_some_and(|state| !"ZX".contains(state)));
    threads
}

pub(crate) fn seccomp_filters(thread: u32) -> u32 {
    let number = |name| status_field(thread, name).ok()??.parse::<u32>().ok();
    number("Seccomp_filters").unwrap_or(0).max(number("Seccomp").unwrap_or(0).min(1))
}
