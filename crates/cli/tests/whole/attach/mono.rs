use serde_json::Value;

use super::{Service, has_note, samples_in};
use crate::support::{Scratch, calls, wait_for};

fn start(scratch: &Scratch, flags: &[&str]) -> Service {
    let program = scratch.csharp("attach/Service.cs", &[]);
    let mut service = Service::start(scratch.mono().args(flags).arg(program));
    ["steps 9", "keep 9", "throw 1", "spin 1"].into_iter().for_each(|command| drop(service.ask(command)));
    service
}

fn orders(report: &Value) -> [Option<u64>; 2] {
    let types = report["allocations"]["types"].as_array().unwrap();
    ["count", "live_count"].map(|key| types.iter().find(|it| it["name"] == "Order")?[key].as_u64())
}

#[test]
fn a_dormant_mono_gives_everything_each_time_it_is_woken() {
    let scratch = Scratch::new();
    let mut service = start(&scratch, &["--profile=ringtrace:dormant,calls"]);
    assert!(!scratch.path("trace.rtrace").exists());
    for count in [500, 70] {
        let report = service.record(&scratch, &["--alloc"], &[&format!("keep {count}"), "collect 1"]);
        assert_eq!((orders(&report), &report["complete"]), ([Some(count); 2], &true.into()));
        service.ask("keep 11");
        assert_eq!(
            calls(&service.record(&scratch, &["--calls"], &[&format!("steps {count}")]), "Service:Step ()"),
            count
        );
        assert!(samples_in(&service.record(&scratch, &[], &["spin 400"]), "Service:Spin (int)") > 20);
    }
    service.ends_well();
}

#[test]
fn a_command_wakes_a_dormant_mono() {
    let scratch = Scratch::new();
    let mut service = start(&scratch, &["--profile=ringtrace:dormant,port=0,output=woken.rtrace"]);
    let port = wait_for("the port", || Some(service.0.printed(2).trim().rsplit_once(':')?.1.to_owned()));
    let control = |command: &str| scratch.ringtrace(["ctl", &port, command]).ok().stdout;
    assert!(control("status").contains("dormant") && !scratch.path("woken.rtrace").exists());
    control("on alloc");
    service.ask("keep 300");
    control("on sample");
    service.ask("spin 400");
    control("off sample");
    service.ends_well();
    let report = scratch.report("woken.rtrace");
    assert_eq!(orders(&report)[0], Some(300));
    assert!(samples_in(&report, "Service:Spin (int)") > 20);
}

#[test]
fn a_plain_mono_gives_what_it_allows_and_says_the_rest() {
    let scratch = Scratch::new();
    let mut service = start(&scratch, &[]);
    scratch
        .ringtrace(["record", "--alloc", "--pid", &service.pid()])
        .exits(2)
        .says("--profile=ringtrace:dormant");
    assert!(!service.has_library());
    for _ in 0..2 {
        let report = service.record(&scratch, &[], &["throw 4", "collect 2", "spin 100"]);
        assert_eq!(
            (&report["exceptions"][0]["type"], &report["exceptions"][0]["count"]),
            (&"System.TimeoutException".into(), &4.into())
        );
        assert!(report["gc"].to_string().contains("pause") && report["samples"]["count"].as_u64() > Some(5));
        assert!(has_note(&report, "notes", "reports no allocations"));
    }
    service.ends_well();
}
