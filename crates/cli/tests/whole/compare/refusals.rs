//! What cannot be compared gives status 2, never a pass.

use std::fs;

use super::{build, record, regress, ringtrace};

#[test]
fn a_trace_that_is_not_a_whole_good_run_is_refused() {
    let scratch = regress("calls");
    let refuses = |file: &str, why: &str| {
        for arguments in ["base.rtrace FILE", "FILE base.rtrace", "--save out.json FILE"] {
            ringtrace(&scratch, &format!("diff {}", arguments.replace("FILE", file))).exits(2).says(why);
        }
        assert!(!scratch.path("out.json").exists());
    };
    let whole = fs::read(scratch.path("base.rtrace")).unwrap();
    for length in [whole.len() / 2, whole.len() - 1] {
        fs::write(scratch.path("cut.rtrace"), &whole[..length]).unwrap();
        refuses("cut.rtrace", "incomplete");
    }
    record(&scratch, "part", "min-duration=1ms", &["./base"]).ok();
    refuses("part.rtrace", "only a part");
    build(&scratch, "failing", "compare/requests.c", &["-DSTATUS=3"]);
    record(&scratch, "failed", "calls", &["./failing"]).exits(3);
    refuses("failed.rtrace", "failed with status 3");
    fs::write(scratch.path("empty"), "").unwrap();
    refuses("empty", "cannot use empty");
    refuses("absent", "cannot use absent");
}

#[test]
fn traces_of_different_events_are_refused() {
    let scratch = regress("calls");
    for options in ["counts", "calls,alloc", "calls,exclude=step"] {
        record(&scratch, "other", options, &["./base"]).ok();
        ringtrace(&scratch, "diff base.rtrace other.rtrace").exits(2).says("different events").says(options);
    }
    record(&scratch, "other", "ring-size=4M", &["./base"]).ok();
    ringtrace(&scratch, "diff base.rtrace other.rtrace").ok();
}

#[test]
fn a_trace_is_never_overwritten() {
    let scratch = regress("counts");
    let before = fs::read(scratch.path("base.rtrace")).unwrap();
    for arguments in ["--save base.rtrace new.rtrace", "base.rtrace new.rtrace --markdown ./base.rtrace"] {
        ringtrace(&scratch, &format!("diff {arguments}")).exits(2).says("would be overwritten");
    }
    assert_eq!(fs::read(scratch.path("base.rtrace")).unwrap(), before);
}
