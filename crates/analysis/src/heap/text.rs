//! The allocation and snapshot sections of the text report.

use std::cmp::Reverse;
use std::io;

use super::{Group, Growth, Heap, Point, RootPath, Site, Snapshot, Usage};
use crate::text::{Page, Table, bytes, count, counted, moment, percent};

const CHART_WIDTH: usize = 60;
const BARS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const REFERRERS_SHOWN: usize = 3;

pub(crate) fn write_text(page: &mut Page<'_>, heap: &Heap) -> io::Result<()> {
    if !heap.sites.is_empty() {
        let text = Text { heap, mark: if heap.estimated { "~" } else { "" } };
        text.overview(page)?;
        text.sites(page)?;
        text.groups(page, "Allocations by type", "type", &heap.types)?;
        if heap.images.len() > 1 {
            text.groups(page, "Allocations by image", "image", &heap.images)?;
        }
        text.threads(page)?;
        text.sizes(page)?;
    } else if !heap.caveats.is_empty() {
        page.heading("Heap", "")?;
        heap.caveats.iter().try_for_each(|caveat| page.line(caveat))?;
    }
    if let Some(growth) = &heap.growth {
        write_growth(page, growth)?;
    }
    write_snapshots(page, heap)
}

struct Text<'a> {
    heap: &'a Heap,
    /// Goes before each estimate.
    mark: &'static str,
}

impl Text<'_> {
    fn count(&self, number: u64) -> String {
        format!("{}{}", self.mark, count(number))
    }

    fn bytes(&self, amount: u64) -> String {
        format!("{}{}", self.mark, bytes(amount))
    }

    fn live_when(&self) -> String {
        match self.heap.live_at_ns {
            Some(time_ns) => format!("at {}", moment(time_ns)),
            None => "at the end".into(),
        }
    }

    fn doubt(&self) -> &'static str {
        if self.heap.reliable { "" } else { " (unreliable)" }
    }

    fn overview(&self, page: &mut Page<'_>) -> io::Result<()> {
        let heap = self.heap;
        let noun = if heap.as_of_collections { "object" } else { "block" };
        let total = format!("{}{}, {}", self.mark, counted(heap.count, noun), self.bytes(heap.bytes));
        page.heading("Allocations", total)?;
        page.line(format!(
            "Peak {} at {}; {} in {}{} live {}{}.",
            self.bytes(heap.peak_bytes),
            moment(heap.peak_at_ns),
            self.bytes(heap.live_bytes),
            self.mark,
            counted(heap.live_count, noun),
            self.live_when(),
            self.doubt(),
        ))?;
        heap.caveats.iter().try_for_each(|caveat| page.line(caveat))?;
        if heap.estimated {
            page.hint("Figures marked ~ are estimates from sampled allocations.")?;
        }
        if heap.as_of_collections {
            page.hint(
                "Live and peak figures are as of garbage collections. Short-lived objects survived none.",
            )?;
        } else {
            page.hint("Short-lived blocks were freed within 1 ms.")?;
        }
        if heap.processes.len() > 1 {
            page.hint("The peak and the chart are those of the process with the largest heap.")?;
        }
        if let [first, .., last] = heap.timeline[..] {
            page.line(format!(
                "{} │{}│ {}",
                moment(first.time_ns),
                chart(&heap.timeline),
                moment(last.time_ns)
            ))?;
        }
        Ok(())
    }

    fn usage_table(name: &str) -> Table {
        Table::new(&[">bytes", ">share", ">count", ">short-lived", ">live", name])
    }

    fn usage_row(&self, usage: &Usage, name: String) -> [String; 6] {
        let live = if usage.live_count == 0 { String::new() } else { self.bytes(usage.live_bytes) };
        let short_lived = percent(usage.short_lived_count, usage.count);
        [
            self.bytes(usage.bytes),
            percent(usage.bytes, self.heap.bytes),
            self.count(usage.count),
            short_lived,
            live,
            name,
        ]
    }

    fn sites(&self, page: &mut Page<'_>) -> io::Result<()> {
        let heap = self.heap;
        page.heading("Allocation sites", "")?;
        let mut table = Self::usage_table("site");
        for site in heap.sites.iter().take(page.rows()) {
            table.row(self.usage_row(&site.usage, site.label()));
            add_details(&mut table, site, |usage| usage.count);
        }
        page.table(&table)?;
        page.left_out(heap.sites.len(), "sites")?;

        self.holders(page, "Held at the peak", heap.peak_bytes, |it| (it.peak_bytes, it.peak_count))?;
        let title = format!("Live {}", self.live_when());
        self.holders(page, &title, heap.live_bytes, |it| (it.live_bytes, it.live_count))
    }

    /// The sites, by the bytes and blocks that they `held` at some moment.
    fn holders(
        &self,
        page: &mut Page<'_>,
        title: &str,
        total: u64,
        held: fn(&Usage) -> (u64, u64),
    ) -> io::Result<()> {
        let mut sites: Vec<_> = self.heap.sites.iter().filter(|site| held(&site.usage).1 > 0).collect();
        if sites.is_empty() {
            return Ok(());
        }
        sites.sort_by_key(|site| Reverse(held(&site.usage)));
        page.heading(title, format!("{}{}", self.bytes(total), self.doubt()))?;
        let mut table = Table::new(&[">bytes", ">share", ">count", "site"]);
        for site in sites.iter().take(page.rows()) {
            let (amount, blocks) = held(&site.usage);
            table.row([self.bytes(amount), percent(amount, total), self.count(blocks), site.label()]);
            add_details(&mut table, site, |usage| held(usage).1);
        }
        page.table(&table)?;
        page.left_out(sites.len(), "sites")
    }

    fn groups(&self, page: &mut Page<'_>, title: &str, noun: &str, groups: &[Group]) -> io::Result<()> {
        if groups.is_empty() {
            return Ok(());
        }
        page.heading(title, "")?;
        let mut table = Self::usage_table(noun);
        for group in groups.iter().take(page.rows()) {
            table.row(self.usage_row(&group.usage, group.name.clone()));
        }
        page.table(&table)?;
        page.left_out(groups.len(), &format!("{noun}s"))
    }

    fn threads(&self, page: &mut Page<'_>) -> io::Result<()> {
        let threads = &self.heap.threads;
        if threads.len() < 2 {
            return Ok(());
        }
        page.heading("Allocations by thread", "")?;
        let mut table = Table::new(&[">bytes", ">count", ">pid", "thread"]);
        for thread in threads.iter().take(page.rows()) {
            let pid = if self.heap.processes.len() > 1 { thread.pid.to_string() } else { String::new() };
            let name = format!("{} {}", thread.id, thread.name);
            table.row([self.bytes(thread.bytes), self.count(thread.count), pid, name.trim_end().into()]);
        }
        page.table(&table)?;
        page.left_out(threads.len(), "threads")
    }

    fn sizes(&self, page: &mut Page<'_>) -> io::Result<()> {
        page.heading("Allocations by size", "")?;
        let mut table = Table::new(&[">up to", ">bytes", ">count", ">share"]);
        for class in &self.heap.sizes {
            let share = percent(class.count, self.heap.count);
            table.row([bytes(class.max_bytes), self.bytes(class.bytes), self.count(class.count), share]);
        }
        page.table(&table)
    }
}

