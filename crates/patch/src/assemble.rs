//! Follows the recipes of a plan, to make stubs and edits for one place in memory.

mod threads;

use crate::code::{Code, Probes, displacement};
use crate::recipe::{Reader, Step, Target};
use crate::{Function, Origin};

pub const STUB_ALIGNMENT: usize = 16;
const JUMP: u8 = 0xe9;
const SHORT_JUMP: u8 = 0xeb;
const CALL: u8 = 0xe8;
/// `cs`, which a call ignores.
const PREFIX: u8 = 0x2e;
const DROP_WORD: &[u8] = &[0x48, 0x8d, 0x64, 0x24, 8]; // lea rsp, [rsp + 8]
const PUSH_FROM: &[u8] = &[0xff, 0x35];
const JUMP_THROUGH: &[u8] = &[0xff, 0x25];
const BREAKPOINT: u8 = 0xcc;
const UNSET: u32 = u32::MAX;

/// Bytes of the image to replace.
#[derive(Clone, Copy, Debug)]
pub struct Edit<'a> {
    /// The function to do without, if memory does not hold `old`.
    pub function: usize,
    /// In memory.
    pub address: u64,
    /// What the file has there.
    pub old: &'a [u8],
    /// As long as `old`.
    pub new: &'a [u8],
}

/// An edit that changes something.
struct Change {
    function: u32,
    address: u32,
    length: u8,
    old: [u8; 5],
    new: [u8; 5],
}

/// Instructions that a stub has a copy of. Their bytes end at `end` in `Assembly::copied`.
struct Check {
    function: u32,
    address: u32,
    end: u32,
}

/// The stubs of an image, and the edits that lead to them.
#[derive(Default)]
pub struct Assembly {
    bias: u64,
    stubs_at: u64,
    code_bytes: usize,
    checks: Vec<Check>,
    copied: Vec<u8>,
    changes: Vec<Change>,
    /// For each function, as an offset in the code.
    past_probes: Vec<u32>,
    origins: Vec<Origin>,
}

impl Assembly {
    /// How much of the buffer holds stubs.
    pub fn code_bytes(&self) -> usize {
        self.code_bytes
    }

    /// The edits, in an order that leaves the code valid after each.
    ///
    /// The first ones change nothing, and may overlap later ones. They cover the instructions that
    /// stubs have copies of, so that a breakpoint among those is noticed.
    pub fn edits(&self) -> impl Iterator<Item = Edit<'_>> {
        let edit = |function: u32, address: u32, old, new| Edit {
            function: function as usize,
            address: self.bias.wrapping_add(address.into()),
            old,
            new,
        };
        let checks = self.checks.iter().scan(0, move |start, check| {
            let bytes = &self.copied[std::mem::replace(start, check.end) as usize..check.end as usize];
            Some(edit(check.function, check.address, bytes, bytes))
        });
        checks.chain(self.changes())
    }

    /// Those of the edits that change something.
    pub fn changes(&self) -> impl Iterator<Item = Edit<'_>> {
        self.changes.iter().map(|it| Edit {
            function: it.function as usize,
            address: self.bias.wrapping_add(it.address.into()),
            old: &it.old[..it.length.into()],
            new: &it.new[..it.length.into()],
        })
    }

    /// An address to call that runs a patched function without its enter probe.
    pub fn entry_past_probe(&self, function: usize) -> Option<u64> {
        let offset = self.past_probes.get(function).filter(|offset| **offset != UNSET)?;
        Some(self.stubs_at.wrapping_add((*offset).into()))
    }

    /// What each piece of the stubs stands for, in order, and covering all of them.
    pub fn origins(&self) -> &[Origin] {
        &self.origins
    }
}

/// A displacement whose target is not yet known.
#[derive(Clone, Copy)]
enum Hole {
    /// At this offset.
    InCode(u32),
    /// At the end of this change.
    InChange(u32),
}

pub struct Assembler<'a> {
    functions: &'a [Function],
    code: Code<'a>,
    made: Assembly,
    /// For each function, the offset where its calls arrive.
    arrivals: Vec<u32>,
    labels: Vec<u32>,
    to_labels: Vec<(Hole, u32)>,
    to_functions: Vec<(Hole, u32)>,
    /// The place of each displacement, and the callee.
    calls: Vec<(u32, u32)>,
}

