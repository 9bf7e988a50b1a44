//! The tables of methods and of images.

use std::cmp::Reverse;
use std::io;

use super::{Page, Sort, Table, bytes, count, counted, duration, marked, percent, timed, unless_zero};
use crate::{MethodStats, Report, sum};

/// On a narrower terminal, the median and the 99th percentile give way to the names.
const WIDTH_FOR_PERCENTILES: usize = 100;

pub(super) fn methods(page: &mut Page, report: &Report) -> io::Result<()> {
    if report.methods.is_empty() {
        return Ok(());
    }
    let options = page.options();
    let (order, key): (_, fn(&MethodStats) -> u64) =
        match if report.has_times { options.sort } else { Sort::Calls } {
            Sort::Usual | Sort::Running if report.has_waits => {
                ("running time", |it| it.running_ns.unwrap_or(0))
            }
            Sort::Usual | Sort::Running | Sort::SelfTime => ("self time", |method| method.self_ns),
            Sort::Total => ("total time", |method| method.total_ns),
            Sort::Calls => ("calls", |method| method.calls),
            Sort::Median => ("median", |method| method.median_ns),
            Sort::P99 => ("99th percentile", |method| method.p99_ns),
            Sort::Worst => ("worst call", |method| method.max_ns),
        };
    let mut methods: Vec<_> = report.methods.iter().collect();
    methods.sort_by_key(|method| Reverse(key(method)));
    let (calls, kinds) = (report.calls(), counted(methods.len() as u64, "method"));
    let untimed = if report.has_times { "" } else { "; counted without times" };
    page.heading("Methods", format!("{} of {kinds}, by {order}{untimed}", counted(calls, "call")))?;

    let has_room = options.width.is_none_or(|width| width >= WIDTH_FOR_PERCENTILES)
        || !options.sections.is_empty()
        || matches!(options.sort, Sort::Median | Sort::P99);
    let percentile = |cell| if has_room { cell } else { String::new() };
    let all_ns = sum(report.methods.iter().map(|method| method.self_ns));
    let has_counted = report.has_times && methods.iter().any(|method| method.timed_calls < method.calls);
    let mut table = Table::new(&[
        ">running",
        ">self",
        ">share",
        ">in GC",
        ">in JIT",
        ">total",
        ">calls",
        ">timed",
        ">median",
        ">p99",
        ">worst",
        ">allocated",
        "method",
    ]);
    for method in methods.iter().take(page.rows()) {
        // A method that was only ever counted has no single times, and perhaps no time at all.
        let was_timed = method.timed_calls > 0 || method.resumes > 0;
        let single = |cell: String| if was_timed || !report.has_times { cell } else { "-".into() };
        let summed = |time_ns| match marked(method.estimated, timed(report, time_ns)) {
            cell if method.total_ns > 0 => cell,
            cell => single(cell),
        };
        table.row([
            method.running_ns.map(summed).unwrap_or_default(),
            summed(method.self_ns),
            if report.has_times { percent(method.self_ns, all_ns) } else { percent(method.calls, calls) },
            unless_zero(method.gc_ns, duration),
            unless_zero(method.jit_ns, duration),
            summed(method.total_ns),
            if method.is_only_sampled() { "-".into() } else { count(method.calls) },
            if has_counted && !method.is_only_sampled() { count(method.timed_calls) } else { String::new() },
            percentile(single(timed(report, method.median_ns))),
            percentile(single(timed(report, method.p99_ns))),
            single(timed(report, method.max_ns)),
            unless_zero(method.allocated.bytes, bytes),
            with_place(method),
        ]);
        for caller in method.callers.iter().take(options.callers) {
            let part = match method.is_only_sampled() {
                true => format!("~{} in", duration(caller.total_ns)),
                false => format!("{}×", marked(method.has_estimated_callers, count(caller.calls))),
            };
            table.detail(format!("← {part} {}", report.methods[caller.method].name));
        }
        if (1..method.callers.len()).contains(&options.callers) {
            let more = counted((method.callers.len() - options.callers) as u64, "more caller");
            table.detail(format!("… {more}{}", page.flag_advice("--callers N")));
        }
    }
    page.table(&table)?;
    page.left_out(methods.len(), "methods")?;
    if report.has_estimates() {
        let singles =
            if has_counted { " Median, p99 and worst are those of the timed calls alone." } else { "" };
        page.hint(format!("~ marks an estimate.{singles}"))?;
    }
    if report.has_times && !has_room {
        let advice = page.flag_advice("or --only methods");
        page.hint(format!(
            "Median and 99th percentile need a terminal of {WIDTH_FOR_PERCENTILES} columns{advice}."
        ))?;
    }
    Ok(())
}

fn with_place(method: &MethodStats) -> String {
    match (method.file.rsplit(['/', '\\']).next().unwrap_or_default(), method.line) {
        _ if method.is_only_sampled() => format!("{}  ({}, not traced)", method.name, method.image),
        ("", _) => method.name.clone(),
        (file, 0) => format!("{}  ({file})", method.name),
        (file, line) => format!("{}  ({file}:{line})", method.name),
    }
}

pub(super) fn images(page: &mut Page, report: &Report) -> io::Result<()> {
    if report.images.is_empty() || report.images.len() == 1 && page.options().sections.is_empty() {
        return Ok(());
    }
    page.heading("Images", count(report.images.len() as u64))?;
    let (all_ns, calls) = (sum(report.images.iter().map(|image| image.self_ns)), report.calls());
    let mut table = Table::new(&[">self", ">share", ">calls", ">methods", "image"]);
    for image in report.images.iter().take(page.rows()) {
        let is_estimated = report.methods.iter().any(|method| method.estimated && method.image == image.name);
        table.row([
            marked(is_estimated, timed(report, image.self_ns)),
            if report.has_times { percent(image.self_ns, all_ns) } else { percent(image.calls, calls) },
            count(image.calls),
            count(image.methods),
            if image.name.is_empty() { "[no image]".into() } else { image.name.clone() },
        ]);
    }
    page.table(&table)?;
    page.left_out(report.images.len(), "images")
}