fn add_details(table: &mut Table, site: &Site, objects: impl Fn(&Usage) -> u64) {
    let mut types = site.types.iter().filter(|group| objects(&group.usage) > 0);
    if let Some(first) = types.next() {
        table.detail(match types.count() {
            0 => first.name.clone(),
            others => format!("{} and {}", first.name, counted(others as u64, "other type")),
        });
    }
    table.stack(site.stack.frames().skip(1).map(|frame| &frame.name));
}

/// One bar for each stretch of time, as high as the heap was at most.
fn chart(points: &[Point]) -> String {
    let (start_ns, end_ns) = (points[0].time_ns, points[points.len() - 1].time_ns);
    let span = u128::from(end_ns.saturating_sub(start_ns)) + 1;
    let column =
        |point: &Point| u128::from(point.time_ns.saturating_sub(start_ns)) * CHART_WIDTH as u128 / span;
    let top = points.iter().map(|point| point.bytes).max().unwrap_or(0).max(1);
    let (mut points, mut level) = (points.iter().peekable(), 0);
    let bar = |index: usize| {
        let mut highest = level;
        while let Some(point) = points.next_if(|point| column(point) <= index as u128) {
            (level, highest) = (point.bytes, highest.max(point.bytes));
        }
        BARS[(u128::from(highest) * 8).div_ceil(top.into()) as usize]
    };
    (0..CHART_WIDTH).map(bar).collect()
}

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

fn write_growth(page: &mut Page<'_>, growth: &Growth) -> io::Result<()> {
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

fn write_snapshots(page: &mut Page<'_>, heap: &Heap) -> io::Result<()> {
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
