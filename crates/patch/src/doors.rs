//! Chooses which instructions move to a stub, and where the jumps to the stub go.
//!
//! A *moved* instruction never runs in place. A *door* is a jump written over a moved instruction
//! and whatever follows. Every moved instruction has a door, or else is *sealed*: all that leads to
//! it is moved too, or is a jump that can be pointed at the stub. A door hides only sealed
//! instructions and padding.

use crate::bits::Bits;
use crate::body::Body;
use crate::shape::Kind;

pub const JUMP_BYTES: u32 = 5;
pub const HOP_BYTES: u32 = 2;
/// How many instructions one search may try to move.
const FUEL: u32 = 200;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Place {
    #[default]
    Stays,
    Sealed,
    Door,
    /// A door of two bytes, which leads to a jump in the padding at this address.
    Hop(u32),
}

impl Place {
    pub fn is_moved(self) -> bool {
        self != Self::Stays
    }

    pub fn door_bytes(self) -> u32 {
        match self {
            Self::Stays | Self::Sealed => 0,
            Self::Door => JUMP_BYTES,
            Self::Hop(_) => HOP_BYTES,
        }
    }
}

/// What a search may do. Each costs the patched program more jumps than the one before.
#[derive(Clone, Copy, Default)]
struct Means {
    hops: bool,
    /// To move the jump that closes a loop adds a jump to every round.
    loops: bool,
    /// How long a chain of incoming short jumps may be moved.
    jumps: u8,
}

const LADDER: [Means; 5] = [
    Means { hops: false, loops: false, jumps: 0 },
    Means { hops: true, loops: false, jumps: 0 },
    Means { hops: false, loops: true, jumps: 1 },
    Means { hops: true, loops: true, jumps: 1 },
    Means { hops: true, loops: true, jumps: 4 },
];

enum Undo {
    Place(usize, Place),
    Claim(u32),
}

/// Its buffers are used again for each function.
#[derive(Default)]
pub struct Doors {
    /// One for each instruction.
    pub places: Vec<Place>,
    /// The instructions with a door, in an order in which they can be written.
    pub order: Vec<usize>,
    log: Vec<Undo>,
    goals: Vec<usize>,
}

impl Doors {
    /// Moves the entry, and the exits if asked. What it takes of the padding is gone from `spare`.
    pub fn choose(&mut self, body: &Body, spare: &mut Bits, with_exits: bool) -> bool {
        self.places.clear();
        self.places.resize(body.nodes.len(), Place::Stays);
        self.log.clear();
        let mut goals = std::mem::take(&mut self.goals);
        goals.clear();
        // A loop back to the entry must pass by the probe.
        goals.extend([body.entry].into_iter().chain(body.sources(body.entry)));
        if with_exits {
            goals.extend((0..body.nodes.len()).filter(|index| body.nodes[*index].is_exit));
        }
        goals.retain(|goal| *goal == body.entry || !body.nodes[*goal].can_retarget());

        let mut search = Search { body, spare, doors: self, means: Means::default(), fuel: 0 };
        for means in LADDER {
            goals.retain(|goal| {
                (search.means, search.fuel) = (means, FUEL);
                !search.cover(*goal, means.jumps)
            });
        }
        let is_done = goals.is_empty() && search.doors.find_order(body);
        if !is_done {
            search.undo_to(0);
        }
        self.goals = goals;
        is_done
    }

    /// The instructions that have been moved, in no order and maybe more than once.
    pub fn moved(&self) -> impl Iterator<Item = usize> {
        self.log.iter().filter_map(|undo| if let Undo::Place(index, _) = undo { Some(*index) } else { None })
    }

    /// Orders the doors so that none hides an instruction that could still run in place.
    fn find_order(&mut self, body: &Body) -> bool {
        let mut waiting: Vec<usize> = self.moved().filter(|at| self.places[*at].door_bytes() > 0).collect();
        waiting.sort_unstable();
        waiting.dedup();
        self.order.clear();
        while !waiting.is_empty() {
            let before = waiting.len();
            let mut at = 0;
            while let Some(&door) = waiting.get(at) {
                let hidden =
                    body.nodes[door].address..body.nodes[door].address + self.places[door].door_bytes();
                let mut hidden =
                    (door + 1..body.nodes.len()).take_while(|it| hidden.contains(&body.nodes[*it].address));
                let is_shut = |index| index == door || waiting.binary_search(&index).is_err();
                if hidden.any(|index| self.is_reached_in_place(body, index, &is_shut, &mut Vec::new())) {
                    at += 1;
                } else {
                    self.order.push(waiting.remove(at));
                }
            }
            if waiting.len() == before {
                return false;
            }
        }
        true
    }

