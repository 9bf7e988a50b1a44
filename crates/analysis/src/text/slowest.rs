//! Single calls and futures: the slowest, and those far slower than their like.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::io;

use super::{
    Page, Table, bytes, count, counted, duration, moment, percent, thread_label, timed, wait_in_words,
    waker_in_words,
};
use crate::{Argument, Report, SlowCall, SlowFuture, sum};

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
        if call.clipped && report.has_times {
            table.detail("is cut off at the edge of the window");
        }
        carried(call.value, &call.arguments).for_each(|value| table.detail(value));
        if report.has_times {
            breakdown(&mut table, call, page.options().callers);
            states(&mut table, call, page.options().callers);
        }
        if !call.allocated.is_nothing() {
            let blocks = counted(call.allocated.count, "allocation");
            table.detail(format!("{} in {blocks}", bytes(call.allocated.bytes)));
        }
    }
    page.table(&table)
}

/// Whether a call ran or waited, with its `most` longest kinds of wait.
fn states(table: &mut Table, call: &SlowCall, most: usize) {
    let Some((running_ns, waits)) = call.running_ns.zip(call.waits.as_ref()) else { return };
    table.detail(format!("running for {} ({})", duration(running_ns), percent(running_ns, call.duration_ns)));
    let matters = |total_ns: u64| most == usize::MAX || total_ns >= call.duration_ns / 100;
    for wait in waits.iter().take(most.max(1)).filter(|wait| matters(wait.total_ns)) {
        let (what, share) = (wait_in_words(wait.kind, &wait.name), percent(wait.total_ns, call.duration_ns));
        let place = wait.stack.first().map_or(String::new(), |frame| format!(" in {frame}"));
        table.detail(format!("{what} for {} ({share}){place}", duration(wait.total_ns)));
        wait.woken_by
            .iter()
            .for_each(|waker| table.detail(format!("  {}", waker_in_words(wait.kind, waker))));
    }
}

pub(super) fn futures(page: &mut Page, report: &Report) -> io::Result<()> {
    let has_values = |future: &&SlowFuture| future.value.is_some() || !future.arguments.is_empty();
    let (with_values, plain): (Vec<_>, Vec<_>) = report.slowest_futures.iter().partition(has_values);
    let title = if with_values.is_empty() { "Slowest futures" } else { "Slowest futures without values" };
    for (title, futures) in [("Slowest futures with values", with_values), (title, plain)] {
        if futures.is_empty() {
            continue;
        }
        page.heading(title, page.flag_advice("--slowest N").trim_start())?;
        let mut table = Table::new(&[">latency", ">start", ">in polls", "future, and what it awaited"]);
        for future in futures {
            let SlowFuture { latency_ns, start_ns, busy_ns, .. } = *future;
            table.row([duration(latency_ns), moment(start_ns), duration(busy_ns), future.name.clone()]);
            future.cancelled.then(|| table.detail("was cancelled"));
            future.parent.iter().for_each(|parent| table.detail(format!("for {parent}")));
            carried(future.value, &future.arguments).for_each(|value| table.detail(value));
            let children = future.awaited.iter().take(page.options().callers.max(1));
            for child in children.filter(|child| child.total_ns >= latency_ns / 100) {
                table.detail(format!("{} awaiting {}", duration(child.total_ns), child.name));
            }
        }
        page.table(&table)?;
    }
    Ok(())
}

/// What a call or a future carries, in words.
pub(crate) fn carried(value: Option<i64>, arguments: &[Argument]) -> impl Iterator<Item = String> {
    value.map(|value| format!("value = {value}")).into_iter().chain(arguments.iter().map(argument))
}

pub(crate) fn argument(Argument { role, name, value }: &Argument) -> String {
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
