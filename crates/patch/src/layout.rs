//! Turns the choices for one function into the steps of its recipe.

use crate::body::{Body, Context, NONE, Node};
use crate::copies::Copies;
use crate::doors::{Doors, HOP_BYTES, Place};
use crate::first_call;
use crate::recipe::{Size, Step, Target};
use crate::shape::Kind;

pub struct Layout<'a> {
    pub context: &'a Context<'a>,
    pub body: &'a Body,
    pub doors: &'a Doors,
    pub copies: &'a Copies,
    pub with_exits: bool,
    pub out: &'a mut Vec<u8>,
    pub size: Size,
    /// The instructions of the stub that something jumps to, in order.
    pub labelled: Vec<usize>,
    /// The tail jumps whose probe stands apart, after all instructions. Their labels follow too.
    pub side_exits: Vec<usize>,
}

impl Layout<'_> {
    pub fn write(mut self) -> Size {
        let (body, copies) = (self.body, self.copies);
        let is_labelled = |index: &usize| {
            self.doors.places[*index].door_bytes() > 0 || body.sources(*index).next().is_some()
        };
        self.labelled = copies.chosen.iter().copied().filter(is_labelled).collect();
        for run in copies.chosen.chunk_by(|a, b| a + 1 == *b && !body.starts_part(*b)) {
            self.write_run(run);
        }
        self.write_edits();
        for index in std::mem::take(&mut self.side_exits) {
            let node = &body.nodes[index];
            self.push(Step::Source { address: node.address, bytes: &[] });
            self.push(Step::Label);
            self.push(Step::Leave);
            self.push(Step::Jump { length: 0, to: self.outside(node.target) });
        }
        if let Some(call) = body.first_call {
            let callee = self.outside(body.nodes[call].target);
            first_call::write(body, self.context, call, callee, |step| self.push(step));
        }
        self.size
    }

    #[inline]
    fn push(&mut self, step: Step) {
        self.size.add(&step);
        step.write(self.out);
    }

    /// Writes instructions that lie one after another.
    fn write_run(&mut self, run: &[usize]) {
        let nodes = &self.body.nodes;
        let (address, last) = (nodes[run[0]].address, &nodes[run[run.len() - 1]]);
        let bytes = self.context.survey.image.bytes(address..last.end());
        self.push(Step::Source { address, bytes });
        for &index in run {
            let node = &nodes[index];
            let (length, is_exit) = (node.shape.length(), node.is_exit && self.with_exits);
            if index == self.body.entry {
                self.push(Step::Enter);
            }
            if self.labelled.binary_search(&index).is_ok() {
                self.push(Step::Label);
            }
            if is_exit && node.kind() != Kind::Return && !node.kind().is_conditional() {
                self.push(Step::Leave);
            }
            let step = match node.kind() {
                Kind::Return if is_exit => Step::Return { length },
                Kind::ShortJump | Kind::NearJump => Step::Jump { length, to: self.target_of(node) },
                Kind::ShortBranch | Kind::NearBranch => {
                    let opcode_at = node.end() - address - if node.kind().is_short() { 2 } else { 5 };
                    let to = if is_exit { self.side_exit(index) } else { self.target_of(node) };
                    Step::Branch { length, condition: bytes[opcode_at as usize] & 15, to }
                }
                _ => Step::Copy { length, displacement_at: node.shape.displacement_at() },
            };
            self.push(step);
        }
        if last.kind().falls_through() {
            self.push(Step::Jump { length: 0, to: Target::Original(last.end()) });
        }
    }

    /// The order keeps the code valid after each edit: jumps and calls, then doors, each after its slot.
    fn write_edits(&mut self) {
        let (body, doors) = (self.body, self.doors);

        for call in body.calls.iter().map(|index| &body.nodes[*index]).filter(|call| !call.is_frozen) {
            if let Some(callee) = self.context.entries.index_of(call.target) {
                self.push(Step::Call { address: call.end() - 4, callee: callee as u32 });
            }
        }
        for &index in &body.jumps {
            let node = &body.nodes[index];
            if node.can_retarget() && !doors.places[index].is_moved() {
                let to = match node.to {
                    NONE if node.is_exit && self.with_exits => self.side_exit(index),
                    to if to != NONE && doors.places[to as usize].is_moved() => self.label(to as usize),
                    _ => continue,
                };
                let address = node.end() - 4;
                self.push(Step::Retarget { address, old: self.old(address), to });
            }
        }
        for &index in &doors.order {
            let address = body.nodes[index].address;
            let to = self.behind_door(index);
            if let Place::Hop(slot) = doors.places[index] {
                self.push(Step::Door { address: slot, old: self.old(slot), to });
                let by = slot.wrapping_sub(address + HOP_BYTES) as u8;
                self.push(Step::Hop { address, old: self.old(address), by });
            } else {
                self.push(Step::Door { address, old: self.old(address), to });
            }
        }
    }

    fn old<const N: usize>(&self, address: u32) -> [u8; N] {
        self.context.survey.image.bytes_from(address).first_chunk().copied().unwrap_or([0; N])
    }

    fn label(&self, index: usize) -> Target {
        Target::Label(self.labelled.partition_point(|other| *other < index) as u32)
    }

    fn behind_door(&self, index: usize) -> Target {
        if index == self.body.entry { self.outside(self.body.nodes[0].address) } else { self.label(index) }
    }

    fn side_exit(&mut self, index: usize) -> Target {
        self.side_exits.push(index);
        Target::Label((self.labelled.len() + self.side_exits.len() - 1) as u32)
    }

    fn target_of(&self, jump: &Node) -> Target {
        match jump.to {
            NONE => self.outside(jump.target),
            to if self.copies.has(to as usize) => self.label(to as usize),
            _ => Target::Original(jump.target),
        }
    }

    fn outside(&self, address: u32) -> Target {
        let function = self.context.entries.index_of(address);
        function.map_or(Target::Original(address), |function| Target::Function(function as u32))
    }
}
