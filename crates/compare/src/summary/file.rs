//! The baseline file: JSON, sorted by name, with one entry a line so that it diffs well.

use std::collections::BTreeMap;
use std::io::{self, Write};

use ringtrace_trace::options::Options;
use serde::{Deserialize, Serialize};

use super::{Failures, Recorded, Subject, Summary};
use crate::Error;
use crate::harness::Part;
use crate::metric::Metric;
use crate::names::Name;

/// Version 1 has none of the keys that have a default here.
const VERSION: u64 = 2;
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

#[derive(Deserialize)]
struct Header {
    ringtrace_summary: Option<u64>,
}

#[derive(Default, Deserialize)]
struct File {
    events: String,
    duration_ns: Option<u64>,
    peak_bytes: u64,
    #[serde(default)]
    peak_bytes_deviation: f64,
    #[serde(default)]
    runs: u32,
    #[serde(default)]
    part: Part,
    #[serde(default)]
    has_live_bytes: bool,
    failures: Option<Failures>,
    methods: Vec<Method>,
    sites: Vec<Site>,
    exceptions: Vec<Exception>,
    #[serde(default)]
    skipped: Vec<Skipped>,
}

#[derive(Serialize, Deserialize)]
struct Skipped {
    name: String,
    image: String,
}

#[derive(Serialize, Deserialize)]
struct Method {
    name: String,
    image: String,
    calls: u64,
    #[serde(default, skip_serializing_if = "is_zero")]
    deviation: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    self_ns: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    total_ns: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    self_error_ns: Option<u64>,
    callers: BTreeMap<String, u64>,
}

