//! Exports of real programs.

use std::fs;

use super::page::start_browser;
use crate::support::{Scratch, run};

#[test]
fn a_mono_program_reaches_the_page_and_mono_s_own_tools() {
    let scratch = Scratch::new();
    let program = scratch.csharp("cases/deep.cs", &[]);
    scratch.ringtrace(["record", "--calls", "--alloc", "--", "mono", &program]).ok();
    for output in ["deep.html", "deep.mlpd", "deep.aotprofile", "deep.folded"] {
        scratch.ringtrace(["export", "trace.rtrace", "-o", output]).ok();
    }

    let calls =
        run(scratch.command("mprof-report").args(["--reports=call", "--verbose", "deep.mlpd"])).ok().stdout;
    assert!(calls.contains(" 501 P:Down (int)") && calls.contains(" 1000 P:Leaf ()"), "{calls}");
    let methods = run(scratch.command("aprofutil").args(["-m", "deep.aotprofile"])).ok().stdout;
    assert!(methods.contains(":Down") && methods.contains(":Leaf"), "{methods}");
    let deepest = format!("P:Main ();{}P:Leaf () ", "P:Down (int);".repeat(501));
    assert!(fs::read_to_string(scratch.path("deep.folded")).unwrap().contains(&deepest));

    let (_turn, mut browser) = start_browser();
    browser.open(&scratch.path("deep.html"));
    assert_eq!(browser.texts("h1, .pill"), ["deep.exe", "Complete trace"]);
    browser.tab("Methods");
    browser.type_into("#methods input", "P:Leaf");
    assert_eq!(browser.texts("#methods tbody td")[..2], ["P:Leaf ()", "1,000"]);
    browser.tab("Memory");
    assert!(
        browser.texts("#memory tbody tr").iter().any(|row| row.contains("1,000") && row.ends_with("Item"))
    );
}
