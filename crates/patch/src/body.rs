//! One function as a graph of instructions, with its exits and the places that must stay reachable.

use std::ops::Range;

use crate::Reason;
use crate::bits::Ranked;
use crate::elf::NOWHERE;
use crate::parts::Parts;
use crate::shape::{Kind, Shape};
use crate::sweep::Survey;
use crate::unwind::Frame;

/// No instruction.
pub const NONE: u32 = u32::MAX;
const ENDBR64: &[u8] = &[0xf3, 0x0f, 0x1e, 0xfa];
const LOCK_PREFIX: u8 = 0xf0;

/// An instruction.
#[derive(Clone, Copy)]
pub struct Node {
    pub address: u32,
    pub shape: Shape,
    pub frame: Frame,
    /// The address that a direct jump or call goes to.
    pub target: u32,
    /// The instruction that a jump goes to, if that is in this function.
    pub to: u32,
    /// The list of the jumps to this instruction, linked through `next_source`.
    first_source: u32,
    next_source: u32,
    /// Whether the instruction before runs on into this one.
    pub follows: bool,
    /// Control may arrive here by a way that cannot be redirected.
    pub is_pinned: bool,
    /// It is neither moved nor changed.
    pub is_frozen: bool,
    /// It is padding that never runs.
    pub is_dead: bool,
    pub is_exit: bool,
}

impl Node {
    pub fn kind(&self) -> Kind {
        self.shape.kind
    }

    pub fn end(&self) -> u32 {
        self.address + u32::from(self.shape.length())
    }

    pub fn can_move(&self) -> bool {
        !self.is_frozen && !self.kind().stays() && !self.is_dead
    }

    /// Whether it is a jump that can be pointed at a stub where it stands.
    pub fn can_retarget(&self) -> bool {
        self.kind().is_near() && !self.is_frozen
    }
}

/// What is known of the image as a whole.
pub struct Context<'a> {
    pub survey: &'a Survey<'a>,
    pub parts: &'a Parts,
    pub entries: &'a Ranked,
    pub probe_points: &'a [u32],
}

/// Its buffers are used again for each function.
#[derive(Default)]
pub struct Body {
    /// In the order of their addresses within each part, and the part with the entry first.
    pub nodes: Vec<Node>,
    /// The instruction before which the enter probe runs: the first, or the one after `endbr64`.
    pub entry: usize,
    /// The call that stands in for a door at the entry, if any.
    pub first_call: Option<usize>,
    /// Why its exits cannot be patched.
    pub untimed: Option<Reason>,
    pub exits: Vec<usize>,
    /// The direct ones.
    pub calls: Vec<usize>,
    pub jumps: Vec<usize>,
    pub indirect_jumps: Vec<usize>,
    /// The instructions that nothing is known to lead to.
    pub orphans: Vec<usize>,
    /// Those that were taken for padding. An unclear jump may have changed that since.
    pub padding: Vec<usize>,
    /// The code of each part, and where that starts in `node_at`.
    parts: Vec<(Range<u32>, usize)>,
    /// For each byte that starts an instruction, its index. Other entries are stale.
    node_at: Vec<u32>,
}

impl Body {
    /// Fails if the function must not be touched.
    pub fn read(&mut self, context: &Context, head: usize) -> Result<(), Reason> {
        let survey = context.survey;
        self.nodes.clear();
        self.parts.clear();
        self.exits.clear();
        self.calls.clear();
        self.jumps.clear();
        self.indirect_jumps.clear();
        (self.untimed, self.first_call) = (None, None);
        let facts = context.parts.spans_of(head).map(|span| &survey.facts[span]);
        if let Some(reason) = facts.clone().find_map(|facts| facts.doubt) {
            return Err(reason);
        }
        if survey.facts[head].needs_earlier_state {
            return Err(Reason::OddConvention);
        }
        if facts.clone().any(|facts| facts.switches_stacks) {
            self.untimed = Some(Reason::SwitchesStacks);
        } else if facts.clone().any(|facts| facts.runs_on) {
            self.untimed = Some(Reason::RunsOn);
        }
        context.parts.spans_of(head).for_each(|span| self.add_part(context, span));

        let code = survey.unwind.spans[head].code.clone();
        self.entry = usize::from(survey.image.bytes(code.clone()).starts_with(ENDBR64));
        let entry = self.nodes.get_mut(self.entry).filter(|node| code.contains(&node.address));
        let entry = entry.ok_or(Reason::NoRoomAtEntry)?;
        // Whatever arrives there would be taken for a call.
        if entry.address != code.start && entry.is_pinned
            || survey.cases.has(code.start) && self.has_tables(context, head)
        {
            return Err(Reason::NoRoomAtEntry);
        }
        self.nodes[self.entry].is_pinned = true;

        self.nodes[0].is_frozen |= self.entry == 1;

        self.link_jumps(context)?;
        self.find_dead_code();
        crate::indirect::classify(self, context, head)?;
        if survey.facts[head].returns_flags && !self.exits.is_empty() {
            return Err(Reason::OddConvention);
        }
        Ok(())
    }

