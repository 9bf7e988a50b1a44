//! The TOML file.

use ringtrace_trace::options::{nearest, parse_duration, parse_size};
use toml::{Table, Value};

use super::{Config, Limits};
use crate::Error;
use crate::metric::Metric;

/// The keys of a `thresholds` or `budgets` table. Those that a method can have come first.
const MEASURES: [(&str, &[Metric]); 7] = [
    ("calls", &[Metric::Calls]),
    ("allocations", &[Metric::Allocations]),
    ("allocated-bytes", &[Metric::AllocatedBytes]),
    ("live-bytes", &[Metric::LiveBytes]),
    ("time", &[Metric::SelfNs, Metric::TotalNs]),
    ("peak-bytes", &[Metric::PeakBytes]),
    ("exceptions", &[Metric::Exceptions]),
];
const METHOD_MEASURES: usize = 5;
const FLOORS: [&str; 2] = ["time-floor", "bytes-floor"];
const TOP_KEYS: [&str; 4] = ["ignore", "thresholds", "budgets", "method"];

impl Config {
    /// The largest file that is read, in bytes.
    pub const MAX_FILE_SIZE: u64 = 1 << 20;

    /// Parses the text of a `ringtrace.toml`.
    pub fn parse(text: &str) -> Result<Self, Error> {
        let table: Table = text.parse().map_err(|error: toml::de::Error| {
            let before = &text.as_bytes()[..error.span().map_or(0, |span| span.start.min(text.len()))];
            let index = before.iter().filter(|&&byte| byte == b'\n').count();
            let line = text.lines().nth(index).unwrap_or("").trim();
            Error(format!("line {}, `{line:.80}`: {}", index + 1, error.message()))
        })?;
        from_table(&table).map_err(Error)
    }
}

fn from_table(table: &Table) -> Result<Config, String> {
    check_keys(table, "at the top level", &TOP_KEYS)?;
    let mut config = Config { program: limits(table, None)?, ..Config::default() };
    let thresholds = table.get("thresholds");
    if let Some(value) = thresholds.and_then(|table| table.get("time-floor")) {
        config.time_floor = Some(percentage(value).map_err(|why| format!("`time-floor`: {why}"))?);
    }
    if let Some(value) = thresholds.and_then(|table| table.get("bytes-floor")) {
        config.bytes_floor =
            amount(value, Metric::PeakBytes).map_err(|why| format!("`bytes-floor`: {why}"))?;
    }
    for pattern in one_or_many(table.get("ignore")) {
        let pattern = pattern.as_str().ok_or("`ignore` must be a list of patterns, such as [\"log_*\"]")?;
        config.ignore.push(pattern.into());
    }
    for method in one_or_many(table.get("method")) {
        let method = method.as_table().ok_or("`method` must be a table, written [[method]]")?;
        check_keys(method, "in [[method]]", &["match", "thresholds", "budgets"])?;
        let pattern = method.get("match").and_then(Value::as_str);
        let pattern = pattern.ok_or("each [[method]] needs one pattern, such as match = \"parse_*\"")?;
        config.methods.push((pattern.into(), limits(method, Some(pattern))?));
    }
    Ok(config)
}

fn one_or_many(value: Option<&Value>) -> &[Value] {
    match value {
        Some(Value::Array(values)) => values,
        Some(value) => std::slice::from_ref(value),
        None => &[],
    }
}

fn check_keys(table: &Table, place: &str, valid: &[&str]) -> Result<(), String> {
    let Some(key) = table.keys().find(|key| !valid.contains(&key.as_str())) else { return Ok(()) };
    let advice = if key == "ignore" {
        "it belongs at the top of the file, before any table".into()
    } else {
        format!("the nearest is `{}`, of {}", nearest(key, valid), valid.join(", "))
    };
    Err(format!("unknown key `{key:.80}` {place}; {advice}"))
}

/// The `thresholds` and `budgets` of the file, or of one `[[method]]`.
fn limits(parent: &Table, pattern: Option<&str>) -> Result<Limits, String> {
    let mut limits = Limits::default();
    let measures = if pattern.is_some() { &MEASURES[..METHOD_MEASURES] } else { &MEASURES };
    for section in ["thresholds", "budgets"] {
        let Some(table) = parent.get(section) else { continue };
        let place = match pattern {
            Some(pattern) => format!("in the {section} of `{pattern}`"),
            None => format!("in [{section}]"),
        };
        let table = table.as_table().ok_or_else(|| format!("there must be a table of measures {place}"))?;
        let mut valid: Vec<_> = measures.iter().map(|(key, _)| *key).collect();
        if pattern.is_none() && section == "thresholds" {
            valid.extend(FLOORS);
        }
        check_keys(table, &place, &valid)?;
        for (key, metrics) in measures {
            let Some(value) = table.get(*key) else { continue };
            let explain = |why| format!("`{key}` {place}: {why}");
            for &metric in *metrics {
                if section == "thresholds" {
                    limits.thresholds[metric] = Some(percentage(value).map_err(explain)?);
                } else {
                    limits.budgets[metric] = Some(amount(value, metric).map_err(explain)?);
                }
            }
        }
    }
    Ok(limits)
}

