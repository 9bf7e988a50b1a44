//! Chooses the instructions that a stub runs though it need not, to save jumps.
//!
//! Their originals stay as they are, so a copy is safe wherever an instruction can move. It pays if
//! control then reaches an exit without going back to the original and through a door again.

use crate::body::{Body, NONE};
use crate::doors::Doors;

/// The most that is looked at for one function.
const MAX_BYTES: usize = 320;
/// The most that is copied only to end at a jump, and so to need no jump back.
const MAX_BYTES_TO_JUMP: u32 = 32;

#[derive(Clone, Copy, PartialEq)]
enum State {
    Unseen,
    Reached,
    Copied,
}

/// Its buffers are used again for each function.
#[derive(Default)]
pub struct Copies {
    /// Every instruction of the stub, moved or copied, in order.
    pub chosen: Vec<usize>,
    states: Vec<State>,
    work: Vec<usize>,
    reached: Vec<usize>,
}

impl Copies {
    pub fn has(&self, index: usize) -> bool {
        self.states[index] == State::Copied
    }

    pub fn choose(&mut self, body: &Body, doors: &Doors) {
        self.states.clear();
        self.states.resize(body.nodes.len(), State::Unseen);
        self.chosen.clear();
        doors.moved().for_each(|index| self.copy(index));
        self.chosen.sort_unstable();
        let moved = self.chosen.len();
        self.reach(body);

        // Walk back from the exits, and from the moved instructions that lead to them.
        self.work.clear();
        self.work.extend(&self.chosen);
        for at in 0..self.reached.len() {
            let index = self.reached[at];
            if body.nodes[index].is_exit {
                self.copy(index);
                self.work.push(index);
            }
        }
        while let Some(index) = self.work.pop() {
            for from in body.ways_in(index) {
                if self.states[from] == State::Reached {
                    self.copy(from);
                    self.work.push(from);
                }
            }
        }
        (0..moved).for_each(|at| self.extend_to_jump(body, self.chosen[at]));
        self.chosen.sort_unstable();
    }

    fn copy(&mut self, index: usize) {
        if std::mem::replace(&mut self.states[index], State::Copied) != State::Copied {
            self.chosen.push(index);
        }
    }

    /// Finds what control reaches from the moved instructions before any call, nearest first.
    fn reach(&mut self, body: &Body) {
        self.reached.clear();
        self.work.clear();
        self.work.extend(&self.chosen);
        let (mut bytes, mut done) = (0, 0);
        while let Some(&start) = self.work.get(done) {
            done += 1;
            let mut next = Some(start);
            while let Some(index) = next {
                let node = &body.nodes[index];
                if self.states[index] == State::Unseen {
                    bytes += usize::from(node.shape.length());
                    if !node.can_move() || bytes > MAX_BYTES {
                        break;
                    }
                    self.states[index] = State::Reached;
                    self.reached.push(index);
                } else if index != start || self.states[index] == State::Reached {
                    break;
                }
                if node.to != NONE && self.states[node.to as usize] == State::Unseen {
                    self.work.push(node.to as usize);
                }
                next = body.next(index);
            }
        }
    }

    fn extend_to_jump(&mut self, body: &Body, from: usize) {
        let limit = body.nodes[from].end() + MAX_BYTES_TO_JUMP;
        let mut last = from;
        while let Some(next) = body.next(last) {
            if self.has(next) || !body.nodes[next].can_move() || body.nodes[next].end() > limit {
                return;
            }
            last = next;
        }
        if !body.nodes[last].kind().falls_through() {
            (from + 1..=last).for_each(|index| self.copy(index));
        }
    }
}
