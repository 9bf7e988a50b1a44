//! `cargo ringtrace test` and `cargo ringtrace bench`.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use ringtrace_compare::{Config, Outcome, Profile, Suite, Verdict};
use ringtrace_trace::options::Options;

use super::build::{Built, CargoArgs, KeptFile, Program, build, own_program};
use super::harness::Harness;
use super::neighbours;
use crate::bench::{Clock, Failure, Runner, Trial, TrialArgs, Worktree, forward_signals, names_events};
use crate::diff::gate::write_file;
use crate::terminal;

#[derive(clap::Args)]
#[command(after_help = "\
Exits with 0, also when it cannot tell; with 1 on a regression; or with 2 if a build or a run fails.

Examples:
  cargo ringtrace test --base main
  cargo ringtrace bench --base main parse --markdown comment.md")]
#[command(mut_args = crate::record::hiding(&[crate::record::MONO_FLAGS, &["port", "waits"]]))]
pub struct Args {
    /// Only those whose name holds one of these
    #[arg(value_name = "NAME")]
    filters: Vec<String>,
    /// The git revision to compare the working tree with
    #[arg(long, value_name = "REV", default_value = "HEAD")]
    base: String,
    #[command(flatten)]
    trial: TrialArgs,
    #[command(flatten)]
    cargo: CargoArgs,
}

/// A test or a benchmark of one side.
struct Case<'a> {
    program: &'a Program,
    harness: Harness,
    name: String,
}

struct Gate<'a> {
    args: &'a Args,
    is_of_benchmarks: bool,
    config: Config,
    options: Options,
    worktree: Worktree,
}

pub fn run(args: &Args, is_of_benchmarks: bool) -> Result<ExitCode> {
    let outputs = &args.trial.gate;
    outputs.check_outputs(&[])?;
    let (config, mut options) = (outputs.config()?, args.trial.options()?);
    if !names_events(&options) {
        options.apply("counts,alloc")?;
    }
    if options.records_calls() && options.patch.is_empty() && ringtrace_trace::options::CAN_PATCH {
        options.set("patch", None)?;
    }
    let folder = args.cargo.folder(false)?;
    let mut gate =
        Gate { args, is_of_benchmarks, config, options, worktree: Worktree::of(&folder, &args.base)? };
    let built = gate.build(&folder)?;
    gate.config.may_inline = built.iter().any(|side| side.is_optimized);
    forward_signals();
    let [mut base, new] = [gate.cases(&built[0])?, gate.cases(&built[1])?];
    let kind = if is_of_benchmarks { "benchmark" } else { "test" };
    ensure!(
        !new.is_empty(),
        "there is no {kind}{}",
        if args.filters.is_empty() { "" } else { " of that name" }
    );

    let (mut suite, mut drawn) = (Suite::default(), None);
    let mut pairs: Vec<_> =
        new.into_iter().map(|(name, case)| (base.remove(&name), Some(case), name)).collect();
    pairs.extend(base.into_iter().map(|(name, case)| (Some(case), None, name)));
    for (base, new, name) in pairs {
        let (outcome, sides) = match (base, new) {
            (Some(base), Some(new)) => gate.compare(&name, [base, new]),
            (None, _) => (Outcome::Skipped("the base does not have it"), None),
            (_, None) => (Outcome::Skipped("only the base has it"), None),
        };
        if outputs.prints_table() {
            write_file(Path::new("-"), |out| outcome.write_line(out, &name))?;
        }
        match &outcome {
            Outcome::Failed(why) => terminal::error(why),
            Outcome::Compared(comparison) if comparison.verdict() == Verdict::Regressed => {
                drawn = drawn.or(sides.map(|sides| (comparison.clone(), sides)));
            }
            _ => {}
        }
        suite.0.push((name, outcome));
    }
    suite.common_warnings().for_each(terminal::warning);
    outputs.conclude_suite(&suite, drawn.as_ref().map(|(comparison, sides)| (comparison, sides)))
}

