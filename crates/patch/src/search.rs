//! The search for a way to move one instruction, by trial and stepping back.

use std::ops::Range;

use crate::bits::Bits;
use crate::body::Body;
use crate::doors::{Doors, HOP_BYTES, JUMP_BYTES, Place};
use crate::shape::Kind;

/// How many instructions one search may try to move. This also bounds its recursion.
const FUEL: u32 = 80;
/// How far a short jump reaches, either way.
const REACH: u32 = 128;

/// What a search may do.
#[derive(Clone, Copy, Default)]
pub struct Means {
    pub hops: bool,
    /// To move the jump that closes a loop adds a jump to every round.
    pub loops: bool,
    /// How long a chain of incoming short jumps may be moved.
    pub jumps: u8,
    pub wide_doors: bool,
}

pub enum Undo {
    Place(usize, Place),
    Claim(u32),
}

pub struct Search<'a> {
    body: &'a Body,
    spare: &'a mut Bits,
    pub doors: &'a mut Doors,
    means: Means,
    fuel: u32,
}

impl<'a> Search<'a> {
    pub fn new(body: &'a Body, spare: &'a mut Bits, doors: &'a mut Doors) -> Self {
        Self { body, spare, doors, means: Means::default(), fuel: 0 }
    }

    /// Moves an instruction, unless it is moved already. A failure changes nothing.
    pub fn attain(&mut self, goal: usize, means: Means) -> bool {
        (self.means, self.fuel) = (means, FUEL);
        self.cover(goal, means.jumps)
    }

    fn cover(&mut self, index: usize, jumps: u8) -> bool {
        self.doors.places[index].is_moved()
            || self.attempt(|search| search.open(index, Place::Door, jumps))
            || self.attempt(|search| search.seal(index, jumps))
            || self.means.hops && self.attempt(|search| search.hop(index, jumps))
    }

    fn attempt(&mut self, way: impl FnOnce(&mut Self) -> bool) -> bool {
        let mark = self.doors.log.len();
        let is_done = way(self);
        if !is_done {
            self.undo_to(mark);
        }
        is_done
    }

    fn may_move(&mut self, index: usize) -> bool {
        let node = &self.body.nodes[index];
        let closes_loop = node.kind().is_conditional() && node.to as usize <= index;
        self.fuel = self.fuel.saturating_sub(1);
        self.fuel > 0
            && node.can_move()
            && (self.means.loops || !closes_loop)
            && self.doors.places[index] != Place::WideDoor
    }

    fn open(&mut self, index: usize, door: Place, jumps: u8) -> bool {
        if !self.may_move(index) {
            return false;
        }
        self.set(index, door);
        let nodes = &self.body.nodes;
        let end = nodes[index].address + door.door_bytes();
        let (mut at, mut next) = (nodes[index].end(), index + 1);
        // All hidden bytes are taken first, so that no door is opened among them.
        let mut newly_sealed = 0u16;
        while at < end {
            let node = nodes.get(next).filter(|node| node.address == at);
            if let Some(node) = node.filter(|node| !node.is_dead) {
                if self.doors.places[next] != Place::Sealed {
                    if node.is_pinned || !self.may_move(next) {
                        return false;
                    }
                    self.set(next, Place::Sealed);
                    newly_sealed |= 1 << (next - index);
                }
                at = node.end();
            } else if self.claim(at) {
                at += 1;
            } else {
                return false;
            }
            next += usize::from(node.is_some());
        }
        (index..next)
            .filter(|it| newly_sealed >> (it - index) & 1 != 0)
            .all(|it| self.cover_ways_in(it, jumps))
    }

    fn seal(&mut self, index: usize, jumps: u8) -> bool {
        if self.body.nodes[index].is_pinned || !self.may_move(index) {
            return false;
        }
        self.set(index, Place::Sealed);
        self.cover_ways_in(index, jumps)
    }

    fn cover_ways_in(&mut self, index: usize, jumps: u8) -> bool {
        let body = self.body;
        (!body.nodes[index].follows || self.cover(index - 1, jumps))
            && body.sources(index).all(|source| {
                // An unconditional jump that is moved costs no more than it did.
                let is_free = body.nodes[source].kind() == Kind::ShortJump && self.means.hops;
                body.nodes[source].can_retarget()
                    || self.doors.places[source].is_moved()
                    || (jumps > 0 || is_free) && self.cover(source, jumps.saturating_sub(1))
            })
    }