    /// Whether a sealed instruction can run while only the doors that `is_shut` names are written.
    fn is_reached_in_place(
        &self,
        body: &Body,
        index: usize,
        is_shut: &impl Fn(usize) -> bool,
        seen: &mut Vec<usize>,
    ) -> bool {
        let before = body.nodes[index].follows.then(|| index - 1);
        before.into_iter().chain(body.sources(index)).any(|from| match self.places[from] {
            // It is a jump, and is pointed at the stub before any door is written.
            Place::Stays => false,
            Place::Door | Place::Hop(_) => !is_shut(from),
            Place::Sealed if seen.contains(&from) => false,
            Place::Sealed => {
                seen.push(from);
                seen.len() > FUEL as usize || self.is_reached_in_place(body, from, is_shut, seen)
            }
        })
    }
}

struct Search<'a> {
    body: &'a Body,
    spare: &'a mut Bits,
    doors: &'a mut Doors,
    means: Means,
    fuel: u32,
}

impl Search<'_> {
    /// Moves an instruction in any way. A failure changes nothing.
    fn cover(&mut self, index: usize, jumps: u8) -> bool {
        if self.doors.places[index].is_moved() {
            return true;
        }
        let mark = self.doors.log.len();
        let ways = [Place::Door, Place::Sealed, Place::Hop(0)];
        ways.into_iter().take(2 + usize::from(self.means.hops)).any(|way| {
            let is_done =
                if way == Place::Sealed { self.seal(index, jumps) } else { self.open(index, way, jumps) };
            if !is_done {
                self.undo_to(mark);
            }
            is_done
        })
    }

    fn may_move(&mut self, index: usize) -> bool {
        let node = &self.body.nodes[index];
        let closes_loop = node.kind().is_conditional() && node.to as usize <= index;
        self.fuel = self.fuel.saturating_sub(1);
        self.fuel > 0 && node.can_move() && (self.means.loops || !closes_loop)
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
        let mut hidden = [0; JUMP_BYTES as usize];
        let mut count = 0;
        while at < end {
            let node = nodes.get(next).filter(|node| node.address == at);
            next += usize::from(node.is_some());
            if let Some(node) = node.filter(|node| !node.is_dead) {
                if self.doors.places[next - 1] != Place::Sealed {
                    if node.is_pinned || !self.may_move(next - 1) {
                        return false;
                    }
                    self.set(next - 1, Place::Sealed);
                    hidden[count] = next - 1;
                    count += 1;
                }
                at = node.end();
            } else if self.claim(at) {
                at += 1;
            } else {
                return false;
            }
        }
        if door != Place::Door {
            let Some(slot) = self.claim_slot(index) else { return false };
            self.set(index, Place::Hop(slot));
        }
        hidden[..count].iter().all(|hidden| self.cover_ways_in(*hidden, jumps))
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

    /// Takes five bytes of padding that a short jump at an instruction can reach.
    fn claim_slot(&mut self, index: usize) -> Option<u32> {
        let door = &self.body.nodes[index];
        let from = door.address + HOP_BYTES;
        let is_spare = |range: std::ops::Range<u32>| range.into_iter().all(|byte| self.spare.has(byte));
        // A signal may arrive in the slot, and an unwinder must not find the wrong rule there.
        let unwinds_alike = |slot: u32| {
            let mut near = self.body.nodes[index.saturating_sub(128)..].iter().take(256);
            !self.body.contains(slot)
                || near.any(|it| (it.address..it.end()).contains(&slot) && it.frame == door.frame)
        };
        // Slots are cut from the end of padding, since the `ret` before it may need the start.
        let fits = |slot: &u32| {
            let is_last = !self.spare.has(slot + JUMP_BYTES) || *slot == from + 127;
            is_last && is_spare(*slot..slot + JUMP_BYTES) && unwinds_alike(*slot)
        };
        let mut behind = (from.saturating_sub(128)..from).rev().filter(fits);
        let ahead = (from..from + 128).filter(fits);
        let is_roomy = |slot: &u32| is_spare(slot.saturating_sub(JUMP_BYTES - 1)..*slot);
        let slot = behind.next().or_else(|| ahead.clone().find(is_roomy)).or_else(|| ahead.clone().next())?;
        (slot..slot + JUMP_BYTES).all(|byte| self.claim(byte)).then_some(slot)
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

    fn undo_to(&mut self, mark: usize) {
        for undo in self.doors.log.drain(mark..).rev() {
            match undo {
                Undo::Place(index, old) => self.doors.places[index] = old,
                Undo::Claim(byte) => self.spare.add(byte),
            }
        }
    }
}
