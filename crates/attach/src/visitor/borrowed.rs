//! Has a stopped thread call functions, on a stack of ours, and gives it back as it was.
//!
//! Each call returns into the C library's way out of a signal handler, with a signal frame that holds the thread's own
//! registers. We stop it just before that. So if we are killed in the middle of a call, the thread restores itself.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, bail, ensure};
use libc::{c_long, user_regs_struct};

use super::ptrace::{SYSCALL_BYTES, Stop, Thread};
use super::sleeper::{bit_of, ignored_signals};

/// `mov rax, 15; syscall`.
pub(super) const WAY_OUT: &[u8] = &[0x48, 0xc7, 0xc0, 15, 0, 0, 0, 0x0f, 0x05];
/// Where the `syscall` is in that.
const SYSCALL_AT: u64 = WAY_OUT.len() as u64 - SYSCALL_BYTES;
/// From the lowest address: the stack, the signal frame, the vector registers, and room for arguments.
const STACK_BYTES: u64 = 4 << 20;
const VECTORS_AT: u64 = STACK_BYTES + 1024;
const DATA_AT: u64 = STACK_BYTES + (8 << 10);
const DATA_BYTES: u64 = 4 << 20;
/// The registers from x87 to PKRU, which is all that a signal frame has unless the program has asked for more.
const USUAL_VECTORS: (usize, u64) = (2696, 0x2ff);
/// A call that waits this long, for a lock that some other thread holds, is left to finish by itself.
const PATIENCE: Duration = Duration::from_secs(20);
/// These come from a fault in the call. Blocked, they would end the process.
const FAULTS: [i32; 6] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGTRAP, libc::SIGSYS];

/// The words of the kernel's signal frame on x86-64.
pub(super) mod frame {
    pub const STACK_FLAGS: usize = 4;
    pub const REGISTERS: usize = 6;
    pub const STACK_POINTER: usize = 21;
    pub const NEXT_INSTRUCTION: usize = 22;
    pub const SEGMENTS: usize = 24;
    pub const VECTORS: usize = 29;
    pub const MASK: usize = 38;
    /// What every 64-bit thread has in its segment registers.
    pub const USUAL_SEGMENTS: u64 = 0x2b << 48 | 0x33;
}

pub(super) struct Borrowed<'a> {
    /// Its `registers` are those that it gets back.
    pub(super) thread: &'a mut Thread,
    memory: &'a File,
    way_out: u64,
    vectors: Vec<u8>,
    mask: u64,
    /// Our mapping in the process; 0 until there is one.
    area: u64,
    /// Cleared once the thread is gone, or has been left to finish a call.
    is_ours: bool,
    /// Signals that look like faults, but which somebody has sent. The thread gets them once it is given back.
    held_signals: Vec<i32>,
}

impl<'a> Borrowed<'a> {
    /// `way_out` is the address of [`WAY_OUT`] in the process.
    pub(super) fn new(thread: &'a mut Thread, memory: &'a File, way_out: u64) -> anyhow::Result<Self> {
        let (vectors, mask) = (thread.read_vectors()?, thread.read_mask()?);
        thread.abort_restartable_sequence(memory);
        let let_through =
            FAULTS.iter().fold(ignored_signals(thread.id) & !mask, |set, &signal| set | bit_of(signal));
        let mut this =
            Self { thread, memory, way_out, vectors, mask, area: 0, is_ours: true, held_signals: Vec::new() };
        // The program's handlers must find its own stack, and its own system call to interrupt. An ignored signal that
        // was blocked would wake another thread.
        this.thread.write_mask(!let_through)?;
        let (access, kind) = (
            libc::PROT_READ | libc::PROT_WRITE,
            libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE,
        );
        let arguments = [0, DATA_AT + DATA_BYTES, access as u64, kind as u64, u64::MAX, 0];
        this.area = this.system_call(libc::SYS_mmap, &arguments).context("it has no memory to spare")?;
        this.write_frame()?;
        this.thread.write_registers(&this.parked())?;
        Ok(this)
    }

