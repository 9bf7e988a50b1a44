//! One command from a git revision: `bench --base-rev`, `cargo ringtrace` and the GitHub Action.

use std::fs;
use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};

use super::cause;
use crate::support::{Outcome, RINGTRACE, Running, Scratch, calls, program};

/// A repository in the folder `work`, beside a cache of its own.
struct Project(Scratch);

impl Project {
    fn new(prepare: &str) -> Self {
        let project = Self(Scratch::new());
        fs::create_dir(project.0.path("work")).unwrap();
        project.shell(&format!("{prepare}; git init -q; git add .; git -c user.name=test -c user.email=test@localhost commit -qm first")).ok();
        project
    }

    fn of_package(more: &str) -> Self {
        Self::new(&format!(
            "cp -r $PROGRAMS/package/* .; mv manifest.toml Cargo.toml; echo target > .gitignore; {more}"
        ))
    }

    fn shell(&self, line: &str) -> Outcome {
        let path = format!(
            "{}:{}",
            Path::new(RINGTRACE).parent().unwrap().display(),
            std::env::var("PATH").unwrap()
        );
        let mut command = self.0.command("sh");
        command
            .args(["-ec", line])
            .current_dir(self.0.path("work"))
            .env("PATH", path)
            .env_remove("CARGO_TARGET_DIR");
        command.env("XDG_CACHE_HOME", self.0.path("cache")).env("PROGRAMS", program("compare"));
        command.env("TOP", concat!(env!("CARGO_MANIFEST_DIR"), "/../.."));
        // One line builds criterion twice, while other tests run.
        Running::start(&mut command).wait_up_to(Duration::from_secs(400))
    }

    fn change(&self, from: &str, to: &str) {
        self.shell(&format!("git checkout -q .; sed -i 's/{from}/{to}/' src/change.rs")).ok();
    }
}

/// The verdict on each case, or for a regression its cause.
fn outcomes(result: &Value) -> Value {
    let outcome =
        |it: &Value| if it["verdict"] == "regressed" { json!(cause(it)) } else { it["verdict"].clone() };
    result["results"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| (it["name"].as_str().unwrap(), outcome(it)))
        .collect()
}

const BENCH: &str = "ringtrace bench --base-rev HEAD --build 'cc -O1 -fno-inline app.c -o app'";

#[test]
fn any_build_is_compared_with_a_revision_and_the_user_s_files_stay() {
    let project = Project::new("mkdir sub; cp $PROGRAMS/inlined.c sub/app.c; echo app > .gitignore");
    project
        .shell("sed -i 's/ROUNDS 1000/ROUNDS 1200/' sub/app.c; git add .; echo '// more' >> sub/app.c")
        .ok();
    let state =
        || project.shell("git status --porcelain; git diff; git diff --cached; git branch").ok().stdout;
    let before = state();
    // The second time in the kept worktree, as from a hook of git, and by its whole path.
    for (variables, app) in
        [("", "./app"), ("GIT_DIR=$PWD/../.git GIT_INDEX_FILE=$PWD/../.git/index", "$PWD/app")]
    {
        let result = project
            .shell(&format!("cd sub; {variables} {BENCH} --json --bencher ../../totals.json -- {app}"))
            .exits(1)
            .json();
        assert_eq!(cause(&result), ("step", "calls", 1000, 1200));
        assert_eq!(state(), before);
    }
    let totals: Value = serde_json::from_slice(&fs::read(project.0.path("totals.json")).unwrap()).unwrap();
    assert!((1201..1220).contains(&totals["program"]["calls"]["value"].as_u64().unwrap()), "{totals}");

    project.shell(&format!("{BENCH} -- ./app")).exits(2).says("failed in the base `HEAD`");
    project.shell("ringtrace bench --base-rev=absent -- ./app").exits(2).says("no revision `absent`");
    project.shell("cd ..; ringtrace bench --base-rev HEAD -- ./app").exits(2).says("needs a git repository");
}

#[test]
fn each_test_gets_a_verdict() {
    let project = Project::of_package("true");
    project.change("COPIES: usize = 1", "COPIES: usize = 2");
    let result = outcomes(&project.shell("cargo ringtrace test --base HEAD --json").exits(1).json());
    assert_eq!(result["shop tests::labels"], json!(["shop::label", "allocations", 100, 200]));
    assert_eq!((&result["shop tests::works"], result.as_object().unwrap().len()), (&json!("unchanged"), 3));
    assert!(result["shop tests::races"].is_string(), "{result}");
    assert_eq!(project.shell("git status --porcelain --ignored").ok().stdout, " M src/change.rs\n");

    project.change("WORKS: bool = true", "WORKS: bool = false");
    let failed = project.shell("cargo ringtrace test works").exits(2).says("assertion failed");
    assert!(failed.stdout.ends_with("failed: 1 failed\n"), "{}", failed.stdout);
    project.shell("cargo ringtrace test absent").exits(2).says("no test of that name");

    // The Action, with the variables that its step has.
    project.change("COPIES: usize = 1", "COPIES: usize = 3");
    let variables =
        "GITHUB_STEP_SUMMARY=../summary GITHUB_OUTPUT=../output RUNNER_TEMP=.. BASE=HEAD COMMAND=test";
    project.shell(&format!("{variables} ARGUMENTS=\"'labels' --lib\" $TOP/scripts/action.sh")).exits(1);
    let [summary, output] =
        ["summary", "output"].map(|name| fs::read_to_string(project.0.path(name)).unwrap());
    assert!(
        summary.contains("| allocations | 100 | 300 |") && output.starts_with("verdict=regressed\n"),
        "{summary}{output}"
    );
    project.shell(&format!("{variables} BASE=absent $TOP/scripts/action.sh")).exits(2);
    assert!(fs::read_to_string(project.0.path("output")).unwrap().contains("verdict=failed\n"));
}

