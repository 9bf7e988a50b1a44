//! Facts about this process.

use std::ffi::{CStr, OsString};
use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use ringtrace_trace::Process;

use crate::sys::time;

/// The most of a command line that is kept, in bytes.
const MAX_COMMAND: usize = 16 << 10;

/// What is read from `/proc` once, so that a forked child needs no file.
struct Facts {
    host: String,
    /// Where the kernel put the arguments, and where the environment after them ends.
    arguments: Range<usize>,
    environment_end: usize,
    /// The arguments as they were.
    command: Vec<String>,
}

fn facts() -> &'static Facts {
    static FACTS: OnceLock<Facts> = OnceLock::new();
    FACTS.get_or_init(|| {
        let stat = Stat::read("self").ok();
        let address = |number| stat.as_ref().and_then(|stat| stat.field(number)?.parse().ok()).unwrap_or(0);
        let mut facts = Facts {
            host: host_name(),
            arguments: address(48)..address(49),
            environment_end: address(51),
            command: Vec::new(),
        };
        facts.command = facts.title().unwrap_or_else(|| command_of("self").unwrap_or_default());
        facts
    })
}

impl Facts {
    /// The arguments as they are now, which a process may have overwritten with a title.
    fn title(&self) -> Option<Vec<String>> {
        // SAFETY: the kernel put these bytes at the top of the first stack, which is never unmapped.
        let byte = |address: usize| unsafe { (address as *const u8).read_volatile() };
        let last = self.arguments.clone().next_back()?;
        // A title that is longer than the arguments goes on over the environment.
        let end = (last..self.environment_end).find(|&address| byte(address) == 0).unwrap_or(last);
        Some(split_command(&(self.arguments.start..end).take(MAX_COMMAND).map(byte).collect::<Vec<u8>>()))
    }
}

/// The words of a command line, without the padding that a title leaves.
fn split_command(bytes: &[u8]) -> Vec<String> {
    let text = String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_COMMAND)]);
    let is_padded = text.ends_with("\0\0") || text.ends_with("  ");
    let text = if is_padded { text.trim_end_matches(['\0', ' ']) } else { &text };
    text.split('\0').map(String::from).collect()
}

/// The command line or title of a process that is alive.
pub fn command_of(process: impl std::fmt::Display) -> Option<Vec<String>> {
    let bytes = fs::read(format!("/proc/{process}/cmdline")).ok().filter(|bytes| !bytes.is_empty())?;
    Some(split_command(bytes.strip_suffix(&[0]).unwrap_or(&bytes)))
}

pub(crate) fn host_name() -> String {
    let mut name = [0u8; 256];
    // SAFETY: the length is less than the buffer's, so a zero stays at its end.
    unsafe { libc::gethostname(name.as_mut_ptr().cast(), name.len() - 1) };
    CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned()
}

/// Reads what `describe` needs, while files can be opened.
pub(crate) fn learn_facts() {
    facts();
    run_id();
}

/// Who this process is, as of now.
pub(crate) fn describe(is_fork: bool) -> Process {
    let facts = facts();
    Process::with(|process| {
        (process.pid, process.parent_pid, process.host) =
            (std::process::id(), parent_pid(), facts.host.clone());
        process.command = is_fork.then(|| facts.title()).flatten().unwrap_or_else(|| facts.command.clone());
        process.run_id = run_id();
        (process.start_ns, process.start_unix_ns) = (time::now_ns(), time::unix_ns());
    })
}

/// 0 if the parent is in another pid namespace.
pub(crate) fn parent_pid() -> u32 {
    std::os::unix::process::parent_id()
}

fn auxiliary(key: libc::c_ulong) -> usize {
    // SAFETY: `getauxval` has no preconditions.
    unsafe { libc::getauxval(key) as usize }
}

/// Only a forked child's one thread changes it once it is known, so it is relaxed.
static RUN_ID: AtomicU64 = AtomicU64::new(0);

/// With the pid, it tells this run of a program from others. It is the same for every runtime in the process.
pub(crate) fn run_id() -> u64 {
    if RUN_ID.load(Relaxed) == 0 {
        // SAFETY: the kernel gives each new program the address of 16 random bytes, which stay on its stack.
        let random = unsafe { (auxiliary(libc::AT_RANDOM) as *const [u8; 16]).as_ref() };
        RUN_ID.store(run_id_of(random.unwrap_or(&[0; _])), Relaxed);
    }
    RUN_ID.load(Relaxed)
}

