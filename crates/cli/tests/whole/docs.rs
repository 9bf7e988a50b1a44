//! Runs the `sh` examples of the docs, checks the output that they show, and follows their links.
//!
//! A `text` block right after an `sh` block shows lines of its output, and `...` stands for lines that are
//! left out. Commands that build or test the project itself are in `console` blocks. The Rust examples
//! are doc tests.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::{RINGTRACE, Scratch, program, run};

const TUTORIAL: &str = "docs/tutorial.md";

fn root() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."))
}

fn pages() -> Vec<(PathBuf, String)> {
    let files = fs::read_dir(root()).unwrap().chain(fs::read_dir(root().join("docs")).unwrap());
    let paths = files
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().is_some_and(|end| end == "md"));
    paths.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

fn search_path() -> String {
    format!("{}:{}", Path::new(RINGTRACE).parent().unwrap().display(), std::env::var("PATH").unwrap())
}

/// An `sh` block, with the output that the page shows for it and the output that it really has.
struct Example<'a> {
    commands: &'a str,
    shown: &'a str,
    printed: String,
}

/// Runs the examples of a page in one shell, in a copy of the folder `files`.
#[track_caller]
fn run_examples<'a>(page: &Path, text: &'a str, files: &Scratch) -> Vec<Example<'a>> {
    let blocks: Vec<_> =
        text.split("```sh\n").skip(1).map(|rest| rest.split_once("```\n").unwrap()).collect();
    // A verdict on the time of a loaded machine is not what is being tested.
    let mut script = "judged() { \"$@\" || [ $? = 1 ]; }\ncp -a \"$1\" .\n".to_owned();
    for (index, (commands, _)) in blocks.iter().enumerate() {
        let commands =
            commands.replace("ringtrace bench ", "judged ringtrace bench --budget 1s ").replace(" && ", "\n");
        script += &format!("{{\n{commands}}} > \"$TMPDIR/output-{index}\" 2>&1\n");
    }
    let scratch = Scratch::new();
    let mut shell = scratch.command("sh");
    shell.args(["-ec", &script, "sh"]).arg(files.path("."));
    let outcome = run(shell.env("PATH", search_path()).env("TMPDIR", scratch.path("")));

    let examples = blocks.iter().enumerate().map_while(|(index, (commands, after))| {
        let shown = after.strip_prefix("\n```text\n").map_or("", first_block);
        Some(Example {
            commands,
            shown,
            printed: fs::read_to_string(scratch.path(&format!("output-{index}"))).ok()?,
        })
    });
    let examples: Vec<_> = examples.collect();
    let last = examples.last().map(|last| format!("{}\n{}", last.commands, last.printed));
    assert_eq!(outcome.status, 0, "{}:\n{}{}", page.display(), last.unwrap_or_default(), outcome.stderr);
    examples
}

fn first_block(text: &str) -> &str {
    text.split("```").next().unwrap()
}

/// A line without what varies from run to run: times, shares, the width of columns, and a tree's branches.
fn without_times(line: &str) -> String {
    let words: Vec<_> = line.split([' ', '│', '├', '└']).filter(|word| !word.is_empty()).collect();
    let is_unit = |word: &&str| ["ns", "µs", "ms", "s"].contains(&word.trim_end_matches(';'));
    let is_share = |word: &str| word.ends_with('%') && !word.starts_with('+');
    let masked = words.iter().enumerate().map(|(index, word)| {
        let varies = is_unit(word) || words.get(index + 1).is_some_and(is_unit) || is_share(word);
        if varies { "#" } else { word }
    });
    masked.collect::<Vec<_>>().join(" ")
}

/// A line without any figures, since some of Mono's depend on its version and on the locale.
fn without_figures(line: &str) -> String {
    without_times(line).replace(|letter: char| letter.is_ascii_digit() || ",.".contains(letter), "")
}

/// Describes the lines that are shown and were not printed, if there are any.
fn untrue_lines(shown: &str, printed: &str, mask: fn(&str) -> String) -> Option<String> {
    let real: Vec<_> = printed.lines().map(mask).collect();
    let claims = shown.lines().filter(|line| !["", "..."].contains(&line.trim()));
    let untrue: Vec<_> = claims.filter(|line| !real.contains(&mask(line))).collect();
    (!untrue.is_empty())
        .then(|| format!("the page shows\n{}\nbut the output is\n{printed}", untrue.join("\n")))
}

/// A folder that stands for the top of a checkout.
fn checkout() -> Scratch {
    let files = Scratch::new();
    std::os::unix::fs::symlink(root().join("examples"), files.path("examples")).unwrap();
    files
}

