//! Keeps a heap snapshot closed under its references, without holding its objects.

use rustc_hash::FxHashMap;

/// For each run of 64 words of heap, a bit for each word.
#[derive(Clone, Copy, Default)]
struct Marks {
    objects: u64,
    targets: u64,
}

#[derive(Default)]
pub struct Snapshot(FxHashMap<u64, Marks>);

impl Snapshot {
    fn locate(address: u64) -> (u64, u64) {
        (address >> 9, 1 << (address >> 3 & 63))
    }

    pub fn add_object(&mut self, address: u64) {
        let (run, bit) = Self::locate(address);
        self.0.entry(run).or_default().objects |= bit;
    }

    pub fn has_object(&self, address: u64) -> bool {
        let (run, bit) = Self::locate(address);
        self.0.get(&run).is_some_and(|marks| marks.objects & bit != 0)
    }

    pub fn add_target(&mut self, address: u64) {
        let (run, bit) = Self::locate(address);
        self.0.entry(run).or_default().targets |= bit;
    }

    /// The targets that are no objects.
    pub fn into_missing(self) -> impl Iterator<Item = u64> {
        self.0.into_iter().filter(|(_, marks)| marks.targets & !marks.objects != 0).flat_map(
            |(run, marks)| {
                let missing = marks.targets & !marks.objects;
                (0..64).filter(move |word| missing >> word & 1 != 0).map(move |word| run << 9 | word << 3)
            },
        )
    }
}
