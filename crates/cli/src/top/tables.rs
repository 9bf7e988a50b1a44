//! The tables of one interval, made from its report.

use std::collections::{HashMap, VecDeque};

use ringtrace_analysis::heap::Heap;
use ringtrace_analysis::text::{bytes, count, counted, duration, moment, percent};
use ringtrace_analysis::{Report, Samples, SlowCall};

/// How many of the latest slow calls are kept, and how many each interval adds.
const SLOW_CALLS: usize = 100;
const SLOW_CALLS_AN_INTERVAL: usize = 3;

/// A number to sort by, and how it is shown.
pub type Cell = (u64, String);

#[derive(Clone, Default)]
pub struct Row {
    pub cells: Vec<Cell>,
    pub name: String,
    /// A figure and a name for each.
    pub callers: Vec<(String, String)>,
}

#[derive(Clone)]
pub struct Table {
    pub title: &'static str,
    /// Those of the cells. The name comes after them.
    pub columns: &'static [&'static str],
    pub rows: Vec<Row>,
}

#[derive(Clone, Default)]
pub struct Tables {
    pub headline: String,
    /// What is lost or missing, or else what the marks mean.
    pub caveat: String,
    pub tables: Vec<Table>,
}

/// What is kept from one interval to the next.
#[derive(Default)]
pub struct Maker {
    /// The blocks and bytes that each site had allocated.
    allocated: HashMap<String, (u64, u64)>,
    slow_calls: VecDeque<Row>,
    /// The tables that have had rows. They stay through an idle second.
    seen: Vec<&'static str>,
    dropped: u64,
}

fn a_second(amount: u64, span_ns: u64) -> u64 {
    (amount as f64 * 1e9 / span_ns.max(1) as f64).round() as u64
}

fn marked(is_estimate: bool, (number, text): Cell) -> Cell {
    (number, if is_estimate { format!("~{text}") } else { text })
}

impl Maker {
    /// The report covers `span_ns` of the trace.
    pub fn make(&mut self, report: &Report, span_ns: u64, is_over: bool) -> Tables {
        let mut tables = vec![
            methods(report, span_ns),
            samples(&report.samples, span_ns),
            self.allocations(&report.allocations, span_ns),
            self.slow_calls(report),
        ];
        self.seen.extend(
            tables
                .iter()
                .filter(|it| !it.rows.is_empty() && !self.seen.contains(&it.title))
                .map(|it| it.title)
                .collect::<Vec<_>>(),
        );
        tables.retain(|table| self.seen.contains(&table.title));
        self.dropped += report.dropped_events;

        let process = report.processes.first().map(|it| format!("{} (pid {})", it.command.join(" "), it.pid));
        let when = match (is_over, span_ns) {
            (false, 0) => "no new events".into(),
            (false, _) => format!("the last {}", duration(span_ns)),
            (true, _) => format!("ended; its last {}", duration(span_ns)),
        };
        let dropped = (self.dropped > 0)
            .then(|| format!("{} dropped, so figures are too low.", counted(self.dropped, "event")));
        let has_estimates = report.has_estimates() || report.allocations.estimated;
        let marks = has_estimates.then(|| "Figures marked ~ are estimates.".into());
        let caveat = dropped.or_else(|| report.problems.first().cloned()).or(marks).unwrap_or_default();
        Tables { headline: format!("{when} of {}", process.unwrap_or_default()), caveat, tables }
    }

