//! The top of the text report, and its threads and processes.

use std::cmp::Reverse;
use std::io;

use super::page::Ink;
use super::program::sampler;
use super::{Page, Table, count, counted, duration, moment, pid, thread_label, unless_zero};
use crate::{Overhead, ProcessStats, Report};

/// A damaged file can have a problem for every chunk.
const MOST_NOTES: usize = 10;

fn command(process: &ProcessStats) -> String {
    if process.command.is_empty() { "[unknown program]".into() } else { process.command.join(" ") }
}

pub(super) fn summary(page: &mut Page, report: &Report) -> io::Result<()> {
    let title = report.processes.first().map_or("Empty trace".into(), command);
    page.fitted(&[], Ink::BOLD, &title)?;

    let mut facts = vec![duration(report.duration_ns), counted(report.events, "event")];
    facts.push(counted(report.threads.len() as u64, "thread"));
    match report.processes.as_slice() {
        [] => {}
        [only] if only.signal.is_some() || only.exit_status.is_some() => {
            facts.push(only.ending_in_words.clone())
        }
        [_] => {}
        several => facts.push(counted(several.len() as u64, "process")),
    }
    let verdict = if report.is_complete() { (Ink::GOOD, "complete") } else { (Ink::BAD, "INCOMPLETE") };
    page.inked(&[(Ink::PLAIN, &facts.join(" · ")), (Ink::PLAIN, " · "), verdict])?;

    if report.is_adaptive {
        page.paragraph((Ink::ADVICE, "Adaptive: "), Ink::PLAIN, &adaptive_facts(report))?;
    }
    if !report.selection.is_empty() {
        page.paragraph((Ink::ADVICE, "Selected: "), Ink::PLAIN, &report.selection)?;
    }
    let most = page.rows().max(MOST_NOTES);
    for (label, texts) in
        [((Ink::BAD, "Problem: "), &report.problems), ((Ink::ADVICE, "Note: "), &report.notes)]
    {
        for text in texts.iter().take(most) {
            page.paragraph(label, Ink::PLAIN, text)?;
        }
        if texts.len() > most {
            let more =
                format!("and {} more{}", count((texts.len() - most) as u64), page.flag_advice("--all"));
            page.paragraph(label, Ink::PLAIN, &more)?;
        }
    }
    Ok(())
}

/// What the estimates rest on, and what they leave out of the methods.
fn adaptive_facts(report: &Report) -> String {
    let Overhead { tracer_ns, jit_ns } = report.overhead;
    let samples = match report.samples.count {
        0 => "no samples".into(),
        samples => format!("{}{}", counted(samples, "sample"), sampler(&report.samples)),
    };
    let jit = unless_zero(jit_ns, |time_ns| format!(" · JIT {}", duration(time_ns)));
    format!("{samples} · tracer ~{}{jit}, apart from the methods' self times", duration(tracer_ns))
}

pub(super) fn threads(page: &mut Page, report: &Report) -> io::Result<()> {
    if report.threads.is_empty() {
        return Ok(());
    }
    let mut threads: Vec<_> = report.threads.iter().collect();
    threads.sort_by_key(|thread| Reverse((thread.total_ns, thread.calls, thread.samples, thread.events)));
    page.heading("Threads", count(threads.len() as u64))?;
    let mut table = Table::new(&[
        ">in calls",
        ">running",
        ">calls",
        ">samples",
        ">events",
        ">dropped",
        ">pid",
        ">tid",
        "thread",
    ]);
    for thread in threads.iter().take(page.rows()) {
        table.row([
            unless_zero(thread.total_ns, duration),
            unless_zero(thread.running_ns.unwrap_or(0), duration),
            unless_zero(thread.calls, count),
            unless_zero(thread.samples, count),
            count(thread.events),
            unless_zero(thread.dropped_events, count),
            pid(report, thread.pid),
            unless_zero(thread.os_id, |id| id.to_string()),
            format!("{} {}", thread.id, thread.name).trim_end().into(),
        ]);
    }
    page.table(&table)?;
    page.left_out(threads.len(), "threads")?;

    threads.retain(|thread| !thread.open_stack.is_empty());
    if threads.is_empty() {
        return Ok(());
    }
    page.heading("Open stacks", "calls that had not ended when the trace did, innermost first")?;
    let mut table = Table::new(&[">pid", "thread", "in"]);
    for thread in threads.iter().take(page.rows()) {
        let mut frames = thread.open_stack.iter().map(|&method| &report.methods[method].name);
        let innermost = frames.next().cloned().unwrap_or_default();
        table.row([pid(report, thread.pid), thread_label(report, thread.id), innermost]);
        table.stack(frames);
    }
    page.table(&table)?;
    page.left_out(threads.len(), "stacks")
}

pub(super) fn processes(page: &mut Page, report: &Report) -> io::Result<()> {
    // The top of the report says all there is to say about a single process.
    if report.processes.is_empty() || report.processes.len() == 1 && page.options().sections.is_empty() {
        return Ok(());
    }
    let advice = if report.processes.len() > 1 {
        page.flag_advice("--apart reports each by itself")
    } else {
        String::new()
    };
    page.heading("Processes", format!("{}{advice}", count(report.processes.len() as u64)))?;
    let mut table =
        Table::new(&[">pid", ">parent", ">start", ">ran for", ">in calls", ">calls", ">threads", "command"]);
    // A crash is what the reader is looking for, so it never falls off the end.
    let mut processes: Vec<_> = report.processes.iter().enumerate().collect();
    processes.sort_by_key(|(_, process)| Reverse((process.signal.is_some(), process.events)));
    processes.truncate(page.rows());
    processes.sort_by_key(|(index, _)| *index);
    for (_, process) in processes {
        table.row([
            process.pid.to_string(),
            unless_zero(process.parent_pid.into(), |pid| pid.to_string()),
            moment(process.start_ns),
            duration(process.duration_ns),
            unless_zero(process.total_ns, duration),
            unless_zero(process.calls, count),
            count(process.threads),
            command(process),
        ]);
        table.detail(&process.ending_in_words);
    }
    page.table(&table)?;
    page.left_out(report.processes.len(), "processes")
}