#[derive(Serialize, Deserialize)]
struct Site {
    name: String,
    image: String,
    #[serde(rename = "type", default, skip_serializing_if = "String::is_empty")]
    class: String,
    count: u64,
    bytes: u64,
    #[serde(default, skip_serializing_if = "is_zero")]
    live_bytes: u64,
    /// Of those three.
    #[serde(default, skip_serializing_if = "is_zero")]
    deviations: [f64; 3],
    via: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct Exception {
    #[serde(rename = "type")]
    class: String,
    count: u64,
    #[serde(default, skip_serializing_if = "is_zero")]
    deviation: f64,
}

const SITE_METRICS: [Metric; 3] = [Metric::Allocations, Metric::AllocatedBytes, Metric::LiveBytes];

fn is_zero<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Summary {
    /// The largest file that is read, in bytes.
    pub const MAX_FILE_SIZE: u64 = 256 << 20;

    /// Whether a file that starts like this is a summary rather than a trace.
    pub fn is_summary(first_bytes: &[u8]) -> bool {
        first_bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(first_bytes).trim_ascii_start().starts_with(b"{")
    }

    /// Reads what [`write`](Self::write) wrote.
    pub fn parse(bytes: &[u8]) -> Result<Self, Error> {
        let bytes = bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(bytes);
        let damaged = |error| Error(format!("the summary is damaged: {error}"));
        match serde_json::from_slice::<Header>(bytes).map_err(damaged)?.ringtrace_summary {
            Some(1..=VERSION) => {}
            Some(version) => {
                return Err(Error(format!(
                    "the summary has version {version}, and this ringtrace reads up to version {VERSION}"
                )));
            }
            None => {
                return Err(Error("this JSON is not a summary; `ringtrace diff --save` makes one".into()));
            }
        }
        let file: File = serde_json::from_slice(bytes).map_err(damaged)?;
        let options = Options::parse(&file.events)
            .map_err(|error| Error(format!("the summary's `events` are damaged: {error}")))?;
        let mut summary = Self {
            recorded: Recorded::new(&Options { has_other_events: true, ..options }),
            has_times: file.duration_ns.is_some(),
            has_live: file.has_live_bytes,
            part: file.part,
            failures: file.failures,
            repeats: file.runs.saturating_sub(1),
            ..Self::default()
        };
        summary.add_deviation(&Subject::Program, Metric::PeakBytes, file.peak_bytes_deviation);
        let duration = file.duration_ns.unwrap_or(0);
        summary.add(Subject::Program, &[(Metric::PeakBytes, file.peak_bytes), (Metric::TotalNs, duration)]);
        for method in file.methods {
            let name = Name::new(&method.name, &method.image);
            for (caller, calls) in method.callers {
                let edge = Subject::Edge { callee: name.clone(), caller: caller.into() };
                summary.add(edge, &[(Metric::Calls, calls)]);
            }
            let values = [
                (Metric::Calls, method.calls),
                (Metric::SelfNs, method.self_ns.unwrap_or(0)),
                (Metric::TotalNs, method.total_ns.unwrap_or(0)),
            ];
            if let Some(error_ns) = method.self_error_ns {
                summary.add(Subject::Error(name.clone()), &[(Metric::SelfNs, error_ns)]);
            }
            let subject = Subject::Method(name);
            summary.add_deviation(&subject, Metric::Calls, method.deviation);
            summary.add(subject, &values);
        }
        for function in file.skipped {
            summary.add(Subject::Skipped(Name::new(&function.name, &function.image)), &[]);
        }
        for site in file.sites {
            let subject = Subject::Site {
                function: Name::new(&site.name, &site.image),
                callers: site.via.into_iter().map(Into::into).collect(),
                class: site.class.into(),
            };
            for ((metric, value), deviation) in
                SITE_METRICS.into_iter().zip([site.count, site.bytes, site.live_bytes]).zip(site.deviations)
            {
                summary.add_deviation(&subject, metric, deviation);
                summary.add(subject.clone(), &[(metric, value)]);
            }
        }
        for exception in file.exceptions {
            let subject = Subject::Exception(exception.class.into());
            summary.add_deviation(&subject, Metric::Exceptions, exception.deviation);
            summary.add(subject, &[(Metric::Exceptions, exception.count)]);
        }
        Ok(summary)
    }

    /// Writes it. Without times, two runs of a deterministic program give the same bytes.
    pub fn write(&self, out: &mut dyn Write, with_times: bool) -> io::Result<()> {
        let file = self.to_file(with_times && self.has_times);
        writeln!(out, "{{\n  \"ringtrace_summary\": {},", if self.keeps_harness() { 1 } else { VERSION })?;
        writeln!(out, "  \"events\": {},", serde_json::to_string(&file.events)?)?;
        if let Some(failures) = &self.failures {
            writeln!(
                out,
                "  \"runs\": {},\n  \"part\": {},",
                self.runs(),
                serde_json::to_string(&self.part)?
            )?;
            writeln!(out, "  \"failures\": {},", serde_json::to_string(failures)?)?;
            writeln!(out, "  \"has_live_bytes\": {},", self.has_live)?;
        }
        if file.peak_bytes_deviation > 0.0 {
            writeln!(
                out,
                "  \"peak_bytes_deviation\": {},",
                serde_json::to_string(&file.peak_bytes_deviation)?
            )?;
        }
        if let Some(duration) = file.duration_ns {
            writeln!(out, "  \"duration_ns\": {duration},")?;
        }
        write!(out, "  \"peak_bytes\": {}", file.peak_bytes)?;
        write_list(out, "methods", &file.methods)?;
        write_list(out, "sites", &file.sites)?;
        write_list(out, "exceptions", &file.exceptions)?;
        if !file.skipped.is_empty() {
            write_list(out, "skipped", &file.skipped)?;
        }
        writeln!(out, "\n}}")
    }

    fn to_file(&self, with_times: bool) -> File {
        let mut file = File { events: self.recorded.0.to_string(), ..File::default() };
        let mut callers = BTreeMap::<_, BTreeMap<_, _>>::new();
        for (subject, values) in self.values.iter().filter(|_| with_times || !self.recorded.is_adaptive()) {
            if let Subject::Edge { callee, caller } = subject {
                callers.entry(callee).or_default().insert(caller.to_string(), values[Metric::Calls]);
            }
        }
        for (subject, values) in &self.values {
            let time = |metric| with_times.then_some(values[metric]);
            let deviation =
                |metric| (self.deviation(subject, metric).min(u64::MAX as f64) * 100.0).ceil() / 100.0;
            match subject {
                // Only samples have seen it.
                Subject::Method(_)
                    if !with_times && values[Metric::Calls] == 0 && deviation(Metric::Calls) == 0.0 => {}
                Subject::Program => {
                    file.peak_bytes_deviation = deviation(Metric::PeakBytes);
                    (file.peak_bytes, file.duration_ns) = (values[Metric::PeakBytes], time(Metric::TotalNs));
                }
                Subject::Method(name) => file.methods.push(Method {
                    name: name.name.to_string(),
                    image: name.image.to_string(),
                    calls: values[Metric::Calls],
                    deviation: deviation(Metric::Calls),
                    self_ns: time(Metric::SelfNs),
                    total_ns: time(Metric::TotalNs),
                    self_error_ns: (self.values.get(&Subject::Error(name.clone())))
                        .and_then(|error| with_times.then_some(error[Metric::SelfNs])),
                    callers: callers.remove(name).unwrap_or_default(),
                }),
                Subject::Site { function, callers, class } => file.sites.push(Site {
                    name: function.name.to_string(),
                    image: function.image.to_string(),
                    class: class.to_string(),
                    count: values[Metric::Allocations],
                    bytes: values[Metric::AllocatedBytes],
                    live_bytes: values[Metric::LiveBytes],
                    deviations: SITE_METRICS.map(deviation),
                    via: callers.iter().map(ToString::to_string).collect(),
                }),
                Subject::Exception(class) => {
                    file.exceptions.push(Exception {
                        class: class.to_string(),
                        count: values[Metric::Exceptions],
                        deviation: deviation(Metric::Exceptions),
                    });
                }
                Subject::Skipped(name) => {
                    file.skipped.push(Skipped { name: name.name.to_string(), image: name.image.to_string() });
                }
                Subject::Edge { .. } | Subject::Class(_) | Subject::Error(_) => {}
            }
        }
        file
    }
}

fn write_list(out: &mut dyn Write, key: &str, entries: &[impl Serialize]) -> io::Result<()> {
    write!(out, ",\n  \"{key}\": [")?;
    for (index, entry) in entries.iter().enumerate() {
        write!(out, "{}\n    {}", if index == 0 { "" } else { "," }, serde_json::to_string(entry)?)?;
    }
    write!(out, "{}]", if entries.is_empty() { "" } else { "\n  " })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Baselines like this one are in users' repositories, so it must stay readable.
    const VERSION_1: &str = r#"{
  "ringtrace_summary": 1,
  "events": "calls,alloc,exclude=log*",
  "peak_bytes": 64,
  "methods": [
    {"name":"main","image":"[main]","calls":1,"callers":{}},
    {"name":"say \"hi\"\n","image":"libx.so","calls":7,"callers":{"main":7}}
  ],
  "sites": [
    {"name":"f","image":"[main]","type":"string","count":2,"bytes":64,"via":["main"]}
  ],
  "exceptions": []
}
"#;

