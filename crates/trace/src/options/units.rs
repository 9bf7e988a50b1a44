//! Sizes, times and signals as people type them.

use std::time::Duration;

/// Splits `1.5 ms` into a whole number of the smallest unit, by the factor that `unit` gives.
fn parse_quantity(text: &str, unit: impl Fn(&str) -> Option<u64>) -> Option<u64> {
    let text = text.trim().replace('_', "");
    let (number, suffix) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let factor = u128::from(unit(&suffix.trim().to_lowercase())?);
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
    let scale = 10u128.checked_pow(fraction.len().try_into().ok()?)?;
    (digits.checked_mul(factor)? / scale).try_into().ok()
}

/// Parses `4096`, `4M`, `4 MiB` or `1.5gb`. Every unit is a power of 1024.
pub fn parse_size(text: &str) -> Result<u64, String> {
    let unit = |suffix: &str| match suffix {
        "" | "b" | "byte" | "bytes" => Some(1),
        "k" | "kb" | "ki" | "kib" => Some(1 << 10),
        "m" | "mb" | "mi" | "mib" => Some(1 << 20),
        "g" | "gb" | "gi" | "gib" => Some(1 << 30),
        "t" | "tb" | "ti" | "tib" => Some(1 << 40),
        _ => None,
    };
    parse_quantity(text, unit).ok_or_else(|| format!("`{text}` is not a size such as `512K` or `4 MiB`"))
}

/// Parses `20ms` or `1.5 s`. Only 0 may go without a unit.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let unit = |suffix: &str| match suffix {
        "" if text.trim() == "0" => Some(0),
        "ns" | "nsec" => Some(1),
        "us" | "usec" | "\u{b5}s" | "\u{3bc}s" => Some(1_000),
        "ms" | "msec" => Some(1_000_000),
        "s" | "sec" | "secs" | "second" | "seconds" => Some(1_000_000_000),
        "m" | "min" | "mins" | "minute" | "minutes" => Some(60_000_000_000),
        "h" | "hr" | "hour" | "hours" => Some(3_600_000_000_000),
        _ => None,
    };
    let nanoseconds = parse_quantity(text, unit);
    nanoseconds
        .map(Duration::from_nanos)
        .ok_or_else(|| format!("`{text}` is not a time with a unit, such as `20ms` or `1.5s`"))
}

/// Parses `USR2`, `SIGUSR2` or `12`: a signal that a handler can take and return from.
pub(super) fn parse_signal(text: &str) -> Result<i32, String> {
    // Linux's numbers, which are the same on x86-64 and Arm.
    let named = [("HUP", 1), ("QUIT", 3), ("USR1", 10), ("USR2", 12), ("URG", 23), ("WINCH", 28)];
    let real_time = 34..=64;
    let upper = text.trim().to_uppercase();
    let name = upper.strip_prefix("SIG").unwrap_or(&upper);
    let number = name.parse().ok();
    let found = named.iter().find(|(known, signal)| *known == name || number == Some(*signal));
    found.map(|(_, signal)| *signal).or(number.filter(|number| real_time.contains(number))).ok_or_else(|| {
        format!("`{text}` is none of HUP, QUIT, USR1, USR2, URG, WINCH or a real-time signal's number")
    })
}
