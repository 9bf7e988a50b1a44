//! `ringtrace aot show`.

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use ringtrace_analysis::text::{count, safe};
use ringtrace_mono_formats::aot::Profile;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::files;

#[derive(clap::Args)]
pub struct Args {
    /// The profile; `-` is standard input
    file: PathBuf,
    /// Print every stored image, type and method as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let profile = files::read(&args.file)?;
    let mut out = BufWriter::new(io::stdout().lock());
    if args.json {
        write_json(&mut out, &profile)?
    } else {
        write_text(&mut out, &profile)?
    }
    Ok(out.flush()?)
}

/// Such as `2 images, 1 type, 1,024 methods`.
pub fn summary(profile: &Profile) -> String {
    let sizes = [
        ("image", profile.images().len()),
        ("type", profile.types().len()),
        ("method", profile.methods().len()),
    ];
    sizes
        .map(|(noun, size)| format!("{} {noun}{}", count(size as u64), if size == 1 { "" } else { "s" }))
        .join(", ")
}

fn write_text(out: &mut impl Write, profile: &Profile) -> io::Result<()> {
    let mut sizes = vec![(0, 0); profile.images().len()];
    profile.types().iter().for_each(|class| sizes[class.image].0 += 1);
    profile.methods().iter().for_each(|method| sizes[profile.types()[method.owner].image].1 += 1);
    writeln!(out, "{}\n\n{:>9} {:>9}  {:36}  image", summary(profile), "types", "methods", "mvid")?;
    for (image, (types, methods)) in profile.images().iter().zip(sizes) {
        let (mvid, name) = (safe(&image.mvid), safe(&image.name));
        writeln!(out, "{:>9} {:>9}  {mvid:36}  {name}", count(types), count(methods))?;
    }
    writeln!(out, "\n{:>9}  method", "order")?;
    for (index, method) in profile.methods().iter().enumerate() {
        let (image, name) = (&profile.image_of(method).name, profile.method_name(method));
        writeln!(out, "{:>9}  [{}] {}", index + 1, safe(image), safe(&name))?;
    }
    Ok(())
}

/// An array whose entries are made as they are printed.
struct Entries<'a>(usize, &'a dyn Fn(usize) -> Value);

impl Serialize for Entries<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq((0..self.0).map(self.1))
    }
}

#[derive(Serialize)]
struct Document<'a> {
    schema: u32,
    images: Entries<'a>,
    types: Entries<'a>,
    methods: Entries<'a>,
}

fn write_json(out: &mut impl Write, profile: &Profile) -> anyhow::Result<()> {
    let (images, types, methods) = (profile.images(), profile.types(), profile.methods());
    let document = Document {
        schema: 1,
        images: Entries(
            images.len(),
            &|index| json!({"name": images[index].name, "mvid": images[index].mvid}),
        ),
        types: Entries(types.len(), &|index| {
            json!({
                "name": types[index].name,
                "full_name": profile.type_name(index),
                "image": images[types[index].image].name,
                "arguments": profile.arguments(types[index].instance),
            })
        }),
        methods: Entries(methods.len(), &|index| {
            let method = &methods[index];
            json!({
                "name": method.name,
                "full_name": profile.method_name(method),
                "image": profile.image_of(method).name,
                "type": method.owner,
                "arguments": profile.arguments(method.instance),
                "signature": method.signature,
                "parameter_count": method.parameter_count,
            })
        }),
    };
    serde_json::to_writer(&mut *out, &document)?;
    Ok(writeln!(out)?)
}
