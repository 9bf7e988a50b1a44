//! Heap snapshots, and the growth between them.

use std::io;

use crate::heap::{Growth, Heap, RootPath, Snapshot};
use crate::text::{Page, Table, bytes, count, counted, moment, percent};

const REFERRERS_SHOWN: usize = 3;

fn signed(change: i64, show: fn(u64) -> String) -> String {
    match change {
        0 => String::new(),
        _ => format!("{}{}", if change < 0 { '-' } else { '+' }, show(change.unsigned_abs())),
    }
}

/// Shows what holds an object, ending in the root.
fn add_path(table: &mut Table, path: &RootPath) {
    let steps = path.steps.iter().skip(1).map(|step| match step.field.as_str() {
        "" => step.class.clone(),
        field => format!("{}.{field}", step.class),
    });
    let omitted = (path.omitted_steps > 0).then(|| counted(path.omitted_steps, "more object"));
    table.detail(format!("{} held by {}", count(path.count), path.root));
    if path.steps.len() > 1 {
        table.stack(steps.chain(omitted).chain([path.root.clone()]));
    }
}

pub(super) fn write_growth(page: &mut Page<'_>, growth: &Growth) -> io::Result<()> {
    let total = if growth.bytes_change == 0 { "none".into() } else { signed(growth.bytes_change, bytes) };
    page.heading(&format!("Growth from snapshot {} to {}", growth.from, growth.to), total)?;
    let mut table = Table::new(&[">bytes", ">count", "type"]);
    for change in growth.types.iter().take(page.rows()) {
        table.row([
            signed(change.bytes_change, bytes),
            signed(change.count_change, count),
            change.name.clone(),
        ]);
        if let Some(path) = change.path.as_ref().filter(|_| change.bytes_change > 0) {
            add_path(&mut table, path);
        }
    }
    page.table(&table)?;
    page.left_out(growth.types.len(), "types")
}

pub(super) fn write_snapshots(page: &mut Page<'_>, heap: &Heap) -> io::Result<()> {
    let Some(last) = heap.snapshots.last() else { return Ok(()) };
    page.heading("Heap snapshots", count(heap.snapshots.len() as u64))?;
    let has_processes = heap.snapshots.iter().any(|snapshot| snapshot.pid != last.pid);
    let mut table = Table::new(&[">pid", ">number", ">time", ">bytes", ">objects", ">roots", ""]);
    for snapshot in &heap.snapshots[heap.snapshots.len().saturating_sub(page.rows())..] {
        table.row([
            if has_processes { snapshot.pid.to_string() } else { String::new() },
            snapshot.number.to_string(),
            moment(snapshot.time_ns),
            bytes(snapshot.bytes),
            count(snapshot.count),
            count(snapshot.root_count),
            if snapshot.complete { String::new() } else { "incomplete".into() },
        ]);
    }
    page.table(&table)?;
    page.left_out(heap.snapshots.len(), "snapshots")?;
    let is_compared =
        |it: &&Snapshot| heap.growth.as_ref().is_some_and(|g| (g.pid, g.to) == (it.pid, it.number));
    write_snapshot(page, heap.snapshots.iter().find(is_compared).unwrap_or(last))
}

fn write_snapshot(page: &mut Page<'_>, snapshot: &Snapshot) -> io::Result<()> {
    page.heading(&format!("Snapshot {} by root", snapshot.number), "what each alone keeps alive")?;
    let mut table = Table::new(&[">retained", ">share", "root"]);
    for holder in snapshot.holders.iter().take(page.rows()) {
        let retained = holder.retained_bytes;
        table.row([bytes(retained), percent(retained, snapshot.bytes), holder.name.clone()]);
    }
    page.table(&table)?;
    page.left_out(snapshot.holders.len(), "roots")?;

    page.heading(&format!("Snapshot {} by type", snapshot.number), "")?;
    let mut table = Table::new(&[">bytes", ">count", ">retained", "type"]);
    for share in snapshot.types.iter().take(page.rows()) {
        table.row([bytes(share.bytes), count(share.count), bytes(share.retained_bytes), share.name.clone()]);
        for referrer in share.referrers.iter().take(REFERRERS_SHOWN) {
            table.detail(format!("{} from {}", counted(referrer.count, "reference"), referrer.name));
        }
        if let Some(path) = &share.path {
            add_path(&mut table, path);
        }
    }
    page.table(&table)?;
    page.left_out(snapshot.types.len(), "types")
}