    fn has_tables(&self, context: &Context, head: usize) -> bool {
        context.parts.spans_of(head).any(|span| context.survey.facts[span].tables > 0)
    }

    pub fn leave_untimed(&mut self, reason: Reason) {
        self.untimed.get_or_insert(reason);
    }

    pub fn add_exit(&mut self, index: usize) {
        self.nodes[index].is_exit = true;
        self.exits.push(index);
    }

    fn add_part(&mut self, context: &Context, span: usize) {
        let survey = context.survey;
        let code = survey.unwind.spans[span].code.clone();
        let bytes = survey.image.bytes(code.clone());
        let base = self.parts.last().map_or(0, |(code, base)| base + code.len());
        self.parts.push((code.clone(), base));
        if self.node_at.len() < base + code.len() {
            self.node_at.resize(base + code.len(), NONE);
        }
        let mut rows = &survey.unwind.rows[survey.unwind.spans[span].rows.clone()];
        let (mut offset, mut before) = (0, Kind::Return);
        for &shape in &survey.shapes[survey.facts[span].shapes.clone()] {
            let (address, end) = (code.start + offset as u32, offset + usize::from(shape.length()));
            while rows.get(1).is_some_and(|row| row.from <= address) {
                rows = &rows[1..];
            }
            let (index, frame, kind) = (self.nodes.len(), rows[0].frame, shape.kind);
            let next = code.start + end as u32;
            let target = match (kind, &bytes[..end]) {
                (Kind::ShortJump | Kind::ShortBranch, [.., by]) => next.wrapping_add(*by as i8 as u32),
                (Kind::NearJump | Kind::NearBranch | Kind::Call, &[.., a, b, c, d]) => {
                    next.wrapping_add(u32::from_le_bytes([a, b, c, d]))
                }
                _ => NOWHERE,
            };
            match kind {
                Kind::ShortJump | Kind::ShortBranch | Kind::NearJump | Kind::NearBranch => {
                    self.jumps.push(index)
                }
                Kind::IndirectJump => self.indirect_jumps.push(index),
                Kind::Call => self.calls.push(index),
                Kind::Return | Kind::ReturnAndPop => {
                    self.exits.push(index);
                    if frame != Frame::EMPTY {
                        self.leave_untimed(Reason::UnclearFrame);
                    }
                }
                _ => {}
            }
            self.node_at[base + offset] = index as u32;
            self.nodes.push(Node {
                address,
                shape,
                frame,
                target,
                to: NONE,
                first_source: NONE,
                next_source: NONE,
                follows: before.falls_through(),
                // The code before a part may run on into it.
                is_pinned: offset == 0 || survey.pinned.has(address),
                is_frozen: kind == Kind::Nop && context.probe_points.binary_search(&address).is_ok(),
                is_dead: false,
                is_exit: kind.is_return(),
            });
            (offset, before) = (end, kind);
        }
    }

    /// `None` if the address is outside the function, and `NONE` if no instruction starts there.
    fn node_at(&self, address: u32) -> Option<u32> {
        let (code, base) = self.parts.iter().find(|(code, _)| code.contains(&address))?;
        let index = self.node_at[base + (address - code.start) as usize];
        Some(if self.nodes.get(index as usize).is_some_and(|it| it.address == address) {
            index
        } else {
            NONE
        })
    }

