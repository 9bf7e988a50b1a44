//! Which of an image's functions are patched, and what the trace is told of that.

use ringtrace::unstable::define::define_method;
use ringtrace_patch::{Coverage, Function};
use ringtrace_symbols::FunctionNames;
use ringtrace_trace::options::Filter;
use ringtrace_trace::{Method, MethodKind, Patching, Skipped};

use super::target::Target;

/// A text that every program with the Rust crate has.
const MARK_OF_THE_CRATE: &[u8] = b"RINGTRACE_RECORD";
/// The static that `#[trace]` and `span!()` put in a function whose span bears its name.
const SITE_OF_A_FUNCTION: &str = "::__RINGTRACE_FUNCTION";

#[derive(Clone, Copy, PartialEq)]
enum Choice {
    Patch,
    /// The filter leaves it out, or it is the tracer's own.
    Exclude,
    /// It reports itself.
    LeaveToHooks,
    /// Its code in memory is not that of the file.
    Differs,
}

pub(super) struct Selection<'a> {
    functions: &'a [Function],
    choices: Vec<Choice>,
}

impl<'a> Selection<'a> {
    pub(super) fn new(target: &Target, functions: &'a [Function], filter: &Filter) -> Self {
        let choose =
            |function: &Function| if function.has_hooks { Choice::LeaveToHooks } else { Choice::Patch };
        let mut selection = Self { functions, choices: functions.iter().map(choose).collect() };
        let has_crate = target.image.is_main
            && target.constants().any(|bytes| memchr::memmem::find(bytes, MARK_OF_THE_CRATE).is_some());
        if has_crate || !filter.is_empty() {
            selection.choose_by_name(target, filter, has_crate);
        }
        selection
    }

    fn choose_by_name(&mut self, target: &Target, filter: &Filter, has_crate: bool) {
        let (names, image) = (FunctionNames::of(&target.image), &target.image);
        let with_spans =
            if has_crate { names.owners_of_static(SITE_OF_A_FUNCTION) } else { Default::default() };
        let mut unmatched: Vec<_> = filter.include.iter().chain(&filter.exclude).collect();
        for (function, choice) in self.functions.iter().zip(&mut self.choices) {
            let name = names.name(function.entry).unwrap_or_else(|| image.name_for(function.entry));
            if !filter.allows(&name, &image.name) || has_crate && is_of_the_crate(&name) {
                *choice = Choice::Exclude;
            } else if with_spans.contains(&name) {
                *choice = Choice::LeaveToHooks;
            }
            // The drain takes a pattern for a mistake unless it knows a method that matches.
            if unmatched.extract_if(.., |pattern| Filter::matches(pattern, &name, &image.name)).count() > 0 {
                define_method(Method::with(|method| {
                    (method.name, method.image) = (name, target.id);
                    (method.kind, method.offset) = (MethodKind::Function, function.entry);
                }));
            }
        }
    }

    /// For each function, whether it is to be patched.
    pub(super) fn wanted(&self) -> Vec<bool> {
        let is_wanted = |(function, &choice): (&Function, &Choice)| {
            choice == Choice::Patch && !matches!(function.coverage, Coverage::Skipped(_))
        };
        self.functions.iter().zip(&self.choices).map(is_wanted).collect()
    }

    pub(super) fn note_difference(&mut self, function: usize) {
        self.choices[function] = Choice::Differs;
    }

    pub(super) fn describe(&self, target: &Target) -> Patching {
        let mut patching = Patching::with(|patching| patching.image = target.id);
        for (function, choice) in self.functions.iter().zip(&self.choices) {
            let skipped = |reason| Skipped::with(|it| (it.reason, it.offset) = (reason, function.entry));
            match (choice, function.coverage) {
                (Choice::Exclude, _) => continue,
                (Choice::LeaveToHooks, _) | (Choice::Patch, Coverage::Timed) => patching.timed += 1,
                (Choice::Patch, Coverage::CountedOnly(_)) => patching.counted_only += 1,
                (Choice::Patch, Coverage::Skipped(reason)) => {
                    patching.skipped.push(skipped(reason.to_string()))
                }
                (Choice::Differs, _) => {
                    patching.skipped.push(skipped("its code was changed in memory".into()))
                }
            }
            patching.functions += 1;
        }
        patching
    }
}

fn is_of_the_crate(name: &str) -> bool {
    ["ringtrace::", "ringtrace_trace::"].iter().any(|path| name.trim_start_matches('<').starts_with(path))
}
