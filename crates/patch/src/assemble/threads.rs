//! Where a thread that stands in an image is to go on, when the doors come or go under it.
//!
//! A *place* is a pair: the instruction at which a thread stands, and the one at which it is to go on. Callers give
//! them in order, and nothing here allocates.

use super::{Assembly, JUMP, SHORT_JUMP};
use crate::Origin;

const RETURN: u8 = 0xc3;

fn within(places: &mut [[u64; 2]], start: u64, length: usize) -> impl Iterator<Item = &mut [u64; 2]> {
    let first = places.partition_point(|place| place[0] < start);
    places[first..].iter_mut().take_while(move |place| place[0] - start < length as u64)
}

impl Assembly {
    /// Leads each thread that the doors would hide, or run into, to the stub's copy of its instruction. False if one
    /// stands where there is no copy to go on in.
    pub fn lead_in(&self, places: &mut [[u64; 2]]) -> bool {
        const NOWHERE: u64 = 0;
        for copied in self.edits().take(self.checks.len()) {
            for [from, to] in within(places, copied.address, copied.old.len()) {
                let is_return = matches!(
                    copied.old[(*from - copied.address) as usize..],
                    [RETURN, ..] | [0xf2 | 0xf3, RETURN, ..]
                );
                // A return has no copy. Its probe stands for it.
                let wanted = from.wrapping_sub(self.bias) as u32 | if is_return { Origin::OURS } else { 0 };
                let copy = self.origins.iter().find(|origin| origin.original == wanted);
                *to = copy.map_or(NOWHERE, |origin| self.stubs_at + u64::from(origin.stub));
            }
        }
        for change in self.changes() {
            for [from, to] in within(places, change.address, change.new.len()) {
                if *from == change.address && change.new.len() != 4 && self.is_door_of_code(*from) {
                    *to = *from;
                } else if *to == *from {
                    *to = NOWHERE;
                }
            }
        }
        places.iter().all(|place| place[1] != NOWHERE)
    }

    /// Whether a door begins there that stands for the instruction that it hides, as one in a slot does not.
    fn is_door_of_code(&self, address: u64) -> bool {
        let is_door = |new: &[u8]| matches!(new, [JUMP, _, _, _, _] | [SHORT_JUMP, _]);
        self.changes().any(|change| change.address == address && is_door(change.new))
            && self.slots().all(|slot| slot != address)
    }

    /// Where hops lead. There the original has padding, or the middle of something else.
    fn slots(&self) -> impl Iterator<Item = u64> {
        self.changes().filter_map(|change| match *change.new {
            [SHORT_JUMP, by] => Some((change.address + 2).wrapping_add_signed((by as i8).into())),
            _ => None,
        })
    }

    /// Leads each thread that stands on a slot to where that jumps. Everywhere else the original can run again.
    pub fn lead_out(&self, places: &mut [[u64; 2]]) {
        for slot in self.slots() {
            for [from, to] in within(places, slot, 1) {
                let jump = self
                    .changes()
                    .find(|change| change.address == slot)
                    .and_then(|it| it.new.last_chunk().copied());
                *to = jump.map_or(*from, |by| (slot + 5).wrapping_add_signed(i32::from_le_bytes(by).into()));
            }
        }
    }
}
