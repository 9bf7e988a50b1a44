//! What probes call: the quick paths of an enter and a leave.
//!
//! They do what `hook_enter` and `hook_leave` do, in assembly, since they must keep every register. They
//! keep theirs in the red zone, and call nothing. The processor's order of stores makes that of the ring's
//! head a release. An enter gets its meter in `rax`, whose own value lies just under the return address.

use std::arch::naked_asm;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize};

use ringtrace::unstable::probe::layout::*;
use ringtrace::unstable::probe::{Manner, command_versions, uses_counter};

use super::slow::{self, RECORDER, enter_slowly, leave_slowly};

// Relaxed: `prepare` sets these three before there is any stub.
static USES_COUNTER: AtomicBool = AtomicBool::new(false);
/// With `--port`, the versions of the commands that have been given and obeyed.
static GIVEN: AtomicPtr<AtomicU64> = AtomicPtr::new(std::ptr::null_mut());
static OBEYED: AtomicPtr<AtomicU64> = AtomicPtr::new(std::ptr::null_mut());
/// The routine for an enter while there is no new command. Relaxed, as the switches are.
static UNSTEERED: AtomicUsize = AtomicUsize::new(0);

pub(super) fn prepare() {
    USES_COUNTER.store(uses_counter(), Relaxed);
    for (place, version) in [&GIVEN, &OBEYED].into_iter().zip(command_versions().into_iter().flatten()) {
        place.store(std::ptr::from_ref(version).cast_mut(), Relaxed);
    }
}

pub(super) fn recorder_offset() -> isize {
    RECORDER.load(Relaxed)
}

/// The routines that an image's probes call, which lie too far away for a jump. Relaxed, as the switches are.
#[repr(C)]
pub(super) struct Links {
    pub(super) enter: AtomicUsize,
    /// For a function that needs more than the quick path does.
    pub(super) enter_slowly: AtomicUsize,
    pub(super) leave: AtomicUsize,
    pub(super) leave_and_return: AtomicUsize,
    /// For the functions of an allocator.
    pub(super) divert: AtomicUsize,
}

impl Links {
    pub(super) fn set(&self, manner: Manner) {
        let address = |routine: unsafe extern "C" fn()| routine as usize;
        let is_steered = !GIVEN.load(Relaxed).is_null() && command_versions().is_some();
        let enter = address(match manner {
            Manner::Off => enter_nothing,
            Manner::Timed => enter_timed,
            Manner::Untimed => enter_untimed,
            Manner::Adaptive => enter_adaptive,
            Manner::Slowly => enter_if_seen,
        });
        self.divert.store(address(crate::malloc::linked::divert), Relaxed);
        UNSTEERED.store(enter, Relaxed);
        self.enter.store(if is_steered { address(enter_steered) } else { enter }, Relaxed);
        let is_off = manner == Manner::Off && !is_steered;
        self.enter_slowly.store(address(if is_off { enter_nothing } else { enter_if_seen }), Relaxed);
        let is_untimed = manner == Manner::Untimed;
        self.leave.store(address(if is_untimed { leave_untimed } else { leave }), Relaxed);
        let returning = if is_untimed { leave_untimed_and_return } else { leave_and_return };
        self.leave_and_return.store(address(returning), Relaxed);
    }
}

/// Saves registers, and leaves the recorder's offset in the thread's storage in `rcx`.
macro_rules! begin {
    () => {
        "mov [rsp - 16], rcx
        mov [rsp - 24], rdx
        mov [rsp - 32], rsi
        mov [rsp - 40], rdi
        mov rcx, [rip + {recorder}]"
    };
}

/// Restores all but `rax`.
macro_rules! restore {
    () => {
        "mov rcx, [rsp - 16]
        mov rdx, [rsp - 24]
        mov rsi, [rsp - 32]
        mov rdi, [rsp - 40]"
    };
}

/// Turns the index of a frame in `rdi` into its address.
macro_rules! frame_address {
    () => {
        "imul rdi, rdi, {frame_bytes}
        add rdi, fs:[rcx + {frames}]"
    };
}

macro_rules! read_counter {
    () => {
        "rdtsc
        shl rdx, 32
        or rax, rdx"
    };
}

/// Publishes the ring up to the position in `rsi`.
macro_rules! publish {
    () => {
        "mov fs:[rcx + {position}], rsi
        mov rax, fs:[rcx + {head}]
        mov [rax], rsi"
    };
}