/// The run id of the program that was given these random bytes.
pub fn run_id_of(random: &[u8; 16]) -> u64 {
    // The C library takes its secrets from those bytes. Folded, they give none of them away.
    u64::from(random.as_chunks().0.iter().fold(0, |folded, &word| folded ^ u32::from_ne_bytes(word))) << 32
        | 1
}

/// In a forked child that is the first of a pid namespace, and so has a pid that its siblings may have too.
pub(crate) fn set_apart(fork_number: u64) {
    RUN_ID.store(run_id().wrapping_add(fork_number).wrapping_mul(0x9e37_79b9_7f4a_7c15), Relaxed);
}

/// The path that this program was started by.
pub(crate) fn started_as() -> &'static [u8] {
    let path = auxiliary(libc::AT_EXECFN) as *const libc::c_char;
    // SAFETY: it is a C string at the top of the first stack, which is never unmapped.
    if path.is_null() { &[] } else { unsafe { CStr::from_ptr(path) }.to_bytes() }
}

/// An environment variable, unless the program has more privileges than whoever set it. Nor is it meant for a
/// library that `record --pid` has loaded.
pub(crate) fn trusted_variable(name: &str) -> Option<OsString> {
    std::env::var_os(name).filter(|_| auxiliary(libc::AT_SECURE) == 0 && !super::loader::is_guest())
}

/// This process's id in the pid namespace that `/proc` shows.
pub(crate) fn pid_in_proc() -> Option<u32> {
    fs::read_link("/proc/self").ok()?.to_str()?.parse().ok()
}

/// Opens anew the file that another process has open, if it is the expected one. In another pid namespace
/// the path may lead to anything, and even opening that could disturb it.
pub fn open_file_of(pid: u32, descriptor: i32, inode: u64) -> Option<File> {
    let path = path_of_file(pid, descriptor);
    is_pool_file(&path, inode).then(|| File::options().read(true).write(true).open(path).ok())?
}

pub(crate) fn path_of_file(pid: u32, descriptor: i32) -> PathBuf {
    format!("/proc/{pid}/fd/{descriptor}").into()
}

/// For a short path it allocates nothing. It does not go by the count of links, which gVisor gives as 1.
pub(crate) fn is_pool_file(path: &Path, inode: u64) -> bool {
    fs::metadata(path)
        .is_ok_and(|file| file.is_file() && file.ino() == inode && file.len() >= super::pool::LEAST_BYTES)
}

/// How many seccomp filters this process has; at least one if it has any.
pub fn seccomp_filters() -> u32 {
    let counted = status_field("self", "Seccomp_filters").ok().flatten().and_then(|count| count.parse().ok());
    // SAFETY: it only asks.
    counted.unwrap_or_else(|| (unsafe { libc::prctl(libc::PR_GET_SECCOMP) } > 0).into())
}

/// The value of one line of `/proc/PROCESS/status`, if it has that line.
pub fn status_field(process: impl std::fmt::Display, name: &str) -> std::io::Result<Option<String>> {
    let status = fs::read(format!("/proc/{process}/status"))?;
    let value = |line: &str| Some(line.strip_prefix(name)?.strip_prefix(':')?.trim().to_owned());
    Ok(String::from_utf8_lossy(&status).lines().find_map(value))
}

/// The content of `/proc/PROCESS/stat`.
pub struct Stat(String);

impl Stat {
    /// Reads it.
    pub fn read(process: impl std::fmt::Display) -> std::io::Result<Self> {
        Ok(Self(String::from_utf8_lossy(&fs::read(format!("/proc/{process}/stat"))?).into_owned()))
    }

    /// A field after the name, counting from 1 as the manual does.
    pub fn field(&self, number: usize) -> Option<&str> {
        self.0.rsplit_once(") ")?.1.split_whitespace().nth(number.checked_sub(3)?)
    }
}

/// The memory that a process has resident, without files and shared memory.
pub(crate) fn resident_bytes(pid: u32) -> Option<u64> {
    let kibibytes = status_field(pid, "RssAnon").ok()??;
    Some(kibibytes.split_whitespace().next()?.parse::<u64>().ok()? << 10)
}

/// The same for every program that this process runs, and for no other process.
pub(crate) fn identity() -> u64 {
    let started = Stat::read("self").ok().and_then(|stat| stat.field(22)?.parse::<u64>().ok());
    started.unwrap_or(0) << 24 ^ u64::from(std::process::id())
}