impl Gate<'_> {
    fn build(&self, folder: &Path) -> Result<[Built; 2]> {
        let Self { args, worktree, .. } = self;
        let verb = if self.is_of_benchmarks { "bench" } else { "test" };
        let build_side = |folder: &Path, target: &str, title: &str| {
            terminal::note(format_args!("building {title}"));
            let mut command =
                args.cargo.command(verb, folder, &[own_program()?, "cargo".into(), "describe".into()])?;
            worktree.isolate(&mut command);
            // The examples in the docs are compiled as they run, and so are left out.
            command.args((!self.is_of_benchmarks && !args.cargo.names_targets()).then_some("--tests"));
            command.current_dir(folder).arg("--target-dir").arg(worktree.cache.join(target));
            build(command, title)
        };
        let workspace = args.cargo.folder(true)?;
        let _kept = KeptFile::new(workspace.join("Cargo.lock"));
        let new = build_side(folder, "new", "the working tree")?;
        neighbours::link(worktree, &worktree.place_of(folder)?, &new.folders)?;
        // A project that commits no lock file should still have the same dependencies on both sides.
        if let Some(base) = worktree
            .place_of(&workspace)
            .ok()
            .filter(|base| !worktree.has_committed(&base.join("Cargo.lock")))
        {
            fs::copy(workspace.join("Cargo.lock"), base.join("Cargo.lock"))?;
        }
        Ok([build_side(&worktree.place_of(folder)?, "old", &worktree.title)?, new])
    }

    fn cases<'a>(&self, built: &'a Built) -> Result<BTreeMap<String, Case<'a>>> {
        let (mut cases, filters) = (BTreeMap::new(), &self.args.filters);
        for (target, program) in &built.programs {
            let harness = Harness::of(program)?;
            for name in harness.cases(program, self.is_of_benchmarks)? {
                let title = format!("{target} {name}").trim_end().to_owned();
                let own = if name.is_empty() { target } else { &name };
                if filters.is_empty() || filters.iter().any(|filter| own.contains(filter)) {
                    cases.insert(title, Case { program, harness, name });
                }
            }
        }
        Ok(cases)
    }

    fn compare(&self, name: &str, cases: [Case<'_>; 2]) -> (Outcome, Option<[Profile; 2]>) {
        let harness = cases[1].harness;
        if cases[0].harness != harness {
            return (Outcome::Skipped("its harness has changed"), None);
        }
        let jobs =
            [(&*self.worktree.title, &cases[0]), ("the working tree", &cases[1])].map(|(side, case)| {
                let mut job = case
                    .program
                    .job(format!("`{name}` in {side}"), &harness.once(&case.name, self.is_of_benchmarks));
                job.environment.insert(
                    "CRITERION_HOME".into(),
                    self.worktree.cache.join("criterion").to_string_lossy().into(),
                );
                job
            });
        let (arguments, read_ns) = (harness.timed(), |printed: &str| harness.read_ns(printed));
        let mut options = self.options.clone();
        let clock = match harness {
            _ if !self.is_of_benchmarks => Clock::None,
            Harness::Own => {
                (options.adaptive, options.counts) = (options.adaptive || options.counts, false);
                Clock::Runs
            }
            _ => Clock::Harness { arguments: &arguments, read_ns: &read_ns },
        };
        let compared = Runner::new(jobs, self.args.trial.timeout).and_then(|runner| {
            match (Trial { runner: &runner, options, clock, budget: self.args.trial.budget })
                .run(&self.config)
            {
                Err(error)
                    if error
                        .downcast_ref::<Failure>()
                        .is_some_and(|it| it.side == 0 && !it.is_of_recording) =>
                {
                    // It may be what the change has mended. But a failure that only the tracer brings about is ours.
                    runner.time(1)?;
                    runner.time(0).map_or(Ok(None), |_| Err(error))
                }
                compared => compared.map(Some),
            }
        });
        match compared {
            Ok(Some((comparison, sides))) => (Outcome::Compared(comparison), Some(sides)),
            Ok(None) => (Outcome::Skipped("it fails in the base"), None),
            Err(error) => (Outcome::Failed(format!("{error:#}")), None),
        }
    }
}
