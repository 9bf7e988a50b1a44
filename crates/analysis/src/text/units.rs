//! Numbers and names as people read them.

use std::borrow::Cow;

/// `1,234,567`.
pub fn count(number: u64) -> String {
    let digits = number.to_string();
    let mut text = String::new();
    for (index, digit) in digits.chars().enumerate() {
        if index > 0 && (digits.len() - index).is_multiple_of(3) {
            text.push(',');
        }
        text.push(digit);
    }
    text
}

/// `1 call` or `2 calls`, for a noun with a regular plural.
pub fn counted(number: u64, noun: &str) -> String {
    let ending = match number {
        1 => "",
        _ if noun.ends_with("ss") => "es",
        _ => "s",
    };
    format!("{} {noun}{ending}", count(number))
}

/// Three significant digits, in the first unit in which the amount does not round up to `step`.
fn scaled(amount: u64, step: f64, units: &[&str]) -> String {
    let (mut value, mut unit) = (amount as f64, 0);
    while value >= step - 0.5 && unit + 1 < units.len() {
        (value, unit) = (value / step, unit + 1);
    }
    let decimals = match value {
        _ if unit == 0 => 0,
        ..9.995 => 2,
        ..99.95 => 1,
        _ => 0,
    };
    format!("{value:.decimals$} {}", units[unit])
}

/// `512 B` or `1.50 MiB`.
pub fn bytes(amount: u64) -> String {
    scaled(amount, 1024.0, &["B", "KiB", "MiB", "GiB", "TiB"])
}

/// `40 ns` or `1.25 ms`.
pub fn duration(nanoseconds: u64) -> String {
    scaled(nanoseconds, 1000.0, &["ns", "µs", "ms", "s"])
}

/// As [`duration`], with as many more digits as it takes to be exact.
pub fn exact_duration(nanoseconds: u64) -> String {
    let digits = nanoseconds.checked_ilog10().unwrap_or(0);
    if nanoseconds.is_multiple_of(10u64.pow(digits.saturating_sub(2).min(9))) {
        return duration(nanoseconds);
    }
    let unit = (digits / 3).min(3) as usize;
    let size = 1000u64.pow(unit as u32);
    let fraction = format!("{:01$}", nanoseconds % size, unit * 3);
    format!("{}.{} {}", nanoseconds / size, fraction.trim_end_matches('0'), ["ns", "µs", "ms", "s"][unit])
}

/// A time since the start of the trace, exact enough to be typed after `--from`.
pub fn moment(nanoseconds: u64) -> String {
    format!("{}.{:06} s", nanoseconds / 1_000_000_000, nanoseconds / 1000 % 1_000_000)
}

/// `12.5%`.
pub fn percent(part: u64, whole: u64) -> String {
    format!("{:.1}%", if whole == 0 { 0.0 } else { part as f64 * 100.0 / whole as f64 })
}

/// `text` with everything that could steer a terminal, or reorder the line, spelled out.
pub fn safe(text: &str) -> Cow<'_, str> {
    let steers = |c: char| {
        c.is_control()
            || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if !text.contains(steers) {
        return text.into();
    }
    let mut spelled = String::new();
    for c in text.chars() {
        if steers(c) {
            spelled.extend(c.escape_default());
        } else {
            spelled.push(c);
        }
    }
    spelled.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_keep_three_digits_across_the_edges_of_units() {
        let times = [0, 999, 1000, 9_996, 999_499, 999_500, 1_250_000, 7_200_000_000_000].map(duration);
        assert_eq!(times, ["0 ns", "999 ns", "1.00 µs", "10.0 µs", "999 µs", "1.00 ms", "1.25 ms", "7200 s"]);
        assert_eq!([1023, 1024, 3 << 19].map(bytes), ["1023 B", "1.00 KiB", "1.50 MiB"]);
        assert_eq!([0, 999, 1000, 1_234_567].map(count), ["0", "999", "1,000", "1,234,567"]);
        let exact = [1_020_000_000, 1_024_500_000, 1001, 7_200_000_000_001].map(exact_duration);
        assert_eq!(exact, ["1.02 s", "1.0245 s", "1.001 µs", "7200.000000001 s"]);
        assert_eq!(moment(61_000_250_999), "61.000250 s");
    }

    #[test]
    fn names_cannot_steer_a_terminal() {
        assert_eq!(safe("a\x1b[2J\n\u{9b}\u{202e}é"), r"a\u{1b}[2J\n\u{9b}\u{202e}é");
    }
}
