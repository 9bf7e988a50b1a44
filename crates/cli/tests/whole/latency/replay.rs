//! `ringtrace replay`, and what calls allocated.

use super::named;
use crate::support::{Scratch, method};

#[test]
fn calls_come_in_order_with_repeats_folded() {
    let scratch = Scratch::new();
    let program = scratch.native("gcc", "latency/steps.c", &["-finstrument-functions"]);
    scratch.ringtrace(["record", "--calls", "--alloc", "--", &program]).ok();
    let replay = |flags: &[&str]| {
        let text = scratch.ringtrace([&["replay", "trace.rtrace"], flags].concat()).ok().stdout;
        text.lines().skip(2).map(|line| line.chars().skip(24).collect()).collect::<Vec<String>>()
    };
    // On a busy machine any call may stand out from its like, so times are taken away for this part.
    scratch.ringtrace(["record", "--counts", "--alloc", "-o", "counts.rtrace", "--", &program]).ok();
    let untimed = scratch.ringtrace(["replay", "counts.rtrace", "--depth=3"]).ok().stdout;
    let lines: Vec<_> = untimed.lines().skip(2).map(|line| &line[24..]).collect();
    let expected = "\
main {
  1,000× leaf
  3× in turn {
    other
    fill {
      · allocates 600 B
      leaf
    }
  }
  5× maybe_slow
  tower {
    tower
  }
}";
    assert_eq!(lines.join("\n"), expected);

    let whole = replay(&[]);
    assert!(whole.iter().filter(|line| line.contains("maybe_slow")).count() >= 3);
    assert_eq!(whole.iter().filter(|line| line.ends_with("tower {")).count(), 999);
    assert_eq!(
        whole.iter().filter(|line| line.ends_with('{')).count(),
        whole.iter().filter(|line| line.contains('}')).count()
    );
    assert!(whole.iter().any(|line| line.ends_with("(1000) tower")) && whole.last().unwrap() == "} main");
    assert_eq!(replay(&["--min-duration=499ms", "--exclude=tower"]), ["main {", "  maybe_slow", "}"]);

    let report = scratch.report("trace.rtrace");
    let expected = serde_json::json!({"count": 3, "bytes": 600});
    assert_eq!(
        [&method(&report, "fill")["allocated"], &named(&report["slowest_calls"], "main")[0]["allocated"]],
        [&expected; 2]
    );
    assert!(method(&report, "main")["allocated"].is_null());
}
