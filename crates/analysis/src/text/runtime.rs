//! What a managed runtime did, as text.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io;

use super::{Page, Table, bytes, count, counted, duration, moment, percent, pid, unless_zero};
use crate::{Clauses, Gc, HandleSite, LockObject, Metadata, Report, sum};

const LONGEST_PAUSES: usize = 3;

pub(super) fn gc(page: &mut Page, report: &Report) -> io::Result<()> {
    let gc = &report.gc;
    if *gc == Gc::default() {
        return Ok(());
    }
    let summary = match gc.pauses.len() as u64 {
        0 => "no pauses".into(),
        pauses => format!(
            "{} stopped the world for {}, {} of the run",
            counted(pauses, "pause"),
            duration(gc.stopped_ns),
            percent(gc.stopped_ns, report.duration_ns)
        ),
    };
    page.heading("Garbage collection", summary)?;
    let mut table = Table::new(&[">collections", ">total", ">mean", ">worst", "generation"]);
    for generation in &gc.generations {
        let mean = generation.total_ns / generation.collections.max(1);
        let [total, mean, worst] = [generation.total_ns, mean, generation.max_ns].map(duration);
        table.row([count(generation.collections), total, mean, worst, generation.generation.to_string()]);
    }
    page.table(&table)?;

    let mut pauses: Vec<_> = gc.pauses.iter().collect();
    pauses.sort_by_key(|pause| Reverse(pause.duration_ns));
    // Asked for by name, the section lists as many as any other table.
    let is_brief = page.options().sections.is_empty() && page.rows() != usize::MAX;
    let most = if is_brief { LONGEST_PAUSES } else { page.rows() };
    let mut table = Table::new(&[">longest pauses", ">start", ">pid", "generation"]);
    for pause in pauses.iter().take(most) {
        table.row([
            duration(pause.duration_ns),
            moment(pause.start_ns),
            pid(report, pause.pid),
            pause.generation.to_string(),
        ]);
    }
    page.table(&table)?;
    if pauses.len() > most {
        let advice = page.flag_advice("--only gc with --top N, or --all, shows more");
        page.hint(format!(
            "… {} of {} pauses shown{advice}",
            count(most as u64),
            count(pauses.len() as u64)
        ))?;
    }

    let mut table = Table::new(&[">created", ">freed", ">most live", "GC handles"]);
    for handles in &gc.handles {
        table.row([
            count(handles.created),
            count(handles.freed),
            count(handles.max_live),
            handles.kind.into(),
        ]);
        if !is_brief {
            handle_sites(&mut table, page, &handles.sites);
        }
    }
    page.table(&table)?;
    let facts = [
        (gc.resizes, format!("{}, up to {}", counted(gc.resizes, "heap resize"), bytes(gc.max_heap_bytes))),
        (gc.moved_objects, format!("{} moved", counted(gc.moved_objects, "object"))),
        (gc.roots, format!("{} found", counted(gc.roots, "root"))),
        (
            gc.finalized_objects,
            format!(
                "{} finalized in {}",
                counted(gc.finalized_objects, "object"),
                duration(gc.finalizers_ns)
            ),
        ),
    ];
    let facts: Vec<_> = facts.into_iter().filter(|(amount, _)| *amount > 0).map(|(_, fact)| fact).collect();
    if facts.is_empty() { Ok(()) } else { page.line(facts.join(" · ")) }
}

fn handle_sites(table: &mut Table, page: &Page, sites: &[HandleSite]) {
    let known: Vec<_> = sites.iter().filter_map(|site| Some((site, site.stack.split_first()?))).collect();
    for &(site, (innermost, callers)) in known.iter().take(page.rows()) {
        let [created, freed] = [site.created, site.freed].map(|number| unless_zero(number, count));
        table.row([created, freed, String::new(), format!("  {innermost}")]);
        table.stack(callers);
    }
    if known.len() > page.rows() {
        let more = counted((known.len() - page.rows()) as u64, "more site");
        table.detail(format!("… {more}{}", page.flag_advice("--top N")));
    }
}

pub(super) fn exceptions(page: &mut Page, report: &Report) -> io::Result<()> {
    if report.exceptions.is_empty() && report.clauses == Clauses::default() {
        return Ok(());
    }
    page.heading(
        "Exceptions",
        format!("{} thrown", count(sum(report.exceptions.iter().map(|it| it.count)))),
    )?;
    let most_sites = page.options().callers.max(1);
    let mut table = Table::new(&[">thrown", ">from here", "type, and where"]);
    for exception in report.exceptions.iter().take(page.rows()) {
        table.row([count(exception.count), String::new(), exception.name.clone()]);
        for site in exception.sites.iter().take(most_sites) {
            if let Some((innermost, callers)) = site.stack.split_first() {
                table.row([String::new(), count(site.count), format!("  {innermost}")]);
                table.stack(callers);
            }
        }
        if exception.sites.len() > most_sites {
            let more = counted((exception.sites.len() - most_sites) as u64, "more site");
            table.detail(format!("… {more}{}", page.flag_advice("--callers N")));
        }
    }
    page.table(&table)?;
    page.left_out(report.exceptions.len(), "types")?;
    if report.clauses != Clauses::default() {
        let Clauses { catch, filter, finally, fault } = report.clauses;
        let [catch, filter, finally, fault] = [catch, filter, finally, fault].map(count);
        page.line(format!("Clauses run: {catch} catch, {filter} filter, {finally} finally, {fault} fault"))?;
    }
    Ok(())
}