#[test]
fn the_base_finds_dependencies_beside_the_repository() {
    // One leads to another, and a third is never built. The working tree has none of them.
    let project = Project::new(
        "for name in near far unused; do cargo new -q --lib --vcs none ../$name; done; cargo init -q --lib --name app
         (cd ../near; cargo add -q --path ../far); cargo add -q --path ../near; cargo add -q --optional --path ../unused",
    );
    project.shell("cargo remove -q near unused").ok();
    let outcome = project.shell("cargo ringtrace test --json").ok().says("far is outside the repository");
    assert_eq!(outcomes(&outcome.json()), json!({"app tests::it_works": "unchanged"}));
    assert_eq!(project.shell("find ../cache/ringtrace/bases/*/tree -type l").ok().stdout, "");
}

#[test]
fn a_link_that_a_build_left_in_the_cache_is_not_written_through() {
    let project = Project::new(
        "mkdir ../libs; cargo new -q --lib --vcs none ../libs/near; cargo init -q --lib --name app
         cargo add -q --path ../libs/near",
    );
    let build = "--build \"[ -e ../libs ] || ln -s $(realpath ../libs) ..\"";
    project.shell(&format!("ringtrace bench --base-rev HEAD {build} -- false")).exits(2);
    assert_ne!(project.shell("find ../cache -type l -name libs").ok().stdout, "");
    project.shell("cargo ringtrace test").ok();
    assert!(project.0.path("libs/near/src/lib.rs").is_file());
}

#[test]
fn a_package_is_built_and_recorded_and_cargo_s_own_work_is_not_compared() {
    let project = Project::of_package("true");
    project.shell("cargo ringtrace record -o ../run.rtrace -- 77; cargo ringtrace record -o ../test.rtrace --lib -- labels").ok();
    assert_eq!(
        ["run.rtrace", "test.rtrace"].map(|file| calls(&project.0.report(file), "shop::label")),
        [77, 100]
    );

    let record = |name| {
        project
            .shell(&format!(
                "cargo test --lib --no-run; ringtrace record --alloc -o ../{name}.rtrace -- cargo test --lib"
            ))
            .ok()
    };
    record("base");
    record("same");
    project.0.ringtrace(["diff", "base.rtrace", "same.rtrace"]).ok();
    project.change("COPIES: usize = 1", "COPIES: usize = 2");
    record("new");
    let result = project.0.ringtrace(["diff", "--json", "base.rtrace", "new.rtrace"]).exits(1).json();
    assert_eq!(cause(&result), ("shop::label", "allocations", 100, 200));
}

#[test]
fn benchmarks_of_each_harness_are_judged_for_one_iteration() {
    let project = Project::of_package("cat harnesses/manifest.toml >> Cargo.toml");
    project.shell("sed -i 's/usize = 1/usize = 2/; s/= 1000/= 5000/' src/change.rs").ok();
    let result = outcomes(
        &project.shell("RUSTC_BOOTSTRAP=1 cargo ringtrace bench --json --budget 60s").exits(1).json(),
    );
    for (harness, prefix) in [("criterion", ""), ("divan", "with_divan::"), ("libtest", "")] {
        let of = |case| &result[format!("shop/bench/with_{harness} {prefix}{case}")];
        assert_eq!(*of("label"), json!(["shop::label", "allocations", 1, 2]), "{result}");
        // An iteration takes a few microseconds.
        assert!(
            of("checksum")[0] == "shop::checksum" && of("checksum")[2].as_u64() < Some(100_000),
            "{result}"
        );
    }

    // By hand, the harness makes as many iterations as fit into its time.
    let record = "for time in 0.01 0.03; do ringtrace record --patch --counts --alloc -o ../$time.rtrace -- \
        $(find ../cache -path '*/new/*/deps/with_divan-*' -executable) --bench label --min-time $time --max-time $time; done";
    project.shell(record).ok();
    let result = project.0.ringtrace(["diff", "--json", "0.01.rtrace", "0.03.rtrace"]).ok().json();
    assert_eq!(
        json!([result["verdict"], result["totals"][0]["metric"], result["totals"][0]["new"]]),
        json!(["unchanged", "allocations", 2])
    );
}
