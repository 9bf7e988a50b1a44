//! Has Cargo build, and learns how it would run each program.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::bench::Job;

/// The flags that are passed on to Cargo.
#[derive(clap::Args)]
#[command(next_help_heading = "Cargo")]
pub struct CargoArgs {
    /// Only this package (repeatable)
    #[arg(short, long, value_name = "NAME")]
    package: Vec<String>,
    /// Every package of the workspace
    #[arg(long)]
    workspace: bool,
    /// The library's own tests
    #[arg(long)]
    pub lib: bool,
    /// This binary
    #[arg(long, value_name = "NAME")]
    bin: Vec<String>,
    /// This example
    #[arg(long, value_name = "NAME")]
    example: Vec<String>,
    /// This file of tests
    #[arg(long, value_name = "NAME")]
    pub test: Vec<String>,
    /// This file of benchmarks
    #[arg(long, value_name = "NAME")]
    pub bench: Vec<String>,
    /// Turn these features on
    #[arg(short = 'F', long, value_name = "LIST")]
    features: Vec<String>,
    /// Turn every feature on
    #[arg(long)]
    all_features: bool,
    /// Leave the default features off
    #[arg(long)]
    no_default_features: bool,
    /// Build with the profile `release`
    #[arg(short, long, conflicts_with = "profile")]
    release: bool,
    /// Build with this profile
    #[arg(long, value_name = "NAME")]
    profile: Option<String>,
    /// Fail if Cargo.lock would change
    #[arg(long)]
    locked: bool,
    /// Do not use the network
    #[arg(long)]
    offline: bool,
    /// The package's Cargo.toml [default: the nearest]
    #[arg(long, value_name = "FILE")]
    manifest_path: Option<PathBuf>,
}

fn cargo() -> Command {
    Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()))
}

fn printed_by(command: &mut Command, what: &str) -> Result<String> {
    let output = command.stderr(Stdio::inherit()).output().context("cannot run cargo")?;
    ensure!(output.status.success(), "cargo could not {what}");
    Ok(String::from_utf8_lossy(&output.stdout).into())
}

/// What Cargo says of the workspace that a folder is in, without its dependencies.
pub fn metadata(folder: &Path) -> Result<Value> {
    let mut command = cargo();
    command.args(["metadata", "--no-deps", "--format-version=1"]).current_dir(folder);
    Ok(serde_json::from_str(&printed_by(
        &mut command,
        &format!("read the package in {}", folder.display()),
    )?)?)
}

impl CargoArgs {
    /// The folder of the package, or else of its `workspace`.
    pub fn folder(&self, workspace: bool) -> Result<PathBuf> {
        let mut command = cargo();
        command.args(["locate-project", "--message-format=plain"]).args(workspace.then_some("--workspace"));
        self.manifest_path.iter().for_each(|path| _ = command.arg("--manifest-path").arg(path));
        let manifest = printed_by(&mut command, "find a package")?;
        Ok(Path::new(manifest.trim_end()).parent().context("the manifest has no folder")?.into())
    }

    /// Where the user's own builds go.
    pub fn target_folder(&self) -> Result<PathBuf> {
        Ok(serde_json::from_value(metadata(&self.folder(false)?)?["target_directory"].take())?)
    }

    pub fn names_targets(&self) -> bool {
        self.lib || [&self.bin, &self.example, &self.test, &self.bench].iter().any(|names| !names.is_empty())
    }

    /// A command of Cargo that builds with names and lines, and gives each program to the words of `runner`.
    pub fn command(&self, verb: &str, folder: &Path, runner: &[String]) -> Result<Command> {
        let version = printed_by(cargo().arg("-vV"), "tell its version")?;
        let host =
            version.lines().find_map(|line| line.strip_prefix("host: ")).context("cargo names no host")?;
        let usual = if verb == "run" { "dev" } else { verb };
        let profile = self.profile.as_deref().unwrap_or(if self.release { "release" } else { usual });
        let mut command = cargo();
        command.args([verb, "--profile", profile, "--manifest-path"]).arg(folder.join("Cargo.toml"));
        let named = [
            ("-p", &self.package),
            ("--bin", &self.bin),
            ("--example", &self.example),
            ("--test", &self.test),
            ("--bench", &self.bench),
            ("-F", &self.features),
        ];
        named.iter().for_each(|(flag, values)| {
            values.iter().for_each(|value| _ = command.args([flag, value.as_str()]))
        });
        let switches = [
            ("--workspace", self.workspace),
            ("--lib", self.lib),
            ("--all-features", self.all_features),
            ("--no-default-features", self.no_default_features),
            ("--locked", self.locked),
            ("--offline", self.offline),
        ];
        command.args(switches.iter().filter(|(_, is_on)| *is_on).map(|(flag, _)| flag));
        let settings = [
            format!("profile.{profile}.debug=1"),
            format!("profile.{profile}.strip=false"),
            format!("target.{host}.runner={}", json!(runner)),
        ];
        settings.iter().for_each(|setting| _ = command.args(["--config", setting]));
        Ok(command)
    }
}