    fn hop(&mut self, index: usize, jumps: u8) -> bool {
        if !self.open(index, Place::Hop(0), jumps) {
            return false;
        }
        // A door that was opened on the way may have sealed this instruction.
        let needs_slot = |search: &Self| search.doors.places[index] != Place::Sealed;
        if needs_slot(self) {
            let Some(slot) = self.claim_slot(index).or_else(|| self.make_slot(index)) else { return false };
            if needs_slot(self) {
                self.set(index, Place::Hop(slot));
            }
        }
        true
    }

    /// Where a hop at an instruction can have its slot.
    fn reach(&self, index: usize) -> Range<u32> {
        let from = self.body.nodes[index].address + HOP_BYTES;
        from.saturating_sub(REACH)..from + REACH
    }

    /// The instructions that a hop may reach, nearest first, and those before it first.
    fn near(&self, index: usize) -> impl Iterator<Item = usize> + use<'a> {
        let (nodes, reach) = (&self.body.nodes, self.reach(index));
        let (low, high) = (reach.start, reach.end);
        let is_near = move |it: &usize| nodes[*it].end() > low && nodes[*it].address < high;
        (0..index).rev().take_while(is_near).chain((index + 1..nodes.len()).take_while(is_near))
    }

    /// A signal may arrive in a slot, and an unwinder must then find the hop's rule there, or none.
    fn unwinds_alike(&self, index: usize, slot: u32) -> bool {
        let nodes = &self.body.nodes;
        let holds_slot = |it: &usize| (nodes[*it].address..nodes[*it].end()).contains(&slot);
        !self.body.contains(slot)
            || self.near(index).find(holds_slot).is_some_and(|it| nodes[it].frame == nodes[index].frame)
    }

    /// Takes five bytes of padding.
    fn claim_slot(&mut self, index: usize) -> Option<u32> {
        let (reach, door) = (self.reach(index), self.body.nodes[index].address);
        let is_spare = |bytes: Range<u32>| bytes.into_iter().all(|byte| self.spare.has(byte));
        // Slots are cut from the end of padding, since the `ret` before it may need the start.
        let fits = |slot: &u32| {
            is_spare(*slot..slot + JUMP_BYTES)
                && (!self.spare.has(slot + JUMP_BYTES) || slot + 1 == reach.end)
                && self.unwinds_alike(index, *slot)
        };
        let mut ahead = (door..reach.end).filter(fits);
        let is_roomy = |slot: &u32| is_spare(slot.saturating_sub(JUMP_BYTES - 1)..*slot);
        let behind = (reach.start..door).rev().find(fits);
        let slot = behind.or_else(|| ahead.clone().find(is_roomy)).or_else(|| ahead.next())?;
        (slot..slot + JUMP_BYTES).all(|byte| self.claim(byte)).then_some(slot)
    }

    /// Moves ten bytes of instructions, of which a door needs only five.
    fn make_slot(&mut self, index: usize) -> Option<u32> {
        if !self.means.wide_doors {
            return None;
        }
        // To widen a door costs no further jump, so those come first.
        let mut hosts = [Place::Door, Place::Stays].map(|place| (place, self.near(index))).into_iter();
        let (nodes, reach, means, fuel) = (&self.body.nodes, self.reach(index), self.means, self.fuel);
        self.means = Means { loops: means.loops, ..Means::default() };
        let host = hosts.find_map(|(place, mut near)| {
            near.find(|host| {
                let slot = nodes[*host].address + JUMP_BYTES;
                self.fuel = 2 * JUMP_BYTES + 2;
                self.doors.places[*host] == place
                    && reach.contains(&slot)
                    && self.attempt(|it| it.open(*host, Place::WideDoor, 0) && it.unwinds_alike(index, slot))
            })
        });
        (self.means, self.fuel) = (means, fuel / 2);
        host.map(|host| nodes[host].address + JUMP_BYTES)
    }

    fn claim(&mut self, byte: u32) -> bool {
        let is_spare = self.spare.has(byte);
        if is_spare {
            self.spare.remove(byte);
            self.doors.log.push(Undo::Claim(byte));
        }
        is_spare
    }

    fn set(&mut self, index: usize, place: Place) {
        let old = std::mem::replace(&mut self.doors.places[index], place);
        self.doors.log.push(Undo::Place(index, old));
    }

    pub fn undo_to(&mut self, mark: usize) {
        for undo in self.doors.log.drain(mark..).rev() {
            match undo {
                Undo::Place(index, old) => self.doors.places[index] = old,
                Undo::Claim(byte) => self.spare.add(byte),
            }
        }
    }
}