    #[test]
    fn a_file_is_written_back_unchanged_however_it_was_saved() {
        for text in [VERSION_1.into(), format!("\u{feff}{}", VERSION_1.replace('\n', "\r\n"))] {
            assert!(Summary::is_summary(text.as_bytes()));
            let summary = Summary::parse(text.as_bytes()).unwrap();
            assert_eq!(summary.get(&Subject::Method(Name::new("say \"hi\"\n", "libx.so")))[Metric::Calls], 7);
            let mut written = Vec::new();
            summary.write(&mut written, true).unwrap();
            assert_eq!(String::from_utf8(written).unwrap(), VERSION_1);
        }
    }

    #[test]
    fn other_versions_and_damage_are_refused() {
        let refusal = |text: &str| Summary::parse(text.as_bytes()).unwrap_err().to_string();
        assert!(refusal(&VERSION_1.replace("summary\": 1", "summary\": 3")).contains("version 3"));
        assert!(refusal("{\"schema\": 1}").contains("not a summary"));
        assert!(refusal(&VERSION_1.replace("  \"sites", "<<<<<<< HEAD\n  \"sites")).contains("line 9"));
        assert!(refusal(&VERSION_1.replace("\"calls\":7,", "")).contains("`calls`"));
        for end in 0..VERSION_1.trim_end().len() {
            assert!(Summary::parse(&VERSION_1.as_bytes()[..end]).is_err());
        }
    }
}
