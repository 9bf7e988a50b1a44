//! C# async methods, and waits under Mono.

use super::{MS, cause, items, named, number};
use crate::support::{Scratch, calls, method};

const HANDLE: &str = "Shop.Svc:Handle{async}";

#[test]
fn the_slowest_request_awaited_the_database() {
    let scratch = Scratch::new();
    let program = scratch.csharp("latency/Async.cs", &[]);
    let recorded = scratch.ringtrace(["record", "--waits", "--args=*:Handle", "--", "mono", &program]).ok();
    // Fifty sums of 0 to 29, and the lengths of `row0` to `row49`.
    assert_eq!(recorded.stdout.trim(), (50 * 435 + 240).to_string());
    let report = scratch.ringtrace(["report", "--json", "--slowest=200", "trace.rtrace"]).ok().json();
    let step = |name: &str| {
        let method = items(&report["methods"]).find(|method| method["source_name"] == name);
        method.unwrap_or_else(|| panic!("no {name}"))["name"].as_str().unwrap()
    };
    let (handle, db) = (step(HANDLE), step("Shop.Svc:Db{async}"));
    assert!(handle.contains("/<Handle>c__async") && handle.ends_with(":MoveNext ()"));
    assert_eq!(calls(&report, step("Shop.Svc:Ids{iterator}")), 50 * 31);

    let requests = named(&report["slowest_futures"], handle);
    let slow = requests.iter().find(|request| request["arguments"][0]["value"] == "42").unwrap();
    assert_eq!([&slow["arguments"][0]["name"], &slow["awaited"][0]["name"]], ["id", db]);
    assert!(number(&slow["awaited"][0]["total_ns"]) > 400 * MS && number(&slow["latency_ns"]) > 490 * MS);
    let query = named(&report["slowest_futures"], db)[0];
    assert_eq!([&query["parent"], &query["awaited"][0]["name"]], [handle, "Task.Delay"]);
    let completed: Vec<_> = items(&report["futures"])
        .filter(|it| it["image"] == "Async")
        .map(|it| number(&it["completed"]))
        .collect();
    assert_eq!(completed.iter().sum::<u64>(), 3 * 50 + 2, "{}", report["futures"]);
    let latency = |name| number(&named(&report["slowest_futures"], step(name))[0]["latency_ns"]);
    assert!(latency("Shop.Svc:Quick{async}") + 590 * MS < latency("Shop.Svc:Dawdle{async}"));

    let audit = named(&report["slowest_calls"], "Audit ()")[0];
    assert_eq!(cause(audit), Some(("lock", "Monitor.Enter")));
    assert_eq!(items(&report["locks"]).filter(|lock| lock["stack"].to_string().contains("Audit")).count(), 1);

    let text = scratch.ringtrace(["report", "trace.rtrace"]).ok().stdout;
    assert!(text.contains("awaiting Shop.Svc:Db{async}") && !text.contains(">c__async1:MoveNext"), "{text}");
    for pattern in [HANDLE, "*<Handle>*:MoveNext"] {
        let only = scratch.ringtrace(["report", "--json", "--include", pattern, "trace.rtrace"]).ok().json();
        assert_eq!(method(&only, handle)["calls"], method(&report, handle)["calls"]);
    }
    let replay = scratch.ringtrace(["replay", "--value=42", "trace.rtrace"]).ok().stdout;
    assert!(
        replay.contains(&format!("{HANDLE}  [id = 42] completes after")) && !replay.contains("id = 41"),
        "{replay}"
    );
}
