//! `ringtrace aot filter`.

use std::path::PathBuf;

use anyhow::{bail, ensure};
use ringtrace_mono_formats::aot::{Builder, Method, Profile};
use ringtrace_trace::options::{Filter, glob_matches};

use super::files;

#[derive(clap::Args)]
#[command(after_help = "\
Each option but --first can be repeated. A method is kept if it matches one pattern of every kind
that is given, and no exclusion. In a pattern, `*` is any text and `?` any one character.")]
pub struct Args {
    /// The profile; `-` is standard input
    file: PathBuf,
    /// Keep the methods of these assemblies
    #[arg(long, value_name = "GLOB")]
    image: Vec<String>,
    /// Keep the methods of these types, such as `MyApp.*` or `N.Outer/Inner`
    #[arg(long = "type", value_name = "GLOB")]
    class: Vec<String>,
    /// Keep these methods, such as `Parse*` or `N.T:M (int)`
    #[arg(long, value_name = "GLOB")]
    method: Vec<String>,
    /// Leave out the methods whose image, type or name matches
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<String>,
    /// Keep only the first N of the methods that remain
    #[arg(long, value_name = "N")]
    first: Option<usize>,
    #[command(flatten)]
    output: files::Output,
}

type Test = fn(&str, &Profile, &Method) -> bool;

fn in_image(pattern: &str, profile: &Profile, method: &Method) -> bool {
    let pattern = pattern.strip_suffix(".dll").or(pattern.strip_suffix(".exe")).unwrap_or(pattern);
    glob_matches(pattern, &profile.image_of(method).name)
}

fn in_type(pattern: &str, profile: &Profile, method: &Method) -> bool {
    let stored = &profile.types()[method.owner].name;
    let names = [stored, stored.trim_start_matches('.'), &profile.type_name(method.owner)];
    names.iter().any(|name| glob_matches(pattern, name))
}

fn is_named(pattern: &str, profile: &Profile, method: &Method) -> bool {
    glob_matches(pattern, &method.name) || Filter::matches(pattern, &profile.method_name(method), "")
}

fn is_excluded(pattern: &str, profile: &Profile, method: &Method) -> bool {
    [in_image, in_type, is_named].iter().any(|test| test(pattern, profile, method))
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let profile = files::read(&args.file)?;
    let mut kept: Vec<_> = profile.methods().iter().collect();
    let rules: [(&str, &[String], Test, bool); 4] = [
        ("--image", &args.image, in_image, true),
        ("--type", &args.class, in_type, true),
        ("--method", &args.method, is_named, true),
        ("--exclude", &args.exclude, is_excluded, false),
    ];
    for (option, patterns, test, keeps) in rules.into_iter().filter(|rule| !rule.1.is_empty()) {
        let is_idle =
            |pattern: &&String| !profile.methods().iter().any(|method| test(pattern, &profile, method));
        if let Some(pattern) = patterns.iter().find(is_idle) {
            bail!(
                "{option} `{pattern}` matches no method of {}; `ringtrace aot show` lists them",
                args.file.display()
            );
        }
        kept.retain(|method| patterns.iter().any(|pattern| test(pattern, &profile, method)) == keeps);
    }
    ensure!(!kept.is_empty() || profile.methods().is_empty(), "no method passes all the patterns");
    let mut filtered = Builder::default();
    filtered.add(&profile, kept);
    if let Some(first) = args.first {
        // Counted after duplicates are gone.
        let distinct = std::mem::take(&mut filtered);
        filtered.add(distinct.profile(), distinct.profile().methods().iter().take(first));
    }
    args.output.write(filtered.profile())
}
