//! Says which selectors matched nothing, and what the trace has instead.

use std::collections::BTreeSet;

use ringtrace_trace::options::Filter;
use ringtrace_trace::{Catalog, Ending};

use super::scope::process_matches;
use super::{Choices, Scope};
use crate::text::duration;

pub(super) fn explain(catalog: &Catalog, choices: &Choices, scope: &Scope, ends: &[u64]) -> Vec<String> {
    let selection = &choices.selection;
    let mut found = Vec::new();

    for pattern in &selection.processes {
        if !catalog.processes().any(|(_, process)| process_matches(pattern, process)) {
            let known =
                catalog.processes().map(|(_, it)| format!("{} ({:.60})", it.pid, it.command.join(" ")));
            found.push(format!("--process `{pattern}` matches no process; the trace has {}", some_of(known)));
        }
    }
    for (index, pattern) in selection.threads.iter().enumerate() {
        if choices.thread_hits.get(index) != Some(&true) {
            let known = catalog.threads().map(|(id, thread)| match thread.name.as_str() {
                "" => id.index().to_string(),
                name => format!("{} ({name:.60})", id.index()),
            });
            found.push(format!("--thread `{pattern}` matches no thread; the trace has {}", some_of(known)));
        }
    }
    if found.is_empty()
        && !selection.threads.is_empty()
        && !catalog.threads().any(|(id, _)| scope.has_thread(id))
    {
        found.push("no thread matches both --process and --thread".into());
    }

    for (flag, patterns) in
        [("--include", &selection.filter.include), ("--exclude", &selection.filter.exclude)]
    {
        for pattern in patterns.iter().filter(|pattern| matching(catalog, pattern).next().is_none()) {
            let wider = format!("*{}*", pattern.trim_matches('*'));
            let near: BTreeSet<_> = matching(catalog, &wider).collect();
            let advice = match near.len() {
                0 => String::new(),
                _ => format!(
                    "; `{wider}` would match {}",
                    some_of(near.into_iter().map(|name| format!("`{name:.100}`")))
                ),
            };
            found.push(format!("{flag} `{pattern}` matches no method or image{advice}"));
        }
    }

    if let Some(value) =
        selection.value.as_ref().filter(|_| choices.value.as_ref().is_some_and(|it| !it.was_found))
    {
        found.push(format!("--value `{value}` is the value or an argument of no call or future"));
    }

    let selected = || catalog.processes().filter(|(id, _)| scope.has_process(*id));
    let end = selected().map(|(id, _)| scope.since_start(catalog, id, ends[id.index()])).max();
    let (from, _) = selection.window_ns();
    if let Some(end) = end.filter(|&end| from > end) {
        // The chunks of a cut trace were skipped unread, so its true end is not known here.
        let is_known = selected().all(|(_, process)| process.ending != Ending::Unknown);
        let length = if is_known { format!(", at {}", duration(end)) } else { String::new() };
        found.push(format!("--from {} is after the end of the trace{length}", duration(from)));
    }

    let mut with_calls = selected().filter(|(_, process)| process.has_calls).peekable();
    // It also chooses the frames that allocations are shown at.
    let excludes_calls =
        !selection.filter.exclude.is_empty() && !selected().any(|(_, process)| process.has_allocations);
    let narrows_calls = selection.depth.is_some() || selection.min_duration.is_some() || excludes_calls;
    if narrows_calls && with_calls.peek().is_none() {
        found.push("--exclude, --min-duration and --depth choose calls, and this trace has none".into());
    }
    let is_untimed = with_calls.peek().is_some() && with_calls.all(|(_, process)| !process.is_timed);
    if is_untimed && (selection.from.is_some() || selection.to.is_some() || selection.min_duration.is_some())
    {
        found
            .push("--from, --to and --min-duration need times, and this trace only counted its calls".into());
    }
    found
}

fn matching<'a>(catalog: &'a Catalog, pattern: &str) -> impl Iterator<Item = &'a str> {
    let methods = catalog.methods().map(|(_, method)| method);
    methods
        .filter(|method| Filter::matches(pattern, &method.name, &catalog.image(method.image).name))
        .map(|method| method.name.as_str())
}

fn some_of(items: impl ExactSizeIterator<Item = String>) -> String {
    const LISTED: usize = 6;
    let count = items.len();
    let listed = items.take(LISTED).collect::<Vec<_>>().join(", ");
    match count {
        0 => "none".into(),
        1..=LISTED => listed,
        _ => format!("{listed} and {} more", count - LISTED),
    }
}
