use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use super::{profile, read, remarks};
use crate::support::{Scratch, program, run};

/// Checks an LCOV file against the `runs N` comments of `source`.
#[track_caller]
pub fn assert_lines_as_remarked(lcov: &str, source: &str) {
    let record = lcov.split("end_of_record").find(|record| record.contains(&format!("/{source}\n")));
    let record = record.unwrap_or_else(|| panic!("no {source} in:\n{lcov}"));
    let remarks = remarks(source);
    assert!(!remarks.is_empty());
    for (line, remark) in remarks {
        let expected = format!("\nDA:{line},{}\n", remark.strip_prefix("runs ").unwrap());
        assert!(record.contains(&expected), "no {expected} in:\n{record}");
    }
}

#[track_caller]
fn xpath(scratch: &Scratch, expression: &str) -> String {
    let outcome = run(scratch.command("xmllint").args(["--xpath", expression, "coverage.xml"])).ok();
    outcome.stdout.trim_end().into()
}

/// The count of each statement that ran, by method token, IL offset, line and column.
fn counts(xml: &str) -> BTreeMap<[u32; 4], u32> {
    let (mut counts, mut token) = (BTreeMap::new(), 0);
    for line in xml.lines().map(str::trim) {
        let number = |name: &str| -> u32 {
            line.split_once(&format!(" {name}=\"")).unwrap().1.split('"').next().unwrap().parse().unwrap()
        };
        if line.starts_with("<method ") {
            token = number("token");
        } else if line.starts_with("<statement ") && number("counter") > 0 {
            let key = [token, number("offset"), number("line"), number("column")];
            *counts.entry(key).or_default() += number("counter");
        }
    }
    counts
}

fn classes(scratch: &Scratch) -> BTreeSet<String> {
    xpath(scratch, "//method/@class").lines().map(|line| line.split('"').nth(1).unwrap().into()).collect()
}

#[test]
fn counts_equal_the_stock_module_s_and_the_totals_are_right() {
    let scratch = Scratch::new();
    let exe = scratch.csharp("mono_modes/covered.cs", &["-debug"]);
    fs::write(scratch.path("own.txt"), "+[covered]\n").unwrap();
    run(scratch.mono().args(["--profile=coverage:output=stock.xml,covfilter-file=own.txt", &exe])).ok();
    let outcome = profile(&scratch, "coverage,lcov=out.info,summary", &[&exe]).ok();
    assert_eq!(outcome.stderr, "");

    let stock = counts(&read(&scratch, "stock.xml"));
    assert!(stock.len() > 20);
    assert_eq!(counts(&read(&scratch, "coverage.xml")), stock);
    assert_lines_as_remarked(&read(&scratch, "out.info"), "covered.cs");

    // `Total` ran in full, `Sign` in part, and the constructor not at all.
    let totals = |path: &str| {
        xpath(&scratch, &format!("concat({path}/@method-count, ' ', {path}/@full, ' ', {path}/@partial)"))
    };
    assert_eq!(totals("//class[@name='Shop.Cart']"), "3 1 1");
    assert_eq!(totals("//class[@name='Shop.Cart.Coupon']"), "2 0 0");
    assert_eq!(xpath(&scratch, "count(//assembly)"), "1");
    let ran = "statement[@counter > 0]";
    let missed = "statement[@counter = 0]";
    let recount = format!(
        "concat(count(//method), ' ', count(//method[{ran} and not({missed})]), ' ', count(//method[{ran} and {missed}]))"
    );
    assert_eq!(totals("//assembly[@name='covered']"), xpath(&scratch, &recount));
    assert_eq!(xpath(&scratch, "count(//method[@class='Shop.Box`1' and @name='Put (T)'])"), "1");

    let (table, unrun) = outcome.stdout.split_once("Methods that never ran").unwrap();
    assert!(table.contains("Shop.Box<T>"), "{table}");
    assert!(unrun.contains("Shop.Cart.Coupon:Redeem (int&,string)") && !unrun.contains("Total"), "{unrun}");

    let html = run(scratch.command("genhtml").args(["out.info", "-o", "html"])).ok();
    assert_eq!(html.stderr, "");
    assert!(read(&scratch, "html/index.html").contains("mono_modes"));
}

