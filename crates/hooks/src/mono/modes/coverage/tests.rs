//! The options, and the three formats of one small program.

use super::data::{Method, Statement};
use super::*;

fn statements(lines_and_counts: &[(u32, u64)]) -> Vec<(u32, Statement)> {
    let statement = |&(line, count)| Statement { count, file: "a.cs".into(), line, column: 9 };
    (0..).zip(lines_and_counts.iter().map(statement)).collect()
}

/// `Add` ran in two instantiations, and one of its statements in neither. `Idle` never ran.
fn printed(format: Format) -> String {
    let method = |name: &str| Method {
        class: "Box<T>".into(),
        metadata_class: "Box`1".into(),
        name: name.into(),
        ..Method::default()
    };
    let (mut add, mut idle) = (method("Add (int,T&)"), method("Idle\n\"\u{1}"));
    add.add_counts(statements(&[(3, 2), (3, 5), (4, 0), (0xfeefee, 2)]));
    add.add_counts(statements(&[(3, 1), (3, 1)]));
    idle.statements = statements(&[(8, 0)]).into_iter().collect();
    let methods = [(1, add), (2, idle)].into();
    let mut bytes = Vec::new();
    format(&mut bytes, &[Assembly { name: "app".into(), guid: "G".into(), file: "app.exe".into(), methods }])
        .unwrap();
    String::from_utf8(bytes).unwrap()
}

#[test]
fn lcov_counts_a_line_by_its_busiest_statement_and_leaves_hidden_lines_out() {
    let expected = [
        "TN:",
        "SF:a.cs",
        "FN:3,Box<T>:Add (int;T&)",
        "FN:8,Box<T>:Idle\u{fffd}\"\u{fffd}",
        "FNDA:3,Box<T>:Add (int;T&)",
        "FNDA:0,Box<T>:Idle\u{fffd}\"\u{fffd}",
        "FNF:2",
        "FNH:1",
        "DA:3,6",
        "DA:4,0",
        "DA:8,0",
        "LF:3",
        "LH:1",
        "end_of_record",
    ];
    assert_eq!(printed(lcov::write).lines().collect::<Vec<_>>(), expected);
}

#[test]
fn xml_adds_up_instantiations_and_keeps_names_as_text() {
    let xml = printed(xml::write);
    for line in [
        r#"<assembly name="app" guid="G" filename="app.exe" method-count="2" full="0" partial="1"/>"#,
        r#"<class name="Box&lt;T&gt;" method-count="2" full="0" partial="1"/>"#,
        r#"<method assembly="app" class="Box`1" name="Add (int,T&amp;)" filename="a.cs" token="1">"#,
        r#"<statement offset="1" counter="6" line="3" column="9"/>"#,
        "name=\"Idle&#10;&quot;\u{fffd}\"",
    ] {
        assert!(xml.contains(line), "no {line} in:\n{xml}");
    }
}

#[test]
fn the_summary_has_totals_and_the_methods_that_never_ran() {
    let summary = printed(summary::write);
    let (table, unrun) = summary.split_once("\nMethods that never ran\n").unwrap();
    let total: Vec<_> = table.lines().last().unwrap().split_whitespace().collect();
    assert_eq!(total[1..], ["3/5", "2", "0", "1", "total"]);
    assert!(
        unrun.lines().count() == 1 && unrun.starts_with("  Box<T>:Idle") && unrun.ends_with("a.cs:8\n"),
        "{unrun}"
    );
}

#[test]
fn a_summary_goes_to_standard_output_unless_it_has_a_file() {
    let summary = |text| CoverageOptions::parse(text).unwrap().summary;
    assert_eq!(["", "summary", "summary=s"].map(summary), [None, Some("#1".into()), Some("s".into())]);
    assert_eq!(CoverageOptions::parse("covfilter-file=a,covfilter-file=b").unwrap().filter_files, ["a", "b"]);
}