impl<'a> Assembler<'a> {
    pub fn new(functions: &'a [Function], bias: u64, stubs_at: u64, code: &'a mut [u8]) -> Self {
        let unset = vec![UNSET; functions.len()];
        let room = code.len().min(i32::MAX as usize);
        Self {
            functions,
            code: Code::new(&mut code[..room], stubs_at),
            made: Assembly { bias, stubs_at, past_probes: unset.clone(), ..Assembly::default() },
            arrivals: unset,
            labels: Vec::new(),
            to_labels: Vec::new(),
            to_functions: Vec::new(),
            calls: Vec::new(),
        }
    }

    pub fn add(&mut self, function: usize, recipe: &[u8], probes: &impl Probes) -> Option<()> {
        let misalignment = (self.offset() as usize).wrapping_neg() % STUB_ALIGNMENT;
        self.code.bytes(&[BREAKPOINT; STUB_ALIGNMENT][..misalignment]);
        self.labels.clear();
        let mut steps = Reader(recipe);
        // The original instruction that comes next, and the bytes from there on.
        let (mut original, mut source) = (0, &[][..]);
        let mut return_address_at = 0;
        while !steps.0.is_empty() {
            let mut used = 0;
            match steps.step()? {
                Step::Source { address, bytes } => {
                    (original, source) = (address, bytes);
                    if !bytes.is_empty() {
                        self.made.copied.extend_from_slice(bytes);
                        let end = self.made.copied.len() as u32;
                        self.made.checks.push(Check { function: function as u32, address, end });
                    }
                }
                Step::Label => self.labels.push(self.offset()),
                Step::Enter => {
                    self.begin(original, true);
                    let arrival = probes.enter(function, &mut self.code).wrapping_sub(self.made.stubs_at);
                    self.arrivals[function] = arrival.try_into().ok()?;
                    self.made.past_probes[function] = self.offset();
                }
                Step::Leave => {
                    self.begin(original, true);
                    probes.leave(&mut self.code);
                }
                Step::Return { length } => {
                    self.begin(original, true);
                    probes.leave_and_return(&mut self.code);
                    used = length;
                }
                Step::Copy { length, displacement_at } => {
                    self.copy(original, source.get(..length.into())?, displacement_at.into())?;
                    used = length;
                }
                Step::Jump { length, to } => {
                    self.jump(original, length == 0, &[JUMP], to)?;
                    used = length;
                }
                Step::Branch { length, condition, to } => {
                    self.jump(original, false, &[0x0f, 0x80 | condition], to)?;
                    used = length;
                }
                Step::Door { address, old, to } => {
                    let hole = self.change(function, address, &old, &[JUMP]);
                    self.aim(hole, to)?;
                }
                Step::Hop { address, old, by } => _ = self.change(function, address, &old, &[SHORT_JUMP, by]),
                Step::Retarget { address, old, to } => {
                    let hole = self.change(function, address, &old, &[]);
                    self.aim(hole, to)?;
                }
                Step::Call { address, callee } => self.calls.push((address, callee)),
                Step::Prefix { address, old } => _ = self.change(function, address, &[old], &[PREFIX]),
                Step::CallDoor { address, old, call } => {
                    return_address_at = self.code.address();
                    self.begin(call, true);
                    self.code.bytes(&self.in_image(address).wrapping_add(old.len() as u64).to_le_bytes());
                    let door = self.change(function, address, &old, &[CALL]);
                    self.fill(door, self.code.address())?;
                    self.code.bytes(DROP_WORD);
                    self.begin(original, true);
                    self.code.bytes(&[JUMP, 0, 0, 0, 0]);
                    let to_probe = Hole::InCode(self.offset() - 4);
                    let arrival = probes.enter(function, &mut self.code);
                    self.fill(to_probe, arrival)?;
                }
                Step::PushReturn => self.through(original, PUSH_FROM, return_address_at),
                Step::JumpThrough { slot } => self.through(original, JUMP_THROUGH, self.in_image(slot)),
            }
            (original, source) = (original.wrapping_add(used.into()), source.get(used.into()..)?);
        }
        while let Some((hole, label)) = self.to_labels.pop() {
            self.fill(hole, self.in_stubs(*self.labels.get(label as usize)?))?;
        }
        self.code.written().map(drop)
    }

