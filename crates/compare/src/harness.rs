//! Tells the code under test from the harness that runs it, whose own counts change from run to run.

use ringtrace_trace::Catalog;
use serde::{Deserialize, Serialize};

use crate::names::Name;

/// What the counts of a summary are of.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    #[default]
    Program,
    Tests,
    /// One iteration of each benchmark.
    Iteration,
}

/// Whose a function is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Frame {
    Own,
    Library,
    Harness,
    /// A function of the harness that calls the code under test, and may have it inlined.
    Gateway,
    /// One that does the harness's own work from inside a gateway.
    Aside,
}

/// Where a stack has come to, from its outermost frame on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Place {
    #[default]
    Start,
    InHarness,
    UnderTest,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Harness {
    None,
    /// NUnit or xUnit.
    Managed,
    Libtest,
    /// Criterion or divan.
    Benchmarks,
}

fn path_of(name: &str) -> &str {
    name.trim_start_matches('<')
}

impl Harness {
    /// The one that the trace has frames of.
    pub fn of(catalog: &Catalog) -> Self {
        let has = |harness: &Self| {
            let sign = if *harness == Self::Managed { Frame::Harness } else { Frame::Gateway };
            catalog
                .methods()
                .any(|(_, it)| harness.its_frame(&it.name, &catalog.image(it.image).name) == Some(sign))
        };
        [Self::Benchmarks, Self::Libtest, Self::Managed].into_iter().find(has).unwrap_or(Self::None)
    }

    fn its_frame(self, name: &str, image: &str) -> Option<Frame> {
        let (path, has_any) = (path_of(name), |words: &[&str]| words.iter().any(|word| name.contains(word)));
        let starts = |starts: &[&str]| starts.iter().any(|start| path.starts_with(start));
        match self {
            Self::Managed
                if image.get(..5).is_some_and(|it| ["nunit", "xunit"].contains(&&*it.to_lowercase())) =>
            {
                Some(Frame::Harness)
            }
            Self::Libtest if starts(&["test::__rust_begin_short_backtrace"]) => Some(Frame::Gateway),
            // A file of tests is often called `test` too, so the crate's name alone does not tell.
            Self::Libtest
                if starts(&[
                    "test::test_main",
                    "test::run_test",
                    "test::console::",
                    "test::event::",
                    "test::types::",
                ]) =>
            {
                Some(Frame::Harness)
            }
            Self::Benchmarks if starts(&["criterion::bencher::"]) && has_any(&["::iter"]) => {
                Some(Frame::Gateway)
            }
            Self::Benchmarks
                if starts(&["divan::bench"]) && has_any(&["bench_loop", "sample_recorder", "Bencher"]) =>
            {
                Some(Frame::Gateway)
            }
            Self::Benchmarks if starts(&["divan::time::"]) => Some(Frame::Aside),
            Self::Benchmarks if starts(&["criterion::", "divan::"]) => Some(Frame::Harness),
            _ => None,
        }
    }

    /// `name` and `image` are as the trace has them.
    pub fn frame(self, name: &str, image: &str) -> Frame {
        let is_library =
            || image.starts_with("Mono.") || Name::stable(name, image, false).is_standard_library();
        self.its_frame(name, image).unwrap_or_else(|| if is_library() { Frame::Library } else { Frame::Own })
    }

    /// The place after one more frame.
    pub fn step(self, place: Place, frame: Frame) -> Place {
        match (place, frame) {
            (_, Frame::Aside) => Place::InHarness,
            (Place::UnderTest, _) | (_, Frame::Gateway) => Place::UnderTest,
            (_, Frame::Own) if self == Self::Managed => Place::UnderTest,
            (_, Frame::Harness) => Place::InHarness,
            _ => place,
        }
    }

    /// Whether what happens at a place is the doing of the code under test.
    pub fn counts(self, place: Place) -> bool {
        // A thread that a test starts has no frame of the harness.
        place == Place::UnderTest || place == Place::Start && matches!(self, Self::None | Self::Libtest)
    }
}
