//! Chooses which instructions move to a stub, and where the jumps to the stub go.
//!
//! A *moved* instruction never runs in place. A *door* is a jump written over a moved instruction
//! and whatever follows. Every moved instruction has a door, or else is *sealed*: all that leads to
//! it is moved too, or is a jump that can be pointed at the stub. A door hides only sealed
//! instructions and padding.

use crate::bits::Bits;
use crate::body::Body;
use crate::search::{Means, Search, Undo};

pub const JUMP_BYTES: u32 = 5;
pub const HOP_BYTES: u32 = 2;
/// How many sealed instructions are searched for a way in, before one is assumed.
const MAX_LOOK_BACK: usize = 64;
/// How often the goals of a function are tried in a new order.
const MAX_ROUNDS: usize = 3;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Place {
    #[default]
    Stays,
    Sealed,
    Door,
    /// A door of two bytes. It leads to a *slot* at this address, which holds the jump to the stub.
    Hop(u32),
    /// A door that hides five more bytes, to make a slot where there is no padding.
    WideDoor,
}

impl Place {
    pub fn is_moved(self) -> bool {
        self != Self::Stays
    }

    pub fn door_bytes(self) -> u32 {
        match self {
            Self::Stays | Self::Sealed => 0,
            Self::Hop(_) => HOP_BYTES,
            Self::Door => JUMP_BYTES,
            Self::WideDoor => 2 * JUMP_BYTES,
        }
    }
}

/// Each rung costs the patched program more jumps than the one before.
const LADDER: [Means; 6] = [
    Means { hops: false, loops: false, jumps: 0, wide_doors: false },
    Means { hops: true, loops: false, jumps: 0, wide_doors: false },
    Means { hops: false, loops: true, jumps: 1, wide_doors: false },
    Means { hops: true, loops: true, jumps: 1, wide_doors: false },
    Means { hops: true, loops: true, jumps: 4, wide_doors: false },
    Means { hops: true, loops: true, jumps: 2, wide_doors: true },
];

/// Its buffers are used again for each function.
#[derive(Default)]
pub struct Doors {
    /// One for each instruction.
    pub places: Vec<Place>,
    /// The instructions with a door, in an order in which they can be written.
    pub order: Vec<usize>,
    /// Every change so far, so that a search can step back.
    pub log: Vec<Undo>,
    goals: Vec<usize>,
    waiting: Vec<usize>,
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
        goals.extend(
            body.first_call.is_none().then_some(body.entry).into_iter().chain(body.sources(body.entry)),
        );
        goals.extend(body.exits.iter().filter(|_| with_exits));
        goals.retain(|goal| *goal == body.entry || !body.nodes[*goal].can_retarget());

        let mut search = Search::new(body, spare, self);
        // A goal that fails may have lost its room to one that had a choice, so it goes first next time.
        let mut hard = Vec::new();
        let mut is_done = false;
        for _ in 0..MAX_ROUNDS {
            if !hard.iter().all(|goal| LADDER.iter().any(|means| search.attain(*goal, *means))) {
                break;
            }
            // Every goal gets the cheap means before any gets the dear ones.
            if LADDER.iter().any(|means| goals.iter().filter(|it| !search.attain(**it, *means)).count() == 0)
            {
                is_done = search.doors.find_order(body);
                break;
            }
            hard.splice(..0, goals.iter().copied().filter(|goal| !search.doors.places[*goal].is_moved()));
            search.undo_to(0);
        }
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
        let mut waiting = std::mem::take(&mut self.waiting);
        waiting.clear();
        waiting.extend(self.moved().filter(|index| self.places[*index].door_bytes() > 0));
        // Last first, since most are taken in the order of their addresses, from the end of the list.
        waiting.sort_unstable_by(|a, b| b.cmp(a));
        waiting.dedup();
        self.order.clear();
        while let Some(at) = waiting.iter().rposition(|door| self.can_write(body, *door, &waiting)) {
            self.order.push(waiting.remove(at));
        }
        self.waiting = waiting;
        self.waiting.is_empty()
    }

    fn can_write(&self, body: &Body, door: usize, waiting: &[usize]) -> bool {
        let address = |index: usize| body.nodes[index].address;
        if let Place::Hop(slot) = self.places[door]
            && waiting
                .iter()
                .any(|it| self.places[*it] == Place::WideDoor && address(*it) + JUMP_BYTES == slot)
        {
            return false;
        }
        let bytes = address(door)..address(door) + self.places[door].door_bytes();
        let is_written =
            |index: usize| index == door || waiting.binary_search_by(|it| index.cmp(it)).is_err();
        (door + 1..body.nodes.len())
            .take_while(|index| bytes.contains(&address(*index)))
            .all(|hidden| !self.runs_in_place(body, hidden, &is_written, &mut Vec::new()))
    }

    /// Whether a sealed instruction can run while only some of the doors are written.
    fn runs_in_place(
        &self,
        body: &Body,
        index: usize,
        is_written: &impl Fn(usize) -> bool,
        seen: &mut Vec<usize>,
    ) -> bool {
        body.ways_in(index).any(|from| match self.places[from] {
            // It is a jump, and is pointed at the stub before any door is written.
            Place::Stays => false,
            Place::Sealed if seen.contains(&from) => false,
            Place::Sealed => {
                seen.push(from);
                seen.len() > MAX_LOOK_BACK || self.runs_in_place(body, from, is_written, seen)
            }
            _ => !is_written(from),
        })
    }
}
