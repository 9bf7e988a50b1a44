//! When to look at the title that a forked worker may have given itself.

use std::time::{Duration, Instant};

const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(1280);

/// Looks soon after the fork, and then ever more seldom, and at last only after the process has done something.
pub struct TitleWatch {
    due: Instant,
    pause: Duration,
    activity: u64,
}

impl TitleWatch {
    pub fn new() -> Self {
        Self { due: Instant::now() + FIRST_PAUSE, pause: FIRST_PAUSE, activity: 0 }
    }

    pub fn is_due(&mut self, now: Instant, activity: impl FnOnce() -> u64) -> bool {
        if now < self.due {
            return false;
        }
        let (is_young, activity) = (self.pause < LONGEST_PAUSE, activity());
        self.pause = (self.pause * 4).min(LONGEST_PAUSE);
        self.due = now + self.pause;
        std::mem::replace(&mut self.activity, activity) != activity || is_young
    }
}