    fn allocations(&mut self, heap: &Heap, span_ns: u64) -> Table {
        let mut sites = HashMap::<String, ((u64, u64), u64, Vec<(String, String)>)>::new();
        for site in &heap.shown {
            let ((blocks, amount), live, callers) = sites.entry(site.label()).or_default();
            (*blocks, *amount, *live) =
                (*blocks + site.usage.count, *amount + site.usage.bytes, *live + site.usage.live_bytes);
            let path: Vec<_> = site.stack.frames().skip(1).take(6).map(|frame| frame.name.as_str()).collect();
            callers.push((bytes(site.usage.bytes), path.join(" ← ")));
        }
        let row = |(name, (now, live, callers)): (String, ((u64, u64), u64, _))| {
            let before = self.allocated.insert(name.clone(), now).unwrap_or_default();
            let [blocks, amount] = [now.0.saturating_sub(before.0), now.1.saturating_sub(before.1)]
                .map(|it| a_second(it, span_ns));
            let cells = [(amount, bytes(amount)), (blocks, count(blocks)), (live, bytes(live))];
            (amount > 0 || live > 0).then(|| Row {
                cells: cells.map(|it| marked(heap.estimated, it)).into(),
                name,
                callers,
            })
        };
        Table {
            title: "Allocations",
            columns: &["bytes/s", "blocks/s", "live"],
            rows: sites.into_iter().filter_map(row).collect(),
        }
    }

    fn slow_calls(&mut self, report: &Report) -> Table {
        let row = |call: &SlowCall| {
            let end_ns = call.start_ns + call.duration_ns;
            let name =
                call.value.map_or_else(|| call.name.clone(), |value| format!("{} = {value}", call.name));
            let cells = vec![(end_ns, moment(end_ns)), (call.duration_ns, duration(call.duration_ns))];
            Row {
                cells,
                name,
                callers: call.caller.iter().map(|caller| (String::new(), caller.clone())).collect(),
            }
        };
        let slowest = report.slowest.iter().filter(|call| call.ended && report.has_times);
        self.slow_calls.extend(slowest.take(SLOW_CALLS_AN_INTERVAL).map(row));
        self.slow_calls.drain(..self.slow_calls.len().saturating_sub(SLOW_CALLS));
        Table {
            title: "Slow calls",
            columns: &["ended", "took"],
            rows: self.slow_calls.iter().cloned().collect(),
        }
    }
}

/// Times are shares of one processor, as in `top`.
fn methods(report: &Report, span_ns: u64) -> Table {
    let rows = report.methods.iter().map(|method| {
        let share = |time_ns| {
            marked(
                method.estimated,
                (time_ns, if report.has_times { percent(time_ns, span_ns) } else { String::new() }),
            )
        };
        let rate = a_second(method.calls, span_ns);
        let callers = method.callers.iter().map(|caller| {
            let (_, calls) = marked(
                method.has_estimated_callers,
                (0, format!("{}/s", count(a_second(caller.calls, span_ns)))),
            );
            (calls, report.methods[caller.method].name.clone())
        });
        let cells = vec![
            share(method.running_ns.unwrap_or(method.self_ns)),
            share(method.total_ns),
            (rate, count(rate)),
        ];
        Row { cells, name: method.name.clone(), callers: callers.collect() }
    });
    Table { title: "Methods", columns: &["self", "total", "calls/s"], rows: rows.collect() }
}

fn samples(samples: &Samples, span_ns: u64) -> Table {
    let share = |number: u64| (number, percent(number * samples.period_ns, span_ns));
    let (nodes, mut callers) =
        (samples.tree.nodes(), vec![HashMap::<u32, u64>::new(); samples.methods.len()]);
    for node in nodes.iter().filter(|node| node.parent != 0) {
        *callers[node.method as usize].entry(nodes[node.parent as usize].method).or_default() += node.total;
    }
    let rows = samples.methods.iter().zip(callers).map(|(method, callers)| {
        let mut callers: Vec<_> = callers.into_iter().map(|(caller, total)| (total, caller)).collect();
        callers.sort_by(|a, b| b.cmp(a));
        let callers = callers
            .into_iter()
            .map(|(total, caller)| (share(total).1, samples.methods[caller as usize].name.clone()));
        Row {
            cells: vec![share(method.own), share(method.total)],
            name: method.name.clone(),
            callers: callers.collect(),
        }
    });
    Table { title: "Samples", columns: &["self", "total"], rows: rows.collect() }
}
