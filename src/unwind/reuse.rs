//! Unwinds only what changed since the thread's previous stack.
//!
//! A walk is a function of its starting registers and the words that it reads. So when it comes to
//! a frame of the previous stack, and the words that were read from there outwards are unchanged,
//! the rest is known. Checking them takes independent loads, where stepping takes dependent ones.

use super::known::{self, RULES};
use super::memory::Memory;
use super::rule::{Rule, Step};
use super::stubs;
use crate::arch::{self, Registers};
use crate::interner::is_in_defined_image;
use crate::recorder::on_own_stack;
use crate::sys::loader::Context;

/// A deeper stack loses its outermost frames.
const MAX_FRAMES: usize = 1 << 16;

#[derive(Clone, Copy, Default)]
struct Frame {
    registers: Registers,
    /// How many of `words` lead from here to the outermost frame.
    words: u32,
    /// Whether the walk from here on depends on `registers.bp`.
    needs_bp: bool,
    /// Whether this frame or one of its callers is in code that can be unloaded.
    is_unloadable: bool,
    /// Whether any of its `words` lies outside the thread's own stack, and so may be gone.
    has_foreign_words: bool,
}

#[derive(Clone, Copy)]
struct Word {
    address: usize,
    value: usize,
}

#[derive(Clone, Copy)]
struct Fresh {
    registers: Registers,
    rule: Rule,
    step: Step,
}

/// One thread's latest stack. It allocates only when a stack is deeper than any before.
pub(crate) struct Unwinder {
    /// Outermost first, as is `words`.
    frames: Vec<Frame>,
    words: Vec<Word>,
    /// The frames of the present walk that had to be stepped through, innermost first.
    fresh: Vec<Fresh>,
    memory: Memory,
    epoch: u64,
    /// Whether the stack lacks outer frames that another walk might find.
    is_cut: bool,
    has_new_code: bool,
}

impl Unwinder {
    pub fn new() -> Self {
        Self {
            frames: Vec::new(),
            words: Vec::new(),
            fresh: Vec::new(),
            memory: Memory::of_this_thread(),
            epoch: 0,
            is_cut: false,
            has_new_code: false,
        }
    }

    /// The addresses of the latest stack from `depth` inwards, as [`walk`] gives them.
    ///
    /// [`walk`]: super::walk()
    #[inline]
    pub fn frames_from(&self, depth: usize) -> impl DoubleEndedIterator<Item = usize> + ExactSizeIterator {
        self.frames[depth..].iter().map(|frame| frame.registers.ip)
    }

    /// Walks the stack of a function that has not returned, and says how many of its outer frames
    /// are those of the previous walk.
    #[inline]
    pub fn unwind(&mut self, start: Registers) -> usize {
        let unchanged = self.walk(start);
        // The shared library sees `dlclose` itself.
        let must_ask = !cfg!(ringtrace_library) && self.frames.last().is_some_and(|it| it.is_unloadable);
        if must_ask {
            known::notice_unloads();
            // Another thread may have been the one to notice.
            if RULES.epoch() != self.epoch {
                return self.walk(start);
            }
        }
        unchanged
    }

    #[inline]
    fn walk(&mut self, start: Registers) -> usize {
        let epoch = RULES.epoch();
        if std::mem::replace(&mut self.epoch, epoch) != epoch || std::mem::take(&mut self.is_cut) {
            self.frames.clear();
        }
        self.fresh.clear();
        self.memory.begin_walk();
        // Only the first `candidates` frames of the previous stack can still match.
        let mut candidates = self.frames.len();
        let mut registers = start;
        let kept = loop {
            while candidates > 0 && self.frames[candidates - 1].registers.sp < registers.sp {
                candidates -= 1;
            }
            if let Some(frame) = self.frames[..candidates].last()
                && (frame.registers.sp, frame.registers.ip) == (registers.sp, registers.ip)
                && frame.registers.link() == registers.link()
                && (!frame.needs_bp || frame.registers.bp == registers.bp)
            {
                let Some(changed) = self.innermost_change(frame.words, frame.has_foreign_words) else {
                    break candidates;
                };
                candidates = self.frames[..candidates].partition_point(|frame| frame.words <= changed);
            }
            if registers.ip == 0 || self.fresh.len() == MAX_FRAMES || self.fresh.try_reserve(1).is_err() {
                self.is_cut = true;
                break 0;
            }
            let rule = known::cached(registers.ip).unwrap_or_else(|| {
                registers.ip = stubs::origin(registers.ip).0;
                known::cached(registers.ip).unwrap_or_else(|| self.learn(registers.ip))
            });
            let step = rule.step(registers, &mut self.memory);
            self.fresh.push(Fresh { registers, rule, step: step.unwrap_or_default() });
            match step {
                Some(step) => registers = step.caller,
                None => break 0,
            }
        };
        self.keep(kept);
        kept
    }

    #[cold]
    fn learn(&mut self, address: usize) -> Rule {
        let rule = on_own_stack(|| known::learn(address, Context::Ordinary));
        // Only the shared library keeps the definitions up to date with every unload.
        let is_defined = || cfg!(ringtrace_library) && is_in_defined_image(address);
        self.has_new_code |= !rule.is_permanent() && rule != Rule::END && !is_defined();
        rule
    }

    /// Whether a walk since the last call met code of a library that may be newly loaded.
    #[inline]
    pub fn take_new_code(&mut self) -> bool {
        std::mem::take(&mut self.has_new_code)
    }

    /// The index of the first word that a new walk would find changed.
    #[inline]
    fn innermost_change(&mut self, words: u32, has_foreign_words: bool) -> Option<u32> {
        if !has_foreign_words {
            // SAFETY: each was found to be an aligned word of the thread's own stack, which stays mapped.
            let has_changed = |word: &Word| unsafe { arch::load(word.address) } != word.value;
            return self.words[..words as usize].iter().rposition(has_changed).map(|index| index as u32);
        }
        let has_changed = |word: &Word| self.memory.read(word.address) != Some(word.value);
        self.words[..words as usize].iter().rposition(has_changed).map(|index| index as u32)
    }

    /// Replaces all but the outer `kept` frames by the fresh ones.
    #[inline]
    fn keep(&mut self, kept: usize) {
        self.frames.truncate(kept);
        let mut outer = self.frames.last().copied().unwrap_or_default();
        self.words.truncate(outer.words as usize);
        if self.frames.try_reserve(self.fresh.len()).is_err()
            || self.words.try_reserve(4 * self.fresh.len()).is_err()
        {
            self.is_cut = true;
            return;
        }
        for &Fresh { registers, rule, step } in self.fresh.iter().rev() {
            let mut has_foreign_words = outer.has_foreign_words;
            let mut depend_on = |address, value| {
                if address != 0 {
                    has_foreign_words |= !self.memory.is_own_word(address);
                    self.words.push(Word { address, value });
                }
            };
            if outer.needs_bp {
                depend_on(step.bp_slot, step.caller.bp);
            }
            depend_on(step.ip_slot, step.saved_ip);
            depend_on(step.sp_slot, step.saved_sp);
            if let Some(link) = arch::SIGNAL_LINK.filter(|_| rule.is_signal() && step.ip_slot != 0) {
                depend_on(registers.sp + link, step.caller.link());
            }
            outer = Frame {
                registers,
                words: self.words.len() as u32,
                needs_bp: rule.uses_bp() || (outer.needs_bp && step.bp_slot == 0),
                is_unloadable: outer.is_unloadable || !rule.is_permanent(),
                has_foreign_words,
            };
            self.frames.push(outer);
        }
    }
}
