//! Single calls: the slowest, and those far slower than their like.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::io;

use super::{Page, Table, count, counted, duration, moment, percent, thread_label, timed};
use crate::{Argument, Report, SlowCall, sum};

pub(super) fn slowest(page: &mut Page, report: &Report) -> io::Result<()> {
    let (with_values, plain): (Vec<_>, Vec<_>) = report.slowest.iter().partition(|call| call.has_values());
    let title = if report.has_times { "Slowest calls with values" } else { "Calls with values" };
    list(page, report, title, "", &with_values)?;
    let identity = |call: &SlowCall| (call.thread, call.start_ns, call.duration_ns, call.name.clone());
    let shown: HashSet<_> = with_values.iter().map(|call| identity(call)).collect();
    let outliers: Vec<_> = report.outliers.iter().filter(|call| !shown.contains(&identity(call))).collect();
    list(page, report, "Outliers", "the worst call of methods that are mostly far quicker", &outliers)?;
    let title = if with_values.is_empty() { "Slowest calls" } else { "Slowest calls without values" };
    list(page, report, title, "", &plain)?;
    if !report.slowest.is_empty() && report.methods.iter().any(|method| method.timed_calls < method.calls) {
        page.hint(
            "These are timed calls alone. Their own code includes counted calls and the tracer's time.",
        )?;
    }
    Ok(())
}

fn list(page: &mut Page, report: &Report, title: &str, about: &str, calls: &[&SlowCall]) -> io::Result<()> {
    if calls.is_empty() {
        return Ok(());
    }
    page.heading(title, format!("{about}{}", page.flag_advice("--slowest N")).trim_start())?;
    let mut table = Table::new(&[">took", ">start", "thread", "call, and what it spent the time on"]);
    for call in calls {
        let start = if report.has_times { moment(call.start_ns) } else { String::new() };
        table.row([
            timed(report, call.duration_ns),
            start,
            thread_label(report, call.thread),
            call.name.clone(),
        ]);
        if !call.ended {
            table.detail("had not ended when the trace did");
        }
        for value in call
            .value
            .iter()
            .map(|value| format!("value = {value}"))
            .chain(call.arguments.iter().map(argument))
        {
            table.detail(value);
        }
        if report.has_times {
            breakdown(&mut table, call, page.options().callers);
        }
    }
    page.table(&table)
}

fn argument(Argument { role, name, value }: &Argument) -> String {
    match *role {
        "local" => format!("local {name} = {value}"),
        "parameter" if !name.is_empty() => format!("{name} = {value}"),
        _ => format!("{role} = {value}"),
    }
}

/// The `most` largest parts of a call, and the rest in one line. Parts under 1% join the rest.
fn breakdown(table: &mut Table, call: &SlowCall, most: usize) {
    let callees = call.spent.iter().map(|spent| match spent.calls {
        1 => (spent.total_ns, spent.name.clone()),
        calls => (spent.total_ns, format!("{}× {}", count(calls), spent.name)),
    });
    let mut parts: Vec<_> = callees.chain([(call.self_ns, "its own code".into())]).collect();
    parts.sort_by_key(|(time, _)| Reverse(*time));
    let matters = |time: u64| most == usize::MAX || time >= call.duration_ns / 100;
    // One last part takes no more room than a line that stands for it.
    let most = if parts.len() - 1 == most && most > 0 { parts.len() } else { most };
    let shown = parts.iter().take(most).take_while(|(time, _)| matters(*time)).count();
    let rest = (
        sum(parts[shown..].iter().map(|(time, _)| *time)),
        counted((parts.len() - shown) as u64, "other part"),
    );
    let rest = Some(&rest).filter(|(time, _)| shown > 0 && shown < parts.len() && matters(*time));
    for (time, name) in parts[..shown].iter().chain(rest) {
        table.detail(format!("{:>6} {name}", percent(*time, call.duration_ns)));
    }
    if call.gc_ns > 0 {
        table.detail(format!("stopped for GC for {} of it", duration(call.gc_ns)));
    }
}
