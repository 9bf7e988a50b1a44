//! The resident memory of a process over time, in a bounded list.

use ringtrace_trace::Reading;

use crate::sys::process::resident_bytes;

const MAX_READINGS: usize = 256;
const SECOND_NS: u64 = 1_000_000_000;

pub(super) struct Resident {
    /// The highest of each stretch of `span_ns`.
    pub(super) readings: Vec<Reading>,
    span_ns: u64,
    /// The least time between two looks.
    pause_ns: u64,
    looked_ns: u64,
    /// How old the process was when its definition last got the readings.
    published_age_ns: u64,
}

impl Resident {
    /// Inside the program, each look takes a thread.
    pub(super) fn new(is_outside: bool) -> Self {
        let pause_ns = SECOND_NS / if is_outside { 200 } else { 10 };
        Self {
            readings: Vec::new(),
            span_ns: pause_ns,
            pause_ns,
            looked_ns: 0,
            published_age_ns: SECOND_NS / 2,
        }
    }

    pub(super) fn is_due(&self, start_ns: u64, now: u64) -> bool {
        now.saturating_sub(self.looked_ns.max(start_ns)) >= self.pause_ns
    }

    pub(super) fn look(&mut self, pid: u32, now: u64) {
        self.looked_ns = now;
        // A process that has ended has none.
        if let Some(bytes @ 1..) = resident_bytes(pid) {
            self.add(Reading::with(|reading| (reading.time_ns, reading.bytes) = (now, bytes)));
        }
    }

    fn add(&mut self, reading: Reading) {
        self.readings.push(reading);
        loop {
            self.readings.dedup_by(|later, earlier| {
                let is_same_stretch = later.time_ns / self.span_ns == earlier.time_ns / self.span_ns;
                if is_same_stretch && later.bytes > earlier.bytes {
                    std::mem::swap(later, earlier);
                }
                is_same_stretch
            });
            if self.readings.len() <= MAX_READINGS {
                return;
            }
            self.span_ns *= 2;
        }
    }

    /// Each publication repeats all readings, so they come ever more rarely. They serve a trace that is cut short.
    pub(super) fn should_publish(&mut self, age_ns: u64) -> bool {
        let is_time = age_ns > self.published_age_ns / 4 * 5;
        self.published_age_ns = if is_time { age_ns } else { self.published_age_ns };
        is_time
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_run_keeps_few_readings_and_its_spike() {
        let mut resident = Resident::new(true);
        for step in 0..20_000 {
            let bytes = if step == 7777 { 900 } else { 100 };
            resident.add(Reading::with(|it| (it.time_ns, it.bytes) = (step * SECOND_NS, bytes)));
        }
        assert!((MAX_READINGS / 2..=MAX_READINGS).contains(&resident.readings.len()));
        assert!(resident.readings.iter().any(|it| (it.time_ns, it.bytes) == (7777 * SECOND_NS, 900)));
    }
}