    pub fn finish(mut self) -> Option<Assembly> {
        for (hole, function) in std::mem::take(&mut self.to_functions) {
            let target = match *self.arrivals.get(function as usize)? {
                UNSET => self.made.bias.wrapping_add(self.functions[function as usize].entry),
                arrival => self.in_stubs(arrival),
            };
            self.fill(hole, target)?;
        }
        self.made.changes.reserve_exact(self.calls.len());
        for (address, callee) in std::mem::take(&mut self.calls) {
            let arrival = *self.arrivals.get(callee as usize)?;
            if arrival != UNSET {
                let old = displacement(address.into(), self.functions[callee as usize].entry)?;
                let hole = self.change(callee as usize, address, &old, &[]);
                self.fill(hole, self.in_stubs(arrival))?;
            }
        }
        self.made.code_bytes = self.code.written()?;
        Some(self.made)
    }

    #[inline]
    fn offset(&self) -> u32 {
        self.code.address().wrapping_sub(self.made.stubs_at) as u32
    }

    fn in_stubs(&self, offset: u32) -> u64 {
        self.made.stubs_at.wrapping_add(offset.into())
    }

    #[inline]
    fn in_image(&self, address: u32) -> u64 {
        self.made.bias.wrapping_add(address.into())
    }

    /// Starts a piece of the stub.
    #[inline]
    fn begin(&mut self, original: u32, is_ours: bool) {
        let stub = self.offset();
        // A probe may be empty.
        self.made.origins.pop_if(|last| last.stub == stub);
        self.made.origins.push(Origin { stub, original: original | if is_ours { Origin::OURS } else { 0 } });
    }

    #[inline]
    fn copy(&mut self, original: u32, bytes: &[u8], displacement_at: usize) -> Option<()> {
        self.begin(original, false);
        if displacement_at == 0 {
            self.code.bytes(bytes);
            return Some(());
        }
        let (before, rest) = bytes.split_at_checked(displacement_at)?;
        let (old, after) = rest.split_first_chunk()?;
        // An immediate may follow, but it is as long here as there.
        let end = self.in_image(original).wrapping_add(displacement_at as u64 + 4);
        self.code.bytes(before);
        self.code.relative(end.wrapping_add_signed(i32::from_le_bytes(*old).into()));
        self.code.bytes(after);
        Some(())
    }

    #[inline]
    fn jump(&mut self, original: u32, is_ours: bool, opcode: &[u8], to: Target) -> Option<()> {
        self.begin(original, is_ours);
        self.code.bytes(opcode);
        let hole = Hole::InCode(self.offset());
        self.code.bytes(&[0; 4]);
        self.aim(hole, to)
    }

    /// An instruction of ours whose operand is the word at `slot`.
    fn through(&mut self, original: u32, opcode: &[u8], slot: u64) {
        self.begin(original, true);
        self.code.bytes(opcode);
        self.code.relative(slot);
    }

    #[inline]
    fn change(&mut self, function: usize, address: u32, old: &[u8], new: &[u8]) -> Hole {
        let mut change =
            Change { function: function as u32, address, length: old.len() as u8, old: [0; 5], new: [0; 5] };
        change.old[..old.len()].copy_from_slice(old);
        change.new[..new.len()].copy_from_slice(new);
        self.made.changes.push(change);
        Hole::InChange(self.made.changes.len() as u32 - 1)
    }

    #[inline]
    fn aim(&mut self, hole: Hole, to: Target) -> Option<()> {
        match to {
            Target::Original(address) => self.fill(hole, self.in_image(address))?,
            Target::Label(label) => self.to_labels.push((hole, label)),
            Target::Function(function) => self.to_functions.push((hole, function)),
        }
        Some(())
    }

    #[inline]
    fn fill(&mut self, hole: Hole, target: u64) -> Option<()> {
        match hole {
            Hole::InCode(offset) => self.code.point(offset, target),
            Hole::InChange(index) => {
                let change = &mut self.made.changes[index as usize];
                let at = usize::from(change.length) - 4;
                let place = self.made.bias.wrapping_add(u64::from(change.address) + at as u64);
                change.new[at..at + 4].copy_from_slice(&displacement(place, target)?);
                Some(())
            }
        }
    }
}