#[test]
fn shell_examples_run() {
    let files = checkout();
    let prepare = "
        cp \"$1/app.c\" \"$1/app.cs\" .
        cc -g -finstrument-functions app.c -o app && mcs -debug app.cs
        mkdir old new fleet
        for name in program server old/app new/app; do cp app $name; done
        ringtrace record --calls --alloc -o server.rtrace -- ./app long
        cp server.rtrace trace.rtrace

        mcs -debug examples/tutorial/Shop.cs -out:Shop.exe
        cc -g -finstrument-functions examples/tutorial/shop.c -o shop && cp shop old
        sed 's/return cost;/return cost - find_price(\"item-00000\");/' examples/tutorial/shop.c > new/shop.c
        cc -g -finstrument-functions new/shop.c -o new/shop";
    run(files.command("sh").args(["-ec", prepare, "sh"]).arg(program("docs")).env("PATH", search_path()))
        .ok();

    let (mut examples, mut outputs, mut faults) = (0, 0, Vec::new());
    for (page, text) in pages().iter().filter(|(page, _)| !page.ends_with(TUTORIAL)) {
        for example in run_examples(page, text, &files) {
            // The README shows its report at the top, ahead of the commands.
            let is_readme = page.ends_with("README.md") && example.commands.contains("ringtrace report");
            let shown =
                if is_readme { first_block(text.split_once("```text\n").unwrap().1) } else { example.shown };
            let fault = untrue_lines(shown, &example.printed, without_figures);
            faults.extend(fault.map(|fault| format!("{}: {fault}", page.display())));
            examples += 1;
            outputs += usize::from(!shown.is_empty());
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert!(examples >= 20, "only {examples} examples were found");
    assert!(outputs >= 15, "only {outputs} outputs were found");
}

/// Unlike the other pages, the tutorial promises exact counts, sizes and line numbers.
#[test]
fn the_tutorial_does_what_it_says() {
    let page = root().join(TUTORIAL);
    let text = fs::read_to_string(&page).unwrap();
    let examples = run_examples(&page, &text, &checkout());
    for Example { commands, shown, printed } in &examples {
        if let Some(fault) = untrue_lines(shown, printed, without_times) {
            panic!("{commands}\n{fault}");
        }
    }
    let all_shown: String = examples.iter().map(|example| example.shown).collect();
    for finding in ["find_price  (shop.c:", "Live at the end", "regressed: find_price", "exit status 1"] {
        assert!(all_shown.contains(finding), "the tutorial no longer shows `{finding}`");
    }

    let mut report = examples.iter().flat_map(|example| example.printed.lines());
    let slowest = report.find(|line| line.contains("(shop.c:")).unwrap();
    assert!(slowest.contains("find_price"), "{slowest}");
}

#[test]
fn a_wrong_count_is_noticed_and_a_different_time_is_not() {
    let is_true = |shown| untrue_lines(shown, "  9 µs  5.0%  900  ├ f\n", without_times).is_none();
    assert!(is_true("1.5 ms 94.7% 900 └ f\n..."));
    assert!(!is_true("9 µs 5.0% 901 ├ f") && !is_true("9 µs 5.0% 900 ├ g"));
}

/// The anchor that a Markdown renderer gives a heading.
fn anchor(heading: &str) -> String {
    let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
    words.replace(|letter: char| !letter.is_alphanumeric() && !"-_".contains(letter), "")
}

#[test]
fn links_lead_somewhere() {
    let mut broken = Vec::new();
    for (page, text) in pages() {
        let targets = text.split("](").skip(1).filter_map(|rest| rest.split([')', '#']).next());
        let files = targets.filter(|target| !target.is_empty() && !target.contains("://"));
        broken.extend(
            files
                .filter(|file| !page.with_file_name(file).exists())
                .map(|file| format!("{}: {file}", page.display())),
        );
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn links_to_sections_lead_to_headings() {
    let mut broken = Vec::new();
    for (page, text) in pages() {
        let targets = text.split("](").skip(1).filter_map(|rest| rest.split(')').next()?.split_once('#'));
        for (file, section) in targets.filter(|(file, _)| !file.contains("://")) {
            let target =
                fs::read_to_string(if file.is_empty() { page.clone() } else { page.with_file_name(file) });
            if !target.unwrap().lines().any(|line| line.starts_with('#') && anchor(line) == section) {
                broken.push(format!("{}: {file}#{section}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

/// The crate's package has this page and no other.
#[test]
fn the_crates_front_page_names_no_other_page() {
    let text = fs::read_to_string(root().join("docs/rust.md")).unwrap();
    assert!(!text.contains(".md") && !text.contains("]("));
}
