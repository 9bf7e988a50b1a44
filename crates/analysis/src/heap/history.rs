//! What an account held at evenly spaced moments. It costs nothing for an account that does not change.

/// When there would be more moments than this, every other one is dropped.
const MOMENTS: u64 = 128;

/// Divides time into epochs, each of which begins with one of the moments.
#[derive(Clone, Copy, Debug)]
pub(super) struct Epochs {
    pub start_ns: u64,
    /// An epoch takes `1 << shift` nanoseconds.
    shift: u32,
    pub current: u8,
}

impl Epochs {
    pub fn starting_at(start_ns: u64) -> Self {
        Self { start_ns, shift: 10, current: 0 }
    }

    /// When the next begins.
    pub fn next_ns(&self) -> u64 {
        self.start_ns.saturating_add((u64::from(self.current) + 1).saturating_mul(1 << self.shift))
    }

    /// Goes on to the epoch of this time. Gives by how many bits the numbers of the earlier ones have been shifted.
    pub fn advance(&mut self, time_ns: u64) -> u32 {
        let (elapsed_ns, before) = (time_ns.saturating_sub(self.start_ns), self.shift);
        while elapsed_ns >> self.shift >= MOMENTS {
            self.shift += 1;
        }
        self.current = (elapsed_ns >> self.shift) as u8;
        self.shift - before
    }

    /// The first moment that is not before this time.
    pub fn moment_at(&self, time_ns: u64) -> u64 {
        time_ns.saturating_sub(self.start_ns).div_ceil(1 << self.shift)
    }
}

/// For each epoch in which the account changed, its live bytes as that began.
#[derive(Clone, Debug, Default)]
pub(super) struct History(Vec<(u8, f32)>);

impl History {
    /// Before each change.
    #[inline]
    pub fn save(&mut self, epoch: u8, live_bytes: f64) {
        if self.0.last().is_none_or(|last| last.0 != epoch) {
            self.0.push((epoch, live_bytes as f32));
        }
    }

    pub fn coarsen(&mut self, bits: u32) {
        self.0.iter_mut().for_each(|entry| entry.0 = entry.0.checked_shr(bits).unwrap_or(0));
        self.0.dedup_by_key(|entry| entry.0);
    }

    pub fn was_always_empty(&self) -> bool {
        self.0.iter().all(|entry| entry.1 == 0.0)
    }

    /// What was live at a moment, given what is now.
    pub fn at(&self, moment: u64, live_bytes: f64) -> f64 {
        self.0
            .get(self.0.partition_point(|entry| u64::from(entry.0) < moment))
            .map_or(live_bytes, |entry| entry.1.into())
    }
}