macro_rules! enter_routine {
    ($name:ident, $timing:expr, $tag:expr) => {
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
            naked_asm!(
                ".cfi_startproc",
                begin!(),
                "cmp byte ptr fs:[rcx + {activity}], 0",
                "jne 3f",
                "mov byte ptr fs:[rcx + {activity}], {in_probe}",
                ".if {timing} == {adaptive}",
                // The method is counted, and this thread lacks its cell.
                "cmp qword ptr [rax + {shortcut}], -1",
                "jne 2f",
                ".endif",
                // At or above the ceiling, calls have ended unseen.
                "lea rdx, [rsp + 8]",
                "mov rsi, fs:[rcx + {ceiling}]",
                "cmp rdx, rsi",
                "jae 2f",
                "mov rdi, fs:[rcx + {depth}]",
                "cmp rdi, fs:[rcx + {capacity}]",
                "je 2f",
                frame_address!(),
                "mov [rdi + {frame_stack_pointer}], rdx",
                "mov [rdi + {frame_outer_ceiling}], rsi",
                "mov rsi, fs:[rcx + {position}]",
                "add rsi, {words}",
                "cmp rsi, fs:[rcx + {limit}]",
                "ja 2f",
                "mov fs:[rcx + {ceiling}], rdx",
                "mov word ptr [rdi + {frame_timing}], {timing}",
                ".if {timing} == {adaptive}",
                "mov [rdi + {frame_meter}], rax",
                ".endif",
                "mov rax, [rax + {key}]",
                "mov [rdi + {frame_key}], rax",
                "bts rax, {tag_bit}",
                "mov rdx, fs:[rcx + {origin}]",
                "mov [rdx + 8 * rsi - 8 * {words}], rax",
                ".if {words} == 2",
                read_counter!(),
                "mov rdx, fs:[rcx + {origin}]",
                "mov [rdx + 8 * rsi - 8], rax",
                ".endif",
                ".if {timing} == {adaptive}",
                "mov [rdi + {frame_start}], rax",
                ".endif",
                "inc qword ptr fs:[rcx + {depth}]",
                publish!(),
                "mov byte ptr fs:[rcx + {activity}], 0",
                restore!(),
                "mov rax, [rsp - 8]",
                "ret",
                "2:",
                "mov byte ptr fs:[rcx + {activity}], 0",
                "3:",
                restore!(),
                "jmp {otherwise}",
                ".cfi_endproc",
                timing = const $timing,
                tag_bit = const { assert!($tag.is_power_of_two()); $tag.ilog2() },
                words = const if $timing == UNTIMED { 1 } else { 2 },
                adaptive = const ADAPTIVE,
                in_probe = const IN_PROBE,
                recorder = sym RECORDER,
                otherwise = sym enter_if_seen,
                activity = const ACTIVITY,
                ceiling = const CEILING,
                frames = const FRAMES[0],
                depth = const FRAMES[1],
                capacity = const FRAMES[2],
                position = const RING[0],
                limit = const RING[1],
                origin = const RING[2],
                head = const RING[3],
                frame_bytes = const FRAME_BYTES,
                frame_key = const FRAME_KEY,
                frame_stack_pointer = const FRAME_STACK_POINTER,
                frame_outer_ceiling = const FRAME_OUTER_CEILING,
                frame_meter = const FRAME_METER,
                frame_start = const FRAME_START,
                frame_timing = const FRAME_TIMING,
                shortcut = const METER_SHORTCUT,
                key = const METER_KEY,
            )
        }
    };
}

enter_routine!(enter_timed, TIMED, TIMED_ENTER);
enter_routine!(enter_untimed, UNTIMED, UNTIMED_ENTER);
enter_routine!(enter_adaptive, ADAPTIVE, TIMED_ENTER);

#[unsafe(naked)]
unsafe extern "C" fn enter_nothing() {
    naked_asm!(".cfi_startproc", "mov rax, [rsp - 8]", "ret", ".cfi_endproc")
}

/// Takes the slow path, unless the call is the tracer's own.
#[unsafe(naked)]
unsafe extern "C" fn enter_if_seen() {
    naked_asm!(
        ".cfi_startproc",
        "mov [rsp - 16], rcx",
        "mov rcx, [rip + {recorder}]",
        "movzx ecx, byte ptr fs:[rcx + {activity}]",
        "cmp ecx, {untraced}",
        "je 2f",
        // A hook calls the system's libraries. Any other call inside one comes from a signal handler.
        "cmp ecx, {in_hook}",
        "jne 3f",
        "test dword ptr [rax + {tag}], {of_system}",
        "jz 3f",
        "2:",
        "mov rcx, [rsp - 16]",
        "jmp {nothing}",
        "3:",
        "mov rcx, [rsp - 16]",
        "jmp {slowly}",
        ".cfi_endproc",
        recorder = sym RECORDER,
        nothing = sym enter_nothing,
        slowly = sym enter_slowly,
        activity = const ACTIVITY,
        untraced = const UNTRACED,
        in_hook = const IN_HOOK,
        tag = const METER_TAG,
        of_system = const slow::OF_SYSTEM,
    )
}

