//! Runs the `sh` examples of the docs, and follows their links. Commands that build or test the project
//! itself are in `console` blocks; the Rust examples are doc tests.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::{RINGTRACE, Scratch, program, run};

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

#[test]
fn shell_examples_run() {
    let files = Scratch::new();
    let prepare = "
        cp \"$1/app.c\" \"$1/app.cs\" . && ln -s \"$2/examples\" examples
        cc -g -finstrument-functions app.c -o app && mcs -debug app.cs
        mkdir old new fleet
        for name in program server old/app new/app; do cp app $name; done
        cp app.exe server.exe
        ringtrace record --calls --alloc -- ./app long
        mono --profile=log:calls app.exe";
    let path =
        format!("{}:{}", Path::new(RINGTRACE).parent().unwrap().display(), std::env::var("PATH").unwrap());
    run(files.command("sh").args(["-ec", prepare, "sh"]).arg(program("docs")).arg(root()).env("PATH", &path))
        .ok();

    let mut examples = 0;
    for (page, text) in pages() {
        let blocks: Vec<&str> =
            text.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap()).collect();
        examples += blocks.len();
        // A verdict on the time of a loaded machine is not what is being tested.
        let script = blocks
            .concat()
            .replace("ringtrace bench ", "judged ringtrace bench --budget 1s ")
            .replace(" && ", "\n");
        let script = format!("judged() {{ \"$@\" || [ $? = 1 ]; }}\ncp -a \"$1\" .\n{script}");
        let scratch = Scratch::new();
        let mut shell = scratch.command("sh");
        let outcome = run(shell
            .args(["-exc", &script, "sh"])
            .arg(files.path("."))
            .env("PATH", &path)
            .env("TMPDIR", scratch.path("")));
        assert_eq!(outcome.status, 0, "{}:\n{}", page.display(), outcome.stderr);
    }
    assert!(examples >= 20, "only {examples} examples were found");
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