#[test]
fn names_are_escaped() {
    let scratch = Scratch::new();
    let folder = "a\"b&<c>'\u{1}";
    fs::create_dir(scratch.path(folder)).unwrap();
    scratch.csharp("mono_modes/covered.cs", &["-debug"]);
    for file in ["covered.exe", "covered.exe.mdb"] {
        fs::rename(scratch.path(file), scratch.path(folder).join(file)).unwrap();
    }
    profile(&scratch, "coverage", &[&format!("{folder}/covered.exe")]).ok();
    assert!(xpath(&scratch, "string(//assembly/@filename)").ends_with("/a\"b&<c>'\u{fffd}/covered.exe"));
}

#[test]
fn every_ending_leaves_the_counts() {
    let scratch = Scratch::new();
    let exe = scratch.csharp("mono_modes/covered.cs", &["-debug"]);
    for ending in ["throw", "thread", "exit", "native"] {
        let plain = run(scratch.mono().args([&exe, ending]));
        assert_ne!(plain.status, 0);
        profile(&scratch, "coverage,lcov=out.info", &[&exe, ending]).exits(plain.status);
        assert_lines_as_remarked(&read(&scratch, "out.info"), "covered.cs");
        assert_eq!(xpath(&scratch, "count(//assembly)"), "1");
    }
}

#[test]
fn counts_survive_unloading_and_add_up() {
    let scratch = Scratch::new();
    let [host, plugin] =
        ["host", "plugin"].map(|name| scratch.csharp(&format!("mono_modes/{name}.cs"), &["-debug"]));
    let outcome = profile(&scratch, "coverage,lcov=out.info", &[&host, &plugin]).ok();
    assert_eq!((outcome.stdout.as_str(), outcome.stderr.as_str()), ("unloaded\n", ""));
    assert_lines_as_remarked(&read(&scratch, "out.info"), "host.cs");
    assert_lines_as_remarked(&read(&scratch, "out.info"), "plugin.cs");
}

#[test]
fn a_missing_library_is_said() {
    let scratch = Scratch::new();
    let library = program("mono_modes/absent.cs");
    run(scratch.command("mcs").arg(library).args(["-t:library", "-out:absent.dll"])).ok();
    let exe = scratch.csharp("mono_modes/optional.cs", &["-debug", "-r:absent.dll"]);
    fs::remove_file(scratch.path("absent.dll")).unwrap();
    let outcome = profile(&scratch, "coverage,lcov=out.info", &[&exe]).ok().says("methods are left out");
    assert_eq!(outcome.stdout, "done\n");
    assert_lines_as_remarked(&read(&scratch, "out.info"), "optional.cs");
}

#[test]
fn filter_files_work_however_they_were_saved() {
    let scratch = Scratch::new();
    let exe = scratch.csharp("mono_modes/covered.cs", &["-debug"]);
    let filtered = |bytes: &[u8]| {
        fs::write(scratch.path("filter.txt"), bytes).unwrap();
        profile(&scratch, "coverage,covfilter-file=filter.txt", &[&exe])
    };
    let untidy = "\u{feff}  + [covered]Shop.Cart \r\n\r\n# why\r\n\t-Coupon\r\n+Box<T>";
    let utf16: Vec<u8> = untidy.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [b"+[covered]Shop.Cart\n-Coupon\n+Box<T>\n", untidy.as_bytes(), &utf16] {
        assert_eq!(filtered(bytes).ok().stderr, "");
        assert_eq!(classes(&scratch), ["Shop.Box`1", "Shop.Cart"].map(String::from).into());
    }

    filtered(b"+[mscorlib]System.Console\n").ok();
    let calls = "string(//method[@class='System.Console' and @name='WriteLine (string)']/statement/@counter)";
    assert_eq!(xpath(&scratch, calls), "1");
    filtered(b"+Shop\n+Shpo\n").ok().says("`+Shpo` matches no");
    filtered(b"+Shop\r\nCart\r\n").exits(2).says("filter.txt:2: `Cart` is none of");
}

#[test]
fn missing_symbols_are_said() {
    let scratch = Scratch::new();
    let exe = scratch.csharp("mono_modes/covered.cs", &[]);
    profile(&scratch, "coverage", &[&exe]).ok().says("`covered` has no symbols");
    assert_eq!(xpath(&scratch, "string(//method[@name='Total (int)']/statement/@counter)"), "2");
}
