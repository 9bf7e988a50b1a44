//! Checks against the system's unwinder. Whole-program tests do the same for C and C++.

use std::ffi::{c_int, c_void};
use std::hint::black_box;

use super::*;
use crate::arch::Registers;
use crate::sys::loader;

unsafe extern "C" {
    fn _Unwind_Backtrace(
        visit: extern "C" fn(*mut c_void, *mut c_void) -> c_int,
        state: *mut c_void,
    ) -> c_int;
    fn _Unwind_GetIP(context: *mut c_void) -> usize;
}

/// The callers of the calling function, outermost first.
#[inline(never)]
fn system_callers() -> Vec<usize> {
    extern "C" fn visit(context: *mut c_void, frames: *mut c_void) -> c_int {
        // SAFETY: the unwinder passes its context, and the vector that it was given below.
        unsafe { (*frames.cast::<Vec<usize>>()).extend(_Unwind_GetIP(context).checked_sub(1)) };
        0
    }
    let mut frames = Vec::<usize>::new();
    // SAFETY: `visit` matches the state.
    unsafe { _Unwind_Backtrace(visit, (&raw mut frames).cast()) };
    frames.into_iter().skip(2).rev().collect()
}

struct Checker {
    unwinder: Unwinder,
    previous: Vec<usize>,
    random: u64,
    reused: usize,
    total: usize,
}

impl Checker {
    fn new() -> Self {
        Self { unwinder: Unwinder::new(), previous: Vec::new(), random: 1, reused: 0, total: 0 }
    }

    #[inline(never)]
    fn check(&mut self) {
        let here = Registers::here();
        let mut expected = system_callers();
        expected.push(here.ip);

        let unchanged = self.unwinder.unwind(here);
        assert_eq!(self.unwinder.frames_from(0).collect::<Vec<_>>(), expected);
        assert_eq!(expected[..unchanged], self.previous[..unchanged]);

        assert!(walk(here).map(|frame| frame.registers.ip).eq(expected.iter().rev().copied()));

        self.reused += unchanged;
        self.total += expected.len();
        self.previous = expected;
    }

    /// Goes down a random path of functions, some with frames of equal size.
    #[inline(always)]
    fn descend(&mut self, depth: u32) {
        for _ in 0..2 {
            self.random = self.random.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            let paths = [plain::<1>, plain::<2>, plain::<3>, large, aligned];
            match depth {
                0 => self.check(),
                _ => paths[(self.random >> 33) as usize % paths.len()](self, depth - 1),
            }
        }
    }
}

#[inline(never)]
fn plain<const WHICH: u8>(checker: &mut Checker, depth: u32) {
    checker.descend(depth);
    black_box(WHICH);
}

#[inline(never)]
fn large(checker: &mut Checker, depth: u32) {
    let room = std::mem::MaybeUninit::<[u8; 20_000]>::uninit();
    black_box(&room);
    checker.descend(depth);
    black_box(&room);
}

/// Needs a frame pointer.
#[inline(never)]
fn aligned(checker: &mut Checker, depth: u32) {
    #[repr(align(256))]
    struct Aligned(#[expect(dead_code)] u8);
    let value = Aligned(0);
    black_box(&value);
    checker.descend(depth);
    black_box(&value);
}

#[test]
fn agrees_with_the_system_while_reusing_most_frames() {
    let mut checker = Checker::new();
    checker.descend(10);
    assert!(checker.reused > checker.total / 2, "{} of {}", checker.reused, checker.total);
}

#[test]
fn nothing_is_reused_after_an_unload() {
    let mut checker = Checker::new();
    for _ in 0..2 {
        known::RULES.forget(|_| true);
        checker.check();
    }
    assert_eq!(checker.reused, 0);
}

#[test]
fn wild_registers_end_the_walk_and_keep_errno() {
    // SAFETY: it maps a new page, which is never touched.
    let forbidden = unsafe {
        libc::mmap(
            std::ptr::null_mut(),
            1 << 20,
            libc::PROT_NONE,
            libc::MAP_PRIVATE | libc::MAP_ANONYMOUS,
            -1,
            0,
        )
    };
    let here @ Registers { ip, .. } = Registers::here();
    for wild in [0, 8, 4099, forbidden.addr() + 4096, 1 << 60, usize::MAX - 7] {
        // SAFETY: it is this thread's `errno`.
        unsafe { *libc::__errno_location() = libc::EDOM };
        assert_eq!(walk(Registers::new(ip, wild, wild)).count(), 1);
        assert_eq!(std::io::Error::last_os_error().raw_os_error(), Some(libc::EDOM));
        assert!(walk(Registers::new(wild, here.sp, here.bp)).count() <= 1);
    }
}

#[test]
fn a_stub_is_unwound_as_the_place_that_it_stands_for() {
    const FAR_AWAY: usize = 1 << 56;
    map_stubs(|address| (address >> 56 == 1).then(|| (address - FAR_AWAY, true)));
    let here = Registers::here();
    let (mut expected, in_stub) = (system_callers(), Registers::new(here.ip + FAR_AWAY, here.sp, here.bp));
    expected.push(here.ip);
    assert!(walk(in_stub).map(|frame| frame.registers.ip).eq(expected.iter().rev().copied()));
    assert!(walk(in_stub).enumerate().all(|(index, frame)| frame.is_probe == (index == 0)));
    let mut unwinder = Unwinder::new();
    unwinder.unwind(in_stub);
    assert!(unwinder.frames_from(0).eq(expected));
}

#[test]
fn every_way_of_finding_an_image_gives_the_same_tables() {
    for address in [Registers::here().ip, (libc::qsort as *const ()).addr()] {
        let found = loader::find_image(address, loader::Context::Ordinary).unwrap();
        let searched = loader::search_images(address).unwrap();
        assert_eq!(found.eh_frame_hdr, searched.eh_frame_hdr);
        // SAFETY: neither image is ever unloaded.
        let read = unsafe { loader::LoadedImage::read(searched.range.clone()) }.unwrap();
        assert_eq!(read.eh_frame_hdr, searched.eh_frame_hdr);
        assert!(found.is_permanent() && searched.is_permanent());
        assert!(tables::find_rule(&searched, address).is_some());
    }
}

#[test]
#[cfg(target_arch = "aarch64")]
fn an_entry_of_the_linkage_table_leads_to_its_caller() {
    #[unsafe(naked)]
    unsafe extern "C" fn like_an_entry() {
        std::arch::naked_asm!("adrp x16, .", "ldr x17, [x16]", "add x16, x16, #0", "br x17")
    }
    let here = Registers::here();
    let interrupted =
        Registers::new(like_an_entry as *const () as usize + 4, here.sp, here.bp).with_link(here.ip + 1);
    assert!(walk(interrupted).skip(1).map(|it| it.registers.ip).eq(walk(here).map(|it| it.registers.ip)));
}
