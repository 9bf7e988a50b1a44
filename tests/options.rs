//! The option parser, patterns and commands, as people type them.
#![cfg(not(ringtrace_portable))]

use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use ringtrace::unstable::control::{Command, parse_command};
use ringtrace_trace::options::{Filter, Options, glob_matches, parse_duration, parse_size};

#[test]
fn sizes_and_times_are_taken_as_people_type_them() {
    for text in ["4194304", "4M", "4m", "4 MiB", "4MB", " 4096 k ", "4_194_304", "0.00390625G"] {
        assert_eq!(parse_size(text), Ok(4 << 20), "{text}");
    }
    for text in ["1.5s", "1500ms", "1500 MS", "1500000us", "1500000\u{b5}s", "0.025min", "1.5 seconds"] {
        assert_eq!(parse_duration(text), Ok(Duration::from_millis(1500)), "{text}");
    }
    for text in ["", "M", "-1", "4X", "1.2.3", "1e9", "99999999999999999999999", "1,5M", "."] {
        assert!(parse_size(text).is_err() && parse_duration(text).is_err(), "{text}");
    }
    assert!(parse_duration("20").unwrap_err().contains("with a unit"));
}

#[test]
fn quotes_backslashes_and_spaces_work() {
    let text =
        "\u{feff} alloc , include=\"T:M (int,int)\",include=a\\,b,, exclude=' x ',output=my trace.rtrace\r\n";
    let options = Options::parse(text).unwrap();
    assert_eq!(
        (options.filter.include, options.filter.exclude),
        (vec!["T:M (int,int)".into(), "a,b".into()], vec![" x ".to_owned()])
    );
    assert_eq!((options.alloc, options.output), (true, Some("my trace.rtrace".into())));
}

#[test]
fn calls_are_the_default_only_when_no_event_is_named() {
    let cases = [
        ("", true),
        ("include=x", true),
        ("alloc", false),
        ("sample", false),
        ("counts", false),
        ("alloc,calls", true),
        ("args=x,alloc", true),
    ];
    for (text, expected) in cases {
        assert_eq!(Options::parse(text).unwrap().times_calls(), expected, "{text}");
    }
}

#[test]
fn merging_adds_events_and_patterns_and_takes_the_later_values() {
    let parse = |text| Options::parse(text).unwrap();
    let all = "calls,alloc,alloc-sample=1K,sample=7,heapshot=exit,args=a,locals,include=i,exclude=e,min-duration=1s,\
               flight=1M,snapshot-signal=USR2,snapshot-over=2s,on-full=drop,ring-size=4K,output=o,port=1";
    let cases = [
        (all, "", all),
        ("", all, all),
        (
            "counts,include=a,port=1",
            "alloc,include=b,include=a,port=2",
            "counts,alloc,include=a,include=b,port=2",
        ),
        ("counts", "calls", "calls"),
    ];
    for (first, second, expected) in cases {
        let mut merged = parse(first);
        merged.merge(&parse(second));
        assert_eq!(merged, parse(expected), "{first} and {second}");
    }
}

#[test]
fn mistakes_name_the_option_and_the_way_out() {
    let cases = [
        ("aloc", "unknown option `aloc`; the nearest is `alloc`"),
        ("--ring_size=4M", "the nearest is `ring-size`"),
        ("Output=x", "the nearest is `output`"),
        ("ring-size=big", "option `ring-size`: `big` is not a size"),
        ("ring-size=1", "from 4K to 1G"),
        ("on-full=dorp", "the nearest is `drop`"),
        ("output", "option `output`: needs a value"),
        ("calls=no", "takes no value"),
        ("calls,counts", "exclude each other"),
        ("port=70000", "not a port"),
        ("sample=0", "not a rate"),
        ("snapshot-signal=USR2", "need `flight=SIZE`"),
        ("flight=1M,snapshot-signal=KILL", "`KILL` is none of"),
        ("include=\"a", "lack a closing \""),
    ];
    for (text, expected) in cases {
        let error = Options::parse(text).unwrap_err().to_string();
        assert!(error.contains(expected), "{text}: {error}");
    }
    assert!(Options::parse(&"calls,".repeat(1 << 20)).unwrap_err().to_string().contains("longer than"));
}

#[test]
fn patterns_match_a_whole_name_with_or_without_parameters_or_an_image() {
    let cases = [
        ("P:Run", true),
        ("*:Run (int[])", true),
        ("app", true),
        ("P:R?n*", true),
        ("Run", false),
        ("P:Run (int)", false),
    ];
    for (pattern, expected) in cases {
        assert_eq!(Filter::matches(pattern, "P:Run (int[])", "app"), expected, "{pattern}");
    }
    assert!(Filter::matches("ns::f", "ns::f(void (*)(int)) const", ""));
}

#[test]
fn commands_are_parsed() {
    assert_eq!(parse_command(" off   calls\r\n", &[]), Ok(Command::Calls(false)));
    assert_eq!(
        parse_command("heapshoot", &["heapshot"]),
        Err("unknown command `heapshoot`; the nearest is `heapshot`, and this program takes status, on, off, filter, flush, snapshot, heapshot".into())
    );
    assert!(parse_command("snapshot /etc/x", &[]).is_err() && parse_command("filter output=x", &[]).is_err());
}

/// The plainest way to match, for comparison.
fn matches_slowly(pattern: &[char], text: &[char]) -> bool {
    match pattern.split_first() {
        None => text.is_empty(),
        Some(('*', rest)) => (0..=text.len()).any(|skipped| matches_slowly(rest, &text[skipped..])),
        Some((wanted, rest)) => {
            text.first().is_some_and(|found| [*found, '?'].contains(wanted))
                && matches_slowly(rest, &text[1..])
        }
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Config::default() })]

    #[test]
    fn printed_options_parse_back(include in prop::collection::btree_set("[a ,=\"'\\\\\u{e9}]{1,8}", 0..4), size in 4096..1u64 << 30, time: u64) {
        let mut options = Options { ring_size: Some(size), min_duration: Some(Duration::from_nanos(time)), ..Options::default() };
        options.filter.include = include.into_iter().collect();
        prop_assert_eq!(Options::parse(&options.to_string()).unwrap(), options);
    }

    #[test]
    fn globs_match_as_the_definition_says(pattern in "[a\u{e9}*?]{0,6}", text in "[a\u{e9}]{0,7}") {
        let chars = |text: &str| text.chars().collect::<Vec<_>>();
        prop_assert_eq!(glob_matches(&pattern, &text), matches_slowly(&chars(&pattern), &chars(&text)));
    }
}