/// The slow path obeys a new command.
#[unsafe(naked)]
unsafe extern "C" fn enter_steered() {
    naked_asm!(
        ".cfi_startproc",
        "mov [rsp - 16], rcx",
        "mov [rsp - 24], rdx",
        "mov rcx, [rip + {given}]",
        "mov rdx, [rip + {obeyed}]",
        "mov rcx, [rcx]",
        "cmp rcx, [rdx]",
        "mov rcx, [rsp - 16]",
        "mov rdx, [rsp - 24]",
        "jne {otherwise}",
        "jmp [rip + {unsteered}]",
        ".cfi_endproc",
        given = sym GIVEN,
        obeyed = sym OBEYED,
        unsteered = sym UNSTEERED,
        otherwise = sym enter_if_seen,
    )
}

/// `$above` is how far above the routine's own return address the function's lies. A call whose timing is
/// neither `$usual` nor adaptive takes the slow path.
macro_rules! leave_routine {
    ($name:ident, $above:literal, $usual:expr) => {
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
            naked_asm!(
                ".cfi_startproc",
                "mov [rsp - 8], rax",
                begin!(),
                "cmp byte ptr fs:[rcx + {activity}], 0",
                "jne 3f",
                "mov byte ptr fs:[rcx + {activity}], {in_probe}",
                "mov rdi, fs:[rcx + {depth}]",
                "sub rdi, 1",
                "jb 6f",
                frame_address!(),
                "lea rax, [rsp + {above}]",
                "cmp rax, [rdi + {frame_stack_pointer}]",
                "jne 6f",
                "mov rsi, fs:[rcx + {position}]",
                "cmp rsi, fs:[rcx + {limit}]",
                "jae 6f",
                "cmp byte ptr [rdi + {frame_timing}], {usual}",
                "jne 4f",
                ".if {usual} == {untimed}",
                "movabs rax, {untimed_leave}",
                ".else",
                read_counter!(),
                ".endif",
                // Writes the word in `rax`, and takes the frame off.
                "2:",
                "mov rdx, fs:[rcx + {origin}]",
                "mov [rdx + 8 * rsi], rax",
                "inc rsi",
                publish!(),
                "mov rax, [rdi + {frame_outer_ceiling}]",
                "mov fs:[rcx + {ceiling}], rax",
                "dec qword ptr fs:[rcx + {depth}]",
                "mov byte ptr fs:[rcx + {activity}], 0",
                "3:",
                restore!(),
                "mov rax, [rsp - 8]",
                "ret",
                "4:",
                "cmp byte ptr [rdi + {frame_timing}], {adaptive}",
                "jne 6f",
                "cmp byte ptr [rip + {uses_counter}], 0",
                "je 6f",
                // The last call of a window is left to the slow path, which gives the verdict.
                "mov rdx, [rdi + {frame_meter}]",
                "cmp dword ptr [rdx + {calls_left}], 1",
                "jle 6f",
                "dec dword ptr [rdx + {calls_left}]",
                read_counter!(),
                "mov rdx, [rdi + {frame_meter}]",
                "mov rsi, rax",
                "sub rsi, [rdi + {frame_start}]",
                "jb 5f",
                "add [rdx + {ticks}], rsi",
                "5:",
                "mov rsi, fs:[rcx + {position}]",
                "jmp 2b",
                "6:",
                "mov byte ptr fs:[rcx + {activity}], 0",
                restore!(),
                "mov eax, {above}",
                "jmp {slowly}",
                ".cfi_endproc",
                above = const $above,
                usual = const $usual,
                untimed = const UNTIMED,
                adaptive = const ADAPTIVE,
                untimed_leave = const UNTIMED_LEAVE,
                in_probe = const IN_PROBE,
                recorder = sym RECORDER,
                uses_counter = sym USES_COUNTER,
                slowly = sym leave_slowly,
                activity = const ACTIVITY,
                ceiling = const CEILING,
                frames = const FRAMES[0],
                depth = const FRAMES[1],
                position = const RING[0],
                limit = const RING[1],
                origin = const RING[2],
                head = const RING[3],
                frame_bytes = const FRAME_BYTES,
                frame_stack_pointer = const FRAME_STACK_POINTER,
                frame_outer_ceiling = const FRAME_OUTER_CEILING,
                frame_meter = const FRAME_METER,
                frame_start = const FRAME_START,
                frame_timing = const FRAME_TIMING,
                ticks = const METER_TICKS,
                calls_left = const METER_CALLS_LEFT,
            )
        }
    };
}

leave_routine!(leave, 8, TIMED);
leave_routine!(leave_and_return, 0, TIMED);
leave_routine!(leave_untimed, 8, UNTIMED);
leave_routine!(leave_untimed_and_return, 0, UNTIMED);