pub(super) fn locks(page: &mut Page, report: &Report) -> io::Result<()> {
    if report.locks.is_empty() {
        return Ok(());
    }
    let contentions = counted(sum(report.locks.iter().map(|lock| lock.contentions)), "contention");
    let waited = duration(sum(report.locks.iter().map(|lock| lock.wait_ns)));
    page.heading("Locks", format!("{contentions}, {waited} of waiting"))?;
    let mut table =
        Table::new(&[">waited", ">worst", ">contended", ">acquired", ">failed", "type, and where"]);
    for lock in report.locks.iter().take(page.rows()) {
        let [waited, worst] = [lock.wait_ns, lock.max_wait_ns].map(duration);
        let [contended, acquired] = [lock.contentions, lock.acquired].map(count);
        table.row([waited, worst, contended, acquired, unless_zero(lock.failed, count), lock.name.clone()]);
        table.stack(&lock.stack);
    }
    page.table(&table)?;
    page.left_out(report.locks.len(), "sites")?;
    lock_objects(page, report)
}

fn lock_objects(page: &mut Page, report: &Report) -> io::Result<()> {
    let mut merged = BTreeMap::<_, LockObject>::new();
    for lock in &report.locks {
        for part in &lock.objects {
            let name = if part.address == 0 { "" } else { lock.name.as_str() };
            merged.entry((part.pid, part.address, name)).or_default().absorb(part);
        }
    }
    let mut objects: Vec<_> = merged.into_iter().collect();
    objects.sort_by_key(|(_, object)| Reverse((object.wait_ns, object.contentions)));
    let mut table = Table::new(&[">waited", ">worst", ">contended", ">pid", "object"]);
    for &((process, address, name), object) in objects.iter().take(page.rows()) {
        let label = if address == 0 { "[further objects]".into() } else { format!("{name} at {address:#x}") };
        let [waited, worst] = [object.wait_ns, object.max_wait_ns].map(duration);
        table.row([waited, worst, count(object.contentions), pid(report, process), label]);
    }
    page.table(&table)?;
    page.left_out(objects.len(), "objects")
}

pub(super) fn jit(page: &mut Page, report: &Report) -> io::Result<()> {
    let jit = &report.jit;
    if jit.compiled == 0 && jit.precompiled == 0 && jit.code_buffers == 0 {
        return Ok(());
    }
    let time = unless_zero(jit.total_ns, |time| format!(" in {}", duration(time)));
    let precompiled = unless_zero(jit.precompiled, |methods| format!("; {} precompiled", count(methods)));
    let compiled = counted(jit.compiled, "method");
    page.heading("JIT", format!("{compiled} compiled{time} to {}{precompiled}", bytes(jit.code_bytes)))?;
    let mut table = Table::new(&[">time", ">code", ">times", "method"]);
    for method in jit.methods.iter().take(page.rows()) {
        let times = if method.count > 1 { count(method.count) } else { String::new() };
        table.row([
            unless_zero(method.total_ns, duration),
            bytes(method.code_bytes),
            times,
            method.name.clone(),
        ]);
    }
    page.table(&table)?;
    page.left_out(jit.methods.len(), "methods")?;
    if jit.code_buffers > 0 {
        let buffers = counted(jit.code_buffers, "other code buffer");
        page.line(format!("{buffers}, such as trampolines: {}", bytes(jit.code_buffer_bytes)))?;
    }
    Ok(())
}

pub(super) fn metadata(page: &mut Page, report: &Report) -> io::Result<()> {
    let loaded = &report.metadata;
    if *loaded == Metadata::default() {
        return Ok(());
    }
    let facts = [
        (loaded.domains.len() as u64, "domain"),
        (loaded.contexts, "context"),
        (sum(loaded.images.iter().map(|image| image.loads)), "image"),
        (loaded.classes, "class"),
    ];
    let facts: Vec<_> =
        facts.iter().filter(|(number, _)| *number > 0).map(|(number, noun)| counted(*number, noun)).collect();
    page.heading("Loaded", facts.join(", "))?;
    let mut table = Table::new(&[">pid", ">id", "domain"]);
    for domain in loaded.domains.iter().take(page.rows()) {
        let state = if domain.unloaded { "  (unloaded)" } else { "" };
        table.row([pid(report, domain.pid), domain.id.to_string(), format!("{}{state}", domain.name)]);
    }
    page.table(&table)?;
    page.left_out(loaded.domains.len(), "domains")?;
    let (title, list) = if loaded.assemblies.is_empty() {
        ("image", &loaded.images)
    } else {
        ("assembly", &loaded.assemblies)
    };
    let mut table = Table::new(&[">loads", ">unloads", title]);
    for entry in list.iter().take(page.rows()) {
        table.row([count(entry.loads), unless_zero(entry.unloads, count), entry.name.clone()]);
    }
    page.table(&table)?;
    page.left_out(list.len(), if loaded.assemblies.is_empty() { "images" } else { "assemblies" })
}