    /// Where a call's return address is, which begins the signal frame.
    fn frame(&self) -> u64 {
        self.area + STACK_BYTES + 8
    }

    /// The address of room for arguments.
    pub(super) fn data(&self) -> u64 {
        self.area + DATA_AT
    }

    pub(super) fn write(&self, address: u64, bytes: &[u8]) -> io::Result<()> {
        self.memory.write_all_at(bytes, address)
    }

    /// Writes the frame anew, from the registers that the thread is to get back.
    pub(super) fn write_frame(&self) -> io::Result<()> {
        let (own, mut words) = (&self.thread.registers, [0u64; frame::MASK + 1]);
        // The kernel does not restart a system call from a frame, so the frame itself leads back into it.
        let rax = if self.thread.will_restart() { own.orig_rax } else { own.rax };
        let registers = [
            own.r8,
            own.r9,
            own.r10,
            own.r11,
            own.r12,
            own.r13,
            own.r14,
            own.r15,
            own.rdi,
            own.rsi,
            own.rbp,
            own.rbx,
            own.rdx,
            rax,
            own.rcx,
            own.rsp,
            self.thread.place(),
            own.eflags,
            frame::USUAL_SEGMENTS,
        ];
        words[frame::REGISTERS..][..registers.len()].copy_from_slice(&registers);
        // Flags that are not valid leave the thread's alternate stack as it is.
        (words[frame::STACK_FLAGS], words[frame::VECTORS], words[frame::MASK]) =
            (0xff, self.area + VECTORS_AT, self.mask);
        self.write(self.frame(), words.map(u64::to_ne_bytes).as_flattened())?;
        self.write(self.area + VECTORS_AT, &as_in_frame(&self.vectors))
    }

    /// Registers with which the thread would restore itself.
    fn parked(&self) -> user_regs_struct {
        const DIRECTION_FLAG: u64 = 1 << 10;
        let (own, eflags) = (self.thread.registers, self.thread.registers.eflags & !DIRECTION_FLAG);
        user_regs_struct { rip: self.way_out, rsp: self.frame() + 8, orig_rax: u64::MAX, eflags, ..own }
    }

    /// Lets it run to its next way into or out of a system call.
    fn advance(&mut self, deadline: Instant) -> anyhow::Result<user_regs_struct> {
        let mut signal = 0;
        loop {
            self.thread.go_to_system_call(std::mem::take(&mut signal))?;
            match self.thread.wait(deadline) {
                Some(Stop::AtSystemCall) => return Ok(self.thread.read_registers()?),
                Some(Stop::Interrupted) => {}
                Some(Stop::Signal(sent)) if FAULTS.contains(&sent) && self.thread.was_signal_sent() => {
                    self.held_signals.push(sent)
                }
                Some(Stop::Signal(fault)) if FAULTS.contains(&fault) => {
                    bail!("a call into it failed with signal {fault}")
                }
                Some(Stop::Signal(other)) => signal = other,
                Some(Stop::Gone) => {
                    self.is_ours = false;
                    bail!("it has ended");
                }
                None => {
                    self.is_ours = false;
                    // Whoever holds the lock may be waiting for this thread to take a signal.
                    self.thread.interrupt()?;
                    self.thread.wait(Instant::now() + PATIENCE);
                    self.thread.write_mask(self.mask)?;
                    bail!("a call into it waits for a lock that one of its threads holds");
                }
            }
        }
    }

    pub(super) fn system_call(&mut self, number: c_long, arguments: &[u64]) -> anyhow::Result<u64> {
        ensure!(self.is_ours, "the thread is no longer ours");
        let [rdi, rsi, rdx, r10, r8, r9] =
            std::array::from_fn(|index| arguments.get(index).copied().unwrap_or(0));
        let (rip, rax, deadline) = (self.way_out + SYSCALL_AT, number as u64, Instant::now() + PATIENCE);
        self.thread.write_registers(&user_regs_struct {
            rip,
            rax,
            rdi,
            rsi,
            rdx,
            r10,
            r8,
            r9,
            ..self.parked()
        })?;
        let entered = self.advance(deadline)?;
        self.thread.write_registers(&user_regs_struct { rip: self.way_out, ..entered })?;
        match self.advance(deadline)?.rax as i64 {
            error @ -4095..0 => Err(anyhow!(io::Error::from_raw_os_error(-error as i32))),
            result => Ok(result as u64),
        }
    }

