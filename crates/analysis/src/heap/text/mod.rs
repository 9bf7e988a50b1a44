//! The allocation and snapshot sections of the text report.

mod answers;
mod chart;
mod snapshots;

use std::cmp::Reverse;
use std::io;

use rustc_hash::FxHashMap;

use self::snapshots::{write_growth, write_snapshots};
use super::{Group, Heap, Site, SiteStack, Usage};
use crate::text::{Page, Table, bytes, count, counted, moment, percent, place};

pub(crate) fn write_text(page: &mut Page<'_>, heap: &Heap) -> io::Result<()> {
    if !heap.sites.is_empty() {
        let text = Text { heap, mark: if heap.estimated { "~" } else { "" } };
        text.overview(page)?;
        text.suspects(page)?;
        text.sites(page)?;
        text.grown(page)?;
        text.collections(page)?;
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
        if heap.lacks_native {
            page.hint("Native memory, such as that of Marshal.AllocHGlobal, is not in these figures; --alloc-native records it.")?;
        }
        if heap.is_folded {
            page.hint(format!(
                "Library frames count as their callers{}.",
                page.flag_advice("--library-frames shows them")
            ))?;
        }
        if page.is_data() { Ok(()) } else { chart::write(page, heap) }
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
        let (sites, depth) = (merged(&heap.shown, page.frames()), page.frames());
        // With one site for each line, the next table says it all.
        if sites.len() > heap.lines.len() {
            page.heading("Allocating lines", "")?;
            let mut table = Self::usage_table("line");
            heap.lines
                .iter()
                .take(page.rows())
                .for_each(|line| table.row(self.usage_row(&line.usage, line.origin.label())));
            page.table(&table)?;
            page.left_out(heap.lines.len(), "lines")?;
        }
        page.heading("Allocation sites", "")?;
        let mut table = Self::usage_table("site");
        for site in sites.iter().take(page.rows()) {
            table.row(self.usage_row(&site.usage, site.first.label()));
            site.add_details(&mut table, depth, |usage| usage.count);
        }
        page.table(&table)?;
        page.left_out(sites.len(), "sites")?;

        self.holders(page, &sites, "Held at the peak", heap.peak_bytes, |it| (it.peak_bytes, it.peak_count))?;
        let title = format!("Live {}", self.live_when());
        self.holders(page, &sites, &title, heap.live_bytes, |it| (it.live_bytes, it.live_count))
    }

    /// The sites, by the bytes and blocks that they `held` at some moment.
    fn holders(
        &self,
        page: &mut Page<'_>,
        sites: &[Merged<'_>],
        title: &str,
        total: u64,
        held: fn(&Usage) -> (u64, u64),
    ) -> io::Result<()> {
        let mut sites: Vec<_> = sites.iter().filter(|site| held(&site.usage).1 > 0).collect();
        if sites.is_empty() {
            return Ok(());
        }
        sites.sort_by_key(|site| Reverse(held(&site.usage)));
        page.heading(title, format!("{}{}", self.bytes(total), self.doubt()))?;
        let mut table = Table::new(&[">bytes", ">share", ">count", "site"]);
        for site in sites.iter().take(page.rows()) {
            let (amount, blocks) = held(&site.usage);
            table.row([self.bytes(amount), percent(amount, total), self.count(blocks), site.first.label()]);
            site.add_details(&mut table, page.frames(), |usage| held(usage).1);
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

/// The stacks that look the same as far as they are shown.
struct Merged<'a> {
    /// The one that allocated most.
    first: &'a Site,
    others: Vec<&'a Site>,
    usage: Usage,
}

/// `sites` are ordered by bytes, and so is the result. `depth` is how many callers are shown.
fn merged(sites: &[Site], depth: usize) -> Vec<Merged<'_>> {
    let (mut merged, mut places) = (Vec::<Merged>::new(), FxHashMap::default());
    for site in sites {
        let key: Vec<u32> = site.stack.keys().take(depth.saturating_add(1)).collect();
        let place = *places.entry(key).or_insert(merged.len());
        match merged.get_mut(place) {
            Some(known) => {
                known.others.push(site);
                known.usage += site.usage;
            }
            None => merged.push(Merged { first: site, others: Vec::new(), usage: site.usage }),
        }
    }
    merged.sort_by_key(|site| Reverse(site.usage.bytes));
    merged
}

impl Merged<'_> {
    fn add_details(&self, table: &mut Table, depth: usize, objects: impl Fn(&Usage) -> u64) {
        let groups = [&self.first].into_iter().chain(&self.others).flat_map(|site| &site.types);
        let mut types: Vec<_> =
            groups.filter(|group| objects(&group.usage) > 0).map(|group| &group.name).collect();
        if let Some(&first) = types.first() {
            types.sort_unstable();
            types.dedup();
            table.detail(match types.len() - 1 {
                0 => first.clone(),
                others => format!("{first} and {}", counted(others as u64, "other type")),
            });
        }
        add_callers(table, &self.first.stack, if self.others.is_empty() { usize::MAX } else { depth });
        if !self.others.is_empty() {
            table.detail(format!("… from {} stacks", count(self.others.len() as u64 + 1)));
        }
    }
}

fn add_callers(table: &mut Table, stack: &SiteStack, most: usize) {
    table.stack(stack.frames().skip(1).take(most).map(|frame| place(&frame.name, &frame.file, frame.line)));
}
