//! Waits as text.

use std::io;

use ringtrace_trace::WaitKind;

use super::{Page, Table, count, duration};
use crate::{Report, Waker, sum};

/// Such as `waiting for a lock (pthread_mutex_lock)`.
pub fn wait_in_words(kind: WaitKind, name: &str) -> String {
    let words = match kind {
        WaitKind::Lock => "waiting for a lock",
        WaitKind::Io => "waiting for input or output",
        WaitKind::Sleep => "asleep",
        WaitKind::Runnable => "runnable, but without a processor",
        _ => "waiting",
    };
    if name.is_empty() { words.into() } else { format!("{words} ({name})") }
}

/// What stands for a wait among frames or slices, such as `[lock: pthread_mutex_lock]`.
pub fn wait_label(kind: WaitKind, name: &str) -> String {
    format!("[{}{}{name}]", kind.name(), if name.is_empty() { "" } else { ": " })
}

/// Who ended a wait of this kind.
pub fn waker_in_words(kind: WaitKind, Waker { thread, thread_name, call }: &Waker) -> String {
    let what = if kind == WaitKind::Lock { "released" } else { "woken" };
    let place = call.as_ref().map_or(String::new(), |call| format!(" in {call}"));
    format!("{}{place}", format!("{what} by thread {thread} {thread_name:.24}").trim_end())
}

pub(super) fn waits(page: &mut Page, report: &Report) -> io::Result<()> {
    if report.waits.is_empty() {
        return Ok(());
    }
    let kinds = [WaitKind::Lock, WaitKind::Io, WaitKind::Sleep, WaitKind::Runnable, WaitKind::Other];
    let total = |kind| sum(report.waits.iter().filter(|site| site.kind == kind).map(|site| site.total_ns));
    let totals = kinds.into_iter().filter(|&kind| total(kind) > 0);
    let totals: Vec<_> = totals.map(|kind| format!("{} {}", kind.name(), duration(total(kind)))).collect();
    page.heading("Waits", format!("of all threads: {}", totals.join(", ")))?;
    let mut table = Table::new(&[">waited", ">worst", ">count", "kind", "what blocked, and where"]);
    for site in report.waits.iter().take(page.rows()) {
        let name = if site.name.is_empty() { "-" } else { &site.name };
        table.row([
            duration(site.total_ns),
            duration(site.max_ns),
            count(site.count),
            site.kind.name().into(),
            name.into(),
        ]);
        if let Some(waker) = &site.woken_by {
            table.detail(format!("the worst was {}", waker_in_words(site.kind, waker)));
        }
        table.stack(&site.stack);
    }
    page.table(&table)?;
    page.left_out(report.waits.len(), "places")
}