    /// Calls a function with up to two arguments.
    pub(super) fn call(&mut self, function: u64, arguments: [u64; 2]) -> anyhow::Result<()> {
        self.run(function, arguments, self.way_out).map(drop)
    }

    /// Gives the result of a function that has no arguments. The thread could not restore itself from this, so it is only
    /// for those that are over in a moment.
    pub(super) fn ask(&mut self, function: u64) -> anyhow::Result<u64> {
        self.run(function, [0; 2], self.way_out + SYSCALL_AT)
    }

    /// Gives what was in `rax` at the system call that the function returns to.
    fn run(&mut self, rip: u64, [rdi, rsi]: [u64; 2], return_address: u64) -> anyhow::Result<u64> {
        ensure!(self.is_ours, "the thread is no longer ours");
        self.write(self.frame(), &return_address.to_ne_bytes())?;
        self.thread.write_registers(&user_regs_struct {
            rip,
            rdi,
            rsi,
            rax: 0,
            rsp: self.frame(),
            ..self.parked()
        })?;
        let deadline = Instant::now() + PATIENCE;
        loop {
            let stopped = self.advance(deadline)?;
            if (stopped.rip, stopped.rsp) == (self.way_out + WAY_OUT.len() as u64, self.frame() + 8) {
                // A call that does nothing takes its place. A sandbox might kill for a number that is none.
                self.thread.write_registers(&user_regs_struct {
                    orig_rax: libc::SYS_getpid as u64,
                    ..self.parked()
                })?;
                return self.advance(deadline).map(|_| stopped.orig_rax);
            }
        }
    }

    fn give_back(&mut self) -> anyhow::Result<()> {
        if self.area != 0 {
            self.system_call(libc::SYS_munmap, &[self.area, DATA_AT + DATA_BYTES])?;
        }
        self.thread.write_registers(&self.thread.registers)?;
        self.thread.write_vectors(&self.vectors)?;
        self.thread.write_mask(self.mask)?;
        // The kernel restarts a system call only on its way out of such a stop as the first was.
        self.thread.interrupt().and_then(|()| self.thread.go_on(0))?;
        self.thread.await_stop(Instant::now() + PATIENCE);
        self.held_signals.iter().for_each(|&signal| self.thread.send(signal));
        Ok(())
    }
}

impl Drop for Borrowed<'_> {
    fn drop(&mut self) {
        if self.is_ours {
            // It fails only if the thread has been killed.
            _ = self.give_back();
        }
    }
}

/// The vector registers with the marks by which the kernel knows them in a signal frame.
fn as_in_frame(vectors: &[u8]) -> Vec<u8> {
    const SOFTWARE_BYTES: usize = 464;
    const HEADER: usize = 512;
    const MARKS: [u32; 2] = [0x4650_5853, 0x4650_5845];
    let mut state = vectors[..vectors.len().min(USUAL_VECTORS.0)].to_vec();
    let Some(in_use) =
        state.get(HEADER..).and_then(<[u8]>::first_chunk).map(|&bits| u64::from_ne_bytes(bits))
    else {
        return state;
    };
    let size = state.len() as u32;
    let description = [MARKS[0], size + 4, USUAL_VECTORS.1 as u32, 0, size].map(u32::to_ne_bytes);
    state[SOFTWARE_BYTES..][..size_of_val(&description)].copy_from_slice(description.as_flattened());
    state[HEADER..][..8].copy_from_slice(&(in_use & USUAL_VECTORS.1).to_ne_bytes());
    state.extend(MARKS[1].to_ne_bytes());
    state
}
