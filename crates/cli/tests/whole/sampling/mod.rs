//! When samples are taken, and whose time they are.

mod clocks;
mod owners;
mod places;

use std::io;
use std::path::Path;
use std::sync::LazyLock;

use ringtrace_trace::{Batch, Catalog, Event, MethodKind, Reader, Sink};

use crate::support::{Scratch, program, run};

static CLOCKS: LazyLock<String> = LazyLock::new(|| {
    let exe = Path::new(env!("CARGO_TARGET_TMPDIR")).join("clocks").to_str().unwrap().to_owned();
    run(Scratch::new()
        .command("gcc")
        .arg(program("sampling/clocks.c"))
        .args(["-O2", "-pthread", "-o", &exe]))
    .ok();
    exe
});

/// What is to take the samples here, by the kernel's answer to a program of the test's own.
pub fn best_sampler() -> &'static str {
    static NAME: LazyLock<String> =
        LazyLock::new(|| run(Scratch::new().command(&*CLOCKS).arg("may_open")).ok().stdout.trim().into());
    &NAME
}

pub struct Sample {
    pub address: u64,
    /// The name, image and kind of each, innermost first.
    pub frames: Vec<(String, String, MethodKind)>,
}

impl Sample {
    pub fn is_in(&self, name: &str) -> bool {
        self.frames.iter().any(|frame| frame.0 == name)
    }

    /// Whether these are its innermost frames.
    pub fn starts_with(&self, names: &[&str]) -> bool {
        self.frames.iter().map(|frame| &frame.0).take(names.len()).eq(names)
    }
}

#[derive(Default)]
pub struct Samples {
    pub all: Vec<Sample>,
    pub catalog: Catalog,
}

impl Sink for Samples {
    fn events(&mut self, catalog: &Catalog, batch: &Batch) -> io::Result<()> {
        for (_, event) in batch.iter() {
            if let Event::Sample { stack, address, .. } = event {
                let frames = catalog.frames(stack).map(|id| catalog.method(id));
                let frames =
                    frames.map(|it| (it.name.clone(), catalog.image(it.image).name.clone(), it.kind));
                self.all.push(Sample { address, frames: frames.collect() });
            }
        }
        Ok(())
    }

    fn finish(&mut self, catalog: &Catalog) -> io::Result<()> {
        self.catalog = catalog.clone();
        Ok(())
    }
}

impl Samples {
    /// Those of `trace.rtrace`.
    pub fn read(scratch: &Scratch) -> Self {
        let mut samples = Self::default();
        Reader::open(scratch.path("trace.rtrace")).unwrap().read_into(&mut samples).unwrap();
        samples
    }

    #[track_caller]
    pub fn record(options: &[&str], command: &[&str]) -> Self {
        let scratch = Scratch::new();
        scratch.ringtrace([&["record"], options, &["--"], command].concat()).ok();
        Self::read(&scratch)
    }

    pub fn count(&self, is_wanted: impl Fn(&Sample) -> bool) -> usize {
        self.all.iter().filter(|sample| is_wanted(sample)).count()
    }

    /// How many in the function `name` are no repetitions of the one before.
    pub fn distinct_in(&self, name: &str) -> usize {
        self.all.chunk_by(|a, b| a.address == b.address).filter(|like| like[0].is_in(name)).count()
    }

    /// That of the last process.
    pub fn sampler(&self) -> &str {
        &self.catalog.processes().last().unwrap().1.sampler
    }

    pub fn has_advice(&self, text: &str) -> bool {
        self.catalog.notes().iter().any(|note| !note.is_problem && note.text.contains(text))
    }
}