fn spelled(value: &Value) -> String {
    match value {
        Value::String(text) => format!("`{text:.80}`"),
        Value::Integer(number) => format!("`{number}`"),
        Value::Float(number) => format!("`{number}`"),
        other => format!("this {}", other.type_str()),
    }
}

/// A bare number is refused, since `0.5` may mean 0.5% or 50%.
fn percentage(value: &Value) -> Result<f64, String> {
    let percent = match value {
        Value::Integer(0) => Some(0.0),
        Value::String(text) if text.trim().eq_ignore_ascii_case("off") => return Ok(f64::INFINITY),
        Value::String(text) => text.trim().strip_suffix('%').and_then(|number| number.trim().parse().ok()),
        _ => None,
    };
    let fraction = percent.filter(|percent: &f64| percent.is_finite() && *percent >= 0.0).map(|p| p / 100.0);
    fraction.ok_or_else(|| format!("{} is neither a percentage such as \"2.5%\" nor \"off\"", spelled(value)))
}

fn amount(value: &Value, metric: Metric) -> Result<u64, String> {
    let example = if metric.is_time() {
        "a time such as \"20ms\""
    } else if metric.is_bytes() {
        "a size such as \"4 MiB\""
    } else {
        "a count such as 1000"
    };
    let amount = match value {
        Value::Integer(number) if !metric.is_time() => u64::try_from(*number).ok(),
        Value::String(text) if metric.is_time() => {
            parse_duration(text).ok().and_then(|time| time.as_nanos().try_into().ok())
        }
        Value::String(text) if metric.is_bytes() => parse_size(text).ok(),
        Value::String(text) => text.trim().parse().ok(),
        _ => None,
    };
    amount.ok_or_else(|| format!("{} is not {example}", spelled(value)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::names::Name;

    const EXAMPLE: &str = r#"
ignore = ["log_*"]
[thresholds]
calls = "2 %"
peak-bytes = "off"
time-floor = "1%"
bytes-floor = 0
[budgets]
peak-bytes = "4 MiB"
time = "1.5s"
[[method]]
match = "parse*"
thresholds = { calls = "50%", time = "25%" }
[[method]]
match = "parse_header"
thresholds.calls = 0
budgets.allocations = 1_000
"#;

    #[test]
    fn the_most_specific_limit_holds() {
        let config = Config::parse(EXAMPLE).unwrap();
        let [header, body, other] = ["parse_header(int)", "parse_body", "f"].map(|name| Name::new(name, ""));
        assert_eq!(config.threshold(Some(&header), Metric::Calls), 0.0);
        assert_eq!(config.threshold(Some(&header), Metric::SelfNs), 0.25);
        assert_eq!(config.threshold(Some(&body), Metric::Calls), 0.5);
        assert_eq!(config.threshold(Some(&other), Metric::Calls), 0.02);
        assert_eq!(config.threshold(None, Metric::Allocations), 0.01);
        assert_eq!(config.threshold(None, Metric::TotalNs), 0.05);
        assert_eq!(config.threshold(None, Metric::PeakBytes), f64::INFINITY);
        assert_eq!(config.budget(None, Metric::PeakBytes), Some(4 << 20));
        assert_eq!(config.budget(None, Metric::TotalNs), Some(1_500_000_000));
        assert_eq!(config.budget(Some(&header), Metric::Allocations), Some(1000));
        assert_eq!(config.budget(Some(&body), Metric::SelfNs), None);
        assert_eq!((config.time_floor(true), config.bytes_floor), (0.01, 0));
    }

    #[test]
    fn a_file_from_windows_means_the_same() {
        let saved = format!("\u{feff}{}", EXAMPLE.replace('\n', "\r\n"));
        assert_eq!(Config::parse(&saved).unwrap(), Config::parse(EXAMPLE).unwrap());
        assert_eq!(Config::parse("").unwrap(), Config::default());
    }

    #[test]
    fn mistakes_are_named() {
        for (text, expected) in [
            ("[treshold]", "unknown key `treshold` at the top level; the nearest is `thresholds`"),
            ("[thresholds]\ncals = \"1%\"", "`cals` in [thresholds]; the nearest is `calls`"),
            ("[thresholds]\nignore = []", "at the top of the file"),
            ("[thresholds]\ncalls = 0.5", "`0.5` is neither a percentage"),
            ("[thresholds]\ncalls = \"-1%\"", "`-1%` is neither"),
            ("[thresholds]\ncalls = \"NaN%\"", "`NaN%` is neither"),
            ("[thresholds]\ncalls = 5%", "line 2, `calls = 5%`"),
            ("[budgets]\ntime = 20", "`20` is not a time"),
            ("[budgets]\ncalls = -1", "`-1` is not a count"),
            ("[[method]]\nbudgets.calls = 1", "needs one pattern"),
            ("[[method]]\nmatch = \"f\"\nbudgets.peak-bytes = 1", "`peak-bytes` in the budgets of `f`"),
            (&format!("ignore = {}", "[".repeat(100_000)), "line 1"),
        ] {
            let error = Config::parse(text).unwrap_err().to_string();
            assert!(error.contains(expected), "{error}");
        }
    }
}
