//! Finds the patterns of a filter that matched nothing, which are most likely mistakes.

use ringtrace_trace::options::Filter;
use ringtrace_trace::{Catalog, Error, MethodKind};

/// The patterns of `filter` that match no method in `catalog`, each spelled as its option.
pub fn unmatched_patterns(filter: &Filter, catalog: &Catalog) -> Vec<String> {
    let matches_any = |pattern: &str| {
        let mut callable =
            catalog.methods().map(|(_, method)| method).filter(|method| method.kind != MethodKind::Place);
        callable.any(|method| Filter::matches(pattern, &method.name, &catalog.image(method.image).name))
    };
    let named = [("include", &filter.include), ("exclude", &filter.exclude)];
    let patterns = named
        .into_iter()
        .flat_map(|(option, patterns)| patterns.iter().map(move |pattern| (option, pattern)));
    patterns
        .filter(|(_, pattern)| !matches_any(pattern))
        .map(|(option, pattern)| format!("{option}={pattern}"))
        .collect()
}

/// The error for filters that matched nothing, if there are any.
pub fn unmatched_error(patterns: &[String], has_calls: bool) -> Option<Error> {
    let list = patterns.join("` and `");
    let why = if has_calls {
        format!(
            "`{list}` matched no method or image that ran; a pattern must match the whole name, as `*Parse*` does"
        )
    } else {
        format!(
            "`{list}` had no effect: filters choose calls, and none were asked for; `report --include` chooses allocations and samples"
        )
    };
    (!patterns.is_empty()).then(|| Error::option(why))
}
