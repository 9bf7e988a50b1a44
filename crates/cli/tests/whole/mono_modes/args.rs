use std::io;

use ringtrace_trace::{ArgumentRole, Batch, Catalog, Event, Reader, Sink};

use super::profile;
use crate::support::Scratch;

/// The calls that have values, as they end.
#[derive(Default)]
struct Values {
    open: std::collections::HashMap<ringtrace_trace::ThreadId, Vec<(String, Vec<String>)>>,
    calls: Vec<String>,
}

impl Sink for Values {
    fn events(&mut self, catalog: &Catalog, batch: &Batch) -> io::Result<()> {
        let open = self.open.entry(batch.thread()).or_default();
        for (_, event) in batch {
            match event {
                Event::Enter(method) | Event::Resume(method) => {
                    open.push((catalog.method(method).name.clone(), Vec::new()));
                }
                Event::Argument { role, name, value } => {
                    let label = match role {
                        ArgumentRole::Result => format!("result {name}"),
                        ArgumentRole::Local => format!("local {name}"),
                        _ => name.into(),
                    };
                    open.last_mut().unwrap().1.push(format!("{} = {value}", label.trim()));
                }
                Event::Leave(_) => {
                    let (name, values) = open.pop().unwrap();
                    if !values.is_empty() {
                        let bare = name.split_once(':').unwrap().1.split([' ', '<']).next().unwrap();
                        self.calls.push(format!("{bare}: {}", values.join("; ")));
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }
}

/// A line for each call with values, in the order in which they ended.
pub fn recorded(scratch: &Scratch, file: &str) -> Vec<String> {
    let mut values = Values::default();
    Reader::open(scratch.path(file)).unwrap().read_into(&mut values).unwrap();
    values.calls
}

#[test]
fn values_of_every_kind_are_right_when_compiled_and_when_interpreted() {
    let named = "Named { Name = \"n\", At = Point { X = 1, Y = 2.0 }, Tint = Color.Red }";
    let expected = [
        "Integers: a = -1; b = 255; c = -300; d = 65535; e = -2147483647; f = 4294967295; \
         g = -9223372036854775808; h = 18446744073709551615; result = -2147483648",
        "Others: a = true; b = '\\n'; c = 1.5; d = -0.1; e = -12.050; f = -7; g = 0x1230; result = -0.2",
        "Single: a = 5.0; result = 2.5",
        "Enums: known = Color.Green; unknown = (Color)-5; result = Color.Red",
        &format!(
            r#"Strings: plain = "héllo"; missing = null; odd = "a\"b\\\u001b\ud800"; lengthy = "{}"... (5000 characters); result = "héllo!""#,
            "x".repeat(200)
        ),
        ".ctor: x = 4; y = 0.25; this = Point { X = 4, Y = 0.25 }",
        &format!(
            "Structs: small = Point {{ X = 3, Y = 4.5 }}; nested = {named}; large = Large; \
             maybe = System.Nullable<System.Int32> {{ hasValue = true, value = 8 }}; result = Point {{ X = 4, Y = 0.25 }}"
        ),
        &format!("Nested: value = {named}; result = {named}"),
        "References: counter = 41; point = Point { X = 5, Y = 6.0 }; \
         result counter = 42; result text = \"set\"; result point = Point { X = 9, Y = 6.0 }",
        "Nowhere: missing = <unavailable>; result missing = <unavailable>",
        ".ctor: this = Probe",
        "Objects: this = Probe; boxed = System.Int32; array = System.Int32[]; \
         list = System.Collections.Generic.List<System.String>; result = Probe",
        "Shared: value = \"shared\"; result = \"shared\"",
        "Shared: value = 77; result = 77",
        "ProbeShift: this = Point { X = 9, Y = 6.0 }; by = 2; result = 11",
        "Locals: given = 3; result = 8",
        "Throws: code = 13",
        "Reassigns: a = 7; result = 45",
    ];
    let scratch = Scratch::new();
    let exe = scratch.csharp("mono_modes/values.cs", &["-unsafe", "-debug"]);
    for engine in ["--optimize=inline", "--interp=-inline"] {
        let outcome = profile(&scratch, "args=Probe:*,args=Point:*", &[engine, &exe]).ok();
        assert_eq!((outcome.stdout.as_str(), outcome.stderr.as_str()), ("45\n", ""));
        let calls = recorded(&scratch, "trace.rtrace");
        calls.iter().zip(expected).for_each(|(call, expected)| assert_eq!(call, expected, "{engine}"));
        assert_eq!(calls.len(), expected.len());
    }
}

#[test]
fn locals_are_right_when_interpreted() {
    let scratch = Scratch::new();
    let exe = scratch.csharp("mono_modes/values.cs", &["-unsafe", "-debug"]);
    assert_eq!(
        profile(&scratch, "args=*:Reassigns,args=*:Locals*,locals", &["--interp=-cprop", &exe]).ok().stderr,
        ""
    );
    let expected = [
        "Locals: given = 3; result = 8; local copy = 3; local wide = 5; local half = 1.5; local yes = true; \
         local tint = Color.Green; local point = Point { X = 1, Y = 2.0 }; local array = System.Int32[]; \
         local none = null; local word = \"w3\"; local constant = 4",
        "Reassigns: a = 7; result = 45; local doubled = 42; local word = \"w21\"",
    ];
    assert_eq!(recorded(&scratch, "trace.rtrace"), expected);
}

#[test]
fn values_stay_right_while_the_collector_moves_objects() {
    const CALLS: usize = 20_000;
    let scratch = Scratch::new();
    let exe = scratch.csharp("mono_modes/churn_args.cs", &[]);
    profile(&scratch, "args=*:Echo", &[&exe, &CALLS.to_string()]).ok();
    let calls = recorded(&scratch, "trace.rtrace");
    assert_eq!(calls.len(), CALLS);
    for (i, call) in calls.iter().enumerate() {
        let text = format!("\"v{i}\"");
        let expected = format!(
            "Echo: number = {i}; text = {text}; pair = Churn.Pair {{ Text = {text}, Number = {i} }}; \
             slot = {text}; result slot = {text}; result = {text}"
        );
        assert_eq!(*call, expected);
    }
}

#[test]
fn the_report_names_the_slow_request_and_where_its_time_went() {
    let scratch = Scratch::new();
    let exe = scratch.csharp("cases/slowreq.cs", &[]);
    scratch.ringtrace(["record", "--args", "*:Handle", "--", "mono", &exe]).ok();
    // On a busy machine other calls are slow too, so this asks only that the right one is among them.
    let show = |form| scratch.ringtrace(["report", "trace.rtrace", "--slowest=1000", form]).ok();
    let report = show("--json").json();
    let mut slow = report["slowest_calls"].as_array().unwrap().iter();
    let handle = slow.find(|call| call["arguments"][0]["value"] == "73421").unwrap();
    assert_eq!(handle["name"], "P:Handle (int)");
    assert_eq!(handle["spent"][0]["name"], "P:Lookup (int)");
    assert!(handle["duration_ns"].as_u64().unwrap() >= 45_000_000);
    assert!(show("--only=slowest").stdout.contains("id = 73421"));
}

#[test]
fn what_cannot_be_recorded_is_said() {
    let scratch = Scratch::new();
    let exe = scratch.csharp("mono_modes/values.cs", &["-unsafe", "-debug"]);
    profile(&scratch, "args=*:Reassigns,args=*:Mistyped,locals", &["--interp", &exe])
        .ok()
        .says("`args=*:Mistyped` matches no method")
        .says("No locals are recorded: they are right only under `mono --interp=-cprop`");
    assert_eq!(recorded(&scratch, "trace.rtrace"), ["Reassigns: a = 7; result = 45"]);
    assert_eq!(scratch.report("trace.rtrace")["problems"].as_array().unwrap().len(), 2);
}
