//! Reads a seccomp filter, to learn whether it would kill a process for what a runtime of ours does.

/// One instruction of a filter, as the kernel gives it.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
#[allow(missing_docs)]
pub struct Instruction {
    pub code: u16,
    pub if_true: u8,
    pub if_false: u8,
    pub value: u32,
}

macro_rules! calls {
    ($($name:ident)*) => { &[$((libc::$name as u32, stringify!($name)),)*] };
}

/// What loading the library, and a recording, may ask of the kernel.
const NEEDED: &[(u32, &str)] = calls! {
    SYS_mmap SYS_munmap SYS_mprotect SYS_mremap SYS_madvise SYS_brk SYS_openat SYS_close SYS_read SYS_pread64 SYS_lseek
    SYS_newfstatat SYS_fstat SYS_statx SYS_fcntl SYS_getcwd SYS_getdents64 SYS_uname SYS_prctl SYS_prlimit64 SYS_getrandom
    SYS_getpid SYS_getppid SYS_gettid SYS_futex SYS_sched_yield SYS_rt_sigprocmask SYS_rt_sigreturn SYS_rt_sigaction
    SYS_sigaltstack SYS_clock_gettime SYS_clock_getres SYS_clock_nanosleep SYS_getrusage SYS_socket SYS_connect
    SYS_setsockopt SYS_sendto SYS_sendmsg SYS_recvfrom SYS_recvmsg SYS_memfd_create SYS_restart_syscall
};
#[cfg(target_arch = "x86_64")]
const OLDER: &[(u32, &str)] = calls!(SYS_readlink);
#[cfg(not(target_arch = "x86_64"))]
const OLDER: &[(u32, &str)] = calls!(SYS_readlinkat);
/// What taking samples inside the process asks besides.
const FOR_SAMPLES: &[(u32, &str)] =
    calls!(SYS_timer_create SYS_timer_settime SYS_timer_delete SYS_clone SYS_wait4);

const AUDIT_ARCH_X86_64: u32 = 0xc000_003e;

/// A system call of ours that the filter may do worse to than fail.
pub fn harmful_call(filter: &[Instruction], takes_samples: bool) -> Option<&'static str> {
    let mut needed = NEEDED.iter().chain(OLDER).chain(FOR_SAMPLES.iter().filter(|_| takes_samples));
    needed.find(|(number, _)| may_harm(filter, *number))?.1.strip_prefix("SYS_")
}

/// Follows every way through the filter that some arguments could take. Jumps only go forwards, so one pass does.
fn may_harm(filter: &[Instruction], number: u32) -> bool {
    const LOAD: u16 = 0x20;
    const AND: u16 = 0x54;
    const JUMP: u16 = 0x05;
    const RETURN: u16 = 0x06;
    const RETURN_LOADED: u16 = 0x16;
    // For each instruction that can be reached, the accumulator there, if that is known.
    let mut reached: Vec<Option<Option<u32>>> = vec![None; filter.len() + 1];
    reached[0] = Some(None);
    for (index, &Instruction { code, if_true, if_false, value }) in filter.iter().enumerate() {
        let Some(known) = reached[index] else { continue };
        let (ways, known): ([Option<u32>; 2], _) = match code {
            RETURN | RETURN_LOADED => {
                let action = if code == RETURN { Some(value) } else { known }
                    .map(|it| it & libc::SECCOMP_RET_ACTION_FULL);
                match action {
                    Some(libc::SECCOMP_RET_ALLOW | libc::SECCOMP_RET_LOG | libc::SECCOMP_RET_ERRNO) => {
                        continue;
                    }
                    _ => return true,
                }
            }
            LOAD => (
                [Some(0), None],
                [(0, number), (4, AUDIT_ARCH_X86_64)].iter().find(|it| it.0 == value).map(|it| it.1),
            ),
            AND => ([Some(0), None], known.map(|known| known & value)),
            JUMP => ([Some(value), None], known),
            _ if code & 7 == JUMP => {
                let holds = known.and_then(|known| match code {
                    0x15 => Some(known == value),
                    0x25 => Some(known > value),
                    0x35 => Some(known >= value),
                    0x45 => Some(known & value != 0),
                    _ => None,
                });
                let way = |skip: u8, when: bool| (holds != Some(!when)).then_some(skip.into());
                ([way(if_true, true), way(if_false, false)], known)
            }
            _ => ([Some(0), None], None),
        };
        for skip in ways.into_iter().flatten() {
            let next = &mut reached[(index + 1 + skip as usize).min(filter.len())];
            *next = Some(known.filter(|_| next.is_none_or(|other| other == known)));
        }
    }
    reached[filter.len()].is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filter(rows: &[(u16, u8, u8, u32)]) -> Vec<Instruction> {
        rows.iter()
            .map(|&(code, if_true, if_false, value)| Instruction { code, if_true, if_false, value })
            .collect()
    }

    #[test]
    fn only_a_way_to_a_fatal_verdict_on_a_call_of_ours_counts() {
        let (kill, allow, fail) =
            (libc::SECCOMP_RET_KILL_PROCESS, libc::SECCOMP_RET_ALLOW, libc::SECCOMP_RET_ERRNO | 1);
        let against = |number: libc::c_long, verdict| {
            let of_arch = [(0x20, 0, 0, 4), (0x15, 1, 0, AUDIT_ARCH_X86_64), (6, 0, 0, kill)];
            let of_number = [(0x20, 0, 0, 0), (0x15, 0, 3, number as u32)];
            let of_argument = [(0x20, 0, 0, 32), (0x45, 0, 1, 4), (6, 0, 0, verdict), (6, 0, 0, allow)];
            filter(&[&of_arch[..], &of_number, &of_argument].concat())
        };
        assert_eq!(harmful_call(&against(libc::SYS_mprotect, kill), false), Some("mprotect"));
        assert_eq!(harmful_call(&against(libc::SYS_mprotect, fail), false), None);
        assert_eq!(harmful_call(&against(libc::SYS_reboot, kill), true), None);
        let timers = against(libc::SYS_timer_create, libc::SECCOMP_RET_TRAP);
        assert_eq!([false, true].map(|samples| harmful_call(&timers, samples)), [None, Some("timer_create")]);
        assert!(harmful_call(&[], false).is_some());
    }
}
