//! Futures, samples, marks and counters as text.

use std::cmp::Reverse;
use std::io;

use super::{Page, Table, bytes, count, counted, duration, moment, percent, pid, place, timed, unless_zero};
use crate::{Number, Report, Samples};

pub(super) fn futures(page: &mut Page, report: &Report) -> io::Result<()> {
    if report.futures.is_empty() {
        return Ok(());
    }
    page.heading("Futures", "latency from the first poll to completion or cancellation")?;
    let mut table = Table::new(&[
        ">completed",
        ">cancelled",
        ">polls",
        ">in polls",
        ">median",
        ">p99",
        ">worst",
        "function",
    ]);
    for future in report.futures.iter().take(page.rows()) {
        table.row([
            count(future.completed),
            unless_zero(future.cancelled, count),
            count(future.polls),
            timed(report, future.busy_ns),
            duration(future.latency_median_ns),
            duration(future.latency_p99_ns),
            duration(future.latency_max_ns),
            future.name.clone(),
        ]);
    }
    page.table(&table)?;
    page.left_out(report.futures.len(), "functions")
}

/// Words to follow a number of samples; none if the trace does not say what took them.
pub(super) fn sampler(samples: &Samples) -> String {
    match samples.sampler.as_str() {
        "" => String::new(),
        "timer" => " by timer (about 250 real ones a second at most; the others are repeats)".into(),
        names => format!(" by {}", names.replace(',', " and ")),
    }
}

pub(super) fn samples(page: &mut Page, report: &Report) -> io::Result<()> {
    let samples = report.samples.shown();
    if samples.count == 0 {
        return Ok(());
    }
    let period = unless_zero(samples.period_ns, |period| format!(", one for each {}", duration(period)));
    page.heading("Samples", format!("{}{}{period}", count(samples.count), sampler(samples)))?;
    let mut table = Table::new(&[">self", ">share", ">total", ">share", "method"]);
    for method in samples.methods.iter().take(page.rows()) {
        let name = match method.image.as_str() {
            image if image.is_empty() || method.name.starts_with(&format!("{image}+")) => method.name.clone(),
            _ if samples
                .methods
                .iter()
                .filter(|it| it.name == method.name && it.image == method.image)
                .count()
                > 1 =>
            {
                place(&method.name, &method.file, 0)
            }
            image => format!("{}  ({image})", method.name),
        };
        let share = |part| percent(part, samples.count);
        table.row([count(method.own), share(method.own), count(method.total), share(method.total), name]);
    }
    page.table(&table)?;
    page.left_out(samples.methods.len(), "methods")?;
    for (part, whose) in [(samples.tracer, "the tracer"), (samples.jit, "the JIT compiler")] {
        if part > 0 {
            page.hint(format!(
                "Apart from these, {} ({}) in {whose}.",
                count(part),
                percent(part, samples.count)
            ))?;
        }
    }

    if samples.methods.len() < report.samples.methods.len() {
        page.hint(format!(
            "Library frames count as their callers{}.",
            page.flag_advice("--library-frames shows them")
        ))?;
    }

    let lines = &report.samples.lines;
    if !lines.is_empty() {
        page.heading("Sampled lines", "with the library functions that they call")?;
        let mut table = Table::new(&[">self", ">share", "line"]);
        for line in lines.iter().take(page.rows()) {
            table.row([
                count(line.own),
                percent(line.own, samples.count),
                place(&line.name, &line.file, line.line),
            ]);
        }
        page.table(&table)?;
        page.left_out(lines.len(), "lines")?;
    }

    let nodes = samples.tree.nodes();
    let mut chains: Vec<usize> = (1..nodes.len()).filter(|&node| nodes[node].own > 0).collect();
    chains.sort_by_key(|&node| Reverse(nodes[node].own));
    page.heading("Sampled call chains", counted(chains.len() as u64, "chain"))?;
    let mut table = Table::new(&[">samples", ">share", "innermost first"]);
    for &node in chains.iter().take(page.rows()) {
        let mut frames = samples.tree.path(node as u32).map(|method| &samples.methods[method as usize].name);
        let own = nodes[node].own;
        table.row([count(own), percent(own, samples.count), frames.next().cloned().unwrap_or_default()]);
        table.stack(frames);
    }
    page.table(&table)?;
    page.left_out(chains.len(), "chains")
}

pub(super) fn marks(page: &mut Page, report: &Report) -> io::Result<()> {
    if report.marks.is_empty() {
        return Ok(());
    }
    page.heading("Marks", "")?;
    let mut table = Table::new(&[">count", ">first", ">last", "mark"]);
    for mark in report.marks.iter().take(page.rows()) {
        table.row([count(mark.count), moment(mark.first_ns), moment(mark.last_ns), mark.name.clone()]);
    }
    page.table(&table)?;
    page.left_out(report.marks.len(), "marks")
}

pub(super) fn counters(page: &mut Page, report: &Report) -> io::Result<()> {
    if report.counters.is_empty() {
        return Ok(());
    }
    page.heading("Counters", "those that changed come first")?;
    let mut table = Table::new(&[">last", ">least", ">most", ">readings", ">pid", "counter"]);
    for counter in report.counters.iter().take(page.rows()) {
        let [last, min, max] =
            [counter.last, counter.min, counter.max].map(|value| in_unit(value, counter.unit));
        table.row([last, min, max, count(counter.count), pid(report, counter.pid), counter.name.clone()]);
    }
    page.table(&table)?;
    page.left_out(report.counters.len(), "counters")
}

fn in_unit(value: Number, unit: &str) -> String {
    match value {
        Number::Whole(value) => {
            let sign = if value < 0 { "-" } else { "" };
            match unit {
                "bytes" => format!("{sign}{}", bytes(value.unsigned_abs())),
                "ns" => format!("{sign}{}", duration(value.unsigned_abs())),
                _ => format!("{sign}{}{unit}", count(value.unsigned_abs())),
            }
        }
        Number::Fraction(value) if value == 0.0 || (0.01..1e12).contains(&value.abs()) => {
            format!("{value:.3}{unit}")
        }
        Number::Fraction(value) => format!("{value:.3e}{unit}"),
    }
}