    fn link_jumps(&mut self, context: &Context) -> Result<(), Reason> {
        for at in 0..self.jumps.len() {
            let index = self.jumps[at];
            let target = self.nodes[index].target;
            match self.node_at(target) {
                None => self.note_jump_out(context, index),
                // glibc jumps over a `lock` prefix while the process has one thread.
                Some(NONE) => {
                    let locked = self.node_at(target - 1).filter(|locked| *locked != NONE);
                    let is_prefix = context.survey.image.bytes(target - 1..target) == [LOCK_PREFIX];
                    let locked = locked.filter(|_| is_prefix).ok_or(Reason::Overlaps)?;
                    self.nodes[locked as usize].is_frozen = true;
                    self.nodes[locked as usize].is_pinned = true;
                }
                Some(0) if self.follows_epilogue(index) => self.add_exit(index),
                Some(to) => {
                    let to = (to as usize).max(self.entry);
                    self.nodes[index].to = to as u32;
                    self.nodes[index].next_source = self.nodes[to].first_source;
                    self.nodes[to].first_source = index as u32;
                }
            }
        }
        Ok(())
    }

    /// Whether a frame was taken down on the way to a jump. One to the entry is then a tail call, and no loop.
    fn follows_epilogue(&self, jump: usize) -> bool {
        let mut before =
            (0..jump).rev().take_while(|it| self.nodes[it + 1].follows && !self.nodes[*it].kind().stays());
        self.nodes[jump].frame == Frame::EMPTY && before.any(|it| self.nodes[it].frame != Frame::EMPTY)
    }

    /// A jump out of the function is a tail call if it goes to what can be called.
    fn note_jump_out(&mut self, context: &Context, index: usize) {
        let (survey, node) = (context.survey, self.nodes[index]);
        let is_to_end = self.parts.iter().any(|(code, _)| code.end == node.target);
        let is_callable = match context.entries.index_of(node.target) {
            Some(function) => {
                context.parts.heads[function].span.is_none_or(|span| !survey.facts[span].needs_earlier_state)
            }
            None if survey.unwind.span_at(node.target).is_some() => false,
            None => {
                survey.called.has(node.target)
                    || survey.image.section_at(node.target).is_some_and(|it| it.is_plt())
            }
        };
        if is_callable && node.frame == Frame::EMPTY {
            self.add_exit(index);
        } else if !is_to_end {
            // A jump to the end of a function is LLVM's way to say that it is never taken.
            self.leave_untimed(Reason::RunsOn);
        }
    }

    /// Finds padding that never runs, the points that calls return to, and orphans.
    fn find_dead_code(&mut self) {
        self.orphans.clear();
        self.padding.clear();
        let (mut is_after_dead, mut is_after_stay) = (false, false);
        for (index, node) in self.nodes.iter_mut().enumerate() {
            node.follows &= !is_after_dead;
            node.is_pinned |= is_after_stay && node.follows;
            let is_reached = node.follows || node.is_pinned || node.first_source != NONE;
            node.is_dead = !is_reached && node.kind().is_padding() && !node.is_frozen;
            if node.is_dead {
                self.padding.push(index);
            } else if !is_reached {
                node.is_pinned = true;
                self.orphans.push(index);
            }
            (is_after_dead, is_after_stay) = (node.is_dead, node.kind().stays());
        }
    }

    /// The jumps of this function that go to an instruction.
    pub fn sources(&self, index: usize) -> impl Iterator<Item = usize> + use<'_> {
        let valid = |index: u32| (index != NONE).then_some(index as usize);
        std::iter::successors(valid(self.nodes[index].first_source), move |at| {
            valid(self.nodes[*at].next_source)
        })
    }

    /// The instruction that runs after one, if that does not jump.
    pub fn next(&self, index: usize) -> Option<usize> {
        self.nodes.get(index + 1).is_some_and(|next| next.follows).then_some(index + 1)
    }

    /// The instructions of this function that lead straight to one.
    pub fn ways_in(&self, index: usize) -> impl Iterator<Item = usize> + use<'_> {
        self.nodes[index].follows.then(|| index - 1).into_iter().chain(self.sources(index))
    }

    pub fn starts_part(&self, index: usize) -> bool {
        let node = &self.nodes[index];
        !node.follows && self.parts.iter().any(|(code, _)| code.start == node.address)
    }

    pub fn contains(&self, address: u32) -> bool {
        self.parts.iter().any(|(code, _)| code.contains(&address))
    }
}