pub fn own_program() -> Result<String> {
    let path = std::env::current_exe().context("cannot find the ringtrace program")?;
    path.into_os_string().into_string().ok().context("the path of ringtrace is not UTF-8, which Cargo needs")
}

/// How Cargo would run a program.
#[derive(Serialize, Deserialize)]
pub struct Program {
    pub path: String,
    folder: PathBuf,
    environment: BTreeMap<String, String>,
}

/// Stands in for a program, as Cargo's runner.
pub fn describe(words: &[String]) -> Result<ExitCode> {
    let environment =
        std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    let program = Program {
        path: words[0].clone(),
        folder: std::env::current_dir()?,
        environment: environment.collect(),
    };
    println!("{}", json!({"program": program}));
    Ok(ExitCode::SUCCESS)
}

impl Program {
    pub fn job(&self, title: String, arguments: &[&str]) -> Job {
        let words = [&*self.path].iter().chain(arguments).map(|&word| word.into()).collect();
        Job {
            title,
            words,
            folder: Some(self.folder.clone()),
            environment: self.environment.clone(),
            keeps_output: true,
        }
    }
}

/// The programs of one side, each with a name that holds for both.
#[derive(Default)]
pub struct Built {
    pub programs: Vec<(String, Program)>,
    /// The folders of the packages that came from a path.
    pub folders: BTreeSet<PathBuf>,
    pub is_optimized: bool,
}

/// `command` has [`describe`] as its runner.
pub fn build(mut command: Command, side: &str) -> Result<Built> {
    let printed =
        printed_by(command.arg("--message-format=json-render-diagnostics"), &format!("build {side}"))?;
    let (mut built, mut targets) = (Built::default(), BTreeMap::new());
    for mut message in printed.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok()) {
        built.is_optimized |= message["profile"]["opt_level"].as_str().is_some_and(|level| level != "0");
        if message["package_id"].as_str().is_some_and(|id| id.contains("path+file:")) {
            let manifest = message["manifest_path"].as_str().map(Path::new);
            built.folders.extend(manifest.and_then(Path::parent).map(PathBuf::from));
        }
        if let (Some(path), Some(name)) = (message["executable"].as_str(), message["target"]["name"].as_str())
        {
            let kind = message["target"]["kind"][0]
                .as_str()
                .filter(|kind| ["bin", "test", "bench", "example"].contains(kind));
            targets.insert(path.to_owned(), kind.map(|kind| format!("/{kind}/{name}")).unwrap_or_default());
        } else if let Ok(program) = serde_json::from_value::<Program>(message["program"].take()) {
            let package = program.environment.get("CARGO_PKG_NAME").cloned().unwrap_or_default();
            built.programs.push((package + targets.get(&program.path).map_or("", String::as_str), program));
        }
    }
    Ok(built)
}

/// Puts a lock file back as it was, since Cargo may write it.
pub struct KeptFile {
    path: PathBuf,
    bytes: Option<Vec<u8>>,
}

impl KeptFile {
    pub fn new(path: PathBuf) -> Self {
        Self { bytes: fs::read(&path).ok(), path }
    }
}

impl Drop for KeptFile {
    fn drop(&mut self) {
        _ = match &self.bytes {
            Some(bytes) if fs::read(&self.path).is_ok_and(|now| now == *bytes) => Ok(()),
            Some(bytes) => fs::write(&self.path, bytes),
            None => fs::remove_file(&self.path),
        };
    }
}
