//! The code that a stub runs at an entry or an exit. It keeps every register but the flags.
//!
//! It counts a call by itself where it can, and otherwise calls a routine through the image's `Links`.

use std::mem::offset_of;

use ringtrace::unstable::probe::{Meter, command_versions, layout};
use ringtrace_patch::{Code, Coverage, Function, Probes};

use super::diversion::Diversions;
use super::routines::{Links, recorder_offset};

const SAVE_RAX: &[u8] = &[0x48, 0x89, 0x44, 0x24, 0xf0]; // mov [rsp - 16], rax
const RESTORE_RAX: &[u8] = &[0x48, 0x8b, 0x44, 0x24, 0xf0]; // mov rax, [rsp - 16]
const INCREMENT: &[u8] = &[0x48, 0xff, 0x00]; // inc qword ptr [rax]
const KEEP_RAX: &[u8] = &[0x48, 0x89, 0x44, 0x24, 0xe8]; // mov [rsp - 24], rax
const COMPARE_KEPT: &[u8] = &[0x48, 0x3b, 0x44, 0x24, 0xe8]; // cmp rax, [rsp - 24]
/// It takes a whole address.
const LOAD_RAX_FAR: &[u8] = &[0x48, 0xa1];
const RETURN: &[u8] = &[0xc3];
const TRAP: &[u8] = &[0xcc];
// These take an address relative to their end.
const ADDRESS_TO_RAX: &[u8] = &[0x48, 0x8d, 0x05];
const LOAD_RAX: &[u8] = &[0x48, 0x8b, 0x05];
const CALL_THROUGH: &[u8] = &[0xff, 0x15];
const JUMP_THROUGH: &[u8] = &[0xff, 0x25];
// These take an offset in the thread's storage.
const COMPARE_RAX: &[u8] = &[0x64, 0x48, 0x3b, 0x04, 0x25];
const COMPARE_RSP: &[u8] = &[0x64, 0x48, 0x3b, 0x24, 0x25];
const ADD_TO_RAX: &[u8] = &[0x64, 0x48, 0x03, 0x04, 0x25];
// These take one byte of distance.
const JUMP: u8 = 0xeb;
const JUMP_IF_BELOW: u8 = 0x72;
const JUMP_UNLESS_BELOW: u8 = 0x73;
const JUMP_UNLESS_EQUAL: u8 = 0x75;

const THROUGH_BYTES: u8 = 6;
const DIVERSION_BYTES: u8 = THROUGH_BYTES + 4;
/// The two parts of an enter that counts: the call of the routine, and then the counting.
const DETOUR_BYTES: u8 = 16;
const COUNTING_BYTES: u8 = 40;
/// What the counting takes besides, to look for a new command.
const STEERING_BYTES: u8 = 32;

pub(super) struct ImageProbes<'a> {
    pub(super) functions: &'a [Function],
    /// The addresses of the image's links, and of its meters: one for each function.
    pub(super) links: usize,
    pub(super) meters: usize,
    /// Whether most calls will only be counted.
    pub(super) is_adaptive: bool,
    /// For each function, whether its calls are recorded. A diverted one has a stub even if not.
    pub(super) traced: &'a [bool],
    pub(super) diversions: &'a Diversions,
}

fn counting_bytes() -> u8 {
    COUNTING_BYTES + command_versions().map_or(0, |_| STEERING_BYTES)
}

fn relative(code: &mut Code, operation: &[u8], address: usize) {
    code.bytes(operation);
    code.relative(address as u64);
}

fn of_recorder(code: &mut Code, operation: &[u8], field: usize) {
    code.bytes(operation);
    code.bytes(&((recorder_offset() + field as isize) as i32).to_le_bytes());
}

impl ImageProbes<'_> {
    fn counts_by_itself(&self, index: usize) -> bool {
        let function = &self.functions[index];
        (self.is_adaptive || function.coverage != Coverage::Timed) && !function.raises_exceptions
    }

    /// Gives the address where control must arrive.
    fn record_enter(&self, index: usize, code: &mut Code) -> u64 {
        let (function, meter) = (&self.functions[index], self.meters + index * size_of::<Meter>());
        let is_timed = matches!(function.coverage, Coverage::Timed);
        let is_plain = is_timed && !function.raises_exceptions;
        let link = if is_plain { offset_of!(Links, enter) } else { offset_of!(Links, enter_slowly) };
        let call_routine = |code: &mut Code| {
            relative(code, ADDRESS_TO_RAX, meter);
            relative(code, CALL_THROUGH, self.links + link);
        };
        let start = code.address();
        if !self.counts_by_itself(index) {
            code.bytes(SAVE_RAX);
            call_routine(code);
            return start;
        }
        // The detour comes first, so that a counted call takes no jump.
        call_routine(code);
        code.bytes(&[JUMP, 1 + counting_bytes()]);
        code.bytes(TRAP);
        code.bytes(SAVE_RAX);
        let take_detour =
            |code: &mut Code, jump| code.bytes(&[jump, start.wrapping_sub(code.address() + 2) as u8]);
        if let Some(versions) = command_versions() {
            for (version, then) in versions.into_iter().zip([KEEP_RAX, COMPARE_KEPT]) {
                code.bytes(LOAD_RAX_FAR);
                code.bytes(&version.as_ptr().addr().to_le_bytes());
                code.bytes(then);
            }
            take_detour(code, JUMP_UNLESS_EQUAL);
        }
        relative(code, LOAD_RAX, meter + layout::METER_SHORTCUT);
        of_recorder(code, COMPARE_RAX, layout::COUNTS_LIMIT);
        take_detour(code, JUMP_UNLESS_BELOW);
        of_recorder(code, ADD_TO_RAX, layout::COUNTS);
        code.bytes(INCREMENT);
        code.bytes(RESTORE_RAX);
        debug_assert_eq!(code.address() - start, u64::from(DETOUR_BYTES + counting_bytes()));
        start + u64::from(DETOUR_BYTES)
    }
}

impl Probes for ImageProbes<'_> {
    fn max_bytes(&self) -> [usize; 3] {
        [(DIVERSION_BYTES + DETOUR_BYTES + counting_bytes()).into(), 18, 17]
    }

    fn enter(&self, index: usize, code: &mut Code) -> u64 {
        let Some(role) = self.diversions.role_at(self.functions[index].entry) else {
            return self.record_enter(index, code);
        };
        let start = code.address();
        relative(code, CALL_THROUGH, self.links + offset_of!(Links, divert));
        code.bytes(RETURN);
        code.bytes(&[role]);
        if self.traced[index] {
            code.bytes(&[JUMP, if self.counts_by_itself(index) { DETOUR_BYTES } else { 0 }]);
            self.record_enter(index, code);
        }
        start
    }

    fn leave_and_return(&self, code: &mut Code) {
        let link = self.links + offset_of!(Links, leave_and_return);
        of_recorder(code, COMPARE_RSP, layout::CEILING);
        if self.is_adaptive {
            code.bytes(&[JUMP_UNLESS_BELOW, 1]);
            code.bytes(RETURN);
            relative(code, JUMP_THROUGH, link);
        } else {
            code.bytes(&[JUMP_IF_BELOW, THROUGH_BYTES]);
            relative(code, JUMP_THROUGH, link);
            code.bytes(RETURN);
        }
    }

    fn leave(&self, code: &mut Code) {
        of_recorder(code, COMPARE_RSP, layout::CEILING);
        code.bytes(&[JUMP_IF_BELOW, THROUGH_BYTES]);
        relative(code, CALL_THROUGH, self.links + offset_of!(Links, leave));
    }
}
